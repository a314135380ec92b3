//! The coefficients of new samples under a fitted robust loss.
//!
//! Each sample starts from zero with a scale as large as the data, and the scale decreases between
//! steps of reweighted least squares. All samples have the same schedule, so none depends on its
//! batch.

use nmf_core::backend::TileLoss;
use nmf_core::losses::SubproblemTerms;
use nmf_core::solvers::refine_coefficients;
use nmf_core::{Data, Error, Factor, Real, Result};

use crate::dropout::DropoutCauchy;
use crate::losses::Cauchy;
use crate::{FittedLoss, mask_fill_values};

/// The first scale, over the median entry. An entry of twice the median then has weight ½.
const INITIAL_SCALE: f64 = 2.0;
/// The steps over which the scale of a nonconvex loss decreases to the fitted one.
const CONTINUATION_STEPS: usize = 12;
const MAX_FINAL_STEPS: usize = 50;

impl FittedLoss {
    /// The coefficients of `data` on `components`, under the penalties and constraints in `terms`.
    pub fn solve_coefficients<T: Real>(
        &self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        terms: &SubproblemTerms,
    ) -> Result<Factor<T>> {
        self.check_components(data, components)?;
        Error::check_length("terms.l1", components.rank(), terms.l1.len())?;
        Error::check_length("terms.l2", components.rank(), terms.l2.len())?;
        let data = &mask_fill_values(data, 1.0)?.with_dense_iteration();
        let scale_terms = |factor: f64| {
            let [l1, l2] = [&terms.l1, &terms.l2].map(|v| v.iter().map(|x| factor * x).collect());
            SubproblemTerms { l1, l2, ..terms.clone() }
        };
        // As in a fit, a nonconvex loss has no penalties until its scale has decreased.
        let terms = &scale_terms(self.solver_gain());
        let initial_terms = if self.kind.is_convex() { terms } else { &scale_terms(0.0) };
        let initial_scale = self.scale.max(INITIAL_SCALE * self.median_entry);
        if let Some(mixture) = &self.mixture {
            return mixture.solve_coefficients(
                data,
                components,
                [initial_terms, terms],
                initial_scale,
            );
        }
        let mut h = Factor::zeros(data.samples(), components.rank());
        let mut run_step = |loss: &dyn TileLoss<T>| {
            refine_coefficients(data, components, initial_terms, loss, &mut h, 1);
        };
        run_step(&Cauchy::new(initial_scale));
        if !self.kind.is_convex() {
            for step in 1..=CONTINUATION_STEPS {
                let progress = step as f64 / CONTINUATION_STEPS as f64;
                let scale = initial_scale * (self.scale / initial_scale).powf(progress);
                run_step(&DropoutCauchy { scale, dropout_odds: self.dropout_odds });
            }
        }
        refine_coefficients(data, components, terms, &*self.build_loss(), &mut h, MAX_FINAL_STEPS);
        Ok(h)
    }
}
