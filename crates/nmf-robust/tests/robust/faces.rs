//! Quality on the public faces, from the directory named by `NMF_DATA`.

use std::path::Path;

use nalgebra::DMatrix;
use nmf_core::solvers::Hals;
use nmf_core::{Driver, Problem, Stopping, start};
use nmf_data::metrics::psnr;
use nmf_data::noise::Noise;
use nmf_data::orl::{self, PEAK, SIDE};
use nmf_robust::Kind;
use nmf_robust::paper::{ITERATIONS, Method, RANK};

use crate::TestFit;

fn load_faces(name: &str) -> DMatrix<f64> {
    let directory =
        std::env::var_os("NMF_DATA").expect("NMF_DATA names the directory of public data");
    orl::load(Path::new(&directory).join("faces").join(name)).unwrap().pixels
}

fn build_impulses(fraction: f64) -> Noise {
    Noise::RandomValued { share: fraction, peak: PEAK }
}

fn compute_psnr(clean: &DMatrix<f64>, noise: Noise, rank: usize) -> f64 {
    let noisy: DMatrix<f32> = noise.apply(clean, 0).unwrap().data.cast();
    psnr(clean, &TestFit::new(&noisy, rank, Kind::TruncatedCauchy).reconstruct(), PEAK).unwrap()
}

#[test]
#[ignore = "needs NMF_DATA"]
fn one_setting_recovers_the_cropped_faces_from_any_corruption() {
    let (clean, block) =
        (load_faces("ORL_32x32.mat"), Noise::Block { side: 10, width: SIDE, value: PEAK });
    for (noise, target) in [
        (build_impulses(0.0), 25.3),
        (build_impulses(0.25), 24.5),
        (build_impulses(0.4), 23.5),
        (block, 22.0),
    ] {
        let score = compute_psnr(&clean, noise, RANK);
        println!("{noise:?}: {score:.2} dB");
        assert!(score >= target, "{noise:?}: {score:.2} dB");
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn other_faces_and_ranks_lose_little_to_least_squares_on_clean_data() {
    for (name, rank) in [("ORL_32x32.mat", 15), ("orl-originals", 40), ("YaleB_32x32.mat", 20)] {
        let clean = load_faces(name);
        let problem = Problem::<f32>::new(clean.clone().cast(), rank).unwrap();
        let factors = Driver::new(Stopping::default())
            .run(&mut Hals::new(&problem).unwrap(), start::random(&problem, 0))
            .unwrap();
        let (w, h) = problem.export(&factors);
        let least_squares = psnr(&clean, &(w * h), PEAK).unwrap();
        for (fraction, max_deficit) in [(0.0, 0.3), (0.25, 1.0), (0.4, 1.7)] {
            let deficit = least_squares - compute_psnr(&clean, build_impulses(fraction), rank);
            println!("{name}, rank {rank}, {fraction}: {deficit:.2} dB below {least_squares:.2}");
            assert!(deficit <= max_deficit, "{name}, {fraction}: {deficit:.2} dB");
        }
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn first_and_last_rows_of_the_published_table_are_reproduced() {
    let clean = load_faces("ORL_32x32.mat");
    for (fraction, published) in
        [(0.10, [24.80, 21.11, 21.09, 23.49, 23.08]), (0.25, [24.48, 17.89, 18.16, 20.45, 23.47])]
    {
        let noisy: DMatrix<f32> = Noise::SaltAndPepper { share: fraction, peak: PEAK }
            .apply(&clean, 0)
            .unwrap()
            .data
            .cast();
        for (method, published) in Method::ALL.into_iter().zip(published) {
            let (w, h) =
                method.fit(&noisy, RANK, 0, &mut Driver::new(Stopping::after(ITERATIONS))).unwrap();
            let excess = psnr(&clean, &(w * h), PEAK).unwrap() - published;
            let allowed = match method {
                Method::Wnmf => 0.0..f64::INFINITY,
                Method::Nmf => -0.15..0.15,
                _ => -0.7..f64::INFINITY,
            };
            assert!(allowed.contains(&excess), "{} at {fraction}: {excess:+.2} dB", method.name());
        }
    }
}
