//! Writing the two factors, and showing them in the report.

use nmf_io::figure::LineChart;
use nmf_io::{Axis, Grid, LabelledMatrix};
use nmfkit::channels::sort_channels;
use nmfkit::nalgebra::DMatrix;
use nmfkit::{LANES, find_largest};

use crate::error::Result;
use crate::job::{Float, Job, create_axis, get_label};
use crate::report::charts::downsample;
use crate::report::images::{draw_map, draw_thumbnail};
use crate::report::scene::insert_gaps;
use crate::report::{format_number, format_percent};

/// As many lines as a chart has colors.
const LINES_PER_CHART: usize = 7;
const MAX_LINES: usize = 4 * LINES_PER_CHART;
const MAX_THUMBNAILS: usize = 64;
const MAX_MAPS: usize = 24;
/// Features or samples named for each component.
const TOP_LABEL_COUNT: usize = 8;
const BAR_COUNT: usize = 12;

/// The factors of `input`, with the names of their components.
pub(crate) struct Factors<'a, T> {
    pub(crate) input: &'a LabelledMatrix,
    pub(crate) names: &'a Axis,
    /// Features × rank.
    pub(crate) components: &'a DMatrix<T>,
    /// Rank × samples.
    pub(crate) coefficients: &'a DMatrix<T>,
}

