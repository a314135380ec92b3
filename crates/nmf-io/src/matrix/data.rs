//! The zero-copy view of a matrix for the solvers.

use nmf_core::data::Major;
use nmf_core::{Data, Real};

use super::{LabelledMatrix, Storage};
use crate::array::Order;
use crate::values::with_dtype;

impl LabelledMatrix {
    /// A view for the solvers, in which each sample is a column and `T` is the working precision.
    ///
    /// It fails only if a sparse matrix is longer than the solvers can index.
    pub fn data<T: Real>(&self) -> nmf_core::Result<Data<'_, T>> {
        let [samples, features] = self.shape();
        match &self.storage {
            Storage::Dense(array) => with_dtype!(self.dtype(), E => {
                let [sample_stride, feature_stride] = array.strides();
                let values = array.values().cast_slice::<E>();
                Data::from_strided(values, (features, samples), (feature_stride, sample_stride))
            }),
            Storage::Sparse(sparse) => with_dtype!(self.dtype(), E => {
                let major = match sparse.order {
                    Order::RowMajor => Major::Samples,
                    Order::ColumnMajor => Major::Features,
                };
                let (offsets, indices) = (sparse.compressed.offsets(), sparse.compressed.indices());
                let values = sparse.values().cast_slice::<E>();
                Data::from_compressed((features, samples), major, offsets, indices, values)
            }),
            Storage::Cube(cube) => Ok(Data::from_source(cube.clone())),
            Storage::Deferred(_) => {
                Err(nmf_core::Error::Unsupported { method: "a view", input: "a deferred matrix" })
            }
        }
    }
}
