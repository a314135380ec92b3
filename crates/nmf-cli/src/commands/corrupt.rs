//! `nmf corrupt`: add the papers' noise to images.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use nmf_data::metrics::psnr;
use nmf_data::noise::Noise;

use crate::arguments::{CommonArgs, parse_fraction, parse_non_negative};
use crate::error::Result;
use crate::job::{Job, get_label};
use crate::report::images::Comparison;
use crate::stack::ImageInput;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf corrupt faces --salt-and-pepper 25% -o noisy")]
pub(crate) struct Corrupt {
    /// An image, a directory of images, or an array of images × height × width
    images: PathBuf,
    #[command(flatten)]
    noise: NoiseArgs,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct NoiseArgs {
    /// Turn this fraction of each image black or white
    #[arg(long, value_name = "FRACTION", value_parser = parse_fraction)]
    salt_and_pepper: Option<f64>,
    /// Give this fraction of each image random values
    #[arg(long, value_name = "FRACTION", value_parser = parse_fraction)]
    random_valued: Option<f64>,
    /// Cover a square of this side in each image with white
    #[arg(long, value_name = "PIXELS")]
    block: Option<NonZeroUsize>,
    /// Add Gaussian noise of this standard deviation, in gray levels
    #[arg(long, value_name = "LEVELS", value_parser = parse_non_negative)]
    gaussian: Option<f64>,
    /// Add Laplace noise of this standard deviation, in gray levels
    #[arg(long, value_name = "LEVELS", value_parser = parse_non_negative)]
    laplace: Option<f64>,
}

impl NoiseArgs {
    fn to_noise(&self, width: usize, peak: f64) -> Noise {
        let kinds = [
            self.salt_and_pepper.map(|fraction| Noise::SaltAndPepper { share: fraction, peak }),
            self.random_valued.map(|fraction| Noise::RandomValued { share: fraction, peak }),
            self.block.map(|side| Noise::Block { side: side.get(), width, value: peak }),
            self.gaussian.map(|deviation| Noise::Gaussian { deviation }),
            self.laplace.map(|deviation| Noise::Laplace { deviation }),
        ];
        kinds.into_iter().flatten().next().expect("clap requires one kind")
    }
}

impl Corrupt {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("corrupt", &self.images, &self.common, |job| {
            let stack = ImageInput::read(job, &self.images, Some(&self.common.input_args))?;
            let clean = stack.to_columns::<f64>();
            let peak =
                stack.get_max_value().unwrap_or_else(|| clean.iter().copied().fold(0.0, f64::max));
            let noise = self.noise.to_noise(stack.grid.width, peak);
            let mut noisy = noise.apply_to_channels(&clean, stack.grid.channels, job.seed())?;
            if stack.get_max_value().is_some() {
                noisy.data.apply(|level| *level = level.round().clamp(0.0, peak));
            }
            stack.write(job, "corrupted", noisy.data.as_slice())?;
            stack.write_mask(job, "damaged.npy", noisy.mask.as_slice())?;

            let comparison = Comparison::new(stack.grid, clean.ncols(), peak)
                .add_row("Clean", |index| clean[index])
                .add_row("Corrupted", |index| noisy.data[index]);
            let section =
                job.report.add_section("Before and after", "Images from across the stack.");
            section
                .add_images([comparison.with_caption(|image| get_label(&stack.images, image))])?;
            let decibels = psnr(&clean, &noisy.data, peak)?;
            job.record("psnr", decibels);
            Ok(format!("The corrupted images have a PSNR of {decibels:.2} dB."))
        })
    }
}
