//! The prior for missing entries.

use nalgebra::DMatrix;
use nmfkit::{Data, Loss, Nmf, Penalty};

use crate::{assert_near, generate_rank_three, generate_uniform, list_losses, reconstruct};

/// `complete` with about this fraction of its entries missing.
fn with_missing(complete: &DMatrix<f64>, fraction: f64) -> DMatrix<f64> {
    let mask = generate_uniform(complete.nrows(), complete.ncols(), fraction, 77);
    complete.zip_map(&mask, |x, keep| if keep > 0.0 { x } else { f64::NAN })
}

/// The error on the missing entries, over that of each feature's known mean.
fn score_predictions(
    predicted: &DMatrix<f64>,
    complete: &DMatrix<f64>,
    data: &DMatrix<f64>,
) -> f64 {
    let (mut error, mut baseline) = (0.0, 0.0);
    for (i, row) in data.row_iter().enumerate() {
        let known: Vec<f64> = row.iter().copied().filter(|x| !x.is_nan()).collect();
        let mean = known.iter().sum::<f64>() / known.len() as f64;
        for j in (0..row.len()).filter(|&j| row[j].is_nan()) {
            error += (predicted[(i, j)] - complete[(i, j)]).powi(2);
            baseline += (mean - complete[(i, j)]).powi(2);
        }
    }
    (error / baseline).sqrt()
}

#[test]
fn prior_at_excess_rank_matches_the_best_l2_penalty() {
    let complete = generate_rank_three(30, 120, 0.5, 1);
    for (fraction, (loss, nmf)) in
        [0.1, 0.7].into_iter().flat_map(|fraction| list_losses(8).map(move |each| (fraction, each)))
    {
        let data = with_missing(&complete, fraction);
        let score = |nmf: Nmf| {
            score_predictions(
                &reconstruct(&nmf.max_iter(150).fit(&data).unwrap()),
                &complete,
                &data,
            )
        };
        let with_penalty =
            |l2| nmf.clone().prior(false).coefficient_penalty(Penalty { l1: 0.0, l2 });
        let best =
            [0.003, 0.03, 0.1, 0.3].map(|l2| score(with_penalty(l2))).into_iter().reduce(f64::min);
        let actual = score(nmf);
        assert!(
            actual < 1.0 && Some(actual / 1.1) <= best,
            "{loss}, {fraction}: {actual}, {best:?}"
        );
    }
}

#[test]
fn a_feature_in_larger_units_is_not_predicted_from_the_noise_of_the_others() {
    let mut complete = generate_rank_three(20, 300, 0.3, 2);
    for (feature, unit) in [(3, 1000.0), (11, 300.0), (12, 30.0)] {
        complete.row_mut(feature).scale_mut(unit);
    }
    let data = with_missing(&complete, 0.4);
    let score = score_predictions(&reconstruct(&Nmf::new(8).fit(&data).unwrap()), &complete, &data);
    assert!(score < 1.0, "{score}");
}

#[test]
fn exact_data_give_exact_predictions() {
    let complete = generate_rank_three(40, 100, 0.0, 3);
    for (rank, loss) in [(3, Loss::Frobenius), (6, Loss::Frobenius), (3, Loss::Kl), (6, Loss::Kl)] {
        let fit = Nmf::new(rank).loss(loss).fit(with_missing(&complete, 0.4)).unwrap();
        assert_near(&reconstruct(&fit), &complete, 1e-3, (rank, loss));
    }
}

#[test]
fn a_model_of_complete_data_regularizes_only_incomplete_samples() {
    let complete = generate_rank_three(24, 300, 0.5, 4);
    let mut data = with_missing(&complete, 0.6);
    data.set_column(0, &complete.column(0));
    for (loss, nmf) in list_losses(8) {
        let fit = nmf.max_iter(100).fit(&complete).unwrap();
        let coefficients = fit.model.transform(&data).unwrap();
        let predicted = fit.model.inverse_transform(&coefficients).unwrap();
        let score = score_predictions(&predicted, &complete, &data);
        assert!(score < 0.9, "{loss}: {score}");
        assert_near(
            &coefficients.columns(0, 1).into(),
            &fit.coefficients.columns(0, 1).into(),
            1e-4,
            loss,
        );
    }
}

#[test]
fn a_short_fit_has_a_prior_too() {
    let complete = generate_rank_three(20, 200, 0.5, 5);
    let data = with_missing(&complete, 0.6);
    for (loss, max_iter) in [(Loss::Frobenius, 5), (Loss::Kl, 5)] {
        let fit = Nmf::new(8).loss(loss).max_iter(max_iter).fit(&data).unwrap();
        let score = score_predictions(&reconstruct(&fit), &complete, &data);
        assert!(score < 1.0, "{loss}: {score}");
    }
}

#[test]
fn the_scale_of_a_samples_weights_or_values_does_not_change_its_prediction() {
    let (complete, truth) =
        (generate_rank_three(24, 120, 0.1, 6), generate_rank_three(24, 120, 0.0, 6));
    let by_sample = DMatrix::from_fn(24, 120, |_, j| if j % 2 == 0 { 1e4 } else { 1.0 });
    for loss in [Loss::Frobenius, Loss::Kl, "huber".parse().unwrap()] {
        for data in [complete.clone(), with_missing(&complete, 0.3)] {
            let weighted = Data::from(&data).with_weights(Data::from(&by_sample)).unwrap();
            let fit = Nmf::new(3).loss(loss).fit(weighted).unwrap();
            assert_near(&reconstruct(&fit), &truth, 0.05, loss);
            for scale in [1.0, 1e-3] {
                let coefficients = fit.model.transform(&data * scale).unwrap();
                let predicted = fit.model.inverse_transform(&coefficients).unwrap();
                assert_near(&(predicted / scale), &truth, 0.05, (loss, scale));
            }
        }
    }
}

#[test]
fn a_few_exact_samples_are_usually_fitted_exactly() {
    // With six samples at rank three, a weak direction can pass for noise: see
    // docs/methods/prior.md.
    let fit =
        |seed| Nmf::new(3).fit(with_missing(&generate_rank_three(20, 6, 0.0, seed), 0.15)).unwrap();
    let errors: Vec<f64> = (0..20).map(|seed| fit(seed).relative_error).collect();
    assert!(errors.iter().filter(|&&error| error < 0.01).count() >= 16, "{errors:?}");
}
