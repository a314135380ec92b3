//! `nmf programs`: the gene programs of single cells, and a saved model's usages in other cells.

use std::path::{Path, PathBuf};

use clap::Args;
use nmf_io::{Axis, LabelledMatrix};
use nmfkit::SavedModel;
use nmfkit::labels::needs_transpose;
use nmfkit::nalgebra::DMatrix;
use nmfkit::programs::{self, GenePrograms, ProgramModel};

use crate::arguments::CommonArgs;
use crate::error::Result;
use crate::job::{Job, create_numbered_axis, get_label};
use crate::replicates::{ReplicateArgs, describe_choice, write_agreement};
use crate::streaming::{MemoryArgs, load_data};

/// The genes of each program in top_genes.csv, and in the report.
const WRITTEN_GENE_COUNT: usize = 100;
const SHOWN_GENE_COUNT: usize = 12;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf programs cells.h5ad --ranks 5..10 -o programs")]
pub(crate) struct Programs {
    /// Raw counts with a row for each cell: an h5ad or 10x file or directory, or any other matrix
    counts: PathBuf,
    /// The number of overdispersed genes to fit
    #[arg(long, value_name = "N", default_value_t = programs::Programs::DEFAULT_GENE_COUNT as u32, value_parser = clap::value_parser!(u32).range(1..))]
    genes: u32,
    #[command(flatten)]
    replicates: ReplicateArgs,
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    memory: MemoryArgs,
}

impl Programs {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("programs", &self.counts, &self.common, |job| {
            // The selected genes are copied.
            self.memory.apply(job, self.replicates.get_max_rank(), 1);
            let input = job.read(&self.counts)?;
            let data = load_data::<f32>(job, &input)?;
            let (result, settings) = self.replicates.run(job, |replicates| {
                let settings = programs::Programs::new(replicates)
                    .gene_count(self.genes as usize)
                    .gene_names(input.features.labels.clone());
                Ok((settings.run(&data)?, settings))
            })?;
            let names = create_numbered_axis("program", result.model.rank());
            // A row for each gene, as `varm` has.
            job.write_matrix(
                "programs",
                &input.features,
                &names,
                &result.model.programs().transpose(),
            )?;
            job.write_matrix(
                "gene_scores",
                &input.features,
                &names,
                &result.gene_scores.transpose(),
            )?;
            write_top_genes(job, &result, &names, &input.features)?;
            write_usages(job, &input, &result.usages)?;
            write_agreement(job, &result.agreement, &names)?;
            job.add_notes(&result.notes);
            job.record_fields(&result);
            job.record("settings", settings);
            job.record("selected_genes", result.model.selected_genes().len());
            job.output.write_bytes("model.nmf", SavedModel::Programs(result.model).to_bytes())?;
            Ok(describe_choice(&result.agreement))
        })
    }
}

fn write_top_genes(job: &mut Job, result: &GenePrograms, names: &Axis, genes: &Axis) -> Result<()> {
    let programs = || 0..result.model.rank();
    let top_genes: Vec<_> =
        programs().map(|k| result.find_top_genes(k, WRITTEN_GENE_COUNT)).collect();
    let format_row = |position: usize| {
        let get_gene =
            |indices: &Vec<usize>| indices.get(position).map(|&gene| get_label(genes, gene));
        top_genes.iter().map(|indices| get_gene(indices).unwrap_or_default()).collect()
    };
    let rows = (0..top_genes.iter().map(Vec::len).max().unwrap_or(0)).map(format_row);
    let header = programs().map(|k| get_label(names, k)).collect();
    job.output.write("top_genes.csv", |path| {
        nmf_io::table::write_records(path, [header].into_iter().chain(rows))
    })?;

    let create_chart = |k: usize| {
        let to_bar = |&gene: &usize| (get_label(genes, gene), result.gene_scores[(gene, k)].into());
        (get_label(names, k), top_genes[k].iter().take(SHOWN_GENE_COUNT).map(to_bar).collect())
    };
    let caption = "The genes that each program raises most, in standard deviations of their counts per million.";
    job.report
        .add_section("Top genes", caption)
        .add_bar_charts(programs().map(create_chart).collect());
    Ok(())
}

fn write_usages(job: &mut Job, input: &LabelledMatrix, usages: &DMatrix<f32>) -> Result<()> {
    let names = create_numbered_axis("program", usages.nrows());
    job.write_matrix("usages", &input.samples, &names, usages)?;
    let section = job.report.add_section(
        "Usages",
        "The fraction of each cell's counts that each program accounts for.",
    );
    section.add_usage_map(&names.labels.unwrap_or_default(), usages.ncols(), &|cell| {
        usages.column(cell).map(f64::from)
    })
}

/// `nmf transform` for a model of programs.
pub(super) fn apply_model(job: &mut Job, path: &Path, model: &ProgramModel) -> Result<String> {
    let input = job.read_oriented(path, |matrix| {
        needs_transpose(
            model.gene_names(),
            matrix.samples.labels.as_deref(),
            matrix.features.labels.as_deref(),
        )
    })?;
    let data = load_data::<f32>(job, &input)?;
    let bar = job.create_progress_bar("Transforming");
    let result = bar.run(|| model.transform(&data, input.features.labels.as_deref()))?;
    write_usages(job, &input, &result.usages)?;
    job.add_notes(&result.notes);
    job.record("rank", model.rank());
    Ok(format!("Found the usages of {} programs in {} cells.", model.rank(), input.shape()[0]))
}
