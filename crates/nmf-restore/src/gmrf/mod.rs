//! Spatial interpolation and prediction under a Gaussian Markov random field (GMRF).
//!
//! Each plane is decomposed into overlapping tiles that fit in cache. Each tile is solved
//! independently, so the cost is O(pixels) and the result does not depend on the thread count. The
//! channels that are processed in a tile share one precision matrix, from their mean squared
//! differences.

mod grid;
mod layout;
mod precision;
mod relaxation;
mod tile;

use std::ops::{Range, RangeInclusive};
use std::sync::{Mutex, PoisonError};

use nmf_core::parallel::monitor::check_cancelled;

use crate::estimate::INLIER_THRESHOLD;
use crate::parallel::{map_parallel, update_vectorized};
use crate::sampling::sample_evenly;
use crate::stack::StackShape;
use layout::Layout;
use precision::Terms;
use tile::Tile;

/// Edges are measured on X − this·G for a guide G. With 1, faces lose up to 0.3 dB.
const EDGE_GUIDE_WEIGHT: f32 = 0.8;
/// The maximum number of images that edges are pooled over.
const MAX_POOLED_IMAGES: usize = 128;
/// Edges pooled over n images have the weight n / (n + this), which gains 0.13 dB on occluded ORL.
const POOLING_PSEUDOCOUNT: f32 = 6.0;

/// How the mean and the precision matrix of the GMRF are chosen.
#[derive(Clone, Copy)]
pub(crate) enum Prior<'a> {
    /// A thin plate under tension, which is the same at every pixel.
    ThinPlate,
    /// Weights that follow the edges of each image.
    EdgeAdaptive,
    /// The same around the mean `guide`. `pooling` is the weight of the whole stack's edges against
    /// the image's own, and `ridge` that of the squared distance from the guide.
    Guided { guide: &'a [f32], pooling: f32, ridge: f32 },
}

/// The distribution of a pixel given all others. The variance is zero in a skipped tile.
#[derive(Clone, Copy, Default)]
pub(crate) struct Prediction {
    pub mean: f32,
    pub variance: f32,
}

/// The tiles that are processed. The others keep their values.
#[derive(Clone)]
pub(crate) enum TileFilter {
    /// Those whose flag is set. They are indexed by plane and then by tile.
    Selected(Vec<bool>),
    /// Those with an outlier that is an inlier in another channel.
    MixedChannels,
}

/// A stack's values and their inlier probabilities, with the prior to process them under.
#[derive(Clone, Copy)]
struct Input<'a> {
    values: &'a [f32],
    inliers: &'a [f32],
    prior: Prior<'a>,
}

/// The decomposition of a stack into tiles.
pub(crate) struct Tiling {
    shape: StackShape,
    layout: Layout,
    /// P(neighbor is an outlier | outlier).
    pub hole_density: f32,
    pub filter: Option<TileFilter>,
    buffer_pool: Mutex<Vec<Tile>>,
}

impl Tiling {
    pub(crate) fn new(shape: StackShape, hole_density: f32) -> Self {
        let layout = Layout::new(shape, hole_density);
        Self { shape, layout, hole_density, filter: None, buffer_pool: Mutex::default() }
    }

    /// Restricts processing to the tiles that contain the values at `indices`.
    pub(crate) fn select_tiles(&mut self, indices: &[usize]) {
        let (pixel_count, tile_count) = (self.shape.pixels(), self.layout.count_tiles());
        let mut flags = vec![false; self.shape.count * self.shape.channels * tile_count];
        for index in indices {
            flags[index / pixel_count * tile_count + self.layout.find_tile(index % pixel_count)] =
                true;
        }
        self.filter = Some(TileFilter::Selected(flags));
    }

    /// `values` with the outliers at their conditional mode, given the inliers.
    pub(crate) fn interpolate(&self, values: &[f32], inliers: &[f32], prior: Prior) -> Vec<f32> {
        let grid = self.layout.grid;
        let solve_tile = |tile: &mut Tile, index: usize| {
            // A Dirichlet condition between tiles keeps a wide hole continuous (7.3 dB on a ramp).
            let (rows, columns) = self.layout.get_spans(index);
            for row in 0..grid.height {
                let free = if rows.interior.contains(&row) { &columns.interior } else { &(0..0) };
                let probabilities = grid.row_mut(&mut tile.inlier_probabilities, row);
                probabilities[..free.start].fill(1.0);
                probabilities[free.end..].fill(1.0);
            }
            tile.solve_outliers(self.hole_density);
        };
        let input = Input { values, inliers, prior };
        self.map_tiles(input, 0.0..=INLIER_THRESHOLD, solve_tile, |mean, _| mean)
    }

