//! The maps of a whole scene, in batches of pixels that are read twice while they are in the cache.
//!
//! With band weights D and DE = QR, a complete pixel x is unmixed as QᵀDx on R, which has the same
//! solution in r dimensions. A pixel with missing bands is unmixed as it is.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::{LANES, Lanes, Pass, Projector, Rows, panel_range, vectorize};
use nmf_core::linalg::{self, Qr, transpose_product};
use nmf_core::parallel::monitor::report_progress;
use nmf_core::parallel::run_single_threaded;
use nmf_core::{Data, Factor, Mixture, Real, Result};
use serde::Serialize;

use crate::mixing::{BrightnessPrior, Mixtures, solve_mixtures};
use crate::noise::Noise;
use crate::scene::{PixelClass, Scene};

const BATCH_SIZE: usize = 16 * LANES;
pub(crate) const PRIOR_SAMPLE_COUNT: usize = 2048;
/// Dᵢᵢ = min(1, this × median σ / σᵢ) (ablation in docs/methods/unmix.md: "band weights").
const MAX_NOISE_RATIO: f64 = 10.0;
/// A pixel is flagged if its residual is this multiple of the 90th percentile. For Gaussian noise
/// the false-positive rate is at most P(χ²₁ > 16 × 2.71) = 5e-11.
const MAX_RESIDUAL_RATIO: f64 = 4.0;

/// The abundances of known endmembers in a scene. Pixels and bands are counted from zero.
/// Serialization omits the arrays.
#[derive(Clone, Debug, Serialize)]
#[serde(bound = "")]
#[non_exhaustive]
pub struct AbundanceMaps<T: Real> {
    /// Endmembers × pixels, never negative. A pixel with no data holds NaN.
    #[serde(skip)]
    pub abundances: DMatrix<T>,
    /// For each pixel, its brightness relative to its mixture of the endmembers, or NaN.
    #[serde(skip)]
    pub brightness: Vec<T>,
    /// For each pixel, the root mean square of its residual, or NaN if it has no data.
    #[serde(skip)]
    pub residual: Vec<T>,
    /// ‖cube − mixtures‖/‖cube‖, without the bad bands and the flagged pixels.
    pub relative_error: f64,
    /// Pixels that are saturated, hot, or unlike any mixture of the endmembers.
    #[serde(skip)]
    pub flagged: Vec<usize>,
    /// Pixels in which every band is NaN.
    #[serde(skip)]
    pub no_data: Vec<usize>,
    /// The bands left out: those named, those mostly NaN, and those all zero.
    #[serde(skip)]
    pub bad_bands: Vec<usize>,
}

/// A model in the bands and the units of a scene's views.
pub(crate) struct Unmixer {
    pub(crate) spectra: DMatrix<f64>,
    pub(crate) band_weights: DVector<f64>,
    pub(crate) mixture: Mixture,
    pub(crate) prior: BrightnessPrior,
    /// The root mean square of the noise over the bands.
    pub(crate) noise_std: f64,
}

impl Unmixer {
    /// Learns the band weights and the prior on brightness from `scene`.
    pub(crate) fn estimate(
        scene: &Scene<'_>,
        noise: &Noise,
        spectra: &DMatrix<f64>,
        mixture: Mixture,
    ) -> Result<Self> {
        let band_weights =
            noise.stds.map(|std| (MAX_NOISE_RATIO * noise.median_std / std).min(1.0));
        let weighted = spectra.map_with_location(|band, _, value| band_weights[band] * value);
        let Qr { q, r } = linalg::qr(&weighted)?;
        let sample = scene.copy_pixels(&scene.sample_usable(PRIOR_SAMPLE_COUNT), &band_weights);
        let stds = noise.stds.component_mul(&band_weights);
        let noise_std = stds.norm() / (stds.len() as f64).sqrt();
        let misfit_std = noise.compute_misfit_std(spectra.ncols(), &band_weights).max(noise_std);
        let prior =
            BrightnessPrior::estimate(&transpose_product(&q, &sample), &r, noise_std, misfit_std)?;
        Ok(Self { spectra: spectra.clone(), band_weights, mixture, prior, noise_std })
    }

