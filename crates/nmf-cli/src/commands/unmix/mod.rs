//! `nmf unmix`: the materials of a hyperspectral scene, and where they are.

mod diagnostics;
mod library;
mod maps;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::Args;
use library::Library;
use maps::SceneMaps;
use nmf_io::{Axis, LabelledMatrix, Order};
use nmfkit::bands::align_model;
use nmfkit::{EndmemberMethod, Mixture, SavedModel, UnmixModel, check_band_axis, with_precision};

use crate::arguments::{CommonArgs, create_rank_parser, parse_range};
use crate::error::{CliError, Result};
use crate::factors::Factors;
use crate::job::{Float, Job, create_axis, create_numbered_axis};
use crate::report::format_percent;

#[derive(Args)]
#[command(after_help = "Example:\n  nmf unmix scene.hdr -r 5 -o materials")]
pub(crate) struct Unmix {
    /// An ENVI cube, an array of height × width × bands, or a matrix of pixels × bands
    cube: PathBuf,
    /// The number of materials [default: estimated]
    #[arg(short, long, value_name = "K", display_order = 0, value_parser = create_rank_parser())]
    rank: Option<usize>,
    /// An ENVI spectral library or a table of spectra, which names the materials that it matches
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// Fix each pixel's brightness at one [default: fractions, and a brightness for shade]
    #[arg(long)]
    sum_to_one: bool,
    /// Leave the sum of each pixel's abundances free, so that they include its brightness
    #[arg(long, conflicts_with = "sum_to_one")]
    free_sum: bool,
    /// More bands to leave out, counted from 1 as in ENVI, such as 1..3,104..113
    #[arg(long, value_name = "BANDS", value_delimiter = ',', value_parser = parse_range)]
    bad_bands: Vec<RangeInclusive<usize>>,
    #[command(flatten)]
    common: CommonArgs,
}

impl Unmix {
    pub(crate) fn run(&self) -> Result<()> {
        Job::run("unmix", &self.cube, &self.common, |job| {
            let cube = read_cube(job, &self.cube)?;
            with_precision!(cube.dtype().fits_f32(), T => self.unmix_cube::<T>(job, &cube))
        })
    }

    fn unmix_cube<T: Float>(&self, job: &mut Job, cube: &LabelledMatrix) -> Result<String> {
        let library =
            self.library.as_ref().map(|path| Library::read(job, path, cube)).transpose()?;
        let mixture = match self.sum_to_one || self.free_sum {
            true => Mixture::from_sum_to_one(self.sum_to_one),
            false => Mixture::Fractions,
        };
        let bad_bands = self.find_bad_features(cube)?;
        let settings = nmfkit::Unmix::new().rank(self.rank).mixture(mixture).bad_bands(bad_bands);
        let found = job.create_progress_bar("Unmixing").run(|| settings.run(cube.data::<T>()?))?;
        let identification = library.map(|library| library.identify(&found.model)).transpose()?;
        let model = (found.model.clone().with_band_names(cube.features.labels.clone())?)
            .with_endmember_names(identification.as_ref().map(|result| result.names.clone()))?;
        let names = &get_endmember_names(&model);
        job.output.write_bytes("model.nmf", SavedModel::Unmixing(model).to_bytes())?;
        // The file omits only the named bands, and the chart every band that was left out.
        let [written, drawn] = [&settings.bad_bands, &found.bad_bands].map(|bands| {
            let mut spectra = found.endmembers.clone();
            bands.iter().for_each(|&band| spectra.row_mut(band).fill(T::from_f64_lossy(f64::NAN)));
            spectra
        });
        let coefficients = &found.abundances;
        let factors = Factors { input: cube, names, components: &drawn, coefficients };
        Factors { components: &written, ..factors }.write_spectra(job, "endmembers")?;
        let maps = SceneMaps {
            cube,
            names,
            mixture,
            abundances: &found.abundances,
            brightness: &found.brightness,
            residual: &found.residual,
            flagged: &found.flagged,
            no_data: &found.no_data,
            bad_bands: &found.bad_bands,
        };
        maps.write(job)?;

        maps.draw_overview(job)?;
        let origin = match found.method {
            EndmemberMethod::MinVolume => "a vertex of the smallest simplex around the pixels",
            _ => "the mean of its purest pixels",
        };
        let caption = format!("Each material's spectrum is {origin}. Gaps are bands left out.");
        job.report.add_section("Endmembers", &caption);
        factors.draw_spectra(job, "Endmembers")?;
        identification.iter().try_for_each(|result| library::write_matches(job, result))?;
        maps.draw_details(job)?;
        diagnostics::add_trust_section(job, &found);
        diagnostics::add_pure_pixel_section(job, cube, names, &found.pure_pixels);

        job.record_fields(&found);
        job.add_notes(&found.notes);
        job.record("rank", found.rank());
        job.record("anchors", found.anchors());
        job.record("names", &names.labels);
        let (rank, error) = (found.rank(), format_percent(found.relative_error));
        Ok(format!("{rank} endmembers, each {origin}, leave a relative error of {error}."))
    }

