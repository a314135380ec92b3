//! The fits of one sample, under negative binomial noise: variance = μ + α·μ².

use nalgebra::{DMatrix, DVector};
use nmf_core::data::Entry;

use super::deviation::Deviation;
use super::stepwise::Regression;

/// Added to each prediction in the variance, so that a count predicted to be zero has a finite weight.
const PSEUDOCOUNT: f64 = 0.1;
/// Rounds of reweighted least squares. Each averages with the last, since plain ones can oscillate.
const REWEIGHTING_ROUNDS: usize = 2;
const MAX_NEWTON_STEPS: usize = 20;

pub(super) struct Sample<'r> {
    /// Its columns sum to one or are zero.
    reference: &'r DMatrix<f64>,
    counts: DVector<f64>,
}

/// The fit of a sample on all components, which the variances of its counts come from.
pub(super) struct DenseFit {
    exposures: DVector<f64>,
    /// α.
    dispersion: f64,
}

impl<'r> Sample<'r> {
    pub(super) fn new(reference: &'r DMatrix<f64>, entries: impl Iterator<Item = Entry>) -> Self {
        let mut counts = DVector::zeros(reference.nrows());
        entries.for_each(|(feature, count)| counts[feature as usize] = count);
        Self { reference, counts }
    }

    fn predict(&self, exposures: &DVector<f64>) -> DVector<f64> {
        let mut predictions = DVector::from_element(self.counts.len(), PSEUDOCOUNT);
        for (column, &exposure) in
            self.reference.column_iter().zip(exposures).filter(|pair| *pair.1 > 0.0)
        {
            predictions.axpy(exposure, &column, 1.0);
        }
        predictions
    }

    fn compute_variances(&self, exposures: &DVector<f64>, dispersion: f64) -> DVector<f64> {
        self.predict(exposures).map(|mean| mean + dispersion * mean * mean)
    }

    /// Non-negative least squares under these `variances`, from the support of `start`.
    fn solve_nnls(&self, variances: &DVector<f64>, start: &DVector<f64>) -> DVector<f64> {
        Regression::new(self.reference, &DMatrix::zeros(0, 0), &self.counts, variances, start)
            .select(|_, _| 0.0)
    }

    /// One round of reweighted least squares.
    fn reweight(&self, exposures: &DVector<f64>, dispersion: f64) -> DVector<f64> {
        0.5 * (exposures
            + self.solve_nnls(&self.compute_variances(exposures, dispersion), exposures))
    }

    pub(super) fn fit_dense(&self) -> DenseFit {
        let variances = self.counts.add_scalar(self.counts.mean() + PSEUDOCOUNT);
        let mut exposures = self.solve_nnls(&variances, &DVector::zeros(self.reference.ncols()));
        for _ in 0..REWEIGHTING_ROUNDS {
            exposures = self.reweight(&exposures, self.estimate_dispersion(&exposures));
        }
        DenseFit { dispersion: self.estimate_dispersion(&exposures), exposures }
    }

    /// The least α ≥ 0 at which Pearson's statistic is at most its degrees of freedom.
    fn estimate_dispersion(&self, exposures: &DVector<f64>) -> f64 {
        let used_count = exposures.iter().filter(|&&exposure| exposure > 0.0).count();
        let expected = self.counts.len().saturating_sub(used_count).max(1) as f64;
        let (predictions, mut dispersion) = (self.predict(exposures), 0.0);
        for _ in 0..MAX_NEWTON_STEPS {
            let (mut statistic, mut slope) = (0.0, 0.0);
            for (count, mean) in self.counts.iter().zip(&predictions) {
                let precision = 1.0 / (mean + dispersion * mean * mean);
                let term = (count - mean).powi(2) * precision;
                (statistic, slope) = (statistic + term, slope + term * mean * mean * precision);
            }
            if statistic <= 1.001 * expected {
                break;
            }
            // Newton's step for the reciprocal of the statistic, which is nearly linear in α.
            dispersion += (statistic / expected - 1.0) * statistic / slope;
        }
        dispersion
    }

    /// The regression that a selection of components starts from.
    pub(super) fn build_regression(&self, dense: &DenseFit, deviation: &Deviation) -> Regression {
        let (means, start) = (self.predict(&dense.exposures), &dense.exposures);
        let mut effects = deviation.loadings.clone();
        effects.column_iter_mut().for_each(|mut column| column.component_mul_assign(&means));
        let variances = self.compute_variances(start, dense.dispersion);
        Regression::new(self.reference, &effects, &self.counts, &variances, start)
    }

    /// Refits the positive `exposures`, with the variances of their own predictions.
    pub(super) fn refit(&self, dense: &DenseFit, exposures: &mut DVector<f64>) {
        let support: Vec<usize> = (0..exposures.len()).filter(|&k| exposures[k] > 0.0).collect();
        let reference = self.reference.select_columns(&support);
        let restricted = Sample { reference: &reference, counts: self.counts.clone() };
        let mut values = exposures.select_rows(&support);
        for _ in 0..REWEIGHTING_ROUNDS {
            values = restricted.reweight(&values, dense.dispersion);
        }
        support.into_iter().zip(&values).for_each(|(k, &value)| exposures[k] = value);
    }
}
