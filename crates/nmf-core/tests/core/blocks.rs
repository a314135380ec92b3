//! Any division of the samples into blocks gives the fit of one block.

use std::sync::{Arc, LazyLock};

use nalgebra::DMatrix;
use nmf_core::blocks::{LocalExecutor, SolverFactory, TaskTable, register_tasks};
use nmf_core::losses::{Divergence, Prior, Squared};
use nmf_core::solvers::{BlockSolver, Hals, Multiplicative, Newton, Reweighted, State};
use nmf_core::{
    Constraints, Data, Driver, Error, Loss, Penalty, PenaltyScale, Problem, Result, Stopping, start,
};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{assert_near, create_config, generate_matrix, to_sparse};

const ITERATIONS: usize = 25;

/// A loss whose weights are uneven enough to need the line search.
#[derive(Clone, Copy)]
struct Cauchy;

impl Loss<f64> for Cauchy {
    fn value(&self, x: f64, p: f64) -> f64 {
        0.005 * (100.0 * (x - p).powi(2)).ln_1p()
    }

    fn weight(&self, x: f64, p: f64) -> f64 {
        1.0 / (1.0 + 100.0 * (x - p).powi(2))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Algorithm {
    Hals,
    Squared,
    Cauchy,
    Multiplicative(f64),
    Newton(f64),
}

impl Algorithm {
    fn create_solver<'a>(self, problem: &Problem<'a, f64>) -> Box<dyn BlockSolver<f64> + 'a> {
        match self {
            Self::Hals => Box::new(Hals::new(problem).unwrap()),
            Self::Squared => Box::new(Reweighted::new(problem, &Squared)),
            Self::Cauchy => Box::new(Reweighted::new(problem, &Cauchy)),
            Self::Multiplicative(beta) => {
                Box::new(Multiplicative::new(problem, Divergence { beta }).unwrap())
            }
            Self::Newton(beta) => Box::new(Newton::new(problem, Divergence { beta }).unwrap()),
        }
    }

    fn list_all() -> impl Iterator<Item = Self> {
        let divergences =
            [0.0, 0.5, 1.0, 2.0].map(|beta| [Self::Multiplicative(beta), Self::Newton(beta)]);
        [Self::Hals, Self::Squared, Self::Cauchy]
            .into_iter()
            .chain(divergences.into_iter().flatten())
    }
}

impl SolverFactory<f64> for Algorithm {
    fn visit_solver<R>(
        &self,
        problem: &Problem<'_, f64>,
        visit: impl FnOnce(&mut dyn BlockSolver<f64>) -> Result<R>,
    ) -> Result<R> {
        visit(&mut *self.create_solver(problem))
    }
}

static TASKS: LazyLock<TaskTable> = LazyLock::new(|| {
    let mut table = TaskTable::default();
    register_tasks::<f64>(&mut table);
    Algorithm::register_tasks(&mut table);
    table
});

