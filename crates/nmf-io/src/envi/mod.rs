//! ENVI cubes and spectral libraries. The data file is mapped and never copied whole.
//!
//! [`read`](crate::read) takes the path of the header or of the data. A value is
//! `(stored × gain + offset) / reflectance scale factor`, or NaN where the stored one equals
//! `data ignore value`. Bands that `bbl` marks as bad are skipped.

mod layout;
mod write;

use std::path::{Path, PathBuf};

pub use self::write::write;
use crate::array::Order;
use crate::bytes::Bytes;
pub use crate::cube::Header;
use crate::directory::{extension, is_image};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::{Grid, LabelledMatrix};
use crate::note::Note;
use crate::options::Encoding;
use crate::text;

pub(crate) const FORMAT: Format = Format {
    name: "envi",
    signature: Signature::None,
    matches_path: |path| match extension(path).as_str() {
        "hdr" => true,
        "csv" | "tsv" | "txt" => false,
        _ => path.is_file() && find_header_file(path).is_some(),
    },
    read: |path, options| read(path, options.encoding),
    defer: None,
    list: None,
};

const DATA_EXTENSIONS: [&str; 12] =
    ["img", "dat", "raw", "bin", "bsq", "bil", "bip", "sli", "cube", "envi", "hyspex", "rfl"];
/// Files beside a cube that are not its data.
const SIDECAR_EXTENSIONS: [&str; 14] = [
    "hdr", "sta", "enp", "roi", "ovr", "aux", "xml", "txt", "csv", "log", "mat", "npy", "npz",
    "zip",
];

/// Reads a cube from the bytes of its two files.
pub fn parse(header: &[u8], data: Vec<u8>) -> Result<LabelledMatrix, ErrorKind> {
    build_matrix(Header::parse(&text::decode(header, None).0)?, Bytes::new(data))
}

fn read(path: &Path, encoding: Option<Encoding>) -> Result<LabelledMatrix> {
    let pair = match extension(path).as_str() {
        "hdr" => find_data_file(path).map(|data| (path.to_owned(), data)),
        _ => find_header_file(path).map(|header| (header, path.to_owned())),
    };
    let Some((header_path, data_path)) = pair else {
        let cause = "the other file of this ENVI pair is missing";
        let suggestion = "NAME.hdr needs a data file such as NAME, NAME.img or NAME.dat";
        return Err(Error::new(path, ErrorKind::unsupported(cause, suggestion)));
    };
    let header_bytes = Bytes::open(&header_path)?;
    let (header_text, encoding_note) =
        text::decode_labels(&header_bytes, encoding).in_file(&header_path)?;
    let header = Header::parse(&header_text).in_file(&header_path)?;
    let data = match header.get("file compression") {
        Some("1") => Bytes::open(&data_path)?,
        _ => Bytes::map(&data_path)?,
    };
    let mut matrix = build_matrix(header, data).map_err(|kind| match kind {
        ErrorKind::Truncated { .. } => Error::new(data_path, kind),
        _ => Error::new(header_path, kind),
    })?;
    matrix.account.notes.extend(encoding_note);
    Ok(matrix)
}

fn list_cases(extension: &str) -> [String; 2] {
    [extension.to_owned(), extension.to_uppercase()]
}

fn find_header_file(data: &Path) -> Option<PathBuf> {
    let names = |hdr: String| [data.with_added_extension(&hdr), data.with_extension(&hdr)];
    list_cases("hdr").into_iter().flat_map(names).find(|path| path.is_file())
}

/// The file with the header's stem and a usual extension, else the largest with any other.
fn find_data_file(header: &Path) -> Option<PathBuf> {
    let extensions = [""].into_iter().chain(DATA_EXTENSIONS).flat_map(list_cases);
    let mut usual = extensions.map(|extension| header.with_extension(extension));
    usual.find(|path| path.is_file()).or_else(|| {
        let siblings = std::path::absolute(header).ok()?.parent()?.read_dir().ok()?;
        let is_data = |path: &PathBuf| {
            path.file_stem() == header.file_stem()
                && path.is_file()
                && !is_image(path)
                && !SIDECAR_EXTENSIONS.contains(&extension(path).as_str())
        };
        let paths = siblings.flatten().map(|entry| header.with_file_name(entry.file_name()));
        paths
            .filter(is_data)
            .max_by_key(|path| (path.metadata().map_or(0, |file| file.len()), path.clone()))
    })
}

fn build_matrix(header: Header, mut data: Bytes) -> Result<LabelledMatrix, ErrorKind> {
    let cube = layout::take_cube(&header, &mut data)?;
    let (height, width) = (cube.lines, cube.width);
    let mut matrix = LabelledMatrix::from_cube(cube);
    let (labels, good_bands) = (header.band_labels()?, header.good_bands()?);
    let band_count = labels.len();
    matrix.features.labels = Some(good_bands.iter().map(|&band| labels[band].clone()).collect());
    if header.is_library() {
        let names = header.get_list("spectra names").filter(|names| names.len() == height);
        matrix.samples.labels = names.map(|names| names.into_iter().map(str::to_owned).collect());
        matrix.add_note(Note::EnviLibrary { spectrum_count: height, band_count });
    } else {
        matrix.samples.grid = Some(Grid { height, width, channels: 1, order: Order::RowMajor });
        let interleave = header.get("interleave").unwrap_or("bsq by default").to_owned();
        matrix.add_note(Note::EnviCube { height, width, band_count, interleave });
    }
    let scale_keys = ["data gain values", "data offset values", "reflectance scale factor"];
    let keys: Vec<_> = scale_keys.into_iter().filter(|key| header.get(key).is_some()).collect();
    let notes = [
        (good_bands.len() < band_count)
            .then(|| Note::BadBands { count: band_count - good_bands.len() }),
        header.get("data ignore value").map(|value| Note::NoDataValue { value: value.into() }),
        (!keys.is_empty()).then_some(Note::Scaled { keys }),
        (!data.is_empty()).then(|| Note::TrailingBytes { count: data.len() }),
    ];
    matrix.account.notes.extend(notes.into_iter().flatten());
    matrix.envi = Some(header);
    Ok(matrix)
}
