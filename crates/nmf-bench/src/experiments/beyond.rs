//! Beyond the WNMF paper: `restore` beside WNMF and a median filter.

use nalgebra::DMatrix;
use nmf_core::Driver;
use nmf_core::cluster::KMeans;
use nmf_data::metrics::{accuracy, psnr};
use nmf_data::noise::Noise;
use nmf_data::orl::{PEAK, SIDE};
use nmf_robust::paper::{Method, RANK};
use nmfkit::restore::{Restore, StackShape};

use super::faces::{FaceFigure, get_stopping};
use crate::{Context, Result, Table};

const METHODS: [&str; 3] = ["Median filter", "WNMF", "restore"];
const BLOCK_SIDE: usize = 10;
const FACES_PER_CASE: usize = 2;

/// One method's restored images and cluster labels.
struct MethodOutput {
    images: DMatrix<f32>,
    labels: Vec<usize>,
}

pub(super) fn run(context: &Context) -> Result {
    let (faces, cases) = (&context.orl().faces, list_cases(context));
    let trials = context.resolve_trial_count(1, 1);
    context.add_steps(cases.len() * trials);
    context.add_paragraph(
        "No method is given a mask. WNMF masks every black or white pixel and returns its \
         low-rank fit; `restore` has its defaults. The clusters are those of k-means on the pixels \
         after the 3 × 3 median, of k-means on H for WNMF, and `restore`'s own.",
    );

    let list_columns = || std::iter::once("Damage").chain(METHODS);
    let mut quality = Table::new("PSNR, dB", list_columns());
    let mut clustering = Table::new("Clustering accuracy", list_columns());
    let names = ["Clean", "Damaged"].into_iter().chain(METHODS);
    let mut figure = FaceFigure::new(names, FACES_PER_CASE, cases.len());
    for (name, noise) in &cases {
        let mut means = [[0.0; METHODS.len()]; 2];
        for seed in 0..trials as u64 {
            let damaged = noise.apply(&faces.pixels, seed)?.data.cast();
            let outputs = run_methods(context, &damaged, seed)?;
            for (method, MethodOutput { images, labels }) in outputs.iter().enumerate() {
                means[0][method] += psnr(&faces.pixels, images, PEAK)? / trials as f64;
                means[1][method] += accuracy(&faces.subjects, labels)? / trials as f64;
            }
            if seed == 0 {
                let inputs = [faces.pixels.clone().cast(), damaged].into_iter();
                figure.add_case(name, inputs.chain(outputs.map(|output| output.images)));
            }
            context.finish_step();
        }
        quality.add_row(name, means[0]);
        clustering.add_row(name, means[1]);
    }
    context.record_setting("Noise", "as each row says, in the same fraction of every image");
    context.add_table("beyond", &quality)?;
    context.add_table("beyond-accuracy", &clustering)?;

    context.add_image_grid("beyond", "Damaged faces, and each method's output", &figure.into_grid())
}

fn list_cases(context: &Context) -> Vec<(String, Noise)> {
    let salt_and_pepper = |&percent: &u32| {
        let share = f64::from(percent) / 100.0;
        (format!("{percent}% salt, pepper"), Noise::SaltAndPepper { share, peak: PEAK })
    };
    let mut cases: Vec<_> = context
        .select_by_mode(&[25][..], &[10, 25, 50, 70, 90])
        .iter()
        .map(salt_and_pepper)
        .collect();
    cases.push(("25% impulses".to_owned(), Noise::RandomValued { share: 0.25, peak: PEAK }));
    cases.push((
        "White block".to_owned(),
        Noise::Block { side: BLOCK_SIDE, width: SIDE, value: PEAK },
    ));
    cases
}

/// In the order of [`METHODS`].
fn run_methods(context: &Context, damaged: &DMatrix<f32>, seed: u64) -> Result<[MethodOutput; 3]> {
    let subject_count = context.orl().faces.subject_count();
    let k_means = KMeans::new(subject_count).seed(seed);
    let filtered = apply_median_filter(damaged);
    let (w, h) = Method::Wnmf.fit(damaged, RANK, seed, &mut Driver::new(get_stopping(context)))?;
    let shape = StackShape::grey(damaged.ncols(), SIDE, SIDE);
    let restored =
        Restore::new().clusters(subject_count).seed(seed).run(damaged.as_slice(), shape)?;
    Ok([
        MethodOutput { labels: k_means.run(&filtered)?, images: filtered },
        MethodOutput { labels: k_means.run(&h)?, images: w * h },
        MethodOutput {
            labels: restored.labels.unwrap_or_default(),
            images: DMatrix::from_vec(SIDE * SIDE, shape.count, restored.images),
        },
    ])
}

/// The 3 × 3 median of each face, with its border repeated.
fn apply_median_filter(faces: &DMatrix<f32>) -> DMatrix<f32> {
    let clamp_neighbor = |index: usize, step: usize| (index + step).clamp(1, SIDE) - 1;
    DMatrix::from_fn(faces.nrows(), faces.ncols(), |pixel, face| {
        let mut window: [f32; 9] = std::array::from_fn(|index| {
            faces[(
                clamp_neighbor(pixel / SIDE, index / 3) * SIDE
                    + clamp_neighbor(pixel % SIDE, index % 3),
                face,
            )]
        });
        *window.select_nth_unstable_by(4, f32::total_cmp).1
    })
}
