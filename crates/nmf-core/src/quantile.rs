//! Quantiles of a sample.

/// σ over the median absolute deviation of a normal distribution: 1/Φ⁻¹(¾).
pub const STD_PER_MAD: f64 = 1.4826;

/// The quantile of `values` at `fraction`, interpolated linearly between order statistics
/// (Hyndman and Fan's definition 7, as in NumPy). It reorders `values`, and is NaN if they are empty.
pub fn compute_quantile(values: &mut [f64], fraction: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let position = fraction.clamp(0.0, 1.0) * last as f64;
    let (_, &mut lower, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let upper = (position.fract() > 0.0).then(|| above.iter().copied().min_by(f64::total_cmp));
    match upper.flatten() {
        Some(upper) if upper > lower => lower + position.fract() * (upper - lower),
        _ => lower,
    }
}

/// The median of `values`, which it reorders.
pub fn compute_median(values: &mut [f64]) -> f64 {
    compute_quantile(values, 0.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate_between_order_statistics() {
        let quantile = |fraction| compute_quantile(&mut [8.0, 1.0, 4.0, 2.0], fraction);
        assert_eq!([0.0, 0.25, 0.5, 1.0].map(quantile), [1.0, 1.75, 3.0, 8.0]);
        assert_eq!(compute_median(&mut [f64::INFINITY, 5.0, 1.0]), 5.0);
        assert!(compute_median(&mut []).is_nan());
    }
}
