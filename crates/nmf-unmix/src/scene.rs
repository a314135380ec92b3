//! The cube with its bands in use and the class of each pixel, and views that mask the others.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use nmf_core::Data;
use nmf_core::backend::{Lanes, vectorize};
use nmf_core::data::Source;
use nmf_core::parallel::monitor::check_cancelled;
use nmf_core::quantile::compute_quantile;

/// Only `Usable` pixels determine the endmembers. All but `NoData` get abundances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PixelClass {
    Usable,
    /// Some bands are missing.
    Partial,
    /// Saturated, hot or unlike any mixture.
    Flagged,
    /// Every band is zero.
    Zero,
    /// Every band is missing.
    NoData,
}

impl PixelClass {
    pub(crate) fn is_usable(self) -> bool {
        self == Self::Usable
    }

    pub(crate) fn is_flagged(self) -> bool {
        self == Self::Flagged
    }

    pub(crate) fn has_data(self) -> bool {
        self != Self::NoData
    }
}

pub(crate) struct Scene<'a> {
    pub(crate) cube: Data<'a, f64>,
    /// The bands in use, in ascending order.
    pub(crate) bands: Vec<usize>,
    pub(crate) classes: Vec<PixelClass>,
    /// How many of those bands each pixel has.
    pub(crate) observed_counts: Vec<u32>,
    /// Views divide by this, so that no square overflows.
    pub(crate) scale: f64,
    pub(crate) is_non_negative: bool,
}

impl Scene<'_> {
    pub(crate) fn find_pixels(&self, class: PixelClass) -> Vec<usize> {
        (0..self.classes.len()).filter(|&j| self.classes[j] == class).collect()
    }

    /// Whether `pixel` has every band in use.
    pub(crate) fn is_complete(&self, pixel: usize) -> bool {
        self.observed_counts[pixel] as usize == self.bands.len()
    }

    /// The index of a band of the cube among those in use.
    pub(crate) fn find_row(&self, band: usize) -> Option<usize> {
        self.bands.binary_search(&band).ok()
    }

    /// A value for each band of the cube: that of its row if it is in use, and otherwise zero.
    pub(crate) fn expand_bands(&self, get_value: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..self.cube.features()).map(|band| self.find_row(band).map_or(0.0, &get_value)).collect()
    }

    /// At most `count` of the usable pixels.
    pub(crate) fn sample_usable(&self, count: usize) -> Vec<usize> {
        let mut ranks = select_evenly(self.count_pixels(PixelClass::Usable), count).peekable();
        let usable = (0..self.classes.len()).filter(|&j| self.classes[j].is_usable()).enumerate();
        usable.filter_map(|(rank, j)| ranks.next_if_eq(&rank).and(Some(j))).collect()
    }

    /// Some pixels in the bands in use, times `weights` / `scale`.
    pub(crate) fn copy_pixels(&self, pixels: &[usize], weights: &DVector<f64>) -> DMatrix<f64> {
        let mut values = Vec::with_capacity(self.bands.len() * pixels.len());
        for &pixel in pixels {
            check_cancelled();
            let (spectrum, bands) = (self.cube.columns(&[pixel]), self.bands.iter().zip(weights));
            values.extend(bands.map(|(&band, weight)| spectrum[band] / self.scale * weight));
        }
        DMatrix::from_vec(self.bands.len(), pixels.len(), values)
    }

    pub(crate) fn count_pixels(&self, class: PixelClass) -> usize {
        self.classes.iter().filter(|&&other| other == class).count()
    }

    /// A quantile of `score` over the usable pixels.
    pub(crate) fn compute_quantile(&self, score: impl Fn(usize) -> f64, fraction: f64) -> f64 {
        let mut scores = Vec::with_capacity(self.classes.len());
        scores.extend((0..self.classes.len()).filter(|&j| self.classes[j].is_usable()).map(score));
        compute_quantile(&mut scores, fraction)
    }

    /// Flags the pixels whose `score` exceeds `threshold`, and returns whether there were any.
    pub(crate) fn flag_above(&mut self, score: impl Fn(usize) -> f64, threshold: f64) -> bool {
        let mut has_flagged = false;
        for (j, class) in self.classes.iter_mut().enumerate() {
            if matches!(class, PixelClass::Usable | PixelClass::Partial) && score(j) > threshold {
                (*class, has_flagged) = (PixelClass::Flagged, true);
            }
        }
        has_flagged
    }

    /// The bands in use, times `weights` / `scale`. Pixels that are not included read as zero.
    pub(crate) fn create_view(
        &self,
        weights: Option<&DVector<f64>>,
        is_included: fn(PixelClass) -> bool,
    ) -> Data<'_, f64> {
        let gains = (0..self.bands.len())
            .map(|band| weights.map_or(1.0, |weights| weights[band]) / self.scale)
            .collect();
        let masked = (0..self.classes.len()).filter(|&j| !is_included(self.classes[j])).collect();
        Data::from_source(View { scene: self, gains, masked })
    }
}

/// At most `count` ascending indices below `total`, one from each of that many equal intervals. Its
/// position there follows the golden ratio, so that no stride coincides with an image's width.
pub(crate) fn select_evenly(total: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(total);
    (0..count).map(move |index| {
        let [start, end] = [index, index + 1].map(|bound| bound * total / count);
        start
            + ((index as f64 * std::f64::consts::GOLDEN_RATIO).fract() * (end - start) as f64)
                as usize
    })
}

/// Reads up to a tile of `bands`, one run of consecutive bands at a time.
pub(crate) fn read_bands(
    cube: &Data<'_, f64>,
    bands: &[usize],
    pixels: Range<usize>,
    mut out: &mut [Lanes<f64>],
) {
    check_cancelled();
    for run in bands.chunk_by(|a, b| a + 1 == *b) {
        cube.read(run[0]..run[0] + run.len(), pixels.clone(), out);
        out = &mut out[run.len()..];
    }
}

struct View<'s> {
    scene: &'s Scene<'s>,
    gains: Vec<f64>,
    /// In ascending order.
    masked: Vec<usize>,
}

impl Source for View<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.gains.len(), self.scene.classes.len())
    }

    fn read(&self, bands: Range<usize>, pixels: Range<usize>, out: &mut [Lanes<f64>]) {
        read_bands(&self.scene.cube, &self.scene.bands[bands.clone()], pixels.clone(), out);
        vectorize(
            #[inline(always)]
            || {
                for (row, &gain) in out.iter_mut().zip(&self.gains[bands]) {
                    row.iter_mut().for_each(|value| *value *= gain);
                }
            },
        );
        let first = self.masked.partition_point(|&j| j < pixels.start);
        for j in self.masked[first..].iter().take_while(|&&j| j < pixels.end) {
            out.iter_mut().for_each(|row| row[j - pixels.start] = 0.0);
        }
    }
}
