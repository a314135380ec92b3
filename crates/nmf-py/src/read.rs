//! The file readers.

use std::path::PathBuf;

use nmf_io::{Dtype, ErrorKind, Grid, Hint, LabelledMatrix, Order, ReadOptions, Value, Values};
use pyo3::exceptions::{PyMemoryError, PyOSError};
use pyo3::prelude::*;

use crate::input::Deserialized;
use crate::output::{ObjectResult, build_dict, to_array, to_index_array, to_value_error};

/// The contents of a file, as the flat arrays that `_read.py` assembles.
#[pyfunction]
pub(crate) fn read_matrix(
    py: Python<'_>,
    path: PathBuf,
    options: Deserialized<ReadOptions>,
) -> ObjectResult<'_> {
    let read = || {
        let mut matrix = nmf_io::read(&path, &options.0)?;
        let (array_shape, shape) = (get_array_shape(&matrix), matrix.shape());
        let names = (matrix.samples.labels.take(), matrix.features.labels.take());
        let notes: Vec<_> =
            matrix.account.notes.iter().map(|note| note.format_with(name_argument)).collect();
        let value = matrix.into_value().map_err(|kind| nmf_io::Error::new(&path, kind))?;
        Ok((value, shape, array_shape, names, notes))
    };
    let (value, shape, array_shape, names, notes) = py.detach(read).map_err(to_python_error)?;
    let (order, structure, values) = match value {
        Value::Dense(array) => (array.order(), None, array.into_values()),
        Value::Sparse(sparse) => {
            let structure =
                (to_array(py, sparse.indices().to_vec()), to_index_array(py, sparse.offsets()));
            (sparse.order(), Some(structure), sparse.into_values())
        }
        other => return Err(to_value_error(format!("the file contains {other}"))),
    };
    build_dict!(py;
        values: to_typed_array(py, values),
        structure: structure,
        shape: shape,
        is_row_major: order == Order::RowMajor,
        sample_names: names.0,
        feature_names: names.1,
        array_shape: array_shape,
        notes: notes,
    )
}

/// The shape of the row-major values as a cube or a stack, if one axis is pixels.
fn get_array_shape(matrix: &LabelledMatrix) -> Option<Vec<usize>> {
    let [samples, features] = matrix.shape();
    match (matrix.samples.grid, matrix.features.grid) {
        (Some(Grid { height, width, channels: 1, order: Order::RowMajor }), _) => {
            Some(vec![height, width, features])
        }
        (_, Some(Grid { height, width, channels, order: Order::RowMajor })) => Some(
            [samples, height, width]
                .into_iter()
                .chain((channels > 1).then_some(channels))
                .collect(),
        ),
        _ => None,
    }
}

fn to_typed_array(py: Python<'_>, values: Values) -> Bound<'_, PyAny> {
    match values.dtype() {
        Dtype::U8 => to_array(py, values.into_vec::<u8>()),
        Dtype::I8 => to_array(py, values.into_vec::<i8>()),
        Dtype::U16 => to_array(py, values.into_vec::<u16>()),
        Dtype::I16 => to_array(py, values.into_vec::<i16>()),
        Dtype::U32 => to_array(py, values.into_vec::<u32>()),
        Dtype::I32 => to_array(py, values.into_vec::<i32>()),
        Dtype::U64 => to_array(py, values.into_vec::<u64>()),
        Dtype::I64 => to_array(py, values.into_vec::<i64>()),
        Dtype::F32 => to_array(py, values.into_vec::<f32>()),
        Dtype::F64 => to_array(py, values.into_vec::<f64>()),
    }
}

fn to_python_error(error: nmf_io::Error) -> PyErr {
    let message = error.format_with(name_argument);
    match &error.kind {
        // From an error number, `OSError` selects its subclass, such as `FileNotFoundError`.
        ErrorKind::Io(cause) => PyOSError::new_err((cause.raw_os_error(), message)),
        ErrorKind::Memory(_) => PyMemoryError::new_err(message),
        _ => to_value_error(message),
    }
}

/// The argument of `read_matrix` that sets the option of `hint`.
fn name_argument(hint: Hint) -> String {
    match hint {
        Hint::Header(true) => "header=True".into(),
        Hint::Header(false) => "header=False".into(),
        Hint::AmbiguousHeader => "header=True or header=False".into(),
        Hint::RowLabels(true) => "row_labels=True".into(),
        Hint::RowLabels(false) => "row_labels=False".into(),
        // The other arguments have the names of their fields.
        _ => hint.to_string().replace("ReadOptions::", "") + "=",
    }
}
