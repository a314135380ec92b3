//! Consensus, signatures, assignment and the matching of components.

use nmfkit::consensus::{Consensus, ConsensusFit, Replicate};
use nmfkit::signatures::Signatures;
use nmfkit::{Error, Real, with_precision};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::blocks::Input;
use crate::callback::Callback;
use crate::engine::Model;
use crate::input::{Deserialized, Matrix, Observations, decode};
use crate::output::{
    ObjectResult, build_dict, classify_notes, encode, to_array, to_index_array, to_row_array,
    to_value_error,
};
use crate::run::Runner;

fn to_dict<T: Real + numpy::Element>(py: Python<'_>, fit: ConsensusFit<T>) -> ObjectResult<'_> {
    build_dict!(py, &fit;
        model: Model(fit.model),
        coefficients: to_row_array(py, fit.coefficients)?,
        labels: to_index_array(py, &fit.labels),
        similarities: to_row_array(py, fit.agreement.similarities)?,
        notes: classify_notes(py, &fit.notes)?,
    )
}

#[pyfunction]
pub(crate) fn run_consensus<'py>(
    py: Python<'py>,
    input: Input<'py>,
    settings: Deserialized<Consensus>,
    fit_replicates: Option<Callback>,
    runner: Runner,
) -> ObjectResult<'py> {
    with_precision!(input.is_single_precision(), T => {
        let Some(callback) = fit_replicates else {
            return to_dict(py, input.run::<T, _>(py, &runner, |data, _| settings.0.run(data))?);
        };
        let source = |rank, indices: &[usize]| request_replicates(&callback, rank, indices);
        let fit = input.run::<T, _>(py, &runner, |data, _| settings.0.run_with(data, &source));
        to_dict(py, callback.restore_error(fit)?)
    })
}

/// `callback` gives the result of [`fit_replicate`] for each of the `indices`.
fn request_replicates(
    callback: &Callback,
    rank: usize,
    indices: &[usize],
) -> nmfkit::Result<Vec<Replicate>> {
    let encoded: Vec<PyBackedBytes> = callback.call((rank, indices))?;
    let replicates = encoded.iter().map(|bytes| decode(bytes));
    replicates.collect::<PyResult<_>>().map_err(|error| Error::Executor(error.to_string()))
}

#[pyfunction]
pub(crate) fn fit_replicate<'py>(
    py: Python<'py>,
    input: Observations<'py>,
    settings: Deserialized<Consensus>,
    rank: usize,
    index: usize,
    runner: Runner,
) -> PyResult<Vec<u8>> {
    let replicates = with_precision!(input.matrix.is_single_precision, T => {
        let data = input.data::<T>()?;
        runner.run(py, "fitting a replicate", |_| settings.0.fit_replicates(data, rank, &[index]))?
    });
    encode(&replicates[0])
}

#[pyfunction]
pub(crate) fn extract_signatures<'py>(
    py: Python<'py>,
    catalog: Matrix<'py>,
    settings: Deserialized<Signatures>,
    runner: Runner,
) -> ObjectResult<'py> {
    let data = catalog.data::<f64>()?;
    to_dict(py, runner.run(py, "initializing", |_| settings.0.run(data))?)
}

#[pyfunction]
pub(crate) fn assign_components<'py>(
    py: Python<'py>,
    counts: Matrix<'py>,
    reference: Matrix<'py>,
    runner: Runner,
) -> ObjectResult<'py> {
    let (data, reference) = (counts.data::<f64>()?, reference.to_matrix()?);
    let result = runner.run(py, "assigning", |_| nmfkit::assign(data, &reference))?;
    build_dict!(py, &result;
        exposures: to_row_array(py, result.exposures)?,
        cosines: to_array(py, result.cosines),
        notes: classify_notes(py, &result.notes)?,
    )
}

#[pyfunction]
pub(crate) fn match_components<'py>(
    py: Python<'py>,
    components: Matrix<'py>,
    reference: Matrix<'py>,
) -> ObjectResult<'py> {
    let matches = nmfkit::match_components(&components.to_matrix()?, &reference.to_matrix()?);
    let matches = matches.map_err(to_value_error)?;
    build_dict!(py; indices: to_index_array(py, &matches.indices), cosines: to_array(py, matches.cosines))
}
