//! Names for endmembers: the nearest spectra of a library, by spectral angle.
//!
//! Some spectrum is always nearest, so it gives its name only if measurement error can explain the
//! angle, and no other pairing is comparably close (Lowe's ratio test). An absolute limit alone is
//! not enough: different materials of a dense library are often within 3° of each other.
//!
//! The library is resampled to the scene's bands. A band takes the mean of the library's linear
//! interpolant over the band's width, which is its distance to the nearest other band.

use nalgebra::DMatrix;
use nmf_core::quantile::compute_median;
use nmf_core::{Error, Result};
use serde::Serialize;

use crate::UnmixModel;

/// How many spectra are listed for each endmember.
const MATCH_COUNT: usize = 3;
/// A spectrum is compared only if it covers this fraction of the bands that the best covered does,
/// since an angle over few bands is small by chance.
const MIN_COVERAGE: f64 = 0.5;
const MIN_BAND_COUNT: usize = 3;
/// An interval of this multiple of both its neighbors is a gap, and is not interpolated.
const MIN_GAP_RATIO: f64 = 3.0;

/// The angle that calibration and resampling can explain, in degrees.
const CALIBRATION_ANGLE: f64 = 3.0;
/// A material varies by this many standard deviations of the scene's misfit.
const VARIABILITY_FACTOR: f64 = 2.0;
/// The largest ratio of an accepted angle to that of a competing pairing.
const MAX_ANGLE_RATIO: f64 = 0.5;
/// The name of an endmember that has no accepted match.
const UNIDENTIFIED: &str = "unidentified";

/// Named reference spectra.
#[derive(Clone, Debug, PartialEq)]
pub struct SpectralLibrary {
    spectra: DMatrix<f64>,
    names: Vec<String>,
    wavelengths: Option<Vec<f64>>,
}

/// A spectrum of a library that is near an endmember.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LibraryMatch {
    /// Its column in the library.
    pub index: usize,
    /// Its name.
    pub name: String,
    /// The spectral angle, in degrees.
    pub angle: f64,
    /// The number of bands that were compared.
    pub band_count: usize,
    /// Whether it names the endmember. Only the nearest spectrum can.
    pub is_accepted: bool,
}

/// The result of [`SpectralLibrary::identify`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Identification {
    /// For each endmember, the name of its accepted match, or `unidentified`. A repeated name gets a
    /// number.
    pub names: Vec<String>,
    /// For each endmember, up to three spectra, the nearest first.
    pub matches: Vec<Vec<LibraryMatch>>,
}

impl SpectralLibrary {
    /// `spectra` is bands × spectra, with NaN for a missing value. `wavelengths` may be in any
    /// order, in nanometers or micrometers. Without them, the bands must be the scene's.
    pub fn new(
        spectra: DMatrix<f64>,
        names: Vec<String>,
        wavelengths: Option<Vec<f64>>,
    ) -> Result<Self> {
        Error::check_non_empty(spectra.shape())?;
        Error::check_length("names in the library", spectra.ncols(), names.len())?;
        validate_wavelengths(
            "wavelengths in the library",
            spectra.nrows(),
            wavelengths.as_deref(),
        )?;
        Ok(Self { spectra, names, wavelengths })
    }

    /// Fails unless [`identify`](Self::identify) can compare the library with such a scene.
    pub fn check_bands(&self, band_count: usize, wavelengths: Option<&[f64]>) -> Result<()> {
        self.resample(band_count, wavelengths, &[]).map(drop)
    }