impl<T: Float> Factors<'_, T> {
    fn rank(&self) -> usize {
        self.components.ncols()
    }

    pub(crate) fn write_components(&self, job: &Job, name: &str) -> Result<()> {
        job.write_matrix(name, self.names, &self.input.features, self.components)?;
        // An npy file cannot store wavelengths.
        if is_scene(self.input) && !job.writes_csv() {
            self.write_spectra(job, name)?;
        }
        Ok(())
    }

    pub(crate) fn write_coefficients(&self, job: &Job, name: &str) -> Result<()> {
        job.write_matrix(name, &self.input.samples, self.names, self.coefficients)?;
        if is_scene(self.input) && self.input.samples.grid.is_some() {
            let mut maps = self.coefficients.clone();
            for pixel in self.find_no_data_pixels()? {
                maps.column_mut(pixel).fill(T::from_f64_lossy(f64::NAN));
            }
            write_maps(job, name, self.input, self.names, maps.as_slice())?;
        }
        Ok(())
    }

    /// The solvers give these zeros, which a map must not show as a measurement.
    fn find_no_data_pixels(&self) -> Result<Vec<usize>> {
        if self.input.is_deferred() {
            return Ok(Vec::new());
        }
        let (data, mut first_band) = (self.input.data::<T>()?, [[T::ZERO; LANES]]);
        let is_zero =
            |&pixel: &usize| self.coefficients.column(pixel).iter().all(|&value| value == T::ZERO);
        let has_no_data = |&pixel: &usize| {
            data.read(0..1, pixel..pixel + 1, &mut first_band);
            first_band[0][0].is_nan()
        };
        Ok((0..data.samples()).filter(is_zero).filter(has_no_data).collect())
    }

    /// The components as a table with a column for every band of the file, NaN for a bad one.
    pub(crate) fn write_spectra(&self, job: &Job, name: &str) -> Result<()> {
        let (bands, spectra) = self.expand_to_all_bands();
        job.write_table(name, self.names, &bands, spectra.nrows(), spectra.as_slice())
    }

    fn expand_to_all_bands(&self) -> (Axis, DMatrix<T>) {
        let all = self
            .input
            .envi
            .as_ref()
            .and_then(|header| header.band_labels().ok().zip(header.good_bands().ok()));
        let matches_input = |(all, good_band_indices): &(Vec<String>, Vec<usize>)| {
            good_band_indices.iter().map(|&band| &all[band]).eq(self
                .input
                .features
                .labels
                .iter()
                .flatten())
        };
        let Some((all, good_band_indices)) = all.filter(matches_input) else {
            return (self.input.features.clone(), self.components.clone());
        };
        let mut spectra =
            DMatrix::from_element(all.len(), self.rank(), T::from_f64_lossy(f64::NAN));
        for (row, band) in good_band_indices.into_iter().enumerate() {
            spectra.set_row(band, &self.components.row(row));
        }
        (Axis { labels: Some(all), ..Axis::default() }, spectra)
    }

    /// Shows the components, their maps, and the fraction of the data that each explains.
    pub(crate) fn add_to_report(&self, job: &mut Job, explained: &[f64]) -> Result<()> {
        let caption = "The rows of H. Unlabeled features and samples are indexed from 0.";
        job.report.add_section("Components", caption);
        self.draw_components(job)?;
        let format_row = |k: usize| {
            let features = list_top_labels(&self.input.features, self.components.column(k));
            let samples = list_top_labels(&self.input.samples, self.coefficients.row(k));
            vec![get_label(self.names, k), format_percent(explained[k]), features, samples]
        };
        let header = ["Component", "Explains", "Largest features", "Largest samples"];
        job.report.add_table(&header, (0..self.rank()).map(format_row));
        if self.input.samples.grid.is_some() {
            return self.draw_maps(job, "Coefficients");
        }
        // Fixed components may have any scale, so each coefficient is weighted by its component's sum.
        let sums = self.components.map(T::to_f64).abs().row_sum();
        let get_contributions = |sample: usize| {
            self.coefficients
                .column(sample)
                .map_with_location(|k, _, value| value.to_f64() * sums[k])
        };
        let section =
            job.report.add_section("Coefficients", "W, as each component's fraction of a sample.");
        section.add_usage_map(&self.list_names(), self.coefficients.ncols(), &get_contributions)
    }

    fn list_names(&self) -> Vec<String> {
        (0..self.rank()).map(|k| get_label(self.names, k)).collect()
    }

    /// Each sample's coefficients as a stacked bar.
    pub(crate) fn draw_exposures(&self, job: &mut Job) {
        let section =
            job.report.add_section("Exposures", "Each component's fraction of a sample's counts.");
        let get_sample_name = |sample| get_label(&self.input.samples, sample);
        section.add_stacked_exposures(
            &self.list_names(),
            &get_sample_name,
            &self.coefficients.map(T::to_f64),
        );
    }

    /// Bars for all 96 mutation channels, or else for each component's largest features. Any
    /// `remarks` follow the components' names.
    pub(crate) fn draw_feature_bars(&self, job: &mut Job, remarks: &[String]) {
        let format_title = |k: usize| match remarks.get(k) {
            Some(remark) => format!("{}: {remark}", get_label(self.names, k)),
            None => get_label(self.names, k),
        };
        let (components, shown) =
            (self.components.map(T::to_f64), 0..self.rank().min(MAX_THUMBNAILS));
        if let Some(channels) = self.input.features.labels.as_deref().and_then(sort_channels) {
            return shown.for_each(|k| {
                job.report.add_channel_bars(&format_title(k), &channels, components.column(k))
            });
        }
        let create_chart = |k: usize| {
            let largest = find_largest(components.column(k).iter().copied(), BAR_COUNT);
            let to_bar =
                |feature| (get_label(&self.input.features, feature), components[(feature, k)]);
            (format_title(k), largest.into_iter().map(to_bar).collect())
        };
        job.report.add_bar_charts(shown.map(create_chart).collect());
    }

    /// The components as images, as lines if the features have an order, and otherwise as bars.
    pub(crate) fn draw_components(&self, job: &mut Job) -> Result<()> {
        if let Some(grid) = self.input.features.grid {
            let draw_image = |k: usize| {
                let value = |index: usize| self.components[(index, k)].to_f64();
                (get_label(self.names, k), draw_thumbnail(grid, value))
            };
            return job.report.add_images((0..self.rank().min(MAX_THUMBNAILS)).map(draw_image));
        }
        let features = &self.input.features;
        let has_names = features.labels.is_some() && features.coordinates().is_none();
        let is_ordered = self.input.envi.is_some() || (!self.input.is_sparse() && !has_names);
        if !is_ordered {
            self.draw_feature_bars(job, &[]);
        }
        // Names such as `band_12` or `400nm` may be ordered all the same.
        if is_ordered || (!self.input.is_sparse() && has_numbered_labels(features)) {
            self.draw_spectra(job, "Components")?;
        }
        Ok(())
    }

    pub(crate) fn draw_spectra(&self, job: &mut Job, title: &str) -> Result<()> {
        let (features, spectra) = self.expand_to_all_bands();
        let units = self.input.envi.as_ref().and_then(|header| header.get("wavelength units"));
        let coordinates = features.coordinates();
        let x_label = match (&coordinates, units) {
            (None, _) => "Feature, from 0".to_owned(),
            (_, Some(units)) => format!("Wavelength ({units})"),
            _ => if self.input.envi.is_some() { "Wavelength" } else { "Feature" }.to_owned(),
        };
        let positions =
            coordinates.unwrap_or_else(|| (0..spectra.nrows()).map(|index| index as f64).collect());
        let shown: Vec<_> = (0..self.rank().min(MAX_LINES)).collect();
        for group in shown.chunks(LINES_PER_CHART) {
            let mut chart = LineChart::new(title, &x_label, "Value").include_y(0.0);
            for &k in group {
                let points = positions.iter().zip(spectra.column(k)).map(|(&x, y)| (x, y.to_f64()));
                chart =
                    chart.line(get_label(self.names, k), downsample(insert_gaps(points.collect())));
            }
            job.report.add_chart(&chart)?;
        }
        Ok(())
    }

    /// A map of each component's coefficients, if the samples are pixels.
    pub(crate) fn draw_maps(&self, job: &mut Job, title: &str) -> Result<()> {
        let Some(grid) = self.input.samples.grid else {
            return Ok(());
        };
        let no_data = self.find_no_data_pixels()?;
        let maps = (0..self.rank().min(MAX_MAPS)).map(|k| {
            let value = |pixel| match no_data.binary_search(&pixel) {
                Ok(_) => f64::NAN,
                Err(_) => self.coefficients[(k, pixel)].to_f64(),
            };
            draw_map(&get_label(self.names, k), grid, value)
        });
        job.report
            .add_section(title, "Black is zero, and blue marks pixels with no data.")
            .add_images(maps)
    }
}

