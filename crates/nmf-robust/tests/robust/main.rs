//! Tests of nmf-robust through its public API.

mod faces;
mod fits;
mod losses;
mod mixture;
mod tables;
mod wnmf;

use nalgebra::DMatrix;
use nmf_core::losses::SubproblemTerms;
use nmf_core::{Data, Driver, Factors, Problem, Real, Stopping, start};
use nmf_data::metrics::relative_error;
use nmf_robust::{FittedLoss, Kind, LossParameters};

/// A finished fit, whose coefficients were solved again from zero as a model's would be.
struct TestFit<'a, T: Real> {
    problem: Problem<'a, T>,
    factors: Factors<T>,
    loss: FittedLoss,
}

impl<'a, T: Real> TestFit<'a, T> {
    fn new(data: impl Into<Data<'a, T>>, rank: usize, kind: Kind) -> Self {
        Self::from_problem(Problem::new(data, rank).unwrap(), kind, LossParameters::default())
    }

    fn from_problem(problem: Problem<'a, T>, kind: Kind, parameters: LossParameters) -> Self {
        let start = |problem: &Problem<T>| Ok(start::random(problem, 0));
        let (mut factors, loss) = nmf_robust::fit(
            &problem,
            kind,
            parameters,
            &start,
            &mut Driver::new(Stopping::default()),
        )
        .unwrap();
        factors.coefficients = loss
            .solve_coefficients(
                problem.data(),
                &factors.components,
                &SubproblemTerms::non_negative(problem.rank()),
            )
            .unwrap();
        Self { problem, factors, loss }
    }

    fn reconstruct(&self) -> DMatrix<T> {
        let (w, h) = self.problem.export(&self.factors);
        w * h
    }

    /// WH for other samples.
    fn transform(&self, x: &DMatrix<T>) -> DMatrix<T> {
        let (data, terms) = (
            Data::from(x).scaled(1.0 / self.problem.data_scale()),
            SubproblemTerms::non_negative(self.problem.rank()),
        );
        let h = self.loss.solve_coefficients(&data, &self.factors.components, &terms).unwrap();
        self.problem.export(&self.factors).0 * h.to_rows()
    }

    fn compute_distrust(&self) -> (Vec<f64>, DMatrix<T>) {
        let (data, Factors { components, coefficients }) = (self.problem.data(), &self.factors);
        (
            self.loss.distrust(data, components, coefficients).unwrap(),
            self.loss.entry_distrust(data, components, coefficients).unwrap(),
        )
    }
}

fn compute_error(expected: &DMatrix<f64>, estimate: &DMatrix<f64>) -> f64 {
    relative_error(expected, estimate).unwrap()
}
