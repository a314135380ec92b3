//! Restoration, and synthetic stacks with a known ground truth.

mod clean;
mod damage;
mod faces;
mod generators;
mod inputs;

use nalgebra::DMatrix;
use nmf_data::metrics::psnr;
use nmf_data::noise::Noise;
use nmf_restore::{Restore, Restored, StackShape};

const SIDE: usize = 32;
const WHITE: f64 = 255.0;

/// `level(image, row, column)` as 8-bit images, one in each column.
fn generate_stack(
    count: usize,
    side: usize,
    level: impl Fn(usize, f64, f64) -> f64,
) -> DMatrix<f64> {
    DMatrix::from_fn(side * side, count, |pixel, image| {
        level(image, (pixel / side) as f64, (pixel % side) as f64).round().clamp(0.0, WHITE)
    })
}

/// Aligned images in three classes, each a mixture of waves.
fn generate_waves(count: usize) -> DMatrix<f64> {
    generate_stack(count, SIDE, |image, y, x| {
        let (class, phase) = ((image % 3) as f64, image as f64);
        let pattern = 40.0 * (0.3 * (class + 1.0) * x + 0.2 * y).sin();
        125.0
            + pattern
            + 15.0 * phase.sin() * (0.5 * y).cos()
            + 10.0 * (2.0 * phase).cos() * (0.4 * x - 0.7 * y).sin()
    })
}

/// A shaded disc on true black, at a different position in each image.
fn generate_discs(count: usize) -> DMatrix<f64> {
    generate_stack(count, SIDE, |image, y, x| {
        let phase = image as f64;
        let distance = (y - 16.0 - 5.0 * phase.sin()).hypot(x - 16.0 - 5.0 * (1.7 * phase).cos());
        (9.0 - distance).clamp(0.0, 3.0) * (50.0 + x)
    })
}

/// One large image with a sharp slanting edge.
fn generate_scene(side: usize) -> DMatrix<f64> {
    generate_stack(1, side, |_, y, x| {
        70.0 + 30.0 * (x / 9.0).sin() * (y / 13.0).cos() + if x > y - 20.0 { 100.0 } else { 0.0 }
    })
}

fn infer_shape(images: &DMatrix<f64>) -> StackShape {
    let side = images.nrows().isqrt();
    StackShape::grey(images.ncols(), side, side)
}

fn run_restore(settings: Restore, images: &DMatrix<f64>) -> Restored<f64> {
    settings.run(images.as_slice(), infer_shape(images)).unwrap()
}

fn compute_psnr(truth: &DMatrix<f64>, images: &[f64]) -> f64 {
    psnr(truth, &DMatrix::from_column_slice(truth.nrows(), truth.ncols(), images), WHITE).unwrap()
}

fn add_salt_and_pepper(clean: &DMatrix<f64>, fraction: f64) -> DMatrix<f64> {
    Noise::SaltAndPepper { share: fraction, peak: WHITE }.apply(clean, 0).unwrap().data
}
