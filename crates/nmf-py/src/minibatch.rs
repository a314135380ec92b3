//! The mini-batch fit. Python holds its state as bytes, so an estimator pickles and copies as usual.

use nmfkit::{MiniBatchNmf, Settings, with_precision};
use pyo3::prelude::*;

use crate::engine::{FitInputs, Model, convert_fit};
use crate::input::{Deserialized, Observations, decode};
use crate::output::{ObjectResult, build_dict, encode};
use crate::run::Runner;

/// The inputs of [`MiniBatchNmf`].
#[derive(FromPyObject)]
pub(crate) struct BatchInputs<'py> {
    settings: Deserialized<Settings>,
    inputs: FitInputs<'py>,
    batch_size: usize,
    forget_factor: Option<f64>,
}

impl BatchInputs<'_> {
    fn build(self) -> PyResult<MiniBatchNmf> {
        let nmf = MiniBatchNmf::new(self.inputs.build_nmf(self.settings.0)?);
        let nmf = nmf.batch_size(self.batch_size);
        Ok(self.forget_factor.into_iter().fold(nmf, MiniBatchNmf::forget_factor))
    }
}

fn convert_state<'py>(py: Python<'py>, nmf: &MiniBatchNmf) -> ObjectResult<'py> {
    let state = nmf.state().expect("a fit leaves a state");
    build_dict!(py; bytes: encode(state)?, step_count: state.step_count())
}

#[pyfunction]
pub(crate) fn fit_in_batches<'py>(
    py: Python<'py>,
    input: Observations<'py>,
    inputs: BatchInputs<'py>,
    runner: Runner,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let mut nmf = inputs.build()?;
    let fit = with_precision!(input.matrix.is_single_precision, T => {
        let data = input.data::<T>()?;
        convert_fit(py, runner.run(py, "initializing", |_| nmf.fit(data))?)?
    });
    Ok((fit, convert_state(py, &nmf)?))
}

#[pyfunction]
pub(crate) fn fit_batch<'py>(
    py: Python<'py>,
    input: Observations<'py>,
    inputs: BatchInputs<'py>,
    state: Option<&[u8]>,
    runner: Runner,
) -> PyResult<(Model, Bound<'py, PyAny>)> {
    let state = state.map(decode).transpose()?;
    let mut nmf = state.into_iter().fold(inputs.build()?, MiniBatchNmf::resume);
    let model = with_precision!(input.matrix.is_single_precision, T => {
        let data = input.data::<T>()?;
        runner.run(py, "fitting a batch", |_| nmf.partial_fit(data))?
    });
    Ok((Model(model), convert_state(py, &nmf)?))
}
