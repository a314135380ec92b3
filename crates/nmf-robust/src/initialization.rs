//! Corrects factors that are far from most entries, which would then be classified as outliers.

use std::array::from_fn;

use nmf_core::backend::{Basis, LANES, Predictor, Rows, panel_range};
use nmf_core::losses::SubproblemTerms;
use nmf_core::{Data, Factor, Factors, Problem, Real, Result};

use crate::residuals::{ResidualStatistics, Term, sum_by_sample};
use crate::{FittedLoss, Kind, LossParameters};

/// Ratios are counted by the leading bits of their `f32` form: four bins to an octave. A feature
/// that is over 2³² times too small would hold fill values.
const DROPPED_BITS: u32 = 21;
const RATIO_BIN_COUNT: usize = 4 * 32;

type RatioHistogram = [f64; RATIO_BIN_COUNT];

/// The rescaled `factors`, and the statistics of their residuals.
pub(crate) fn rescale_initial_factors<T: Real>(
    problem: &Problem<'_, T>,
    mut factors: Factors<T>,
) -> (Factors<T>, ResidualStatistics) {
    let mut residuals = ResidualStatistics::compute(problem.data(), &factors);
    // A start is as large as the data's mean, which outliers inflate. It is halved while σ is over
    // twice the median entry, where zeros would give 1.48 times, and a halving lowers σ by 10%.
    while residuals.noise_std > 2.0 * residuals.median_entry && !problem.constraints().sum_to_one {
        let mut halved = factors.clone();
        halved.coefficients.scale(&vec![0.5; problem.rank()]);
        let next = ResidualStatistics::compute(problem.data(), &halved);
        if next.noise_std > 0.9 * residuals.noise_std {
            break;
        }
        (factors, residuals) = (halved, next);
    }
    if problem.constraints().fixed == 0 && !problem.statistics().is_mostly_zero() {
        scale_up_small_rows(problem, &mut factors);
        residuals = ResidualStatistics::compute(problem.data(), &factors);
    }
    (factors, residuals)
}

/// Multiplies each row of W by the median of x/p over its feature, if that is at least two.
/// A random start is equally large in all features, whatever their units.
fn scale_up_small_rows<T: Real>(problem: &Problem<'_, T>, factors: &mut Factors<T>) {
    let Factors { components: w, coefficients: h } = factors;
    let data = problem.data().with_dense_iteration().transposed();
    // The histograms of all features may exceed wide data, so only blocks hold them at once.
    let medians = if data.has_blocks() {
        let histograms = data.map_blocks(count_ratios, (&*h, &*w));
        Factor::from_fn(w.len(), 1, |i, _| {
            find_median_ratio(&from_fn(|bin| histograms.get(i, bin)))
        })
    } else {
        map_ratio_histograms(&data, h, w, 1, |histogram, _| find_median_ratio(histogram))
    };
    w.update(|feature, _, value| match medians.get(feature, 0) {
        median @ 2.0.. => value * T::from_f64_lossy(median),
        _ => value,
    });
}

/// The lower edge of the median's bin.
fn find_median_ratio(histogram: &RatioHistogram) -> f64 {
    let mut remaining = 0.5 * histogram.iter().sum::<f64>();
    let bin = histogram.iter().position(|count| {
        remaining -= count;
        remaining <= 0.0
    });
    f32::from_bits(1f32.to_bits() + ((bin.unwrap_or(0) as u32) << DROPPED_BITS)).into()
}

pub(crate) fn count_ratios<T: Real>(
    data: &Data<'_, T>,
    h: &Factor<T>,
    w: &Factor<T>,
) -> Factor<f64> {
    map_ratio_histograms(data, h, w, RATIO_BIN_COUNT, |histogram, bin| histogram[bin])
}

/// `compute(histogram, k)` for each k below `width`, and each feature of the transposed `data`.
fn map_ratio_histograms<T: Real>(
    data: &Data<'_, T>,
    h: &Factor<T>,
    w: &Factor<T>,
    width: usize,
    compute: fn(&RatioHistogram, usize) -> f64,
) -> Factor<f64> {
    let (mut output, mut buffer) = (Factor::zeros(w.len(), width), Rows::default());
    let basis = Basis::new(data, h, &mut buffer);
    let (pass, one) = (data.build_pass(w.rank() + 32), 1f32.to_bits());
    let create_predictor = || Predictor::new(data, &basis);
    output.for_panels(pass, create_predictor, |predictor, panel, rows| {
        let mut histograms = [[0.0; RATIO_BIN_COUNT]; LANES];
        predictor.visit(panel, w.panel(panel), |tile, p, _| {
            tile.for_each(|entry, _, lane| {
                if tile.weights[entry] > T::ZERO && p[entry] > T::ZERO {
                    let ratio = (tile.values[entry] / p[entry]).clamp_min(T::ONE).to_f64() as f32;
                    let bin = (ratio.to_bits() - one) >> DROPPED_BITS;
                    histograms[lane][(bin as usize).min(RATIO_BIN_COUNT - 1)] += 1.0;
                }
            });
        });
        for (lane, histogram) in histograms[..panel_range(panel, w.len()).len()].iter().enumerate()
        {
            rows.iter_mut().enumerate().for_each(|(k, row)| row[lane] = compute(histogram, k));
        }
    });
    output
}

/// Refits, under the Cauchy loss, each row of W with over 80% of its residuals above 5σ, and keeps
/// the result if that count halves. Rejected entries have no gradient, so no step corrects such a row.
pub(crate) fn refit_rejected_features<T: Real>(
    problem: &Problem<'_, T>,
    factors: &mut Factors<T>,
) -> Result<()> {
    let residuals = ResidualStatistics::compute(problem.data(), factors);
    let loss = FittedLoss::new(Kind::Cauchy, LossParameters::default(), residuals);
    let (data, Factors { components, coefficients }) = (problem.data().transposed(), factors);
    let count_above = |rows: &Factor<T>, limit: f64| {
        sum_by_sample(&data, coefficients, rows, &Term::ResidualAbove(limit))
    };
    let [observed, rejected] = [-1.0, loss.cutoff].map(|limit| count_above(components, limit));
    let features: Vec<usize> =
        (0..components.len()).filter(|&i| rejected.get(i, 0) > 0.8 * observed.get(i, 0)).collect();
    if features.is_empty() || problem.constraints().fixed > 0 {
        return Ok(());
    }
    let arguments = (&loss, &features[..], &*coefficients, &coefficients.len());
    let (rows, mut refitted) = (data.map_blocks(solve_features, arguments)?, components.clone());
    for (index, &feature) in features.iter().enumerate() {
        (0..problem.rank()).for_each(|k| refitted.set(feature, k, rows.get(index, k)));
    }
    let remaining = count_above(&refitted, loss.cutoff);
    components.update(|i, k, value| {
        if remaining.get(i, 0) < 0.5 * rejected.get(i, 0) { refitted.get(i, k) } else { value }
    });
    Ok(())
}

/// The rows of W for some `features` of the transposed `data`, times the data's fraction of
/// `sample_count`. The sum over several blocks is the mean of their solutions.
pub(crate) fn solve_features<T: Real>(
    data: &Data<'_, T>,
    loss: &FittedLoss,
    features: &[usize],
    coefficients: &Factor<T>,
    &sample_count: &usize,
) -> Result<Factor<T>> {
    let terms = SubproblemTerms::non_negative(coefficients.rank());
    let mut rows =
        loss.solve_coefficients(&data.select_samples(features)?, coefficients, &terms)?;
    rows.scale(&vec![coefficients.len() as f64 / sample_count as f64; rows.rank()]);
    Ok(rows)
}
