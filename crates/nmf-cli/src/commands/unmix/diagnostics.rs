//! The report's account of how the endmembers were found, and how far they can be trusted.

use nmf_io::{Axis, LabelledMatrix};
use nmfkit::{EndmemberMethod, Unmixing};

use crate::job::{Float, Job, get_label};
use crate::report::{format_number, format_percent};

/// An error within this multiple of the noise leaves nothing to explain.
const MAX_NOISE_MULTIPLE: f64 = 1.2;
/// Above this condition number, an error of 1% in a pixel can be one of 50% in its abundances.
const MAX_CONDITION_NUMBER: f64 = 50.0;

pub(super) fn add_trust_section<T: Float>(job: &mut Job, found: &Unmixing<T>) {
    let (trust, rank) = (&found.trust, found.rank());
    let relative_noise = 10f64.powf(-trust.snr / 20.0);
    let fit = match found.relative_error / relative_noise {
        ..=MAX_NOISE_MULTIPLE => {
            "That is the noise, so more materials would explain nothing.".into()
        }
        multiple => format!(
            "That is {} times the noise. The rest comes from materials that vary or are missing.",
            format_number(multiple)
        ),
    };
    let dimension = match trust.signal_dimension > rank {
        true => format!(
            "{rank} fixed spectra would give {rank}. In a real scene each material varies and adds \
             some, so this is an upper limit on the number of materials."
        ),
        false => "The scene shows no sign of another material.".into(),
    };
    let separation = match trust.condition_number {
        ..=MAX_CONDITION_NUMBER => "The endmembers are distinct, so their abundances are stable.",
        _ => {
            "Some endmember is close to a mixture of the others, or far darker than they are, so a \
             small error in a pixel can move much abundance between them."
        }
    };
    let outside = format_percent(trust.outside_share);
    let purity = match (trust.pure_pixels_likely, found.method) {
        (true, _) => "Each material seems to have a pixel that is at least 95% pure.".into(),
        (false, EndmemberMethod::MinVolume) => format!(
            "{outside} of the pixels are clearly no mixture of the purest ones, so the endmembers \
             were extrapolated. That is accurate if each material is absent from many pixels."
        ),
        (false, _) => format!(
            "{outside} of the pixels are clearly no mixture of the purest ones, so some endmembers \
             are probably mixtures themselves."
        ),
    };
    let noise = format!("Noise is {} of the signal.", format_percent(relative_noise));
    let likelihood = if trust.pure_pixels_likely { "likely" } else { "unlikely" };
    let rows = [
        ("Pure pixels", likelihood.to_owned(), purity),
        ("Signal to noise", format!("{:.1} dB", trust.snr), noise),
        ("Relative error", format_percent(found.relative_error), fit),
        ("Directions above the noise", trust.signal_dimension.to_string(), dimension),
        ("Condition number", format_number(trust.condition_number), separation.to_owned()),
    ];
    let rows =
        rows.into_iter().map(|(measure, value, meaning)| vec![measure.into(), value, meaning]);
    let section = job.report.add_section("How far to trust this", "");
    section.add_table(&["Measure", "Value", "Meaning for this scene"], rows);
}

pub(super) fn add_pure_pixel_section(
    job: &mut Job,
    cube: &LabelledMatrix,
    names: &Axis,
    pure_pixels: &[Vec<usize>],
) {
    let format_position = |pixel: usize| match cube.samples.grid.map(|grid| grid.pixel(pixel)) {
        Some((line, sample)) => format!("line {line}, sample {sample}"),
        None => get_label(&cube.samples, pixel),
    };
    let format_row = |(k, pixels): (usize, &Vec<usize>)| {
        vec![get_label(names, k), pixels.len().to_string(), format_position(pixels[0])]
    };
    let section = job.report.add_section("Purest pixels", "Lines and samples are counted from 0.");
    let header = ["Endmember", "Pixels", "Most typical"];
    section.add_table(&header, pure_pixels.iter().enumerate().map(format_row));
}
