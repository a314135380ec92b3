//! Tables with outliers of four kinds, and data whose zeros are not outliers.

use nalgebra::DMatrix;
use nmf_core::backend::create_rng;
use nmf_core::nalgebra_sparse::CscMatrix;
use nmf_core::{Problem, Real};
use nmf_robust::Kind;
use rand::RngExt;
use rand_distr::{Distribution, Exp1, Poisson, StandardNormal};

use crate::{TestFit, compute_error};

type Matrix = DMatrix<f64>;

const RANK: usize = 5;
const OUTLIER_FRACTION: f64 = 0.25;
/// Least squares on the inliers alone has an error of about 0.013.
const MAX_ERROR: f64 = 0.03;

#[derive(Clone, Copy, Debug)]
enum Outliers {
    WithinFeatureRange,
    WithinTableRange,
    Zeros,
    FiveTimesRange,
}

const ALL_OUTLIERS: [Outliers; 4] = {
    use Outliers::*;
    [WithinFeatureRange, WithinTableRange, Zeros, FiveTimesRange]
};

fn draw_matrix(
    rows: usize,
    columns: usize,
    distribution: impl Distribution<f64>,
    seed: u64,
) -> Matrix {
    let mut rng = create_rng(seed, rows as u64);
    Matrix::from_fn(rows, columns, |_, _| rng.sample(&distribution))
}

/// A product of exponential factors with a mean of 5, and the same with noise of deviation 0.2.
fn generate_table(seed: u64) -> (Matrix, Matrix) {
    let clean = draw_matrix(60, RANK, Exp1, seed) * draw_matrix(RANK, 400, Exp1, seed);
    let noisy = &clean + 0.2 * draw_matrix(60, 400, StandardNormal, !seed);
    (clean, noisy)
}

fn add_outliers(x: &Matrix, outliers: Outliers, seed: u64) -> Matrix {
    let (mut rng, table_max) = (create_rng(seed, 0), x.max());
    let feature_maxima: Vec<f64> = x.row_iter().map(|row| row.max()).collect();
    x.map_with_location(|feature, _, value| {
        let max = match outliers {
            Outliers::WithinFeatureRange => feature_maxima[feature],
            Outliers::WithinTableRange => table_max,
            Outliers::Zeros => 0.0,
            Outliers::FiveTimesRange => 5.0 * table_max,
        };
        if rng.random_bool(OUTLIER_FRACTION) { max * rng.random::<f64>() } else { value }
    })
}

fn reconstruct<T: Real>(x: &Matrix, rank: usize, kind: Kind) -> Matrix {
    TestFit::<T>::new(x.map(T::from_f64_lossy), rank, kind).reconstruct().map(T::to_f64)
}

#[test]
fn truncated_cauchy_rejects_each_kind_of_outlier_in_fit_and_transform() {
    for (outliers, seed) in ALL_OUTLIERS.into_iter().flat_map(|kind| [(kind, 0), (kind, 1)]) {
        let (clean, noisy) = generate_table(seed);
        let fitted =
            TestFit::new(add_outliers(&noisy, outliers, seed), RANK, Kind::TruncatedCauchy);
        let new_samples = fitted.transform(&add_outliers(&noisy, outliers, seed + 10));
        let errors =
            [fitted.reconstruct(), new_samples].map(|estimate| compute_error(&clean, &estimate));
        assert!(errors.iter().all(|&error| error < MAX_ERROR), "{outliers:?}, {seed}: {errors:?}");
        let fraction = fitted.loss.outlier_fraction().unwrap();
        assert!((fraction - OUTLIER_FRACTION).abs() < 0.03, "{outliers:?}, {seed}: {fraction}");
    }
}

#[test]
fn feature_order_and_precision_do_not_change_the_fit() {
    let (clean, noisy) = generate_table(2);
    let mut order: Vec<usize> = (0..clean.nrows()).collect();
    // Sorting by size makes adjacent features as similar as they can be.
    order.sort_by(|&a, &b| clean.row(a).sum().total_cmp(&clean.row(b).sum()));
    for outliers in ALL_OUTLIERS {
        let x = add_outliers(&noisy, outliers, 2);
        let expected = reconstruct::<f64>(&x, RANK, Kind::TruncatedCauchy).select_rows(&order);
        let permuted = reconstruct::<f32>(&x.select_rows(&order), RANK, Kind::TruncatedCauchy);
        let difference = compute_error(&expected, &permuted);
        assert!(difference < 0.005, "{outliers:?}: {difference}");
    }
}

