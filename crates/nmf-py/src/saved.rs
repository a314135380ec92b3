//! Opens the model file of any job.

use std::path::PathBuf;

use nmfkit::{ModelError, SavedModel};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::engine::Model;
use crate::output::{ObjectResult, to_value_error};
use crate::programs::ProgramModel;
use crate::topics::TopicModel;
use crate::unmix::UnmixModel;

pub(crate) fn to_python_error(error: ModelError) -> PyErr {
    match &error {
        ModelError::Io { source, .. } => {
            std::io::Error::new(source.kind(), error.to_string()).into()
        }
        _ => to_value_error(error),
    }
}

/// The native class of the file's kind of model.
#[pyfunction]
pub(crate) fn load_model(py: Python<'_>, path: PathBuf) -> ObjectResult<'_> {
    match SavedModel::load(path).map_err(to_python_error)? {
        SavedModel::Factorization(model) => Model(model).into_bound_py_any(py),
        SavedModel::Programs(model) => ProgramModel(model).into_bound_py_any(py),
        SavedModel::Unmixing(model) => UnmixModel(model).into_bound_py_any(py),
        SavedModel::Topics(model) => TopicModel(model).into_bound_py_any(py),
        other => Err(to_value_error(format!("cannot open a model of {}", other.kind()))),
    }
}
