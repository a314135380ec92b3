//! The signal subspace of the whitened pixels, at O(d²) for each pixel.
//!
//! A pixel that is far from the subspace, or has most of the energy of a direction, is flagged, and
//! the subspace is estimated again without it. Several pixels whose residuals are parallel are a
//! material too rare to move an eigenvalue, and their direction is added.

use std::cmp::Reverse;

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::{LANES, Pass, Projector, Rows, panel_range};
use nmf_core::linalg::{self, product, transpose_product};
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Data, Error, Factor, Result};

use crate::noise::Noise;
use crate::scene::{PixelClass, Scene};

/// Outliers can mask one another (ablation in docs/methods/unmix.md: "repeated screening").
const MAX_SCREENING_ITERATIONS: usize = 3;
/// Kept beyond the rank, so that a spectrum keeps its detail.
const EXTRA_DIRECTIONS: usize = 12;
/// An outlier's squared distance from the subspace is this multiple of the 90th percentile. For
/// Gaussian noise the false-positive rate is at most P(χ²₁ > 9 × 2.71) = 8e-7.
const MAX_DISTANCE_RATIO: f64 = 9.0;
/// Each of n equal pixels has 1/n of their direction's energy, so this flags n = 1 and not n = 2.
const MAX_LEVERAGE: f64 = 0.6;
/// A rare material is sought among this many of the pixels farthest from the subspace...
const MAX_CANDIDATES: usize = 24;
/// ...as a group of this many residuals whose cosines with one of them have this z-score. Gaussian
/// noise forms such a group with a probability of 24·C(23, 2)·Φ(−4)² = 6e-6.
const MIN_RARE_PIXELS: usize = 3;
const MIN_COSINE_Z_SCORE: f64 = 4.0;
/// A pixel with this z-score on a weak direction belongs to it already: 2·Φ(−6) = 2e-9 by chance.
const MAX_WEAK_Z_SCORE: f32 = 6.0;

/// The endmembers of a large scene are found on this many evenly spaced panels of pixels...
const EVEN_PANEL_COUNT: usize = 4096;
/// ...and on this many with the highest leverage, which hold any rare materials.
const LEVERAGE_PANEL_COUNT: usize = 1024;
pub(crate) const MAX_SAMPLED_PIXELS: usize = (EVEN_PANEL_COUNT + LEVERAGE_PANEL_COUNT) * LANES;

/// The columns of the scores. A pixel's squared distance from the subspace.
const DISTANCE_INDEX: usize = 0;
/// The sum of its fractions of each direction's energy above the noise.
const LEVERAGE_INDEX: usize = 1;
/// Its largest coordinate on a weak direction.
const WEAK_Z_SCORE: usize = 2;

pub(crate) struct Subspace {
    pub(crate) noise: Noise,
    /// The number of endmembers, as given or estimated.
    pub(crate) rank: usize,
    /// For each rare material, the energy of its pixels along its direction.
    rare_energies: Vec<f64>,
    /// Orthonormal in the whitened bands, strongest first.
    pub(crate) basis: DMatrix<f64>,
    /// Three for each pixel, which are zero unless it is usable.
    scores: Factor<f32>,
    pub(crate) usable_count: usize,
}

impl Subspace {
    pub(crate) fn find(scene: &mut Scene<'_>, rank: Option<usize>) -> Result<Self> {
        if scene.count_pixels(PixelClass::Usable) == 0 {
            let requirement = "a scene with a pixel that has every band and is not constant";
            return Err(Error::parameter("cube", "without usable pixels", requirement));
        }
        for _ in 0..MAX_SCREENING_ITERATIONS {
            let subspace = Self::estimate(scene, rank)?;
            if !subspace.flag_outliers(scene) {
                return Ok(subspace);
            }
        }
        Self::estimate(scene, rank)
    }

