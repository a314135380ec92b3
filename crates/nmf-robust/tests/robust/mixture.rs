//! The parts of the truncated Cauchy loss whose scales are all estimated.

use nalgebra::DMatrix;
use nmf_core::{Driver, Problem, Stopping};
use nmf_data::noise::Noise;
use nmf_data::synthetic::LowRank;
use nmf_robust::{Kind, LossParameters, fit};

use crate::{TestFit, compute_error};

type Matrix = DMatrix<f64>;

fn add_gaussian(x: &Matrix, deviation: f64) -> Matrix {
    Noise::Gaussian { deviation }.apply(x, 1).unwrap().data
}

fn reconstruct(x: &Matrix, rank: usize) -> Matrix {
    TestFit::new(x, rank, Kind::TruncatedCauchy).reconstruct()
}

#[test]
fn no_component_fits_an_occlusion() {
    let product = LowRank::new(144, 200, 6, 0).data;
    let clean = product.map(|value| 0.3 + 0.5 * value / product.max());
    let block = Noise::Block { side: 5, width: 12, value: 1.0 };
    let occluded = block.apply(&add_gaussian(&clean, 0.08), 0).unwrap().data;
    let error = compute_error(&clean, &reconstruct(&occluded, 12));
    assert!(error < 0.15, "{error}");
}

/// 64 features of rank 3 plus detail that is correlated along them, and the same with impulses.
fn generate_correlated_table() -> (Matrix, Matrix) {
    let product = LowRank::new(64, 200, 3, 0).data;
    let (white, max) = (add_gaussian(&Matrix::zeros(68, 200), 0.04), product.max());
    let clean = product.map_with_location(|i, j, value| {
        0.2 + 0.6 * value / max + white.view((i, j), (4, 1)).sum()
    });
    let noisy = Noise::RandomValued { share: 0.25, peak: 1.0 }.apply(&clean, 0).unwrap().data;
    (clean, noisy)
}

/// WH from a fit that starts at `w` and `h`, and from a transform of the same data.
fn reconstruct_from_start(x: &Matrix, w: &Matrix, h: &Matrix) -> [Matrix; 2] {
    let (problem, mut driver) = (Problem::new(x, 3).unwrap(), Driver::new(Stopping::after(80)));
    let start = |problem: &Problem<f64>| problem.import(w, h);
    let (factors, loss) = fit(&problem, Kind::TruncatedCauchy, None, &start, &mut driver).unwrap();
    let fitted = TestFit { problem, factors, loss };
    [fitted.reconstruct(), fitted.transform(x)]
}

#[test]
fn fit_is_equivariant_under_sample_permutations_and_feature_shifts() {
    let (x, LowRank { w, h, .. }) = (generate_correlated_table().1, LowRank::new(64, 200, 3, 1));
    // Missing features before the others, in place of after them, move every tile border by five.
    let [(x, w), (shifted_x, shifted_w)] = [64, 0]
        .map(|row| (x.clone().insert_rows(row, 5, f64::NAN), w.clone().insert_rows(row, 5, 0.0)));
    let permutation: Vec<usize> = (0..200).map(|sample| sample * 37 % 200).collect();
    let original = reconstruct_from_start(&x, &w, &h);
    let (permuted_x, permuted_h) =
        (shifted_x.select_columns(&permutation), h.select_columns(&permutation));
    let moved = reconstruct_from_start(&permuted_x, &shifted_w, &permuted_h);
    for (original, moved) in original.iter().zip(moved) {
        let expected = original.rows(0, 64).select_columns(&permutation);
        let difference = compute_error(&expected, &moved.rows(5, 64).into());
        assert!(difference < 1e-8, "{difference}");
    }
}

#[test]
fn fitted_loss_reports_whether_it_is_a_mixture() {
    let x = generate_correlated_table().1;
    for (sample_count, is_mixture) in [(200, true), (8, false)] {
        let loss = TestFit::new(x.columns(0, sample_count), 3, Kind::TruncatedCauchy).loss;
        assert_eq!(
            (loss.outlier_fraction().is_some(), loss.cutoff().is_none()),
            (is_mixture, is_mixture)
        );
    }
}

#[test]
fn neighbor_regression_lowers_the_error_on_correlated_residuals() {
    let (clean, noisy) = generate_correlated_table();
    let features = clean.nrows();
    let permutation: Vec<usize> = (0..features).map(|i| i * 11 % features).collect();
    let in_order = compute_error(&clean, &reconstruct(&noisy, 4));
    let shuffled = compute_error(
        &clean.select_rows(&permutation),
        &reconstruct(&noisy.select_rows(&permutation), 4),
    );
    assert!(in_order < 0.99 * shuffled, "{in_order} against {shuffled}");
}

#[test]
fn feature_with_a_poor_start_is_recovered() {
    let LowRank { data, mut w, h } = LowRank::new(60, 300, 2, 0);
    let noisy = Noise::RandomValued { share: 0.4, peak: data.max() }
        .apply(&add_gaussian(&data, 0.002), 0)
        .unwrap()
        .data;
    w.row_mut(9).add_scalar_mut(0.8);
    let (problem, mut driver) =
        (Problem::new(&noisy, 2).unwrap(), Driver::new(Stopping::default()));
    let (factors, _) =
        fit(&problem, Kind::TruncatedCauchy, None, &|problem| problem.import(&w, &h), &mut driver)
            .unwrap();
    let (w, h) = problem.export(&factors);
    let error = compute_error(&data, &(w * h));
    assert!(error < 0.01, "{error}");
}

#[test]
fn poorly_fitted_background_is_not_rejected() {
    let intensities = LowRank::new(64, 300, 12, 2).data;
    let x = intensities.map(|value| (4.0 * (value / intensities.mean() - 1.0)).clamp(0.0, 1.0));
    let [robust, least_squares] = [LossParameters::default(), Some(1e6).into()].map(|parameters| {
        let kind = if parameters.scale.is_some() { Kind::Huber } else { Kind::TruncatedCauchy };
        compute_error(
            &x,
            &TestFit::from_problem(Problem::new(&x, 6).unwrap(), kind, parameters).reconstruct(),
        )
    });
    assert!(robust < 1.05 * least_squares, "{robust} against {least_squares}");
}
