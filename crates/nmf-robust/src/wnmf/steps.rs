//! WNMF's two solvers on their own. Each updates H; transpose the problem to update W.

use nalgebra::DMatrix;
use nmf_core::backend::{Lanes, panel_range};
use nmf_core::factors::Moments;
use nmf_core::{Data, Error, Factors, Problem, Real, Result};

use super::nesterov::Nesterov;
use super::panel_buffer::PanelBuffer;
use super::{Wnmf, require_dense_tiles, rri};

/// Lowers ‖V − WH‖₁, smoothed to Huber's loss at `smoothing`, by `steps` of Nesterov's method from `h`.
///
/// V must be complete and unweighted, as [`lad`](super::lad) leaves it.
pub fn accelerated_gradient<'a, T: Real>(
    v: impl Into<Data<'a, T>>,
    w: &DMatrix<T>,
    h: &DMatrix<T>,
    smoothing: f64,
    steps: usize,
) -> Result<DMatrix<T>> {
    Error::check_positive("smoothing", smoothing)?;
    let problem = Problem::new(v, w.ncols())?;
    if problem.data().is_weighted()? {
        let (method, input) = ("accelerated_gradient", "weights or missing entries");
        return Err(Error::Unsupported { method, input });
    }
    let factors = problem.import(w, h)?;
    let w = &factors.components;
    let (gram, smoothing) = (Moments::from_factor(w).gram, smoothing / problem.data_scale());
    let nesterov = Nesterov::new(w, &gram, smoothing, steps, 1);
    update_panels(&problem, &factors, |buffer, panel, h| {
        buffer.read_images(panel, w, h, T::from_f64_lossy(Wnmf::PAPER.fidelity));
        nesterov.update_panel(&buffer.values, h);
    })
}

/// Lowers Σ S∘|V − WH| by `sweeps` of exact coordinate descent from `h`. S is the weights of `v`,
/// and zero for a missing entry.
pub fn rank_one_residual<'a, T: Real>(
    v: impl Into<Data<'a, T>>,
    w: &DMatrix<T>,
    h: &DMatrix<T>,
    sweeps: usize,
) -> Result<DMatrix<T>> {
    let problem = Problem::new(v, w.ncols())?;
    let factors = problem.import(w, h)?;
    let (columns, samples) = (factors.components.to_columns(), h.ncols());
    update_panels(&problem, &factors, |buffer, panel, h| {
        for _ in 0..sweeps {
            buffer.read_residuals(panel, &factors.components, h, T::ONE, |s| s);
            rri::sweep(
                &columns,
                &buffer.values,
                &buffer.weights,
                h,
                panel_range(panel, samples).len(),
            );
        }
    })
}

fn update_panels<T: Real>(
    problem: &Problem<'_, T>,
    factors: &Factors<T>,
    update: impl Fn(&mut PanelBuffer<'_, T>, usize, &mut [Lanes<T>]) + Sync,
) -> Result<DMatrix<T>> {
    let (data, mut h) = (require_dense_tiles(problem.data())?, factors.coefficients.clone());
    h.for_panels(data.build_pass(16 * problem.rank()), || PanelBuffer::new(&data), update);
    Ok(h.to_rows())
}
