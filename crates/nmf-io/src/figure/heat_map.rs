//! Heat maps, as PNG with one pixel for each value.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};

use super::error::FigureError;

/// The color of 1. The color of 0 is white.
const FULL_COLOR: [u8; 3] = [8, 48, 107];

/// The bytes of a PNG file of `get_value(row, column)`, from white at 0 to dark blue at 1.
pub fn draw_heat_map(
    [height, width]: [usize; 2],
    get_value: impl Fn(usize, usize) -> f64,
) -> Result<Vec<u8>, FigureError> {
    let image = RgbImage::from_fn(width as u32, height as u32, |column, row| {
        let value = get_value(row as usize, column as usize).clamp(0.0, 1.0);
        Rgb(FULL_COLOR.map(|full| (255.0 - value * f64::from(255 - full)).round() as u8))
    });
    let mut png = Cursor::new(Vec::new());
    image.write_to(&mut png, ImageFormat::Png).map_err(|cause| FigureError(cause.to_string()))?;
    Ok(png.into_inner())
}
