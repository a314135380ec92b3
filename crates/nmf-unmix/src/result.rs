//! The result of unmixing, and its diagnostics.

use nalgebra::DMatrix;
use nmf_core::{Data, Mixture, Real, Result};
use nmf_separable::bounds::{Conditioning, theorem_1, theorem_2};
use serde::Serialize;

use crate::abundances::{AbundanceMaps, Unmixer};
use crate::endmembers::{EndmemberMethod, Endmembers};
use crate::model::UnmixModel;
use crate::scene::{PixelClass, Scene};
use crate::subspace::Subspace;

/// Above this, noise of 0.1% (60 dB) can change abundances by their own size.
const MAX_CONDITION_NUMBER: f64 = 1000.0;

/// The materials of a scene, ordered by how much of it they explain. Pixels and bands are counted
/// from zero, and spectra are in the cube's units. Serialization omits the arrays.
#[derive(Clone, Debug, Serialize)]
#[serde(bound = "")]
#[non_exhaustive]
pub struct Unmixing<T: Real> {
    /// Bands × endmembers. Bad bands hold zero.
    #[serde(skip)]
    pub endmembers: DMatrix<T>,
    /// Endmembers × pixels, never negative. By default they are fractions, which sum to one. A pixel
    /// with no data holds NaN.
    #[serde(skip)]
    pub abundances: DMatrix<T>,
    /// For each pixel, its brightness relative to its mixture of the endmembers, or NaN. With
    /// [`Mixture::NonNegative`] the abundances include this factor.
    #[serde(skip)]
    pub brightness: Vec<T>,
    /// For each pixel, the root mean square of its residual, or NaN if it has no data.
    #[serde(skip)]
    pub residual: Vec<T>,
    /// ‖cube − mixtures‖/‖cube‖, without the bad bands and the flagged pixels.
    pub relative_error: f64,
    /// How the endmembers were found.
    pub method: EndmemberMethod,
    /// The purest pixels of each endmember, the most typical first.
    #[serde(skip)]
    pub pure_pixels: Vec<Vec<usize>>,
    /// Pixels that are saturated, hot, or unlike any mixture of the endmembers.
    #[serde(skip)]
    pub flagged: Vec<usize>,
    /// Pixels in which every band is NaN.
    #[serde(skip)]
    pub no_data: Vec<usize>,
    /// The bands left out: those named, those mostly NaN, and those all zero.
    #[serde(skip)]
    pub bad_bands: Vec<usize>,
    /// The estimated standard deviation of the noise in each band. Bad bands hold zero.
    #[serde(skip)]
    pub noise: Vec<f64>,
    /// What [`transform`](Self::transform) applies to another scene.
    #[serde(skip)]
    pub model: UnmixModel,
    /// The diagnostics of the endmembers.
    pub trust: Trust,
    /// What the user should know about this result.
    pub notes: Vec<UnmixNote>,
}

/// The diagnostics of a set of endmembers.
///
/// The theorems cover the worst case, and real scenes have far more noise than they allow. Use the
/// ratio to compare scenes or ranks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trust {
    /// κ, the endmembers' largest singular value over their smallest. It is infinite if they are
    /// not independent.
    pub condition_number: f64,
    /// The ratio of signal to estimated noise, in decibels.
    pub snr: f64,
    /// The estimated norm of one pixel's noise.
    pub pixel_noise: f64,
    /// The limit that Theorem 1, for SPA, puts on that. It needs two or more independent
    /// endmembers.
    pub pixel_noise_allowed: Option<f64>,
    /// The estimated spectral norm of the whole scene's noise.
    pub scene_noise: f64,
    /// The limit that Theorem 2, for preconditioned SPA, puts on that.
    pub scene_noise_allowed: Option<f64>,
    /// How many directions exceed the noise. In real scenes it is more than the number of
    /// materials, since each varies.
    pub signal_dimension: usize,
    /// The fraction of the pixels that are clearly outside the cone of the purest pixels.
    pub outside_share: f64,
    /// Whether each material seems to have a pixel that is at least 95% pure.
    pub pure_pixels_likely: bool,
}