/// `data` in blocks that end at `cuts`.
fn split_data(data: &Data<'_, f64>, cuts: &[usize]) -> Data<'static, f64> {
    let mut bounds = [cuts, &[0, data.samples()]].concat();
    bounds.sort_unstable();
    let select = |pair: &[usize]| data.select_samples(&Vec::from_iter(pair[0]..pair[1])).unwrap();
    let blocks: Vec<_> = bounds.windows(2).map(select).collect();
    Data::from_executor(Arc::new(LocalExecutor::new(Box::new(blocks), &TASKS))).unwrap()
}

/// The trace and WH.
fn run_fit(
    algorithm: Algorithm,
    problem: &Problem<'_, f64>,
    iteration_count: usize,
) -> (Vec<f64>, DMatrix<f64>) {
    let prior = problem.statistics().is_weighted().then(|| Prior::new(problem));
    let mut driver = Driver::new(Stopping::after(iteration_count)).with_prior(prior);
    let mut solver = algorithm.adapt_solver(algorithm.create_solver(problem));
    let (w, h) = problem.export(&driver.run(&mut *solver, start::random(problem, 0)).unwrap());
    (driver.trace().to_vec(), w * h)
}

#[track_caller]
fn assert_same_fit(algorithm: Algorithm, problems: &[Problem<'_, f64>; 2]) {
    let [(expected_trace, expected), (trace, product)] =
        problems.each_ref().map(|problem| run_fit(algorithm, problem, ITERATIONS));
    for (found, expected) in trace.iter().zip(&expected_trace) {
        assert!((found - expected).abs() <= 1e-6 * expected, "{algorithm:?}: {found} ≠ {expected}");
    }
    assert_near(&product, &expected, 1e-5);
}

fn generate_constraints() -> impl Strategy<Value = Constraints> {
    let penalty = Penalty { l1: 0.02, l2: 0.01 };
    let penalized =
        Constraints { components: penalty, coefficients: penalty, ..Default::default() };
    proptest::sample::select(vec![
        Constraints::default(),
        penalized,
        Constraints { scale: PenaltyScale::Absolute, ..penalized },
        Constraints { sum_to_one: true, ..Default::default() },
        Constraints { fixed: 1, ..Default::default() },
    ])
}

proptest! {
    #![proptest_config(create_config(24))]

    #[test]
    fn any_split_follows_the_same_objective(
        (features, samples, rank) in (8..70usize, 70..130usize, 2..6usize),
        cuts in proptest::collection::vec(0..70usize, 0..5),
        storage in 0..3,
        constraints in generate_constraints(),
        seed: u64,
    ) {
        let uniform = |zeros, stream| generate_matrix(features, samples, zeros, seed ^ stream);
        let (positive, with_zeros) = (uniform(0.0, 0).add_scalar(0.05), to_sparse(&uniform(0.7, 0)));
        let mask = uniform(0.2, 1);
        let data = match storage {
            0 => Data::from(&positive),
            1 => Data::from(&with_zeros),
            // Early blocks are complete, and must still be solved as part of incomplete data.
            _ => DMatrix::from_fn(features, samples, |i, j| if j < 40 || mask[(i, j)] > 0.0 { positive[(i, j)] } else { f64::NAN }).into(),
        };
        let problems = [data.clone(), split_data(&data, &cuts)]
            .map(|data| Problem::new(data, rank).unwrap().with_constraints(constraints).unwrap());
        let is_supported = |algorithm: &Algorithm| match *algorithm {
            Algorithm::Hals => storage < 2,
            Algorithm::Multiplicative(0.0) | Algorithm::Newton(0.0) => storage != 1,
            _ => true,
        };
        for algorithm in Algorithm::list_all().filter(is_supported) {
            assert_same_fit(algorithm, &problems);
        }
    }
}

/// One block of wide data updates W first, so it takes another path to the same minimum. Exact
/// data also need the second round, in which the blocks compute the loss from the residuals.
#[test]
fn blocks_of_wide_data_reach_an_exact_fit() {
    let x = generate_matrix(90, 3, 0.4, 1) * generate_matrix(3, 50, 0.4, 2);
    let problem = Problem::new(split_data(&Data::from(&x), &[7, 40]), 3).unwrap();
    let (trace, product) = run_fit(Algorithm::Hals, &problem, 300);
    assert_near(&product, &x, 1e-10);
    assert!((0.0..1e-18).contains(trace.last().unwrap()));
}

#[test]
fn mismatched_blocks_are_errors() {
    let problems =
        [5, 15].map(|samples| Problem::new(generate_matrix(10, samples, 0.0, 4), 2).unwrap());
    let [mut first, mut second] =
        problems.each_ref().map(|problem| State::new(start::random(problem, 0), None));
    let mut solver = Algorithm::Squared.create_solver(&problems[0]);
    let of_other_block = solver.update_block(&first.shared, &mut second.coefficients);
    std::assert_matches!(of_other_block, Err(Error::Shape { .. }));
    let statistics = solver.update_block(&first.shared, &mut first.coefficients).unwrap();
    let of_hals = Algorithm::Hals
        .create_solver(&problems[1])
        .update_block(&first.shared, &mut second.coefficients);
    std::assert_matches!(
        statistics.merge(of_hals.unwrap()),
        Err(Error::Parameter { name: "query", .. })
    );
}

#[test]
fn the_number_of_groups_grows_with_the_problem() {
    let count_groups =
        |samples: usize| nmf_core::backend::Pass::new(samples, samples << 16).groups();
    assert_eq!([1 << 10, 1 << 13, 1 << 19, 1 << 25].map(count_groups), [32, 64, 256, 1024]);
}
