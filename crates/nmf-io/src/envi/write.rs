//! Writes maps as ENVI files with the georeferencing of their scene.

use std::io::Write;
use std::path::Path;

use nmf_core::data::Element;

use crate::array::check_element_count;
use crate::bytes::write_file;
use crate::cube::Header;
use crate::error::{InFile, Result};
use crate::matrix::Grid;

/// The georeferencing keys.
const BRACED_GEOREFERENCE_KEYS: [&str; 6] = [
    "map info",
    "coordinate system string",
    "projection info",
    "geo points",
    "pixel size",
    "rpc info",
];
const SCALAR_GEOREFERENCE_KEYS: [&str; 2] = ["x start", "y start"];
/// The conventional no-data value. The scene's own is used if it is negative, unlike any result.
const DEFAULT_NO_DATA: f32 = -9999.0;

/// Writes `path` (a `.hdr`) and the `.img` beside it, as band-sequential `float32`.
///
/// `values` holds the bands of each pixel in turn, with pixels ordered as `grid` says.
/// NaN is written as the no-data value. Georeferencing is copied from `scene`.
pub fn write<E: Element>(
    path: impl AsRef<Path>,
    grid: Grid,
    band_names: &[String],
    values: &[E],
    scene: Option<&Header>,
) -> Result<()> {
    let (path, bands) = (path.as_ref(), band_names.len());
    check_element_count(&[grid.height, grid.width, grid.channels, bands], values.len())
        .in_file(path)?;
    let scene_no_data =
        scene.and_then(|scene| scene.parse_number::<f32>("data ignore value").ok().flatten());
    let no_data =
        scene_no_data.filter(|value| value.is_finite() && *value < 0.0).unwrap_or(DEFAULT_NO_DATA);
    write_file(&path.with_extension("img"), |file| {
        for band in 0..bands {
            for pixel in grid.positions() {
                let value = values[pixel * bands + band].to_f64() as f32;
                file.write_all(&(if value.is_nan() { no_data } else { value }).to_le_bytes())?;
            }
        }
        Ok(())
    })?;
    write_file(path, |file| {
        writeln!(file, "ENVI\nfile type = ENVI Standard")?;
        writeln!(file, "samples = {}\nlines = {}", grid.width * grid.channels, grid.height)?;
        writeln!(file, "bands = {bands}\nheader offset = 0")?;
        writeln!(file, "data type = 4\ninterleave = bsq\nbyte order = 0")?;
        writeln!(file, "data ignore value = {no_data:?}")?;
        // ENVI has no way to escape the characters that delimit a list.
        let sanitize = |name: &String| name.replace([',', '{', '}', '\n', '\r'], " ");
        let names: Vec<_> = band_names.iter().map(sanitize).collect();
        writeln!(file, "band names = {{{}}}", names.join(", "))?;
        let get_field = |key| Some((key, scene?.get(key)?));
        for (key, value) in BRACED_GEOREFERENCE_KEYS.into_iter().filter_map(get_field) {
            writeln!(file, "{key} = {{{value}}}")?;
        }
        for (key, value) in SCALAR_GEOREFERENCE_KEYS.into_iter().filter_map(get_field) {
            writeln!(file, "{key} = {value}")?;
        }
        Ok(())
    })
}
