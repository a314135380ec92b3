//! Conversion of results and errors to Python objects.

use std::fmt::Display;

use nmfkit::nalgebra::DMatrix;
use nmfkit::{Note, Real};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::{PyUserWarning, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;

pub(crate) type ObjectResult<'py> = PyResult<Bound<'py, PyAny>>;

/// A `ValueError` with the library's message.
pub(crate) fn to_value_error(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Bytes that Python only stores or moves, for [`decode`](crate::input::decode).
pub(crate) fn encode(value: &impl Serialize) -> PyResult<Vec<u8>> {
    bincode::serde::encode_to_vec(value, bincode::config::legacy()).map_err(to_value_error)
}

/// An array with a row for each column of `matrix`. It takes ownership of the memory.
pub(crate) fn to_row_array<T: Real + numpy::Element>(
    py: Python<'_>,
    matrix: DMatrix<T>,
) -> ObjectResult<'_> {
    let shape = [matrix.ncols(), matrix.nrows()];
    Ok(PyArray1::from_vec(py, matrix.data.into()).reshape(shape)?.into_any())
}

pub(crate) fn to_array<E: numpy::Element>(py: Python<'_>, values: Vec<E>) -> Bound<'_, PyAny> {
    PyArray1::from_vec(py, values).into_any()
}

/// Signed, as NumPy's own indices are.
pub(crate) fn to_index_array<'py>(py: Python<'py>, values: &[usize]) -> Bound<'py, PyAny> {
    to_array(py, values.iter().map(|&index| index as isize).collect())
}

/// Each note's message, and the class of the warning that it calls for, if any.
pub(crate) fn classify_notes<'py>(
    py: Python<'py>,
    notes: &[Note],
) -> PyResult<Vec<(String, Option<Bound<'py, PyAny>>)>> {
    let convergence_warning = py.import("sklearn.exceptions")?.getattr("ConvergenceWarning")?;
    let get_category = |note: &Note| match note {
        Note::IterationLimit(_) => Some(convergence_warning.clone()),
        _ => note.needs_action().then(|| py.get_type::<PyUserWarning>().into_any()),
    };
    Ok(notes.iter().map(|note| (note.to_string(), get_category(note))).collect())
}

/// The message of each note.
pub(crate) fn to_messages(notes: &[impl Display]) -> Vec<String> {
    notes.iter().map(ToString::to_string).collect()
}

/// A dictionary, from which Python builds its result: `build_dict!(py, &result; name: value, …)`.
///
/// It has the serialized fields of `result`, if one is given, and then the named values, which
/// replace fields of the same name. Mark arrays `#[serde(skip)]` and name them here, so that NumPy
/// takes their memory without a copy.
macro_rules! build_dict {
    ($py:expr $(, $result:expr)?; $($name:ident: $value:expr),* $(,)?) => {{
        let dict = pyo3::types::PyDict::new($py);
        $(dict.update(pythonize::pythonize($py, $result)?.cast()?)?;)?
        $(dict.set_item(stringify!($name), $value)?;)*
        Ok(dict.into_any())
    }};
}
pub(crate) use build_dict;
