//! Edge cases of the input, and the expected result for each.

use std::assert_matches;
use std::ops::ControlFlow;

use nalgebra::DMatrix;
use nalgebra_sparse::{CooMatrix, CscMatrix};
use nmfkit::{Absent, Data, Error, Loss, Nmf, Note, Penalty, Progress, Start, Stop};

use crate::{
    assert_near, generate_rank_three, generate_uniform, list_losses, list_losses_allowing_zeros,
    reconstruct,
};

/// Samples of two features, one after another.
fn from_pairs(values: &[f64]) -> DMatrix<f64> {
    DMatrix::from_column_slice(2, values.len() / 2, values)
}

#[test]
fn the_units_of_the_data_only_scale_the_fit() {
    let x = generate_rank_three(25, 40, 0.1, 0);
    for (loss, nmf) in list_losses(3) {
        let baseline = nmf.fit(&x).unwrap();
        for unit in [1e-200, 1e-12, 255.0, 1e12] {
            let scaled = nmf.fit(&x * unit).unwrap();
            assert_near(
                &(reconstruct(&scaled) / unit),
                &reconstruct(&baseline),
                1e-3,
                (loss, unit),
            );
            assert!(
                (scaled.relative_error - baseline.relative_error).abs() < 1e-4,
                "{loss}, {unit}"
            );
        }
        assert_near(
            &(reconstruct(&nmf.fit((&x * 1e20).cast::<f32>()).unwrap()) / 1e20),
            &reconstruct(&baseline),
            1e-2,
            loss,
        );
    }
}

#[test]
fn nan_is_missing_and_is_predicted() {
    for (loss, nmf) in list_losses(1) {
        let fit = nmf.fit(from_pairs(&[1.0, 2.0, 2.0, f64::NAN, 3.0, 6.0])).unwrap();
        assert_near(&reconstruct(&fit), &from_pairs(&[1.0, 2.0, 2.0, 4.0, 3.0, 6.0]), 1e-3, loss);
        let new = fit.model.transform(from_pairs(&[f64::NAN, 10.0])).unwrap();
        assert_near(
            &fit.model.inverse_transform(&new).unwrap(),
            &from_pairs(&[5.0, 10.0]),
            1e-3,
            loss,
        );
    }
}

#[test]
fn a_value_of_weight_zero_has_no_effect_and_weights_of_one_change_nothing() {
    let (x, mut weights) = (generate_rank_three(20, 30, 0.1, 1), DMatrix::repeat(20, 30, 1.0));
    for (loss, nmf) in list_losses(3) {
        let fit = |x: &DMatrix<f64>, weights: &DMatrix<f64>| {
            reconstruct(&nmf.fit(Data::from(x).with_weights(Data::from(weights)).unwrap()).unwrap())
        };
        weights[(4, 7)] = 1.0;
        assert_eq!(fit(&x, &weights), reconstruct(&nmf.fit(&x).unwrap()), "{loss}");
        let mut corrupted = x.clone();
        (weights[(4, 7)], corrupted[(4, 7)]) = (0.0, -1e30);
        assert_eq!(fit(&corrupted, &weights), fit(&x, &weights), "{loss}");
    }
}

#[test]
fn absent_entries_are_zero_unless_declared_unknown() {
    let x = from_pairs(&[1.0, 2.0, 2.0, 0.0, 3.0, 6.0]);
    let (stored, nmf) = (CscMatrix::from(&x), Nmf::new(1));
    assert_near(
        &reconstruct(&nmf.fit(&stored).unwrap()),
        &reconstruct(&nmf.fit(&x).unwrap()),
        1e-6,
        "zero",
    );
    assert!(
        (reconstruct(&nmf.fit(Data::from(&stored).with_absent(Absent::Unknown)).unwrap())[(1, 1)]
            - 4.0)
            .abs()
            < 1e-3
    );
}

#[test]
fn sparse_data_are_never_made_dense() {
    // A dense copy would take 320 GB.
    let mut diagonal = CooMatrix::new(200_000, 200_000);
    (0..300).for_each(|i| diagonal.push(i * 600, i * 500, 1.0 + i as f64));
    let stored = CscMatrix::from(&diagonal);
    for loss in [Loss::Frobenius, Loss::Kl] {
        assert!(Nmf::new(2).loss(loss).max_iter(3).fit(&stored).unwrap().loss.is_finite());
    }
}

