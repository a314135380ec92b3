#![doc = include_str!("../README.md")]

mod abundances;
mod axes;
mod endmembers;
mod library;
mod memory;
mod mixing;
mod model;
mod noise;
mod result;
mod scene;
mod screening;
mod subspace;

use std::any::Any;

pub use abundances::AbundanceMaps;
pub use axes::check_band_axis;
pub use endmembers::EndmemberMethod;
pub use library::{Identification, LibraryMatch, SpectralLibrary};
use memory::Dimensions;
pub use model::UnmixModel;
use nmf_core::backend::check_memory;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Real};
pub use nmf_core::{Error, Mixture, Result, nalgebra};
pub use result::{Trust, UnmixNote, Unmixing};
use serde::{Deserialize, Serialize};
use subspace::Subspace;

/// The settings of [`unmix`]. The defaults take everything from the data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unmix {
    /// The number of endmembers. `None` estimates it.
    pub rank: Option<usize>,
    /// The constraint on a pixel's abundances. The default, [`Mixture::Fractions`], gives each
    /// pixel a brightness for shade and slope, with a prior that is learned from the scene.
    pub mixture: Mixture,
    /// Bands to leave out, counted from zero, besides those that are mostly NaN or all zero.
    pub bad_bands: Vec<usize>,
}

impl Default for Unmix {
    fn default() -> Self {
        Self { rank: None, mixture: Mixture::Fractions, bad_bands: Vec::new() }
    }
}

/// Finds the materials in `cube`, which is bands × pixels with NaN for no data. With no `rank`,
/// their number is estimated. [`Unmix`] has more settings.
pub fn unmix<'a, T: Real>(
    cube: impl Into<Data<'a, T>>,
    rank: Option<usize>,
) -> Result<Unmixing<T>> {
    Unmix::new().rank(rank).run(cube)
}

impl Unmix {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`rank`](#structfield.rank).
    pub fn rank(self, rank: impl Into<Option<usize>>) -> Self {
        Self { rank: rank.into(), ..self }
    }

    /// Sets [`mixture`](#structfield.mixture).
    pub fn mixture(self, mixture: Mixture) -> Self {
        Self { mixture, ..self }
    }

    /// Sets [`bad_bands`](#structfield.bad_bands).
    pub fn bad_bands(self, bands: impl IntoIterator<Item = usize>) -> Self {
        Self { bad_bands: bands.into_iter().collect(), ..self }
    }

    /// Unmixes `cube`, which is bands × pixels with NaN for no data.
    pub fn run<'a, T: Real>(&self, cube: impl Into<Data<'a, T>>) -> Result<Unmixing<T>> {
        let result = self.run_type_erased(&cube.into().cast(), size_of::<T>())?;
        Ok(*result.downcast().expect("T is f32 or f64"))
    }

    /// The estimated peak heap memory of [`run`](Self::run) in bytes, without `cube` itself.
    /// If `rank` is `None`, this is the estimate for one endmember.
    pub fn estimate_memory<'a, T: Real>(&self, cube: impl Into<Data<'a, T>>) -> u128 {
        Dimensions::new(self, &cube.into().cast(), size_of::<T>()).estimate_peak() as u128
    }

    /// Not generic, so that dependents compile none of the job. All but the abundances is in `f64`,
    /// since the noise comes from the inverse of a Gram matrix.
    fn run_type_erased(
        &self,
        cube: &Data<'_, f64>,
        value_size: usize,
    ) -> Result<Box<dyn Any + Send>> {
        self.validate(cube)?;
        let dimensions = Dimensions::new(self, cube, value_size);
        check_memory(dimensions.estimate_peak() as u128)?;
        run_in_thread_pool(cube.with_dense_iteration().estimate_cost(0), || {
            let mut scene = screening::screen_cube(cube, &self.bad_bands)?;
            let mut subspace = Subspace::find(&mut scene, self.rank)?;
            let dimensions =
                Dimensions { rank: subspace.rank, width: subspace.width(), ..dimensions };
            check_memory(dimensions.estimate_after_subspace() as u128)?;
            let endmembers = endmembers::find_endmembers(&scene, &subspace, self.rank.is_none())?;
            subspace.drop_scores();
            let result: Box<dyn Any + Send> = if value_size == size_of::<f32>() {
                Box::new(Unmixing::<f32>::new(scene, &subspace, &endmembers, self.mixture)?)
            } else {
                Box::new(Unmixing::<f64>::new(scene, &subspace, &endmembers, self.mixture)?)
            };
            Ok(result)
        })
    }

    fn validate(&self, cube: &Data<'_, f64>) -> Result<()> {
        screening::validate_cube(cube)?;
        let features = cube.features();
        if self.rank == Some(0) {
            Err(Error::ZeroRank)
        } else if let Some(band) = self.bad_bands.iter().find(|&&band| band >= features) {
            Err(Error::parameter("bad_bands", band, format!("below the band count, {features}")))
        } else {
            Ok(())
        }
    }
}
