use nalgebra::DMatrix;
use rand::RngExt;

use super::*;
use crate::random::create_rng;

/// Sample j lies near corner j mod `groups` of a simplex.
fn generate_blobs(groups: usize, samples: usize) -> DMatrix<f64> {
    let mut rng = create_rng(7, 0);
    DMatrix::from_fn(groups, samples, |i, j| {
        f64::from(i == j % groups) + rng.random_range(-0.2..0.2)
    })
}

fn create_cyclic_labels(groups: usize, samples: usize) -> Vec<usize> {
    (0..samples).map(|j| j % groups).collect()
}

#[test]
fn labels_are_invariant_to_scale_and_offset() {
    for (scale, offset) in [(1.0, 0.0), (1e-200, 0.0), (1e200, 0.0), (1.0, 1e10)] {
        let samples = (generate_blobs(7, 300) * scale).add_scalar(offset);
        assert_eq!(KMeans::new(7).run(&samples).unwrap(), create_cyclic_labels(7, 300));
        assert_eq!(Spectral::new(7).run(&samples).unwrap(), create_cyclic_labels(7, 300));
    }
}

#[test]
fn spectral_clustering_separates_two_connected_rings() {
    let mut samples = DMatrix::from_fn(2, 400, |axis, j| {
        let (radius, angle) = ([1.0, 1.5][j % 2], j as f32 * std::f32::consts::TAU / 400.0);
        radius * [angle.cos(), angle.sin()][axis]
    });
    samples = samples.insert_column(400, 0.0);
    samples[(0, 400)] = 1.252;
    assert_eq!(Spectral::new(2).run(&samples).unwrap()[..400], create_cyclic_labels(2, 400));
    assert_ne!(KMeans::new(2).run(&samples).unwrap()[..400], create_cyclic_labels(2, 400));
}

#[test]
fn excess_connected_components_merge_by_distance() {
    let samples =
        DMatrix::from_fn(1, 80, |_, j| [0.0, 100.0, 10.0, 110.0][j % 4] + j as f64 / 80.0);
    assert_eq!(Spectral::new(2).run(&samples).unwrap(), create_cyclic_labels(2, 80));
}

#[test]
fn every_sample_is_nearest_the_mean_of_its_own_cluster() {
    let samples = generate_blobs(3, 90);
    let labels = KMeans::new(8).restarts(1).run(&samples).unwrap();
    let find_members = |c| (0..90).filter(|&j| labels[j] == c).collect::<Vec<_>>();
    let means: Vec<_> =
        (0..8).map(|c| samples.select_columns(&find_members(c)).column_mean()).collect();
    for (sample, &label) in samples.column_iter().zip(&labels) {
        assert!(means.iter().all(|mean| (sample - &means[label]).norm() <= (sample - mean).norm()));
    }
}

#[test]
fn labels_do_not_depend_on_the_thread_count() {
    let samples = generate_blobs(2, 600);
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| (KMeans::new(9).run(&samples), Spectral::new(9).run(&samples)))
    };
    assert_eq!(run(1), run(3));
}

#[test]
fn small_and_duplicate_inputs_give_valid_labels() {
    for samples in 1..12 {
        for clusters in 1..=samples {
            let points = generate_blobs(3, samples);
            for labels in [KMeans::new(clusters).run(&points), Spectral::new(clusters).run(&points)]
            {
                assert_eq!(labels.unwrap().into_iter().max(), Some(clusters - 1));
            }
        }
    }
    assert_eq!(KMeans::new(3).run(&DMatrix::from_element(2, 5, 4.0)).unwrap(), [0; 5]);
}

#[test]
fn coordinates_depend_only_on_the_product() {
    let (w, h) = (generate_blobs(4, 9).transpose(), generate_blobs(4, 20));
    let mixing = generate_blobs(4, 4) * 3.0;
    let one = compute_coordinates(&w, &h).unwrap();
    let other =
        compute_coordinates(&(&w * &mixing), &(mixing.try_inverse().unwrap() * &h)).unwrap();
    assert!((one.tr_mul(&one) - other.tr_mul(&other)).amax() < 1e-9);
}

#[test]
fn errors_name_the_invalid_parameter() {
    let mut samples = generate_blobs(2, 5);
    let get_message = |result: crate::error::Result<Vec<usize>>| result.unwrap_err().to_string();
    assert!(get_message(KMeans::new(6).run(&samples)).contains("clusters is 6"));
    assert!(get_message(Spectral::new(0).run(&samples)).contains("clusters is 0"));
    assert!(get_message(Spectral::new(2).neighbors(5).run(&samples)).contains("from 1 to 4"));
    samples[(1, 3)] = f64::NAN;
    assert!(get_message(KMeans::new(2).run(&samples)).contains("sample 3, feature 1"));
}