#[test]
fn empty_rows_and_columns_get_zeros_or_the_mean_and_a_note() {
    for missing_value in [0.0, f64::NAN] {
        let mut x = generate_rank_three(20, 30, 0.05, 2);
        x.row_mut(3).fill(missing_value);
        x.column_mut(8).fill(missing_value);
        for (loss, nmf) in list_losses_allowing_zeros(3) {
            let fit = nmf.fit(&x).unwrap();
            assert_eq!(fit.model.components::<f64>().row(3).max(), 0.0, "{loss}, {missing_value}");
            let expected = fit.coefficients.column_mean() * f64::from(missing_value.is_nan());
            let error = (fit.coefficients.column(8) - &expected).norm();
            assert!(error <= 0.1 * expected.norm(), "{loss}, {missing_value}: {error}");
            assert!(
                fit.notes.contains(&Note::EmptyFeatures(vec![3]))
                    && fit.notes.contains(&Note::EmptySamples(vec![8]))
            );
            assert!(fit.loss.is_finite() && fit.relative_error < 0.1, "{loss}, {missing_value}");
        }
        for (loss, nmf) in list_losses_allowing_zeros(2) {
            assert_eq!(
                reconstruct(&nmf.fit(DMatrix::repeat(3, 4, missing_value)).unwrap()),
                DMatrix::zeros(3, 4),
                "{loss}, {missing_value}"
            );
        }
    }
}

#[test]
fn a_fit_that_converges_early_still_estimates_its_prior() {
    for seed in 0..30 {
        let mut x = generate_rank_three(20, 30, 0.05, seed);
        x.column_mut(8).fill(f64::NAN);
        let coefficients = Nmf::new(3).fit(&x).unwrap().coefficients;
        let mean = coefficients.column_mean();
        assert!((coefficients.column(8) - &mean).norm() <= 0.1 * mean.norm(), "{seed}");
    }
}

#[test]
fn negative_entries_are_kept_by_every_loss_but_the_divergences() {
    let x = from_pairs(&[1.0, -0.01, 2.0, 0.01]);
    for (loss, nmf) in list_losses(1) {
        match (loss, nmf.fit(&x)) {
            (Loss::Kl | Loss::Beta(_), result) => assert!(
                matches!(result, Err(Error::Negative { feature: 1, sample: 0, value, .. }) if (value + 0.01).abs() < 1e-12)
            ),
            (_, result) => {
                let fit = result.unwrap();
                assert!(
                    (fit.relative_error - (reconstruct(&fit) - &x).norm() / x.norm()).abs() < 1e-9,
                    "{loss}"
                );
            }
        }
    }
    let notes = Nmf::new(1).fit(generate_uniform(9, 9, 0.0, 0).add_scalar(-0.8)).unwrap().notes;
    assert!(notes.iter().any(|note| matches!(note, Note::MostlyNegative(_))));
}

#[test]
fn infinity_no_data_and_rank_zero_are_typed_errors() {
    for (_, nmf) in list_losses(1) {
        assert_matches!(
            nmf.fit(from_pairs(&[1.0, 2.0, f64::INFINITY, 1.0])),
            Err(Error::Infinite { feature: 0, sample: 1, .. })
        );
        assert_matches!(nmf.fit(from_pairs(&[])), Err(Error::Empty { features: 2, samples: 0 }));
    }
    assert_matches!(Nmf::new(0).fit(from_pairs(&[1.0, 2.0])), Err(Error::ZeroRank));
    assert_matches!(
        Nmf::new(1).tol(-1.0).fit(from_pairs(&[1.0, 2.0])),
        Err(Error::Parameter { name: "tol", .. })
    );
}

#[test]
fn excess_rank_gives_finite_factors_and_reports_unused_components() {
    for (x, rank, unused) in
        [(generate_rank_three(20, 30, 0.0, 3), 6, 3), (generate_uniform(4, 9, 0.0, 3), 7, 3)]
    {
        assert!(
            Nmf::new(rank).fit(&x).unwrap().notes.contains(&Note::UnusedComponents(unused)),
            "{rank}"
        );
        for (loss, nmf) in list_losses(rank) {
            assert_near(
                &reconstruct(&nmf.fit(x.clone().cast::<f32>()).unwrap()),
                &x,
                0.1,
                (loss, rank),
            );
        }
    }
}

