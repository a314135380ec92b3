//! The `nmf` binary, run as a user would run it.

mod browser;
mod consensus;
mod fit;
mod inputs;
mod jobs;
mod labels;
mod output_directory;
mod readme;
#[cfg(unix)]
mod signals;
mod streaming;
mod topics;
mod unmix;
mod usage;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use nmf_io::{LabelledMatrix, Order, ReadOptions};
use serde_json::Value;

const NMF: &str = env!("CARGO_BIN_EXE_nmf");

/// A temporary working directory.
struct TestDirectory(tempfile::TempDir);

struct Outcome {
    status: Option<i32>,
    /// Standard output, then standard error.
    output: String,
}

impl TestDirectory {
    /// Starts with `x.csv`: 12 labelled samples of four features, exactly of rank 2.
    fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        let row = |i: usize| {
            let (p, q) = (i % 4, 1 + i % 3 * (i % 2));
            format!("{i:03},{},{},{},{}\n", 2 * p, p + q, 3 * q, 4 * p + q)
        };
        sandbox.write_file("x.csv", format!(",a,b,c,d\n{}", (0..12).map(row).collect::<String>()));
        sandbox
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        std::fs::write(self.get_path(name), contents).unwrap();
    }

    fn write_array(&self, name: &str, shape: &[usize], value: impl Fn(usize) -> f32) {
        let values: Vec<_> = (0..shape.iter().product()).map(value).collect();
        nmf_io::npy::write(self.get_path(name), shape, Order::RowMajor, &values).unwrap();
    }

    /// Twelve smooth 16 × 20 images, in two subdirectories of `faces`.
    fn write_images(&self) {
        for image in 0..12 {
            let level = |index: usize| {
                (40 + index % 20 * (1 + image % 4) + index / 20 * (1 + image % 3) * 2) as u8
            };
            let pixels: Vec<_> = (0..320).map(level).collect();
            self.write_file(
                &format!("faces/s{}/{image}.pgm", image / 6),
                [b"P5 20 16 255\n", &pixels[..]].concat(),
            );
        }
    }

    /// `scene.hdr`: 12 × 10 mixtures of three spectra in 16 bands. Band 3 is bad, and pixel 7 has no data.
    fn write_scene(&self) {
        let spectrum = |material: usize, band: usize| {
            200.0 + 3000.0 / (1.0 + (band as f64 - 6.0 * material as f64).powi(2) / 8.0)
        };
        let value = |index: usize| {
            let (pixel, band) = (index / 16, index % 16);
            let fractions = [pixel % 10, pixel / 10, 1].map(|fraction| fraction as f64);
            let fractions = if pixel % 5 == 0 {
                [0, 1, 2].map(|k| f64::from(pixel / 5 % 3 == k))
            } else {
                fractions
            };
            let mixed = (0..3).map(|k| fractions[k] * spectrum(k, band)).sum::<f64>()
                / fractions.iter().sum::<f64>();
            (if pixel == 7 {
                -9999
            } else if band == 3 {
                30_000
            } else {
                mixed.round() as i16
            })
            .to_le_bytes()
        };
        self.write_file("scene.img", (0..120 * 16).flat_map(value).collect::<Vec<_>>());
        let list = |item: fn(usize) -> usize| {
            (0..16).map(|band| item(band).to_string()).collect::<Vec<_>>().join(", ")
        };
        let (wavelengths, bbl) =
            (list(|band| 400 + 50 * band), list(|band| usize::from(band != 3)));
        self.write_file(
            "scene.hdr",
            format!(
                "ENVI\nsamples = 10\nlines = 12\nbands = 16\ndata type = 2\ninterleave = bip\n\
             wavelength = {{{wavelengths}}}\nbbl = {{{bbl}}}\ndata ignore value = -9999\n\
             reflectance scale factor = 10000\nmap info = {{UTM, 1, 1, 500.5, 700.5}}\n"
            ),
        );
    }

    /// `news.txt`: 40 lines that alternate between two subjects.
    fn write_documents(&self) {
        let subjects =
            [["ship", "sail", "harbour", "crew", "mast"], ["bank", "loan", "rate", "debt", "coin"]];
        let line = |index: usize| {
            format!(
                "The {}.\n",
                [0, 1, 2, 2].map(|step| subjects[index % 2][(index / 2 + step) % 5]).join(" and ")
            )
        };
        self.write_file("news.txt", (0..40).map(line).collect::<String>());
    }

    fn create_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command
    }

    fn try_run_nmf(&self, arguments: &str) -> Outcome {
        Outcome::from_command(self.create_command(NMF).args(arguments.split_whitespace()))
    }

    /// Runs a command that must succeed, and returns its output.
    #[track_caller]
    fn run_nmf(&self, arguments: &str) -> String {
        let outcome = self.try_run_nmf(arguments);
        assert_eq!(outcome.status, Some(0), "nmf {arguments}: {}", outcome.output);
        outcome.output
    }

    fn read_text(&self, name: &str) -> String {
        std::fs::read_to_string(self.get_path(name)).unwrap()
    }

    fn read_summary(&self, directory: &str) -> Value {
        serde_json::from_str(&self.read_text(&format!("{directory}/summary.json"))).unwrap()
    }

    fn read_matrix(&self, name: &str) -> LabelledMatrix {
        nmf_io::read(self.get_path(name), &ReadOptions::default()).unwrap()
    }

    /// With the file's rows.
    fn read_values(&self, name: &str) -> nmfkit::nalgebra::DMatrix<f64> {
        self.read_matrix(name).to_columns::<f64>().transpose()
    }

    /// Hidden entries included.
    fn list_entries(&self, directory: &str) -> Vec<String> {
        let name = |entry: std::io::Result<std::fs::DirEntry>| {
            entry.unwrap().file_name().into_string().unwrap()
        };
        let mut names: Vec<_> = self.get_path(directory).read_dir().unwrap().map(name).collect();
        names.sort();
        names
    }
}

impl Outcome {
    fn from_command(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        Self {
            status: status.code(),
            output: String::from_utf8([stdout, stderr].concat()).unwrap(),
        }
    }

    #[track_caller]
    fn assert_fails(&self, status: i32, phrases: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.output);
        assert_contains(&self.output, phrases);
    }
}

#[track_caller]
fn assert_contains(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in {text:.3000}");
    }
}

fn get_repository_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}
