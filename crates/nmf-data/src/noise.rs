//! Five ways to corrupt a matrix that holds an image, or any other sample, in each column.

use nalgebra::DMatrix;
use nmf_core::backend::SeededRng as Rng;
use nmf_core::{Error, Result};
use rand::RngExt;
use rand::seq::index;
use rand_distr::{Exp1, StandardNormal};

use crate::random::Stream;
use crate::validation::check_fraction;

/// A kind of noise and its strength. `peak` is the value of white, such as 255.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noise {
    /// In each column, exactly the fraction `share` of the entries become 0 or `peak`, with equal chance.
    SaltAndPepper {
        /// From 0 to 1.
        share: f64,
        /// The value of salt.
        peak: f64,
    },
    /// In each column, exactly the fraction `share` of the entries become uniform on `0..peak`.
    RandomValued {
        /// From 0 to 1.
        share: f64,
        /// The largest value drawn.
        peak: f64,
    },
    /// In each image, one square at a random position is covered.
    Block {
        /// The square's side, in pixels.
        side: usize,
        /// The images' width. Their pixels are stored row by row.
        width: usize,
        /// The value that fills the square.
        value: f64,
    },
    /// Normal noise is added to every entry, without clipping.
    Gaussian {
        /// The standard deviation.
        deviation: f64,
    },
    /// Laplace noise is added to every entry, without clipping.
    Laplace {
        /// The standard deviation, which is √2 times the distribution's scale.
        deviation: f64,
    },
}

/// Noisy data, and the mask of corrupted entries.
#[derive(Clone, Debug, PartialEq)]
pub struct Corrupted {
    /// The data with the noise.
    pub data: DMatrix<f64>,
    /// True for each entry that was selected for corruption, even if its value is unchanged.
    pub mask: DMatrix<bool>,
}

impl Noise {
    /// [`apply`](Self::apply) for pixels of `channel_count` interleaved values. A block covers every
    /// channel of its pixels, and other noise affects each value independently.
    pub fn apply_to_channels(
        self,
        clean: &DMatrix<f64>,
        channel_count: usize,
        seed: u64,
    ) -> Result<Corrupted> {
        let Self::Block { value, .. } = self else { return self.apply(clean, seed) };
        let (rows, columns) = clean.shape();
        let pixels = self.apply(&DMatrix::zeros(rows / channel_count.max(1), columns), seed)?.mask;
        Error::check_length("values in an image", pixels.nrows() * channel_count, rows)?;
        let mask =
            DMatrix::from_fn(rows, columns, |row, column| pixels[(row / channel_count, column)]);
        let data = clean.zip_map(&mask, |level, is_covered| if is_covered { value } else { level });
        Ok(Corrupted { data, mask })
    }

    /// A corrupted copy of `clean`.
    pub fn apply(self, clean: &DMatrix<f64>, seed: u64) -> Result<Corrupted> {
        let (rows, columns) = clean.shape();
        self.validate(rows)?;
        let mut rng = Stream::Noise.create_rng(seed);
        let mut data = clean.clone();
        let mut mask = DMatrix::from_element(rows, columns, false);
        for column in 0..columns {
            for row in self.sample_positions(rows, &mut rng) {
                data[(row, column)] = self.corrupt_value(clean[(row, column)], &mut rng);
                mask[(row, column)] = true;
            }
        }
        Ok(Corrupted { data, mask })
    }

    fn validate(self, pixels: usize) -> Result<()> {
        match self {
            Self::SaltAndPepper { share, peak } | Self::RandomValued { share, peak } => {
                check_fraction("share", share)?;
                Error::check_non_negative("peak", peak)
            }
            Self::Block { side, width, .. } => {
                let is_divisor = width > 0 && pixels.is_multiple_of(width);
                let requirement = format!("a divisor of the {pixels} pixels");
                Error::check_parameter(is_divisor, "width", width, requirement)?;
                let max_side = width.min(pixels / width);
                let requirement = format!("at most {max_side}");
                Error::check_parameter(side <= max_side, "side", side, requirement)
            }
            Self::Gaussian { deviation } | Self::Laplace { deviation } => {
                Error::check_non_negative("deviation", deviation)
            }
        }
    }

    fn sample_positions(self, pixels: usize, rng: &mut Rng) -> Vec<usize> {
        match self {
            Self::SaltAndPepper { share, .. } | Self::RandomValued { share, .. } => {
                index::sample(rng, pixels, (share * pixels as f64).round() as usize).into_vec()
            }
            Self::Block { side, width, .. } => {
                let left = rng.random_range(0..=width - side);
                let top = rng.random_range(0..=pixels / width - side);
                (top..top + side).flat_map(|y| y * width + left..y * width + left + side).collect()
            }
            Self::Gaussian { .. } | Self::Laplace { .. } => (0..pixels).collect(),
        }
    }

    fn corrupt_value(self, clean: f64, rng: &mut Rng) -> f64 {
        match self {
            Self::SaltAndPepper { peak, .. } => peak * f64::from(rng.random::<bool>()),
            Self::RandomValued { peak, .. } => peak * rng.random::<f64>(),
            Self::Block { value, .. } => value,
            Self::Gaussian { deviation } => {
                clean + deviation * rng.sample::<f64, _>(StandardNormal)
            }
            Self::Laplace { deviation } => {
                let difference = rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1);
                clean + deviation * difference / std::f64::consts::SQRT_2
            }
        }
    }
}
