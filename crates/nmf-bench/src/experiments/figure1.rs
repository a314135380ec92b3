//! Figure 1 of the WNMF paper: corrupted faces above each method's recovery.

use nmf_robust::paper::Method;

use super::faces::{FaceFigure, corrupt_faces, fit_all_methods};
use crate::{Context, Result};

const FACES_PER_LEVEL: usize = 3;

pub(super) fn run(context: &Context) -> Result {
    let percents = context.select_by_mode(&[10, 25][..], &[10, 15, 20, 25][..]);
    let clean = context.orl().faces.pixels.clone().cast();
    context.record_setting("Seed", 0);
    context.add_steps(percents.len());

    let labels = ["Clean", "Corrupted"].into_iter().chain(Method::ALL.map(Method::name));
    let mut figure = FaceFigure::new(labels, FACES_PER_LEVEL, percents.len());
    for &percent in percents {
        let inputs = [clean.clone(), corrupt_faces(context, percent, 0)?];
        let products = fit_all_methods(context, percent, 0)?.into_iter().map(|(w, h)| w * h);
        figure.add_case(&format!("{percent}% noise"), inputs.into_iter().chain(products));
        context.finish_step();
    }
    context.add_image_grid("figure1", "Corrupted faces, and each method's WH", &figure.into_grid())
}
