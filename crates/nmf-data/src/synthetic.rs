//! Low-rank matrices, spectra and hyperspectral scenes whose true factors are known.

use std::f64::consts::TAU;

use nalgebra::DMatrix;
use nmf_core::backend::SeededRng as Rng;
use nmf_core::{Error, Result};
use rand::RngExt;
use rand::seq::index;
use rand_distr::StandardNormal;

use crate::random::{self, Stream};
use crate::validation::check_fraction;

/// The fraction of zeros in a factor of [`LowRank`]. Without zeros the factors would not be unique.
const ZERO_FRACTION: f64 = 0.4;
const PEAK_COUNT: usize = 6;
/// Enough plane waves for their sum to look like a Gaussian field.
const WAVE_COUNT: usize = 32;
/// A hot pixel's spike, as a multiple of the scene's largest value.
const HOT_GAIN: f64 = 10.0;
/// The cosines that a material's random curve is a sum of.
const VARIABILITY_MODE_COUNT: usize = 5;
const MAX_DRAWS: usize = 10_000;

/// An exact product of non-negative factors.
#[derive(Clone, Debug, PartialEq)]
pub struct LowRank {
    /// W·H, features × samples.
    pub data: DMatrix<f64>,
    /// Features × rank.
    pub w: DMatrix<f64>,
    /// Rank × samples.
    pub h: DMatrix<f64>,
}

impl LowRank {
    /// Draws factors on [0, 1] with about 40% zeros, and no feature, sample or component all zero.
    pub fn new(features: usize, samples: usize, rank: usize, seed: u64) -> Self {
        let mut rng = Stream::LowRank.create_rng(seed);
        let mut factor = |length: usize| {
            DMatrix::from_fn(length, rank, |i, k| {
                let is_nonzero =
                    i % rank == k || k % length == i || !rng.random_bool(ZERO_FRACTION);
                if is_nonzero { 1.0 - rng.random::<f64>() } else { 0.0 }
            })
        };
        let (w, h) = (factor(features), factor(samples).transpose());
        Self { data: &w * &h, w, h }
    }
}

/// Smooth positive spectra, bands × count: each is a constant plus Gaussian peaks.
pub fn spectra(bands: usize, count: usize, seed: u64) -> DMatrix<f64> {
    let mut rng = Stream::Spectra.create_rng(seed);
    let mut spectra = DMatrix::zeros(bands, count);
    for mut spectrum in spectra.column_iter_mut() {
        spectrum.fill(rng.random_range(0.05..0.2));
        for _ in 0..PEAK_COUNT {
            let center = rng.random::<f64>();
            let (width, height) = (rng.random_range(0.02..0.2), rng.random_range(0.0..0.3));
            for (band, value) in spectrum.iter_mut().enumerate() {
                let distance: f64 = (band as f64 / bands as f64 - center) / width;
                *value += height * (-0.5 * distance * distance).exp();
            }
        }
    }
    spectra
}

/// The settings of a [`Scene`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SceneSettings {
    /// The width in pixels.
    pub width: usize,
    /// The height in pixels.
    pub height: usize,
    /// The typical distance across a patch of one material, in pixels.
    pub patch_size: f64,
    /// How pure the patches are: at 1 every pixel is well mixed, and at 10 most are nearly pure.
    pub purity: f64,
    /// Each pixel is scaled by a factor within this of one, as by slope and shade.
    pub brightness: f64,
    /// The ratio of signal to white Gaussian noise, in decibels. Infinity adds none.
    pub snr: f64,
    /// If set, the last material is absent except in this fraction of the pixels, where it is pure.
    pub rare_fraction: Option<f64>,
    /// The number of pixels with a spike in one band, ten times the scene's largest value.
    pub hot_pixels: usize,
}

impl Default for SceneSettings {
    fn default() -> Self {
        Self {
            width: 64,
            height: 64,
            patch_size: 12.0,
            purity: 4.0,
            brightness: 0.0,
            snr: 30.0,
            rare_fraction: None,
            hot_pixels: 0,
        }
    }
}

/// A hyperspectral image of patches that blend into each other. Pixels run row by row.
#[derive(Clone, Debug, PartialEq)]
pub struct Scene {
    /// Bands × pixels.
    pub data: DMatrix<f64>,
    /// Materials × pixels. Each column sums to one.
    pub abundances: DMatrix<f64>,
    /// The pixels that got a spike.
    pub hot_pixels: Vec<usize>,
}

