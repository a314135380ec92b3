//! Images and maps for the report.

use nmf_io::Grid;
use nmf_io::figure::{ImageGrid, Levels};
use nmfkit::compute_quantile;

use super::format_number;

/// Pixels on the longer side of a map: three fit across the page.
const MAP_SIDE: usize = 288;
/// Pixels on the longer side of one of many small images.
const THUMBNAIL_SIDE: usize = 112;
/// The quantile of a map's positive values that is drawn as white.
const WHITE_QUANTILE: f64 = 0.9995;
/// Images in a comparison.
const MAX_COMPARED_IMAGES: usize = 7;
/// The total width of those images.
const COMPARISON_WIDTH: usize = 820;

/// A small image, in its own range of levels, whose value at each position comes from `value`.
pub(crate) fn draw_thumbnail(grid: Grid, value: impl Fn(usize) -> f64) -> ImageGrid {
    let (shown, tile) = subsample(grid, choose_step(grid, THUMBNAIL_SIDE), value);
    ImageGrid::new(shown.width, shown.height, Levels::EachTile)
        .tile_side(THUMBNAIL_SIDE)
        .row("", [tile])
}

/// A captioned map, from black at zero to white at `WHITE_QUANTILE`.
pub(crate) fn draw_map(
    name: &str,
    grid: Grid,
    value: impl Fn(usize) -> f64,
) -> (String, ImageGrid) {
    let (shown, tile) = subsample(grid, choose_step(grid, MAP_SIDE), value);
    let mut positive: Vec<_> = tile.iter().copied().filter(|&value| value > 0.0).collect();
    let white =
        if positive.is_empty() { 1.0 } else { compute_quantile(&mut positive, WHITE_QUANTILE) };
    let tiles = ImageGrid::new(shown.width, shown.height, Levels::Fixed { black: 0.0, white });
    (
        format!("{name} (white is {})", format_number(white)),
        tiles.tile_side(MAP_SIDE).row("", [tile]),
    )
}

/// The step that leaves enough of an image's pixels to draw it `side` across.
fn choose_step(grid: Grid, side: usize) -> usize {
    (grid.height.max(grid.width) / (2 * side)).max(1)
}

/// Every `step`-th row and column of an image, so that a large one is never copied.
pub(super) fn subsample(grid: Grid, step: usize, value: impl Fn(usize) -> f64) -> (Grid, Vec<f64>) {
    let shown =
        Grid { height: grid.height.div_ceil(step), width: grid.width.div_ceil(step), ..grid };
    let pixels = (0..shown.height * shown.width)
        .map(|index| grid.position(index / shown.width * step, index % shown.width * step));
    (shown, pixels.flat_map(|first| first..first + grid.channels).map(value).collect())
}

/// A few images spread through a stack, with a row for each version of them.
pub(crate) struct Comparison {
    tiles: ImageGrid,
    shown: Vec<usize>,
    /// The values in one image.
    size: usize,
}

impl Comparison {
    pub(crate) fn new(grid: Grid, count: usize, white: f64) -> Self {
        let shown: Vec<_> =
            (0..count).step_by(count.div_ceil(MAX_COMPARED_IMAGES).max(1)).collect();
        let tiles = ImageGrid::new(grid.width, grid.height, Levels::Fixed { black: 0.0, white });
        Self {
            tiles: tiles.tile_side((COMPARISON_WIDTH / shown.len().max(2)).min(4 * MAP_SIDE)),
            size: grid.height * grid.width * grid.channels,
            shown,
        }
    }

    /// `level` gives the value at each position in the stack.
    pub(crate) fn add_row(self, label: &str, level: impl Fn(usize) -> f64) -> Self {
        let tile = |&image: &usize| {
            (image * self.size..(image + 1) * self.size).map(&level).collect::<Vec<_>>()
        };
        Self { tiles: self.tiles.row(label, self.shown.iter().map(tile)), ..self }
    }

    /// The images, captioned with their names.
    pub(crate) fn with_caption(self, name: impl Fn(usize) -> String) -> (String, ImageGrid) {
        (self.shown.iter().map(|&image| name(image)).collect::<Vec<_>>().join(", "), self.tiles)
    }
}
