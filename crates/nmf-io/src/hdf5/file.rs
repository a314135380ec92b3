//! The HDF5 reader under every layout: data sets as numbers or strings, on `hdf5-pure`.

use std::collections::HashMap;
use std::ops::Range;

use hdf5_pure::{
    AttrValue, Dataset, Datatype, DatatypeByteOrder, File, FilterId, FormatError, Layout,
};
use rayon::prelude::*;

use crate::array::{Array, Order, count_elements};
use crate::bytes::Bytes;
use crate::error::{ErrorKind, Result};
use crate::random_access::RandomAccessFile;
use crate::sparse::Sparse;
use crate::values::{Dtype, Endian, NumberType, Values};

/// The maximum compression ratio of deflate, the strongest filter in use.
const MAX_COMPRESSION_RATIO: u128 = 1032;
/// A data set of up to this many bytes may exceed that ratio, since unwritten chunks take no space.
const MAX_UNCHECKED_SIZE: u128 = 1 << 26;
/// The minimum number of bytes that one task decodes.
const BLOCK_SIZE: usize = 1 << 22;
/// With fewer blocks, those in flight would take nearly as much memory as the result.
const MIN_PARALLEL_BLOCKS: usize = 8;

pub(super) type Attributes = HashMap<String, AttrValue>;

impl From<hdf5_pure::Error> for ErrorKind {
    fn from(error: hdf5_pure::Error) -> Self {
        match error {
            hdf5_pure::Error::Format(FormatError::InvalidLayoutVersion(5)) => Self::unsupported(
                "the file has the compressed chunks of HDF5 2.0 (data layout version 5)",
                "write it again without libver='latest', or without compression",
            ),
            _ => Self::malformed("HDF5 structure", error),
        }
    }
}

impl NumberType {
    /// `None` unless `datatype` is real or boolean.
    pub(super) fn parse(datatype: &Datatype) -> Option<Self> {
        let size = datatype.type_size() as usize;
        let (stored, order) = match datatype {
            Datatype::FixedPoint(integer) if integer.layout().bit_offset() == 0 => {
                (Dtype::find_integer(size, integer.layout().signed())?, integer.byte_order())
            }
            Datatype::FloatingPoint(float) => {
                let dtypes = [Dtype::U16, Dtype::F32, Dtype::F64];
                (dtypes.into_iter().find(|dtype| dtype.size() == size)?, float.byte_order())
            }
            Datatype::Enumeration { base_type, .. } => return Self::parse(base_type),
            _ => return None,
        };
        let endian = match order {
            DatatypeByteOrder::LittleEndian => Endian::Little,
            DatatypeByteOrder::BigEndian => Endian::Big,
            _ => return None,
        };
        let is_half = size == 2 && matches!(datatype, Datatype::FloatingPoint(_));
        Some(Self { stored, endian, is_half })
    }
}

pub(super) struct Hdf5File {
    pub(super) root: File,
    pub(super) source: RandomAccessFile,
}

impl Hdf5File {
    pub(super) fn open(source: RandomAccessFile) -> Result<Self, ErrorKind> {
        let root = File::from_source(source.clone()).map_err(|error| {
            let cause =
                format!("{error}; the file is truncated, corrupt or not HDF5, so copy it again");
            ErrorKind::malformed("HDF5 header", cause)
        })?;
        Ok(Self { root, source })
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.root.dataset(path).is_ok() || self.root.group(path).is_ok()
    }

    /// The attributes of a data set or group, or none if they cannot be read.
    pub(super) fn read_attributes(&self, path: &str) -> Attributes {
        match self.root.dataset(path) {
            Ok(dataset) => dataset.attrs(),
            Err(_) if path.is_empty() => self.root.root().attrs(),
            Err(_) => self.root.group(path).and_then(|group| group.attrs()),
        }
        .unwrap_or_default()
    }

    /// The paths of a group's members in name order, or none if it is not a group.
    pub(super) fn list_members(&self, path: &str) -> Result<Vec<String>, ErrorKind> {
        let group = if path.is_empty() { Ok(self.root.root()) } else { self.root.group(path) };
        let Ok(group) = group else { return Ok(Vec::new()) };
        let mut names = [group.datasets()?, group.groups()?].concat();
        names.sort();
        Ok(names
            .iter()
            .map(|name| format!("{path}/{name}").trim_start_matches('/').into())
            .collect())
    }

    /// Opens a data set whose size and filters allow it to be read.
    pub(super) fn open_dataset(&self, path: &str) -> Result<Dataset, ErrorKind> {
        let dataset = self.root.dataset(path).map_err(|error| ErrorKind::malformed(path, error))?;
        let size =
            count_elements(&read_shape(&dataset)?).saturating_mul(dataset.element_size()?.into());
        let file_size = self.source.size();
        if size > MAX_UNCHECKED_SIZE && size / MAX_COMPRESSION_RATIO > file_size as u128 {
            return Err(ErrorKind::truncated("bytes of data", size, file_size));
        }
        let rewrite = "write it again with gzip or no compression, or run h5repack -f GZIP=4";
        if let Some(name) = dataset.filters()?.into_iter().find_map(name_unsupported_filter) {
            return Err(ErrorKind::unsupported(
                format!("{path} is compressed with {name}"),
                rewrite,
            ));
        }
        if dataset.layout()? == Layout::Virtual {
            let suggestion = "copy its values to an ordinary data set with h5py";
            return Err(ErrorKind::unsupported(
                format!("{path} is a virtual data set"),
                suggestion,
            ));
        }
        Ok(dataset)
    }

