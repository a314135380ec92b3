//! The block solver on data in blocks. A round sends W to each block, and merges their statistics.

use serde::{Deserialize, Serialize};

use super::svd::TruncatedSvd;
use super::{
    BlockSolver, FactorState, Hals, Momentum, Multiplicative, Newton, SharedState, Solver, State,
    Statistics, create_least_squares_solver,
};
use crate::data::Data;
use crate::data::blocks::{Argument, Merge, TaskTable};
use crate::error::{Error, Result};
use crate::factors::{Factor, FeatureSums};
use crate::kernels::Real;
use crate::losses::{Deviances, Divergence, Problem, ProblemParameters};

/// A description from which each block builds its own solver.
pub trait SolverFactory<T: Real>: Argument + Clone + Send {
    /// Calls `visit` with the solver of one block's `problem`.
    fn visit_solver<R>(
        &self,
        problem: &Problem<'_, T>,
        visit: impl FnOnce(&mut dyn BlockSolver<T>) -> Result<R>,
    ) -> Result<R>;

    /// `solver` if its data are in memory, and otherwise one that runs its rounds on their blocks.
    fn adapt_solver<'s>(&self, solver: Box<dyn BlockSolver<T> + 's>) -> Box<dyn Solver<T> + 's> {
        if !solver.problem().data().has_blocks() {
            return solver;
        }
        Box::new(Coordinator { solver, factory: self.clone(), sketch: None })
    }

    /// Lets blocks run the solvers that this type describes.
    fn register_tasks(table: &mut TaskTable) {
        table
            .add(update_coefficients::<T, Self>)
            .add(answer_request::<T, Self>)
            .add(compute_deviances::<T, Self>);
    }
}

/// The solvers of this crate's losses.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Algorithm {
    /// That of [`create_least_squares_solver`].
    LeastSquares,
    /// [`Multiplicative`].
    Multiplicative(Divergence),
    /// [`Newton`].
    Newton(Divergence),
}

impl Algorithm {
    /// The solver, for data in memory or in blocks.
    pub fn create_solver<'a, T: Real>(
        self,
        problem: &Problem<'a, T>,
    ) -> Result<Box<dyn Solver<T> + 'a>> {
        Ok(self.adapt_solver(self.create_block_solver(problem)?))
    }

    fn create_block_solver<'a, T: Real>(
        self,
        problem: &Problem<'a, T>,
    ) -> Result<Box<dyn BlockSolver<T> + 'a>> {
        Ok(match self {
            Self::LeastSquares => create_least_squares_solver(problem)?,
            Self::Multiplicative(divergence) => Box::new(Multiplicative::new(problem, divergence)?),
            Self::Newton(divergence) => Box::new(Newton::new(problem, divergence)?),
        })
    }
}

impl<T: Real> SolverFactory<T> for Algorithm {
    fn visit_solver<R>(
        &self,
        problem: &Problem<'_, T>,
        visit: impl FnOnce(&mut dyn BlockSolver<T>) -> Result<R>,
    ) -> Result<R> {
        visit(&mut *self.create_block_solver(problem)?)
    }
}

/// A truncated SVD, ready for any number of fits by [`Hals::on_sketch`] or its form for blocks.
#[derive(Clone)]
pub struct Sketch<T: Real>(SketchStorage<T>);

#[derive(Clone)]
enum SketchStorage<T: Real> {
    InMemory(TruncatedSvd<T>),
    /// The data ≈ directions · coordinates.
    Blocks([Data<'static, T>; 2]),
}

impl<T: Real> Sketch<T> {
    /// The sketch of the data that `svd` is of.
    pub fn new(mut svd: TruncatedSvd<T>) -> Self {
        if !svd.right.has_blocks() {
            return Self(SketchStorage::InMemory(svd));
        }
        svd.right.scale(&svd.values);
        let coordinates = svd.right.map_blocks(convert_to_data, (&svd.right,));
        Self(SketchStorage::Blocks([svd.left.to_columns().into(), coordinates]))
    }

    /// HALS on this sketch of `problem`'s data.
    pub fn into_solver<'a>(self, problem: &Problem<'a, T>) -> Result<Box<dyn Solver<T> + 'a>> {
        Ok(match self.0 {
            SketchStorage::InMemory(svd) => Box::new(Hals::on_sketch(problem, svd)?),
            SketchStorage::Blocks(sketch) => Box::new(Coordinator {
                solver: Box::new(Hals::new(problem)?),
                factory: Algorithm::LeastSquares,
                sketch: Some(sketch),
            }),
        })
    }
}

pub(crate) fn convert_to_data<T: Real>(coordinates: &Factor<T>) -> Data<'static, T> {
    coordinates.to_rows().into()
}

/// Updates W from the statistics of the blocks.
struct Coordinator<'s, T: Real, F> {
    /// It reads no data.
    solver: Box<dyn BlockSolver<T> + 's>,
    factory: F,
    /// If given, the blocks fit the coordinates to W's projection on the directions.
    sketch: Option<[Data<'static, T>; 2]>,
}

