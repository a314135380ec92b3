//! Masks extreme values before there is a fit to compare them with.
//!
//! The test is a gap in the samples' largest magnitudes. A heavy tail has no such gap, and a
//! feature in large units raises every sample's maximum alike, so neither is masked.

use nmf_core::backend::TileReader;
use nmf_core::{Data, Factor, Real, Result};

/// The least ratio between consecutive maxima that is a gap. Under a Pareto tail of index 2, the
/// two largest maxima are this far apart with probability 1%.
const MIN_GAP_RATIO: f64 = 10.0;
/// At most one sample in this many, and always at least one, may hold extreme values.
const SAMPLES_PER_EXTREME: usize = 20;
const MIN_SAMPLE_COUNT: usize = 5;
/// The most distinct magnitudes of fill values with no gap between them.
const MAX_FILL_VALUES: usize = 3;
/// Above this multiple of the mean entry, an entry's loss rounds away the rest of its sample's.
const FILL_VALUE_THRESHOLD: f64 = 1e12;
/// Keeps rounding from masking the largest regular entry.
const THRESHOLD_MARGIN: f64 = 1.01;

/// `data` with their fill values, and the entries far above nearly every sample's, as missing.
///
/// Such an entry would set the problem's scale, dominate the start, and take a component even
/// under a robust loss. [`fit`](crate::fit) masks them by itself.
pub fn mask_extreme_values<'a, T: Real>(data: &Data<'a, T>) -> Result<Data<'a, T>> {
    Ok(find_mask_threshold(data)?.map_or_else(|| data.clone(), |limit| data.mask_above(limit)))
}

/// `data` with their fill values as missing, where the training data had this `mean` magnitude.
pub fn mask_fill_values<'a, T: Real>(data: &Data<'a, T>, mean: f64) -> Result<Data<'a, T>> {
    let threshold = FILL_VALUE_THRESHOLD * mean;
    let has_fill_values = data.compute_statistics()?.max_abs > threshold;
    Ok(if has_fill_values { data.mask_above(threshold) } else { data.clone() })
}

/// The magnitude above which entries are extreme, if any are.
pub(crate) fn find_mask_threshold<T: Real>(data: &Data<'_, T>) -> Result<Option<f64>> {
    match find_fill_threshold(data)? {
        Some(threshold) => {
            Ok(find_mask_threshold(&data.mask_above(threshold))?.or(Some(threshold)))
        }
        None => Ok(find_gap_threshold(&data.cast())),
    }
}

/// A magnitude between the fill values and the rest. Fill values are the few largest magnitudes,
/// so far above all others that `f32` rounds those away, and may be in any number of samples.
fn find_fill_threshold<T: Real>(data: &Data<'_, T>) -> Result<Option<f64>> {
    let (mut statistics, epsilon) = (data.compute_statistics()?, f64::from(f32::EPSILON));
    let nonzero_count = statistics.nonzero_count();
    for _ in 0..MAX_FILL_VALUES {
        if statistics.min_abs_nonzero > epsilon * statistics.max_abs {
            break;
        }
        // The margin allows for a fill value that was stored in two precisions.
        let next = data.mask_above(0.999 * statistics.max_abs).compute_statistics()?;
        if 2 * next.nonzero_count() < nonzero_count {
            break;
        }
        if next.max_abs < epsilon * statistics.max_abs {
            return Ok(Some(THRESHOLD_MARGIN * next.max_abs));
        }
        statistics = next;
    }
    Ok(None)
}

/// The largest magnitude in each sample that is not all zeros.
pub(crate) fn list_sample_maxima(data: &Data<'_, f64>) -> Vec<f64> {
    let mut maxima = Factor::<f64>::zeros(data.samples(), 1);
    let create_reader = || TileReader::new(data);
    maxima.for_panels(data.build_pass(8), create_reader, |reader, panel, rows| {
        reader.visit(panel, |tile| {
            tile.for_each(|entry, _, lane| {
                rows[0][lane] = tile.values[entry].abs().clamp_min(rows[0][lane]);
            });
        });
    });
    let mut maxima = maxima.rows().as_flattened().to_vec();
    maxima.retain(|&maximum| maximum > 0.0);
    maxima
}

fn find_gap_threshold(data: &Data<'_, f64>) -> Option<f64> {
    let mut maxima = data.map_blocks(list_sample_maxima, ());
    if maxima.len() < MIN_SAMPLE_COUNT {
        return None;
    }
    maxima.sort_unstable_by(|a, b| b.total_cmp(a));
    let candidates = &maxima[..=(maxima.len() / SAMPLES_PER_EXTREME).max(1)];
    let gap = candidates.windows(2).rfind(|pair| pair[0] > MIN_GAP_RATIO * pair[1]);
    gap.map(|pair| THRESHOLD_MARGIN * pair[1])
}
