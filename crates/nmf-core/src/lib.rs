#![doc = include_str!("../README.md")]

// The layers, from the lowest. Each uses only those before it.
mod error;
mod kernels;
pub mod linalg;
mod memory;
pub mod parallel;
pub mod quantile;
mod random;

pub mod data;

pub mod factors;

pub mod losses;

pub mod solvers;

pub mod driver;

pub mod backend;
pub mod blocks;
pub mod cluster;

pub use data::{Absent, Data};
pub use driver::{Driver, Observer, Progress, Stop, Stopping, factorize};
pub use error::{Error, Result};
pub use factors::{Factor, Factors};
pub use kernels::Real;
pub use losses::{Constraints, Loss, Penalty, PenaltyScale, Problem, relative_error};
pub use parallel::monitor::Monitor;
pub use solvers::nnls::{Mixture, nnls};
pub use solvers::{Solver, start};
pub use {nalgebra, nalgebra_sparse};
