//! Labeled grids of images, as PNG.

use std::io::Cursor;

use image::{DynamicImage, ImageFormat, Rgb, RgbImage};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use super::error::FigureError;

const FONT_HEIGHT: usize = RasterHeight::Size16.val();
const GLYPH_WIDTH: usize = get_raster_width(FontWeight::Regular, RasterHeight::Size16);
const GAP: usize = 4;
const MARGIN: usize = 8;
/// Tiles are scaled to about this many pixels on their longer side, by default.
const TILE_SIDE: usize = 128;
/// Distinct from every gray level.
const MISSING_COLOR: Rgb<u8> = Rgb([86, 180, 233]);

/// Which values an [`ImageGrid`] shows as black and white. Values beyond them are clipped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Levels {
    /// The same for every tile, so that tiles can be compared.
    Fixed {
        /// The value shown as black.
        black: f64,
        /// The value shown as white.
        white: f64,
    },
    /// Each tile's own smallest and largest value, as suits components of arbitrary scale.
    EachTile,
}

impl Levels {
    /// The levels of 8-bit images.
    pub const EIGHT_BIT: Self = Self::Fixed { black: 0.0, white: 255.0 };

    fn compute_range(self, tile: &[f64]) -> (f64, f64) {
        let finite_values = || tile.iter().copied().filter(|value| value.is_finite());
        match self {
            Self::Fixed { black, white } => (black, white),
            Self::EachTile => {
                (finite_values().fold(f64::MAX, f64::min), finite_values().fold(f64::MIN, f64::max))
            }
        }
    }
}

#[derive(Clone, Debug)]
struct Row {
    label: String,
    tiles: Vec<Vec<f64>>,
}

/// A grid of equally sized images, with a label beside each row and above each column.
///
/// A tile lists its pixels row by row: one value each for gray, or three for red, green and blue.
/// NaN shows as light blue. Labels are drawn in ASCII, with `?` for any other character.
#[derive(Clone, Debug)]
pub struct ImageGrid {
    width: usize,
    height: usize,
    levels: Levels,
    side: usize,
    has_border: bool,
    columns: Vec<String>,
    rows: Vec<Row>,
}

impl ImageGrid {
    /// An empty grid for tiles of `width` × `height` pixels.
    pub fn new(width: usize, height: usize, levels: Levels) -> Self {
        let (columns, rows) = (Vec::new(), Vec::new());
        Self { width, height, levels, side: TILE_SIDE, has_border: true, columns, rows }
    }

    /// Shows tiles with at most `side` pixels on their longer side. The default is 128.
    /// Small tiles grow by a whole factor, so that each of their pixels stays a sharp square.
    #[must_use]
    pub fn tile_side(self, side: usize) -> Self {
        Self { side, ..self }
    }

    /// Crops the image to its first tile, for a page that draws its own labels.
    #[must_use]
    pub fn borderless(self) -> Self {
        Self { has_border: false, ..self }
    }