    /// The nearest spectra to each endmember of `model`, whose bands have these `wavelengths`.
    pub fn identify(
        &self,
        model: &UnmixModel,
        wavelengths: Option<&[f64]>,
    ) -> Result<Identification> {
        let spectra = self.resample(model.band_count(), wavelengths, &model.bad_bands())?;
        let find_matches = |endmember: &[f64]| {
            let columns = spectra.as_slice().chunks(spectra.nrows()).enumerate();
            let mut matches: Vec<_> = columns
                .map(|(index, spectrum)| {
                    let (angle, band_count) = compute_angle(endmember, spectrum);
                    let name = self.names[index].clone();
                    LibraryMatch { index, name, angle, band_count, is_accepted: false }
                })
                .collect();
            let max_count = matches.iter().map(|found| found.band_count).max().unwrap_or(0);
            matches.retain(|found| found.band_count as f64 >= MIN_COVERAGE * max_count as f64);
            matches.sort_by(|a, b| a.angle.total_cmp(&b.angle));
            matches
        };
        let endmembers = model.endmembers();
        let mut matches: Vec<_> =
            endmembers.as_slice().chunks(spectra.nrows()).map(find_matches).collect();
        let (misfit_angle, mut names) = (model.compute_misfit_angle(), Vec::<String>::new());
        for endmember in 0..matches.len() {
            let is_accepted = accepts_nearest(&matches, endmember, &spectra, misfit_angle);
            let nearest = &mut matches[endmember][0];
            nearest.is_accepted = is_accepted;
            let name = if is_accepted { &nearest.name } else { UNIDENTIFIED };
            let numbered = (2..).map(|number| format!("{name} {number}"));
            let mut candidates = std::iter::once(name.to_owned()).chain(numbered);
            names.extend(candidates.find(|name| !names.contains(name)));
        }
        matches.iter_mut().for_each(|list| list.truncate(MATCH_COUNT));
        Ok(Identification { names, matches })
    }

    /// The spectra in the scene's bands, with NaN where they are unknown and in `bad_bands`.
    fn resample(
        &self,
        band_count: usize,
        wavelengths: Option<&[f64]>,
        bad_bands: &[usize],
    ) -> Result<DMatrix<f64>> {
        validate_wavelengths("wavelengths of the scene", band_count, wavelengths)?;
        let mut spectra = match (self.wavelengths.as_deref(), wavelengths) {
            (Some(source), Some(target)) => interpolate(&self.spectra, source, target),
            _ => {
                let what = "bands in the library, since it or the scene has no wavelengths";
                Error::check_length(what, band_count, self.spectra.nrows())?;
                self.spectra.clone()
            }
        };
        bad_bands.iter().for_each(|&band| spectra.row_mut(band).fill(f64::NAN));
        let counts = spectra.column_iter().map(|x| x.iter().filter(|x| x.is_finite()).count());
        let (count, min_count) = (counts.max().unwrap_or(0), MIN_BAND_COUNT.min(band_count));
        let name = "the number of the scene's bands that the library covers";
        Error::check_parameter(count >= min_count, name, count, format!("at least {min_count}"))?;
        Ok(spectra)
    }
}

/// Whether the nearest spectrum names `endmember`. `matches` has each endmember's spectra, the nearest
/// first. The scene cannot distinguish spectra that are within `misfit_angle`, so they do not compete.
fn accepts_nearest(
    matches: &[Vec<LibraryMatch>],
    endmember: usize,
    spectra: &DMatrix<f64>,
    misfit_angle: f64,
) -> bool {
    let nearest = &matches[endmember][0];
    let get_spectrum = |found: &LibraryMatch| {
        &spectra.as_slice()[found.index * spectra.nrows()..][..spectra.nrows()]
    };
    let is_competing_spectrum = |other: &LibraryMatch| {
        nearest.angle > MAX_ANGLE_RATIO * other.angle
            && other.name != nearest.name
            && compute_angle(get_spectrum(nearest), get_spectrum(other)).0 > misfit_angle
    };
    let is_closer_endmember = |other: &LibraryMatch| {
        other.index == nearest.index && other.angle + misfit_angle < MAX_ANGLE_RATIO * nearest.angle
    };
    nearest.angle <= CALIBRATION_ANGLE + VARIABILITY_FACTOR * misfit_angle
        && !matches[endmember].iter().any(is_competing_spectrum)
        && !matches.iter().any(|list| is_closer_endmember(&list[0]))
}

