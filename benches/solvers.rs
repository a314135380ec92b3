//! The kernels, and each solver's iterations: `cargo bench --bench solvers`.

#![allow(missing_docs, reason = "criterion's macros make public items")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use nmf_core::backend::{LANES, Rows};
use nmf_core::{Mixture, backend, nnls};
use nmf_data::synthetic::LowRank;
use nmf_separable::{Method, anchors};
use nmfkit::nalgebra::DMatrix;
use nmfkit::{Loss, Nmf};

/// Positive and of full rank, with a strong part of rank `rank`.
fn generate_data(features: usize, samples: usize, rank: usize) -> DMatrix<f32> {
    let (signal, noise) =
        (LowRank::new(features, samples, rank, 0), LowRank::new(features, samples, features, 1));
    (signal.data.normalize() + noise.data.normalize() * 0.1).cast()
}

/// Throughput is in multiply-adds.
fn bench_tile_products(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tile");
    for rank in [4, 16, 40] {
        let (basis, mut h, mut tile) =
            (Rows::<f32>::zeros(rank), Rows::zeros(rank), Rows::zeros(LANES));
        group.throughput(Throughput::Elements((rank * LANES * LANES) as u64));
        group.bench_function(format!("cross/{rank}"), |b| {
            b.iter(|| backend::cross(&basis, &tile, black_box(&mut h)))
        });
        group.bench_function(format!("predict/{rank}"), |b| {
            b.iter(|| backend::predict(&basis, &h, black_box(&mut tile)))
        });
    }
}

fn bench_fits(criterion: &mut Criterion) {
    let (mut group, x) =
        (criterion.benchmark_group("fifty iterations"), generate_data(400, 1000, 20));
    for (name, loss) in Loss::named() {
        let nmf = Nmf::new(20).loss(loss).tol(0.0).max_iter(50);
        group.sample_size(10).bench_function(name, |b| b.iter(|| nmf.fit(&x).expect("valid data")));
    }
}

fn bench_scene(criterion: &mut Criterion) {
    let (mut group, x) = (criterion.benchmark_group("scene"), generate_data(200, 50_000, 9));
    for method in Method::ALL {
        group.sample_size(10).bench_function(method.name(), |b| {
            b.iter(|| anchors(&x, 9, method).expect("valid data"))
        });
    }
    let vertices = anchors(&x, 9, Method::Spa).expect("valid data").vertices;
    group.bench_function("nnls", |b| {
        b.iter(|| nnls(&x, &vertices, Mixture::NonNegative).expect("valid data"))
    });
}

criterion_group!(benches, bench_tile_products, bench_fits, bench_scene);
criterion_main!(benches);
