//! The chunks of a PNG file and the application segments of a JPEG file, which hold the resolution,
//! the orientation and the color profile. The encoders write few of them, so they are copied.

/// The signature and the IHDR chunk.
const PNG_HEADER_SIZE: usize = 33;
/// The chunks that do not depend on how the pixels are encoded.
const PNG_METADATA_TYPES: [&[u8]; 9] =
    [b"pHYs", b"eXIf", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"tEXt", b"zTXt", b"iTXt"];
/// The start-of-image marker.
const JPEG_HEADER_SIZE: usize = 2;
/// Adobe's segment describes the color transform of the original encoding.
const ADOBE_MARKER: u8 = 0xee;

/// Splits `bytes` into consecutive parts, while `get_size` gives the size of the next.
fn split_parts(
    mut bytes: &[u8],
    get_size: impl Fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..get_size(bytes)?))
}

/// Each chunk after IHDR: its length, type, data and checksum.
fn split_png_chunks(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    split_parts(file.get(PNG_HEADER_SIZE..).unwrap_or_default(), |rest| {
        (u32::from_be_bytes(*rest.first_chunk()?) as usize).checked_add(12)
    })
}

/// Each leading application segment or comment: its marker, length and data.
fn split_jpeg_segments(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    split_parts(&file[JPEG_HEADER_SIZE..], |rest| match *rest {
        [0xff, 0xe0..=0xef | 0xfe, high, low, ..] => {
            Some(2 + usize::from(u16::from_be_bytes([high, low])))
        }
        _ => None,
    })
}

fn skip_jpeg_segments(file: &[u8]) -> &[u8] {
    &file[JPEG_HEADER_SIZE + split_jpeg_segments(file).map(<[u8]>::len).sum::<usize>()..]
}

/// The frames that an animated PNG declares, or 0.
pub(super) fn count_png_frames(file: &[u8]) -> u32 {
    let control = split_png_chunks(file).find(|chunk| &chunk[4..8] == b"acTL");
    control.and_then(|chunk| chunk[8..].first_chunk()).map_or(0, |count| u32::from_be_bytes(*count))
}

/// The JPEG decoder fills missing data with gray, so truncation is detected here.
pub(super) fn has_jpeg_end_marker(file: &[u8]) -> bool {
    // An application segment may hold a thumbnail with its own end.
    skip_jpeg_segments(file).windows(2).rev().any(|marker| marker == [0xff, 0xd9])
}

/// `encoded` with the metadata chunks of `source`.
pub(super) fn copy_png_metadata(source: &[u8], encoded: &[u8]) -> Vec<u8> {
    let (header, rest) = encoded.split_at(PNG_HEADER_SIZE);
    let chunks =
        split_png_chunks(source).filter(|chunk| PNG_METADATA_TYPES.contains(&&chunk[4..8]));
    [header].into_iter().chain(chunks).chain([rest]).collect::<Vec<_>>().concat()
}

/// `encoded` with the application segments of `source` in place of its own.
pub(super) fn copy_jpeg_metadata(source: &[u8], encoded: &[u8]) -> Vec<u8> {
    let (header, rest) = (&encoded[..JPEG_HEADER_SIZE], skip_jpeg_segments(encoded));
    let segments = split_jpeg_segments(source).filter(|segment| segment[1] != ADOBE_MARKER);
    [header].into_iter().chain(segments).chain([rest]).collect::<Vec<_>>().concat()
}
