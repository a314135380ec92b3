//! The losses against their formulas.

use nmf_core::Loss;
use nmf_data::strategies::create_seeded_config;
use nmf_robust::losses::{Cauchy, Huber, Hypersurface};
use proptest::prelude::*;

/// The weighted square must majorize the loss, with equality at `e`. That fixes the weight,
/// and makes reweighted least squares a descent.
fn check_majorization(loss: impl Loss<f64>, formula: impl Fn(f64) -> f64, e: f64, distant: f64) {
    assert!((loss.value(e, 0.0) - formula(e)).abs() < 1e-10);
    for other in [distant, e - 1e-3, e + 1e-3] {
        let bound = formula(e) + 0.5 * loss.weight(e, 0.0) * (other * other - e * e);
        assert!(formula(other) <= bound + 1e-10);
    }
}

proptest! {
    #![proptest_config(create_seeded_config(256))]

    #[test]
    fn values_and_weights_follow_the_formulas(scale in 0.1..5.0f64, e in -20.0..20.0, distant in -20.0..20.0) {
        let (square, cutoff) = (scale * scale, 3.0 * scale);
        let huber = |e: f64| if e.abs() < scale { 0.5 * e * e } else { scale * e.abs() - 0.5 * square };
        let cauchy = |e: f64| 0.5 * square * (e * e / square).ln_1p();
        check_majorization(Huber { threshold: scale }, huber, e, distant);
        check_majorization(Hypersurface { scale }, |e| square * ((1.0 + e * e / square).sqrt() - 1.0), e, distant);
        check_majorization(Cauchy::new(scale), cauchy, e, distant);
        check_majorization(Cauchy { scale, cutoff }, |e| cauchy(e.abs().min(cutoff)), e, distant);
    }
}

#[test]
fn loss_with_a_large_scale_is_least_squares_even_in_single_precision() {
    let values: [f32; 2] =
        [Cauchy::new(1e6).value(3.0, 1.0), Hypersurface { scale: 1e6 }.value(3.0, 1.0)];
    assert!(values.iter().all(|value| (value - 2.0).abs() < 1e-5), "{values:?}");
}
