//! The stages of a job: validation, normalization, restoration and clustering.

use std::borrow::Cow;

use nalgebra::{Dyn, Matrix, RawStorage};
use nmf_core::cluster::{Spectral, compute_coordinates};
use nmf_core::parallel::monitor::report_progress;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Error, Real, Result};

use crate::detect::{detect_damage, find_hot_pixels};
use crate::estimate::{Estimate, INLIER_THRESHOLD};
use crate::inpaint::inpaint_outliers;
use crate::low_rank::LowRank;
use crate::memory::check_job_memory;
use crate::parallel::count_where;
use crate::range::ValueRange;
use crate::result::{DamageKind, Note, Report, Restored};
use crate::settings::{Method, Restore};
use crate::stack::StackShape;

/// Clustering uses at least this rank, and at least 1.5 components per cluster.
const MIN_CLUSTERING_RANK: usize = 10;
/// The approximate number of multiply-adds per value.
const COST_PER_VALUE: usize = 500;

impl Restore<'_> {
    /// Restores `images`, in which NaN marks a missing value.
    ///
    /// Fails if the images are empty, hold infinity or no known value, or differ in shape from the
    /// mask; if the rank is zero; if there are more clusters than images; or if memory would run
    /// out.
    pub fn run<T: Real>(&self, images: &[T], shape: StackShape) -> Result<Restored<T>> {
        self.validate(images.len(), shape)?;
        check_job_memory(self, shape, size_of::<T>())?;
        run_in_thread_pool(images.len().saturating_mul(COST_PER_VALUE), || {
            report_progress("preparing", 0, 0);
            let mut report = Report { force_repair: self.force_repair, ..Report::default() };
            let (observed, range) = self.normalize_input(images, shape, &mut report)?;
            let normalized = self.restore_normalized(observed, shape, range, report)?;
            let mut restored = normalized.map_arrays(|values| range.denormalize(values, shape));
            let (min, max) = (T::from_f64_lossy(range.min), T::from_f64_lossy(range.max));
            let replaces_all = self.method == Method::Wnmf;
            // Inliers are copied from the input, so that they have no rounding error.
            let inputs = images.iter().zip(&restored.outliers);
            for (value, (&input, &is_outlier)) in restored.images.iter_mut().zip(inputs) {
                let clamped = T::clamp_min(*value, min).clamp_max(max);
                *value = if is_outlier | replaces_all { clamped } else { input };
            }
            Ok(restored)
        })
    }

    /// As [`run`](Self::run), on a copy of a matrix or view that has an image in each column. An
    /// image has `height × width` pixels, and `nrows / (height × width)` channels.
    pub fn run_matrix<T: Real>(
        &self,
        images: &Matrix<T, Dyn, Dyn, impl RawStorage<T, Dyn, Dyn>>,
        (height, width): (usize, usize),
    ) -> Result<Restored<T>> {
        let channels = (images.nrows() / height.saturating_mul(width).max(1)).max(1);
        let values: Vec<T> = images.iter().copied().collect();
        self.run(&values, StackShape { count: images.ncols(), height, width, channels })
    }

    fn validate(&self, value_count: usize, shape: StackShape) -> Result<()> {
        Error::check_length("values in the images", shape.values(), value_count)?;
        Error::check_non_empty((shape.features(), shape.count))?;
        match (self.rank, self.clusters) {
            (Some(0), _) => Err(Error::ZeroRank),
            (_, Some(clusters)) if !(1..=shape.count).contains(&clusters) => {
                let requirement = format!("from 1 to the number of images, {}", shape.count);
                Err(Error::parameter("clusters", clusters, requirement))
            }
            _ => Ok(()),
        }
    }

    /// The length of a sample of the low-rank fit: an image, or a row of a single image.
    pub(crate) fn count_features(&self, shape: StackShape) -> usize {
        let has_rows_as_samples =
            shape.count == 1 && (self.rank.is_some() || self.method == Method::Wnmf);
        if has_rows_as_samples { shape.width } else { shape.features() }
    }

    /// The lower bound of an estimated rank.
    pub(crate) fn get_min_rank(&self) -> usize {
        self.clusters.map_or(1, |clusters| (clusters + clusters / 2).max(MIN_CLUSTERING_RANK))
    }

    /// Detection needs a pixel with neighbors on every side.
    pub(crate) fn uses_detection(&self, shape: StackShape) -> bool {
        self.mask.is_none() && shape.height.min(shape.width) >= 3
    }

    /// Masked values and hot pixels become NaN, so that they do not set the range.
    fn normalize_input<T: Real>(
        &self,
        images: &[T],
        shape: StackShape,
        report: &mut Report,
    ) -> Result<(Vec<f32>, ValueRange)> {
        let mut known = match self.mask {
            Some(mask) => Cow::Owned(mask.apply_to(images, shape)?),
            None => Cow::Borrowed(images),
        };
        let mut range = ValueRange::new(&known, shape)?;
        let missing_count = count_where(&known, Real::is_nan);
        report.add_damage(DamageKind::Missing, missing_count as f64 / images.len() as f64, true);
        if self.uses_detection(shape)
            && let Some(indices) = find_hot_pixels(&|i| images[i].to_f64(), shape, range, report)
        {
            indices.into_iter().for_each(|i| known.to_mut()[i] = T::from_f64_lossy(f64::NAN));
            range = ValueRange::new(&known, shape)?;
        }
        Ok((range.normalize(&known, shape), range))
    }

    /// Not generic, so that only this crate compiles the algorithms. `images` and `low_rank` in the
    /// result are normalized.
    fn restore_normalized(
        &self,
        observed: Vec<f32>,
        shape: StackShape,
        range: ValueRange,
        mut report: Report,
    ) -> Result<Restored<f32>> {
        let feature_count = self.count_features(shape);
        let mut factors = LowRank::new(feature_count, observed.len() / feature_count, range);
        let max_rank = factors.max_rank();
        let fixed_rank = self.rank.map(|rank| rank.min(max_rank));
        if let Some(requested) = self.rank.filter(|&rank| rank > max_rank) {
            report.notes.push(Note::RankReduced { requested, max_rank });
        }
        let (images, low_rank, outliers, rank) = match self.method {
            Method::Auto => {
                let mut estimate = Estimate::new(shape, &observed, fixed_rank);
                if self.uses_detection(shape) {
                    detect_damage(&mut estimate, &factors, &mut report)?;
                } else {
                    estimate.initialize_outliers();
                }
                let shared_rank = inpaint_outliers(&mut estimate, &mut factors)?;
                if shared_rank == 0 && shape.count > 1 {
                    report.notes.push(Note::NoSharedDetail);
                }
                let probabilities = estimate.inlier_probabilities.into_iter();
                let outliers: Vec<bool> = probabilities.map(|p| p < INLIER_THRESHOLD).collect();
                let rank = fixed_rank.unwrap_or(shared_rank.max(self.get_min_rank()).min(max_rank));
                report_progress("fitting", 0, 0);
                let low_rank = factors.fit_to_convergence(&estimate.values, rank)?;
                (estimate.values, low_rank, outliers, rank)
            }
            Method::Wnmf => {
                let is_extreme = |value| self.mask.is_none() && (value == 0.0 || value == 1.0);
                let rate = count_where(&observed, is_extreme) as f64 / observed.len() as f64;
                report.add_damage(DamageKind::SaltAndPepper, rate, true);
                let outliers: Vec<bool> =
                    observed.iter().map(|&value| value.is_nan() || is_extreme(value)).collect();
                let rank = factors.fit_wnmf(&observed, &outliers, fixed_rank, self.seed)?;
                let images = factors.reconstruct(1.0);
                (images.clone(), images, outliers, rank)
            }
        };
        let labels = self.clusters.map(|count| self.cluster_images(count, &factors, shape));
        let image_count =
            outliers.chunks(shape.features()).filter(|image| !image.contains(&false)).count();
        report.notes.extend((image_count > 0).then_some(Note::NoInliers { image_count }));
        report.notes.extend(report.suspected.iter().copied().map(Note::SuspectedDamage));
        let Report { repaired: damage, suspected: suspected_damage, notes, .. } = report;
        let (outliers, labels) = (shape.to_interleaved(outliers), labels.transpose()?);
        Ok(Restored { images, low_rank, outliers, labels, rank, damage, suspected_damage, notes })
    }

    fn cluster_images(&self, count: usize, fit: &LowRank, shape: StackShape) -> Result<Vec<usize>> {
        if count == 1 {
            return Ok(vec![0; shape.count]);
        }
        report_progress("clustering", 0, 0);
        Spectral::new(count).seed(self.seed).run(&compute_coordinates(&fit.w, &fit.h)?)
    }
}