    /// The leave-one-out prediction of each of `values`, given their inlier probabilities.
    pub(crate) fn predict(&self, values: &[f32], inliers: &[f32], prior: Prior) -> Vec<Prediction> {
        let (input, combine) =
            (Input { values, inliers, prior }, |mean, variance| Prediction { mean, variance });
        self.map_tiles(input, 0.0..=1.0, |tile, _| tile.compute_prediction_errors(), combine)
    }

    /// Runs `process` on each channel of each tile that passes the filter and has an inlier
    /// probability in `range`. Collects `combine(value − error, variance)`.
    fn map_tiles<T: Copy + Default + Send>(
        &self,
        input: Input,
        range: RangeInclusive<f32>,
        process: impl Fn(&mut Tile, usize) + Sync,
        combine: impl Fn(f32, f32) -> T + Sync,
    ) -> Vec<T> {
        let (shape, pooled) = (self.shape, self.pool_edges(input));
        let (tiles_per_band, band_length) = self.layout.get_band_size();
        let band_count = self.layout.count_tiles() / tiles_per_band;
        let mut output = vec![T::default(); input.values.len()];
        // A task has one band of every channel of an image.
        let mut tasks: Vec<Vec<&mut [T]>> = Vec::new();
        tasks.resize_with(shape.count * band_count, Vec::new);
        for (plane, values) in output.chunks_mut(shape.pixels()).enumerate() {
            let tasks = tasks[plane / shape.channels * band_count..].iter_mut();
            tasks.zip(values.chunks_mut(band_length)).for_each(|(task, band)| task.push(band));
        }
        map_parallel(tasks, |task, mut bands| {
            let (planes, band) = (self.get_planes(task / band_count), task % band_count);
            self.with_tile(|tile| {
                for index in band * tiles_per_band..(band + 1) * tiles_per_band {
                    let is_active = |&plane: &usize| {
                        self.passes_filter(input.inliers, plane, index)
                            && self.has_probability_in(&range, input.inliers, plane, index)
                    };
                    let active: Vec<usize> = planes.clone().filter(is_active).collect();
                    if !active.is_empty() {
                        self.build_field(tile, input, &active, index, pooled.get(index));
                    }
                    for (plane, out) in planes.clone().zip(&mut bands) {
                        check_cancelled();
                        if active.contains(&plane) {
                            self.load_residuals(tile, input, plane, index, 1.0);
                            self.load(&mut tile.inlier_probabilities, input.inliers, plane, index);
                            process(tile, index);
                        } else {
                            tile.errors.fill(0.0);
                            tile.variances.fill(0.0);
                        }
                        let values = self.get_plane(input.values, plane);
                        for [pixels, cells] in self.layout.iter_outputs(index) {
                            let out = &mut out[pixels.start - band * band_length..][..cells.len()];
                            let (errors, variances) = (&tile.errors, &tile.variances);
                            let inputs =
                                [&values[pixels], &errors[cells.clone()], &variances[cells]];
                            update_vectorized(out, inputs, |_, [x, e, v]| combine(x - e, v));
                        }
                    }
                }
            });
        });
        output
    }

    /// The planes of an image's channels.
    fn get_planes(&self, image: usize) -> Range<usize> {
        image * self.shape.channels..(image + 1) * self.shape.channels
    }

    fn with_tile<R>(&self, task: impl FnOnce(&mut Tile) -> R) -> R {
        let lock_pool = || self.buffer_pool.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = lock_pool().pop();
        let mut tile = reused.unwrap_or_else(|| Tile::new(self.layout.grid));
        let result = task(&mut tile);
        lock_pool().push(tile);
        result
    }