    /// Solves for every pixel, and flags those whose residual is far too large.
    pub(crate) fn compute_maps<T: Real>(&self, scene: &mut Scene<'_>) -> Result<AbundanceMaps<T>> {
        report_progress("solving for abundances", 0, 0);
        let (count, rank) = (scene.classes.len(), self.spectra.ncols());
        let no_data = T::from_f64_lossy(f64::NAN);
        let mut abundances = DMatrix::from_element(rank, count, no_data);
        // Each pixel's brightness, residual and norm.
        let mut scalars = vec![[no_data; 3]; count];
        if !scene.bands.is_empty() {
            self.solve_scene(scene, abundances.as_mut_slice(), &mut scalars)?;
        }
        let scale = scene.scale;
        let get_scalar = |j: usize, index: usize| scalars[j][index].to_f64();
        let upper_quantile = scene.compute_quantile(|j| get_scalar(j, 1), 0.9).max(self.noise_std);
        scene.flag_above(|j| get_scalar(j, 1), MAX_RESIDUAL_RATIO * upper_quantile);
        let sum_squares = |index: usize| -> f64 {
            let is_inlier =
                |&j: &usize| scene.classes[j].has_data() && !scene.classes[j].is_flagged();
            let weigh =
                |j: usize| get_scalar(j, index).powi(2) * f64::from(scene.observed_counts[j]);
            (0..count).filter(is_inlier).map(weigh).sum()
        };
        Ok(AbundanceMaps {
            abundances,
            brightness: scalars.iter().map(|values| values[0]).collect(),
            residual: (0..count).map(|j| T::from_f64_lossy(scale * get_scalar(j, 1))).collect(),
            relative_error: (sum_squares(1) / sum_squares(2).max(f64::MIN_POSITIVE)).sqrt(),
            flagged: scene.find_pixels(PixelClass::Flagged),
            no_data: scene.find_pixels(PixelClass::NoData),
            bad_bands: (0..scene.cube.features())
                .filter(|&i| scene.find_row(i).is_none())
                .collect(),
        })
    }

    fn solve_scene<T: Real>(
        &self,
        scene: &Scene<'_>,
        abundances: &mut [T],
        scalars: &mut [[T; 3]],
    ) -> Result<()> {
        let rank = self.spectra.ncols();
        let weighted = self.spectra.map_with_location(|band, _, x| self.band_weights[band] * x);
        let Qr { q, r } = linalg::qr(&weighted)?;
        let directions = q.map_with_location(|band, _, value| self.band_weights[band] * value);
        let (directions, mut buffer) = (Factor::from_columns(&directions), Rows::default());
        let view = scene.create_view(None, PixelClass::has_data);
        let projector = Projector::new(&view, &directions, &mut buffer);
        let solve_batch = |pixels: Range<usize>| -> Result<Mixtures> {
            let (mut project, mut rows) = (projector.create_worker(), Rows::zeros(r.nrows()));
            let mut coordinates = DMatrix::zeros(r.nrows(), pixels.len());
            for (j, mut column) in pixels.clone().zip(coordinates.column_iter_mut()) {
                if j % LANES == 0 {
                    project(j / LANES, &mut rows, None);
                }
                if scene.is_complete(j) {
                    column.iter_mut().zip(rows.iter()).for_each(|(x, row)| *x = row[j % LANES]);
                }
            }
            let mut mixtures = solve_mixtures(&coordinates, &r, self.mixture, self.prior)?;
            let is_partial = |&j: &usize| scene.classes[j].has_data() && !scene.is_complete(j);
            let partial: Vec<_> = pixels.clone().filter(is_partial).collect();
            if !partial.is_empty() {
                let spectra = scene.copy_pixels(&partial, &self.band_weights);
                let solved = solve_mixtures(&spectra, &weighted, self.mixture, self.prior)?;
                for (index, j) in partial.iter().map(|j| j - pixels.start).enumerate() {
                    mixtures.abundances.set_column(j, &solved.abundances.column(index));
                    mixtures.scales[j] = solved.scales[index];
                }
            }
            Ok(mixtures)
        };

        let pass = Pass::new(scalars.len(), view.estimate_cost(2 * rank));
        let parts = pass.split(abundances, LANES * rank).zip(pass.split(scalars, LANES));
        let results = pass.map_with(parts, |panels, (abundances, scalars)| {
            let batches =
                abundances.chunks_mut(BATCH_SIZE * rank).zip(scalars.chunks_mut(BATCH_SIZE));
            for (index, (abundances, scalars)) in batches.enumerate() {
                let first = panels.start * LANES + index * BATCH_SIZE;
                let mixtures = run_single_threaded(|| solve_batch(first..first + scalars.len()))?;
                self.write_batch(scene, &view, first, &mixtures, abundances, scalars);
            }
            Ok(())
        });
        results.into_iter().collect()
    }

