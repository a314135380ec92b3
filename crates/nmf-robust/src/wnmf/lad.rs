//! The least absolute deviations step: the V that minimizes |V − P| + λ·S·|V − M| at each entry.
//!
//! The cost is piecewise linear with kinks at P and M, so one of those two is a minimum.

use nalgebra::DMatrix;
use nmf_core::{Error, Real, Result};

/// The images V between the `observed` M and the `product` P = WH, given the `weights` S and
/// the `fidelity` λ.
pub fn lad<T: Real>(
    observed: &DMatrix<T>,
    weights: &DMatrix<T>,
    product: &DMatrix<T>,
    fidelity: f64,
) -> Result<DMatrix<T>> {
    Error::check_non_negative("fidelity", fidelity)?;
    for (what, found) in [("weights", weights.shape()), ("product", product.shape())] {
        if found != observed.shape() {
            return Err(Error::Shape { what, expected: observed.shape(), found });
        }
    }
    weights.iter().try_for_each(|weights| {
        Error::check_non_negative("an entry of weights", weights.to_f64())
    })?;
    let fidelity_weight = |m: T, s: T| {
        if m.is_nan() { T::ZERO } else { T::from_f64_lossy(fidelity) * s }
    };
    Ok(observed
        .zip_zip_map(weights, product, |m, s, p| minimize_entry(m, fidelity_weight(m, s), p)))
}

/// One entry of V, for `fidelity_weight` = λS.
#[inline(always)]
pub(super) fn minimize_entry<T: Real>(observed: T, fidelity_weight: T, product: T) -> T {
    if fidelity_weight > T::ONE { observed } else { product }
}
