//! `nmf restore`: find and repair damage in a stack of images.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use nmf_io::Grid;
use nmfkit::nalgebra::DMatrix;
use nmfkit::restore::{Damage, Mask, Method, Note, Restored, StackShape};
use nmfkit::with_precision;

use crate::arguments::{CommonArgs, create_enum_parser};
use crate::error::Result;
use crate::job::{Float, Job, create_axis, get_label};
use crate::report::format_percent;
use crate::report::images::Comparison;
use crate::stack::ImageInput;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf restore noisy-faces --clusters 40 -o restored")]
pub(crate) struct Restore {
    /// An image, a directory of images, or an array of images × height × width
    images: PathBuf,
    /// The rank of the low-rank fit [default: chosen from the images]
    #[arg(short, long, value_name = "K", display_order = 0)]
    rank: Option<NonZeroUsize>,
    /// Also partition the images into this many clusters
    #[arg(long, value_name = "C")]
    clusters: Option<NonZeroUsize>,
    /// Images or an array that are not zero where the damage is; one image can apply to all
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    /// wnmf is the paper's algorithm and settings, which replace every pixel
    #[arg(long, default_value = "auto", value_parser = create_enum_parser(&[Method::Auto, Method::Wnmf], Method::name))]
    method: Method,
    /// Also repair suspected damage, such as isolated pixels in a two-level image
    #[arg(long)]
    force_repair: bool,
    /// Also write the low-rank fit, as images in low_rank/
    #[arg(long)]
    low_rank: bool,
    #[command(flatten)]
    common: CommonArgs,
}

impl Restore {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("restore", &self.images, &self.common, |job| {
            let stack = ImageInput::read(job, &self.images, Some(&self.common.input_args))?;
            with_precision!(stack.dtype().fits_f32(), T => self.restore::<T>(job, &stack))
        })
    }

    fn restore<T: Float>(&self, job: &mut Job, stack: &ImageInput) -> Result<String> {
        let images = stack.to_columns::<T>();
        let mask = self.mask.as_ref().map(|path| ImageInput::read(job, path, None)).transpose()?;
        let mask = mask.map(|mask| (mask.to_columns::<f32>().map(|level| level != 0.0), mask));
        let settings = nmfkit::restore::Restore::new()
            .mask(mask.as_ref().map(|(flags, mask)| Mask {
                damaged: flags.as_slice(),
                shape: get_shape(mask, flags.ncols()),
            }))
            .rank(self.rank.map(usize::from))
            .clusters(self.clusters.map(usize::from))
            .method(self.method)
            .force_repair(self.force_repair)
            .seed(job.seed());
        let restored = job
            .create_progress_bar("Restoring")
            .run(|| settings.run(images.as_slice(), get_shape(stack, images.ncols())))?;

        stack.write(job, "restored", &restored.images)?;
        if self.low_rank {
            stack.write(job, "low_rank", &restored.low_rank)?;
        }
        stack.write_mask(job, "outliers.npy", &restored.outliers)?;
        add_comparison(job, stack, images, &restored)?;
        if let Some(labels) = &restored.labels {
            report_clusters(job, stack, labels)?;
        }
        job.add_notes(restored.notes.iter().map(|note| match note {
            Note::SuspectedDamage(_) => {
                format!("{note} To replace them, pass --force-repair or --mask.")
            }
            _ => note.to_string(),
        }));
        let outlier_fraction = restored.outlier_fraction();
        job.record_fields(&restored);
        job.record("damaged_share", outlier_fraction);
        let kinds: Vec<_> = restored.damage.iter().map(Damage::to_string).collect();
        let kinds = if kinds.is_empty() { "none".to_owned() } else { kinds.join(", ") };
        Ok(format!(
            "{} of the values were classified as damaged, and restored at rank {}. Damage found: {kinds}.",
            format_percent(outlier_fraction),
            restored.rank
        ))
    }
}

fn get_shape(stack: &ImageInput, count: usize) -> StackShape {
    let Grid { height, width, channels, .. } = stack.grid;
    StackShape { count, height, width, channels }
}

fn add_comparison<T: Float>(
    job: &mut Job,
    stack: &ImageInput,
    before: DMatrix<T>,
    restored: &Restored<T>,
) -> Result<()> {
    let white = restored.images.iter().fold(0.0, |white, level| level.to_f64().max(white));
    let comparison = Comparison::new(stack.grid, before.ncols(), white)
        .add_row("Before", |index| before[index].to_f64())
        .add_row("Damage", |index| white * f64::from(restored.outliers[index]))
        .add_row("After", |index| restored.images[index].to_f64())
        .add_row("Low rank", |index| restored.low_rank[index].to_f64());
    let section = job.report.add_section(
        "Before and after",
        "Images from across the stack. The damage found is in white.",
    );
    section.add_images([comparison.with_caption(|image| get_label(&stack.images, image))])
}

fn report_clusters(job: &mut Job, stack: &ImageInput, labels: &[usize]) -> Result<()> {
    let numbers: Vec<_> = labels.iter().map(|&cluster| cluster as u64).collect();
    job.write_table("clusters", &stack.images, &create_axis(["cluster"]), 1, &numbers)?;
    let format_row = |cluster: usize| {
        let members = (0..labels.len()).filter(|&image| labels[image] == cluster);
        let names: Vec<_> = members.map(|image| get_label(&stack.images, image)).collect();
        vec![cluster.to_string(), names.len().to_string(), names.join(", ")]
    };
    let count = labels.iter().max().map_or(0, |last| last + 1);
    job.report
        .add_section("Clusters", "Spectral clustering of the low-rank fit.")
        .add_table(&["Cluster", "Size", "Images"], (0..count).map(format_row));
    Ok(())
}