    fn estimate(scene: &Scene<'_>, requested_rank: Option<usize>) -> Result<Self> {
        let (bands, usable_count) = (scene.bands.len(), scene.count_pixels(PixelClass::Usable));
        report_progress("estimating the noise", 0, 0);
        let noise = Noise::estimate(scene)?;
        report_progress("finding the subspace", 0, 0);
        let view = scene.create_view(Some(&noise.whitening), PixelClass::is_usable);
        let (count, signal_dimension) = (noise.estimate_endmember_count(), noise.signal_dimension);
        let rank = requested_rank.unwrap_or(count);
        let requirement = format!("at most the number of usable pixels, {usable_count}");
        Error::check_parameter(rank <= usable_count, "rank", rank, requirement)?;
        let width = signal_dimension.min(rank.max(count) + EXTRA_DIRECTIONS);
        let (basis, scores) = (noise.eigen.vectors.columns(0, width).into(), Factor::zeros(0, 0));
        let mut subspace =
            Self { noise, rank, rare_energies: Vec::new(), basis, scores, usable_count };
        subspace.compute_scores(&view);
        // A residual is noise only if the basis holds all the signal.
        while width == signal_dimension
            && subspace.rare_energies.len() < EXTRA_DIRECTIONS
            && let Some((direction, energy)) = subspace.find_rare_direction(&view)
        {
            subspace.rare_energies.push(energy);
            subspace.extend_basis(&DMatrix::from_columns(&[direction]), &view)?;
            subspace.rank += usize::from(requested_rank.is_none());
        }
        let missing_count = subspace.rank.min(bands).saturating_sub(subspace.width());
        if missing_count > 0 {
            let directions = subspace.noise.eigen.vectors.columns(width, missing_count).into();
            subspace.extend_basis(&directions, &view)?;
        }
        Ok(subspace)
    }

    /// The number of directions.
    pub(crate) fn width(&self) -> usize {
        self.basis.ncols()
    }

    /// How many directions exceed the noise, those of rare materials included.
    pub(crate) fn count_signal_directions(&self) -> usize {
        self.noise.signal_dimension + self.rare_energies.len()
    }

    /// Frees the scores, after which no pixels can be sampled.
    pub(crate) fn drop_scores(&mut self) {
        self.scores = Factor::zeros(0, 0);
    }

    fn extend_basis(&mut self, directions: &DMatrix<f64>, view: &Data<'_, f64>) -> Result<()> {
        let columns: Vec<_> = self.basis.column_iter().chain(directions.column_iter()).collect();
        self.basis = linalg::qr(&DMatrix::from_columns(&columns))?.q;
        self.compute_scores(view);
        Ok(())
    }

    /// Takes one pass, and keeps no coordinates.
    fn compute_scores(&mut self, view: &Data<'_, f64>) {
        let ((bands, width), pixels) = (self.basis.shape(), self.usable_count as f64);
        // A direction's energy above the noise is taken to be at least the detection limit, 2√(dm).
        let min_energy = 2.0 * (bands as f64 * pixels).sqrt();
        let mut weights =
            self.compute_variances().map(|x| ((x - 1.0) * pixels).max(min_energy).recip());
        // In a large scene, a rare material's energy is below the error of the noise estimate.
        for (k, energy) in (self.noise.signal_dimension..).zip(&self.rare_energies) {
            weights[k] = energy.recip();
        }
        let is_weak: Vec<f64> = (0..width).map(|k| f64::from(self.noise.is_weak(k))).collect();
        let (basis, mut buffer) = (Factor::from_columns(&self.basis), Rows::default());
        let projector = Projector::new(view, &basis, &mut buffer);
        self.scores = Factor::zeros(view.samples(), 3);
        let create_worker = || (projector.create_worker(), Rows::zeros(width));
        self.scores.for_panels(
            view.build_pass(width),
            create_worker,
            |(project, rows), panel, out| {
                let mut scores = [[0.0; LANES]; 3];
                project(panel, rows, Some(&mut scores[DISTANCE_INDEX]));
                for (k, row) in rows.iter().enumerate() {
                    for (lane, x) in row.iter().enumerate() {
                        scores[DISTANCE_INDEX][lane] -= x * x;
                        scores[LEVERAGE_INDEX][lane] += weights[k] * x * x;
                        scores[WEAK_Z_SCORE][lane] =
                            scores[WEAK_Z_SCORE][lane].max(is_weak[k] * x.abs());
                    }
                }
                out.copy_from_slice(&scores.map(|row| row.map(|score| score as f32)));
            },
        );
    }