/// Whether `input` has a format in which maps can be written too.
fn is_scene(input: &LabelledMatrix) -> bool {
    input.envi.is_some() || input.geotiff.is_some() && input.samples.grid.is_some()
}

/// Writes `name.tif` for a TIFF scene, and otherwise `name.hdr` and its data. Samples that are not
/// pixels make one column.
pub(crate) fn write_maps<T: Float>(
    job: &Job,
    name: &str,
    input: &LabelledMatrix,
    bands: &Axis,
    values: &[T],
) -> Result<()> {
    let column =
        Grid { height: input.shape()[0], width: 1, channels: 1, order: nmf_io::Order::RowMajor };
    let (grid, bands) =
        (input.samples.grid.unwrap_or(column), bands.labels.as_deref().unwrap_or_default());
    if let (Some(scene), Some(grid)) = (&input.geotiff, input.samples.grid) {
        return job.output.write(&format!("{name}.tif"), |path| {
            nmf_io::images::write_geotiff(path, grid, bands, values, scene)
        });
    }
    job.output.write(&format!("{name}.hdr"), |path| {
        nmf_io::envi::write(path, grid, bands, values, input.envi.as_ref())
    })
}

/// Whether the labels differ only in their numbers.
fn has_numbered_labels(axis: &Axis) -> bool {
    let remove_numbers =
        |label: &String| label.replace(|c: char| c.is_ascii_digit() || c == '.', "");
    let mut stems = axis.labels.iter().flatten().map(remove_numbers);
    stems.next().is_some_and(|first| stems.all(|stem| stem == first))
}

/// The labels of the few largest `values` along an axis.
pub(crate) fn list_top_labels<'a, T: Float>(
    axis: &Axis,
    values: impl IntoIterator<Item = &'a T>,
) -> String {
    let indices = find_largest(values.into_iter().map(|value| value.to_f64()), TOP_LABEL_COUNT);
    indices.into_iter().map(|index| get_label(axis, index)).collect::<Vec<_>>().join(", ")
}

/// Writes each sample's outlier score, and lists the highest in the report.
pub(crate) fn write_outlier_scores(
    job: &mut Job,
    input: &LabelledMatrix,
    scores: &[f64],
) -> Result<()> {
    let matrix = DMatrix::from_row_slice(1, scores.len(), scores);
    job.write_matrix("distrust", &input.samples, &create_axis(["distrust"]), &matrix)?;
    let highest = find_largest(scores.iter().copied(), TOP_LABEL_COUNT);
    let format_row =
        |sample| vec![get_label(&input.samples, sample), format_number(scores[sample])];
    let section =
        job.report.add_section("Highest outlier scores", "From 0, an inlier, to 1, ignored.");
    section.add_table(&["Sample", "Score"], highest.into_iter().map(format_row));
    Ok(())
}
