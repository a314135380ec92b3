//! Gene programs with their gene selection and scaling, and their application to other cells.

use std::collections::HashMap;

use nalgebra::DMatrix;
use nmf_core::{Data, Error, Mixture, Real, Result, nnls};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::scaling::{normalize_sums, scale_genes};
use crate::blocks::retry_lost_blocks;
use crate::counts::validate_counts;
use crate::engine::Note;

/// Gene programs, and what is needed to find their usages in other cells. Save it as a
/// [`SavedModel`](crate::SavedModel).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct ProgramModel {
    pub(super) gene_count: usize,
    pub(super) gene_names: Option<Vec<String>>,
    /// One program after another, over all genes.
    pub(super) programs: Vec<f32>,
    /// The genes that usages are fitted on, in ascending order.
    pub(super) selected_genes: Vec<usize>,
    /// The standard deviation of each of those, in counts per million.
    pub(super) gene_scales: Vec<f64>,
}

/// The usages of programs in some cells.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Usages {
    /// Programs × cells. A column sums to one, or is zero for a cell with none of the selected genes.
    #[serde(skip)]
    pub usages: DMatrix<f32>,
    /// Diagnostics on the cells and the genes.
    pub notes: Vec<Note>,
}

impl ProgramModel {
    /// The number of programs.
    pub fn rank(&self) -> usize {
        self.programs.len() / self.gene_count
    }

    /// All genes × programs, in counts per million.
    pub fn programs(&self) -> DMatrix<f32> {
        DMatrix::from_column_slice(self.gene_count, self.rank(), &self.programs)
    }

    /// The names of all genes, if any were given.
    pub fn gene_names(&self) -> Option<&[String]> {
        self.gene_names.as_deref()
    }

    /// The indices of the overdispersed genes, which usages are fitted on.
    pub fn selected_genes(&self) -> &[usize] {
        &self.selected_genes
    }

    /// The usages of raw `counts`, genes × cells. If both sides have names, the genes may be in any
    /// order, and those that are missing are left out of the fit rather than taken as zeros.
    pub fn transform<'a, T: Real>(
        &self,
        counts: impl Into<Data<'a, T>>,
        gene_names: Option<&[String]>,
    ) -> Result<Usages> {
        self.transform_data(&counts.into().cast(), gene_names)
    }

    fn transform_data(
        &self,
        counts: &Data<'_, f32>,
        gene_names: Option<&[String]>,
    ) -> Result<Usages> {
        let sources = self.locate_genes(counts.features(), gene_names)?;
        validate_counts(counts, "a model of gene programs")?;
        retry_lost_blocks(|| self.solve_usages(counts, &sources))
    }

    /// For each selected gene, its index in the data.
    fn locate_genes(
        &self,
        gene_count: usize,
        gene_names: Option<&[String]>,
    ) -> Result<Vec<Option<usize>>> {
        let Some((expected, found)) = self.gene_names().zip(gene_names) else {
            Error::check_length("genes in the data", self.gene_count, gene_count)?;
            return Ok(self.selected_genes.iter().copied().map(Some).collect());
        };
        Error::check_length("gene_names", gene_count, found.len())?;
        let indices: HashMap<_, usize> = number_occurrences(found).into_iter().zip(0..).collect();
        let keys = number_occurrences(expected);
        let sources: Vec<_> =
            self.selected_genes.iter().map(|&gene| indices.get(&keys[gene]).copied()).collect();
        let (shared_count, example) =
            (sources.iter().flatten().count(), keys[self.selected_genes[0]].0);
        let requirement =
            format!("at least the rank, {}; the model names genes like {example:?}", self.rank());
        Error::check_parameter(
            shared_count >= self.rank(),
            "the number of the model's genes in the data",
            shared_count,
            requirement,
        )?;
        Ok(sources)
    }

    pub(super) fn solve_usages(
        &self,
        counts: &Data<'_, f32>,
        sources: &[Option<usize>],
    ) -> Result<Usages> {
        let present: Vec<usize> =
            (0..sources.len()).filter(|&index| sources[index].is_some()).collect();
        let scales: Vec<f64> = present.iter().map(|&index| self.gene_scales[index]).collect();
        let scaled =
            scale_genes(counts, &sources.iter().copied().flatten().collect::<Vec<_>>(), &scales)?;
        let components = DMatrix::from_fn(present.len(), self.rank(), |row, k| {
            self.programs[k * self.gene_count + self.selected_genes[present[row]]]
                / scales[row] as f32
        });
        let usages = normalize_sums(nnls(&scaled, &components, Mixture::NonNegative)?);
        let empty = scaled.compute_statistics()?.empty_samples;
        let (missing, total) = (sources.len() - present.len(), sources.len());
        let notes = [
            (!empty.is_empty()).then_some(Note::EmptySamples(empty)),
            (missing > 0).then_some(Note::MissingGenes { missing, total }),
        ];
        Ok(Usages { usages, notes: notes.into_iter().flatten().collect() })
    }

    fn is_consistent(&self) -> bool {
        self.gene_count > 0
            && !self.programs.is_empty()
            && self.programs.len().is_multiple_of(self.gene_count)
            && self.programs.iter().all(|value| value.is_finite())
            && self.gene_names().is_none_or(|names| names.len() == self.gene_count)
            && !self.selected_genes.is_empty()
            && self.selected_genes.iter().all(|&gene| gene < self.gene_count)
            && self.gene_scales.len() == self.selected_genes.len()
            && self.gene_scales.iter().all(|&scale| scale.is_finite() && scale > 0.0)
    }
}

impl Serialize for ProgramModel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for ProgramModel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let model = Some(Self::deserialize(deserializer)?).filter(Self::is_consistent);
        model.ok_or_else(|| de::Error::custom("the fields of its programs are inconsistent"))
    }
}

/// Each name with the number of its earlier occurrences, since gene symbols repeat.
fn number_occurrences(names: &[String]) -> Vec<(&str, usize)> {
    let mut counts = HashMap::new();
    names
        .iter()
        .map(|name| (name.as_str(), *counts.entry(name).and_modify(|n| *n += 1).or_insert(0)))
        .collect()
}
