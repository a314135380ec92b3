//! The features of a 10x Genomics matrix, named and filtered as scanpy does it.

use std::collections::{HashMap, HashSet};

use crate::error::{ErrorKind, Result};
use crate::matrix::LabelledMatrix;
use crate::note::Note;

const GENE_TYPE: &str = "Gene Expression";

/// Labels the features by `symbols`. If some of `types` are gene expression, the rest are skipped.
pub(crate) fn select_genes(
    mut matrix: LabelledMatrix,
    symbols: Option<Vec<String>>,
    types: &[String],
) -> Result<LabelledMatrix, ErrorKind> {
    let mut labels = symbols.map(|symbols| make_unique(symbols.iter().collect()));
    let genes = (0..types.len()).filter(|&index| types[index] == GENE_TYPE);
    let sources: Vec<_> = genes.clone().map(Some).collect();
    if (1..types.len()).contains(&sources.len()) {
        matrix = matrix.select_features(&sources)?;
        labels = labels.map(|labels| genes.map(|index| labels[index].clone()).collect());
        matrix.add_note(Note::NonGeneFeatures { count: types.len() - sources.len() });
    }
    matrix.features.labels = labels;
    Ok(matrix)
}

/// Repeats of a name get `-1`, `-2` and so on, as in anndata.
fn make_unique(names: Vec<&String>) -> Vec<String> {
    let mut used_names: HashSet<String> = names.iter().copied().cloned().collect();
    let mut repeats: HashMap<&String, usize> = HashMap::new();
    let to_unique = |name| {
        let Some(repeat) = repeats.get_mut(name) else {
            repeats.insert(name, 0);
            return name.clone();
        };
        loop {
            *repeat += 1;
            let numbered = format!("{name}-{repeat}");
            if used_names.insert(numbered.clone()) {
                return numbered;
            }
        }
    };
    names.into_iter().map(to_unique).collect()
}
