//! β-divergences by multiplicative updates (Lee and Seung 2001; Févotte and Idier 2011):
//!
//! H ← H ∘ (Wᵀ(Q∘X) / Wᵀ(Q∘WH))^γ, with Q = (WH)^(β−2).
//!
//! Under Kullback-Leibler the denominator is the sums of W, so a half step costs 2r multiply-adds
//! for each stored entry. Other divergences visit every entry, at 3r each.

use super::factor_state::normalize_lanes;
use super::half_step::{DataAccess, PanelSolver, PanelUpdate, Subproblem};
use super::sums::{Origin, Query, SumReader, SumSource};
use super::{BlockSolver, Momentum, Solver, State, block, refine_coefficients};
use crate::data::Data;
use crate::error::Result;
use crate::factors::{Basis, Factor, Moments};
use crate::kernels::{LANES, Lanes, Real, Rows, for_lanes, for_lanes_with};
use crate::losses::{Divergence, PreparedDivergence, Problem, SubproblemTerms};

/// Updates that bring a sample near enough to its optimum for Newton's method, if γ is one.
const WARM_UP_UPDATES: f64 = 6.0;
const MAX_NEWTON_STEPS: usize = 60;

/// Multiplicative updates, extrapolated or as first published.
pub struct Multiplicative<'a, T: Real> {
    problem: Problem<'a, T>,
    divergence: PreparedDivergence<'a, T>,
    initial_momentum: Option<Momentum>,
}

impl<'a, T: Real> Multiplicative<'a, T> {
    /// Extrapolated updates. Fails on negative data, and on zeros if β ≤ 0.
    pub fn new(problem: &Problem<'a, T>, divergence: Divergence) -> Result<Self> {
        Ok(Self {
            problem: problem.clone().with_homogeneity_degree(divergence.beta),
            divergence: divergence.prepare_block(problem.data(), problem.statistics())?,
            initial_momentum: Some(Momentum::MULTIPLICATIVE),
        })
    }

    /// Lee and Seung's plain updates, under which the divergence never rises.
    pub fn lee_seung(problem: &Problem<'a, T>, divergence: Divergence) -> Result<Self> {
        Ok(Self { initial_momentum: None, ..Self::new(problem, divergence)? })
    }
}

impl<T: Real> Solver<T> for Multiplicative<'_, T> {
    fn problem(&self) -> &Problem<'_, T> {
        &self.problem
    }

    fn step(&mut self, state: &mut State<T>) -> Result<f64> {
        Ok(block::step_in_memory(self, state))
    }

    fn relative_step_length(&self) -> f64 {
        0.1
    }

    fn initial_momentum(&self) -> Option<Momentum> {
        self.initial_momentum
    }
}

impl<T: Real> BlockSolver<T> for Multiplicative<'_, T> {
    fn data_access(&self) -> DataAccess<'_, T> {
        DataAccess {
            data: self.divergence.data.clone(),
            loss: &*self.divergence.loss,
            query: choose_query(&self.divergence),
            entry_cost: 3 * self.problem.rank(),
            item_cost: 0,
        }
    }

    fn build_panel_solver(&self, subproblem: Subproblem<'_>) -> Box<dyn PanelSolver<T>> {
        Box::new(RatioUpdate::new(&self.divergence, subproblem.terms, subproblem.other))
    }

    fn compute_objective(&self, loss: f64, penalty: f64, moments: [&Moments; 2]) -> f64 {
        self.divergence.complete_loss(loss, moments) + penalty
    }
}

fn choose_query<T: Real>(divergence: &PreparedDivergence<'_, T>) -> Query {
    if divergence.omits_prediction_sum { Query::Numerator } else { Query::Ratio }
}

impl Divergence {
    /// Each sample's best coefficients on `components`, for data at unit scale.
    pub fn solve_coefficients<T: Real>(
        self,
        data: &Data<'_, T>,
        components: &Factor<T>,
        terms: &SubproblemTerms,
    ) -> Result<Factor<T>> {
        let (divergence, rank) = (self.prepare(data)?, components.rank());
        let solver =
            RatioUpdate::new(&divergence, terms.clone(), &Moments::from_factor(components));
        let (data, loss, mut buffer) = (&divergence.data, &*divergence.loss, Rows::default());
        let basis = Basis::new(data, components, &mut buffer);
        let initial = T::from_f64_lossy(1.0 / rank as f64);
        let mut coefficients = Factor::from_fn(data.samples(), rank, |_, _| initial);
        let create_worker = || {
            let reader = SumReader::new(data, &basis, loss, false);
            (solver.create_update(), SumSource::new(Origin::Data(reader)))
        };
        let update_count = (WARM_UP_UPDATES / solver.exponent.max(0.5)) as usize;
        let pass = data.build_pass(update_count * 3 * rank);
        coefficients.for_panels(pass, create_worker, |(update, source), panel, h| {
            for _ in 0..update_count {
                update(source.select_panel(panel, data.samples()), h);
            }
        });
        refine_coefficients(
            data,
            components,
            &solver.terms,
            loss,
            &mut coefficients,
            MAX_NEWTON_STEPS,
        );
        Ok(coefficients)
    }
}

