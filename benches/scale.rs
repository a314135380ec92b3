//! Time for an iteration and peak heap, as the data grow tenfold: `cargo bench --bench scale`.

use std::ops::ControlFlow;
use std::time::Instant;

use nmf_core::backend::create_rng;
use nmfkit::nalgebra::DMatrix;
use nmfkit::{Data, Loss, Major, Nmf, with_threads};
use peak_alloc::PeakAlloc;
use rand::RngExt;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const ITERATIONS: usize = 60;
/// The last iterations, which are on the data and not on a sketch.
const TIMED_ITERATIONS: usize = 5;

/// Prints a row. The peak counts the input, which is on the heap already.
fn measure_fit(name: &str, data: &Data<'_, f32>, rank: usize, loss: Loss, threads: usize) {
    let input = HEAP.current_usage_as_mb();
    HEAP.reset_peak_usage();
    let mut timestamps = Vec::new();
    let mut observer = |_| {
        timestamps.push(Instant::now());
        ControlFlow::Continue(())
    };
    let (nmf, start_time) =
        (Nmf::new(rank).loss(loss).tol(0.0).max_iter(ITERATIONS), Instant::now());
    with_threads(Some(threads), || nmf.fit_observed(data, &mut observer))
        .flatten()
        .expect("valid data");
    let mut durations: Vec<f64> = timestamps
        .windows(2)
        .rev()
        .take(TIMED_ITERATIONS)
        .map(|pair| 1e3 * (pair[1] - pair[0]).as_secs_f64())
        .collect();
    durations.sort_by(f64::total_cmp);
    let (median, total, peak) = (
        durations[durations.len() / 2],
        start_time.elapsed().as_secs_f64(),
        HEAP.peak_usage_as_mb(),
    );
    println!(
        "| {name} | {loss} | {rank} | {threads} | {median:.1} | {total:.2} | {input:.0} | {peak:.0} |"
    );
}

fn measure_dense(features: usize, samples: usize, rank: usize) {
    let mut rng = create_rng(0, 0);
    let x = DMatrix::<f32>::from_fn(features, samples, |_, _| rng.random());
    for threads in [2, 1] {
        measure_fit(
            &format!("dense {samples} × {features}"),
            &Data::from(&x),
            rank,
            Loss::Frobenius,
            threads,
        );
    }
}

fn measure_sparse(features: usize, samples: usize, per_sample: usize) {
    let (mut rng, stride) = (create_rng(0, 0), features / per_sample);
    let offsets: Vec<usize> = (0..=samples).map(|sample| sample * per_sample).collect();
    let index = |entry: usize| (entry % per_sample * stride + rng.random_range(0..stride)) as u32;
    let indices: Vec<u32> = (0..samples * per_sample).map(index).collect();
    let values: Vec<f32> = indices.iter().map(|_| f32::from(rng.random_range(1..6u8))).collect();
    for loss in [Loss::Frobenius, Loss::Kl] {
        let data =
            Data::from_compressed((features, samples), Major::Samples, &offsets, &indices, &values)
                .expect("valid data");
        measure_fit(
            &format!("sparse {samples} × {features}, {} entries", values.len()),
            &data,
            30,
            loss,
            2,
        );
    }
}

fn main() {
    println!(
        "| Data | Loss | Rank | Threads | ms an iteration | s in all | Input, MiB | Peak, MiB |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for samples in [40_000, 400_000] {
        measure_dense(500, samples, 30);
    }
    for (samples, per_sample) in [(20_000, 50), (200_000, 5), (200_000, 50)] {
        measure_sparse(36_000, samples, per_sample);
    }
}
