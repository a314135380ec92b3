//! `nmf anchors`: the samples that all the others are mixtures of.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use nmf_io::LabelledMatrix;
use nmfkit::separable::memory::Shape;
use nmfkit::separable::{AnchorSearch, Method};
use nmfkit::{Mixture, check_memory, nnls, with_precision};

use crate::arguments::{CommonArgs, create_enum_parser};
use crate::error::Result;
use crate::factors::Factors;
use crate::job::{Float, Job, create_axis, create_numbered_axis, get_label};
use crate::report::format_percent;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf anchors spectra.csv -r 4 --method spa -o anchors")]
pub(crate) struct Anchors {
    /// A table, array, sparse matrix, cube or directory, with a row for each sample
    input: PathBuf,
    /// The number of anchors
    #[arg(short, long, value_name = "K", display_order = 0)]
    rank: NonZeroUsize,
    /// How to pick them; min-volume extrapolates vertices where no sample is pure
    #[arg(long, default_value_t, value_parser = create_enum_parser(&Method::ALL, Method::name))]
    method: Method,
    /// Scale each sample to sum to one first, so that brightness does not count
    #[arg(long)]
    normalize: bool,
    /// For the smoothed method, how many samples make each vertex
    #[arg(long, value_name = "N")]
    neighbours: Option<NonZeroUsize>,
    /// Make each sample's coefficients add up to one
    #[arg(long)]
    sum_to_one: bool,
    #[command(flatten)]
    common: CommonArgs,
}

impl Anchors {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("anchors", &self.input, &self.common, |job| {
            let input = job.read(&self.input)?;
            with_precision!(input.dtype().fits_f32(), T => self.run_search::<T>(job, &input))
        })
    }

    fn run_search<T: Float>(&self, job: &mut Job, input: &LabelledMatrix) -> Result<String> {
        let data = input.data::<T>()?;
        let search = AnchorSearch::new(self.rank.get())
            .method(self.method)
            .normalize(self.normalize)
            .seed(job.seed())
            .neighbours(self.neighbours.map(usize::from));
        // Without this, a lack of memory for the coefficients would show only after the search.
        check_memory(Shape::from_data(&data).estimate_coefficients_memory(self.rank.get()) as u128)?;
        let (anchors, coefficients, error) =
            job.create_progress_bar("Picking anchors").run(|| {
                let anchors = search.run(&data)?;
                let coefficients =
                    nnls(&data, &anchors.vertices, Mixture::from_sum_to_one(self.sum_to_one))?;
                let error = nmfkit::relative_error(&data, &anchors.vertices, &coefficients)?;
                Ok((anchors, coefficients, error))
            })?;

        let labels: Vec<_> =
            anchors.indices.iter().map(|&row| get_label(&input.samples, row)).collect();
        let is_extrapolated = self.method == Method::MinVolume;
        let names = match is_extrapolated {
            true => create_numbered_axis("vertex", labels.len()),
            false => create_axis(&labels),
        };
        let factors = Factors {
            input,
            names: &names,
            components: &anchors.vertices,
            coefficients: &coefficients,
        };
        factors.write_coefficients(job, "W")?;
        factors.write_components(job, "H")?;
        let format_row = |(row, name): (&usize, &String)| vec![row.to_string(), name.clone()];
        let (subject, caption) = match is_extrapolated {
            true => ("samples nearest to the vertices", "The sample nearest to each vertex."),
            false => ("anchors", "In the order picked."),
        };
        let section =
            job.report.add_section("Anchors", &format!("{caption} Rows are counted from 0."));
        section.add_table(&["Row", "Name"], anchors.indices.iter().zip(&labels).map(format_row));
        factors.draw_components(job)?;
        factors.draw_maps(job, "Coefficients")?;

        job.record("rank", labels.len());
        job.record("anchors", anchors.indices);
        job.record("method", self.method.name());
        job.record("relative_error", error);
        Ok(format!(
            "The {subject} are {}. {} leave a relative error of {}.",
            labels.join(", "),
            if is_extrapolated { "The vertices" } else { "They" },
            format_percent(error)
        ))
    }
}