/// A remark on an [`Unmixing`]. `Display` gives it as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum UnmixNote {
    #[strum(to_string = "Bands left out as bad, missing or all zero: {0}.")]
    BadBands(usize),
    #[strum(to_string = "Pixels with no data: {0}.")]
    NoDataPixels(usize),
    #[strum(to_string = "Pixels that are zero in every band: {0}.")]
    ZeroPixels(usize),
    #[strum(to_string = "Pixels with missing bands, which were not used for the endmembers: {0}.")]
    PartialPixels(usize),
    #[strum(to_string = "Pixels flagged as saturated, hot or unlike any mixture: {0}.")]
    FlaggedPixels(usize),
    #[strum(
        to_string = "Only {signal_dimension} of the {rank} endmembers exceed the noise: try fewer."
    )]
    RankAboveSignal { rank: usize, signal_dimension: usize },
    #[strum(to_string = "Some endmembers are nearly mixtures of the others (condition number \
                         {condition_number:.0}), so their abundances are uncertain.")]
    IllConditioned { condition_number: f64 },
    #[strum(
        to_string = "{outside_percent:.0}% of the pixels lie outside the endmembers' cone, so \
                         some material seems to have no pure pixel."
    )]
    NoPurePixels { outside_percent: f64 },
    #[strum(to_string = "Some material seems to have no pure pixel, so the endmembers were \
                         extrapolated by minimum volume. Its purest pixel holds {purity_percent:.0}% of it.")]
    MinVolume { purity_percent: f64 },
}

impl Trust {
    fn new(scale: f64, subspace: &Subspace, endmembers: &Endmembers) -> Self {
        let (noise, rank) = (&subspace.noise, endmembers.spectra.ncols());
        let conditioning = Conditioning::of(&endmembers.spectra).ok();
        let pixel_noise = noise.stds.norm();
        let signal_stds = DMatrix::from_diagonal(&subspace.compute_variances().map(f64::sqrt));
        let fallback = if rank == 1 { 1.0 } else { f64::INFINITY };
        Self {
            condition_number: conditioning.map_or(fallback, |value| value.kappa()),
            snr: 20.0 * (subspace.to_spectra(&signal_stds).norm() / pixel_noise).log10(),
            pixel_noise: scale * pixel_noise,
            pixel_noise_allowed: conditioning.map(|value| scale * theorem_1(value).noise_allowed),
            scene_noise: scale
                * (noise.stds.max() * (subspace.usable_count as f64).sqrt() + pixel_noise),
            scene_noise_allowed: conditioning.map(|value| scale * theorem_2(value).noise_allowed),
            signal_dimension: subspace.count_signal_directions(),
            outside_share: endmembers.outside_fraction,
            pure_pixels_likely: endmembers.has_pure_pixels,
        }
    }

    fn collect_notes(&self, scene: &Scene<'_>, rank: usize, has_simplex: bool) -> Vec<UnmixNote> {
        let &Self { signal_dimension, condition_number, .. } = self;
        let counts = [
            (UnmixNote::BadBands as fn(usize) -> _, scene.cube.features() - scene.bands.len()),
            (UnmixNote::NoDataPixels, scene.count_pixels(PixelClass::NoData)),
            (UnmixNote::ZeroPixels, scene.count_pixels(PixelClass::Zero)),
            (UnmixNote::PartialPixels, scene.count_pixels(PixelClass::Partial)),
            (UnmixNote::FlaggedPixels, scene.count_pixels(PixelClass::Flagged)),
        ];
        let counts = counts.into_iter().filter(|&(_, count)| count > 0);
        let mut notes: Vec<_> = counts.map(|(note, count)| note(count)).collect();
        // Mixtures that sum to one can have one material more than they have strong directions.
        if rank > signal_dimension + usize::from(has_simplex) && rank < scene.bands.len() {
            notes.push(UnmixNote::RankAboveSignal { rank, signal_dimension });
        } else if condition_number > MAX_CONDITION_NUMBER {
            notes.push(UnmixNote::IllConditioned { condition_number });
        }
        notes
    }
}

