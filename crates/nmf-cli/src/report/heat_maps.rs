//! Heat maps with a labeled band of rows for each component.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::html;
use nmf_io::figure::draw_heat_map;
use nmfkit::nalgebra::{DMatrix, DVector};

use super::{Report, truncate};
use crate::error::Result;

/// About the width of a page in pixels.
const MAX_COLUMNS: usize = 800;
/// More labels would not fit on a screen.
const MAX_COMPONENTS: usize = 64;

/// The coefficients of a sample. A copy of all of them may not fit in memory.
type GetSample<'a> = &'a dyn Fn(usize) -> DVector<f64>;

impl Report {
    /// Each sample's fractions of the components.
    pub(crate) fn add_usage_map(
        &mut self,
        names: &[String],
        sample_count: usize,
        get_sample: GetSample,
    ) -> Result<()> {
        let names = &names[..names.len().min(MAX_COMPONENTS)];
        let samples: Vec<_> = sort_samples(sample_count, get_sample, MAX_COLUMNS)
            .into_iter()
            .map(get_sample)
            .collect();
        let totals: Vec<f64> = samples.iter().map(DVector::sum).collect();
        let get_fraction =
            |k: usize, column: usize| samples[column][k] / totals[column].max(f64::MIN_POSITIVE);
        let caption = format!(
            "{} of {} samples, grouped by their largest component. White is none of a sample, and dark blue all of it.",
            samples.len(),
            sample_count
        );
        self.add_heat_map(
            "usages",
            names,
            &caption,
            draw_heat_map([names.len(), samples.len()], get_fraction)?,
        );
        Ok(())
    }

    /// The cosines between the replicates' components, which have a block for each of `names`.
    pub(crate) fn add_similarity_map(
        &mut self,
        names: &[String],
        cosines: &DMatrix<f32>,
    ) -> Result<()> {
        // Components that share a background have high cosines, so the scale starts at the lowest.
        let lowest = f64::from(cosines.min()).min(0.99);
        let get_value = |row, column| (f64::from(cosines[(row, column)]) - lowest) / (1.0 - lowest);
        let caption = format!(
            "The components of {} replicates. White is a cosine of {lowest:.2}, and dark blue 1.",
            cosines.nrows() / names.len()
        );
        self.add_heat_map(
            "square",
            names,
            &caption,
            draw_heat_map([cosines.nrows(); 2], get_value)?,
        );
        Ok(())
    }

    fn add_heat_map(&mut self, shape: &str, names: &[String], caption: &str, png: Vec<u8>) {
        let figure = html! { figure {
            div class={ "heat-map " (shape) } {
                ol { @for name in names { li { (truncate(name)) } } }
                div { img alt=(caption) src={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) }; }
            }
            figcaption.caption { (caption) }
        } };
        self.add_figures(None, [figure]);
    }
}

/// At most `max_count` evenly spaced samples, in order of their largest component and its fraction.
pub(super) fn sort_samples(
    sample_count: usize,
    get_sample: GetSample,
    max_count: usize,
) -> Vec<usize> {
    let compute_key = |sample: usize| {
        let column = get_sample(sample);
        let (largest, value) = column.argmax();
        (largest, value / column.sum().max(f64::MIN_POSITIVE), sample)
    };
    let mut keys: Vec<_> = (0..sample_count).map(compute_key).collect();
    keys.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    let count = keys.len().min(max_count);
    (0..count).map(|index| keys[index * keys.len() / count].2).collect()
}
