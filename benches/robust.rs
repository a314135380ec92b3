//! WNMF and the robust losses on the shipped faces. The peer is `peers/wnmf.py`.

use criterion::{Criterion, SamplingMode};
use nalgebra::DMatrix;
use nmf_core::{Driver, Problem, Stopping, start};
use nmf_data::noise::Noise;
use nmf_data::orl::{self, PEAK};
use nmf_robust::Kind;
use nmf_robust::paper::{ITERATIONS, Method, RANK};

fn main() -> nmf_bench::Result {
    let clean = orl::load(nmf_bench::get_dataset_path("orl"))?.pixels;
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("robust");
    group.sampling_mode(SamplingMode::Flat);

    let salt_and_pepper: DMatrix<f32> =
        Noise::SaltAndPepper { share: 0.1, peak: PEAK }.apply(&clean, 0)?.data.cast();
    group.bench_function("wnmf", |bencher| {
        bencher.iter(|| {
            Method::Wnmf.fit(
                &salt_and_pepper,
                RANK,
                0,
                &mut Driver::new(Stopping::after(ITERATIONS)),
            )
        });
    });

    let impulses: DMatrix<f32> =
        Noise::RandomValued { share: 0.25, peak: PEAK }.apply(&clean, 0)?.data.cast();
    let problem = Problem::new(&impulses, RANK)?;
    let random = |problem: &Problem<f32>| Ok(start::random(problem, 0));
    for kind in Kind::ALL {
        group.bench_function(kind.name(), |bencher| {
            bencher.iter(|| {
                nmf_robust::fit(
                    &problem,
                    kind,
                    None,
                    &random,
                    &mut Driver::new(Stopping::default()),
                )
            });
        });
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
