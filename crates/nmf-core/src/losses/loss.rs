//! Losses, and the total loss of a fit.

use crate::data::{Data, Tile};
use crate::factors::{Factor, map_predictions};
use crate::kernels::{Real, vectorize};

/// A loss of one entry, given its value x and the prediction p.
///
/// Mark the methods `#[inline(always)]` and keep them free of calls: the solvers then run them
/// with vector instructions, on every kind of data.
pub trait Loss<T: Real>: Sync {
    /// Whether the weight is always one, which saves the solvers a product.
    const IS_SQUARED: bool = false;

    /// The loss.
    fn value(&self, x: T, p: T) -> T;

    /// The q for which ∂loss/∂p = −q·(x − p). For reweighted least
    /// squares it is at most one, and never grows with |x − p|.
    fn weight(&self, x: T, p: T) -> T;

    /// The negative derivative in p, and a positive curvature.
    #[inline(always)]
    fn derivatives(&self, x: T, p: T) -> (T, T) {
        let weight = self.weight(x, p);
        (weight * (x - p), weight)
    }
}

/// A [`Loss`] over a whole tile, times the entries' own weights. Every `Loss` is one.
pub trait TileLoss<T: Real>: Sync {
    /// Whether each weight is just the entry's own.
    fn is_squared(&self) -> bool {
        false
    }

    /// Writes each entry's loss to `out`.
    fn values(&self, tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]);

    /// Writes each entry's weight to `out`.
    fn weights(&self, tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]);

    /// Replaces each prediction by the negative derivative of its loss, and writes each curvature.
    fn derivatives(&self, tile: &Tile<'_, T>, predicted: &mut [T], curvatures: &mut [T]);
}

#[inline(always)]
fn write_weighted<T: Real>(
    tile: &Tile<'_, T>,
    predicted: &[T],
    out: &mut [T],
    compute_term: impl Fn(T, T) -> T,
) {
    vectorize(
        #[inline(always)]
        move || {
            for (((out, &x), &weight), &p) in
                out.iter_mut().zip(tile.values).zip(tile.weights).zip(predicted)
            {
                *out = weight * compute_term(x, p);
            }
        },
    );
}

impl<T: Real, L: Loss<T> + Copy> TileLoss<T> for L {
    fn is_squared(&self) -> bool {
        L::IS_SQUARED
    }

    fn values(&self, tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]) {
        let loss = *self;
        write_weighted(
            tile,
            predicted,
            out,
            #[inline(always)]
            move |x, p| loss.value(x, p),
        );
    }

    fn weights(&self, tile: &Tile<'_, T>, predicted: &[T], out: &mut [T]) {
        let loss = *self;
        write_weighted(
            tile,
            predicted,
            out,
            #[inline(always)]
            move |x, p| loss.weight(x, p),
        );
    }

    fn derivatives(&self, tile: &Tile<'_, T>, predicted: &mut [T], curvatures: &mut [T]) {
        let loss = *self;
        vectorize(
            #[inline(always)]
            move || {
                for (((p, curvature), &x), &weight) in
                    predicted.iter_mut().zip(curvatures).zip(tile.values).zip(tile.weights)
                {
                    let derivatives = loss.derivatives(x, *p);
                    (*p, *curvature) = (weight * derivatives.0, weight * derivatives.1);
                }
            },
        );
    }
}

/// The loss of each sample, over the entries that a pass visits.
pub fn compute_sample_losses<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
    loss: &dyn TileLoss<T>,
) -> Factor<f64> {
    sum_by_sample(data, components, coefficients, &|tile, p, out| loss.values(tile, p, out))
}

/// Writes a term for each entry of a tile, given the predictions.
type WriteTerms<'w, T> = &'w (dyn Fn(&Tile<'_, T>, &[T], &mut [T]) + Sync);

/// Each sample's sum of terms, over the entries that a pass visits.
pub(crate) fn sum_by_sample<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
    write_terms: WriteTerms<'_, T>,
) -> Factor<f64> {
    map_predictions(data, components, coefficients, 1, 8, |sums, tile, predicted, terms| {
        write_terms(tile, predicted, terms);
        tile.add_by_sample(terms, &mut sums[0]);
    })
}

/// The loss over the entries that a pass visits.
pub fn compute_total_loss<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
    loss: &dyn TileLoss<T>,
) -> f64 {
    compute_sample_losses(data, components, coefficients, loss).sums()[0]
}
