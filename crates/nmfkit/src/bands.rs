//! Aligns an unmixing model with the bands of another scene. The command and the Python package
//! both use this rule.

use nmf_core::{Error, Result};
use nmf_unmix::UnmixModel;

use crate::labels::{Alignment, is_index_sequence, match_vocabulary};

/// `labels` as wavelengths, if they are all numbers and not the indices `0`, `1`, `2`, …
pub fn parse_wavelengths(labels: Option<&[String]>) -> Option<Vec<f64>> {
    let parse = |label: &String| label.parse().ok().filter(|value: &f64| value.is_finite());
    labels.filter(|labels| !is_index_sequence(labels))?.iter().map(parse).collect()
}

/// `model` in the bands of a scene that has these `labels`, so that the scene need not be copied.
///
/// A wavelength matches the model's nearest within half a band's spacing, since a sensor's
/// calibration shifts between flights. Other labels match by name. Without labels on both sides the
/// bands match by position. It fails if under half of the model's good bands are matched.
pub fn align_model(model: &UnmixModel, labels: Option<&[String]>) -> Result<UnmixModel> {
    let names = [model.band_names(), labels].map(|side| side.filter(|x| !is_index_sequence(x)));
    let [Some(expected), Some(found)] = names else { return Ok(model.clone()) };
    let alignment = match_vocabulary(found, expected);
    let sources = match (alignment, names.map(parse_wavelengths)) {
        (Ok(Alignment::ByPosition), _) => return Ok(model.clone()),
        (_, [Some(expected), Some(found)]) => {
            found.iter().map(|&wavelength| find_band(&expected, wavelength)).collect()
        }
        (Ok(Alignment::ByName(selection)), _) => selection.sources,
        (Err(cause), _) => {
            return Err(Error::parameter("bands", "ambiguous", format!("unique: {cause}")));
        }
    };
    let bad_bands = model.bad_bands();
    let good_bands = || (0..expected.len()).filter(|band| !bad_bands.contains(band));
    let matched_count = good_bands().filter(|&band| sources.contains(&Some(band))).count();
    let requirement = format!(
        "at least half of the model's {}, which run from {} to {}",
        good_bands().count(),
        expected[0],
        expected[expected.len() - 1]
    );
    let is_valid = 2 * matched_count >= good_bands().count();
    Error::check_parameter(is_valid, "the number of matching bands", matched_count, requirement)?;
    model.select_bands(&sources)
}

fn find_band(wavelengths: &[f64], wavelength: f64) -> Option<usize> {
    let get_distance = |band: &usize| (wavelengths[*band] - wavelength).abs();
    let band = (0..wavelengths.len()).min_by(|a, b| get_distance(a).total_cmp(&get_distance(b)))?;
    let neighbors = [band.wrapping_sub(1), band + 1].map(|index| wavelengths.get(index));
    let spacings = neighbors.into_iter().flatten().map(|other| (other - wavelengths[band]).abs());
    (get_distance(&band) <= spacings.reduce(f64::min).unwrap_or(0.0) / 2.0).then_some(band)
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;

    fn to_labels(text: &str) -> Vec<String> {
        text.split(' ').map(String::from).collect()
    }

    #[test]
    fn bands_match_by_nearest_wavelength_or_by_name() {
        let spectrum = DMatrix::from_column_slice(4, 1, &[1.0, 2.0, 3.0, 4.0]);
        let model = nmf_unmix::unmix(&spectrum, Some(1)).unwrap().model;
        let align = |expected: &str, found: &str| {
            let model = model.clone().with_band_names(Some(to_labels(expected)))?;
            let endmembers = align_model(&model, Some(&to_labels(found)))?.endmembers();
            Ok::<_, Error>(endmembers.iter().map(|value| value.round()).collect::<Vec<_>>())
        };
        assert_eq!(align("400 410 420 500", "498.5 460 411 399").unwrap(), [4.0, 0.0, 2.0, 1.0]);
        assert_eq!(align("a b c d", "c x a").unwrap(), [3.0, 0.0, 1.0]);
        assert_eq!(align("a b c d", "0 1 2 3").unwrap(), [1.0, 2.0, 3.0, 4.0]);
        let error = align("400 410 420 500", "0.4 0.41 0.42 0.5").unwrap_err();
        assert!(error.to_string().contains("matching bands is 0"));
    }
}
