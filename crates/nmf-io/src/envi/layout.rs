//! Where an ENVI header says that the values are, and how they are scaled.

use crate::array::count_elements;
use crate::bytes::Bytes;
use crate::cube::{Band, Cube, Header, NoData, Scaling, Strides};
use crate::error::{ErrorKind, Result};
use crate::text::format_excerpt;
use crate::values::{Dtype, Endian};

/// Takes from `data` the bytes that `header` describes.
pub(super) fn take_cube(header: &Header, data: &mut Bytes) -> Result<Cube, ErrorKind> {
    let (lines, bands) = (header.parse_required("lines")?, header.band_count()?);
    let width = if header.is_library() { 1 } else { header.parse_required("samples")? };
    if [lines, width, bands].contains(&0) {
        let cause = format!("the cube is empty: {lines} lines, {width} samples, {bands} bands");
        return Err(ErrorKind::malformed("header", cause));
    }
    let dtype = parse_data_type(header.parse_required("data type")?)?;
    let endian = match header.parse_number("byte order")?.unwrap_or(0u8) {
        0 => Endian::Little,
        1 => Endian::Big,
        other => return Err(ErrorKind::malformed("byte order", format!("{other} is not 0 or 1"))),
    };
    let interleave = header.get("interleave").unwrap_or("bsq").to_lowercase();
    let interleave = if header.is_library() { "bip" } else { interleave.as_str() };
    // A major frame is a step along the slowest axis.
    let frame_count = if interleave == "bsq" { bands } else { lines };
    let [frame_prefix, frame_suffix] = parse_frame_offsets(header, dtype)?;
    let padding = frame_prefix.saturating_add(frame_suffix);
    let header_offset: u64 = header.parse_number("header offset")?.unwrap_or(0);
    let size = count_elements(&[lines, width, bands, dtype.size()])
        .saturating_add(count_elements(&[frame_count, padding]))
        .saturating_add(header_offset.into());
    let mut bytes = data.take(size, "bytes in the data file")?;
    bytes.take(u128::from(header_offset) + frame_prefix as u128, "bytes of header offset")?;
    let frame = lines * width * bands / frame_count + padding / dtype.size();
    let strides = match interleave {
        "bsq" => Strides { line: width, pixel: 1, band: frame },
        "bil" => Strides { line: frame, pixel: 1, band: width },
        "bip" => Strides { line: frame, pixel: bands, band: 1 },
        _ => {
            let cause = format!("{interleave:?} is not bsq, bil or bip");
            return Err(ErrorKind::malformed("interleave", cause));
        }
    };
    let scaling =
        Scaling { bands: read_good_bands(header)?, no_data: parse_no_data(header, dtype)? };
    Ok(Cube { bytes, dtype, endian, lines, width, strides, scaling, mask: None, transposed: false })
}

/// The bytes before and after each major frame.
fn parse_frame_offsets(header: &Header, dtype: Dtype) -> Result<[usize; 2], ErrorKind> {
    let parse_pair = |key: &str| -> Option<[usize; 2]> {
        let items = header.get_list(key).unwrap_or(vec!["0", "0"]);
        items.iter().map(|item| item.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
    };
    match (parse_pair("major frame offsets"), parse_pair("minor frame offsets")) {
        (Some(major), Some([0, 0])) if major.iter().all(|size| size % dtype.size() == 0) => {
            Ok(major)
        }
        _ => Err(ErrorKind::unsupported(
            "there are minor frame offsets, or major frame offsets that are not whole values",
            "save the cube from ENVI without frame offsets",
        )),
    }
}

fn parse_no_data(header: &Header, dtype: Dtype) -> Result<NoData, ErrorKind> {
    let Some(text) = header.get("data ignore value") else {
        return Ok(NoData::NONE);
    };
    NoData::parse(text, dtype).ok_or_else(|| {
        let cause = format!("{} is not a valid number here", format_excerpt(text));
        ErrorKind::malformed("data ignore value", cause)
    })
}

fn parse_data_type(code: u32) -> Result<Dtype, ErrorKind> {
    use Dtype::*;
    let mut dtypes = [1, 2, 3, 4, 5, 12, 13, 14, 15]
        .into_iter()
        .zip([U8, I16, I32, F32, F64, U16, U32, I64, U64]);
    dtypes.find(|entry| entry.0 == code).map(|entry| entry.1).ok_or_else(|| {
        let cause = format!("data type {code} is complex or unknown");
        ErrorKind::unsupported(cause, "convert the cube to integers or real floats")
    })
}

fn read_good_bands(header: &Header) -> Result<Vec<Band>, ErrorKind> {
    let gains = header.parse_per_band("data gain values", 1.0)?;
    let offsets = header.parse_per_band("data offset values", 0.0)?;
    // Some programs write 0 for no scale factor.
    let scale = header
        .parse_number("reflectance scale factor")?
        .filter(|&scale| scale != 0.0)
        .unwrap_or(1.0);
    let create_band =
        |index: usize| Band { index, gain: gains[index] / scale, offset: offsets[index] / scale };
    let bands: Vec<_> = header.good_bands()?.into_iter().map(create_band).collect();
    if bands.is_empty() {
        return Err(ErrorKind::malformed("bbl", "every band is marked bad; 1 marks a good band"));
    }
    Ok(bands)
}
