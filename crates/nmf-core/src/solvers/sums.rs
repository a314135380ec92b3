//! All that a solver needs from the data: sums over each item's entries.
//!
//! The sums are additive over the entries. Those of a feature can therefore come from the data
//! directly, or from the merged statistics of several blocks, and a solver need not know which.
//! Below, an item h has entries x and predictions p = Bh, where B is the other factor.

use serde::{Deserialize, Serialize};

use super::Statistics;
use crate::data::{Data, Tile};
use crate::factors::basis::GRAM_BATCH_ROWS;
use crate::factors::{Basis, Predictor};
use crate::kernels::{LANES, Lanes, Real, Rows, add_to, for_entries, packed};
use crate::losses::TileLoss;
use crate::parallel::monitor::check_cancelled;

/// Which sums are needed. Each is up to two sets of rows, and the [`Totals`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    /// Bᵀx.
    Cross,
    /// Bᵀ(q∘x), for the loss's weights q.
    Numerator,
    /// That numerator, and the denominator Bᵀ(q∘p).
    Ratio,
    /// The negative gradient of the loss. The total weight is the sum of the curvatures.
    Gradient,
    /// The negative gradient, and the Hessian as a packed lower triangle.
    Hessian,
    /// As the total weight, Σ q∘(Bv)² along a direction v.
    Curvature,
    /// The total loss alone.
    Loss,
}

impl Query {
    /// The number of rows in both sets.
    pub fn count_rows(self, rank: usize) -> usize {
        match self {
            Self::Curvature | Self::Loss => 0,
            Self::Cross | Self::Numerator | Self::Gradient => rank,
            Self::Ratio => 2 * rank,
            Self::Hessian => rank + packed(rank),
        }
    }
}

/// The scalar sums of each item of a panel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// The loss, where it is computed.
    pub loss: Lanes<f64>,
    /// See [`Query`].
    pub weight: Lanes<f64>,
}

/// Computes sums from the data. Each group of a pass needs one.
pub(super) struct SumReader<'r, T: Real> {
    pub(super) predictor: Predictor<'r, T>,
    loss: &'r dyn TileLoss<T>,
    computes_loss: bool,
    gram_scratch: Rows<T>,
}

impl<'r, T: Real> SumReader<'r, T> {
    pub(super) fn new(
        data: &'r Data<'r, T>,
        basis: &'r Basis<'r, T>,
        loss: &'r dyn TileLoss<T>,
        computes_loss: bool,
    ) -> Self {
        let gram_scratch = Rows::zeros(basis.factor().rank() + GRAM_BATCH_ROWS);
        Self { predictor: Predictor::new(data, basis), loss, computes_loss, gram_scratch }
    }

    /// Adds the sums of a panel at `argument` to `first` and `second`. For [`Query::Curvature`]
    /// the argument is the direction, and the weights are those at `point`.
    pub(super) fn add_sums(
        &mut self,
        query: Query,
        panel: usize,
        [point, argument]: [&[Lanes<T>]; 2],
        [first, second]: [&mut [Lanes<T>]; 2],
    ) -> Totals {
        if let Query::Gradient | Query::Hessian = query {
            let (basis, mut scratch) =
                (self.predictor.basis, std::mem::take(&mut self.gram_scratch));
            let totals =
                self.add_gradient(panel, argument, first, &mut |tile, curvatures, weight| {
                    if query == Query::Gradient {
                        return tile.add_by_sample(curvatures.as_flattened(), weight);
                    }
                    // At a high rank one panel of wide data takes seconds.
                    check_cancelled();
                    tile.add_grams(basis, curvatures.as_flattened(), second, &mut scratch);
                });
            self.gram_scratch = scratch;
            return totals;
        }
        let Predictor { reader, basis, predicted, scratch } = &mut self.predictor;
        let (loss, mut totals) = (self.loss, Totals::default());
        reader.visit(panel, |tile| {
            let terms = &mut scratch.as_flattened_mut()[..tile.values.len()];
            if query == Query::Cross {
                return tile.add_cross(basis, tile.values, first);
            }
            if query == Query::Curvature {
                let weights = if loss.is_squared() {
                    tile.weights
                } else {
                    loss.weights(tile, tile.predict(basis, point, predicted), terms);
                    terms
                };
                let changes = tile.predict(basis, argument, predicted);
                for_entries(changes, weights, |change, weight| change * change * weight);
                return tile.add_by_sample(changes, &mut totals.weight);
            }
            let predicted = tile.predict(basis, argument, predicted);
            if self.computes_loss {
                loss.values(tile, predicted, terms);
                tile.add_by_sample(terms, &mut totals.loss);
            }
            if query != Query::Loss {
                loss.weights(tile, predicted, terms);
                if query == Query::Ratio {
                    for_entries(predicted, terms, |p, weight| p * weight);
                    tile.add_cross(basis, predicted, second);
                }
                for_entries(terms, tile.values, |weight, x| weight * x);
                tile.add_cross(basis, terms, first);
            }
        });
        totals
    }

