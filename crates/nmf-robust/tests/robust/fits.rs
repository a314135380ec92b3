//! Fits under every robust loss, with their scales estimated.

use std::ops::ControlFlow;

use nalgebra::{DMatrix, dmatrix};
use nmf_core::nalgebra_sparse::CscMatrix;
use nmf_core::{Constraints, Driver, Factors, Penalty, Problem, Progress, Stop, Stopping, start};
use nmf_data::noise::Noise;
use nmf_data::synthetic::LowRank;
use nmf_robust::wnmf::Wnmf;
use nmf_robust::{FittedLoss, Kind, LossParameters, RobustNmf, fit, mask_extreme_values, resume};

use crate::{TestFit, compute_error};

type Matrix = DMatrix<f64>;

const RANK: usize = 3;
const DEVIATION: f64 = 0.01;

/// An exact product whose maximum is one, and the same with a little noise.
fn generate_table() -> (Matrix, Matrix) {
    let product = LowRank::new(70, 90, RANK, 4).data;
    let clean = &product / product.max();
    let noisy = Noise::Gaussian { deviation: DEVIATION }.apply(&clean, 1).unwrap().data;
    (clean, noisy)
}

fn add_impulses(x: &Matrix, fraction: f64) -> Matrix {
    Noise::RandomValued { share: fraction, peak: 1.0 }.apply(x, 2).unwrap().data
}

fn draw_start(problem: &Problem<'_, f64>) -> nmf_core::Result<Factors<f64>> {
    Ok(start::random(problem, 0))
}

#[test]
fn every_loss_rejects_impulses() {
    let (clean, noisy) = generate_table();
    let corrupted = add_impulses(&noisy, 0.15);
    for kind in Kind::ALL {
        let fitted = TestFit::new(&corrupted, RANK, kind);
        let error = compute_error(&clean, &fitted.reconstruct());
        assert!(
            error < if kind == Kind::TruncatedCauchy { 0.015 } else { 0.035 },
            "{kind:?}: {error}"
        );
        assert!(
            (DEVIATION..1.6 * DEVIATION)
                .contains(&(fitted.loss.noise_std() * fitted.problem.data_scale())),
            "{kind:?}"
        );
    }
}

#[test]
fn outlier_fraction_is_estimated() {
    for fraction in [0.0, 0.1, 0.3] {
        let estimate =
            TestFit::new(add_impulses(&generate_table().1, fraction), RANK, Kind::TruncatedCauchy)
                .loss
                .outlier_fraction()
                .unwrap();
        assert!((estimate - fraction).abs() < 0.02, "{estimate} for {fraction}");
    }
}

#[test]
fn extreme_entry_is_rejected_and_scored() {
    let (clean, mut x) = generate_table();
    for (kind, outlier) in
        Kind::ALL.into_iter().flat_map(|kind| [3.0, 1e3, 1e9].map(|outlier| (kind, outlier)))
    {
        x[(5, 40)] = outlier;
        let fitted = TestFit::<f32>::new(x.clone().cast(), RANK, kind);
        let (error, (samples, entries)) =
            (compute_error(&clean, &fitted.reconstruct().cast()), fitted.compute_distrust());
        assert!(error < 0.015, "{kind:?}, {outlier}: {error}");
        assert_eq!(
            (0..90).filter(|&sample| samples[sample] > 0.5).collect::<Vec<_>>(),
            [40],
            "{kind:?}, {outlier}"
        );
        assert!(
            entries[(5, 40)] > 0.9 && entries.mean() < 0.2,
            "{kind:?}, {outlier}: {}",
            entries[(5, 40)]
        );
    }
}

#[test]
fn no_component_fits_an_extreme_sample() {
    let (clean, mut x) = generate_table();
    x.column_mut(7)
        .iter_mut()
        .enumerate()
        .for_each(|(feature, value)| *value = 500.0 * (1 + feature % 3) as f64);
    for kind in Kind::ALL {
        let fitted = TestFit::new(&x, RANK, kind);
        let error =
            compute_error(&clean.clone().remove_column(7), &fitted.reconstruct().remove_column(7));
        assert!(error < 0.015 && fitted.compute_distrust().0[7] > 0.99, "{kind:?}: {error}");
    }
}

#[test]
fn feature_in_large_units_is_not_masked() {
    let mut x = generate_table().1.add_scalar(0.1);
    x.row_mut(3).scale_mut(1e4);
    assert_eq!(
        mask_extreme_values(&(&x).into()).unwrap().compute_statistics().unwrap().first_missing,
        None
    );
}

#[test]
fn a_missing_entry_is_predicted() {
    let x = dmatrix![1.0, 2.0, 3.0; 2.0, f64::NAN, 6.0];
    for kind in Kind::ALL {
        let predicted = TestFit::new(&x, 1, kind).reconstruct()[(1, 1)];
        assert!((predicted - 4.0).abs() < 1e-3, "{kind:?}: {predicted}");
    }
}

