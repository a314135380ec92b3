//! Many fits of one rank, of which only the factors are needed.
//!
//! Least-squares fits of one matrix share its truncated SVD of rank 2r + 10, on which an iteration
//! costs (features + samples)·(2r + 10)·r whatever the number of entries. A component outside that
//! sketch is weaker than the noise directions inside it.

use std::ops::ControlFlow;

use nalgebra::DMatrix;
use nmf_core::solvers::Sketch;
use nmf_core::solvers::svd::{Accuracy, TruncatedSvd};
use nmf_core::{Data, Driver, Error, Factors, Problem, Real, Result, Stop, Stopping};

use super::builder::Nmf;
use super::cost;
use super::loss::Family;
use super::settings::Start;
use super::storage::choose_storage;

/// A weak component's singular value is near those of the noise, which takes this many to resolve.
const POWER_ITERATIONS: usize = 6;
/// A sketch is used if an iteration on it takes at most this fraction of one on the data.
const MAX_SKETCH_COST: f64 = 0.5;

/// The factors of a fit, in the data's units.
pub(crate) struct Solution<T: Real> {
    pub(crate) factors: Factors<T>,
    pub(crate) stop: Stop,
}

impl<T: Real> Solution<T> {
    fn new(problem: &Problem<'_, T>, mut factors: Factors<T>, stop: Stop) -> Result<Self> {
        factors.coefficients.scale(&vec![problem.data_scale(); problem.rank()]);
        if stop == Stop::Interrupted { Err(Error::Interrupted) } else { Ok(Self { factors, stop }) }
    }
}

/// The fits of one matrix at one rank.
pub(crate) struct Replicator<'a, T: Real> {
    nmf: Nmf,
    data: Data<'a, T>,
    sketch: Option<Sketch<T>>,
    /// The peak memory of one fit.
    pub(crate) peak_bytes: u128,
}

impl<'a, T: Real> Replicator<'a, T> {
    /// `nmf` must have no constraints. Its seed is that of the sketch.
    pub(crate) fn new(nmf: &Nmf, data: &Data<'a, T>, allows_sketch: bool) -> Result<Self> {
        let (nmf, data) = nmf.resolve(data);
        nmf.validate(data.features())?;
        let peak_bytes = cost::check_fit_memory(&nmf.settings, &data, 0)?;
        let data = choose_storage(&nmf.settings, &data, peak_bytes)?;
        let ((features, samples), rank) = (data.shape(), nmf.settings.rank);
        let width = 2 * rank + 10;
        // Unlike the storage, the count of non-zeros is the same for a dense and a sparse array.
        let statistics = data.compute_statistics()?;
        let data_cost = (4 * statistics.nonzero_count()).min(statistics.observed_count());
        let uses_sketch = allows_sketch
            && nmf.settings.loss.family() == Family::LeastSquares
            && !data.is_weighted()?
            && ((features + samples) * width) as f64 <= MAX_SKETCH_COST * data_cost as f64;
        let compute_sketch = || {
            let (problem, accuracy) =
                (Problem::new(&data, rank)?, Accuracy::Iterations(POWER_ITERATIONS));
            TruncatedSvd::from_data(problem.data(), width, accuracy, nmf.settings.seed)
                .map(Sketch::new)
        };
        let sketch = uses_sketch.then(compute_sketch).transpose()?;
        Ok(Self { nmf, data, sketch, peak_bytes })
    }

    /// A fit from a random start: of a `resample` of the data, or else of their sketch or themselves.
    pub(crate) fn fit_random(
        &self,
        seed: u64,
        resample: Option<&Data<'_, T>>,
    ) -> Result<Solution<T>> {
        let nmf = self.nmf.clone().start(Start::Random).seed(seed);
        let (Some(sketch), None) = (&self.sketch, resample) else {
            return nmf.fit_factors(resample.unwrap_or(&self.data), true);
        };
        let problem = Problem::new(&self.data, nmf.settings.rank)?;
        let mut driver =
            Driver::new(Stopping { tol: nmf.settings.tol, max_iter: nmf.settings.max_iter });
        let mut solver = sketch.clone().into_solver(&problem)?;
        let factors = driver.run(&mut *solver, nmf.initialize_factors(&problem, 0)?)?;
        Solution::new(&problem, factors, driver.stop())
    }

    /// A fit of the data from these `components`, of any rank, until its loss has converged.
    pub(crate) fn fit_from(&self, components: DMatrix<f64>) -> Result<Solution<T>> {
        let nmf = self.nmf.clone().configure(|settings| settings.rank = components.ncols());
        nmf.given(components, None).resolve(&self.data).0.fit_factors(&self.data, false)
    }
}

impl Nmf {
    fn fit_factors<T: Real>(
        &self,
        data: &Data<'_, T>,
        tests_movement: bool,
    ) -> Result<Solution<T>> {
        let input = self.prepare_input(data)?;
        let run =
            self.find_best_run(&input, tests_movement, None, &mut |_| ControlFlow::Continue(()))?;
        Solution::new(&input.problem, run.factors, run.stop)
    }
}
