//! Real-world variants of each format, round trips, and corrupt files.

mod arrays;
mod blocks;
mod corrupt;
mod counts;
mod documents;
mod envi;
mod hdf5;
mod images;
mod public_data;
mod round_trips;
mod signatures;
mod spectra;
mod table_annotations;
mod tables;
mod tiff_files;
mod workbooks;
mod writers;

use std::path::PathBuf;

use nmf_io::{LabelledMatrix, ReadOptions};
use proptest::test_runner::{Config, RngSeed};

/// A temporary directory of files to read.
struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    fn write_image(&self, name: &str, image: &image::DynamicImage) {
        match name.contains(".tif") {
            true => _ = self.write(name, writers::encode_tiff(image)),
            false => image.save(self.path(name)).unwrap(),
        }
    }

    fn read_with(&self, name: &str, options: &ReadOptions) -> nmf_io::Result<LabelledMatrix> {
        nmf_io::read(self.path(name), options)
    }

    fn read(&self, name: &str) -> nmf_io::Result<LabelledMatrix> {
        nmf_io::read(self.path(name), &ReadOptions::default())
    }

    fn read_variable(&self, name: &str, variable: &str) -> nmf_io::Result<LabelledMatrix> {
        let options = ReadOptions { variable: Some(variable.into()), ..Default::default() };
        nmf_io::read(self.path(name), &options)
    }
}

fn read(name: &str, contents: impl AsRef<[u8]>) -> nmf_io::Result<LabelledMatrix> {
    TestDirectory::new().write(name, contents).read(name)
}

/// The values, sample by sample, checked against the solvers' view.
fn get_values(matrix: &LabelledMatrix) -> Vec<f64> {
    let values = matrix.to_columns::<f64>().as_slice().to_vec();
    let (data, features) = (matrix.data::<f64>().unwrap(), matrix.shape()[1]);
    for (index, value) in values.iter().enumerate() {
        let (sample, feature, mut actual) =
            (index / features, index % features, [[0.0; nmf_core::backend::LANES]]);
        data.read(feature..feature + 1, sample..sample + 1, &mut actual);
        assert!(actual[0][0] == *value || value.is_nan() && actual[0][0].is_nan(), "entry {index}");
    }
    values
}

/// The values as text, in which NaN equals NaN.
fn format_values(matrix: &LabelledMatrix) -> String {
    format!("{:?}", get_values(matrix))
}

fn get_labels(axis: &nmf_io::Axis) -> Vec<&str> {
    axis.labels.iter().flatten().map(String::as_str).collect()
}

#[track_caller]
fn assert_note_contains(matrix: &LabelledMatrix, phrase: &str) {
    assert!(matrix.account.join(" ").contains(phrase), "no {phrase:?} in {:?}", matrix.account);
}

#[track_caller]
fn assert_error_contains<T: std::fmt::Debug>(result: nmf_io::Result<T>, phrases: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "no {phrases:?} in {message:?}");
}

fn create_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
