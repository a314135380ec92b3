//! NumPy's `.npy` files. Arrays in the machine's byte order are mapped, not copied.

use std::io::{self, Read, Write};
use std::path::Path;

use nmf_core::data::Element;

use crate::array::{Array, Order, count_elements};
use crate::bytes::{Bytes, to_stream_error, write_file};
use crate::deferred::{Deferred, Extent, ShouldDefer};
use crate::directory::extension;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::LabelledMatrix;
use crate::random_access::RandomAccessFile;
use crate::values::{Dtype, Endian, NumberType, Values};
use crate::variable::Value;

pub(crate) const FORMAT: Format = Format {
    name: "npy",
    signature: Signature::Binary(|prefix| prefix.starts_with(MAGIC)),
    matches_path: |path| extension(path) == "npy",
    read: |path, _| LabelledMatrix::from_array(read(path)?).in_file(path),
    defer: Some(|path, _, should_defer| Ok(defer(path, should_defer))),
    list: None,
};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy pads its header so that the data start on a multiple of this.
const DATA_ALIGNMENT: usize = 64;
const TYPE_CODES: [(&str, Dtype); 11] = [
    ("u1", Dtype::U8),
    ("b1", Dtype::U8),
    ("i1", Dtype::I8),
    ("u2", Dtype::U16),
    ("i2", Dtype::I16),
    ("u4", Dtype::U32),
    ("i4", Dtype::I32),
    ("u8", Dtype::U64),
    ("i8", Dtype::I64),
    ("f4", Dtype::F32),
    ("f8", Dtype::F64),
];

/// Reads an array of real numbers or booleans. `float16` becomes `float32`.
pub fn read(path: impl AsRef<Path>) -> Result<Array> {
    let path = path.as_ref();
    match parse(Bytes::open(path)?).in_file(path)? {
        Value::Dense(array) => Ok(array),
        other => Err(Error::new(path, other.to_error())),
    }
}

/// Writes `values`, which are in the given order, as an array of the given shape.
pub fn write<E: Element>(
    path: impl AsRef<Path>,
    shape: &[usize],
    order: Order,
    values: &[E],
) -> Result<()> {
    let path = path.as_ref();
    crate::array::check_element_count(shape, values.len()).in_file(path)?;
    let header = format_header(Dtype::of::<E>(), shape, order);
    write_file(path, |file| {
        file.write_all(MAGIC)?;
        file.write_all(&[1, 0])?;
        file.write_all(&(header.len() as u16).to_le_bytes())?;
        file.write_all(header.as_bytes())?;
        file.write_all(bytemuck::cast_slice(values))
    })
}

fn format_header(dtype: Dtype, shape: &[usize], order: Order) -> String {
    let endian = if Endian::NATIVE == Endian::Big { '>' } else { '<' };
    let code = TYPE_CODES.iter().find(|entry| entry.1 == dtype).map_or("", |entry| entry.0);
    let fortran_order = if order == Order::ColumnMajor { "True" } else { "False" };
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let text = format!(
        "{{'descr': '{endian}{code}', 'fortran_order': {fortran_order}, 'shape': ({shape})}}"
    );
    let prefix_length = MAGIC.len() + 4;
    let width =
        (prefix_length + text.len() + 1).next_multiple_of(DATA_ALIGNMENT) - prefix_length - 1;
    format!("{text:width$}\n")
}

/// Leaves a matrix in its file. The reader of whole files handles any other array, and any error.
fn defer(path: &Path, should_defer: ShouldDefer) -> Option<LabelledMatrix> {
    let file = RandomAccessFile::open_streamed(path)?;
    let header = Header::read(&mut file.open_stream()).ok()?;
    let extent = header.get_extent().filter(should_defer)?;
    Some(LabelledMatrix::from_deferred(Deferred::new(&file, extent, move |file, sink| {
        let mut reader = NumberReader::open(file.open_stream())?;
        sink.push_flat(extent.shape, header.order, &mut |count| reader.read(count))?;
        reader.finish()
    })))
}

/// The dictionary before the data.
#[derive(Clone)]
pub(crate) struct Header {
    /// `None` for records.
    descr: Option<String>,
    pub(crate) shape: Vec<usize>,
    pub(crate) order: Order,
}

impl Header {
    /// Leaves `reader` at the start of the data.
    pub(crate) fn read(reader: &mut impl Read) -> Result<Self, ErrorKind> {
        let mut read_bytes = |count: usize| {
            let mut bytes = Vec::new();
            reader.by_ref().take(count as u64).read_to_end(&mut bytes).map_err(to_stream_error)?;
            Ok::<_, ErrorKind>(Bytes::new(bytes))
        };
        if *read_bytes(MAGIC.len())? != *MAGIC {
            let suggestion = "write it with numpy.save";
            return Err(ErrorKind::unsupported("this is not an npy file", suggestion));
        }
        let mut take = |count: usize| read_bytes(count)?.take(count as u128, "bytes of header");
        let length = match take(2)?[0] {
            1 => Endian::Little.read::<u16>(&take(2)?).into(),
            _ => Endian::Little.read::<u32>(&take(4)?) as usize,
        };
        let text = String::from_utf8_lossy(&take(length)?).into_owned();
        let descr = find_field(&text, "descr", &['\'', '"'], &['\'', '"']).map(str::to_owned);
        let shape =
            parse_shape(&text).ok_or_else(|| ErrorKind::malformed("header", "no valid shape"))?;
        let fortran_order = find_field(&text, "fortran_order", &['T'], &['e']).is_some();
        let order = if fortran_order { Order::ColumnMajor } else { Order::RowMajor };
        Ok(Self { descr, shape, order })
    }

