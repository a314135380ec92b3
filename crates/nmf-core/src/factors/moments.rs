//! The sums over a factor that the other factor's update needs.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::Factor;
use crate::error::{Error, Result};
use crate::kernels::{Isa, LANES, Lanes, Real, add_to, sum_lanes, vectorize};
use crate::parallel::Pass;
use crate::parallel::monitor::run_unmonitored;

/// Panels summed in the working precision before their total moves to `f64`.
pub(crate) const RUN_LENGTH: usize = 8;

/// The Gram matrix and the column sums of a factor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Vec<Vec<f64>>", try_from = "Vec<Vec<f64>>")]
pub struct Moments {
    /// The inner products of the components, such as WᵀW.
    pub gram: DMatrix<f64>,
    /// The sum of each component.
    pub sums: Vec<f64>,
}

impl Moments {
    /// The moments of a whole factor.
    pub fn from_factor<T: Real>(factor: &Factor<T>) -> Self {
        let rank = factor.rank();
        // A cancelled fit needs moments to finish.
        if factor.has_blocks() {
            return run_unmonitored(|| factor.map_blocks(Self::from_factor, (factor,)));
        }
        let parts = run_unmonitored(|| {
            Self::build_pass(factor.len(), rank).map(|panels| {
                Self::from_panels(&factor.rows()[panels.start * rank..panels.end * rank], rank)
            })
        });
        Self::merge_all(parts, rank)
    }

    /// The pass over a factor of `item_count` items.
    pub(crate) fn build_pass(item_count: usize, rank: usize) -> Pass {
        Pass::new(item_count, item_count.saturating_mul(rank).saturating_mul(rank))
            .limit_groups(Self::count_max_groups(item_count, rank))
    }

    /// With more groups, merging their Gram matrices would cost about as much as computing them.
    pub(crate) fn count_max_groups(item_count: usize, rank: usize) -> usize {
        (item_count / rank.max(1) / 2).max(1)
    }

    /// The length of one component.
    pub fn norm(&self, component: usize) -> f64 {
        self.gram[(component, component)].sqrt()
    }

    pub(crate) fn zeros(rank: usize) -> Self {
        Self { gram: DMatrix::zeros(rank, rank), sums: vec![0.0; rank] }
    }

    /// The moments of some whole panels, with only the upper triangle filled.
    pub(crate) fn from_panels<T: Real>(rows: &[Lanes<T>], rank: usize) -> Self {
        let mut moments = Self::zeros(rank);
        rows.chunks(RUN_LENGTH * rank.max(1)).for_each(|run| moments.add_run(run));
        moments
    }

    pub(crate) fn add_run<T: Real>(&mut self, run: &[Lanes<T>]) {
        let rank = self.sums.len();
        (T::kernels().gram)(Isa::detect(), run, rank, self.gram.as_mut_slice());
        vectorize(
            #[inline(always)]
            || {
                for (k, sum) in self.sums.iter_mut().enumerate() {
                    let mut lanes = [T::ZERO; LANES];
                    for panel in run.chunks_exact(rank) {
                        lanes.iter_mut().zip(&panel[k]).for_each(|(sum, &value)| *sum += value);
                    }
                    *sum += sum_lanes(&lanes);
                }
            },
        );
    }

    /// The moments of both parts of a factor, which have the same rank.
    pub fn merge(mut self, next: &Self) -> Self {
        add_to(self.gram.as_mut_slice(), next.gram.as_slice());
        add_to(&mut self.sums, &next.sums);
        self
    }

    /// Merges partial moments in order, and fills the lower triangle.
    pub(crate) fn merge_all(parts: impl IntoIterator<Item = Self>, rank: usize) -> Self {
        let total = parts.into_iter().reduce(|total, part| total.merge(&part));
        let mut total = total.unwrap_or_else(|| Self::zeros(rank));
        total.gram.fill_lower_triangle_with_upper_triangle();
        total
    }
}

/// The serialized form: each column of the Gram matrix, and then the sums.
impl From<Moments> for Vec<Vec<f64>> {
    fn from(Moments { gram, sums }: Moments) -> Self {
        gram.as_slice().chunks(sums.len().max(1)).map(Vec::from).chain([sums]).collect()
    }
}

impl TryFrom<Vec<Vec<f64>>> for Moments {
    type Error = Error;

    fn try_from(mut columns: Vec<Vec<f64>>) -> Result<Self> {
        let sums = columns.pop().unwrap_or_default();
        let (rank, values) = (sums.len(), columns.concat());
        Error::check_length("entries of the Gram matrix", rank * rank, values.len())?;
        Ok(Self { gram: DMatrix::from_vec(rank, rank, values), sums })
    }
}