#[test]
fn duplicates_one_sample_and_one_feature_are_fitted_exactly() {
    let sample = generate_uniform(9, 1, 0.0, 4);
    let many = generate_uniform(60, 1, 0.0, 4).select_columns(&[0; 40]);
    for x in [
        many,
        sample.select_columns(&[0; 5]),
        sample.transpose(),
        sample,
        DMatrix::repeat(1, 1, 7.0),
    ] {
        for (loss, nmf) in list_losses(1) {
            assert_near(&reconstruct(&nmf.fit(&x).unwrap()), &x, 1e-3, (loss, x.shape()));
        }
    }
}

#[test]
fn a_single_precision_model_transforms_doubles_and_integers() {
    let x = generate_rank_three(20, 30, 0.1, 5).map(|value| (100.0 * value).round());
    let (fit, integers) =
        (Nmf::new(3).fit(x.clone().cast::<f32>()).unwrap(), x.map(|value| value as u16));
    assert_near(&fit.model.transform(&x).unwrap(), &fit.coefficients.clone().cast(), 1e-5, "f64");
    assert_eq!(
        fit.model
            .transform(Data::<f32>::from_strided(integers.as_slice(), (20, 30), (1, 20)).unwrap())
            .unwrap(),
        fit.coefficients
    );
    assert_matches!(
        fit.model.transform(x.transpose()),
        Err(Error::Length { expected: 20, found: 30, .. })
    );
}

#[test]
fn an_exact_fit_has_an_error_near_zero() {
    let x = generate_uniform(30, 2, 0.5, 6) * generate_uniform(2, 40, 0.5, 6);
    let stored = CscMatrix::from(&x);
    for data in [Data::from(&x), Data::from(&stored)] {
        for (loss, nmf) in list_losses_allowing_zeros(2) {
            let errors = [
                nmf.fit(&data).unwrap().relative_error,
                nmf.fit(data.cast::<f32>()).unwrap().relative_error,
            ];
            assert!(
                errors
                    .iter()
                    .all(|&error| error < if loss == Loss::Frobenius { 1e-4 } else { 1e-2 }),
                "{loss}: {errors:?}"
            );
        }
    }
}

#[test]
fn zero_initial_factors_are_reinitialized() {
    let x = generate_rank_three(20, 30, 0.0, 7);
    for (loss, nmf) in list_losses(3) {
        assert_near(
            &reconstruct(
                &nmf.given(DMatrix::<f64>::zeros(20, 3), Some(DMatrix::zeros(3, 30)))
                    .fit(&x)
                    .unwrap(),
            ),
            &x,
            0.05,
            loss,
        );
    }
}

#[test]
fn a_saved_model_continues_from_where_it_stopped() {
    let x = generate_uniform(30, 50, 0.0, 8);
    for loss in [Loss::Frobenius, Loss::Kl, "huber".parse().unwrap()] {
        let first = Nmf::new(6).loss(loss).max_iter(10).fit(&x).unwrap();
        let second = Nmf::new(1).resume(&first.model).max_iter(10).fit(&x).unwrap();
        assert!(
            second.trace[0] <= first.loss * 1.001 && second.loss < first.loss,
            "{loss}: {} then {:?}",
            first.loss,
            second.trace
        );
    }
}

#[test]
fn invalid_settings_are_reported_by_identifier() {
    let (nmf, data) = (Nmf::new(1), from_pairs(&[1.0, 2.0]));
    for (nmf, expected) in [
        (nmf.clone().restarts(0), "restarts"),
        (nmf.clone().scale(1.0), "scale"),
        (nmf.clone().loss("cauchy".parse().unwrap()).cutoff(0.0), "cutoff"),
        (nmf.clone().component_penalty(Penalty { l1: 0.0, l2: -1.0 }), "component_penalty.l2"),
        (nmf.fixed(DMatrix::<f64>::identity(2, 2)), "fixed"),
    ] {
        assert_matches!(nmf.fit(&data), Err(Error::Parameter { name, .. }) if name == expected);
    }
    assert_eq!("SPA".parse(), Ok(Start::Spa));
    assert_matches!("svd".parse::<Start>(), Err(Error::Parameter { name: "start", .. }));
}

