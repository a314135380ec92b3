//! Normalization of the caller's images to planar `f32` values from 0 (black) to 1 (white).

use nmf_core::backend::LANES;
use nmf_core::{Error, Real, Result};

use crate::parallel::map_values;
use crate::stack::StackShape;

/// The minimum and maximum of the values that are not NaN.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueRange {
    pub min: f64,
    pub max: f64,
}

impl ValueRange {
    /// Fails if a value is infinite or all are NaN.
    pub(crate) fn new<T: Real>(images: &[T], shape: StackShape) -> Result<Self> {
        let (mut minima, mut maxima) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        for chunk in images.chunks(LANES) {
            for ((min, max), value) in minima.iter_mut().zip(&mut maxima).zip(chunk) {
                (*min, *max) = (value.to_f64().clamp_max(*min), value.to_f64().clamp_min(*max));
            }
        }
        let min = minima.into_iter().fold(f64::INFINITY, f64::min);
        let max = maxima.into_iter().fold(f64::NEG_INFINITY, f64::max);
        if min.is_finite() && max.is_finite() {
            return Ok(Self { min, max });
        }
        let Some(index) = images.iter().position(|value| value.to_f64().is_infinite()) else {
            return Err(Error::parameter("images", "all NaN or masked", "partly known"));
        };
        let (feature, sample) = (index % shape.features(), index / shape.features());
        Err(Error::Infinite { what: "the images", feature, sample })
    }

    /// The size of a normalized unit: max − min, or for constant images their magnitude.
    pub(crate) fn span(self) -> f64 {
        [self.max - self.min, self.max.abs()].into_iter().find(|&span| span > 0.0).unwrap_or(1.0)
    }

    pub(crate) fn normalize<T: Real>(self, images: &[T], shape: StackShape) -> Vec<f32> {
        let scale = 1.0 / self.span();
        shape.to_planar(map_values([images], move |[x]| ((x.to_f64() - self.min) * scale) as f32))
    }

    pub(crate) fn denormalize<T: Real>(self, values: Vec<f32>, shape: StackShape) -> Vec<T> {
        let (values, span) = (shape.to_interleaved(values), self.span());
        map_values([&values], move |[value]| T::from_f64_lossy(self.min + span * f64::from(value)))
    }
}
