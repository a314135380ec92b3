use std::ops::ControlFlow;

use nalgebra::DMatrix;
use nmf_core::driver::{Controller, Decision};
use nmf_core::losses::{Divergence, Squared, compute_squared_loss};
use nmf_core::solvers::{
    Hals, Momentum, Multiplicative, Newton, Reweighted, State, create_least_squares_solver,
};
use nmf_core::{Data, Driver, Error, Loss, Problem, Progress, Solver, Stop, Stopping, start};
use proptest::prelude::*;

use crate::{assert_near, create_config, generate_matrix, to_sparse};

fn run_fit(solver: &mut dyn Solver<f64>, stopping: Stopping) -> (DMatrix<f64>, Driver<'static>) {
    let mut driver = Driver::new(stopping);
    let start = start::random(solver.problem(), 0);
    let factors = driver.run(solver, start).unwrap();
    let (w, h) = solver.problem().export(&factors);
    (w * h, driver)
}

fn generate_rank_four(features: usize, samples: usize) -> DMatrix<f64> {
    generate_matrix(features, 4, 0.4, 1) * generate_matrix(4, samples, 0.4, 2)
}

proptest! {
    #![proptest_config(create_config(32))]

    #[test]
    fn lee_seung_updates_never_raise_the_divergence(d in 1..40usize, m in 1..70usize, r in 1..6usize, beta in prop_oneof![Just(0.0), Just(1.0), Just(2.0), 0.2..3.0], seed: u64) {
        let problem = Problem::new(generate_matrix(d, m, 0.0, seed).add_scalar(0.01), r).unwrap();
        let (_, driver) = run_fit(&mut Multiplicative::lee_seung(&problem, Divergence { beta }).unwrap(), Stopping::after(25));
        prop_assert!(driver.trace().windows(2).all(|pair| pair[1] <= pair[0] + 1e-9), "{:?}", driver.trace());
    }
}

#[test]
fn each_solver_finds_an_exact_factorization() {
    for x in [generate_rank_four(45, 700), generate_rank_four(700, 45)] {
        let stored = to_sparse(&x);
        for data in [Data::from(&x), Data::from(&stored)] {
            let problem = Problem::new(data, 4).unwrap();
            assert_near(
                &run_fit(&mut Hals::new(&problem).unwrap(), Stopping::default()).0,
                &x,
                1e-6,
            );
            assert_near(
                &run_fit(&mut Reweighted::new(&problem, &Squared), Stopping::default()).0,
                &x,
                1e-6,
            );
            assert_near(
                &run_fit(
                    &mut Multiplicative::new(&problem, Divergence::KULLBACK_LEIBLER).unwrap(),
                    Stopping::after(300),
                )
                .0,
                &x,
                1e-2,
            );
        }
    }
}

/// The loss of 300 steps of HALS in `f32` over ‖X‖², and its relative error.
fn compute_loss_errors(x: &DMatrix<f64>, is_controlled: bool) -> Vec<(f64, f64)> {
    let problem = Problem::new(x.clone().cast::<f32>(), 4).unwrap();
    let mut solver = Hals::new(&problem).unwrap();
    let mut state = State::new(start::random(&problem, 0), None);
    let mut controller = Controller::new(&solver, 0.0, None).unwrap();
    let run_step = |_| {
        state.shared.parameters.momentum =
            if is_controlled { controller.momentum() } else { Momentum::ADDITIVE };
        let loss = solver.step(&mut state).unwrap();
        let (w, h) = (state.shared.components.updated().cast(), state.coefficients.point().cast());
        let expected = compute_squared_loss(&problem.data().cast::<f64>(), &w, &h).unwrap();
        match controller.record(loss).unwrap() {
            Decision::Restart if is_controlled => state.restart(),
            _ => state.accept(),
        }
        (loss / problem.statistics().norm.powi(2), (loss / expected - 1.0).abs())
    };
    (0..300).map(run_step).collect()
}

#[test]
fn hals_resolves_the_loss_of_a_close_fit_in_single_precision() {
    let x = generate_rank_four(45, 700) + 1e-3 * generate_matrix(45, 700, 0.0, 3);
    // The Gram and cross products alone would give these losses no correct digit.
    let errors = &compute_loss_errors(&x, true)[200..];
    assert_eq!(errors.iter().find(|&&(loss, error)| loss > 1e-6 || error > 1e-4), None);
}

#[test]
fn hals_keeps_the_loss_when_a_component_vanishes() {
    let x = generate_rank_four(45, 700) + 1e-3 * generate_matrix(45, 700, 0.0, 3);
    // A momentum that never restarts overshoots, so that components shrink to zero.
    let errors = compute_loss_errors(&x, false);
    assert_eq!(errors.iter().find(|&&(_, error)| error > 1e-2), None);
}

