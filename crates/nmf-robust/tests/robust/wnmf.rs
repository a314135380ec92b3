//! WNMF and its parts, against brute force and plain matrix algebra.

use std::assert_matches;

use nalgebra::DMatrix;
use nmf_core::{Data, Driver, Error, Problem, Stopping, start};
use nmf_data::metrics::relative_error;
use nmf_data::noise::Noise;
use nmf_data::strategies::{boundary_size, create_seeded_config, matrix};
use nmf_data::synthetic::LowRank;
use nmf_robust::paper::Method;
use nmf_robust::wnmf::{
    Update, Wnmf, accelerated_gradient, lad, rank_one_residual, weighted_median,
};
use proptest::prelude::*;

type Matrix = DMatrix<f64>;

/// V, W and H of matching shapes.
fn generate_factorization() -> impl Strategy<Value = (Matrix, Matrix, Matrix)> {
    (boundary_size(70), boundary_size(70), 1..6usize).prop_flat_map(|(d, m, r)| {
        (
            matrix(Just(d), Just(m), 0.0..3.0),
            matrix(Just(d), Just(r), 0.0..1.0),
            matrix(Just(r), Just(m), 0.0..1.0),
        )
    })
}

fn run_reference_nesterov(
    v: &Matrix,
    w: &Matrix,
    start: &Matrix,
    smoothing: f64,
    steps: usize,
) -> Matrix {
    let lipschitz = w.tr_mul(w).symmetric_eigenvalues().max() / smoothing;
    let (mut h, mut sum) = (start.clone(), start * 0.0);
    for k in (0..steps).map(|k| k as f64) {
        let gradient = w.tr_mul(&(w * &h - v).map(|e| (e / smoothing).clamp(-1.0, 1.0)));
        sum += &gradient * (k + 1.0) / 2.0;
        let [y, z] = [&h - gradient / lipschitz, start - &sum / lipschitz]
            .map(|point| point.map(|value| value.max(0.0)));
        h = (z * 2.0 + y * (k + 1.0)) / (k + 3.0);
    }
    h
}

fn compute_l1_loss(v: &Matrix, weights: &Matrix, w: &Matrix, h: &Matrix) -> f64 {
    (v - w * h).abs().dot(weights)
}

proptest! {
    #![proptest_config(create_seeded_config(48))]

    #[test]
    fn the_weighted_median_is_the_smallest_minimizer(points in prop::collection::vec((-9..9i32, 0..5u32), 0..40)) {
        let points: Vec<(f64, f64)> = points.into_iter().map(|(value, weight)| (value.into(), weight.into())).collect();
        let cost = |t: f64| points.iter().map(|(value, weight)| weight * (value - t).abs()).sum::<f64>();
        let candidates = points.iter().filter(|point| point.1 > 0.0).map(|point| point.0);
        let best = candidates.min_by(|&a, &b| cost(a).total_cmp(&cost(b)).then(a.total_cmp(&b)));
        prop_assert_eq!(weighted_median(&mut points.clone()), best);
    }

    #[test]
    fn lad_step_is_a_global_minimum(m in -2.0..2.0f64, p in -2.0..2.0f64, weight in 0.0..1.0f64, fidelity in 0.0..4.0f64) {
        let one = |value: f64| Matrix::repeat(1, 1, value);
        let cost = |v: f64| (v - p).abs() + fidelity * weight * (v - m).abs();
        let v = lad(&one(m), &one(weight), &one(p), fidelity).unwrap()[0];
        prop_assert!((-300..300).all(|step| cost(v) <= cost(f64::from(step) / 100.0) + 1e-12));
    }

    #[test]
    fn the_accelerated_gradient_matches_the_reference((v, w, h) in generate_factorization(), smoothing in 0.05..1.0) {
        let fast = accelerated_gradient(&v, &w, &h, smoothing, 7).unwrap();
        prop_assert!((fast - run_reference_nesterov(&v, &w, &h, smoothing, 7)).amax() < 1e-9);
    }

    #[test]
    fn an_iteration_is_the_three_steps_of_the_paper((mut m, w, h) in generate_factorization()) {
        m.iter_mut().skip(1).step_by(5).for_each(|value| *value = f64::NAN);
        let v = lad(&m, &m.map(|_| 1.0), &(&w * &h), 100.0).unwrap();
        let next_w = run_reference_nesterov(&v.transpose(), &h.transpose(), &w.transpose(), 0.2, 11).transpose();
        let next_h = run_reference_nesterov(&v, &next_w, &h, 0.2, 11);

        let problem = Problem::new(&m, w.ncols()).unwrap();
        let mut solver = Wnmf { smoothing: Some(0.2), ..Wnmf::PAPER }.solver(&problem).unwrap();
        let factors = Driver::new(Stopping::after(1)).run(&mut solver, problem.import(&w, &h).unwrap()).unwrap();
        let (w, h) = problem.export(&factors);
        prop_assert!((w - next_w).amax() < 1e-8 && (h - next_h).amax() < 1e-8);
    }

    #[test]
    fn skipped_gradients_are_exact_while_no_residual_is_clipped((v, w, h) in generate_factorization()) {
        let problem = Problem::new(&v, w.ncols()).unwrap();
        let [exact, skipping] = [1, 4].map(|gradient_interval| {
            let settings = Wnmf { smoothing: Some(1e3), gradient_interval, ..Wnmf::PAPER };
            let start = problem.import(&w, &h).unwrap();
            let factors = Driver::new(Stopping::after(1)).run(&mut settings.solver(&problem).unwrap(), start);
            let (w, h) = problem.export(&factors.unwrap());
            w * h
        });
        prop_assert!((exact - skipping).amax() < 1e-8);
    }

    #[test]
    fn a_sweep_of_medians_descends_and_leaves_its_last_coordinate_optimal((v, w, h) in generate_factorization()) {
        let weights = Matrix::from_fn(v.nrows(), v.ncols(), |i, j| ((i + 2 * j + 1) % 4) as f64);
        let swept = rank_one_residual(Data::from(&v).with_weights(Data::from(&weights)).unwrap(), &w, &h, 1).unwrap();
        let loss = compute_l1_loss(&v, &weights, &w, &swept);
        prop_assert!(swept.min() >= 0.0 && loss <= compute_l1_loss(&v, &weights, &w, &h) + 1e-9);
        for change in [-0.3, -1e-3, 1e-3, 0.3] {
            let mut moved = swept.clone();
            moved.row_mut(h.nrows() - 1).apply(|value| *value = (*value + change).max(0.0));
            prop_assert!(loss <= compute_l1_loss(&v, &weights, &w, &moved) + 1e-9);
        }
    }

    #[test]
    fn wnmf_by_medians_never_raises_its_objective((m, w, _) in generate_factorization()) {
        let problem = Problem::new(&m, w.ncols()).unwrap();
        let mut solver = Wnmf { update: Update::RankOneResidual, ..Wnmf::default() }.solver(&problem).unwrap();
        let mut driver = Driver::new(Stopping::after(5));
        driver.run(&mut solver, start::random(&problem, 0)).unwrap();
        prop_assert!(driver.trace().windows(2).all(|pair| pair[1] <= pair[0] + 1e-9), "{:?}", driver.trace());
    }
}