fn validate_wavelengths(
    what: &'static str,
    count: usize,
    wavelengths: Option<&[f64]>,
) -> Result<()> {
    let Some(wavelengths) = wavelengths else { return Ok(()) };
    Error::check_length(what, count, wavelengths.len())?;
    match wavelengths.iter().find(|value| !value.is_finite()) {
        Some(value) => Err(Error::parameter("a wavelength", value, "finite")),
        None => Ok(()),
    }
}

/// The angle in degrees over the bands where both spectra are finite, and their number.
fn compute_angle(first: &[f64], second: &[f64]) -> (f64, usize) {
    let pairs = first.iter().copied().zip(second.iter().copied());
    let (first, second): (Vec<_>, Vec<_>) =
        pairs.filter(|(a, b)| a.is_finite() && b.is_finite()).unzip();
    let [first, second] = [first, second].map(|values| {
        let vector = nalgebra::DVector::from_vec(values);
        &vector / vector.amax().max(f64::MIN_POSITIVE)
    });
    let cosine = first.dot(&second) / (first.norm() * second.norm()).max(f64::MIN_POSITIVE);
    (cosine.clamp(-1.0, 1.0).acos().to_degrees(), first.len())
}

fn interpolate(spectra: &DMatrix<f64>, source: &[f64], target: &[f64]) -> DMatrix<f64> {
    // Nanometers and micrometers differ by a factor of 1000, and two sensors by far less.
    let ratio = compute_median(&mut target.to_vec()) / compute_median(&mut source.to_vec());
    let unit = if ratio.is_normal() { 1000f64.powf(ratio.abs().log(1000.0).round()) } else { 1.0 };
    let mut order: Vec<usize> = (0..source.len()).collect();
    order.sort_by(|&a, &b| source[a].total_cmp(&source[b]));
    order.dedup_by_key(|band| source[*band]);
    let knots: Vec<f64> = order.iter().map(|&band| unit * source[band]).collect();
    let get_spacing = |index: usize| Some(knots.get(index.checked_add(1)?)? - knots[index]);
    let is_gap = |index: usize| {
        let neighbors = [index.wrapping_sub(1), index + 1].into_iter().filter_map(get_spacing);
        let widest = neighbors.reduce(f64::max).unwrap_or(f64::INFINITY);
        get_spacing(index) > Some(MIN_GAP_RATIO * widest)
    };

    let mut resampled = DMatrix::from_element(target.len(), spectra.ncols(), f64::NAN);
    for (band, &center) in target.iter().enumerate() {
        let above = knots.partition_point(|&knot| knot < center);
        // The library has this very band, so it needs no averaging.
        let is_same = |&index: &usize| {
            knots.get(index).is_some_and(|knot| (knot - center).abs() <= 1e-6 * center.abs())
        };
        if let Some(index) = [above, above.wrapping_sub(1)].into_iter().find(is_same) {
            resampled.set_row(band, &spectra.row(order[index]));
            continue;
        }
        let distances = target.iter().map(|other| (other - center).abs());
        let width = distances.filter(|&distance| distance > 0.0).fold(f64::INFINITY, f64::min);
        let (low, high) = (center - width / 2.0, center + width / 2.0);
        let first = knots.partition_point(|&knot| knot <= low).saturating_sub(1);
        let intervals = (first..knots.len() - 1).take_while(|&index| knots[index] < high);
        let (mut sum, mut length) = (nalgebra::RowDVector::zeros(spectra.ncols()), 0.0);
        for index in intervals.filter(|&index| !is_gap(index)) {
            let (start, end) = (knots[index].max(low), knots[index + 1].min(high));
            let fraction = ((start + end) / 2.0 - knots[index]) / (knots[index + 1] - knots[index]);
            let value = spectra.row(order[index]) * (1.0 - fraction)
                + spectra.row(order[index + 1]) * fraction;
            (sum, length) = (sum + value * (end - start), length + end - start);
        }
        if length >= width / 2.0 {
            resampled.set_row(band, &(sum / length));
        }
    }
    resampled
}
