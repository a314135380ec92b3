//! Data and settings at the edge of what floating point holds, and what "converged" means.

use std::assert_matches;

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmf_core::backend::create_rng;
use nmfkit::{Error, Loss, Nmf, Penalty, Real, Start, Stop};
use rand::RngExt;

use crate::{
    assert_near, generate_low_rank, generate_rank_three, generate_uniform, list_losses, reconstruct,
};

fn compute_itakura_saito(data: &DMatrix<f64>, predicted: &DMatrix<f64>) -> f64 {
    data.zip_map(predicted, |x, p| x / p - (x / p).ln() - 1.0).sum()
}

#[test]
fn itakura_saito_is_exact_over_150_decibels() {
    let gain = |index: usize, count: usize| 10f64.powf(-7.5 * index as f64 / count as f64);
    let scale = |x: DMatrix<f64>| x.map_with_location(|i, j, x| x * gain(i, 39) * gain(j, 59));
    let (data, truth) =
        (scale(generate_rank_three(40, 60, 0.5, 0)), scale(generate_rank_three(40, 60, 0.0, 0)));
    fn check_fit<T: Real>(data: &DMatrix<f64>, true_loss: f64) {
        let fit = Nmf::new(3).loss(Loss::Beta(0.0)).fit(data.map(T::from_f64_lossy)).unwrap();
        let predicted = fit.model.components::<f64>() * fit.coefficients.map(T::to_f64);
        let loss = compute_itakura_saito(data, &predicted);
        assert!((fit.loss / loss - 1.0).abs() < 1e-3 && loss < true_loss, "{}, {loss}", fit.loss);
    }
    check_fit::<f32>(&data, compute_itakura_saito(&data, &truth));
    check_fit::<f64>(&data, compute_itakura_saito(&data, &truth));
}

#[test]
fn fill_values_do_not_affect_a_robust_fit() {
    let clean = generate_rank_three(30, 80, 0.05, 1) * 0.01;
    for (fill_value, fraction) in [(9.97e36, 0.001), (f32::MIN, 0.03), (1e20, 0.1)] {
        let mask = generate_uniform(30, 80, fraction, 1);
        let mut data =
            clean.zip_map(&mask, |x, keep| if keep > 0.0 { x as f32 } else { fill_value });
        (data[(3, 4)], data[(9, 4)]) = (fill_value, 0.03 * fill_value);
        for (loss, nmf) in list_losses(3).filter(|(loss, _)| loss.is_robust()) {
            let fit = nmf.max_iter(300).fit(&data).unwrap();
            assert_near(&reconstruct(&fit), &clean, 0.06, (loss, fill_value));
            assert!(fit.relative_error < 0.06, "{loss}");
            assert_eq!(fit.model.transform(&data).unwrap(), fit.coefficients, "{loss}");
            assert!(fit.model.distrust(&data, &fit.coefficients).unwrap()[4] > 0.99, "{loss}");
        }
    }
}

#[test]
fn a_zero_sample_on_the_simplex_takes_the_smallest_component() {
    let mut counts = (generate_rank_three(12, 60, 0.5, 2) * 4.0).map(f64::floor);
    counts.column_mut(7).fill(0.0);
    let nmf = Nmf::new(3).loss(Loss::Kl).sum_to_one();
    for fit in [nmf.fit(&counts).unwrap(), nmf.fit(&CscMatrix::from(&counts)).unwrap()] {
        let smallest = fit.model.components::<f64>().row_sum().transpose().imin();
        assert!(fit.coefficients[(smallest, 7)] > 0.999, "{}", fit.coefficients.column(7));
        assert!((fit.loss / fit.trace[fit.iterations - 1] - 1.0).abs() < 0.01);
    }
}

#[test]
fn an_extreme_beta_is_a_numerical_failure() {
    for beta in [-50.0, 200.0] {
        let result = Nmf::new(2).loss(Loss::Beta(beta)).fit(generate_rank_three(20, 60, 0.1, 3));
        assert_matches!(result, Err(Error::Numerical { .. }), "{beta}");
    }
}

