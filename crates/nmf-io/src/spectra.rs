//! A directory of spectra as instruments export them: a file for each, with the axis in its first
//! column and the intensities in its second.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::array::{Array, Order};
use crate::bytes::Bytes;
use crate::directory::{self, Contents, extension, format_path};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::LabelledMatrix;
use crate::note::Note;
use crate::options::ReadOptions;
use crate::{table, text};

pub(crate) const FORMAT: Format = Format {
    name: "spectra",
    signature: Signature::None,
    matches_path,
    read,
    defer: None,
    list: None,
};

const EXTENSIONS: [&str; 10] =
    ["txt", "csv", "tsv", "dat", "asc", "xy", "dpt", "prn", "tab", "xye"];
/// The files that decide whether a directory holds spectra or documents.
const SAMPLE_FILE_COUNT: usize = 9;
/// Axes are equal within this fraction of their mean step, which allows for rounding.
const AXIS_TOLERANCE: f64 = 0.01;

struct Spectrum {
    axis: Vec<f64>,
    intensities: Vec<f64>,
}

fn is_spectrum(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    EXTENSIONS.contains(&extension(path).as_str()) && !name.starts_with("readme")
}

fn matches_path(root: &Path) -> bool {
    let files = if root.is_dir() {
        directory::list_contents(root).unwrap_or_default().files
    } else {
        Vec::new()
    };
    let candidates: Vec<_> = files.iter().filter(|file| is_spectrum(file)).collect();
    let sample = candidates.iter().step_by(candidates.len().div_ceil(SAMPLE_FILE_COUNT).max(1));
    let is_numeric = |file: &&&PathBuf| {
        Bytes::open(&root.join(file)).is_ok_and(|bytes| {
            !bytes.is_empty() && !text::is_prose(&bytes) && bytes.iter().any(u8::is_ascii_digit)
        })
    };
    // An instrument may save a plot beside each spectrum.
    candidates.len() >= files.iter().filter(|file| directory::is_image(file)).count()
        && 2 * sample.clone().filter(is_numeric).count() > sample.count()
}

fn read(root: &Path, options: &ReadOptions) -> Result<LabelledMatrix> {
    let Contents { files, notes } = directory::list_contents(root)?.filter_type(is_spectrum);
    let options =
        ReadOptions { row_labels: Some(false), detect_text_column: false, ..options.clone() };
    let spectra: Vec<_> =
        files.par_iter().map(|file| read_spectrum(&root.join(file), &options)).collect();
    let spectra = spectra.into_iter().collect::<Result<Vec<_>>>()?;
    let Some(Spectrum { axis, .. }) = spectra.first() else {
        let suggestion = format!("the extensions are {}", EXTENSIONS.join(", "));
        return Err(Error::new(
            root,
            ErrorKind::unsupported("the directory has no spectra", suggestion),
        ));
    };
    let mut values: Vec<f64> = Vec::with_capacity(spectra.len() * axis.len());
    for (spectrum, file) in spectra.iter().zip(&files) {
        if is_same_axis(axis, spectrum.axis.iter()) {
            values.extend(&spectrum.intensities);
        } else if is_same_axis(axis, spectrum.axis.iter().rev()) {
            values.extend(spectrum.intensities.iter().rev());
        } else {
            let mismatch = format!(
                "its axis ({}) differs from that of {} ({}); interpolate the spectra to one axis",
                describe_axis(&spectrum.axis),
                files[0].display(),
                describe_axis(axis)
            );
            return Err(Error::new(root.join(file), ErrorKind::Mismatch(mismatch)));
        }
    }
    let array = Array::new(&[files.len(), axis.len()], Order::RowMajor, values);
    let mut matrix = array.and_then(LabelledMatrix::from_array).in_file(root)?;
    matrix.samples.labels = Some(files.iter().map(|file| format_path(file)).collect());
    matrix.features.labels = Some(axis.iter().map(f64::to_string).collect());
    matrix.add_note(Note::Spectra { count: files.len() });
    matrix.account.notes.extend(notes);
    Ok(matrix)
}

fn read_spectrum(path: &Path, options: &ReadOptions) -> Result<Spectrum> {
    let table = table::parse(&Bytes::open(path)?, options).in_file(path)?;
    let [_, width] = table.shape();
    if width != 2 {
        let cause = format!(
            "a spectrum has an axis and intensities, but this file has {width} numeric columns"
        );
        return Err(Error::new(
            path,
            ErrorKind::misdetected("table", cause, crate::options::Hint::DropColumns),
        ));
    }
    let points = table.to_columns::<f64>();
    let get_column = |column: usize| points.row(column).iter().copied().collect();
    Ok(Spectrum { axis: get_column(0), intensities: get_column(1) })
}

fn is_same_axis<'a>(axis: &[f64], other: impl ExactSizeIterator<Item = &'a f64>) -> bool {
    let tolerance = AXIS_TOLERANCE * (axis[axis.len() - 1] - axis[0]).abs() / axis.len() as f64;
    axis.len() == other.len() && axis.iter().zip(other).all(|(a, b)| (a - b).abs() <= tolerance)
}

fn describe_axis(axis: &[f64]) -> String {
    format!("{} points from {} to {}", axis.len(), axis[0], axis[axis.len() - 1])
}
