//! Lanes, tiles and panels: what the other crates of the workspace write their own passes with.
//!
//! Users of a solver need none of this, and it may change in any release.

pub use crate::data::tile::{TILE, Tile, TileReader};
pub use crate::factors::basis::Basis;
pub use crate::factors::predictions::{Predictor, fold_predictions, map_predictions};
pub use crate::factors::projector::Projector;
pub use crate::kernels::{
    LANES, Lanes, Rows, accumulate, build_lanes, cross, predict, sum_lanes, transpose, vectorize,
};
pub use crate::losses::loss::TileLoss;
pub use crate::memory::{check_memory, set_memory_limit};
pub use crate::parallel::pass::{Pass, panel_range};
pub use crate::random::{SeededRng, create_rng};
pub use crate::solvers::factor_state::Panel;
pub use crate::solvers::half_step::{DataAccess, PanelSolver, PanelUpdate, Subproblem};
pub use crate::solvers::memory::{
    estimate_gram_memory, estimate_newton_solver_memory, estimate_nnls_solver_memory,
};
pub use crate::solvers::nnls::Quadratic;
pub use crate::solvers::sums::{Query, SumSource, Totals};
