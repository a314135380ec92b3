//! Level 5 MAT files, following MathWorks' "MAT-File Format" manual.

use flate2::bufread::ZlibDecoder;
use rayon::prelude::*;

use super::element::{COMPRESSED, DataElement, ElementReader, MATRIX, UTF8};
use crate::array::{Array, Order, count_elements, format_shape};
use crate::bytes::Bytes;
use crate::error::{ErrorKind, Result};
use crate::sparse::Sparse;
use crate::values::{Dtype, Endian, Values};
use crate::variable::{Value, Variable};

const HEADER_SIZE: usize = 128;
const HDF5_VERSION: u16 = 0x0200;
/// Structures nested deeper than this are not opened, which bounds the recursion.
const MAX_STRUCTURE_DEPTH: usize = 8;
/// MATLAB's names have at most 63 characters; the margin is for other writers.
const MAX_NAME_LENGTH: usize = 255;

const CELL: u32 = 1;
const STRUCTURE: u32 = 2;
const CHARACTERS: u32 = 4;
const SPARSE: u32 = 5;
const NUMERIC: std::ops::RangeInclusive<u32> = 6..=15;
const OPAQUE: u32 = 17;
const LOGICAL_FLAG: u32 = 0x200;
const COMPLEX_FLAG: u32 = 0x800;

pub(super) fn parse(mut bytes: Bytes) -> Result<Vec<Variable>, ErrorKind> {
    let endian = detect_byte_order(&bytes)?;
    bytes.take(HEADER_SIZE as u128, "bytes of header")?;
    let mut elements = ElementReader { rest: bytes, endian };
    let mut stored = Vec::new();
    while !elements.rest.is_empty() {
        stored.push(elements.next()?);
    }
    let parsed: Vec<_> = stored.into_par_iter().map(parse_top_level).collect();
    let variables = parsed.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(variables.into_iter().flatten().collect())
}

fn detect_byte_order(file: &[u8]) -> Result<Endian, ErrorKind> {
    let suggestion = "load it in MATLAB or Octave and save it again with -v7";
    let endian = match file.get(HEADER_SIZE - 2..HEADER_SIZE) {
        Some(b"IM") => Endian::Little,
        Some(b"MI") => Endian::Big,
        None if file.starts_with(b"MATLAB") => {
            return Err(ErrorKind::truncated("bytes of header", HEADER_SIZE as u128, file.len()));
        }
        _ => {
            return Err(ErrorKind::unsupported("this is MAT v4, or not a MAT file", suggestion));
        }
    };
    match endian.read(&file[HEADER_SIZE - 4..]) {
        HDF5_VERSION if cfg!(feature = "hdf5") => Err(ErrorKind::malformed(
            "MAT v7.3 header",
            "no HDF5 data follow; the file is truncated, so copy it again",
        )),
        HDF5_VERSION => Err(ErrorKind::unsupported("this is a MAT v7.3 file", suggestion)),
        _ => Ok(endian),
    }
}

fn parse_top_level(mut element: DataElement) -> Result<Vec<Variable>, ErrorKind> {
    if element.tag == COMPRESSED {
        let rest = Bytes::inflate(ZlibDecoder::new(&element.body[..]))?;
        element = ElementReader { rest, endian: element.endian }.next()?;
    }
    let mut variables = Vec::new();
    // The nameless variable is MATLAB's private store for objects.
    if let Some(matrix) = Matrix::open(element)?.filter(|matrix| !matrix.name.is_empty()) {
        matrix.collect_variables(0, &mut variables)?;
    }
    Ok(variables)
}

/// A MATLAB array whose header has been read.
struct Matrix {
    name: String,
    class: u32,
    flags: u32,
    shape: Vec<usize>,
    contents: ElementReader,
}

impl Matrix {
    /// `None` is an empty placeholder, as in an unassigned cell.
    fn open(element: DataElement) -> Result<Option<Self>, ErrorKind> {
        if element.tag != MATRIX {
            let cause = format!("expected an array but found data of type {}", element.tag);
            return Err(ErrorKind::malformed("variable", cause));
        }
        if element.body.is_empty() {
            return Ok(None);
        }
        let mut contents = element.into_children();
        let flags = contents.read_values()?.prefix(1, "array flags")?.get(0) as u32;
        let class = flags & 0xff;
        let mut shape = Vec::new();
        if class != OPAQUE {
            let lengths =
                contents.read_values()?.to_indices().check_bound(1 << 31, "dimensions")?;
            shape.extend(lengths.as_ref().iter().map(|&length| length as usize));
        }
        let name = decode_name(&contents.next()?.body);
        Ok(Some(Self { name, class, flags, shape, contents }))
    }