#[test]
fn the_papers_methods_rank_as_published_on_salt_and_pepper() {
    let product = LowRank::new(60, 70, 3, 1).data;
    let clean = product.map(|value| 20.0 + 200.0 * value / product.max());
    let noisy = Noise::SaltAndPepper { share: 0.2, peak: 255.0 }.apply(&clean, 0).unwrap().data;
    let [wnmf, nmf, hcnmf, rnmf, cauchy] = Method::ALL.map(|method| {
        let (w, h) = method.fit(&noisy, 4, 0, &mut Driver::new(Stopping::after(150))).unwrap();
        relative_error(&clean, &(w * h)).unwrap()
    });
    assert!(
        wnmf < 0.03 && [wnmf, cauchy, rnmf, hcnmf, nmf].is_sorted(),
        "{wnmf} {cauchy} {rnmf} {hcnmf} {nmf}"
    );
}

#[test]
fn skipped_gradients_recover_as_well_as_the_papers_steps() {
    let clean = LowRank::new(60, 70, 3, 1).data;
    let noise = Noise::SaltAndPepper { share: 0.1, peak: clean.max() };
    let noisy = noise.apply(&clean, 0).unwrap().data;
    let problem = Problem::new(&noisy, 3).unwrap();
    let [exact, skipping] = [1, Wnmf::default().gradient_interval].map(|gradient_interval| {
        let mut solver = Wnmf { gradient_interval, ..Wnmf::default() }.solver(&problem).unwrap();
        let factors =
            Driver::new(Stopping::after(150)).run(&mut solver, start::random(&problem, 0));
        let (w, h) = problem.export(&factors.unwrap());
        relative_error(&clean, &(w * h)).unwrap()
    });
    assert!(exact < 0.05 && skipping < 1.05 * exact, "{exact} {skipping}");
}

#[test]
fn errors_name_the_invalid_input() {
    let (v, w, h) =
        (Matrix::repeat(4, 5, 1.0), Matrix::repeat(4, 2, 1.0), Matrix::repeat(2, 5, 1.0));
    assert_matches!(lad(&v, &w, &v, 2.0), Err(Error::Shape { found: (4, 2), .. }));
    assert_matches!(
        rank_one_residual(&v, &w, &v, 1),
        Err(Error::Length { expected: 2, found: 4, .. })
    );
    assert_matches!(rank_one_residual(&v / 0.0, &w, &h, 1), Err(Error::Infinite { .. }));
    assert!(
        accelerated_gradient(&v, &w, &h, -1.0, 1)
            .unwrap_err()
            .to_string()
            .contains("smoothing is -1")
    );
    let error = Wnmf { fidelity: 0.5, ..Wnmf::PAPER }.solver(&Problem::new(&v, 1).unwrap()).err();
    assert!(error.unwrap().to_string().contains("fidelity is 0.5"));
}