impl<T: Real> Unmixing<T> {
    /// Solves for the abundances, and converts everything to the cube's bands and units.
    pub(crate) fn new(
        mut scene: Scene<'_>,
        subspace: &Subspace,
        endmembers: &Endmembers,
        mixture: Mixture,
    ) -> Result<Self> {
        let mut unmixer = Unmixer::estimate(&scene, &subspace.noise, &endmembers.spectra, mixture)?;
        let mut maps = unmixer.compute_maps::<T>(&mut scene)?;
        let order = sort_by_energy(&scene, &endmembers.spectra, &mut maps);
        unmixer.spectra = unmixer.spectra.select_columns(&order);
        let model = UnmixModel::new(&scene, &unmixer);
        let pure_pixels: Vec<_> =
            order.iter().map(|&k| endmembers.pure_pixels[k].clone()).collect();

        let trust = Trust::new(scene.scale, subspace, endmembers);
        let has_simplex = endmembers.method == EndmemberMethod::MinVolume;
        let mut notes = trust.collect_notes(&scene, order.len(), has_simplex);
        if !trust.pure_pixels_likely {
            notes.push(match endmembers.method {
                EndmemberMethod::PurePixels => {
                    UnmixNote::NoPurePixels { outside_percent: 100.0 * trust.outside_share }
                }
                EndmemberMethod::MinVolume => {
                    UnmixNote::MinVolume { purity_percent: 100.0 * endmembers.min_purity }
                }
            });
        }
        Ok(Self {
            endmembers: model.endmembers().map(T::from_f64_lossy),
            abundances: maps.abundances,
            brightness: maps.brightness,
            residual: maps.residual,
            relative_error: maps.relative_error,
            method: endmembers.method,
            pure_pixels,
            flagged: maps.flagged,
            no_data: maps.no_data,
            bad_bands: maps.bad_bands,
            noise: scene.expand_bands(|row| scene.scale * subspace.noise.stds[row]),
            model,
            trust,
            notes,
        })
    }

    /// The abundances of these endmembers in another scene: [`UnmixModel::transform`].
    pub fn transform<'a>(&self, cube: impl Into<Data<'a, T>>) -> Result<AbundanceMaps<T>> {
        self.model.transform(cube)
    }

    /// The number of endmembers.
    pub fn rank(&self) -> usize {
        self.endmembers.ncols()
    }

    /// The most typical pure pixel of each endmember.
    pub fn anchors(&self) -> Vec<usize> {
        self.pure_pixels.iter().map(|pixels| pixels[0]).collect()
    }
}

/// Orders the rows of the abundances by their endmember's energy in the unflagged pixels, and
/// returns the permutation.
fn sort_by_energy<T: Real>(
    scene: &Scene<'_>,
    spectra: &DMatrix<f64>,
    maps: &mut AbundanceMaps<T>,
) -> Vec<usize> {
    let mut energies = vec![0.0; spectra.ncols()];
    let pixels = maps.abundances.as_slice().chunks(energies.len()).zip(&scene.classes);
    for (pixel, _) in pixels.filter(|(_, class)| class.has_data() && !class.is_flagged()) {
        energies.iter_mut().zip(pixel).for_each(|(sum, value)| *sum += value.to_f64().powi(2));
    }
    // Energies are not negative, so their bits are in the same order.
    let mut order: Vec<usize> = (0..energies.len()).collect();
    let compute_energy = |k: usize| spectra.column(k).norm_squared() * energies[k];
    order.sort_by_cached_key(|&k| std::cmp::Reverse(compute_energy(k).to_bits()));
    let mut copy = vec![T::ZERO; order.len()];
    for pixel in maps.abundances.as_mut_slice().chunks_mut(order.len()) {
        copy.copy_from_slice(pixel);
        pixel.iter_mut().zip(&order).for_each(|(value, &k)| *value = copy[k]);
    }
    order
}
