//! The tagged data elements that a level 5 MAT file is made of.

use crate::bytes::Bytes;
use crate::error::{ErrorKind, Result};
use crate::values::{Dtype, Endian, Values};

pub(super) const MATRIX: u32 = 14;
pub(super) const COMPRESSED: u32 = 15;
pub(super) const UTF8: u32 = 16;
const ALIGNMENT: usize = 8;

/// A type tag and the bytes it covers.
pub(super) struct DataElement {
    pub(super) tag: u32,
    pub(super) body: Bytes,
    pub(super) endian: Endian,
}

impl DataElement {
    /// The elements nested in this one.
    pub(super) fn into_children(self) -> ElementReader {
        ElementReader { rest: self.body, endian: self.endian }
    }

    pub(super) fn into_values(self) -> Result<Values, ErrorKind> {
        let dtype = match self.tag {
            1 => Dtype::I8,
            2 | UTF8 => Dtype::U8,
            3 => Dtype::I16,
            4 | 17 => Dtype::U16,
            5 => Dtype::I32,
            6 | 18 => Dtype::U32,
            7 => Dtype::F32,
            9 => Dtype::F64,
            12 => Dtype::I64,
            13 => Dtype::U64,
            tag => {
                return Err(ErrorKind::malformed("data element", format!("unknown type {tag}")));
            }
        };
        Ok(Values::decode(self.body, dtype, self.endian))
    }
}

/// A cursor over consecutive elements.
pub(super) struct ElementReader {
    pub(super) rest: Bytes,
    pub(super) endian: Endian,
}

impl ElementReader {
    pub(super) fn next(&mut self) -> Result<DataElement, ErrorKind> {
        let first = self.read_u32()?;
        // Up to four bytes of data share eight bytes with a short tag.
        let (tag, size, tag_size) = match first >> 16 {
            0 => (first, self.read_u32()?, 8),
            size => (first & 0xffff, size, 4),
        };
        let body = self.rest.take(size.into(), "bytes in a variable")?;
        if tag != COMPRESSED {
            let used = tag_size + body.len();
            let padding = (used.next_multiple_of(ALIGNMENT) - used).min(self.rest.len());
            self.rest.take(padding as u128, "bytes of padding")?;
        }
        Ok(DataElement { tag, body, endian: self.endian })
    }

    pub(super) fn read_values(&mut self) -> Result<Values, ErrorKind> {
        self.next()?.into_values()
    }

    fn read_u32(&mut self) -> Result<u32, ErrorKind> {
        Ok(self.endian.read(&self.rest.take(4, "bytes in a tag")?))
    }
}
