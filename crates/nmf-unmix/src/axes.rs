//! A check that the bands of a three-dimensional array are its last axis.
//!
//! Spectra are mixtures of a few materials, so the fibers along the band axis have low rank, and
//! those along an image axis do not. Each axis is sampled at up to 32 positions, and scored by the
//! mean eigenvalue of its fibers' second moments after the leading few. An image that is itself
//! of low rank scores low on both its axes, so only an axis that beats both others is evidence.

use nalgebra::DMatrix;
use nmf_core::linalg::{symmetric_eigen, transpose_product};
use nmf_core::{Data, Error, Real, Result};

const MAX_POSITIONS: usize = 32;
/// The leading eigenvalues are half of them, and at most this many.
const MAX_LEADING_COUNT: usize = 8;
/// An axis needs this many positions, for two eigenvalues to follow the leading one.
const MIN_POSITIONS: usize = 3;
/// An image axis holds the bands if its score times this is below both others. Noise alone gives
/// all three the same score, to within a few percent.
const MIN_SCORE_RATIO: f64 = 1.5;
/// A smaller fraction of the largest eigenvalue is rounding error.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-12;

/// Fails if the bands of an array seem to run along one of its two image axes, as they do in the
/// bands × height × width of rasterio.
///
/// `cube` is the array as bands × pixels, and `line_length` is the length of the image axis along
/// which its pixels are consecutive.
pub fn check_band_axis<'a, T: Real>(
    cube: impl Into<Data<'a, T>>,
    line_length: usize,
) -> Result<()> {
    check_type_erased(&cube.into().cast(), line_length)
}

fn check_type_erased(cube: &Data<'_, f64>, line_length: usize) -> Result<()> {
    let lengths = [cube.features(), line_length, cube.samples() / line_length.max(1)];
    if lengths.iter().any(|&length| length < MIN_POSITIONS) {
        return Ok(());
    }
    let [bands, columns, lines] = lengths.map(|length| {
        let count = length.min(MAX_POSITIONS);
        (0..count).map(|i| (2 * i + 1) * length / (2 * count)).collect::<Vec<_>>()
    });
    let pixels = lines.iter().flat_map(|line| columns.iter().map(move |x| line * line_length + x));
    let sample = cube.columns(&pixels.collect::<Vec<_>>()).select_rows(&bands);
    let sample = sample.map(|value| if value.is_finite() { value } else { 0.0 });
    let sample = &sample / sample.amax().max(f64::MIN_POSITIVE);

    let (mut scores, mut stride) = (Vec::new(), 1);
    for count in [bands.len(), columns.len(), lines.len()] {
        let fibers = DMatrix::from_fn(sample.len() / count, count, |fiber, position| {
            sample[fiber % stride + stride * (position + count * (fiber / stride))]
        });
        let moments = transpose_product(&fibers, &fibers) / fibers.nrows() as f64;
        let values = symmetric_eigen(&moments)?.values;
        let (floor, leading) =
            (MIN_RELATIVE_EIGENVALUE * values[0], (count / 2).min(MAX_LEADING_COUNT));
        // Fewer fibers than positions, or one repeated line, have low rank whatever they hold.
        if fibers.nrows() < 2 * count || values[1] <= floor {
            return Ok(());
        }
        scores.push(values.rows(leading, count - leading).mean().max(floor));
        stride *= count;
    }
    let is_band_axis =
        |&axis: &usize| MIN_SCORE_RATIO * scores[axis] < scores[0].min(scores[3 - axis]);
    match [1, 2].into_iter().find(is_band_axis) {
        None => Ok(()),
        Some(axis) => Err(Error::parameter(
            "cube",
            format!(
                "an array whose bands seem to run along an axis of length {}, not along its last \
                 axis, of length {}",
                lengths[axis], lengths[0]
            ),
            "height × width × bands, or a matrix of pixels × bands; move the band axis to the end",
        )),
    }
}