    /// Writes the pixels from `first` on that have data, with their residuals.
    fn write_batch<T: Real>(
        &self,
        scene: &Scene<'_>,
        view: &Data<'_, f64>,
        first: usize,
        mixtures: &Mixtures,
        abundances: &mut [T],
        scalars: &mut [[T; 3]],
    ) {
        let Mixtures { abundances: solved, scales } = mixtures;
        let rank = solved.nrows();
        let coefficients = Factor::from_fn(scales.len(), rank, |j, k| scales[j] * solved[(k, j)]);
        let mut sums = [[0.0; LANES]; 2];
        for (offset, j) in (first..first + scales.len()).enumerate() {
            if j % LANES == 0 {
                sums = self.sum_squares(view, j / LANES, coefficients.panel(offset / LANES));
            }
            let class = scene.classes[j];
            if class.has_data() {
                let is_empty = class == PixelClass::Zero && self.mixture == Mixture::Fractions;
                let column = solved.column(offset);
                for (out, &value) in abundances[offset * rank..].iter_mut().zip(&column) {
                    *out = T::from_f64_lossy(if is_empty { 0.0 } else { value });
                }
                let count = f64::from(scene.observed_counts[j]);
                let [residual, norm] = sums.map(|lanes| (lanes[j % LANES] / count).sqrt());
                scalars[offset] =
                    [scales[offset] * column.sum(), residual, norm].map(T::from_f64_lossy);
            }
        }
    }

    /// The squared norms of a panel's residuals and of its pixels, over their observed bands.
    fn sum_squares(
        &self,
        view: &Data<'_, f64>,
        panel: usize,
        coefficients: &[Lanes<f64>],
    ) -> [Lanes<f64>; 2] {
        let (mut errors, mut norms) = ([0.0; LANES], [0.0; LANES]);
        let mut rows = [[0.0; LANES]; LANES];
        for block in 0..view.features().div_ceil(LANES) {
            let bands = panel_range(block, view.features());
            view.read(bands.clone(), panel_range(panel, view.samples()), &mut rows);
            vectorize(
                #[inline(always)]
                || {
                    for (band, row) in bands.zip(&rows) {
                        let mut residuals = *row;
                        for (k, coefficients) in coefficients.iter().enumerate() {
                            let value = self.spectra[(band, k)];
                            residuals
                                .iter_mut()
                                .zip(coefficients)
                                .for_each(|(x, h)| *x -= value * h);
                        }
                        // `clamp_min` turns the NaN of a missing band into zero.
                        for lane in 0..LANES {
                            errors[lane] += (residuals[lane] * residuals[lane]).clamp_min(0.0);
                            norms[lane] += (row[lane] * row[lane]).clamp_min(0.0);
                        }
                    }
                },
            );
        }
        [errors, norms]
    }
}
