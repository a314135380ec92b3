//! Image restoration.

use nmfkit::Real;
use nmfkit::restore::{Mask, Note, Restore, StackShape};
use numpy::{PyReadonlyArray4, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::input::Deserialized;
use crate::output::{ObjectResult, build_dict, to_array, to_index_array};
use crate::run::Runner;

#[derive(FromPyObject)]
pub(crate) enum Images<'py> {
    Single(PyReadonlyArray4<'py, f32>),
    Double(PyReadonlyArray4<'py, f64>),
}

#[pyfunction]
pub(crate) fn restore<'py>(
    py: Python<'py>,
    images: Images<'py>,
    mask: Option<PyReadonlyArray4<'py, bool>>,
    settings: Deserialized<Restore<'static>>,
    runner: Runner,
) -> ObjectResult<'py> {
    let mask = mask.as_ref().map(view_stack).transpose()?;
    let settings = settings.0.mask(mask.map(|(damaged, shape)| Mask { damaged, shape }));
    match &images {
        Images::Single(images) => restore_stack(py, settings, view_stack(images)?, &runner),
        Images::Double(images) => restore_stack(py, settings, view_stack(images)?, &runner),
    }
}

fn view_stack<'a, E: numpy::Element>(
    array: &'a PyReadonlyArray4<'_, E>,
) -> PyResult<(&'a [E], StackShape)> {
    let [count, height, width, channels] = std::array::from_fn(|axis| array.shape()[axis]);
    Ok((array.as_slice()?, StackShape { count, height, width, channels }))
}

fn restore_stack<'py, T: Real + numpy::Element>(
    py: Python<'py>,
    settings: Restore<'_>,
    (images, shape): (&[T], StackShape),
    runner: &Runner,
) -> ObjectResult<'py> {
    let restored = runner.run(py, "restoring", |_| settings.run(images, shape))?;
    let format_note = |note: &Note| match note {
        Note::SuspectedDamage(_) => format!("{note} To replace them, set force_repair or mask."),
        _ => note.to_string(),
    };
    build_dict!(py, &restored;
        images: to_array(py, restored.images),
        low_rank: to_array(py, restored.low_rank),
        outliers: to_array(py, restored.outliers),
        labels: restored.labels.map(|labels| to_index_array(py, &labels)),
        notes: restored.notes.iter().map(format_note).collect::<Vec<_>>(),
    )
}
