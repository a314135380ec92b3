//! The maps of a scene, as files and in the report.

use nmf_io::{Axis, Grid, LabelledMatrix};
use nmfkit::bands::parse_wavelengths;
use nmfkit::nalgebra::DMatrix;
use nmfkit::{LANES, Mixture};

use crate::error::Result;
use crate::factors::write_maps;
use crate::job::{Float, Job, create_axis, get_label};
use crate::report::scene::Map;
use crate::report::{format_number, format_percent};

const MAX_DRAWN_MAPS: usize = 24;
/// Red, green and blue in nanometers. A band within this distance of each gives true color.
const TRUE_COLOR_WAVELENGTHS: [f64; 3] = [640.0, 550.0, 460.0];
const MAX_WAVELENGTH_ERROR: f64 = 40.0;

/// What `nmf unmix` and `nmf transform` find in each pixel of `cube`.
pub(super) struct SceneMaps<'a, T> {
    pub(super) cube: &'a LabelledMatrix,
    pub(super) names: &'a Axis,
    pub(super) mixture: Mixture,
    pub(super) abundances: &'a DMatrix<T>,
    pub(super) brightness: &'a [T],
    pub(super) residual: &'a [T],
    pub(super) flagged: &'a [usize],
    pub(super) no_data: &'a [usize],
    pub(super) bad_bands: &'a [usize],
}

impl<T: Float> SceneMaps<'_, T> {
    pub(super) fn write(&self, job: &mut Job) -> Result<()> {
        write_maps(job, "abundances", self.cube, self.names, self.abundances.as_slice())?;
        for (name, values) in [("brightness", self.brightness), ("residual", self.residual)] {
            write_maps(job, name, self.cube, &create_axis([name]), values)?;
        }
        let mut flags = vec![0f32; self.residual.len()];
        self.flagged.iter().for_each(|&pixel| flags[pixel] = 1.0);
        self.no_data.iter().for_each(|&pixel| flags[pixel] = f32::NAN);
        write_maps(job, "flagged", self.cube, &create_axis(["flagged"]), &flags)?;
        job.record("flagged", self.flagged.len());
        if self.cube.samples.grid.is_some() {
            return Ok(());
        }
        if job.writes_csv() {
            return job.write_matrix("abundances", &self.cube.samples, self.names, self.abundances);
        }
        job.add_notes([
            "The image's size is not known, so the maps are one pixel wide; --shape gives it.",
        ]);
        Ok(())
    }

    /// The scene beside its dominant materials.
    pub(super) fn draw_overview(&self, job: &mut Job) -> Result<()> {
        let Some(grid) = self.cube.samples.grid else { return Ok(()) };
        let find_dominant = |pixel: usize| {
            let (index, value) = self.abundances.column(pixel).argmax();
            (value > T::ZERO).then_some(index)
        };
        let mut counts = vec![0usize; self.abundances.nrows()];
        (0..self.abundances.ncols()).filter_map(find_dominant).for_each(|k| counts[k] += 1);
        let total = counts.iter().sum::<usize>().max(1) as f64;
        let describe = |(k, &count): (usize, &usize)| {
            format!("{} ({})", get_label(self.names, k), format_percent(count as f64 / total))
        };
        let legend: Vec<_> = counts.iter().enumerate().map(describe).collect();
        let dominant =
            Map::new(grid, 2, |pixel| find_dominant(pixel).map_or(f64::NAN, |k| k as f64));
        let maps = [self.draw_scene(grid), dominant.draw_classes("Dominant material", &legend)];
        job.report.add_section("Scene", "In every map, light gray is no data.").add_maps(maps)
    }

    fn draw_scene(&self, grid: Grid) -> Result<maud::Html> {
        let data = self.cube.data::<f64>()?;
        let mut bands: Vec<_> = (0..data.features()).collect();
        bands.retain(|band| {
            !self.bad_bands.contains(band) || self.bad_bands.len() == data.features()
        });
        let true_color = self.find_true_color_bands(&bands);
        let shown = true_color.unwrap_or([5, 3, 1].map(|sixths| bands[sixths * bands.len() / 6]));
        let channels = shown.map(|band| {
            Map::new(grid, 2, |pixel| {
                let mut rows = [[0.0; LANES]];
                data.read(band..band + 1, pixel..pixel + 1, &mut rows);
                rows[0][0]
            })
        });
        let kind = if true_color.is_some() { "True" } else { "False" };
        let wavelengths = parse_wavelengths(self.cube.features.labels.as_deref());
        let format_band = |band: usize| match &wavelengths {
            Some(wavelengths) => format_number(wavelengths[band]),
            None => get_label(&self.cube.features, band),
        };
        let labels = shown.map(format_band).join(", ");
        Map::draw_composite(&format!("{kind} color ({labels})"), &channels)
    }

    fn find_true_color_bands(&self, bands: &[usize]) -> Option<[usize; 3]> {
        let wavelengths = parse_wavelengths(self.cube.features.labels.as_deref())?;
        let [red, green, blue] = TRUE_COLOR_WAVELENGTHS.map(|target| {
            // In nanometers or in micrometers.
            let get_error = |band: &usize| {
                (wavelengths[*band] - target)
                    .abs()
                    .min((1000.0 * wavelengths[*band] - target).abs())
            };
            let nearest =
                bands.iter().copied().min_by(|a, b| get_error(a).total_cmp(&get_error(b)));
            nearest.filter(|band| get_error(band) <= MAX_WAVELENGTH_ERROR)
        });
        Some([red?, green?, blue?])
    }

    /// The abundances on one scale, then the brightness and the residual.
    pub(super) fn draw_details(&self, job: &mut Job) -> Result<()> {
        let Some(grid) = self.cube.samples.grid else { return Ok(()) };
        let count = self.abundances.nrows().min(MAX_DRAWN_MAPS);
        let maps: Vec<_> = (0..count)
            .map(|k| Map::new(grid, count, |pixel| self.abundances[(k, pixel)].to_f64()))
            .collect();
        let (top, caption) = match self.mixture {
            Mixture::NonNegative => (
                maps.iter().map(Map::find_top).fold(0.0, f64::max),
                "Each material's multiple of its endmember, shade included, on one scale.",
            ),
            _ => (1.0, "The fraction of each material in each pixel."),
        };
        let draw = |(k, map): (usize, &Map)| map.draw_scale(&get_label(self.names, k), top);
        job.report
            .add_section("Abundances", caption)
            .add_maps(maps.iter().enumerate().map(draw))?;

        let [brightness, residual] = [self.brightness, self.residual]
            .map(|values| Map::new(grid, 2, |pixel| values[pixel].to_f64()));
        let caption = format!(
            "Brightness is one where a pixel is as bright as its mixture, and lower in shade. The \
             residual is the root mean square of what that leaves, in the scene's units: a pattern \
             in it suggests a missing material. {} pixels were flagged as saturated, hot or unlike \
             any mixture.",
            self.flagged.len()
        );
        job.report.add_section("Brightness and residual", &caption).add_maps([
            brightness.draw_scale("Brightness", 2.0),
            residual.draw_scale("Residual", residual.find_top()),
        ])
    }
}