    /// The byte order and the type code, such as `f4`.
    fn split_descr(&self) -> Option<(Endian, &str)> {
        let descr = self.descr.as_ref()?;
        let endian = if descr.starts_with('>') { Endian::Big } else { Endian::Little };
        Some((endian, descr.trim_start_matches(['<', '>', '|', '='])))
    }

    /// `None` unless the array has real numbers or booleans.
    pub(crate) fn get_number_type(&self) -> Option<NumberType> {
        let (endian, code) = self.split_descr()?;
        let is_half = code == "f2";
        let stored_code = if is_half { "u2" } else { code };
        let &(_, stored) = TYPE_CODES.iter().find(|entry| entry.0 == stored_code)?;
        Some(NumberType { stored, endian, is_half })
    }

    pub(crate) fn get_dtype(&self) -> Option<Dtype> {
        self.get_number_type().map(NumberType::get_dtype)
    }

    /// `None` unless the array is a matrix of numbers.
    pub(crate) fn get_extent(&self) -> Option<Extent> {
        Some(Extent::new(self.shape[..].try_into().ok()?, self.get_dtype()?, None))
    }
}

/// Reads the numbers of an npy stream in pieces.
pub(crate) struct NumberReader<R> {
    reader: R,
    number_type: NumberType,
}

impl<R: Read> NumberReader<R> {
    pub(crate) fn open(mut reader: R) -> Result<Self, ErrorKind> {
        let number_type = Header::read(&mut reader)?.get_number_type();
        let create_error = || Value::Other("values that are not real numbers".into()).to_error();
        Ok(Self { reader, number_type: number_type.ok_or_else(create_error)? })
    }

    pub(crate) fn read(&mut self, count: usize) -> Result<Values, ErrorKind> {
        let stored = Values::fill(self.number_type.stored, count as u128, |buffer| {
            self.reader.read_exact(buffer).map_err(to_stream_error)
        })?;
        Ok(self.number_type.decode(stored.bytes().clone()))
    }

    /// Reads to the end, where a compressed stream verifies its checksum.
    pub(crate) fn finish(mut self) -> Result<(), ErrorKind> {
        io::copy(&mut self.reader, &mut io::sink()).map(drop).map_err(to_stream_error)
    }
}

pub(crate) fn parse(bytes: Bytes) -> Result<Value, ErrorKind> {
    let mut rest = &bytes[..];
    let header = Header::read(&mut rest)?;
    let Some((endian, code)) = header.split_descr() else {
        return Ok(Value::Other("records with named fields".into()));
    };
    let mut data = bytes.slice(bytes.len() - rest.len()..bytes.len());
    let mut take_data = |size: usize| {
        data.take(count_elements(&header.shape).saturating_mul(size as u128), "bytes of data")
    };
    if let Some(number_type) = header.get_number_type() {
        let values = number_type.decode(take_data(number_type.stored.size())?);
        return Array::new(&header.shape, header.order, values).map(Value::Dense);
    }
    let width = code.get(1..).and_then(|width| width.parse::<u16>().ok()).unwrap_or(0) as usize;
    Ok(match (code.chars().next(), width) {
        (Some('S'), 1..) => decode_strings(&take_data(width)?, width, |text| {
            String::from_utf8_lossy(text).into_owned()
        }),
        (Some('U'), 1..) => decode_strings(&take_data(4 * width)?, 4 * width, |text| {
            let (units, _) = text.as_chunks::<4>();
            units.iter().filter_map(|unit| char::from_u32(endian.read(unit))).collect()
        }),
        (Some('c'), _) => Value::Other("complex numbers".into()),
        (Some('O'), _) => Value::Other("pickled Python objects".into()),
        _ => Value::Other(format!("values of type {}", header.descr.as_deref().unwrap_or(code))),
    })
}

/// The text between `open` and `close` in the value of `key` in the header's dictionary.
fn find_field<'a>(header: &'a str, key: &str, open: &[char], close: &[char]) -> Option<&'a str> {
    let value = header.split_once(key)?.1.split_once(':')?.1.trim_start();
    Some(value.strip_prefix(open)?.split_once(close)?.0)
}

fn parse_shape(header: &str) -> Option<Vec<usize>> {
    let lengths = find_field(header, "shape", &['('], &[')'])?.split(',').map(str::trim);
    // Python 2 wrote long integers as `3L`.
    lengths
        .filter(|text| !text.is_empty())
        .map(|text| text.trim_end_matches('L').parse().ok())
        .collect()
}

fn decode_strings(data: &[u8], size: usize, decode: impl Fn(&[u8]) -> String) -> Value {
    let decode_unpadded = |text| decode(text).trim_end_matches('\0').to_owned();
    Value::Text(data.chunks_exact(size).map(decode_unpadded).collect())
}
