//! Least squares on complete data, ½‖X − WH‖², by hierarchical alternating least squares.
//!
//! Each half step forms one cross product and one Gram matrix, and then sweeps over the
//! components a few times (Cichocki and Phan 2009; Gillis and Glineur 2012). An iteration costs
//! 2r multiply-adds for each entry, and a few r² for each feature and sample.
//!
//! Dense data are read once an iteration: while a panel is in cache, it also adds its part to the
//! other factor's cross product. A single block is read along its longer side, so that this
//! product is the smaller one. Sparse data take a pass each way.

use super::block::{check_block, check_statistics};
use super::half_step::{DataAccess, HalfStep, Order, PanelSolver, PanelUpdate, Subproblem};
use super::loss_tracker::LossTracker;
use super::nnls::Quadratic;
use super::partial_product::PartialProduct;
use super::sums::{Query, Totals};
use super::svd::TruncatedSvd;
use super::{
    BlockSolver, FactorState, Momentum, SharedState, Solver, State, Statistics, StepParameters,
};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::factors::{Factor, Moments};
use crate::kernels::{Real, Rows, add_to, compute_lane_dots};
use crate::losses::{Problem, Side, Squared, compute_squared_loss};

/// The loss from the Gram and cross products has an error of about ε·½‖X‖². The next three
/// constants are multiples of that error. Below the first, the loss has under three digits.
const MIN_RESOLVED_LOSS: f64 = 1e3;
/// Below this, a relative change of the default tolerance is lost in that error.
const MIN_RESOLVED_PROGRESS: f64 = 1e5;
/// Losses that differ by less than this may be equal.
const MIN_RESOLVED_CHANGE: f64 = 8.0;

/// Extrapolated HALS.
pub struct Hals<'a, T: Real> {
    problem: Problem<'a, T>,
    sketch: Option<Sketch<'a, T>>,
    /// Each group's part of the second cross product, for dense data.
    partial_products: Vec<Factor<T>>,
    /// The loss as the Gram and cross products gave it, at the last few steps.
    estimates: [f64; 3],
    /// Whether rounding has hidden the progress of those estimates.
    needs_residual: bool,
    /// From then on, it saves most passes for the residuals of dense data.
    tracker: Option<LossTracker<T>>,
}

/// The data, with the items of their longer side as samples, ≈ `directions` · `coordinates`.
struct Sketch<'a, T> {
    directions: Data<'a, T>,
    coordinates: Data<'a, T>,
}

impl<'a, T: Real> Hals<'a, T> {
    /// Fails if entries are missing or weighted: those need [`Reweighted`](super::Reweighted).
    pub fn new(problem: &Problem<'a, T>) -> Result<Self> {
        if problem.statistics().is_weighted() {
            return Err(Error::Unsupported { method: "HALS", input: "weights or missing entries" });
        }
        Ok(Self {
            problem: problem.clone(),
            sketch: None,
            partial_products: Vec::new(),
            estimates: [f64::NAN; 3],
            needs_residual: false,
            tracker: None,
        })
    }

    /// HALS on the projection of the data on `subspace`, which a few more directions than the rank
    /// make nearly all that a fit can explain (Zhou, Cichocki and Xie 2012). An iteration no longer
    /// reads the data. Its result is a start for [`Hals::new`].
    pub fn on_sketch(problem: &Problem<'a, T>, subspace: TruncatedSvd<T>) -> Result<Self> {
        let TruncatedSvd { left, values, right } = subspace;
        let (expected, found) = (problem.data().shape(), (left.len(), right.len()));
        if found != expected {
            return Err(Error::Shape { what: "the sketch", expected, found });
        }
        let (directions, mut coordinates) = match find_longer_side(problem) {
            Side::Coefficients => (left, right),
            Side::Components => (right, left),
        };
        coordinates.scale(&values);
        let [directions, coordinates] =
            [directions.to_columns(), coordinates.to_rows()].map(Data::from);
        // Data that are known to be complete are read without masks.
        directions.compute_statistics()?;
        coordinates.compute_statistics()?;
        Ok(Self { sketch: Some(Sketch { directions, coordinates }), ..Self::new(problem)? })
    }

