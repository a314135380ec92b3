//! The figures that the docs quote. These take longer, and some need the directory named by `NMF_DATA`.

use std::path::Path;

use nmf_data::metrics::psnr;
use nmf_data::noise::Noise;
use nmf_data::orl::{self, PEAK};
use nmf_data::synthetic::LowRank;
use nmfkit::Nmf;

use crate::reconstruct;

#[test]
#[ignore = "needs NMF_DATA"]
fn masked_face_fits_exceed_the_published_psnr() {
    let directory =
        std::env::var_os("NMF_DATA").expect("NMF_DATA names the directory of public data");
    let clean = orl::load(Path::new(&directory).join("faces/ORL_32x32.mat")).unwrap().pixels;
    for (fraction, published, converged) in [(0.1, 24.8, 25.2), (0.25, 24.48, 25.0)] {
        let noisy =
            Noise::SaltAndPepper { share: fraction, peak: PEAK }.apply(&clean, 0).unwrap().data;
        let with_zeros =
            noisy.map(|value| if value == 0.0 || value == PEAK { f32::NAN } else { value as f32 });
        for (nmf, minimum) in [(Nmf::new(40).max_iter(8), published), (Nmf::new(40), converged)] {
            let fit = nmf.fit(&with_zeros).unwrap();
            let score = psnr(&clean, &reconstruct(&fit), PEAK).unwrap();
            println!("{fraction} missing, {} iterations: {score:.2} dB", fit.iterations);
            assert!(score >= minimum, "{score} dB");
        }
    }
}

#[test]
#[ignore = "takes several seconds"]
fn the_true_rank_is_found_nine_times_in_ten_at_20_db() {
    let is_found = |&(rank, seed): &(usize, u64)| {
        let (features, samples) = [(60, 200), (200, 100), (100, 400)][seed as usize];
        let clean = LowRank::new(features, samples, rank, seed).data;
        let deviation = 0.1 * clean.norm() / (clean.len() as f64).sqrt();
        let noisy = Noise::Gaussian { deviation }.apply(&clean, seed).unwrap().data.cast::<f32>();
        let found = Nmf::new(1).select_rank(&noisy, 1..=20).unwrap().rank;
        println!("{samples} × {features}, rank {rank}: {found}");
        found == rank
    };
    let trials: Vec<(usize, u64)> =
        (3..=15).flat_map(|rank| (0..3).map(move |seed| (rank, seed))).collect();
    let found = trials.iter().filter(|trial| is_found(trial)).count();
    assert!(10 * found >= 9 * trials.len(), "{found} of {}", trials.len());
}