struct RatioUpdate<T> {
    terms: SubproblemTerms,
    query: Query,
    /// γ.
    exponent: f64,
    floor: T,
}

impl<T: Real> PanelSolver<T> for RatioUpdate<T> {
    fn create_update(&self) -> PanelUpdate<'_, T> {
        let [mut numerator, mut denominator] = [(); 2].map(|()| Rows::zeros(self.terms.l1.len()));
        Box::new(move |source, h| {
            numerator.clear();
            let penalties = self.terms.list_penalties::<T>();
            for_lanes_with(&mut denominator, h, penalties, |[l1, l2], _, _, h| l1 + l2 * h);
            let totals = source.add_sums(self.query, [h, h], [&mut numerator, &mut denominator])?;
            self.apply(h, &mut numerator, &mut denominator);
            Some(totals)
        })
    }
}

impl<T: Real> RatioUpdate<T> {
    fn new(
        divergence: &PreparedDivergence<'_, T>,
        terms: SubproblemTerms,
        other: &Moments,
    ) -> Self {
        let exponent = match divergence.beta {
            beta if beta < 1.0 => 1.0 / (2.0 - beta),
            beta => 1.0 / (beta - 1.0).max(1.0),
        };
        let (terms, query) = (divergence.complete_terms(terms, other), choose_query(divergence));
        Self { terms, query, exponent, floor: divergence.floor }
    }

    fn apply(&self, h: &mut [Lanes<T>], numerator: &mut [Lanes<T>], denominator: &mut [Lanes<T>]) {
        let SubproblemTerms { fixed, sum_to_one, .. } = self.terms;
        if sum_to_one {
            (0..LANES).for_each(|lane| self.add_multiplier(h, numerator, denominator, lane));
        }
        let (ratios, exponent, floor) = (numerator, T::from_f64_lossy(self.exponent), self.floor);
        for_lanes(ratios, denominator, |_, numerator, denominator| {
            numerator / denominator.clamp_min(T::TINY * T::TINY)
        });
        if self.exponent != 1.0 {
            for_lanes(
                ratios,
                h,
                #[inline(always)]
                move |_, ratio, _| {
                    let power = (exponent * ratio.fast_ln()).fast_exp();
                    if ratio > T::ZERO { power } else { ratio }
                },
            );
        }
        for_lanes(&mut h[fixed..], &ratios[fixed..], move |_, h, ratio| {
            let updated = (h * ratio).clamp_min(floor);
            if (ratio > T::ZERO) | (sum_to_one & (h > T::ZERO)) { updated } else { T::ZERO }
        });
        if sum_to_one {
            normalize_lanes(h);
        }
    }

    /// Adds to one sample's denominators the Lagrange multiplier λ that solves
    /// Σₖ (aₖ/(denominatorₖ + λ))^γ = 1, where aₖ = hₖ^(1/γ)·numeratorₖ. The sum is convex in λ, so
    /// Newton's method converges from below.
    fn add_multiplier(
        &self,
        h: &[Lanes<T>],
        numerator: &[Lanes<T>],
        denominator: &mut [Lanes<T>],
        lane: usize,
    ) {
        let exponent = self.exponent;
        let scaled =
            |k: usize| h[k][lane].to_f64().powf(1.0 / exponent) * numerator[k][lane].to_f64();
        let terms = || {
            (0..h.len())
                .map(|k| (scaled(k), denominator[k][lane].to_f64()))
                .filter(|(a, _)| *a > 0.0)
        };
        let Some(mut multiplier) = terms().map(|(a, b)| a - b).reduce(f64::max) else { return };
        for _ in 0..30 {
            let (sum, slope) = terms().fold((0.0, 0.0), |(sum, slope), (a, b)| {
                let shifted = (b + multiplier).max(a);
                let value = (a / shifted).powf(exponent);
                (sum + value, slope + exponent * value / shifted)
            });
            multiplier += (sum - 1.0) / slope;
            if sum - 1.0 < 1e-9 {
                break;
            }
        }
        for (k, row) in denominator.iter_mut().enumerate() {
            row[lane] = T::from_f64_lossy((row[lane].to_f64() + multiplier).clamp_min(scaled(k)));
        }
    }
}
