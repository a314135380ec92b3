//! The input files under a directory, in natural order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::note::{ItemList, Note, SkipReason};
use crate::output::{Manifest, is_output_directory};

/// The contents of a directory, as paths relative to it.
#[derive(Default)]
pub(crate) struct Contents {
    /// In natural order: `s2` before `s10`.
    pub(crate) files: Vec<PathBuf>,
    /// The notes on excluded files.
    pub(crate) notes: Vec<Note>,
}

impl Contents {
    /// Excludes the files of other types, with a note.
    pub(crate) fn filter_type(mut self, has_type: fn(&Path) -> bool) -> Self {
        let excluded: Vec<_> = self.files.extract_if(.., |file| !has_type(file)).collect();
        let labels = ItemList::new(&excluded, |file| format_path(file));
        self.notes.extend(Note::from_skipped(SkipReason::FileType, labels));
        self
    }
}

/// Lists the files under `root`, except hidden ones and the output of `nmf`.
pub(crate) fn list_contents(root: &Path) -> Result<Contents> {
    let (mut files, mut excluded) = (Vec::new(), Vec::new());
    let is_input = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        if name.starts_with(b".") || name == b"__MACOSX" {
            return false;
        }
        let is_output = entry.file_type().is_dir() && is_output_directory(entry.path());
        if is_output {
            excluded.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
        !is_output
    };
    let walk = walkdir::WalkDir::new(root).min_depth(1).follow_links(true);
    for entry in walk.into_iter().filter_entry(is_input) {
        let entry = entry.map_err(|error| Error {
            path: error.path().unwrap_or(root).to_owned(),
            kind: std::io::Error::from(error).into(),
        })?;
        if entry.file_type().is_file() {
            files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
    }
    // `root` may itself be an output directory. Images are the only results that a directory
    // reader accepts, and they are the intended input if there are no others.
    let results: HashSet<_> = Manifest::read(root).into_iter().flat_map(|run| run.files).collect();
    if files.iter().any(|file| is_image(file) && !results.contains(file)) {
        excluded.extend(files.extract_if(.., |file| results.contains(file)));
    }
    let mut keyed: Vec<_> =
        files.into_iter().map(|file| (format_path(&file).to_lowercase(), file)).collect();
    keyed.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0).then_with(|| a.1.cmp(&b.1)));
    excluded.sort();
    let labels = ItemList::new(&excluded, |path| format_path(path));
    let notes = Note::from_skipped(SkipReason::Output, labels).into_iter().collect();
    Ok(Contents { files: keyed.into_iter().map(|(_, file)| file).collect(), notes })
}

/// A file's extension in lower case, ignoring a final `.gz`.
pub(crate) fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    name.rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}

/// A relative path as a label that is the same on every system.
pub(crate) fn format_path(name: &Path) -> String {
    name.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// Whether a path has the extension of an image format that can be read.
pub fn is_image(path: &Path) -> bool {
    let extensions = ["pgm", "ppm", "pbm", "pnm", "png", "tif", "tiff", "jpg", "jpeg"];
    extensions.contains(&extension(path).as_str())
}
