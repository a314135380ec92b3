//! A Python function that a job calls from its own thread.

use std::sync::OnceLock;

use nmfkit::Error;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::PyInterruptedError;
use pyo3::prelude::*;

use crate::blocks::BlockLost;

/// The function, and the first exception that it raised.
pub(crate) struct Callback(Py<PyAny>, OnceLock<PyErr>);

impl FromPyObject<'_, '_> for Callback {
    type Error = PyErr;

    fn extract(function: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(function.to_owned().unbind(), OnceLock::new()))
    }
}

impl Callback {
    pub(crate) fn call<R: for<'py> FromPyObjectOwned<'py>>(
        &self,
        arguments: impl for<'py> PyCallArgs<'py>,
    ) -> nmfkit::Result<R> {
        Python::attach(|py| {
            let result = self.0.call1(py, arguments);
            result.and_then(|result| result.extract(py).map_err(Into::into)).map_err(|error| {
                if error.is_instance_of::<BlockLost>(py) {
                    Error::BlockLost
                } else if error.is_instance_of::<PyInterruptedError>(py) {
                    Error::Interrupted
                } else {
                    Error::Executor(self.1.get_or_init(|| error).to_string())
                }
            })
        })
    }

    /// The `result` of the job, unless the function raised: its exception keeps its type.
    pub(crate) fn restore_error<R>(&self, result: PyResult<R>) -> PyResult<R> {
        self.1.get().map_or(result, |error| Err(Python::attach(|py| error.clone_ref(py))))
    }
}
