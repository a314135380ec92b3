use nalgebra::DMatrix;
use nmf_core::linalg;
use nmf_data::separable::Generator;
use nmf_data::strategies::create_seeded_config;
use nmf_separable::reduce;
use proptest::prelude::*;

use crate::draw_normal;

/// Checks the reduction against a full SVD.
fn assert_matches_full_svd(data: &DMatrix<f64>, rank: usize) {
    let (reduced, full) = (reduce(data, rank).unwrap(), linalg::svd(data).unwrap());
    let leading = full.u.columns(0, rank);
    let angle = (&reduced.basis - leading * leading.tr_mul(&reduced.basis)).norm();
    assert!(angle < 1e-3, "{angle}");
    for k in 0..rank {
        assert!((reduced.values[k] / full.values[k] - 1.0).abs() < 1e-4);
    }
    assert!((reduced.basis.tr_mul(data) - reduced.coordinates).norm() < 1e-13 * data.norm());
}

proptest! {
    #![proptest_config(create_seeded_config(48))]

    #[test]
    fn weak_directions_are_accurate(rank in 1..8usize, extra_count in 0..40usize, samples in 8..3000usize, exponent in 0.0..9.0, seed: u64) {
        let kappa = 10f64.powf(exponent);
        let generator = Generator::dirichlet(rank + extra_count, samples, rank).condition(kappa);
        assert_matches_full_svd(&generator.generate(1e-3 / kappa, seed)?.data, rank);
    }
}

#[test]
fn subspace_is_accurate_without_a_spectral_gap() {
    assert_matches_full_svd(&draw_normal(60, 4000, 1), 5);
}

#[test]
fn a_direction_that_only_one_sample_has_is_found() {
    let mut data =
        Generator::dirichlet(40, 6000, 5).generate(1e-3, 2).unwrap().data.insert_row(0, 0.0);
    data.column_mut(1).fill(0.0);
    data[(0, 1)] = 100.0;
    assert_matches_full_svd(&data, 4);
    assert_matches_full_svd(&data, 6);
}