impl SceneSettings {
    /// Mixes `endmembers`, which is bands × materials.
    pub fn generate(&self, endmembers: &DMatrix<f64>, seed: u64) -> Result<Scene> {
        self.validate(endmembers)?;
        let mut rng = Stream::Scene.create_rng(seed);
        let abundances = self.sample_abundances(endmembers.ncols(), &mut rng);
        let mut data = endmembers * &abundances;
        for mut pixel in data.column_iter_mut() {
            pixel *= 1.0 + self.brightness * rng.random_range(-1.0..1.0);
        }
        let (bands, pixels) = data.shape();
        let deviation = data.norm() / (data.len() as f64).sqrt() * 10f64.powf(-self.snr / 20.0);
        data += random::sample_normal(bands, pixels, &mut rng) * deviation;

        let spike = HOT_GAIN * data.max();
        let hot_pixels = index::sample(&mut rng, pixels, self.hot_pixels).into_vec();
        for &pixel in &hot_pixels {
            data[(rng.random_range(0..bands), pixel)] = spike;
        }
        Ok(Scene { data, abundances, hot_pixels })
    }

    fn validate(&self, endmembers: &DMatrix<f64>) -> Result<()> {
        let (pixels, hot_count) = (self.width * self.height, self.hot_pixels);
        let (bands, materials) = endmembers.shape();
        let min_count = 1 + usize::from(self.rare_fraction.is_some());
        Error::check_parameter(bands > 0, "bands", bands, "at least 1")?;
        let requirement = format!("at least {min_count}");
        Error::check_parameter(materials >= min_count, "materials", materials, requirement)?;
        Error::check_parameter(pixels > 0, "pixels", pixels, "at least 1")?;
        let requirement = format!("at most {pixels}");
        Error::check_parameter(hot_count <= pixels, "hot_pixels", hot_count, requirement)?;
        Error::check_parameter(self.patch_size > 0.0, "patch_size", self.patch_size, "above 0")?;
        let is_valid = self.snr > f64::NEG_INFINITY;
        Error::check_parameter(is_valid, "snr", self.snr, "a number of decibels")?;
        Error::check_non_negative("purity", self.purity)?;
        check_fraction("brightness", self.brightness)?;
        check_fraction("rare_fraction", self.rare_fraction.unwrap_or(0.0))
    }

    fn sample_abundances(&self, materials: usize, rng: &mut Rng) -> DMatrix<f64> {
        let pixels = self.width * self.height;
        let common_count = materials - usize::from(self.rare_fraction.is_some());
        let fields: Vec<f64> =
            (0..common_count).flat_map(|_| self.sample_smooth_field(rng)).collect();
        let abundances = random::apply_softmax(
            DMatrix::from_row_slice(common_count, pixels, &fields) * self.purity,
        );
        let Some(fraction) = self.rare_fraction else {
            return abundances;
        };
        let mut abundances = abundances.insert_row(common_count, 0.0);
        for pixel in index::sample(rng, pixels, (fraction * pixels as f64).ceil() as usize) {
            abundances.column_mut(pixel).fill(0.0);
            abundances[(common_count, pixel)] = 1.0;
        }
        abundances
    }

    /// A random field of unit variance that varies over about `patch_size` pixels.
    fn sample_smooth_field(&self, rng: &mut Rng) -> Vec<f64> {
        let amplitude = (2.0 / WAVE_COUNT as f64).sqrt();
        let mut field = vec![0.0; self.width * self.height];
        for _ in 0..WAVE_COUNT {
            let [u, v] =
                [(); 2].map(|()| 2.0 * rng.sample::<f64, _>(StandardNormal) / self.patch_size);
            let phase = rng.random_range(0.0..TAU);
            for (pixel, value) in field.iter_mut().enumerate() {
                let (x, y) = ((pixel % self.width) as f64, (pixel / self.width) as f64);
                *value += amplitude * (u * x + v * y + phase).cos();
            }
        }
        field
    }
}

