//! Topic modeling.

use std::path::PathBuf;

use nmfkit::topics::Topics;
use nmfkit::{SavedModel, with_precision};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::input::{Deserialized, Matrix};
use crate::output::{
    ObjectResult, build_dict, to_array, to_index_array, to_messages, to_row_array, to_value_error,
};
use crate::run::Runner;
use crate::saved::to_python_error;

#[pyfunction]
pub(crate) fn topics<'py>(
    py: Python<'py>,
    counts: Matrix<'py>,
    words: Option<Vec<String>>,
    settings: Deserialized<Topics>,
    runner: Runner,
) -> ObjectResult<'py> {
    with_precision!(counts.is_single_precision, T => {
        let data = counts.data::<T>()?;
        let found = runner.run(py, "finding topics", |observer| settings.0.run_observed(data, observer))?;
        let labels = found.labels().into_iter().map(|label| label.map_or(-1, |topic| topic as isize));
        build_dict!(py, &found;
            typical_documents: found.typical_documents.iter().map(|group| to_index_array(py, group)).collect::<Vec<_>>(),
            _model: TopicModel(found.model.with_words(words).map_err(to_value_error)?),
            labels: to_array(py, labels.collect()),
            document_topics: to_row_array(py, found.document_topics)?,
            topic_words: to_row_array(py, found.topic_words)?,
            anchors: to_index_array(py, &found.anchors),
            notes: to_messages(&found.notes),
        )
    })
}

/// It pickles as the bytes of its file.
#[pyclass(frozen, module = "nmfkit._native")]
pub(crate) struct TopicModel(pub(crate) nmfkit::topics::TopicModel);

#[pymethods]
impl TopicModel {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        SavedModel::from_bytes(bytes).and_then(TryInto::try_into).map(Self).map_err(to_python_error)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (py.get_type::<Self>(), (SavedModel::Topics(self.0.clone()).to_bytes(),))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        SavedModel::Topics(self.0.clone()).save(path).map_err(to_python_error)
    }

    fn topic_words<'py>(&self, py: Python<'py>) -> ObjectResult<'py> {
        to_row_array(py, self.0.topic_words::<f64>())
    }

    fn words(&self) -> Option<&[String]> {
        self.0.words()
    }

    fn transform<'py>(
        &self,
        py: Python<'py>,
        counts: Matrix<'py>,
        words: Option<Vec<String>>,
        runner: Runner,
    ) -> ObjectResult<'py> {
        with_precision!(counts.is_single_precision, T => {
            let data = counts.data::<T>()?;
            let found = runner.run(py, "transforming", |_| self.0.transform(data, words.as_deref()))?;
            to_row_array(py, found.document_topics)
        })
    }
}