    fn get_plane<'s>(&self, stack: &'s [f32], plane: usize) -> &'s [f32] {
        &stack[plane * self.shape.pixels()..]
    }

    fn has_probability_in(
        &self,
        range: &RangeInclusive<f32>,
        inliers: &[f32],
        plane: usize,
        index: usize,
    ) -> bool {
        let (inliers, min, max) = (self.get_plane(inliers, plane), *range.start(), *range.end());
        self.layout.iter_outputs(index).any(|[pixels, _]| {
            inliers[pixels].iter().fold(false, |any, &p| any | (min <= p) & (p <= max))
        })
    }

    fn passes_filter(&self, inliers: &[f32], plane: usize, index: usize) -> bool {
        match &self.filter {
            None => true,
            Some(TileFilter::Selected(flags)) => flags[plane * self.layout.count_tiles() + index],
            Some(TileFilter::MixedChannels) => {
                let own = self.get_plane(inliers, plane);
                self.get_planes(plane / self.shape.channels).any(|other| {
                    let other = self.get_plane(inliers, other);
                    self.layout.iter_outputs(index).any(|[pixels, _]| {
                        let pairs = own[pixels.clone()].iter().zip(&other[pixels]);
                        pairs.fold(false, |any, (&a, &b)| {
                            any | (a < INLIER_THRESHOLD) & (b >= INLIER_THRESHOLD)
                        })
                    })
                })
            }
        }
    }

    /// Copies one tile of a plane of `stack` to `array`.
    fn load(&self, array: &mut [f32], stack: &[f32], plane: usize, index: usize) {
        let values = self.get_plane(stack, plane);
        for (row, pixels) in self.layout.iter_rows(index).enumerate() {
            self.layout.grid.row_mut(array, row).copy_from_slice(&values[pixels]);
        }
    }

    /// Loads the values − `weight`·guide.
    fn load_residuals(
        &self,
        tile: &mut Tile,
        input: Input,
        plane: usize,
        index: usize,
        weight: f32,
    ) {
        self.load(&mut tile.residuals, input.values, plane, index);
        let Prior::Guided { guide, .. } = input.prior else { return };
        let (grid, guide) = (self.layout.grid, self.get_plane(guide, plane));
        for (row, pixels) in self.layout.iter_rows(index).enumerate() {
            let pairs = grid.row_mut(&mut tile.residuals, row).iter_mut().zip(&guide[pixels]);
            pairs.for_each(|(residual, guide)| *residual -= weight * guide);
        }
    }

    /// Sets the tile's terms to the mean squared differences over `planes`.
    fn measure_edges(&self, tile: &mut Tile, input: Input, planes: &[usize], index: usize) {
        let weight = 1.0 / planes.len() as f32;
        for (count, &plane) in planes.iter().enumerate() {
            self.load_residuals(tile, input, plane, index, EDGE_GUIDE_WEIGHT);
            tile.precision.add_squared_differences(&tile.residuals, weight, count == 0);
        }
    }

    /// Builds the precision matrix that one tile of `planes` shares.
    fn build_field(
        &self,
        tile: &mut Tile,
        input: Input,
        planes: &[usize],
        index: usize,
        pooled: Option<&Terms>,
    ) {
        tile.relaxation.clear_rows();
        let (pooling, ridge) = match input.prior {
            Prior::ThinPlate => return tile.precision.build_thin_plate(),
            Prior::EdgeAdaptive => (0.0, 0.0),
            Prior::Guided { pooling, ridge, .. } => (pooling, ridge),
        };
        self.measure_edges(tile, input, planes, index);
        let weight = pooling / (1.0 + POOLING_PSEUDOCOUNT / self.shape.count as f32);
        tile.precision.build_adaptive(pooled.map(|terms| (terms, weight)), ridge);
    }

    /// The mean squared differences over the stack for each tile, if the prior uses them.
    fn pool_edges(&self, input: Input) -> Vec<Terms> {
        if !matches!(input.prior, Prior::Guided { pooling, .. } if pooling > 0.0) {
            return Vec::new();
        }
        let images = sample_evenly(self.shape.count, MAX_POOLED_IMAGES).into_iter();
        let planes: Vec<usize> = images.flat_map(|image| self.get_planes(image)).collect();
        map_parallel(0..self.layout.count_tiles(), |_, index| {
            self.with_tile(|tile| {
                self.measure_edges(tile, input, &planes, index);
                tile.precision.terms.clone()
            })
        })
    }
}