    pub(super) fn read_array(&self, path: &str) -> Result<Array, ErrorKind> {
        Array::new(
            &read_shape(&self.open_dataset(path)?)?,
            Order::RowMajor,
            self.read_values(path)?,
        )
    }

    pub(super) fn read_values(&self, path: &str) -> Result<Values, ErrorKind> {
        self.read_rows(path, 0..usize::MAX, None)
    }

    /// A sparse matrix from the data sets of its offsets, indices and values under `group`.
    pub(super) fn read_sparse(
        &self,
        group: &str,
        [offsets, indices, values]: [&str; 3],
        shape: [usize; 2],
        order: Order,
    ) -> Result<Sparse, ErrorKind> {
        let read_member = |name: &str, conversion| {
            self.read_rows(&format!("{group}/{name}"), 0..usize::MAX, conversion)
        };
        let indices = read_member(indices, Some(TO_INDICES))?;
        Sparse::from_compressed(
            shape,
            order,
            &read_member(offsets, None)?,
            &indices,
            &read_member(values, None)?,
        )
    }

    /// The numbers in those `rows` of the first axis that exist. Contiguous storage is mapped.
    /// Chunks are decoded in parallel, and `conversion` is applied a block at a time.
    pub(super) fn read_rows(
        &self,
        path: &str,
        rows: Range<usize>,
        conversion: Option<Conversion>,
    ) -> Result<Values, ErrorKind> {
        let dataset = self.open_dataset(path)?;
        let number_type = get_number_type(&dataset, path)?;
        let shape = read_shape(&dataset)?;
        let end = rows.end.min(shape.first().copied().unwrap_or(1));
        let (start, row_count) = (rows.start.min(end), end.saturating_sub(rows.start));
        let row_length = count_elements(shape.get(1..).unwrap_or_default());
        let (dtype, convert) = conversion.unwrap_or((number_type.get_dtype(), |values| values));
        let NumberType { stored, endian, .. } = number_type;
        if row_count == 0 || row_length == 0 {
            return Ok(Values::from_f64(dtype, &[]));
        }
        let row_size = row_length as usize * stored.size();
        let chunk_height = match dataset.layout()? {
            Layout::Contiguous { address: Some(address), .. } if dtype.size() == stored.size() => {
                let offset = address.saturating_add((start * row_size) as u64);
                let size = (row_count * row_size) as u128;
                return Ok(convert(self.source.read_values(offset, size, stored, endian)?));
            }
            Layout::Chunked { chunk_shape, .. } => {
                chunk_shape.first().map_or(1, |&height| height.max(1) as usize)
            }
            _ => 1,
        };
        let read_block = |first: usize, count: usize| -> Result<Values, ErrorKind> {
            let bytes = dataset
                .read_raw_rows(first as u64, count as u64)
                .map_err(|error| to_read_error(path, error))?;
            match bytes.len() == count * row_size {
                true => Ok(convert(number_type.decode(Bytes::new(bytes)))),
                false => {
                    Err(ErrorKind::truncated("bytes", (count * row_size) as u128, bytes.len()))
                }
            }
        };
        let block_height = BLOCK_SIZE.div_ceil(row_size).next_multiple_of(chunk_height);
        if row_count.div_ceil(block_height) < MIN_PARALLEL_BLOCKS {
            nmf_core::backend::check_memory((row_count * row_size) as u128)?;
            return read_block(start, row_count);
        }
        let output_row_size = row_length as usize * dtype.size();
        Values::fill(dtype, row_count as u128 * row_length, |buffer| {
            let blocks = buffer.par_chunks_mut(block_height * output_row_size).enumerate();
            blocks.try_for_each(|(index, block)| {
                let values =
                    read_block(start + index * block_height, block.len() / output_row_size)?;
                block.copy_from_slice(values.bytes());
                Ok(())
            })
        })
    }
}

/// The type of a result, and the function that converts stored numbers to it.
pub(super) type Conversion = (Dtype, fn(Values) -> Values);

pub(super) const TO_INDICES: Conversion = (Dtype::U32, |values| values.to_indices().into_values());

pub(super) fn get_number_type(dataset: &Dataset, path: &str) -> Result<NumberType, ErrorKind> {
    NumberType::parse(&dataset.datatype()?).ok_or_else(|| {
        let suggestion = "select an array of real numbers";
        ErrorKind::unsupported(format!("{path} does not hold real numbers"), suggestion)
    })
}

pub(super) fn to_read_error(path: &str, error: hdf5_pure::Error) -> ErrorKind {
    ErrorKind::malformed(path, format!("{error}; copy or export the file again"))
}

pub(super) fn read_shape(dataset: &Dataset) -> Result<Vec<usize>, ErrorKind> {
    Ok(dataset.shape()?.into_iter().map(|length| length as usize).collect())
}

fn name_unsupported_filter(filter: FilterId) -> Option<String> {
    use FilterId::*;
    if matches!(filter, Deflate | Shuffle | Fletcher32 | ScaleOffset | Lzf) {
        return None;
    }
    Some(match filter.get() {
        4 => "SZIP".into(),
        5 => "the N-bit filter".into(),
        307 => "bzip2".into(),
        32001 | 32026 => "Blosc".into(),
        32004 => "LZ4".into(),
        32008 => "bitshuffle".into(),
        32013 => "ZFP".into(),
        32015 => "Zstandard (zstd)".into(),
        id => format!("HDF5 filter {id}"),
    })
}
