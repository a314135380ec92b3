//! The Frobenius loss, ½‖X − WH‖².

use super::loss::{Loss, compute_sample_losses};
use crate::data::Data;
use crate::error::Result;
use crate::factors::{Factor, Moments};
use crate::kernels::{Real, Rows, accumulate, compute_lane_dots};
use crate::parallel::Pass;

/// ½(x − p)²: the Frobenius loss.
#[derive(Clone, Copy, Debug)]
pub struct Squared;

impl<T: Real> Loss<T> for Squared {
    const IS_SQUARED: bool = true;

    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        T::from_f64_lossy(0.5) * (x - p) * (x - p)
    }

    #[inline(always)]
    fn weight(&self, _: T, _: T) -> T {
        T::ONE
    }
}

/// ½(x − p)² less the ½p² that a zero would cost, for passes that skip zeros.
#[derive(Clone, Copy)]
struct SquaredExcess;

impl<T: Real> Loss<T> for SquaredExcess {
    #[inline(always)]
    fn value(&self, x: T, p: T) -> T {
        x * (T::from_f64_lossy(0.5) * x - p)
    }

    #[inline(always)]
    fn weight(&self, _: T, _: T) -> T {
        T::ONE
    }
}

/// Each sample's ½‖x − Wh‖², weighted and over the observed entries.
pub fn compute_squared_losses<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
) -> Result<Factor<f64>> {
    if data.has_blocks() {
        return data.map_blocks(compute_squared_losses, (components, coefficients));
    }
    if !data.has_implicit_zeros() || data.is_weighted()? {
        return Ok(compute_sample_losses(
            &data.with_dense_iteration(),
            components,
            coefficients,
            &Squared,
        ));
    }
    // The zeros come in through ‖Wh‖², which nearly cancels the rest, so this needs f64.
    let (components, coefficients) = (components.cast::<f64>(), coefficients.cast::<f64>());
    let mut losses =
        compute_sample_losses(&data.cast(), &components, &coefficients, &SquaredExcess);
    let (gram, rank) = (Moments::from_factor(&components).gram, components.rank());
    let pass = Pass::new(data.samples(), data.samples() * rank * rank);
    losses.for_panels(
        pass,
        || Rows::zeros(rank),
        |product, panel, out| {
            product.clear();
            accumulate(coefficients.panel(panel), gram.as_slice(), rank, product);
            let fitted = compute_lane_dots(product, coefficients.panel(panel));
            out[0].iter_mut().zip(fitted).for_each(|(loss, fitted)| *loss += 0.5 * fitted);
        },
    );
    Ok(losses)
}

/// ½‖X − WH‖², weighted and over the observed entries. It stays accurate near an exact fit.
pub fn compute_squared_loss<T: Real>(
    data: &Data<'_, T>,
    components: &Factor<T>,
    coefficients: &Factor<T>,
) -> Result<f64> {
    // Unlike `max`, `clamp` keeps NaN.
    Ok(compute_squared_losses(data, components, coefficients)?.sums()[0].clamp(0.0, f64::INFINITY))
}