    /// Updates `own`, whose whole factor has the moments `own_moments`. For dense data it also
    /// returns the cross product of the other factor, or its coordinates in the sketch.
    fn update_first(
        &mut self,
        parameters: &StepParameters,
        side: Side,
        (own, own_moments): (&mut FactorState<T>, &Moments),
        other: &FactorState<T>,
    ) -> Option<Factor<T>> {
        let mut sums = std::mem::take(&mut self.partial_products);
        let (mut access, rank) = (self.data_access().orient_to(side), self.problem.rank());
        let projected = self.sketch.as_ref().map(|sketch| {
            access.data = sketch.coordinates.clone();
            sketch.directions.tr_mul(other.point())
        });
        let (data, mut pass) = (&access.data, access.build_pass());
        if data.is_dense_and_complete() {
            pass = data.build_summing_pass(2 * rank + 4 * rank * rank / data.features(), rank);
            sums.retain(|sum| sum.len() == data.features());
            sums.resize_with(pass.groups(), || Factor::zeros(data.features(), rank));
        }
        let tracked = self.tracker.as_ref().map(|_| other.moments());
        let mut products =
            Vec::from_iter(sums.iter_mut().map(|sum| PartialProduct::new(sum, tracked)));
        let basis = projected.as_ref().unwrap_or(other.point());
        HalfStep::new(self, parameters, side, Order::First, [own_moments, other.moments()], None)
            .update_from_data(own, basis, &access, (pass, &mut products));
        let changes = Vec::from_iter(products.iter().map(|product| product.quadratic_change));
        drop(access);
        self.partial_products = sums;
        let product = (!changes.is_empty()).then(|| Factor::sum(&self.partial_products))?;
        let Some(tracker) = &mut self.tracker else { return Some(product) };
        tracker.move_first(own.moments(), &product, changes).or_else(|| {
            self.tracker = None;
            Some(side.orient(self.problem.data()).mul(own.point()))
        })
    }

    /// The loss after a step, if the Gram and cross products do not resolve it. `factors` are in
    /// the order of their updates, and `product` is that of dense data with the first.
    fn measure_loss(
        &mut self,
        product: Option<Factor<T>>,
        factors @ [first, second]: [&FactorState<T>; 2],
    ) -> Result<f64> {
        let tracked = self.tracker.as_mut().map(|tracker| tracker.move_second(factors));
        if let Some(loss) = tracked.filter(|loss| loss.value > MIN_RESOLVED_PROGRESS * loss.error) {
            return Ok(loss.value);
        }
        let data = find_longer_side(&self.problem).orient(self.problem.data());
        let loss = compute_squared_loss(&data, second.updated(), first.point())?;
        // A tracked product has accumulated rounding errors too, so the next step replaces it.
        let product = product.filter(|_| tracked.is_none());
        self.tracker = product.map(|product| LossTracker::new(product, loss, factors));
        Ok(loss)
    }

    /// ½‖X‖² − ⟨X, WH⟩ + ½⟨WᵀW, HHᵀ⟩, or `None` if it or its change is too near ε·½‖X‖².
    fn estimate_loss(&mut self, cross_term: f64, [a, b]: [&Moments; 2]) -> Option<f64> {
        let null_loss = 0.5 * self.problem.statistics().norm.powi(2);
        let loss = null_loss + cross_term + 0.5 * a.gram.dot(&b.gram);
        let error = T::EPSILON.to_f64() * null_loss;
        let has_stalled = self
            .estimates
            .iter()
            .all(|earlier| (earlier - loss).abs() < MIN_RESOLVED_CHANGE * error);
        self.estimates = [self.estimates[1], self.estimates[2], loss];
        self.needs_residual |=
            has_stalled && loss < MIN_RESOLVED_PROGRESS * error && self.sketch.is_none();
        let is_unresolved = self.needs_residual || loss < MIN_RESOLVED_LOSS * error;
        (!is_unresolved).then_some(loss)
    }
}

fn find_longer_side<T: Real>(problem: &Problem<'_, T>) -> Side {
    let (features, samples) = problem.data().shape();
    if samples >= features { Side::Coefficients } else { Side::Components }
}

/// The sweeps for each cross product. The components of dense data are correlated, so coordinate
/// descent converges slowly. Those of data that are mostly zeros are nearly orthogonal.
pub(super) fn choose_sweep_count<T: Real>(problem: &Problem<'_, T>) -> usize {
    if problem.statistics().is_mostly_zero() { 2 } else { 5 }
}

impl<T: Real> Solver<T> for Hals<'_, T> {
    fn problem(&self) -> &Problem<'_, T> {
        &self.problem
    }

    fn step(&mut self, state: &mut State<T>) -> Result<f64> {
        let (first, parameters) =
            (find_longer_side(&self.problem), state.shared.parameters.clone());
        let (own, other) = state.split_factors_mut(first);
        let moments = own.moments().clone();
        self.tracker.take_if(|tracker| !tracker.is_current([own, other]));
        let product = self.update_first(&parameters, first, (own, &moments), other);

        let (side, (own, other)) = (first.other(), state.split_factors_mut(first.other()));
        let half_step = HalfStep::new(
            self,
            &parameters,
            side,
            Order::Second,
            [own.moments(), other.moments()],
            None,
        );
        let mut access = self.data_access().orient_to(side);
        let (cross_term, product) = match (product, &self.sketch) {
            (Some(product), None) => {
                let statistics = Statistics::new(other, Query::Cross, product);
                let rounds = std::slice::from_ref(&statistics);
                (half_step.update_from_statistics(own, &access, rounds), Some(statistics.sums))
            }
            (coordinates, sketch) => {
                if let Some(sketch) = sketch {
                    access.data = sketch.directions.transposed();
                }
                let basis = coordinates.as_ref().unwrap_or(other.point());
                let pass = (access.build_pass(), &mut [][..]);
                (half_step.update_from_data(own, basis, &access, pass), None)
            }
        };
        drop(access);
        let moments = Moments::from_factor(own.updated());
        let loss = match self.estimate_loss(cross_term, [&moments, other.moments()]) {
            Some(loss) => {
                self.tracker = None;
                loss
            }
            None => self.measure_loss(product, [other, own])?,
        };
        Ok(loss + self.problem.compute_penalty(side, &moments, other.moments()))
    }

    fn initial_momentum(&self) -> Option<Momentum> {
        Some(Momentum::ADDITIVE)
    }
}

