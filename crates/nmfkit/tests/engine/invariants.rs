//! Properties that hold for every loss and setting.

use std::ops::ControlFlow;

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmf_data::strategies::create_seeded_config;
use nmfkit::{
    Absent, Data, Error, Event, Loss, Model, Monitor, Nmf, Penalty, PenaltyScale, Robust, Start,
    Stop,
};
use proptest::prelude::*;
use rand::seq::SliceRandom;

use crate::{
    assert_near, generate_rank_three, generate_uniform, list_losses, list_losses_allowing_zeros,
    reconstruct,
};

const SCALE: f64 = 0.7;
const CUTOFF: f64 = 1.5;

fn select_any_loss() -> impl Strategy<Value = Loss> {
    let betas = [-0.5, 0.5, 1.5, 3.0].map(Loss::Beta);
    prop::sample::select(Loss::named().map(|(_, loss)| loss).chain(betas).collect::<Vec<_>>())
}

/// The formulas of docs/fit.md and docs/robust.md.
fn compute_entry_loss(loss: Loss, x: f64, p: f64) -> f64 {
    let e = (x - p).abs();
    let huber = if e < SCALE { 0.5 * e * e } else { SCALE * (e - 0.5 * SCALE) };
    let cauchy = |e: f64| 0.5 * SCALE * SCALE * (e / SCALE).powi(2).ln_1p();
    match loss {
        Loss::Frobenius => 0.5 * e * e,
        Loss::Kl => x * (x / p).ln() - x + p,
        Loss::Beta(0.0) => x / p - (x / p).ln() - 1.0,
        Loss::Beta(b) => {
            (x.powf(b) + (b - 1.0) * p.powf(b) - b * x * p.powf(b - 1.0)) / (b * (b - 1.0))
        }
        Loss::Robust(Robust::L1) => huber / SCALE,
        Loss::Robust(Robust::Huber) => huber,
        Loss::Robust(Robust::Hypersurface) => SCALE * (e.hypot(SCALE) - SCALE),
        Loss::Robust(Robust::Cauchy) => cauchy(e),
        Loss::Robust(Robust::TruncatedCauchy) => cauchy(e.min(CUTOFF)),
        Loss::Robust(kind) => panic!("no formula for {kind}"),
        _ => panic!("no formula for {loss}"),
    }
}

/// Settings of rank three with this loss, and the scales above if it has any.
fn with_given_scales(loss: Loss) -> Nmf {
    let nmf = Nmf::new(3).loss(loss);
    match loss {
        Loss::Robust(Robust::TruncatedCauchy) => nmf.scale(SCALE).cutoff(CUTOFF),
        Loss::Robust(_) => nmf.scale(SCALE),
        _ => nmf,
    }
}

proptest! {
    #![proptest_config(create_seeded_config(96))]

    #[test]
    fn reported_loss_matches_the_reference_formula(
        loss in select_any_loss(), d in 5..50usize, m in 5..70usize, is_weighted: bool, is_penalized: bool, seed: u64,
    ) {
        let x = generate_rank_three(d, m, 0.6, seed) * 7.0;
        let weights = if is_weighted { generate_uniform(d, m, 0.2, seed) } else { DMatrix::repeat(d, m, 1.0) };
        let nmf = with_given_scales(loss).max_iter(15);
        let nmf = nmf.coefficient_penalty(Penalty { l1: 0.01 * f64::from(is_penalized), l2: 0.0 });
        let fit = nmf.fit(Data::from(&x).with_weights(Data::from(&weights)).unwrap()).unwrap();
        let entry_loss = |x, p, weight| if weight > 0.0 { weight * compute_entry_loss(loss, x, p) } else { 0.0 };
        let expected = x.zip_zip_map(&reconstruct(&fit), &weights, entry_loss).sum();
        prop_assert!((fit.loss / expected - 1.0).abs() < 1e-6, "{} against {expected}", fit.loss);
    }

    #[test]
    fn saving_and_loading_change_no_setting_and_no_transform(
        loss in select_any_loss(), flags: [bool; 8], seed: u64,
    ) {
        let [has_fixed_scales, is_unknown, is_penalized, is_absolute, sums_to_one, is_fixed, has_prior, is_named] = flags;
        let is_unknown = is_unknown || matches!(loss, Loss::Beta(beta) if beta <= 0.0);
        let draw = |samples| {
            let dense = generate_rank_three(20, samples, 0.2, seed);
            CscMatrix::from(&dense.zip_map(&generate_uniform(20, samples, 0.3, seed), |x, keep| x * keep.ceil()))
        };
        let penalty = Penalty { l1: 0.01 * f64::from(is_penalized), l2: 0.02 * f64::from(is_penalized) };
        let mut nmf = if has_fixed_scales { with_given_scales(loss) } else { Nmf::new(3).loss(loss) }
            .absent(if is_unknown { Absent::Unknown } else { Absent::Zero })
            .coefficient_penalty(penalty)
            .component_penalty(penalty)
            .penalty_scale(if is_absolute { PenaltyScale::Absolute } else { PenaltyScale::Relative })
            .prior(has_prior)
            .seed(seed)
            .max_iter(12);
        nmf = if sums_to_one { nmf.sum_to_one() } else { nmf };
        nmf = if is_fixed { nmf.fixed(generate_uniform(20, 1, 0.0, seed)) } else { nmf };
        nmf = if is_named { nmf.component_names(["a", "b", "c"]) } else { nmf };
        let (training, unseen) = (draw(60), draw(9));
        let fit = nmf.fit(&training).unwrap();
        let loaded = Model::from_bytes(&fit.model.to_bytes()).unwrap();
        prop_assert_eq!(loaded.settings(), nmf.settings());
        prop_assert_eq!(&loaded, &fit.model);
        prop_assert_eq!(loaded.transform(&training).unwrap(), fit.coefficients);
        prop_assert_eq!(loaded.transform(&unseen).unwrap(), fit.model.transform(&unseen).unwrap());
        let resumed = Nmf::new(1).resume(&loaded).max_iter(1).fit(&training).unwrap().model;
        let mut expected = loaded.settings().clone();
        (expected.start, expected.seed, expected.max_iter) = (None, 0, 1);
        prop_assert_eq!((resumed.settings(), resumed.component_names()), (&expected, loaded.component_names()));
    }
}