#[test]
fn components_can_be_views() {
    let x = generate_rank_three(20, 30, 0.1, 0);
    let fit = Nmf::new(3).given(x.columns(0, 3), None).fixed(x.columns(5, 1)).fit(&x).unwrap();
    assert_eq!(fit.model.components::<f64>().column(0), x.column(5));
}

#[test]
fn weight_shape_mismatch_reports_both_shapes() {
    let error = Data::from(generate_uniform(3, 4, 0.0, 0))
        .with_weights(Data::from(generate_uniform(4, 3, 0.0, 0)))
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "the weights: expected 4 samples × 3 features, found 3 samples × 4 features"
    );
}

#[test]
fn iteration_limit_is_not_reported_as_convergence() {
    for (loss, nmf) in list_losses(5) {
        let fit = nmf.max_iter(3).fit(generate_uniform(20, 30, 0.0, 9)).unwrap();
        assert_eq!((fit.stop, fit.iterations), (Stop::IterationLimit, 3), "{loss}");
        assert!(fit.notes.contains(&Note::IterationLimit(3)));
    }
}

#[test]
fn a_cancelled_fit_keeps_its_best_factors() {
    let mut stop_at_twenty = |progress: Progress| {
        if progress.iteration < 20 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let fit = Nmf::new(8)
        .restarts(5)
        .fit_observed(generate_uniform(40, 60, 0.0, 10), &mut stop_at_twenty)
        .unwrap();
    assert_eq!((fit.stop, fit.iterations), (Stop::Interrupted, 20));
    assert!(
        fit.trace.iter().all(|&loss| fit.loss <= loss) && fit.notes.contains(&Note::Interrupted)
    );
}

#[test]
fn robust_losses_ignore_and_flag_an_extreme_value() {
    let clean = generate_rank_three(30, 50, 0.02, 11);
    let mut x = clean.clone();
    x[(12, 34)] = 1e9;
    for (loss, nmf) in list_losses(3).filter(|(loss, _)| loss.is_robust()) {
        let fit = nmf.fit(&x).unwrap();
        assert_near(&reconstruct(&fit), &clean, 0.03, loss);
        assert_eq!(
            fit.model.entry_distrust(&x, &fit.coefficients, 32..40).unwrap().iamax_full(),
            (12, 2),
            "{loss}"
        );
        assert_eq!(nalgebra::DVector::from_vec(fit.distrust.unwrap()).imax(), 34, "{loss}");
    }
}

#[test]
fn rounding_does_not_keep_a_single_precision_fit_from_converging() {
    for (seed, loss) in (0..4).flat_map(|seed| [(seed, Loss::Frobenius), (seed, Loss::Kl)]) {
        let fit = Nmf::new(3)
            .loss(loss)
            .fit(generate_rank_three(17, 60, 0.035, seed).cast::<f32>())
            .unwrap();
        assert!(
            fit.stop == Stop::Converged && fit.relative_error < 0.025,
            "{loss}, {seed}: {}",
            fit.relative_error
        );
    }
}

#[test]
fn a_dense_array_with_few_entries_is_fitted_as_its_sparse_form() {
    let x = generate_uniform(60, 200, 0.9, 1);
    let (stored, incomplete) =
        (CscMatrix::from(&x), x.map(|value| if value == 0.0 { f64::NAN } else { value }));
    for loss in [Loss::Frobenius, Loss::Kl] {
        for (dense, absent) in [(&x, Absent::Zero), (&incomplete, Absent::Unknown)] {
            let nmf = Nmf::new(3).loss(loss).max_iter(30);
            let (fit, expected) =
                (nmf.fit(dense).unwrap(), nmf.clone().absent(absent).fit(&stored));
            assert_eq!(fit.coefficients, expected.unwrap().coefficients, "{loss}, {absent:?}");
            assert_eq!(fit.coefficients, fit.model.transform(dense).unwrap());
            // The copy's meaning of an absent entry is not the model's.
            assert_eq!(fit.model.transform(&stored).unwrap(), fit.model.transform(&x).unwrap());
        }
    }
}
