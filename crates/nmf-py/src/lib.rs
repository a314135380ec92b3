//! The native half of the Python package. It moves arrays across and runs jobs without the GIL.
//!
//! Python's samples are rows and Rust's are columns. A C-ordered array and a column-major matrix of
//! the opposite shape are the same memory, so nothing is transposed. `_native.pyi` has the types.

mod blocks;
mod callback;
mod consensus;
mod engine;
mod input;
mod labels;
mod minibatch;
mod output;
mod programs;
mod read;
mod restore;
mod run;
mod saved;
mod separable;
mod topics;
mod unmix;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::blocks::{Block, BlockLost, run_request};
    #[pymodule_export]
    use super::consensus::{
        assign_components, extract_signatures, fit_replicate, match_components, run_consensus,
    };
    #[pymodule_export]
    use super::engine::{Model, fit, nnls, parse_loss, select_rank};
    #[pymodule_export]
    use super::labels::{
        has_channels_in_rows, has_features_in_rows, is_index_sequence, match_labels, sort_channels,
    };
    #[pymodule_export]
    use super::minibatch::{fit_batch, fit_in_batches};
    #[pymodule_export]
    use super::programs::{ProgramModel, find_gene_programs};
    #[pymodule_export]
    use super::read::read_matrix;
    #[pymodule_export]
    use super::restore::restore;
    #[pymodule_export]
    use super::saved::load_model;
    #[pymodule_export]
    use super::separable::{Bound, anchors, bounds, mvee};
    #[pymodule_export]
    use super::topics::{TopicModel, topics};
    #[pymodule_export]
    use super::unmix::{UnmixModel, unmix};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const LABEL_SEPARATOR: &str = nmfkit::labels::SEPARATOR;

    #[pymodule_export]
    const MIN_SILHOUETTE: f64 = nmfkit::consensus::MIN_SILHOUETTE;

    #[pymodule_export]
    const DEFAULT_BATCH_SIZE: usize = nmfkit::MiniBatchNmf::DEFAULT_BATCH_SIZE;

    #[pymodule_init]
    fn add_defaults(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        use pyo3::types::PyModuleMethods;
        module.add(
            "DEFAULT_SETTINGS",
            pythonize::pythonize(module.py(), &nmfkit::Settings::default())?,
        )
    }
}
