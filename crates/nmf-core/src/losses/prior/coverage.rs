//! How much of a sample or a matrix its weights cover. A missing entry has a weight of zero.

use crate::data::Data;
use crate::factors::Factor;
use crate::kernels::Real;
use crate::losses::{Problem, sum_by_sample};

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Coverage {
    /// The effective sample size (Σw)²/Σw² over the number of entries. With no weights it is the
    /// observed fraction.
    pub(crate) fraction: f64,
    /// Σw²/Σw, or one if nothing is observed.
    pub(crate) typical_weight: f64,
}

impl Coverage {
    pub(crate) const COMPLETE: Self = Self { fraction: 1.0, typical_weight: 1.0 };

    /// From the sum of `count` weights, and of their squares.
    pub(crate) fn new(sum: f64, squares: f64, count: f64) -> Self {
        let typical_weight = if squares > 0.0 { squares / sum } else { 1.0 };
        Self { fraction: sum / typical_weight / count, typical_weight }
    }

    /// The multiple of the prior that applies: the root of the fraction that is not covered.
    ///
    /// Shrinkage lowers the error on missing entries and raises it on observed ones, so it tends to
    /// zero with the missing fraction.
    /// Without that, ORL with a tenth missing loses 0.1 dB over all its pixels.
    pub(crate) fn compute_activation(self) -> f64 {
        // Sums of equal weights in `f32` are complete only to rounding.
        if self.fraction < 1.0 - 1e-6 { (1.0 - self.fraction).sqrt() } else { 0.0 }
    }

    /// The coverage of a whole matrix, and its activation.
    ///
    /// Weights that vary only from sample to sample, or from feature to feature, leave nothing to
    /// predict. The activation is therefore that of the average sample or feature, whichever is less.
    pub(super) fn from_problem<T: Real>(problem: &Problem<'_, T>) -> (Self, f64) {
        let (data, total) = (problem.data(), problem.statistics().total_weight);
        let entry_count = data.features() as f64 * data.samples() as f64;
        if !data.has_weights() {
            let coverage = Self::new(total, total, entry_count);
            return (coverage, coverage.compute_activation());
        }
        let data = data.cast::<f64>().with_dense_iteration();
        let ((of_samples, squares), (of_features, _)) =
            (compute_sample_coverage(&data), compute_sample_coverage(&data.transposed()));
        let covered = Self { fraction: of_samples.max(of_features), ..Self::COMPLETE };
        (Self::new(total, squares, entry_count), covered.compute_activation())
    }
}

/// The mean fraction that a sample covers, and the sum of all squared weights.
fn compute_sample_coverage(data: &Data<'_, f64>) -> (f64, f64) {
    let (features, samples) = data.shape();
    let [sums, squares] = [1, 2].map(|power| {
        let zeros = (Factor::zeros(features, 1), Factor::zeros(samples, 1));
        sum_by_sample(data, &zeros.0, &zeros.1, &|tile, _, out| {
            out.iter_mut().zip(tile.weights).for_each(|(out, weight)| *out = weight.powi(power));
        })
    });
    let cover = |j| Coverage::new(sums.get(j, 0), squares.get(j, 0), features as f64).fraction;
    ((0..samples).map(cover).sum::<f64>() / samples as f64, squares.sums()[0])
}
