//! What unmixing learns from a scene, and its application to another.

use std::any::Any;

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::check_memory;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Error, Mixture, Real, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::abundances::{AbundanceMaps, Unmixer};
use crate::memory::estimate_maps_memory;
use crate::mixing::BrightnessPrior;
use crate::scene::Scene;
use crate::screening::{screen_cube, validate_cube};

/// The endmembers of a scene, with the band weights and the prior on brightness that its abundances
/// were solved with. It is validated as it is deserialized.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct UnmixModel {
    /// A spectrum for each endmember, in the cube's units.
    spectra: Vec<Vec<f64>>,
    /// Zero for a bad band.
    band_weights: Vec<f64>,
    mixture: Mixture,
    prior: BrightnessPrior,
    noise_std: f64,
    endmember_names: Option<Vec<String>>,
    band_names: Option<Vec<String>>,
}

impl Serialize for UnmixModel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for UnmixModel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)?.validate().map_err(serde::de::Error::custom)
    }
}

impl UnmixModel {
    /// Converts `unmixer` to the bands and the units of the cube of `scene`.
    pub(crate) fn new(scene: &Scene<'_>, unmixer: &Unmixer) -> Self {
        let spectra = unmixer.spectra.column_iter();
        Self {
            spectra: spectra.map(|x| scene.expand_bands(|row| scene.scale * x[row])).collect(),
            band_weights: scene.expand_bands(|row| unmixer.band_weights[row]),
            mixture: unmixer.mixture,
            prior: unmixer.prior.scaled(scene.scale),
            noise_std: scene.scale * unmixer.noise_std,
            endmember_names: None,
            band_names: None,
        }
    }

    /// The number of endmembers.
    pub fn rank(&self) -> usize {
        self.spectra.len()
    }

    /// The number of bands, the bad ones included.
    pub fn band_count(&self) -> usize {
        self.band_weights.len()
    }

    /// Bands × endmembers. Bad bands hold zero.
    pub fn endmembers(&self) -> DMatrix<f64> {
        DMatrix::from_vec(self.band_count(), self.rank(), self.spectra.concat())
    }

    /// The bands that the model leaves out.
    pub fn bad_bands(&self) -> Vec<usize> {
        (0..self.band_count()).filter(|&band| self.band_weights[band] == 0.0).collect()
    }

    /// The angle, in degrees, by which one standard deviation of the misfit turns a typical endmember.
    /// Noise is excluded: it averages out of an endmember, and is overestimated from few pixels.
    pub(crate) fn compute_misfit_angle(&self) -> f64 {
        let typical_norm = self.endmembers().norm() / (self.rank() as f64).sqrt();
        let variance = self.prior.misfit_std.powi(2) - self.noise_std.powi(2);
        variance.max(0.0).sqrt().atan2(typical_norm).to_degrees()
    }

    /// The constraint on a pixel's abundances.
    pub fn mixture(&self) -> Mixture {
        self.mixture
    }

    /// The names of the endmembers, if they were set.
    pub fn endmember_names(&self) -> Option<&[String]> {
        self.endmember_names.as_deref()
    }

    /// The names of the bands, if they were set.
    pub fn band_names(&self) -> Option<&[String]> {
        self.band_names.as_deref()
    }

    /// Sets a name for each endmember.
    pub fn with_endmember_names(self, names: Option<Vec<String>>) -> Result<Self> {
        Self { endmember_names: names, ..self }.validate()
    }

    /// Sets a name for each band, such as its wavelength.
    pub fn with_band_names(self, names: Option<Vec<String>>) -> Result<Self> {
        Self { band_names: names, ..self }.validate()
    }

    /// The model for a scene with other bands. `sources` has, for each of those, the model's band
    /// if there is one. The rest are left out. The result has no band names.
    ///
    /// # Panics
    /// If a source is not a band of the model.
    pub fn select_bands(&self, sources: &[Option<usize>]) -> Result<Self> {
        let select = |values: &Vec<f64>| -> Vec<f64> {
            sources.iter().map(|source| source.map_or(0.0, |band| values[band])).collect()
        };
        let (spectra, band_weights) =
            (self.spectra.iter().map(select).collect(), select(&self.band_weights));
        Self { spectra, band_weights, band_names: None, ..self.clone() }.validate()
    }

    /// The abundances of the endmembers in `cube`, which is bands × pixels with NaN for no data.
    /// It needs the model's bands, in the same units.
    pub fn transform<'a, T: Real>(&self, cube: impl Into<Data<'a, T>>) -> Result<AbundanceMaps<T>> {
        let maps = self.transform_type_erased(&cube.into().cast(), size_of::<T>())?;
        Ok(*maps.downcast().expect("T is f32 or f64"))
    }

    /// Not generic, so that dependents compile none of the job.
    fn transform_type_erased(
        &self,
        cube: &Data<'_, f64>,
        value_size: usize,
    ) -> Result<Box<dyn Any + Send>> {
        Error::check_length("bands in the cube", self.band_count(), cube.features())?;
        validate_cube(cube)?;
        check_memory(estimate_maps_memory(cube.samples(), self.rank(), value_size) as u128)?;
        run_in_thread_pool(cube.with_dense_iteration().estimate_cost(self.rank()), || {
            let mut scene = screen_cube(cube, &self.bad_bands())?;
            let unmixer = Unmixer {
                spectra: self.endmembers().select_rows(&scene.bands) / scene.scale,
                band_weights: DVector::from_column_slice(&self.band_weights)
                    .select_rows(&scene.bands),
                mixture: self.mixture,
                prior: self.prior.scaled(scene.scale.recip()),
                noise_std: self.noise_std / scene.scale,
            };
            let maps: Box<dyn Any + Send> = if value_size == size_of::<f32>() {
                Box::new(unmixer.compute_maps::<f32>(&mut scene)?)
            } else {
                Box::new(unmixer.compute_maps::<f64>(&mut scene)?)
            };
            Ok(maps)
        })
    }

    fn validate(self) -> Result<Self> {
        Error::check_non_empty((self.band_count(), self.rank()))?;
        for spectrum in &self.spectra {
            Error::check_length("bands in an endmember", self.band_count(), spectrum.len())?;
            if let Some(value) = spectrum.iter().find(|value| !value.is_finite()) {
                return Err(Error::parameter("an entry of spectra", value, "finite"));
            }
        }
        let scalars = [self.prior.weight, self.prior.misfit_std, self.noise_std];
        for &value in self.band_weights.iter().chain(&scalars) {
            Error::check_non_negative("a weight or a noise level", value)?;
        }
        if let Some(names) = &self.endmember_names {
            Error::check_length("endmember names", self.rank(), names.len())?;
        }
        if let Some(names) = &self.band_names {
            Error::check_length("band names", self.band_count(), names.len())?;
        }
        Ok(self)
    }
}
