//! Hyperspectral unmixing, and its saved model.

use std::path::PathBuf;

use nmfkit::bands::{align_model, parse_wavelengths};
use nmfkit::{Data, Real, SavedModel, SpectralLibrary, Unmix, check_band_axis, with_precision};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::input::{Deserialized, Matrix};
use crate::output::{
    ObjectResult, build_dict, to_array, to_index_array, to_messages, to_row_array, to_value_error,
};
use crate::run::Runner;
use crate::saved::to_python_error;

#[derive(FromPyObject)]
pub(crate) struct Scene<'py> {
    pixels: Matrix<'py>,
    /// For a cube, the length of the axis along which its pixels are consecutive.
    line_length: Option<usize>,
    bands: Option<Vec<String>>,
}

impl Scene<'_> {
    fn data<T: Real>(&self) -> PyResult<Data<'_, T>> {
        let data = self.pixels.data::<T>()?;
        // Labeled bands have a declared axis.
        let line_length = self.line_length.filter(|_| self.bands.is_none());
        line_length
            .map(|length| check_band_axis(&data, length))
            .transpose()
            .map_err(to_value_error)?;
        Ok(data)
    }
}

#[derive(FromPyObject)]
pub(crate) struct Library<'py> {
    spectra: Matrix<'py>,
    names: Vec<String>,
    bands: Option<Vec<String>>,
}

#[pyfunction]
pub(crate) fn unmix<'py>(
    py: Python<'py>,
    scene: Scene<'py>,
    settings: Deserialized<Unmix>,
    library: Option<Library<'py>>,
    runner: Runner,
) -> ObjectResult<'py> {
    let build_library = |Library { spectra, names, bands }: Library<'py>| {
        SpectralLibrary::new(spectra.to_matrix()?, names, parse_wavelengths(bands.as_deref()))
            .map_err(to_value_error)
    };
    let library = library.map(build_library).transpose()?;
    let (bands, wavelengths) = (&scene.bands, parse_wavelengths(scene.bands.as_deref()));
    with_precision!(scene.pixels.is_single_precision, T => {
        let (data, wavelengths) = (scene.data::<T>()?, wavelengths.as_deref());
        let (found, model, matches) = runner.run(py, "unmixing", |_| {
            library.iter().try_for_each(|library| library.check_bands(data.features(), wavelengths))?;
            let found = settings.0.run(data)?;
            let result = library.map(|library| library.identify(&found.model, wavelengths));
            let (names, matches) = result.transpose()?.map(|x| (x.names, x.matches)).unzip();
            let model = found.model.clone().with_band_names(bands.clone())?;
            Ok((found, model.with_endmember_names(names)?, matches))
        })?;
        let pure_pixels = found.pure_pixels.iter().map(|group| to_index_array(py, group));
        build_dict!(py, &found;
            names: PyTuple::new(py, model.endmember_names().unwrap_or_default())?,
            _model: UnmixModel(model),
            matches: pythonize::pythonize(py, &matches)?,
            pure_pixels: pure_pixels.collect::<Vec<_>>(),
            endmembers: to_row_array(py, found.endmembers)?,
            abundances: to_row_array(py, found.abundances)?,
            brightness: to_array(py, found.brightness),
            residual: to_array(py, found.residual),
            flagged: to_index_array(py, &found.flagged),
            bad_bands: to_index_array(py, &found.bad_bands),
            noise: to_array(py, found.noise),
            notes: to_messages(&found.notes),
        )
    })
}

/// It pickles as the bytes of its file.
#[pyclass(frozen, module = "nmfkit._native")]
pub(crate) struct UnmixModel(pub(crate) nmfkit::UnmixModel);

#[pymethods]
impl UnmixModel {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        SavedModel::from_bytes(bytes).and_then(TryInto::try_into).map(Self).map_err(to_python_error)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (py.get_type::<Self>(), (SavedModel::Unmixing(self.0.clone()).to_bytes(),))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        SavedModel::Unmixing(self.0.clone()).save(path).map_err(to_python_error)
    }

    fn describe<'py>(&self, py: Python<'py>) -> ObjectResult<'py> {
        build_dict!(py;
            endmembers: to_row_array(py, self.0.endmembers())?,
            names: PyTuple::new(py, self.0.endmember_names().unwrap_or_default())?,
            bad_bands: to_index_array(py, &self.0.bad_bands()),
        )
    }

    fn transform<'py>(
        &self,
        py: Python<'py>,
        scene: Scene<'py>,
        runner: Runner,
    ) -> ObjectResult<'py> {
        let model = align_model(&self.0, scene.bands.as_deref()).map_err(to_value_error)?;
        with_precision!(scene.pixels.is_single_precision, T => {
            let data = scene.data::<T>()?;
            let found = runner.run(py, "unmixing", |_| model.transform(data))?;
            build_dict!(py, &found;
                abundances: to_row_array(py, found.abundances)?,
                brightness: to_array(py, found.brightness),
                residual: to_array(py, found.residual),
                flagged: to_index_array(py, &found.flagged),
            )
        })
    }
}
