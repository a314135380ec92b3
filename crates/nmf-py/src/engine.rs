//! Fitting, the fitted model, rank selection and NNLS.

use std::path::PathBuf;

use nmfkit::{Fit, Loss, Mixture, Nmf, Real, Settings, with_precision};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::blocks::Input;
use crate::input::{Deserialized, Matrix, Observations};
use crate::output::{
    ObjectResult, build_dict, classify_notes, to_array, to_index_array, to_row_array,
    to_value_error,
};
use crate::run::Runner;
use crate::saved::to_python_error;

/// The inputs of [`Nmf`] that are not [`Settings`].
#[derive(FromPyObject)]
pub(crate) struct FitInputs<'py> {
    initial_factors: Option<(Matrix<'py>, Option<Matrix<'py>>)>,
    resumed_model: Option<Bound<'py, Model>>,
    fixed: Option<Matrix<'py>>,
    feature_names: Option<Vec<String>>,
    fixed_names: Option<Vec<String>>,
}

impl FitInputs<'_> {
    pub(crate) fn build_nmf(self, settings: Settings) -> PyResult<Nmf> {
        let mut nmf = Nmf::default();
        if let Some(model) = &self.resumed_model {
            nmf = nmf.resume(&model.get().0);
        } else if let Some((components, coefficients)) = &self.initial_factors {
            let coefficients = coefficients.as_ref().map(Matrix::to_matrix).transpose()?;
            nmf = nmf.given::<f64>(components.to_matrix()?, coefficients);
        }
        if let Some(fixed) = &self.fixed {
            nmf = nmf.fixed::<f64>(fixed.to_matrix()?);
        }
        if let Some(names) = self.feature_names {
            nmf = nmf.feature_names(names);
        }
        let nmf = nmf.configure(|current| *current = settings);
        Ok(self.fixed_names.into_iter().fold(nmf, Nmf::fixed_names))
    }
}

#[pyfunction]
pub(crate) fn fit<'py>(
    py: Python<'py>,
    input: Input<'py>,
    settings: Deserialized<Settings>,
    inputs: FitInputs<'py>,
    runner: Runner,
) -> ObjectResult<'py> {
    let nmf = inputs.build_nmf(settings.0)?;
    with_precision!(input.is_single_precision(), T => {
        convert_fit(py, input.run::<T, _>(py, &runner, |data, observer| nmf.fit_observed(data, observer))?)
    })
}

pub(crate) fn convert_fit<T: Real + numpy::Element>(
    py: Python<'_>,
    fit: Fit<T>,
) -> ObjectResult<'_> {
    build_dict!(py, &fit;
        model: Model(fit.model),
        coefficients: to_row_array(py, fit.coefficients)?,
        trace: to_array(py, fit.trace),
        notes: classify_notes(py, &fit.notes)?,
        distrust: fit.distrust.map(|scores| to_array(py, scores)),
    )
}

#[pyfunction]
pub(crate) fn select_rank<'py>(
    py: Python<'py>,
    input: Observations<'py>,
    ranks: Vec<usize>,
    settings: Deserialized<Settings>,
    runner: Runner,
) -> ObjectResult<'py> {
    let selection = with_precision!(input.matrix.is_single_precision, T => {
        let data = input.data::<T>()?;
        runner.run(py, "selecting the rank", |_| Nmf::from(settings.0).select_rank(data, ranks))?
    });
    build_dict!(py, &selection; notes: classify_notes(py, &selection.notes)?)
}

/// The canonical name of a loss, and whether it rejects negative entries.
#[pyfunction]
pub(crate) fn parse_loss(text: &str) -> PyResult<(String, bool)> {
    let loss: Loss = text.parse().map_err(to_value_error)?;
    Ok((loss.to_string(), loss.requires_non_negative()))
}

#[pyfunction]
pub(crate) fn nnls<'py>(
    py: Python<'py>,
    input: Observations<'py>,
    components: Matrix<'py>,
    sum_to_one: bool,
    runner: Runner,
) -> ObjectResult<'py> {
    with_precision!(input.matrix.is_single_precision, T => {
        let (data, components) = (input.data::<T>()?, components.to_matrix()?);
        let solve = || nmfkit::nnls(&data, &components, Mixture::from_sum_to_one(sum_to_one));
        to_row_array(py, runner.run_sized(py, "solving", (&data, components.ncols()), solve)?)
    })
}

/// A fitted model. It pickles as the bytes of its file.
#[pyclass(frozen, module = "nmfkit._native")]
pub(crate) struct Model(pub(crate) nmfkit::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        nmfkit::Model::from_bytes(bytes).map(Self).map_err(to_python_error)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (py.get_type::<Self>(), (self.0.to_bytes(),))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(path).map_err(to_python_error)
    }

    fn components<'py>(&self, py: Python<'py>) -> ObjectResult<'py> {
        with_precision!(self.0.is_single_precision(), T => to_row_array(py, self.0.components::<T>()))
    }

    fn feature_names(&self) -> Option<&[String]> {
        self.0.feature_names()
    }

    fn describe<'py>(&self, py: Python<'py>) -> ObjectResult<'py> {
        build_dict!(py;
            settings: pythonize::pythonize(py, self.0.settings())?,
            sample_count: self.0.sample_count(),
            scale: self.0.scale(),
            component_names: self.0.component_names(),
            explained: to_array(py, self.0.explained().to_vec()),
        )
    }

    fn transform<'py>(
        &self,
        py: Python<'py>,
        input: Observations<'py>,
        runner: Runner,
    ) -> ObjectResult<'py> {
        with_precision!(input.matrix.is_single_precision, T => {
            let data = input.data::<T>()?;
            to_row_array(py, runner.run(py, "transforming", |_| self.0.transform(data))?)
        })
    }

    fn find_labels<'py>(&self, py: Python<'py>, coefficients: Matrix<'py>) -> ObjectResult<'py> {
        let labels = nmfkit::consensus::find_labels::<f64>(&self.0, &coefficients.to_matrix()?);
        Ok(to_index_array(py, &labels))
    }

    fn entry_distrust<'py>(
        &self,
        py: Python<'py>,
        input: Observations<'py>,
        runner: Runner,
    ) -> ObjectResult<'py> {
        with_precision!(input.matrix.is_single_precision, T => {
            let data = input.data::<T>()?;
            let score = || self.0.entry_distrust(&data, &self.0.transform(&data)?, 0..data.samples());
            to_row_array(py, runner.run(py, "scoring entries", |_| score())?)
        })
    }
}