#[test]
fn missing_entries_are_predicted() {
    let x = generate_rank_four(150, 200);
    for fraction in [0.2, 0.7] {
        let with_missing = x.zip_map(&generate_matrix(150, 200, fraction, 3), |x, is_observed| {
            if is_observed > 0.0 { x } else { f64::NAN }
        });
        let problem = Problem::new(&with_missing, 4).unwrap();
        assert!(Hals::new(&problem).is_err());
        assert_near(
            &run_fit(&mut *create_least_squares_solver(&problem).unwrap(), Stopping::after(300)).0,
            &x,
            1e-4,
        );
    }
}

#[test]
fn the_trace_is_the_loss_in_the_datas_units() {
    let x = generate_matrix(30, 50, 0.0, 4) * 1e6;
    let (fitted, driver) =
        run_fit(&mut Hals::new(&Problem::new(&x, 3).unwrap()).unwrap(), Stopping::default());
    assert_eq!(driver.stop(), Stop::Converged);
    assert!(
        (driver.trace().last().unwrap() / (0.5 * (fitted - &x).norm_squared()) - 1.0).abs() < 1e-4
    );
}

#[test]
fn a_tolerance_of_zero_runs_every_iteration() {
    let (_, driver) = run_fit(
        &mut Hals::new(&Problem::new(generate_matrix(3, 3, 0.0, 5), 1).unwrap()).unwrap(),
        Stopping::after(77),
    );
    assert_eq!((driver.stop(), driver.trace().len()), (Stop::IterationLimit, 77));
}

#[test]
fn an_observer_can_cancel() {
    let problem = Problem::new(generate_matrix(30, 50, 0.0, 6), 5).unwrap();
    let mut observer = |progress: Progress| {
        if progress.iteration == 4 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut driver = Driver::new(Stopping::default()).observed_by(&mut observer);
    driver.run(&mut Hals::new(&problem).unwrap(), start::random(&problem, 0)).unwrap();
    assert_eq!((driver.stop(), driver.trace().len()), (Stop::Interrupted, 4));
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    let problem = Problem::new(generate_matrix(300, 2100, 0.5, 7), 12).unwrap();
    // With under four groups, a sum is the same in any order.
    assert!(problem.data().build_pass(12).groups() >= 8);
    let run_on_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let solvers: [&mut dyn Solver<f64>; 4] = [
                &mut Hals::new(&problem).unwrap(),
                &mut Reweighted::new(&problem, &Squared),
                &mut Multiplicative::new(&problem, Divergence::KULLBACK_LEIBLER).unwrap(),
                &mut Newton::new(&problem, Divergence::KULLBACK_LEIBLER).unwrap(),
            ];
            solvers.map(|solver| run_fit(solver, Stopping::after(5)).0)
        })
    };
    assert_eq!(run_on_threads(1), run_on_threads(3));
}

/// A loss that is NaN wherever the prediction is above a limit.
#[derive(Clone, Copy)]
struct UndefinedAbove(f64);

impl Loss<f64> for UndefinedAbove {
    fn value(&self, x: f64, p: f64) -> f64 {
        if p > self.0 { f64::NAN } else { 0.5 * (x - p).powi(2) }
    }

    fn weight(&self, _: f64, _: f64) -> f64 {
        1.0
    }
}

#[test]
fn a_nan_objective_is_a_numerical_failure() {
    let problem = Problem::new(generate_rank_four(30, 50), 4).unwrap();
    // The first is NaN from the first step, and the second only once the fit is close.
    for limit in [0.0, 0.99 * problem.statistics().max_abs] {
        let result = Driver::new(Stopping::default()).run(
            &mut Reweighted::new(&problem, &UndefinedAbove(limit)),
            start::random(&problem, 0),
        );
        std::assert_matches!(result, Err(Error::Numerical { .. }), "{limit}");
    }
}

/// A solver whose steps are never extrapolated.
struct WithoutMomentum<S>(S);

impl<S: Solver<f64>> Solver<f64> for WithoutMomentum<S> {
    fn problem(&self) -> &Problem<'_, f64> {
        self.0.problem()
    }

    fn step(&mut self, state: &mut State<f64>) -> nmf_core::Result<f64> {
        self.0.step(state)
    }
}

proptest! {
    #![proptest_config(create_config(48))]

    #[test]
    fn newton_steps_never_raise_the_divergence(d in 2..40usize, m in 2..70usize, r in 1..6usize, beta in prop_oneof![Just(0.0), Just(1.0), 0.2..2.0], seed: u64) {
        let problem = Problem::new(generate_matrix(d, m, 0.0, seed).add_scalar(0.01), r).unwrap();
        let (_, driver) = run_fit(&mut WithoutMomentum(Newton::new(&problem, Divergence { beta }).unwrap()), Stopping::after(25));
        prop_assert!(driver.trace().is_sorted_by(|a, b| *b <= a * (1.0 + 1e-8) + 1e-11), "{:?}", driver.trace());
    }
}