#[test]
fn a_converged_kl_fit_has_stopped_moving() {
    // Flat components overlap, which puts long plateaus in the way of multiplicative updates.
    let components = generate_uniform(60, 6, 0.0, 4).add_scalar(0.5);
    let mut rng = create_rng(4, 0);
    let means = components * generate_uniform(6, 300, 0.5, 4) * 300.0;
    let counts = means
        .map(|mean| (mean + (12.0 * mean).sqrt() * (rng.random::<f64>() - 0.5)).max(0.0).round());
    let nmf = Nmf::new(6).loss(Loss::Kl).start(Start::Random);
    let fit = nmf.fit(&counts).unwrap();
    let continued = nmf.clone().resume(&fit.model).tol(0.0).max_iter(300).fit(&counts).unwrap();
    let cosines = fit.model.components::<f64>().transpose() * continued.model.components::<f64>();
    assert_eq!(fit.stop, Stop::Converged);
    assert!(cosines.row_iter().all(|row| row.max() > 0.995), "{cosines}");
    assert!(fit.loss < 1.002 * continued.loss, "{}, {}", fit.loss, continued.loss);
    assert_eq!(nmf.max_iter(30).fit(&counts).unwrap().stop, Stop::IterationLimit);
}

#[test]
fn relative_penalty_shrinks_similarly_under_every_loss() {
    let even = generate_rank_three(20, 100, 0.1, 5);
    let uneven = even.map_with_location(|i, _, x| x * 10f64.powi(i as i32 % 6));
    for (data, penalty) in [even, uneven].iter().flat_map(|data| {
        [Penalty { l1: 0.05, l2: 0.0 }, Penalty { l1: 0.0, l2: 0.1 }].map(|penalty| (data, penalty))
    }) {
        let compute_shrinkage = |nmf: Nmf| {
            let fit = nmf.coefficient_penalty(penalty).max_iter(300).fit(data).unwrap();
            1.0 - reconstruct(&fit).norm() / data.norm()
        };
        let expected = compute_shrinkage(Nmf::new(3));
        for (loss, nmf) in list_losses(3) {
            let ratio = compute_shrinkage(nmf) / expected;
            assert!((0.3..3.0).contains(&ratio), "{loss}, {penalty:?}: {ratio}");
        }
    }
}

#[test]
fn under_kl_a_component_explains_its_fraction_of_the_counts() {
    // The first block has nearly all of ‖X‖², and 40 of each 100 counts.
    let counts = DMatrix::from_fn(61, 20, |i, j| match (i, j % 2) {
        (0, 0) => 40.0,
        (1.., 1) => 1.0,
        _ => 0.0,
    });
    let model = Nmf::new(2).loss(Loss::Kl).fit(&counts).unwrap().model;
    assert_near(
        &DMatrix::from_row_slice(1, 2, model.explained()),
        &DMatrix::from_row_slice(1, 2, &[0.6, 0.4]),
        1e-4,
        "explained",
    );
}

#[test]
fn the_default_start_of_a_divergence_is_near_its_minimum() {
    let mut x = generate_low_rank(80, 150, 5, 0.2, 1);
    for (j, mut sample) in x.column_iter_mut().enumerate() {
        sample *= 10f64.powi(j as i32 % 4);
    }
    for loss in [Loss::Kl, Loss::Beta(0.0), Loss::Beta(1.5)] {
        let compute_loss = |nmf: Nmf| nmf.loss(loss).fit(&x).unwrap().loss;
        let minimum = compute_loss(Nmf::new(5).start(Start::Nndsvd));
        let [default, plain] = [Start::Auto, Start::Nndsvd]
            .map(|start| compute_loss(Nmf::new(5).start(start).max_iter(1)) / minimum);
        assert!(default < 1.2 && plain > 2.0, "{loss}: {default}, {plain}");
    }
}
