//! The bytes that `hdf5-pure` sees.
//!
//! It reads versions 3 and 4 of the data layout message. MATLAB wrote version 2 until about 2008,
//! so those messages are rewritten as version 3, which is shorter, as their header is read.

use hdf5_pure::{FormatError, Source};

use crate::random_access::RandomAccessFile;
use crate::values::Endian;

/// The type, size, flags and padding before each message of a version 1 object header.
const MESSAGE_HEADER_SIZE: usize = 8;
const LAYOUT_MESSAGE_TYPE: u16 = 8;
const MAX_MESSAGE_TYPE: u16 = 0x18;

impl Source for RandomAccessFile {
    fn len(&self) -> u64 {
        self.size() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), FormatError> {
        let (expected, available) = (offset.saturating_add(buffer.len() as u64), self.len());
        if expected > available {
            return Err(FormatError::UnexpectedSourceEof { expected, available });
        }
        self.read_exact_at(offset, buffer).map_err(|error| FormatError::Source(error.to_string()))
    }

    fn read_metadata_at(&self, offset: u64, size: usize) -> Result<Vec<u8>, FormatError> {
        let mut region = Source::read_exact_at(self, offset, size)?;
        if let Some((start, message)) = find_old_layout(&region) {
            region[start..][..message.len()].copy_from_slice(&message);
        }
        Ok(region)
    }
}

/// If `region` is exactly a list of messages, the offset and replacement of an old layout in it.
fn find_old_layout(region: &[u8]) -> Option<(usize, Vec<u8>)> {
    let (mut start, mut found) = (0, None);
    while start < region.len() {
        let header = region.get(start..start + MESSAGE_HEADER_SIZE)?;
        let [message_type, size] =
            [header, &header[2..]].map(|field| Endian::Little.read::<u16>(field));
        start += MESSAGE_HEADER_SIZE;
        let body = region.get(start..start + usize::from(size))?;
        match message_type {
            LAYOUT_MESSAGE_TYPE => found = Some((start, upgrade_layout(body)?)),
            ..=MAX_MESSAGE_TYPE => {}
            _ => return None,
        }
        start += body.len();
    }
    found
}

/// Version 3 of a contiguous or chunked layout with 64-bit addresses.
fn upgrade_layout(message: &[u8]) -> Option<Vec<u8>> {
    let [1 | 2, axis_count @ 1..=u8::MAX, class @ (1 | 2), 0, 0, 0, 0, 0, ref rest @ ..] = *message
    else {
        return None;
    };
    // The last length is the size of an element.
    let (address, lengths) = rest.get(..8 + 4 * usize::from(axis_count))?.split_at(8);
    if class == 2 {
        return Some([&[3, class, axis_count], address, lengths].concat());
    }
    let mut lengths = lengths.as_chunks().0.iter().map(|length| u32::from_le_bytes(*length));
    let size = lengths.try_fold(1, |size: u64, length| size.checked_mul(length.into()))?;
    Some([&[3, class], address, &size.to_le_bytes()].concat())
}
