//! The decomposition of a plane into overlapping tiles.

use std::ops::Range;

use super::grid::{Grid, STENCIL_RADIUS};
use crate::stack::StackShape;

/// The maximum side of a tile without its halo. Its arrays then fit in a 1 MB cache.
const TILE_SIDE: usize = 96;
/// Tiles overlap by this·(1 + 2·hole density) pixels. The second term gains 2.8 dB in a wide hole.
const HALO_WIDTH: f32 = 4.0;

/// The extent of a tile along one axis.
pub(super) struct Span {
    /// The position in the plane of the tile's first pixel.
    pub start: usize,
    /// The positions in the plane that the tile writes.
    pub output: Range<usize>,
    /// The positions in the tile that are not on a boundary with another tile.
    pub interior: Range<usize>,
}

/// Returns the spans that cover `length` pixels, and their common size.
fn split_axis(length: usize, halo: usize) -> (Vec<Span>, usize) {
    let count = if length <= TILE_SIDE + 4 * halo { 1 } else { length.div_ceil(TILE_SIDE) };
    let step = length.div_ceil(count);
    let size = length.min(step + 2 * halo);
    let create_span = |first: usize| {
        let start = first.saturating_sub((size - step) / 2).min(length - size);
        let [before, after] =
            [start, length - size - start].map(|rest| rest.min(1) * STENCIL_RADIUS);
        Span { start, output: first..length.min(first + step), interior: before..size - after }
    };
    ((0..length).step_by(step).map(create_span).collect(), size)
}

/// The tiles of a plane, which are indexed by row and then by column.
pub(super) struct Layout {
    pub grid: Grid,
    rows: Vec<Span>,
    columns: Vec<Span>,
    width: usize,
}

impl Layout {
    pub(super) fn new(shape: StackShape, hole_density: f32) -> Self {
        let halo = (HALO_WIDTH * (1.0 + 2.0 * hole_density)) as usize;
        let [(rows, height), (columns, width)] =
            [shape.height, shape.width].map(|length| split_axis(length, halo));
        Self { grid: Grid::new(height, width), rows, columns, width: shape.width }
    }

    pub(super) fn count_tiles(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// The tile that writes `pixel`.
    pub(super) fn find_tile(&self, pixel: usize) -> usize {
        let [height, width] = [&self.rows, &self.columns].map(|spans| spans[0].output.len());
        pixel / self.width / height * self.columns.len() + pixel % self.width / width
    }

    /// The tiles side by side in a band, and the pixels that a whole band writes.
    pub(super) fn get_band_size(&self) -> (usize, usize) {
        (self.columns.len(), self.rows[0].output.len() * self.width)
    }

    /// The rows and the columns of a tile.
    pub(super) fn get_spans(&self, tile: usize) -> (&Span, &Span) {
        (&self.rows[tile / self.columns.len()], &self.columns[tile % self.columns.len()])
    }

    /// The indices in the plane of each row of a tile.
    pub(super) fn iter_rows(&self, tile: usize) -> impl Iterator<Item = Range<usize>> {
        let (rows, columns) = self.get_spans(tile);
        let starts =
            (0..self.grid.height).map(|row| (rows.start + row) * self.width + columns.start);
        starts.map(|start| start..start + self.grid.width)
    }

    /// For each row that a tile writes, the indices in the plane and those in the tile's arrays.
    pub(super) fn iter_outputs(&self, tile: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
        let (rows, Span { start, output, .. }) = self.get_spans(tile);
        rows.output.clone().map(move |row| {
            let in_tile = self.grid.get_index(row - rows.start, output.start - start);
            [row * self.width + output.start, in_tile].map(|first| first..first + output.len())
        })
    }
}