#[test]
fn outliers_are_rejected_in_features_of_different_units() {
    let (mut clean, mut noisy) = generate_table(3);
    for table in [&mut clean, &mut noisy] {
        for (feature, mut row) in table.row_iter_mut().enumerate() {
            row *= [0.1, 1.0, 10.0][feature % 3];
        }
    }
    for outliers in ALL_OUTLIERS {
        let x = add_outliers(&noisy, outliers, 3);
        let error = compute_error(&clean, &reconstruct::<f32>(&x, RANK, Kind::TruncatedCauchy));
        assert!(error < 0.08, "{outliers:?}: {error}");
    }
}

#[test]
fn cauchy_rejects_dropouts() {
    for seed in 0..3 {
        let (clean, noisy) = generate_table(seed);
        let x = add_outliers(&noisy, Outliers::Zeros, seed);
        let error = compute_error(&clean, &reconstruct::<f64>(&x, RANK, Kind::Cauchy));
        assert!(error < MAX_ERROR, "{seed}: {error}");
    }
}

#[test]
fn a_model_of_clean_data_rejects_outliers_in_new_samples() {
    let (clean, noisy) = generate_table(4);
    for kind in [Kind::Cauchy, Kind::TruncatedCauchy] {
        let fitted = TestFit::new(&noisy, RANK, kind);
        for outliers in ALL_OUTLIERS {
            let error =
                compute_error(&clean, &fitted.transform(&add_outliers(&noisy, outliers, 4)));
            assert!(error < 0.08, "{kind:?}, {outliers:?}: {error}");
        }
    }
}

/// Clean matrices of rank 4, each with a noisy sample in which the zeros are data.
fn generate_data_with_true_zeros() -> [(&'static str, Matrix, Matrix); 4] {
    let mut rng = create_rng(5, 0);
    let product =
        draw_matrix(80, 4, Exp1, 5).map(|value| value * value) * draw_matrix(4, 300, Exp1, 5);
    let rates = 0.5 / product.mean() * &product;
    let counts = rates.map(|rate| rng.sample(Poisson::new(rate).unwrap()));
    let probabilities =
        Matrix::from_fn(80, 300, |i, j| (0.5 + ((i * 7 + j % 4 * 23) % 40) as f64) / 40.0);
    let binary = probabilities.map(|probability| f64::from(rng.random_bool(probability)));
    let gains = (0.1 * draw_matrix(80, 300, StandardNormal, 5)).add_scalar(1.0);
    let [blocks, complement] = [true, false].map(|is_block| {
        Matrix::from_fn(80, 300, |i, j| {
            f64::from((i % 4 == j % 4) == is_block) * ((2 + i % 3) * (2 + j % 5)) as f64
        })
    });
    [
        ("counts", rates, counts),
        ("binary", probabilities, binary),
        ("75% background", blocks.clone(), blocks.component_mul(&gains)),
        ("25% background", complement.clone(), complement.component_mul(&gains)),
    ]
}

#[test]
fn true_zeros_count_as_data() {
    for (name, clean, x) in generate_data_with_true_zeros() {
        let least_squares =
            TestFit::from_problem(Problem::new(&x, 4).unwrap(), Kind::Huber, Some(1e6).into());
        let expected = compute_error(&clean, &least_squares.reconstruct());
        for kind in [Kind::Cauchy, Kind::TruncatedCauchy] {
            let error =
                compute_error(&clean, &TestFit::new(&CscMatrix::from(&x), 4, kind).reconstruct());
            // On binary data the Cauchy weight alone costs 30%. Rejecting the zeros triples the error.
            assert!(error < 1.4 * expected, "{name}, {kind:?}: {error} against {expected}");
        }
    }
}

#[test]
fn dropouts_are_rejected_beside_true_zeros() {
    let [_, _, (_, clean, noisy), _] = generate_data_with_true_zeros();
    let x = add_outliers(&noisy, Outliers::Zeros, 6);
    let error = compute_error(&clean, &reconstruct::<f64>(&x, 4, Kind::TruncatedCauchy));
    // Taking all zeros as data gives an error above the dropout rate of 0.25.
    assert!(error < 0.08, "{error}");
}

#[test]
fn a_nonzero_background_counts_as_data() {
    let product = draw_matrix(64, 12, Exp1, 7) * draw_matrix(12, 300, Exp1, 7);
    let images = product.map(|value| (2.0 * (value / product.mean() - 1.0)).clamp(0.0, 1.0));
    for x in [images.add_scalar(0.1), images.map(|value| 1.0 - value)] {
        let least_squares =
            TestFit::from_problem(Problem::new(&x, 6).unwrap(), Kind::Huber, Some(1e6).into());
        let expected = compute_error(&x, &least_squares.reconstruct());
        let error = compute_error(&x, &reconstruct::<f64>(&x, 6, Kind::TruncatedCauchy));
        assert!(error < 1.1 * expected, "{error} against {expected}");
    }
}