#[test]
fn exact_and_degenerate_data_are_fitted_exactly() {
    let cases = [
        (generate_table().0, RANK),
        (Matrix::zeros(4, 6), 2),
        (Matrix::repeat(5, 7, 3.0), 1),
        (dmatrix![1.0, 5.0, 2.0], 2),
        (dmatrix![1.0; 5.0; 2.0], 1),
    ];
    for (kind, (x, rank)) in
        Kind::ALL.into_iter().flat_map(|kind| cases.iter().map(move |case| (kind, case)))
    {
        let fitted = TestFit::new(x, *rank, kind);
        let error = compute_error(x, &fitted.reconstruct());
        assert!(error < 1e-3, "{kind:?}, {:?}: {error}", x.shape());
        assert!(
            FittedLoss::from_parameters(kind, &fitted.loss.to_parameters(), x.nrows())
                == Ok(fitted.loss)
        );
    }
}

#[test]
fn result_is_independent_of_thread_count() {
    let tile = add_impulses(&generate_table().0, 0.1);
    let x = Matrix::from_fn(280, 1080, |i, j| tile[(i % tile.nrows(), j % tile.ncols())]);
    let problem = nmf_core::Problem::new(&x, RANK).unwrap();
    // With under four groups, a sum is the same in any order.
    assert!(problem.data().build_pass(3 * RANK).groups() >= 4);
    for kind in Kind::ALL {
        let fit_with_threads = |thread_count| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
            let mut driver = nmf_core::Driver::new(nmf_core::Stopping::after(14));
            let start =
                |problem: &nmf_core::Problem<'_, f64>| Ok(nmf_core::start::random(problem, 0));
            let fit = pool.install(|| nmf_robust::fit(&problem, kind, None, &start, &mut driver));
            fit.map(|(factors, fitted)| (problem.export(&factors), fitted)).unwrap()
        };
        assert!(fit_with_threads(1) == fit_with_threads(3), "{kind:?}");
    }
}

#[test]
fn result_is_independent_of_units_and_storage() {
    let x = add_impulses(&generate_table().0, 0.1);
    for kind in Kind::ALL {
        let product = TestFit::new(&x, RANK, kind).reconstruct();
        assert!(
            compute_error(&product, &TestFit::new(&CscMatrix::from(&x), RANK, kind).reconstruct())
                < 1e-3,
            "{kind:?}"
        );
        for unit in [1e-12, 1e12] {
            assert!(
                compute_error(
                    &product,
                    &(TestFit::new(&x * unit, RANK, kind).reconstruct() / unit)
                ) < 1e-3,
                "{kind:?}"
            );
        }
    }
}

#[test]
fn mostly_zero_data_keep_their_structure() {
    let blocks = Matrix::from_fn(60, 80, |i, j| {
        if i % 5 == j % 5 { (2 + i % 3) as f64 * (1 + j % 4) as f64 } else { 0.0 }
    });
    let x = blocks.component_mul(
        &Noise::Gaussian { deviation: 0.1 }.apply(&blocks.map(|_| 1.0), 0).unwrap().data,
    );
    for kind in Kind::ALL {
        let error = compute_error(&blocks, &TestFit::new(&x, 5, kind).reconstruct());
        assert!(error < 0.06, "{kind:?}: {error}");
    }
}

#[test]
fn transform_rejects_outliers_per_sample() {
    let (clean, noisy) = generate_table();
    let corrupted = add_impulses(&noisy, 0.2);
    for kind in Kind::ALL {
        let fitted = TestFit::new(&noisy, RANK, kind);
        let all = fitted.transform(&corrupted);
        assert!(compute_error(&clean, &all) < 0.03, "{kind:?}: {}", compute_error(&clean, &all));
        assert_eq!(fitted.transform(&corrupted.columns(37, 9).into()), all.columns(37, 9));
        let scaled_error = compute_error(&clean, &(fitted.transform(&(&noisy * 50.0)) / 50.0));
        assert!(scaled_error < 0.03, "{kind:?}: {scaled_error}");
    }
}

#[test]
fn given_scales_are_kept_and_the_trace_is_the_expected_loss() {
    let x = add_impulses(&generate_table().1, 0.1);
    let problem = Problem::new(&x, RANK).unwrap();
    let (scale, cutoff) = (0.05, 0.1);
    let truncated = |e: f64| 0.5 * scale * scale * (e.abs().min(cutoff) / scale).powi(2).ln_1p();
    let parameters = LossParameters {
        scale: Some(scale / problem.data_scale()),
        cutoff: Some(cutoff / problem.data_scale()),
    };
    for (kind, parameters, formula) in [
        (Kind::TruncatedCauchy, parameters, &truncated as &dyn Fn(f64) -> f64),
        (Kind::L1, LossParameters::default(), &f64::abs),
    ] {
        let mut driver = Driver::new(Stopping::default());
        let (factors, loss) = fit(&problem, kind, parameters, &draw_start, &mut driver).unwrap();
        let (w, h) = problem.export(&factors);
        let expected = (&x - w * h).map(formula).sum();
        let total =
            loss.compute_total(problem.data(), &factors.components, &factors.coefficients).unwrap()
                * problem.data_scale().powf(kind.degree());
        assert_eq!((loss.cutoff(), driver.stop()), (parameters.cutoff, Stop::Converged));
        assert!(
            [total, *driver.trace().last().unwrap()]
                .iter()
                .all(|value| (value / expected - 1.0).abs() < 0.02),
            "{kind:?}"
        );
    }
}

