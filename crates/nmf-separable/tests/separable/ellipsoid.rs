use std::assert_matches;

use nalgebra::DMatrix;
use nmf_data::separable::NoiseNorm;
use nmf_data::strategies::{create_seeded_config, scale_factor, separable};
use nmf_separable::{Error, mvee};
use proptest::prelude::*;

use crate::{compute_condition_number, draw_normal};

proptest! {
    #![proptest_config(create_seeded_config(64))]

    #[test]
    fn duality_gap_certificate_is_valid(rank in 1..12usize, extra_count in 0..600usize, copies in 1..3usize, scale in scale_factor(), seed: u64) {
        let distinct = draw_normal(rank, rank + extra_count, seed) * scale;
        let points = DMatrix::from_fn(rank, copies * distinct.ncols(), |i, j| distinct[(i, j / copies)]);
        let tolerance = 1e-9;
        let ellipsoid = mvee(&points, tolerance)?;
        let mapped = &ellipsoid.factor * &points;
        prop_assert!(mapped.column_iter().all(|point| point.norm_squared() <= 1.0 + 1e-12));
        prop_assert!(ellipsoid.weights.iter().all(|&weight| weight > 0.0));
        prop_assert!((ellipsoid.weights.iter().sum::<f64>() - 1.0).abs() < 1e-12);

        // By weak duality, no feasible L has a larger determinant than (r·Σ uppᵀ)⁻¹.
        let mut moment = DMatrix::zeros(rank, rank);
        for (&j, &weight) in ellipsoid.support.iter().zip(&ellipsoid.weights) {
            prop_assert!(mapped.column(j).norm_squared() >= 1.0 - 3.0 * tolerance);
            moment.ger(rank as f64 * weight, &mapped.column(j), &mapped.column(j), 1.0);
        }
        prop_assert!((-moment.determinant().ln() - ellipsoid.gap).abs() < 1e-11);
        prop_assert!(ellipsoid.gap <= 1.01 * rank as f64 * tolerance);
    }

    #[test]
    fn without_noise_the_vertices_become_orthonormal(problem in separable(2..=8, 0, 1e9)) {
        let problem = problem.with_noise_size(NoiseNorm::Spectral, 0.0);
        let (ellipsoid, vertices) = (mvee(&problem.data, 1e-9)?, &problem.vertices);
        prop_assert!(compute_condition_number(&(&ellipsoid.factor * vertices)) < 1.0 + 1e-5);
        if compute_condition_number(vertices) < 1e3 {
            let expected = (vertices * vertices.transpose()).try_inverse().unwrap();
            prop_assert!((ellipsoid.matrix() - &expected).norm() < 1e-7 * expected.norm());
        }
    }
}

#[test]
fn points_on_the_unit_sphere_give_the_identity() {
    let mut points = draw_normal(4, 3000, 0);
    points.column_iter_mut().for_each(|mut point| _ = point.normalize_mut());
    let ellipsoid = mvee(&points, 1e-8).unwrap();
    assert!((ellipsoid.matrix() - DMatrix::identity(4, 4)).norm() < 1e-3);
}

#[test]
fn invalid_points_and_tolerances_are_rejected() {
    let flat = DMatrix::from_fn(3, 9, |i, j| (i + j) as f64);
    assert_eq!(
        mvee(&flat, 1e-6).unwrap_err(),
        Error::TooFewIndependent { requested: 3, independent: 2 }
    );
    assert_matches!(mvee(&DMatrix::zeros(0, 4), 1e-6), Err(Error::Empty { .. }));
    assert_matches!(mvee(&flat.map(|x| 1.0 / x), 1e-6), Err(Error::Infinite { .. }));
    assert_matches!(mvee(&draw_normal(2, 5, 0), f64::NAN), Err(Error::Parameter { .. }));
}