impl<T: Real> BlockSolver<T> for Hals<'_, T> {
    fn data_access(&self) -> DataAccess<'_, T> {
        let rank = self.problem.rank();
        DataAccess {
            data: self.problem.data().clone(),
            loss: &Squared,
            query: Query::Cross,
            entry_cost: rank,
            item_cost: (choose_sweep_count(&self.problem) + 2) * rank * rank,
        }
    }

    fn build_panel_solver(&self, subproblem: Subproblem<'_>) -> Box<dyn PanelSolver<T>> {
        Box::new(CoordinateDescent {
            quadratic: Quadratic::new(&subproblem.other.gram, &subproblem.terms),
            rank: self.problem.rank(),
            sweep_count: choose_sweep_count(&self.problem),
            computes_loss: subproblem.computes_loss,
        })
    }

    fn update_block(
        &mut self,
        shared: &SharedState<T>,
        block: &mut FactorState<T>,
    ) -> Result<Statistics<T>> {
        check_block(&self.problem, shared, block)?;
        if self.sketch.is_some() {
            return Err(Error::Unsupported { method: "HALS on a sketch", input: "blocks" });
        }
        if let Some((_, components)) = &shared.request {
            let mut statistics =
                Statistics::new(block, Query::Loss, Factor::zeros(components.len(), 0));
            let loss = compute_squared_loss(self.problem.data(), components, block.point())?;
            // The whole loss is stored as that of the first feature.
            statistics.totals.set(0, 0, loss);
            return Ok(statistics);
        }
        self.tracker = None;
        let own = (&mut *block, &shared.coefficient_moments);
        let product =
            self.update_first(&shared.parameters, Side::Coefficients, own, &shared.components);
        block.basis_buffer = Rows::default();
        let product = product.unwrap_or_else(|| self.problem.data().mul(block.point()));
        Ok(Statistics::new(block, Query::Cross, product))
    }

    fn update_components(
        &mut self,
        shared: &mut SharedState<T>,
        statistics: Statistics<T>,
    ) -> Result<Option<f64>> {
        let query = if shared.request.is_some() { Query::Loss } else { Query::Cross };
        check_statistics(shared, &statistics, query)?;
        let SharedState { components: w, coefficient_moments: h, parameters, request, .. } = shared;
        h.clone_from(&statistics.moments);
        let exact_loss = request.take().map(|_| statistics.totals.get(0, 0));
        let cross_term = exact_loss.is_none().then(|| {
            HalfStep::new(self, parameters, Side::Components, Order::Second, [w.moments(), h], None)
                .update_from_statistics(w, &self.data_access(), &[statistics])
        });
        let moments = Moments::from_factor(w.updated());
        let loss = exact_loss.or_else(|| self.estimate_loss(cross_term?, [&moments, h]));
        *request = loss.is_none().then(|| (Query::Loss, w.updated().clone()));
        Ok(loss.map(|loss| loss + self.problem.compute_penalty(Side::Components, &moments, h)))
    }
}

/// Sweeps on ½hᵀGh − cᵀh. The loss that it reports is −hᵀBᵀx after them.
struct CoordinateDescent<T> {
    quadratic: Quadratic<T>,
    rank: usize,
    sweep_count: usize,
    computes_loss: bool,
}

impl<T: Real> PanelSolver<T> for CoordinateDescent<T> {
    fn create_update(&self) -> PanelUpdate<'_, T> {
        let mut solver = self.quadratic.create_solver(self.sweep_count);
        let [mut target, mut cross] = [(); 2].map(|()| Rows::zeros(self.rank));
        Box::new(move |source, h| {
            let mut totals = Totals::default();
            self.quadratic.initialize_target(&mut target);
            if self.computes_loss {
                cross.clear();
                source.add_sums(Query::Cross, [h, h], [&mut cross, &mut []])?;
                add_to(target.as_flattened_mut(), cross.as_flattened());
            } else {
                source.add_sums(Query::Cross, [h, h], [&mut target, &mut []])?;
            }
            solver.run_sweeps(&target, h, source.lane_count());
            if self.computes_loss {
                totals.loss = compute_lane_dots(h, &cross).map(|product| -product);
            }
            Some(totals)
        })
    }
}
