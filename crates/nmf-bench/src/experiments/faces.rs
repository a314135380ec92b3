//! Shared by the experiments on faces: corrupted faces, and each method's fit to them.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use nalgebra::DMatrix;
use nmf_core::{Driver, Stopping};
use nmf_data::noise::Noise;
use nmf_data::orl::{PEAK, SIDE};
use nmf_io::figure::{ImageGrid, Levels};
use nmf_robust::paper::{ITERATIONS, Method, RANK};

use crate::{Context, Result};

const QUICK_ITERATIONS: usize = 30;

/// W and H.
type Fit = (DMatrix<f32>, DMatrix<f32>);

/// The fits of this run by percentage and seed, since the experiments need some of the same ones.
pub(crate) type FitCache = Mutex<HashMap<(u32, u64), Vec<Fit>>>;

/// A table's header: the noise level, and then the methods.
pub(super) fn list_columns() -> impl Iterator<Item = &'static str> {
    std::iter::once("percent").chain(Method::ALL.map(Method::name))
}

/// The faces, with `percent` of each one's pixels turned black or white.
pub(super) fn corrupt_faces(context: &Context, percent: u32, seed: u64) -> Result<DMatrix<f32>> {
    let noise = Noise::SaltAndPepper { share: f64::from(percent) / 100.0, peak: PEAK };
    Ok(noise.apply(&context.orl().faces.pixels, seed)?.data.cast())
}

/// The stopping rule of each fit, which is recorded in the report.
pub(super) fn get_stopping(context: &Context) -> Stopping {
    let iterations = context.select_by_mode(QUICK_ITERATIONS, ITERATIONS);
    context.record_setting(
        "Fits",
        format!("rank {RANK}, {iterations} iterations from a random start, in f32"),
    );
    Stopping::after(iterations)
}

/// Each method's fit to those faces.
pub(super) fn fit_all_methods(context: &Context, percent: u32, seed: u64) -> Result<Vec<Fit>> {
    context.record_setting("Noise", "salt and pepper, in the same fraction of every image");
    let stopping = get_stopping(context);

    let lock_cache = || context.orl().fits.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(fits) = lock_cache().get(&(percent, seed)) {
        return Ok(fits.clone());
    }
    let images = corrupt_faces(context, percent, seed)?;
    let fit = |method: Method| method.fit(&images, RANK, seed, &mut Driver::new(stopping));
    let fits = Method::ALL.into_iter().map(fit).collect::<nmf_core::Result<Vec<_>>>()?;
    lock_cache().insert((percent, seed), fits.clone());
    Ok(fits)
}

/// Each method's mean `score` of its W and H, over the trials.
pub(super) fn score_methods(
    context: &Context,
    percent: u32,
    trials: usize,
    score: impl Fn(DMatrix<f32>, DMatrix<f32>, u64) -> Result<f64> + Sync,
) -> Result<Vec<f64>> {
    context.average_trials(trials, |seed| {
        fit_all_methods(context, percent, seed)?
            .into_iter()
            .map(|(w, h)| score(w, h, seed))
            .collect()
    })
}

/// A figure with a row for each version of the faces, and a group of columns for each case.
pub(super) struct FaceFigure {
    rows: Vec<(&'static str, Vec<f32>)>,
    column_labels: Vec<String>,
    faces_per_case: usize,
    case_count: usize,
}

impl FaceFigure {
    pub(super) fn new(
        row_labels: impl Iterator<Item = &'static str>,
        faces_per_case: usize,
        case_count: usize,
    ) -> Self {
        let rows = row_labels.map(|label| (label, Vec::new())).collect();
        Self { rows, column_labels: Vec::new(), faces_per_case, case_count }
    }

    /// Adds the next faces of each version. They are evenly spaced, so their subjects differ.
    pub(super) fn add_case(&mut self, label: &str, versions: impl Iterator<Item = DMatrix<f32>>) {
        let (start, end) =
            (self.column_labels.len(), self.column_labels.len() + self.faces_per_case);
        for ((_, row), images) in self.rows.iter_mut().zip(versions) {
            let spacing = images.ncols() / (self.faces_per_case * self.case_count);
            (start..end).for_each(|face| row.extend(&images.column(face * spacing)));
        }
        self.column_labels.push(label.to_owned());
        self.column_labels.resize(end, String::new());
    }

    pub(super) fn into_grid(self) -> ImageGrid {
        let grid = ImageGrid::new(SIDE, SIDE, Levels::EIGHT_BIT).tile_side(3 * SIDE);
        self.rows.iter().fold(grid.columns(self.column_labels), |grid, (label, pixels)| {
            grid.row(*label, pixels.chunks(SIDE * SIDE))
        })
    }
}