proptest! {
    #![proptest_config(create_seeded_config(48))]

    #[test]
    fn permuting_the_samples_and_the_start_permutes_the_result(
        loss in select_any_loss(), m in 33..90usize, has_missing: bool, seed: u64,
    ) {
        let mask = generate_uniform(25, m, 0.2 * f64::from(has_missing), seed);
        let x = generate_rank_three(25, m, 0.2, seed).zip_map(&mask, |x, keep| if keep > 0.0 { x } else { f64::NAN });
        let (w, h) = (generate_uniform(25, 3, 0.0, !seed), generate_uniform(3, m, 0.0, !seed));
        let mut order: Vec<usize> = (0..m).collect();
        order.shuffle(&mut nmf_core::backend::create_rng(seed, 0));
        let fit = |x: DMatrix<f64>, h| Nmf::new(3).loss(loss).given(w.clone(), Some(h)).max_iter(30).fit(x).unwrap();
        let permuted = fit(x.select_columns(&order), h.select_columns(&order));
        let original = fit(x, h);
        assert_near(&permuted.model.components(), &original.model.components(), 1e-6, loss);
        assert_near(&permuted.coefficients, &original.coefficients.select_columns(&order), 1e-4, loss);
    }
}

#[test]
fn dense_and_sparse_storage_give_the_same_fit() {
    // The first is large and dense enough for the sketch, and the second is mostly zeros.
    for zeros in [0.3, 0.85] {
        let dense = generate_uniform(60, 4, zeros, 1) * generate_uniform(4, 90, zeros, 1);
        let dense = dense.zip_map(&generate_uniform(60, 90, 0.0, 2), |x, u| x * (0.8 + 0.4 * u));
        for ((loss, nmf), start) in list_losses_allowing_zeros(4)
            .flat_map(|each| [(each.clone(), Start::Auto), (each, Start::Random)])
        {
            let l1 = if start == Start::Random { 0.03 } else { 0.0 };
            let nmf = nmf.start(start).coefficient_penalty(Penalty { l1, l2: 0.0 }).max_iter(60);
            let (expected, actual) =
                (nmf.fit(&dense).unwrap(), nmf.fit(&CscMatrix::from(&dense)).unwrap());
            assert_near(
                &actual.model.components(),
                &expected.model.components(),
                1e-5,
                (loss, start, zeros),
            );
        }
    }
}

#[test]
fn a_cancelled_fit_keeps_its_last_iteration() {
    let x = generate_rank_three(40, 90, 0.2, 0)
        .map_with_location(|i, j, x| if i == j { f64::NAN } else { x });
    for ((loss, nmf), count) in
        list_losses(3).flat_map(|each| [1, 6, 12].map(|count| (each.clone(), count)))
    {
        let monitor = Monitor::new();
        let mut observer = |progress: nmfkit::Progress| {
            if progress.iteration == count {
                monitor.cancel();
            }
            ControlFlow::Continue(())
        };
        let fit = monitor.run(|| nmf.fit_observed(&x, &mut observer)).unwrap();
        assert_eq!((fit.stop, fit.iterations), (Stop::Interrupted, count), "{loss}");
        assert_eq!(fit.model.transform(&x).unwrap(), fit.coefficients, "{loss}");
        assert_eq!(monitor.run(|| nmf.fit(&x)).err(), Some(Error::Interrupted), "{loss}");
    }
}

#[test]
fn dense_iteration_of_a_large_sparse_matrix_is_reported_first() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let monitor = Monitor::with_callback(move |event| sender.send(event).unwrap());
    let identity = CscMatrix::<f32>::identity(10_000);
    let nmf = Nmf::new(2).loss(Loss::Robust(Robust::Huber));
    let canceller = monitor.clone();
    let listener = std::thread::spawn(move || {
        let first = receiver.recv().unwrap();
        canceller.cancel();
        (first, receiver)
    });
    monitor.run(|| nmf.fit(&identity)).ok();
    std::assert_matches!(
        listener.join().unwrap().0,
        Event::DenseIteration { entry_count: 100_000_000, stored_count: 10_000, .. }
    );
}
