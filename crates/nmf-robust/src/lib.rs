#![doc = include_str!("../README.md")]

mod distrust;
mod dropout;
mod estimator;
mod extremes;
mod fit;
mod fitted_loss;
mod initialization;
mod kind;
pub mod losses;
mod mixture;
pub mod paper;
mod penalty;
mod residuals;
mod single_scale;
mod stage;
mod transform;
pub mod wnmf;

pub use estimator::{RobustFit, RobustNmf};
pub use extremes::{mask_extreme_values, mask_fill_values};
pub use fit::{LossParameters, fit, fit_premasked, resume};
pub use fitted_loss::FittedLoss;
pub use kind::Kind;
pub use nmf_core;

/// Lets [blocks](nmf_core::blocks) run the tasks of a robust fit in precision `T`.
pub fn register_tasks<T: nmf_core::Real>(table: &mut nmf_core::blocks::TaskTable) {
    use nmf_core::blocks::SolverFactory;

    stage::Stage::<T>::register_tasks(table);
    mixture::register_tasks::<T>(table);
    table
        .add(distrust::compute_outlier_scores::<T>)
        .add(dropout::count_dropouts::<T>)
        .add(extremes::list_sample_maxima)
        .add(fitted_loss::sum_losses::<T>)
        .add(initialization::count_ratios::<T>)
        .add(initialization::solve_features::<T>)
        .add(residuals::count_magnitudes::<T>)
        .add(residuals::sum_by_sample::<T>);
}
