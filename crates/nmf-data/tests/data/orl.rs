use std::fs;
use std::path::{Path, PathBuf};

use nmf_core::cluster::{Spectral, compute_coordinates};
use nmf_data::metrics::accuracy;
use nmf_data::orl::{self, Source};

fn write_pgm(path: &Path, level: impl Fn(usize, usize) -> u8) {
    let mut bytes = b"P5\n48 64\n255\n".to_vec();
    bytes.extend((0..48 * 64).map(|pixel| level(pixel % 48, pixel / 48)));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

#[test]
fn photographs_are_averaged_by_area_and_grouped_by_directory() {
    let directory = tempfile::tempdir().unwrap();
    write_pgm(&directory.path().join("s2/1.pgm"), |x, _| if x == 1 { 90 } else { 0 });
    write_pgm(&directory.path().join("s2/2.pgm"), |_, y| 2 * y as u8);
    write_pgm(&directory.path().join("s10/1.pgm"), |_, _| 255);
    fs::write(directory.path().join("README"), "faces").unwrap();

    let faces = orl::load(directory.path()).unwrap();
    assert_eq!((&faces.subjects[..], faces.subject_count()), (&[0, 0, 1][..], 2));
    assert_eq!(faces.source, Source::Photographs { width: 48, height: 64 });
    assert_eq!(faces.pixels.as_slice()[..3], [30.0, 30.0, 0.0]);
    assert_eq!([31, 32].map(|pixel| faces.pixels[(pixel, 1)]), [1.0, 5.0]);
    assert_eq!(faces.pixels.column(2).min(), 255.0);
}

#[test]
fn error_reports_the_missing_path() {
    assert!(orl::load("absent.mat").unwrap_err().to_string().contains("absent.mat"));
}

#[test]
#[ignore = "needs NMF_DATA"]
fn cropped_faces_are_upright_and_cluster_by_person() {
    let directory = PathBuf::from(std::env::var_os("NMF_DATA").unwrap());
    let faces = orl::load(directory.join("faces/ORL_32x32.mat")).unwrap();
    assert_eq!((faces.pixels.shape(), faces.subject_count()), ((1024, 400), 40));
    let mean = faces.pixels.column_mean();
    let asymmetry = |flip: usize| (0..1024).map(|p| (mean[p] - mean[p ^ flip]).abs()).sum::<f64>();
    assert!(asymmetry(31) < 0.5 * asymmetry(31 * 32));

    let basis = nmf_core::linalg::svd(&faces.pixels).unwrap().u.columns(0, 40).into_owned();
    let points = compute_coordinates(&basis, &basis.tr_mul(&faces.pixels)).unwrap();
    let score = accuracy(&faces.subjects, &Spectral::new(40).run(&points).unwrap()).unwrap();
    assert!(score >= 0.79, "{score}");
}