impl<T: Real, F: SolverFactory<T>> Coordinator<'_, T, F> {
    fn run_first_round(
        &self,
        State { shared, coefficients }: &mut State<T>,
    ) -> Result<Statistics<T>> {
        let (mut data, mut problem) = (self.problem().data(), self.problem().to_parameters());
        let mut components = shared.components.point().clone();
        if let Some([directions, coordinates]) = &self.sketch {
            (data, components) = (coordinates, directions.tr_mul(&components));
            problem.statistics.feature_count = components.len();
        }
        coefficients.release_update();
        let (point, accepted) = (coefficients.point(), coefficients.accepted());
        let arguments =
            (&self.factory, &problem, &shared.to_broadcast(components), point, accepted);
        let ((point, updated), mut statistics) = data.map_blocks(update_coefficients, arguments)?;
        coefficients.set_update(point, updated, statistics.moments.clone());
        if let Some([directions, _]) = &self.sketch {
            statistics =
                Statistics::new(coefficients, statistics.query, directions.mul(&statistics.sums));
        }
        Ok(statistics)
    }
}

impl<T: Real, F: SolverFactory<T>> Solver<T> for Coordinator<'_, T, F> {
    fn problem(&self) -> &Problem<'_, T> {
        self.solver.problem()
    }

    fn step(&mut self, state: &mut State<T>) -> Result<f64> {
        let mut statistics = self.run_first_round(state)?;
        loop {
            if let Some(objective) = self.solver.update_components(&mut state.shared, statistics)? {
                return Ok(objective);
            }
            let shared = state.shared.to_broadcast(state.shared.components.point().clone());
            let (problem, point) = (self.problem(), state.coefficients.point());
            let arguments = (&self.factory, &problem.to_parameters(), &shared, point);
            statistics = problem.data().map_blocks(answer_request, arguments)?;
            statistics.moments.clone_from(state.coefficients.moments());
        }
    }

    fn compute_deviances(
        &self,
        shared: &SharedState<T>,
        coefficients: &Factor<T>,
    ) -> Option<Deviances> {
        let arguments = (&self.factory, &self.problem().to_parameters(), shared, coefficients);
        let ((by_sample, by_feature), curvatures) =
            self.problem().data().map_blocks(compute_deviances, arguments).ok()?;
        let [curvature_exponent, curvature] = curvatures[0];
        Some(Deviances { by_sample, by_feature: by_feature.0, curvature_exponent, curvature })
    }

    fn relative_step_length(&self) -> f64 {
        self.solver.relative_step_length()
    }

    fn initial_momentum(&self) -> Option<Momentum> {
        self.solver.initial_momentum()
    }
}

impl<T: Real> Merge for Statistics<T> {
    fn merge(self, next: Self) -> Result<Self> {
        Statistics::merge(self, next)
    }
}

/// The coefficients with and without extrapolation.
type Update<T> = (Factor<T>, Factor<T>);

fn update_coefficients<T: Real, F: SolverFactory<T>>(
    data: &Data<'_, T>,
    factory: &F,
    problem: &ProblemParameters,
    shared: &SharedState<T>,
    point: &Factor<T>,
    accepted: &Factor<T>,
) -> Result<(Update<T>, Statistics<T>)> {
    let (problem, mut block) =
        (problem.to_problem(data), FactorState::from_iterates(point, accepted));
    let statistics =
        factory.visit_solver(&problem, |solver| solver.update_block(shared, &mut block))?;
    Ok((block.into_update(), statistics))
}

fn answer_request<T: Real, F: SolverFactory<T>>(
    data: &Data<'_, T>,
    factory: &F,
    problem: &ProblemParameters,
    shared: &SharedState<T>,
    point: &Factor<T>,
) -> Result<Statistics<T>> {
    let (problem, mut block) = (problem.to_problem(data), FactorState::from_point(point.clone()));
    factory.visit_solver(&problem, |solver| solver.update_block(shared, &mut block))
}

/// The fields of [`Deviances`]. Its curvatures are the same on every block.
type DevianceParts = ((Factor<f64>, FeatureSums<f64>), Vec<[f64; 2]>);

fn compute_deviances<T: Real, F: SolverFactory<T>>(
    data: &Data<'_, T>,
    factory: &F,
    problem: &ProblemParameters,
    shared: &SharedState<T>,
    coefficients: &Factor<T>,
) -> Result<DevianceParts> {
    let Deviances { by_sample, by_feature, curvature_exponent, curvature } =
        factory.visit_solver(&problem.to_problem(data), |solver| {
            let error = Error::Unsupported { method: "this solver", input: "a prior" };
            solver.compute_deviances(shared, coefficients).ok_or(error)
        })?;
    Ok(((by_sample, FeatureSums(by_feature)), vec![[curvature_exponent, curvature]]))
}