    /// The usable pixels, or a bounded number of them, and a column of coordinates for each.
    pub(crate) fn sample_pixels(&self, scene: &Scene<'_>) -> (Vec<usize>, DMatrix<f64>) {
        let (pixel_count, width) = (scene.classes.len(), self.width());
        let usable_in = |&panel: &usize| {
            panel_range(panel, pixel_count).filter(|&j| scene.classes[j].is_usable())
        };
        let mut panels: Vec<usize> =
            (0..self.scores.panels()).filter(|panel| usable_in(panel).next().is_some()).collect();
        if panels.len() > MAX_SAMPLED_PIXELS / LANES {
            let spaced = (0..EVEN_PANEL_COUNT).map(|i| panels[i * panels.len() / EVEN_PANEL_COUNT]);
            let spaced: Vec<usize> = spaced.collect();
            // Leverage is not negative, so its bits are in the same order.
            let leverage = |j: usize| self.scores.get(j, LEVERAGE_INDEX).to_bits();
            panels.sort_by_cached_key(|panel| Reverse(usable_in(panel).map(leverage).max()));
            panels.splice(LEVERAGE_PANEL_COUNT.., spaced);
            panels.sort_unstable();
            panels.dedup();
        }
        let view = scene.create_view(Some(&self.noise.whitening), PixelClass::is_usable);
        let (basis, mut buffer) = (Factor::from_columns(&self.basis), Rows::default());
        let projector = Projector::new(&view, &basis, &mut buffer);
        let parts = Pass::new(panels.len() * LANES, view.estimate_cost(width)).map(|part| {
            let (mut project, mut rows) = (projector.create_worker(), Rows::zeros(width));
            let mut values = Vec::with_capacity(part.len() * LANES * width);
            for panel in &panels[part] {
                project(*panel, &mut rows, None);
                usable_in(panel).for_each(|j| values.extend(rows.iter().map(|row| row[j % LANES])));
            }
            values
        });
        let pixels: Vec<usize> = panels.iter().flat_map(usable_in).collect();
        let coordinates = DMatrix::from_vec(width, pixels.len(), parts.concat());
        (pixels, coordinates)
    }

    /// The common direction of several of the largest residuals, if any, and their energy along it.
    fn find_rare_direction(&self, view: &Data<'_, f64>) -> Option<(DVector<f64>, f64)> {
        // Fisher's transform of a random cosine in n dimensions has variance 1/(n − 2).
        let n = Some((self.basis.nrows() - self.width()) as f64).filter(|&n| n > 2.0)?;
        let min_cosine = (MIN_COSINE_Z_SCORE / (n - 2.0).sqrt()).tanh();
        // A squared distance under n, the mean of noise, may be rounding error, which is correlated.
        let distance = |j: usize| self.scores.get(j, DISTANCE_INDEX);
        let mut candidates: Vec<usize> = (0..self.scores.len())
            .filter(|&j| {
                distance(j) > n as f32 && self.scores.get(j, WEAK_Z_SCORE) < MAX_WEAK_Z_SCORE
            })
            .collect();
        if candidates.len() > MAX_CANDIDATES {
            candidates
                .select_nth_unstable_by_key(MAX_CANDIDATES, |&j| Reverse(distance(j).to_bits()));
            candidates.truncate(MAX_CANDIDATES);
        }
        let spectra = view.columns(&candidates);
        let mut residuals =
            &spectra - product(&self.basis, &transpose_product(&self.basis, &spectra));
        residuals.column_iter_mut().for_each(|mut residual| _ = residual.normalize_mut());
        let groups = transpose_product(&residuals, &residuals).map(|x| f64::from(x > min_cosine));
        let groups = groups.column_iter().filter(|group| group.sum() >= MIN_RARE_PIXELS as f64);
        // A direction with half its energy in one band is a spike (ablation: "spike test").
        let directions = groups
            .map(|group| &residuals * group)
            .filter(|direction| 2.0 * direction.amax().powi(2) < direction.norm_squared());
        let direction = directions.max_by(|a, b| a.norm().total_cmp(&b.norm()))?.normalize();
        let energy = spectra.tr_mul(&direction).norm_squared();
        Some((direction, energy))
    }

    /// Returns whether there were any outliers.
    fn flag_outliers(&self, scene: &mut Scene<'_>) -> bool {
        let (bands, width) = self.basis.shape();
        let score = |column: usize| move |j: usize| f64::from(self.scores.get(j, column));
        // Whitened noise has a squared norm of about `bands`, even where the scene has none.
        let upper_quantile = scene.compute_quantile(score(DISTANCE_INDEX), 0.9).max(bands as f64);
        // The mean leverage is width/m, which is large in a small scene (ablation: "leverage
        // floor").
        let max_leverage = MAX_LEVERAGE.max(10.0 * width as f64 / self.usable_count as f64);
        scene.flag_above(score(DISTANCE_INDEX), MAX_DISTANCE_RATIO * upper_quantile)
            | scene.flag_above(score(LEVERAGE_INDEX), max_leverage)
    }

    /// The usable pixels' mean square along each direction.
    pub(crate) fn compute_variances(&self) -> DVector<f64> {
        let overlaps = transpose_product(&self.basis, &self.noise.eigen.vectors).map(|x| x * x);
        (overlaps * &self.noise.eigen.values).map(|variance| variance.max(0.0))
    }

    /// The spectra, in the bands in use, that have these `coordinates`.
    pub(crate) fn to_spectra(&self, coordinates: &DMatrix<f64>) -> DMatrix<f64> {
        let unwhiten = |band: usize, _, value: f64| value / self.noise.whitening[band];
        self.basis.map_with_location(unwhiten) * coordinates
    }
}