    /// Labels the columns. A label may extend over following columns whose labels are empty.
    #[must_use]
    pub fn columns(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: labels.into_iter().map(Into::into).collect(), ..self }
    }

    /// Adds a row of tiles. For a matrix with an image in each column, they are
    /// `matrix.as_slice().chunks(matrix.nrows())`.
    #[must_use]
    pub fn row<T: Copy + Into<f64>>(
        mut self,
        label: impl Into<String>,
        tiles: impl IntoIterator<Item = impl AsRef<[T]>>,
    ) -> Self {
        let tiles = tiles.into_iter().map(|tile| tile.as_ref().iter().map(|&v| v.into()).collect());
        self.rows.push(Row { label: label.into(), tiles: tiles.collect() });
        self
    }

    /// The bytes of a PNG file. Fails if a tile's length does not match the tile size.
    pub fn to_png(&self) -> Result<Vec<u8>, FigureError> {
        self.check_tiles()?;
        let mut image = DynamicImage::from(self.draw());
        if image.as_bytes().chunks(3).all(|rgb| rgb[0] == rgb[1] && rgb[1] == rgb[2]) {
            image = image.into_luma8().into();
        }
        let mut png = Cursor::new(Vec::new());
        let written = image.write_to(&mut png, ImageFormat::Png);
        written.map_err(|cause| FigureError(cause.to_string()))?;
        Ok(png.into_inner())
    }

    fn check_tiles(&self) -> Result<(), FigureError> {
        let Self { width, height, .. } = *self;
        let pixels = width.saturating_mul(height);
        let has_valid_length =
            |len: usize| pixels > 0 && (len == pixels || len == pixels.saturating_mul(3));
        match self.rows.iter().flat_map(|row| &row.tiles).find(|tile| !has_valid_length(tile.len()))
        {
            Some(tile) => Err(FigureError(format!(
                "a tile of {} values is not a gray or color image of {width} × {height} pixels",
                tile.len()
            ))),
            None => Ok(()),
        }
    }

    /// The width and height of a tile in the output.
    fn compute_tile_size(&self) -> (usize, usize) {
        let longer = self.width.max(self.height).max(1);
        let side = if longer <= self.side { self.side / longer * longer } else { self.side };
        let scale_length = |length: usize| (length * side / longer).max(1);
        (scale_length(self.width), scale_length(self.height))
    }

    fn draw(&self) -> RgbImage {
        let (width, height) = self.compute_tile_size();
        if let Some(tile) = self.rows.iter().flat_map(|row| &row.tiles).find(|_| !self.has_border) {
            let mut image = RgbImage::new(width as u32, height as u32);
            self.draw_tile(&mut image, tile, (0, 0));
            return image;
        }
        let (column_pitch, row_pitch) = (width + GAP, height.max(FONT_HEIGHT) + GAP);
        let characters = self.rows.iter().map(|row| row.label.chars().count()).max().unwrap_or(0);
        let left = if characters == 0 { MARGIN } else { 2 * MARGIN + characters * GLYPH_WIDTH };
        let top = if self.columns.is_empty() { MARGIN } else { MARGIN + FONT_HEIGHT + GAP };
        let columns = self.rows.iter().map(|row| row.tiles.len()).max().unwrap_or(0);
        let size = (
            left + columns * column_pitch + MARGIN - GAP,
            top + self.rows.len() * row_pitch + MARGIN - GAP,
        );
        let mut image = RgbImage::from_pixel(size.0 as u32, size.1 as u32, Rgb([u8::MAX; 3]));

        for (column, label) in self.columns.iter().enumerate() {
            let span = 1 + self.columns[column + 1..].iter().take_while(|l| l.is_empty()).count();
            let characters = label.chars().take((span * column_pitch - GAP) / GLYPH_WIDTH);
            draw_text(&mut image, characters, (left + column * column_pitch, MARGIN));
        }
        for (row, y) in self.rows.iter().zip((top..).step_by(row_pitch)) {
            draw_text(
                &mut image,
                row.label.chars(),
                (MARGIN, y + (row_pitch - GAP - FONT_HEIGHT) / 2),
            );
            for (tile, x) in row.tiles.iter().zip((left..).step_by(column_pitch)) {
                self.draw_tile(&mut image, tile, (x, y));
            }
        }
        image
    }

    /// Uses nearest-neighbor sampling, because averaging would hide the noise.
    fn draw_tile(&self, image: &mut RgbImage, tile: &[f64], (left, top): (usize, usize)) {
        let (width, height) = self.compute_tile_size();
        let channels = tile.len() / (self.width * self.height);
        let (black, white) = self.levels.compute_range(tile);
        let to_level = |value: f64| (255.0 * (value - black) / (white - black)).round() as u8;
        for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
            let source = y * self.height / height * self.width + x * self.width / width;
            let values = &tile[source * channels..][..channels];
            let color = if values.iter().any(|value| value.is_nan()) {
                MISSING_COLOR
            } else {
                Rgb([0, 1, 2].map(|channel| to_level(values[channel % channels])))
            };
            image.put_pixel((left + x) as u32, (top + y) as u32, color);
        }
    }
}

fn draw_text(image: &mut RgbImage, text: impl Iterator<Item = char>, (left, top): (usize, usize)) {
    let get_glyph = |character| get_raster(character, FontWeight::Regular, RasterHeight::Size16);
    let glyphs = text.filter_map(|character| get_glyph(character).or_else(|| get_glyph('?')));
    for (glyph, left) in glyphs.zip((left..).step_by(GLYPH_WIDTH)) {
        for (row, y) in glyph.rows().zip(top..) {
            for (&intensity, x) in row.iter().zip(left..) {
                if let Some(pixel) = image.get_pixel_mut_checked(x as u32, y as u32) {
                    *pixel = Rgb([u8::MAX - intensity; 3]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(grid: &ImageGrid) -> RgbImage {
        image::load_from_memory(&grid.to_png().unwrap()).unwrap().into_rgb8()
    }

    #[test]
    fn pixels_are_laid_out_row_by_row_and_clipped() {
        let grid = ImageGrid::new(2, 2, Levels::EIGHT_BIT).tile_side(5);
        let image = render(&grid.row("", [[-9.0, 100.0, f64::NAN, 300.0]]));
        let get_pixel = |x, y| *image.get_pixel(MARGIN as u32 + x, MARGIN as u32 + y);
        let corners = [get_pixel(1, 1), get_pixel(2, 1), get_pixel(1, 2), get_pixel(3, 3)];
        assert_eq!(corners, [Rgb([0; 3]), Rgb([100; 3]), MISSING_COLOR, Rgb([255; 3])]);
    }

    #[test]
    fn color_tile_is_scaled_to_its_range() {
        let image = render(&ImageGrid::new(1, 1, Levels::EachTile).row("", [[2e-9, 7e-9, 3e-9]]));
        assert_eq!(image.get_pixel(MARGIN as u32, MARGIN as u32).0, [0, 255, 51]);
    }

    #[test]
    fn labels_render_pixels() {
        let white = ImageGrid::new(1, 1, Levels::EIGHT_BIT).row("", [[255u8]]);
        let has_dark_pixels = |grid: ImageGrid| render(&grid).iter().any(|&level| level < 128);
        assert!(!has_dark_pixels(white.clone()));
        assert!(has_dark_pixels(white.clone().columns(["δ"])));
        assert!(has_dark_pixels(white.row("NMF", [[255u8]])));
    }

    #[test]
    fn tile_of_wrong_size_is_rejected() {
        let error =
            ImageGrid::new(2, 2, Levels::EachTile).row("", [[0u8; 5]]).to_png().unwrap_err();
        assert!(error.to_string().contains("5 values"));
    }
}
