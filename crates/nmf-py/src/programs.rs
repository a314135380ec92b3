//! Gene programs, and their saved model.

use std::path::PathBuf;

use nmfkit::SavedModel;
use nmfkit::programs::{self, Programs};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::input::{Deserialized, Matrix};
use crate::output::{ObjectResult, build_dict, classify_notes, to_index_array, to_row_array};
use crate::run::Runner;
use crate::saved::to_python_error;

#[pyfunction]
pub(crate) fn find_gene_programs<'py>(
    py: Python<'py>,
    counts: Matrix<'py>,
    settings: Deserialized<Programs>,
    runner: Runner,
) -> ObjectResult<'py> {
    let data = counts.data::<f32>()?;
    let result = runner.run(py, "selecting genes", |_| settings.0.run(data))?;
    build_dict!(py, &result;
        model: ProgramModel(result.model),
        usages: to_row_array(py, result.usages)?,
        gene_scores: to_row_array(py, result.gene_scores)?,
        similarities: to_row_array(py, result.agreement.similarities)?,
        notes: classify_notes(py, &result.notes)?,
    )
}

/// It pickles as the bytes of its file.
#[pyclass(frozen, module = "nmfkit._native")]
pub(crate) struct ProgramModel(pub(crate) programs::ProgramModel);

#[pymethods]
impl ProgramModel {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        SavedModel::from_bytes(bytes).and_then(TryInto::try_into).map(Self).map_err(to_python_error)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (py.get_type::<Self>(), (SavedModel::Programs(self.0.clone()).to_bytes(),))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        SavedModel::Programs(self.0.clone()).save(path).map_err(to_python_error)
    }

    fn describe<'py>(&self, py: Python<'py>) -> ObjectResult<'py> {
        build_dict!(py;
            programs: to_row_array(py, self.0.programs())?,
            gene_names: self.0.gene_names(),
            selected_genes: to_index_array(py, self.0.selected_genes()),
        )
    }

    fn transform<'py>(
        &self,
        py: Python<'py>,
        counts: Matrix<'py>,
        gene_names: Option<Vec<String>>,
        runner: Runner,
    ) -> ObjectResult<'py> {
        let data = counts.data::<f32>()?;
        let result =
            runner.run(py, "transforming", |_| self.0.transform(data, gene_names.as_deref()))?;
        build_dict!(py; usages: to_row_array(py, result.usages)?, notes: classify_notes(py, &result.notes)?)
    }
}
