//! The first pass over the cube: which bands are usable, and which pixels are missing or extreme.

use nmf_core::backend::{LANES, Lanes, Rows, panel_range, vectorize};
use nmf_core::parallel::monitor::report_progress;
use nmf_core::{Data, Error, Real, Result};

use crate::scene::{PixelClass, Scene, read_bands};

/// A pixel is flagged if its largest magnitude is this multiple of the 99th percentile. It catches
/// spikes that several pixels share, which the subspace would absorb (ablation in docs/methods/unmix.md).
const MAX_PEAK_RATIO: f64 = 3.0;
/// With fewer bands, as in a color image, a real material can have a constant spectrum.
const MIN_CONSTANT_BANDS: u32 = 5;

/// Over one pixel's observed entries.
#[derive(Clone, Copy, Default)]
struct PixelRange {
    count: u32,
    min: f64,
    max: f64,
}

#[derive(Clone, Copy, Default)]
struct BandCounts {
    observed: usize,
    nonzero: usize,
}

pub(crate) fn validate_cube(cube: &Data<'_, f64>) -> Result<()> {
    Error::check_non_empty(cube.shape())?;
    cube.require_in_memory("unmixing")?;
    if cube.has_weights() || (cube.is_sparse() && !cube.has_implicit_zeros()) {
        return Err(Error::Unsupported { method: "unmixing", input: "weights or absent entries" });
    }
    Ok(())
}

pub(crate) fn screen_cube<'a>(cube: &Data<'a, f64>, bad_bands: &[usize]) -> Result<Scene<'a>> {
    report_progress("screening pixels", 0, 0);
    let mut bands: Vec<_> = (0..cube.features()).filter(|band| !bad_bands.contains(band)).collect();
    let mut ranges = vec![PixelRange::default(); cube.samples()];
    let counts = scan_cube(cube, &bands, &mut ranges)?;
    let nonempty_count = ranges.iter().filter(|range| range.count > 0).count();
    let mut is_good =
        counts.iter().map(|band| 2 * band.observed > nonempty_count && band.nonzero > 0);
    bands.retain(|_| is_good.next() == Some(true));
    if bands.len() < counts.len() {
        scan_cube(cube, &bands, &mut ranges)?;
    }

    let min = ranges.iter().map(|range| range.min).fold(0.0, f64::min);
    let max = ranges.iter().map(|range| range.max).fold(0.0, f64::max);
    let classify = |range: &PixelRange| match range {
        PixelRange { count: 0, .. } => PixelClass::NoData,
        PixelRange { min: 0.0, max: 0.0, .. } => PixelClass::Zero,
        // Constant at an end of the scene's range: saturated, or a fill value.
        PixelRange { count: MIN_CONSTANT_BANDS.., .. } if range.min == max || range.max == min => {
            PixelClass::Flagged
        }
        _ if (range.count as usize) < bands.len() => PixelClass::Partial,
        _ => PixelClass::Usable,
    };
    let mut scene = Scene {
        cube: cube.clone(),
        classes: ranges.iter().map(classify).collect(),
        observed_counts: ranges.iter().map(|range| range.count).collect(),
        bands,
        scale: 1.0,
        is_non_negative: true,
    };
    let peak = |j: usize| ranges[j].max.max(-ranges[j].min);
    let scales = [scene.compute_quantile(peak, 0.99), max.max(-min)];
    scene.scale = scales.into_iter().find(|&scale| scale > 0.0).unwrap_or(1.0);
    scene.flag_above(peak, MAX_PEAK_RATIO * scene.scale);
    scene.is_non_negative = scene.compute_quantile(|j| ranges[j].min, 0.0) >= 0.0;
    Ok(scene)
}

/// Writes each pixel's range over `bands`, and returns the counts of each band.
fn scan_cube(
    cube: &Data<'_, f64>,
    bands: &[usize],
    ranges: &mut [PixelRange],
) -> Result<Vec<BandCounts>> {
    let pass = cube.with_dense_iteration().build_pass(8);
    let parts = pass.map_with(pass.split(ranges, LANES), |panels, ranges| {
        let mut counts = vec![BandCounts::default(); bands.len()];
        let mut rows = Rows::zeros(bands.len());
        for (panel, ranges) in panels.zip(ranges.chunks_mut(LANES)) {
            for (bands, rows) in bands.chunks(LANES).zip(rows.chunks_mut(LANES)) {
                read_bands(cube, bands, panel_range(panel, cube.samples()), rows);
            }
            rows.iter_mut().for_each(|row| row[ranges.len()..].fill(f64::NAN));
            scan_panel(&rows, &mut counts, ranges);
        }
        counts
    });
    let is_infinite =
        |range: &PixelRange| range.min == -f64::INFINITY || range.max == f64::INFINITY;
    if let Some(sample) = ranges.iter().position(is_infinite) {
        let spectrum = cube.columns(&[sample]);
        let feature = bands.iter().copied().find(|&band| spectrum[band].is_infinite()).unwrap_or(0);
        return Err(Error::Infinite { what: "the data", feature, sample });
    }
    let sum_parts = |band: usize| BandCounts {
        observed: parts.iter().map(|part| part[band].observed).sum(),
        nonzero: parts.iter().map(|part| part[band].nonzero).sum(),
    };
    Ok((0..bands.len()).map(sum_parts).collect())
}

fn scan_panel(rows: &[Lanes<f64>], counts: &mut [BandCounts], ranges: &mut [PixelRange]) {
    let mut observed = [0u64; LANES];
    let (mut min, mut max) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    vectorize(
        #[inline(always)]
        || {
            for (row, band) in rows.iter().zip(counts) {
                let mut sums = *band;
                for (lane, &value) in row.iter().enumerate() {
                    observed[lane] += u64::from(!value.is_nan());
                    min[lane] = value.clamp_max(min[lane]);
                    max[lane] = value.clamp_min(max[lane]);
                    sums.observed += usize::from(!value.is_nan());
                    sums.nonzero += usize::from(value.abs() > 0.0);
                }
                *band = sums;
            }
        },
    );
    for (lane, range) in ranges.iter_mut().enumerate() {
        *range = PixelRange { count: observed[lane] as u32, min: min[lane], max: max[lane] };
    }
}
