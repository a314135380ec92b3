#![doc = include_str!("../README.md")]

mod assign;
pub mod bands;
pub mod blocks;
pub mod channels;
mod checkpoint;
pub mod consensus;
mod counts;
mod engine;
pub mod labels;
mod matching;
mod precision;
pub mod programs;
mod ranking;
mod saved;
pub mod signatures;
pub mod topics;

pub use assign::{Assignment, assign};
pub use engine::{
    ComponentNorm, Fit, Loss, MiniBatchNmf, MiniBatchState, Model, Nmf, Note, RankScore,
    RankSelection, Settings, Start, fit_many,
};
pub use matching::{Matches, match_components};
pub use nmf_core::backend::{LANES, Lanes, check_memory, set_memory_limit};
pub use nmf_core::data::{Element, Index, Major, Source};
pub use nmf_core::parallel::monitor::Event;
pub use nmf_core::parallel::{run_single_threaded, with_threads, with_threads_and};
pub use nmf_core::quantile::compute_quantile;
pub use nmf_core::{
    Absent, Constraints, Data, Error, Mixture, Monitor, Observer, Penalty, PenaltyScale, Progress,
    Real, Result, Stop, Stopping, nalgebra, nalgebra_sparse, nnls, relative_error,
};
pub use nmf_restore as restore;
pub use nmf_robust::Kind as Robust;
pub use nmf_separable::{self as separable, anchors};
pub use nmf_unmix::{
    AbundanceMaps, EndmemberMethod, Identification, LibraryMatch, SpectralLibrary, Trust, Unmix,
    UnmixModel, UnmixNote, Unmixing, check_band_axis, unmix,
};
pub use ranking::find_largest;
pub use saved::{ModelError, SavedModel};
