//! Quality on the public face sets.

use std::path::PathBuf;

use nmf_data::metrics::accuracy;
use nmf_data::orl::{self, Faces};

use super::*;

const ORL: &str = "ORL_32x32.mat";
const YALE_B: &str = "YaleB_32x32.mat";

fn load_faces(file: &str) -> Faces {
    orl::load(PathBuf::from(std::env::var_os("NMF_DATA").unwrap()).join("faces").join(file))
        .unwrap()
}

#[test]
#[ignore = "needs NMF_DATA"]
fn noisy_faces_are_restored_and_clustered() {
    let Faces { pixels, subjects, .. } = load_faces(ORL);
    for (fraction, min_psnr, min_accuracy) in [
        (0.1, 37.8, 0.8),
        (0.25, 33.1, 0.8),
        (0.5, 28.7, 0.8),
        (0.7, 25.7, 0.75),
        (0.9, 22.1, 0.65),
    ] {
        let restored =
            run_restore(Restore::new().clusters(40), &add_salt_and_pepper(&pixels, fraction));
        let scores = (
            compute_psnr(&pixels, &restored.images),
            accuracy(&subjects, &restored.labels.unwrap()).unwrap(),
        );
        println!("{fraction}: {scores:.3?}");
        assert!(scores.0 >= min_psnr && scores.1 >= min_accuracy, "{fraction}: {scores:?}");
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn impulses_and_blocks_are_removed_from_faces() {
    let clean = load_faces(ORL).pixels;
    let impulses = Noise::RandomValued { share: 0.25, peak: WHITE };
    for (noise, min_psnr) in
        [(impulses, 28.3), (Noise::Block { side: 10, width: SIDE, value: WHITE }, 32.0)]
    {
        let actual = compute_psnr(
            &clean,
            &run_restore(Restore::new(), &noise.apply(&clean, 0).unwrap().data).images,
        );
        println!("{noise:?}: {actual:.2}");
        assert!(actual >= min_psnr, "{noise:?}: {actual}");
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn clean_faces_keep_their_shadows_and_highlights() {
    for clean in [ORL, YALE_B].map(|file| load_faces(file).pixels) {
        assert!(run_restore(Restore::new(), &clean).images == clean.as_slice());
    }
}
