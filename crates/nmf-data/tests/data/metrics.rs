use nalgebra::{DMatrix, dmatrix};
use nmf_data::metrics::*;

fn assert_close(actual: nmf_core::Result<f64>, expected: f64) {
    let actual = actual.unwrap();
    assert!((actual - expected).abs() <= 1e-9 * expected.abs(), "{actual} is not {expected}");
}

#[test]
fn errors_are_measured_across_precisions() {
    let (truth, estimate) = (dmatrix![3.0, 0.0; 0.0, 4.0], dmatrix![3.0f32, 1.0; 0.0, 4.0]);
    assert_close(relative_error(&truth, &estimate), 0.2);
    assert_close(psnr(&truth, &estimate, 50.0), 40.0);
    assert_eq!(psnr(&truth, &truth, 1.0), Ok(f64::INFINITY));
}

#[test]
fn accuracy_uses_the_optimal_matching() {
    assert_close(accuracy(&[0, 0, 0, 0, 0, 1, 1], &[7, 7, 7, 9, 9, 7, 7]), 4.0 / 7.0);
    assert_close(accuracy(&[0, 0, 1, 1], &[0, 1, 2, 3]), 0.5);
    assert_close(accuracy(&[0, 1, 2, 3], &[0, 0, 1, 1]), 0.5);
}

#[test]
fn mutual_information_is_normalized_by_the_mean_entropy() {
    assert_close(normalized_mutual_information(&[0, 0, 1, 1], &[5, 5, 2, 2]), 1.0);
    assert_close(normalized_mutual_information(&[0, 0, 1, 1], &[0, 1, 2, 3]), 2.0 / 3.0);
    assert_close(normalized_mutual_information(&[0, 0, 1, 1], &[0, 1, 0, 1]), 0.0);
}

#[test]
fn angles_ignore_order_and_scale_and_stay_accurate_near_zero() {
    let (truth, estimate) = (dmatrix![1.0, 0.0; 0.0, 1.0], dmatrix![0.0, -1.0, 2.0; 9.0, 0.0, 2.0]);
    assert_eq!(spectral_angles(&truth, &estimate).unwrap()[1], 0.0);
    assert_close(mean_spectral_angle(&truth, &estimate), 22.5);
    assert_close(
        mean_spectral_angle(&dmatrix![1.0; 0.0], &dmatrix![1.0; 1e-12]),
        1e-12f64.to_degrees(),
    );
    assert_close(mean_spectral_angle(&dmatrix![1.0; 0.0], &dmatrix![0.0; 0.0]), 90.0);
}

#[test]
fn vertex_error_minimizes_the_maximum_distance() {
    // In order, the distances are 0 and 8; crossed, they are 5 and 5.
    assert_close(
        compute_vertex_error(&dmatrix![0.0, 4.0; 0.0, 3.0], &dmatrix![0.0, -4.0; 0.0, 3.0]),
        5.0,
    );
    assert_eq!(vertex_recall(&[4, 8, 9, 1], &[1, 2, 4, 4]), 0.5);
}

#[test]
fn mismatched_arguments_are_rejected() {
    let (wide, narrow) = (DMatrix::<f64>::zeros(2, 3), DMatrix::<f64>::zeros(2, 2));
    assert!(psnr(&wide, &narrow, 1.0).unwrap_err().to_string().contains("3 samples"));
    assert!(spectral_angles(&wide, &narrow).is_err());
    assert!(compute_vertex_error(&narrow, &narrow.add_scalar(f64::NAN)).is_err());
    assert!(accuracy(&[0], &[0, 1]).is_err() && accuracy(&[], &[]).is_err());
}