    /// The named bands as columns of `cube`, which already lacks those that its header marks.
    fn find_bad_features(&self, cube: &LabelledMatrix) -> Result<Vec<usize>> {
        let features = cube.shape()[1];
        let good_bands = cube.envi.as_ref().and_then(|header| header.good_bands().ok());
        let band_count = cube
            .envi
            .as_ref()
            .and_then(|header| header.band_labels().ok())
            .map_or(features, |all| all.len());
        if let Some(range) = self.bad_bands.iter().find(|range| *range.end() > band_count) {
            return Err(CliError::Usage(format!(
                "--bad-bands names band {}, but there are {band_count}",
                range.end()
            )));
        }
        let bands = good_bands.unwrap_or_else(|| (0..features).collect());
        let is_named = |band: usize| self.bad_bands.iter().any(|range| range.contains(&(band + 1)));
        Ok((0..features)
            .filter(|&index| bands.get(index).is_some_and(|&band| is_named(band)))
            .collect())
    }
}

/// Reads a scene with its pixels as the samples.
fn read_cube(job: &mut Job, path: &Path) -> Result<LabelledMatrix> {
    let mut cube = job.read(path)?;
    if cube.samples.grid.is_none() && cube.features.grid.is_some() {
        job.add_notes([
            "The pixels were taken as the samples, since they run along the other axis.",
        ]);
        cube = cube.transposed();
    }
    // A format that labels its bands has declared their axis.
    if let Some(grid) = cube.samples.grid.filter(|_| cube.features.labels.is_none()) {
        let line_length = if grid.order == Order::RowMajor { grid.width } else { grid.height };
        check_band_axis(cube.data::<f64>()?, line_length)?;
    }
    Ok(cube)
}

fn get_endmember_names(model: &UnmixModel) -> Axis {
    let names = model.endmember_names();
    names.map_or_else(|| create_numbered_axis("endmember", model.rank()), create_axis)
}

/// `nmf transform` with a model of `nmf unmix`.
pub(super) fn apply_model(job: &mut Job, path: &Path, model: &UnmixModel) -> Result<String> {
    let cube = &read_cube(job, path)?;
    let model = align_model(model, cube.features.labels.as_deref())?;
    let names = &get_endmember_names(&model);
    let error = with_precision!(cube.dtype().fits_f32(), T => {
        let found =
            job.create_progress_bar("Unmixing").run(|| model.transform(cube.data::<T>()?))?;
        let maps = SceneMaps {
            cube,
            names,
            mixture: model.mixture(),
            abundances: &found.abundances,
            brightness: &found.brightness,
            residual: &found.residual,
            flagged: &found.flagged,
            no_data: &found.no_data,
            bad_bands: &found.bad_bands,
        };
        maps.write(job)?;
        maps.draw_overview(job)?;
        maps.draw_details(job)?;
        let count = found.bad_bands.len();
        job.add_notes((count > 0).then_some(nmfkit::UnmixNote::BadBands(count)));
        found.relative_error
    });
    job.record("rank", model.rank());
    job.record("names", &names.labels);
    job.record("relative_error", error);
    let error = format_percent(error);
    Ok(format!("The model's {} endmembers leave a relative error of {error}.", model.rank()))
}
