//! Word counts from a directory of text files, or from a file with a document on each line.

mod words;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::words::{WordCounter, cut_excerpt};
pub(crate) use self::words::{count_words, split_words};
use crate::bytes::Bytes;
use crate::error::{InFile, Result};
use crate::format::{Format, Signature};
use crate::matrix::LabelledMatrix;
use crate::options::ReadOptions;
use crate::text::is_prose;
use crate::{directory, text};

pub(crate) const FORMAT: Format = Format {
    name: "documents",
    signature: Signature::None,
    matches_path,
    read: |path, options| {
        if path.is_dir() { read_files(path, options) } else { read_lines(path, options) }
    },
    defer: None,
    list: None,
};

fn matches_path(path: &Path) -> bool {
    if path.is_dir() {
        let files = directory::list_contents(path).unwrap_or_default().files;
        let count_files = |kind: fn(&Path) -> bool| files.iter().filter(|file| kind(file)).count();
        return count_files(is_text) > count_files(directory::is_image);
    }
    let has_text_extension = matches!(directory::extension(path).as_str(), "txt" | "text" | "md");
    has_text_extension && path.is_file() && Bytes::open(path).is_ok_and(|bytes| is_prose(&bytes))
}

/// Mail and news archives name their files with a number, or with no extension.
fn is_text(path: &Path) -> bool {
    let extension = directory::extension(path);
    ["txt", "text", "md", "rst", "eml"].contains(&extension.as_str())
        || extension.bytes().all(|byte| byte.is_ascii_digit())
}

fn read_files(root: &Path, options: &ReadOptions) -> Result<LabelledMatrix> {
    let directory::Contents { files, notes } = directory::list_contents(root)?.filter_type(is_text);
    let counter = WordCounter::new(options);
    let read_document = |name: &PathBuf| {
        let bytes = Bytes::open(&root.join(name))?;
        let (text, encoding_note) = text::decode(&bytes, options.encoding);
        Ok((counter.count(&text), cut_excerpt(&text), encoding_note))
    };
    let documents: Vec<Result<_>> = files.par_iter().map(read_document).collect();
    let (counts, excerpts, encoding_notes): (Vec<_>, Vec<_>, Vec<_>) =
        documents.into_iter().collect::<Result<_>>()?;
    let mut matrix = counter.build_matrix(&counts, "text file").in_file(root)?;
    matrix.samples.labels = Some(files.iter().map(|name| directory::format_path(name)).collect());
    matrix.excerpts = Some(excerpts);
    matrix.account.add_distinct(encoding_notes.into_iter().flatten().chain(notes));
    Ok(matrix)
}

fn read_lines(path: &Path, options: &ReadOptions) -> Result<LabelledMatrix> {
    let bytes = Bytes::open(path)?;
    let (text, encoding_note) = text::decode(&bytes, options.encoding);
    let numbered = text::split_lines(&text).zip(1usize..);
    let (lines, labels): (Vec<_>, _) = numbered
        .filter(|(line, _)| !line.trim().is_empty())
        .map(|(line, number)| (line, number.to_string()))
        .unzip();
    let unit = "non-blank line, labeled by its number,";
    let mut matrix = count_words(&lines, unit, options).in_file(path)?;
    matrix.samples.labels = Some(labels);
    matrix.account.notes.extend(encoding_note);
    Ok(matrix)
}
