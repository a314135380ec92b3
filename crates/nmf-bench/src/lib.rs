//! The papers' experiments. Each is one file in `experiments/`, and writes through a [`Context`].

mod context;
mod datasets;
mod experiments;
mod options;
mod report;
mod table;

pub use context::Context;
pub use datasets::{Orl, find_public_data, get_dataset_path};
pub use experiments::Experiment;
pub use options::Options;
pub use report::reproduce;
pub use table::{Cell, Table};

/// An experiment can only report a failure, so any error will do.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs the Rust examples of the manual as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/rust.md")]
    struct Rust;
    #[doc = include_str!("../../../docs/restore.md")]
    struct Restore;
    #[doc = include_str!("../../../docs/separable.md")]
    struct Separable;
    #[doc = include_str!("../../../docs/unmix.md")]
    struct Unmix;
}
