//! The loop around every solver: stopping, extrapolation, the prior, tracing and cancellation.

mod controller;
mod factorize;
mod stopping;

use std::ops::ControlFlow;

pub use controller::{Controller, Decision};
pub use factorize::factorize;
use serde::{Deserialize, Serialize};
pub use stopping::{Stop, Stopping};

use crate::error::{Error, Result};
use crate::factors::{Factor, Factors};
use crate::kernels::Real;
use crate::losses::Prior;
use crate::parallel::monitor::{Event, catch_cancellation, is_cancelled, report_event};
use crate::parallel::run_in_thread_pool;
use crate::solvers::{Solver, State};

/// What an observer receives after each iteration.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The iterations done.
    pub iteration: usize,
    /// The maximum number of iterations.
    pub max_iter: usize,
    /// The objective, in the data's units.
    pub loss: f64,
}

/// Observes a fit, and returns `Break` to end it with the best factors so far.
pub type Observer<'o> = &'o mut (dyn FnMut(Progress) -> ControlFlow<()> + Send);

/// What a fit needs to continue, apart from the coefficients, which follow from the components.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// The accepted W, at unit scale.
    pub components: Factor<f64>,
    prior: Option<Prior>,
    trace: Vec<f64>,
}

/// Is offered a [`Snapshot`] after each iteration, which is built only if it is taken.
pub type Recorder<'r> = &'r (dyn Fn(&dyn Fn() -> Snapshot) -> Result<()> + Sync);

/// Runs solvers. A fit may take several runs, which share one iteration limit and one trace.
pub struct Driver<'o> {
    stopping: Stopping,
    observer: Option<Observer<'o>>,
    recorder: Option<Recorder<'o>>,
    prior: Option<Prior>,
    tests_movement: bool,
    trace: Vec<f64>,
    stop: Stop,
}

impl<'o> Driver<'o> {
    /// A driver with an empty trace.
    pub fn new(stopping: Stopping) -> Self {
        Self {
            stopping,
            observer: None,
            recorder: None,
            prior: None,
            tests_movement: true,
            trace: Vec::new(),
            stop: Stop::IterationLimit,
        }
    }