/// The settings of a [`Scene`] whose pixels are independent, and need not be pure anywhere.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MixtureSettings {
    /// The number of pixels.
    pub pixel_count: usize,
    /// The parameter of the abundances' Dirichlet distribution: at 1 they are uniform, and at 0.1
    /// many are nearly pure.
    pub concentration: f64,
    /// A pixel with a larger abundance is drawn again.
    pub max_abundance: f64,
    /// Each pixel is scaled by a factor within this of one.
    pub brightness: f64,
    /// In each pixel, each material is multiplied by a smooth random curve with a mean of one and
    /// about this standard deviation.
    pub variability: f64,
    /// The ratio of signal to Gaussian noise, in decibels. Infinity adds none.
    pub snr: f64,
    /// The noise's standard deviation rises by this factor from the first band to the last.
    pub noise_ratio: f64,
}

impl Default for MixtureSettings {
    fn default() -> Self {
        Self {
            pixel_count: 10_000,
            concentration: 1.0,
            max_abundance: 1.0,
            brightness: 0.0,
            variability: 0.0,
            snr: 30.0,
            noise_ratio: 1.0,
        }
    }
}

impl MixtureSettings {
    /// Mixes `endmembers`, which is bands × materials.
    pub fn generate(&self, endmembers: &DMatrix<f64>, seed: u64) -> Result<Scene> {
        self.validate(endmembers)?;
        let (bands, count) = (endmembers.nrows(), self.pixel_count);
        let mut rng = Stream::Mixtures.create_rng(seed);
        let abundances = self.sample_abundances(endmembers.ncols(), &mut rng)?;
        let mut data = endmembers * &abundances;
        let position = |band: usize| (band as f64 + 0.5) / bands as f64;
        for k in (0..endmembers.ncols()).filter(|_| self.variability > 0.0) {
            let modes = DMatrix::from_fn(bands, VARIABILITY_MODE_COUNT, |band, mode| {
                let cosine = (TAU / 2.0 * (mode + 1) as f64 * position(band)).cos();
                self.variability * endmembers[(band, k)] * cosine
            });
            let gain = (2.0 / VARIABILITY_MODE_COUNT as f64).sqrt();
            let weights = random::sample_normal(VARIABILITY_MODE_COUNT, count, &mut rng);
            data += modes * weights.map_with_location(|_, j, x| gain * x * abundances[(k, j)]);
        }
        for mut pixel in data.column_iter_mut() {
            pixel *= 1.0 + self.brightness * rng.random_range(-1.0..1.0);
        }
        let noise = random::sample_normal(bands, count, &mut rng)
            .map_with_location(|band, _, value| value * self.noise_ratio.powf(position(band)));
        data += &noise * (data.norm() / noise.norm() * 10f64.powf(-self.snr / 20.0));
        Ok(Scene { data, abundances, hot_pixels: Vec::new() })
    }

    fn validate(&self, endmembers: &DMatrix<f64>) -> Result<()> {
        Error::check_non_empty(endmembers.shape())?;
        Error::check_parameter(
            self.pixel_count > 0,
            "pixel_count",
            self.pixel_count,
            "at least 1",
        )?;
        let is_valid = self.snr > f64::NEG_INFINITY;
        Error::check_parameter(is_valid, "snr", self.snr, "a number of decibels")?;
        Error::check_positive("concentration", self.concentration)?;
        Error::check_positive("noise_ratio", self.noise_ratio)?;
        Error::check_non_negative("variability", self.variability)?;
        check_fraction("brightness", self.brightness)
    }

    fn sample_abundances(&self, materials: usize, rng: &mut Rng) -> Result<DMatrix<f64>> {
        let parameters = vec![self.concentration; materials];
        let mut sample_pixel = || {
            let mut draws = (0..MAX_DRAWS).map(|_| random::sample_dirichlet(&parameters, 1, rng));
            draws.find(|pixel| pixel.max() <= self.max_abundance).ok_or_else(|| {
                let requirement = format!("high enough for one draw in {MAX_DRAWS} to pass");
                Error::parameter("max_abundance", self.max_abundance, requirement)
            })
        };
        let mut abundances = DMatrix::zeros(materials, self.pixel_count);
        for mut column in abundances.column_iter_mut() {
            column.copy_from(&sample_pixel()?);
        }
        Ok(abundances)
    }
}
