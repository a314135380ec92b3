//! Gene programs of single cells, from raw counts.
//!
//! It follows cNMF (Kotliar et al. 2019), with the clustering, the rank rule and the refit of
//! [`consensus`](crate::consensus). Overdispersed genes are selected and scaled to unit variance.
//! Their least-squares consensus gives usages, on which every gene is then regressed.

mod genes;
mod model;
mod regression;
mod scaling;

use genes::{compute_gene_statistics, select_genes};
pub use model::{ProgramModel, Usages};
use nalgebra::DMatrix;
use nmf_core::parallel::monitor::report_progress;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Error, Real, Result};
use regression::GeneRegression;
use scaling::{cap_cell_norms, normalize_sums, refit, scale_genes};
use serde::{Deserialize, Serialize};

use crate::blocks::retry_lost_blocks;
use crate::consensus::{Agreement, Consensus, Replicates};
use crate::counts::validate_counts;
use crate::engine::Note;
use crate::ranking::find_largest;

/// The settings of a search for gene programs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Programs {
    replicates: Replicates,
    gene_count: usize,
    #[serde(skip_serializing)]
    gene_names: Option<Vec<String>>,
}

/// Gene programs, their usages in each cell, and their marker genes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GenePrograms {
    /// The programs over all genes, and all that is needed to apply them to other cells.
    #[serde(skip)]
    pub model: ProgramModel,
    /// Programs × cells: exactly what [`ProgramModel::transform`] gives for the counts.
    #[serde(skip)]
    pub usages: DMatrix<f32>,
    /// All genes × programs: by how many standard deviations a gene's counts per million exceed
    /// their mean in a cell of average depth that uses only that program.
    #[serde(skip)]
    pub gene_scores: DMatrix<f32>,
    /// ‖X − WH‖/‖X‖ on the selected, scaled genes. Counting noise keeps it near 0.9.
    pub relative_error: f64,
    /// The stability of the programs, and the scores of the ranks.
    #[serde(flatten)]
    pub agreement: Agreement,
    /// Diagnostics on the data and the result.
    pub notes: Vec<Note>,
}

impl GenePrograms {
    /// The indices of up to `count` genes with the highest scores in `program`, in descending order.
    pub fn find_top_genes(&self, program: usize, count: usize) -> Vec<usize> {
        find_largest(self.gene_scores.column(program).iter().map(|&score| score.into()), count)
    }
}

impl Default for Programs {
    fn default() -> Self {
        Self::new(Replicates::default())
    }
}

impl Programs {
    /// The default number of overdispersed genes.
    pub const DEFAULT_GENE_COUNT: usize = 2000;

    /// A search with these replicates.
    pub fn new(replicates: Replicates) -> Self {
        Self { replicates, gene_count: Self::DEFAULT_GENE_COUNT, gene_names: None }
    }

    /// The number of overdispersed genes that the consensus is fitted on.
    pub fn gene_count(self, gene_count: usize) -> Self {
        Self { gene_count, ..self }
    }

    /// Names for the genes, by which the model finds them in other data.
    pub fn gene_names(self, names: impl Into<Option<Vec<String>>>) -> Self {
        Self { gene_names: names.into(), ..self }
    }

    /// Finds the programs of raw `counts`, genes × cells. It computes in `f32`.
    pub fn run<'a, T: Real>(&self, counts: impl Into<Data<'a, T>>) -> Result<GenePrograms> {
        self.run_data(&counts.into().cast())
    }

    fn run_data(&self, counts: &Data<'_, f32>) -> Result<GenePrograms> {
        self.replicates.validate()?;
        Error::check_parameter(self.gene_count > 0, "gene_count", self.gene_count, "at least 1")?;
        if let Some(names) = &self.gene_names {
            Error::check_length("gene_names", counts.features(), names.len())?;
        }
        run_in_thread_pool(usize::MAX, || retry_lost_blocks(|| self.find_programs(counts)))
    }

    fn find_programs(&self, counts: &Data<'_, f32>) -> Result<GenePrograms> {
        const METHOD: &str = "a search for gene programs";
        report_progress("selecting genes", 0, 0);
        let totals = validate_counts(counts, METHOD)?;
        let cell_scales: Vec<f64> =
            totals.iter().map(|&total| if total > 0.0 { 1e6 / total } else { 0.0 }).collect();
        let genes = compute_gene_statistics(counts, &cell_scales);
        let selected_genes = select_genes(&genes, self.gene_count);
        if selected_genes.is_empty() {
            return Err(Error::Unsupported {
                method: METHOD,
                input: "counts with no gene that varies over 3 or more cells",
            });
        }
        let count_scales: Vec<f64> =
            selected_genes.iter().map(|&gene| genes[gene].count_std).collect();
        let scaled = scale_genes(counts, &selected_genes, &count_scales)?;
        let fit = Consensus::new(self.replicates.clone()).run(cap_cell_norms(&scaled)?)?;

        report_progress("scoring genes", 0, 0);
        let (coefficients, relative_error) = refit(&scaled, &fit.model)?;
        // As in cNMF, the scores weight each cell by its depth, and the programs do not.
        let mean_depth = (coefficients.sum() / counts.samples() as f32).max(f32::MIN_POSITIVE);
        let regress = |usages| GeneRegression::new(counts, &cell_scales, &usages);
        let gene_scores = regress(&coefficients / mean_depth)?.solve_scores(&genes);
        let regression = regress(normalize_sums(coefficients))?;
        let model = ProgramModel {
            gene_count: genes.len(),
            gene_names: self.gene_names.clone(),
            programs: regression.solve_programs()?.data.into(),
            gene_scales: selected_genes.iter().map(|&gene| genes[gene].std).collect(),
            selected_genes,
        };
        let sources: Vec<_> = model.selected_genes.iter().copied().map(Some).collect();
        Ok(GenePrograms {
            usages: model.solve_usages(counts, &sources)?.usages,
            gene_scores,
            model,
            relative_error,
            agreement: fit.agreement,
            notes: fit.notes,
        })
    }
}

pub(crate) fn register_tasks(table: &mut nmf_core::blocks::TaskTable) {
    table
        .add(genes::sum_gene_powers)
        .add(scale_genes)
        .add(scaling::list_cell_norms)
        .add(scaling::apply_norm_cap);
}