    /// Calls `observer` after each iteration.
    pub fn observed_by(self, observer: Observer<'o>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Offers snapshots to `recorder`, whose failure ends the fit.
    pub fn recorded_by(self, recorder: Recorder<'o>) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    /// Continues the trace and the prior of `snapshot`, with at least one iteration left.
    pub fn resume(self, snapshot: &Snapshot) -> Self {
        let trace = snapshot.trace.iter().copied().take(self.stopping.max_iter.saturating_sub(1));
        Self { trace: trace.collect(), prior: snapshot.prior.clone(), ..self }
    }

    /// Estimates `prior` during the fit, and has the solvers of weighted data apply it.
    pub fn with_prior(self, prior: Option<Prior>) -> Self {
        Self { prior, ..self }
    }

    /// Whether convergence needs the components to stop, as by default. Disable it if only WH is
    /// used, since W can change while WH does not.
    pub fn with_movement_test(self, tests_movement: bool) -> Self {
        Self { tests_movement, ..self }
    }

    /// The prior as last estimated.
    pub fn prior(&self) -> Option<&Prior> {
        self.prior.as_ref()
    }

    /// When the whole fit stops.
    pub fn stopping(&self) -> Stopping {
        self.stopping
    }

    /// The objective after each iteration so far, in the data's units.
    pub fn trace(&self) -> &[f64] {
        &self.trace
    }

    /// Why the last run stopped.
    pub fn stop(&self) -> Stop {
        self.stop
    }

    /// Steps `solver` from `start` until the fit stops.
    pub fn run<T: Real>(
        &mut self,
        solver: &mut dyn Solver<T>,
        start: Factors<T>,
    ) -> Result<Factors<T>> {
        self.run_stage(solver, start, self.stopping)
    }

    /// Steps `solver` from `start` until `stage` stops it, or the whole fit's limit does.
    /// After an interruption it returns `start` at once.
    pub fn run_stage<T: Real>(
        &mut self,
        solver: &mut dyn Solver<T>,
        start: Factors<T>,
        stage: Stopping,
    ) -> Result<Factors<T>> {
        self.run_until(solver, start, stage, self.tests_movement)
    }

    /// [`run_stage`](Self::run_stage) for a solver that prepares the start of another. It stops
    /// once the objective is slow, whether or not the components still move.
    pub fn run_warm_up<T: Real>(
        &mut self,
        solver: &mut dyn Solver<T>,
        start: Factors<T>,
        stage: Stopping,
    ) -> Result<Factors<T>> {
        self.run_until(solver, start, stage, false)
    }

    fn run_until<T: Real>(
        &mut self,
        solver: &mut dyn Solver<T>,
        start: Factors<T>,
        stage: Stopping,
        tests_movement: bool,
    ) -> Result<Factors<T>> {
        solver.problem().check_factors(&start)?;
        let controller =
            Controller::new(solver, stage.tol, tests_movement.then_some(&start.components))?;
        if self.stop == Stop::Interrupted || is_cancelled() {
            self.stop = Stop::Interrupted;
            return Ok(start);
        }
        let cost = solver.problem().data().estimate_cost(solver.problem().rank());
        run_in_thread_pool(cost, || {
            let mut state = State::new(start, self.prior.take());
            self.stop = self.iterate(solver, &mut state, stage, controller)?;
            self.prior = state.shared.parameters.prior.take();
            Ok(state.into_accepted())
        })
    }

    fn iterate<T: Real>(
        &mut self,
        solver: &mut dyn Solver<T>,
        state: &mut State<T>,
        stage: Stopping,
        mut controller: Controller<T>,
    ) -> Result<Stop> {
        let remaining = self.stopping.max_iter.saturating_sub(self.trace.len());
        for _ in 0..stage.max_iter.min(remaining) {
            state.shared.parameters.momentum = controller.momentum();
            // A step does not write to the accepted factors, so they survive its cancellation.
            let objective = match catch_cancellation(|| solver.step(state)).flatten() {
                Err(Error::Interrupted) => return Ok(Stop::Interrupted),
                other => other?,
            };
            let is_accepted = controller.record(objective)? == Decision::Accept;
            if is_accepted {
                state.accept()
            } else {
                state.restart()
            }
            // The prior's first estimate must come before the last step, which then applies it.
            let is_near_termination = self.trace.len() + 2 >= self.stopping.max_iter
                || controller.is_objective_converged();
            let update = || state.update_prior(solver, is_accepted, is_near_termination);
            if !controller.history.is_negligible() && catch_cancellation(update) == Ok(true) {
                controller.reset_objective();
            }
            let flow = self.report(objective * solver.problem().loss_scale());
            let build_snapshot = || Snapshot {
                components: state.shared.components.accepted().cast(),
                prior: state.shared.parameters.prior.clone(),
                trace: self.trace.clone(),
            };
            self.recorder.map_or(Ok(()), |record| record(&build_snapshot))?;
            if flow.is_break() || is_cancelled() {
                return Ok(Stop::Interrupted);
            }
            if controller.test_convergence(state.shared.components.accepted()) {
                return Ok(Stop::Converged);
            }
        }
        Ok(Stop::IterationLimit)
    }

    fn report(&mut self, loss: f64) -> ControlFlow<()> {
        self.trace.push(loss);
        let progress =
            Progress { iteration: self.trace.len(), max_iter: self.stopping.max_iter, loss };
        let (completed, total) = (progress.iteration, progress.max_iter);
        report_event(Event::Progress { stage: "fitting", completed, total });
        self.observer.as_mut().map_or(ControlFlow::Continue(()), |observer| observer(progress))
    }
}