    /// Adds the negative gradient of a panel at `point` to `out`, and passes on each tile's curvatures.
    pub(super) fn add_gradient(
        &mut self,
        panel: usize,
        point: &[Lanes<T>],
        out: &mut [Lanes<T>],
        visit: CurvatureVisitor<'_, T>,
    ) -> Totals {
        let Predictor { reader, basis, predicted, scratch } = &mut self.predictor;
        let (loss, mut totals) = (self.loss, Totals::default());
        reader.visit(panel, |tile| {
            let terms = &mut scratch.as_flattened_mut()[..tile.values.len()];
            let predicted = tile.predict(basis, point, predicted);
            if self.computes_loss {
                loss.values(tile, predicted, terms);
                tile.add_by_sample(terms, &mut totals.loss);
            }
            loss.derivatives(tile, predicted, terms);
            tile.add_cross(basis, predicted, out);
            visit(tile, scratch, &mut totals.weight);
        });
        totals
    }
}

/// Receives a tile, a buffer of [`LANES`] rows that starts with its curvatures, and the total weight.
type CurvatureVisitor<'v, T> = &'v mut dyn FnMut(&Tile<'_, T>, &mut [Lanes<T>], &mut Lanes<f64>);

#[allow(clippy::large_enum_variant, reason = "one lives on the stack of each thread")]
pub(super) enum Origin<'s, T: Real> {
    Data(SumReader<'s, T>),
    /// The statistics of each round so far.
    Merged(&'s [Statistics<T>]),
}

/// Supplies the sums of one panel at a time.
pub struct SumSource<'s, T: Real> {
    origin: Origin<'s, T>,
    panel: usize,
    lane_count: usize,
    /// The number of queries that this panel has made.
    round: usize,
    /// A query that the statistics could not answer.
    pub(super) unanswered: Option<Query>,
}

impl<'s, T: Real> SumSource<'s, T> {
    pub(super) fn new(origin: Origin<'s, T>) -> Self {
        Self { origin, panel: 0, lane_count: 0, round: 0, unanswered: None }
    }

    /// Moves to a panel of a factor with `item_count` items.
    pub(super) fn select_panel(&mut self, panel: usize, item_count: usize) -> &mut Self {
        (self.panel, self.round) = (panel, 0);
        self.lane_count = LANES.min(item_count - panel * LANES);
        self
    }

    /// The number of items in the panel.
    pub fn lane_count(&self) -> usize {
        self.lane_count
    }

    /// Adds the sums at the point and the argument in `arguments` to `out`. Only [`Query::Curvature`] has
    /// an argument that is not a point. Returns `None` if the blocks must compute them first.
    pub fn add_sums(
        &mut self,
        query: Query,
        arguments: [&[Lanes<T>]; 2],
        out: [&mut [Lanes<T>]; 2],
    ) -> Option<Totals> {
        let rounds = match &mut self.origin {
            Origin::Data(reader) => {
                return Some(reader.add_sums(query, self.panel, arguments, out));
            }
            Origin::Merged(rounds) => rounds,
        };
        let Some(Statistics { query: answered, sums, totals, .. }) = rounds.get(self.round) else {
            self.unanswered = Some(query);
            return None;
        };
        assert_eq!(query, *answered, "every panel must make the same query in a round");
        self.round += 1;
        let mut rows = sums.panel(self.panel);
        for out in out {
            let part = rows.split_off(..out.len().min(rows.len())).unwrap_or_default();
            add_to(out.as_flattened_mut(), part.as_flattened());
        }
        let totals = totals.panel(self.panel);
        Some(Totals { loss: totals[0], weight: totals[1] })
    }
}