    /// Adds this array to `variables` or, if it is a single structure, each of its fields.
    fn collect_variables(
        mut self,
        depth: usize,
        variables: &mut Vec<Variable>,
    ) -> Result<(), ErrorKind> {
        if self.class != STRUCTURE
            || count_elements(&self.shape) != 1
            || depth == MAX_STRUCTURE_DEPTH
        {
            let name = std::mem::take(&mut self.name);
            let value =
                self.read_value().map_err(|kind| kind.within(&format!("variable {name}")))?;
            variables.push(Variable { name, value });
            return Ok(());
        }
        let width = self.contents.read_values()?.prefix(1, "field name lengths")?.get(0) as usize;
        for field in self.contents.next()?.body.chunks(width.max(1)) {
            if let Some(mut matrix) = Self::open(self.contents.next()?)? {
                matrix.name = format!("{}.{}", self.name, decode_name(field));
                matrix.collect_variables(depth + 1, variables)?;
            }
        }
        Ok(())
    }

    fn read_value(mut self) -> Result<Value, ErrorKind> {
        Ok(match self.class {
            _ if self.flags & COMPLEX_FLAG != 0 => Value::Other("complex numbers".into()),
            class if NUMERIC.contains(&class) => Value::Dense(Array::new(
                &self.shape,
                Order::ColumnMajor,
                self.contents.read_values()?,
            )?),
            SPARSE => Value::Sparse(self.read_sparse()?),
            CHARACTERS => Value::Text(self.read_strings()?),
            CELL => self.read_cells()?,
            STRUCTURE => Value::Other(format!("{} structure", format_shape(&self.shape))),
            _ => Value::Other("a MATLAB object, such as a table or string".into()),
        })
    }

    fn read_sparse(mut self) -> Result<Sparse, ErrorKind> {
        let &[rows, columns] = &self.shape[..] else {
            return Err(ErrorKind::malformed("dimensions", "a sparse matrix must have two"));
        };
        let (indices, offsets) = (self.contents.read_values()?, self.contents.read_values()?);
        let stored = self.contents.next()?;
        let count = offsets.prefix(columns + 1, "column offsets")?.get(columns) as usize;
        // MATLAB stores logical entries as single bytes, yet tags them as doubles.
        let values = if self.flags & LOGICAL_FLAG != 0 && stored.body.len() / 8 < count {
            Values::decode(stored.body, Dtype::U8, stored.endian)
        } else {
            stored.into_values()?
        };
        Sparse::from_compressed([rows, columns], Order::ColumnMajor, &offsets, &indices, &values)
    }

    /// The rows of a character matrix, without the blanks that pad them.
    fn read_strings(mut self) -> Result<Vec<String>, ErrorKind> {
        let stored = self.contents.next()?;
        let units: Vec<u16> = match stored.tag {
            UTF8 => String::from_utf8_lossy(&stored.body).encode_utf16().collect(),
            _ => stored.into_values()?.to_vec(),
        };
        let rows = self.shape.first().map_or(0, |&rows| rows.min(units.len()));
        let decode_row = |row: usize| {
            let units: Vec<u16> = units[row..].iter().step_by(rows).copied().collect();
            String::from_utf16_lossy(&units).trim_end().to_owned()
        };
        Ok((0..rows).map(decode_row).collect())
    }

    fn read_cells(mut self) -> Result<Value, ErrorKind> {
        let mut strings = Vec::new();
        for _ in 0..count_elements(&self.shape) {
            strings.push(match Self::open(self.contents.next()?)? {
                Some(cell) if cell.class == CHARACTERS => cell.read_strings()?.join(" "),
                Some(cell) if count_elements(&cell.shape) > 0 => {
                    return Ok(Value::Other(format!("{} cell array", format_shape(&self.shape))));
                }
                _ => String::new(),
            });
        }
        Ok(Value::Text(strings))
    }
}

fn decode_name(padded: &[u8]) -> String {
    let length = padded.iter().take(MAX_NAME_LENGTH).take_while(|&&byte| byte != 0).count();
    String::from_utf8_lossy(&padded[..length]).into_owned()
}
