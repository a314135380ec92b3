//! 10x Genomics directories, read as scanpy's `read_10x_mtx` does: cells are rows, and genes are
//! labeled by symbol.

use std::path::{Path, PathBuf};

use crate::bytes::Bytes;
use crate::deferred::ShouldDefer;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::format::{Format, Signature};
use crate::genes::select_genes;
use crate::matrix::LabelledMatrix;
use crate::note::Note;
use crate::options::{Entry, ReadOptions};
use crate::{directory, mtx, text};

pub(crate) const FORMAT: Format = Format {
    name: "10x",
    signature: Signature::None,
    matches_path: |path| {
        path.is_dir() && list_samples(path).is_ok_and(|samples| !samples.is_empty())
    },
    read,
    defer: Some(defer),
    list: Some(|path| Ok(list_samples(path)?.iter().map(Sample::to_entry).collect())),
};

/// The three files that share a prefix, which may include subdirectories.
#[derive(Clone)]
struct Sample {
    prefix: String,
    matrix: PathBuf,
}

impl Sample {
    fn name(&self) -> &str {
        match self.prefix.trim_end_matches(['_', '-', '.', '/']) {
            "" => "matrix",
            name => name,
        }
    }

    fn to_entry(&self) -> Entry {
        Entry { name: self.name().to_owned(), contents: directory::format_path(&self.matrix) }
    }

    /// The tab-separated cells of the first of `names` that exists, which must have `count` lines.
    fn read_tsv(
        &self,
        root: &Path,
        names: &[&str],
        count: usize,
        options: &ReadOptions,
    ) -> Result<Vec<Vec<String>>> {
        let get_path = |name, gz| root.join(format!("{}{name}{gz}", self.prefix));
        let mut candidates =
            names.iter().flat_map(|&name| [get_path(name, ""), get_path(name, ".gz")]);
        let path = candidates.find(|path| path.exists()).unwrap_or_else(|| get_path(names[0], ""));
        let bytes = Bytes::open(&path)?;
        let (text, _) = text::decode(&bytes, options.encoding);
        let split_cells = |line: &str| -> Vec<String> {
            line.split('\t').map(|cell| cell.trim().trim_matches('"').to_owned()).collect()
        };
        let rows: Vec<_> = text::split_lines(&text)
            .filter(|line| !line.trim().is_empty() && !line.starts_with("# "))
            .map(split_cells)
            .collect();
        if rows.len() != count {
            let mismatch = format!(
                "there are {} lines, but the matrix has {count} {}; the list must have a line for \
                 each and no header",
                rows.len(),
                names[0].trim_end_matches(".tsv")
            );
            return Err(Error::new(path, ErrorKind::Mismatch(mismatch)));
        }
        Ok(rows)
    }
}

fn list_samples(root: &Path) -> Result<Vec<Sample>> {
    let mut samples: Vec<Sample> = Vec::new();
    for matrix in directory::list_contents(root)?.files {
        let name = directory::format_path(&matrix);
        if let Some(prefix) = name.trim_end_matches(".gz").strip_suffix("matrix.mtx") {
            samples.push(Sample { prefix: prefix.to_owned(), matrix });
        }
    }
    // A file and its gzipped copy are one sample.
    samples.dedup_by(|next, previous| next.prefix == previous.prefix);
    Ok(samples)
}

fn read(root: &Path, options: &ReadOptions) -> Result<LabelledMatrix> {
    let sample = select_sample(root, options)?;
    let path = root.join(&sample.matrix);
    label_matrix(mtx::read(&path)?.into_matrix().in_file(&path)?, root, &sample, options)
}

fn defer(
    root: &Path,
    options: &ReadOptions,
    should_defer: ShouldDefer,
) -> Result<Option<LabelledMatrix>> {
    let sample = select_sample(root, options)?;
    let matrix = mtx::defer(&root.join(&sample.matrix), should_defer);
    matrix.map(|matrix| label_matrix(matrix, root, &sample, options)).transpose()
}

fn select_sample(root: &Path, options: &ReadOptions) -> Result<Sample> {
    let (samples, requested_name) = (list_samples(root)?, options.variable.as_deref());
    let is_requested = |sample: &&Sample| {
        requested_name.is_none_or(|name| name == sample.name() || name == sample.prefix)
    };
    let [sample] = samples.iter().filter(is_requested).collect::<Vec<_>>()[..] else {
        return Err(Error::new(
            root,
            ErrorKind::unresolved_variable(
                requested_name,
                samples.iter().map(Sample::to_entry).collect(),
            ),
        ));
    };
    Ok(sample.clone())
}

/// `matrix` has a row for each gene.
fn label_matrix(
    matrix: LabelledMatrix,
    root: &Path,
    sample: &Sample,
    options: &ReadOptions,
) -> Result<LabelledMatrix> {
    let (path, mut matrix) = (root.join(&sample.matrix), matrix.swap_axes());
    let [cell_count, gene_count] = matrix.shape();
    let barcodes = sample.read_tsv(root, &["barcodes.tsv"], cell_count, options)?;
    let names = ["features.tsv", "genes.tsv", "peaks.bed"];
    let features = sample.read_tsv(root, &names, gene_count, options)?;
    matrix.samples.labels =
        Some(barcodes.into_iter().map(|mut cells| cells.swap_remove(0)).collect());
    matrix.add_note(Note::CellsAsRows { name: directory::format_path(&sample.matrix) });
    let get_symbol = |cells: &Vec<String>| match &cells[..] {
        // A peak is a chromosome and a range, and is named as in Cell Ranger's HDF5 files.
        [chromosome, start, end, ..] if start.parse::<u64>().and(end.parse::<u64>()).is_ok() => {
            format!("{chromosome}:{start}-{end}")
        }
        _ => cells.get(1).unwrap_or(&cells[0]).clone(),
    };
    let types: Vec<_> =
        features.iter().map(|cells| cells.get(2).cloned().unwrap_or_default()).collect();
    select_genes(matrix, Some(features.iter().map(get_symbol).collect()), &types).in_file(&path)
}
