//! Weighted Manhattan NMF: ‖V − WH‖₁ + λ‖S∘(V − M)‖₁ over V, W ≥ 0 and H ≥ 0.
//!
//! From Tao et al., "Image recovery and clustering approach based on weighted Manhattan
//! non-negative matrix factorization". M is the data, and S is their weights: zero for a
//! missing entry, and otherwise one unless given. An iteration takes the [`lad`] step for V, and
//! then updates W and H by [`accelerated_gradient`] or [`rank_one_residual`].
//!
//! V is never stored: each panel rebuilds its part from the factors that the iteration began with.
//! Rank-one residual iteration works on the objective with V minimized out, Σ min(1, λS)∘|M − WH|.
//! An entry filled in by the LAD step has a residual of zero, where coordinate descent on |·| stalls.
//!
//! WNMF is not a block solver: a weighted median over the samples has no statistics that merge.

mod lad;
mod median;
mod nesterov;
mod panel_buffer;
mod rri;
mod steps;

pub use lad::lad;
pub use median::weighted_median;
use nmf_core::backend::panel_range;
use nmf_core::losses::{Side, SubproblemTerms};
use nmf_core::solvers::State;
use nmf_core::{Constraints, Data, Error, Factor, Problem, Real, Result, Solver};
pub use steps::{accelerated_gradient, rank_one_residual};

use self::nesterov::Nesterov;
use self::panel_buffer::PanelBuffer;

/// The default smoothing, as a fraction of the mean entry. The paper's is this on its faces.
const DEFAULT_RELATIVE_SMOOTHING: f64 = 0.075;

/// How W and H are updated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Update {
    /// Accelerated gradient steps on the smoothed loss.
    #[default]
    AcceleratedGradient,
    /// A sweep of weighted medians on the exact loss.
    RankOneResidual,
}

/// The settings of WNMF.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wnmf {
    /// λ, the weight of ‖S∘(V − M)‖₁. At 1 or below, V would ignore the data.
    pub fidelity: f64,
    /// The solver for each factor.
    pub update: Update,
    /// The accelerated gradient's μ in the data's units, or `None` to follow their size.
    pub smoothing: Option<f64>,
    /// The accelerated gradient's steps in each update.
    pub steps: usize,
    /// One step in this many computes the gradient from the data. The others follow a quadratic
    /// upper bound of the loss, at a small fraction of the cost.
    pub gradient_interval: usize,
}

impl Default for Wnmf {
    fn default() -> Self {
        Self { smoothing: None, gradient_interval: 4, ..Self::PAPER }
    }
}

impl Wnmf {
    /// The paper's settings, for grey levels from 0 to 255.
    pub const PAPER: Self = Self {
        fidelity: 100.0,
        update: Update::AcceleratedGradient,
        smoothing: Some(10.0),
        steps: 11,
        gradient_interval: 1,
    };

    /// The solver for a [`Driver`](nmf_core::Driver). WNMF takes no penalties or constraints.
    pub fn solver<'a, T: Real>(
        &self,
        problem: &Problem<'a, T>,
    ) -> Result<impl Solver<T> + use<'a, T>> {
        if !(self.fidelity > 1.0 && self.fidelity.is_finite()) {
            return Err(Error::parameter("fidelity", self.fidelity, "finite and above 1"));
        }
        for (name, count) in [("steps", self.steps), ("gradient_interval", self.gradient_interval)]
        {
            Error::check_parameter(count > 0, name, count, "at least 1")?;
        }
        if *problem.constraints() != Constraints::default() {
            return Err(Error::Unsupported { method: "WNMF", input: "penalties or constraints" });
        }
        self.smoothing.map_or(Ok(()), |smoothing| Error::check_positive("smoothing", smoothing))?;
        let smoothing = self
            .smoothing
            .map_or(DEFAULT_RELATIVE_SMOOTHING, |smoothing| smoothing / problem.data_scale());
        Ok(WnmfSolver {
            data: require_dense_tiles(problem.data())?,
            problem: problem.clone().with_homogeneity_degree(1.0),
            settings: *self,
            smoothing,
        })
    }
}

fn require_dense_tiles<'a, T: Real>(data: &Data<'a, T>) -> Result<Data<'a, T>> {
    let data = data.with_dense_iteration();
    if data.is_sparse() {
        let input = "sparse data whose absent entries are unknown; use dense data with NaN";
        return Err(Error::Unsupported { method: "WNMF", input });
    }
    Ok(data)
}

struct WnmfSolver<'a, T: Real> {
    problem: Problem<'a, T>,
    data: Data<'a, T>,
    settings: Wnmf,
    /// At unit scale.
    smoothing: f64,
}

impl<T: Real> WnmfSolver<'_, T> {
    /// Updates one factor. `earlier` is the other one as it was at the LAD step. Returns the
    /// objective before the update.
    fn update(&self, side: Side, state: &mut State<T>, earlier: Option<&Factor<T>>) -> f64 {
        let (data, momentum) = (side.orient(&self.data), state.shared.parameters.momentum);
        let Wnmf { update, steps, fidelity, gradient_interval, .. } = self.settings;
        let rank = self.problem.rank();
        let ((own, other), fidelity) = (state.split_factors_mut(side), T::from_f64_lossy(fidelity));
        let basis = other.point();
        let gram = &other.moments().gram;
        let nesterov = Nesterov::new(basis, gram, self.smoothing, steps, gradient_interval);
        let columns = basis.to_columns();
        let objectives = own.update(
            data.build_pass(2 * steps * rank),
            &SubproblemTerms::non_negative(rank),
            momentum,
            std::iter::repeat(()),
            |panels, ()| {
                let (mut buffer, mut objective) = (PanelBuffer::new(&data), 0.0);
                for panel in panels {
                    let index = panel.index;
                    panel.update(|h| match update {
                        Update::AcceleratedGradient => {
                            objective +=
                                buffer.read_images(index, earlier.unwrap_or(basis), h, fidelity);
                            nesterov.update_panel(&buffer.values, h);
                        }
                        Update::RankOneResidual => {
                            objective += buffer.read_residuals(index, basis, h, fidelity, |s| {
                                (fidelity * s).clamp_max(T::ONE)
                            });
                            rri::sweep(
                                &columns,
                                &buffer.values,
                                &buffer.weights,
                                h,
                                panel_range(index, data.samples()).len(),
                            );
                        }
                    });
                }
                objective
            },
        );
        objectives.iter().sum()
    }
}

impl<T: Real> Solver<T> for WnmfSolver<'_, T> {
    fn problem(&self) -> &Problem<'_, T> {
        &self.problem
    }

    fn step(&mut self, state: &mut State<T>) -> Result<f64> {
        let components = state.shared.components.point().clone();
        let objective = self.update(Side::Components, state, None);
        self.update(Side::Coefficients, state, Some(&components));
        Ok(objective)
    }
}
