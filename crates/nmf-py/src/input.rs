//! Views of the caller's arrays, as `_arrays.py` describes them.

use bytemuck::Pod;
use nmfkit::nalgebra::DMatrix;
use nmfkit::{Absent, Data, Element, Index, Major, Real, check_memory};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

use crate::output::to_value_error;

/// Memory of any type. Passing bytes lets one Rust type borrow every dtype.
type Bytes<'py> = PyReadonlyArray1<'py, u8>;

fn cast_bytes<'a, E: Pod>(bytes: &'a Bytes<'_>) -> PyResult<&'a [E]> {
    match bytes.as_slice()? {
        // The address of an empty buffer need not be aligned for `E`.
        [] => Ok(&[]),
        bytes => bytemuck::try_cast_slice(bytes).map_err(to_value_error),
    }
}

#[derive(FromPyObject)]
enum Storage<'py> {
    /// In elements.
    Strided { sample_stride: usize, feature_stride: usize },
    Compressed {
        offsets: Bytes<'py>,
        indices: Bytes<'py>,
        has_wide_indices: bool,
        is_sample_major: bool,
    },
}

/// A dense or sparse matrix with a sample in each row.
#[derive(FromPyObject)]
pub(crate) struct Matrix<'py> {
    values: Bytes<'py>,
    dtype: String,
    samples: usize,
    features: usize,
    layout: Storage<'py>,
    /// Whether to compute in `f32`.
    pub(crate) is_single_precision: bool,
}

impl Matrix<'_> {
    pub(crate) fn data<T: Real>(&self) -> PyResult<Data<'_, T>> {
        let data = match (&self.layout, self.dtype.as_str()) {
            (Storage::Compressed { has_wide_indices: false, .. }, "float32") => {
                self.view::<f32, i32>()
            }
            (Storage::Compressed { has_wide_indices: false, .. }, "float64") => {
                self.view::<f64, i32>()
            }
            (_, "float32") => self.view::<f32, i64>(),
            (_, "float64") => self.view::<f64, i64>(),
            (_, "uint8") => self.view::<u8, i64>(),
            (_, "uint16") => self.view::<u16, i64>(),
            (_, "uint32") => self.view::<u32, i64>(),
            (_, "uint64") => self.view::<u64, i64>(),
            (_, "int8") => self.view::<i8, i64>(),
            (_, "int16") => self.view::<i16, i64>(),
            (_, "int32") => self.view::<i32, i64>(),
            (_, "int64") => self.view::<i64, i64>(),
            (_, other) => Err(PyValueError::new_err(format!("{other} is not a real dtype"))),
        };
        Ok(data?.cast())
    }

    fn view<E: Element, I: Index>(&self) -> PyResult<Data<'_, f64>> {
        let (shape, values) = ((self.features, self.samples), cast_bytes::<E>(&self.values)?);
        let data = match &self.layout {
            Storage::Strided { sample_stride, feature_stride } => {
                Data::from_strided(values, shape, (*feature_stride, *sample_stride))
            }
            Storage::Compressed { offsets, indices, is_sample_major, .. } => {
                let major = if *is_sample_major { Major::Samples } else { Major::Features };
                Data::from_compressed(
                    shape,
                    major,
                    cast_bytes::<I>(offsets)?,
                    cast_bytes::<I>(indices)?,
                    values,
                )
            }
        };
        data.map_err(to_value_error)
    }

    /// A dense copy, with a column for each of Python's rows.
    pub(crate) fn to_matrix<T: Real>(&self) -> PyResult<DMatrix<T>> {
        let entry_count = self.samples as u128 * self.features as u128;
        check_memory(entry_count * size_of::<T>() as u128).map_err(to_value_error)?;
        Ok(self.data()?.columns(&(0..self.samples).collect::<Vec<_>>()))
    }
}

/// A matrix, and the weights of its entries.
#[derive(FromPyObject)]
pub(crate) struct Observations<'py> {
    pub(crate) matrix: Matrix<'py>,
    weights: Option<Matrix<'py>>,
    absent: Deserialized<Absent>,
}

impl Observations<'_> {
    pub(crate) fn data<T: Real>(&self) -> PyResult<Data<'_, T>> {
        let data = self.matrix.data()?.with_absent(self.absent.0);
        match &self.weights {
            Some(weights) => data.with_weights(weights.data::<T>()?).map_err(to_value_error),
            None => Ok(data),
        }
    }
}

/// A serde settings struct, which Python passes as a dictionary.
pub(crate) struct Deserialized<S>(pub(crate) S);

impl<S: DeserializeOwned> FromPyObject<'_, '_> for Deserialized<S> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        pythonize::depythonize(&object).map(Self).map_err(to_value_error)
    }
}

/// The value that [`encode`](crate::output::encode) was given.
pub(crate) fn decode<S: DeserializeOwned>(bytes: &[u8]) -> PyResult<S> {
    let decoded = bincode::serde::decode_from_slice(bytes, bincode::config::legacy());
    decoded.map(|(value, _)| value).map_err(to_value_error)
}