#[test]
fn converged_fit_is_a_fixed_point_of_resume() {
    let x = add_impulses(&generate_table().1, 0.1);
    for kind in Kind::ALL {
        let (fitted, mut driver) = (TestFit::new(&x, RANK, kind), Driver::new(Stopping::default()));
        let factors =
            resume(&fitted.problem, &fitted.loss, fitted.factors.clone(), &mut driver).unwrap();
        let (w, h) = fitted.problem.export(&factors);
        assert!(
            compute_error(&fitted.reconstruct(), &(w * h)) < 2e-3 && driver.trace().len() < 30,
            "{kind:?}"
        );
    }
}

#[test]
fn builder_recovers_the_clean_data_and_scores_outliers() {
    let (clean, mut x) = generate_table();
    x[(5, 40)] = 5.0;
    for estimator in [RobustNmf::new(RANK).seed(1), Wnmf::default().with_rank(RANK)] {
        let fit = estimator.fit(x.columns(0, 80)).unwrap();
        let error =
            compute_error(&clean.columns(0, 80).into(), &(fit.components * fit.coefficients));
        assert!(error < 0.015 && fit.stop == Stop::Converged, "{estimator:?}: {error}");
        assert!(fit.entry_distrust[(5, 40)] > 0.99, "{estimator:?}");
        assert_eq!((0..80).filter(|&sample| fit.distrust[sample] > 0.5).collect::<Vec<_>>(), [40]);
    }
}

#[test]
fn relative_penalty_shrinks_the_fit_without_collapsing_it() {
    let (clean, noisy) = generate_table();
    let coefficients = Penalty { l1: 0.05, l2: 0.0 };
    let constraints = Constraints { coefficients, ..Constraints::default() };
    let problem = Problem::new(&noisy, RANK).unwrap().with_constraints(constraints).unwrap();
    for kind in Kind::ALL {
        let mut driver = Driver::new(Stopping { max_iter: 300, ..Stopping::default() });
        let (factors, _) = fit(&problem, kind, None, &draw_start, &mut driver).unwrap();
        let (w, h) = problem.export(&factors);
        let ratio = (w * h).norm() / clean.norm();
        assert!((0.93..0.97).contains(&ratio), "{kind:?}: {ratio}");
    }
}

#[test]
fn limits_and_interruptions_are_reported() {
    let problem = Problem::new(generate_table().1, RANK).unwrap();
    for kind in Kind::ALL {
        let mut driver = Driver::new(Stopping { max_iter: 9, ..Stopping::default() });
        fit(&problem, kind, None, &draw_start, &mut driver).unwrap();
        assert_eq!((driver.stop(), driver.trace().len()), (Stop::IterationLimit, 9));

        let mut cancel = |progress: Progress| {
            if progress.iteration == 8 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let mut driver = Driver::new(Stopping::default()).observed_by(&mut cancel);
        fit(&problem, kind, None, &draw_start, &mut driver).unwrap();
        assert_eq!((driver.stop(), driver.trace().len()), (Stop::Interrupted, 8));
    }
}

#[test]
fn invalid_scales_and_corrupt_parameters_are_errors() {
    let fitted = TestFit::new(generate_table().1, RANK, Kind::TruncatedCauchy);
    let get_error_message = |kind, parameters: LossParameters| {
        fit(&fitted.problem, kind, parameters, &draw_start, &mut Driver::new(Stopping::default()))
            .unwrap_err()
            .to_string()
    };
    assert!(get_error_message(Kind::Huber, Some(-2.0).into()).contains("scale is -2"));
    assert!(
        get_error_message(Kind::Huber, LossParameters { scale: None, cutoff: Some(1.0) })
            .contains("cutoff is 1")
    );

    let parameters = fitted.loss.to_parameters();
    assert!(FittedLoss::from_parameters(Kind::Huber, &parameters, 70).is_err());
    assert!(FittedLoss::from_parameters(Kind::TruncatedCauchy, &parameters, 71).is_err());
    for index in 0..parameters.len() {
        let mut corrupted = parameters.clone();
        corrupted[index] = f64::NAN;
        assert!(
            FittedLoss::from_parameters(Kind::TruncatedCauchy, &corrupted, 70).is_err(),
            "{index}"
        );
    }
}
