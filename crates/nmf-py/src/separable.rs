//! Anchors, the enclosing ellipsoid and the theorems' bounds.

use nmfkit::separable::AnchorSearch;
use nmfkit::separable::bounds::{self as theorems, Conditioning};
use nmfkit::with_precision;
use pyo3::prelude::*;

use crate::input::{Deserialized, Matrix};
use crate::output::{ObjectResult, build_dict, to_array, to_index_array, to_row_array};
use crate::run::Runner;

#[pyfunction]
pub(crate) fn anchors<'py>(
    py: Python<'py>,
    matrix: Matrix<'py>,
    settings: Deserialized<AnchorSearch>,
    runner: Runner,
) -> ObjectResult<'py> {
    with_precision!(matrix.is_single_precision, T => {
        let (data, Deserialized(search)) = (matrix.data::<T>()?, settings);
        let found = runner.run_sized(py, "picking anchors", (&data, search.rank()), || search.run(&data))?;
        build_dict!(py;
            indices: to_index_array(py, &found.indices),
            vertices: to_row_array(py, found.vertices)?,
        )
    })
}

#[pyfunction]
pub(crate) fn mvee<'py>(
    py: Python<'py>,
    points: Matrix<'py>,
    tolerance: f64,
    runner: Runner,
) -> ObjectResult<'py> {
    let points = points.to_matrix::<f64>()?;
    let ellipsoid = runner.run_sized(
        py,
        "fitting the ellipsoid",
        (&(&points).into(), points.nrows()),
        || nmfkit::separable::mvee(&points, tolerance),
    )?;
    build_dict!(py;
        matrix: to_row_array(py, ellipsoid.matrix())?,
        factor: to_row_array(py, ellipsoid.factor.transpose())?,
        support: to_index_array(py, &ellipsoid.support),
        weights: to_array(py, ellipsoid.weights),
        gap: ellipsoid.gap,
    )
}

#[pyfunction]
pub(crate) fn bounds<'py>(
    py: Python<'py>,
    vertices: Matrix<'py>,
    samples: usize,
    runner: Runner,
) -> ObjectResult<'py> {
    let vertices = vertices.to_matrix::<f64>()?;
    let conditioning = runner.run_sized(
        py,
        "computing the bounds",
        (&(&vertices).into(), vertices.ncols()),
        || Conditioning::of(&vertices),
    )?;
    build_dict!(py;
        kappa: conditioning.kappa(),
        sigma_min: conditioning.sigma_min(),
        theorem_1: Bound(theorems::theorem_1(conditioning)),
        theorem_2: Bound(theorems::theorem_2(conditioning)),
        corollary_1: Bound(theorems::corollary_1(conditioning, samples)),
        corollary_1_as_printed: Bound(theorems::corollary_1_as_printed(conditioning, samples)),
    )
}

/// A guarantee: noise below `noise_allowed` gives an error of at most `growth` times that noise.
#[pyclass(frozen, module = "nmfkit._native")]
pub(crate) struct Bound(theorems::Bound);

#[pymethods]
impl Bound {
    #[new]
    fn new(noise_allowed: f64, growth: f64) -> Self {
        Self(theorems::Bound { noise_allowed, growth })
    }

    fn __getnewargs__(&self) -> (f64, f64) {
        (self.0.noise_allowed, self.0.growth)
    }

    /// The limit on the noise, in the data's units.
    #[getter]
    fn noise_allowed(&self) -> f64 {
        self.0.noise_allowed
    }

    /// The largest ratio of the error to the noise.
    #[getter]
    fn growth(&self) -> f64 {
        self.0.growth
    }

    /// The largest error at this noise, or None if it exceeds the theorem's limit.
    fn error_at(&self, noise: f64) -> Option<f64> {
        self.0.error_at(noise)
    }

    fn __repr__(&self) -> String {
        format!("Bound(noise_allowed={:.3e}, growth={:.3e})", self.0.noise_allowed, self.0.growth)
    }
}
