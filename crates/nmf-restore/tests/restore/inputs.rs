//! Masks, units, shapes and settings.

use nmf_data::metrics::accuracy;
use nmf_data::synthetic::LowRank;
use nmf_restore::{Mask, Method, Note};

use super::*;

#[test]
fn mask_is_equivalent_to_nan() {
    let clean = generate_waves(12);
    let damaged: Vec<bool> = (0..SIDE * SIDE).map(|pixel| pixel % 7 == 0).collect();
    let fill_masked = |value: f64| {
        clean.map_with_location(|pixel, _, level| if damaged[pixel] { value } else { level })
    };
    let mask = Mask { damaged: &damaged, shape: StackShape::grey(1, SIDE, SIDE) };
    let masked = run_restore(Restore::new().mask(mask), &fill_masked(f64::INFINITY));
    assert_eq!(masked, run_restore(Restore::new(), &fill_masked(f64::NAN)));
    assert!(
        compute_psnr(&clean, &masked.images) > 45.0,
        "{}",
        compute_psnr(&clean, &masked.images)
    );
}

#[test]
fn a_wide_hole_is_filled_across_tiles() {
    let clean = generate_stack(1, 240, |_, y, x| 20.0 + 0.5 * x + 0.4 * y);
    let is_in_hole =
        |pixel: usize| (50..190).contains(&(pixel / 240)) && (60..180).contains(&(pixel % 240));
    let restored = run_restore(
        Restore::new(),
        &clean
            .map_with_location(|pixel, _, level| if is_in_hole(pixel) { f64::NAN } else { level }),
    );
    assert!(
        compute_psnr(&clean, &restored.images) > 38.0,
        "{}",
        compute_psnr(&clean, &restored.images)
    );
}

#[test]
fn the_rank_of_a_low_rank_stack_is_found_and_its_holes_are_recovered() {
    let clean = LowRank::new(24 * 24, 60, 5, 0).data;
    let corruption_mask =
        Noise::SaltAndPepper { share: 0.3, peak: 1.0 }.apply(&clean, 0).unwrap().mask;
    let restored = run_restore(
        Restore::new()
            .mask(Mask { damaged: corruption_mask.as_slice(), shape: infer_shape(&clean) }),
        &clean,
    );
    assert_eq!(restored.rank, 5);
    for estimate in [restored.images, restored.low_rank] {
        let error = (DMatrix::from_vec(24 * 24, 60, estimate) - &clean).norm() / clean.norm();
        assert!(error < 0.01, "{error}");
    }
}

#[test]
fn result_is_invariant_to_units_and_precision() {
    let noisy = add_salt_and_pepper(&generate_discs(12), 0.2);
    let expected = run_restore(Restore::new(), &noisy);
    for (scale, shift) in [(1e-12, 0.0), (1e20, 0.0), (1.0 / 127.5, -1.0)] {
        let values: Vec<f32> = noisy.iter().map(|level| (level * scale + shift) as f32).collect();
        let restored = Restore::new().run(&values, infer_shape(&noisy)).unwrap();
        let rescaled: Vec<f64> =
            restored.images.iter().map(|&value| (f64::from(value) - shift) / scale).collect();
        let agreement =
            compute_psnr(&DMatrix::from_column_slice(SIDE * SIDE, 12, &expected.images), &rescaled);
        assert!(agreement > 55.0, "{scale}: {agreement}");
    }
}

#[test]
fn color_channel_is_filled_from_the_others() {
    let (gray, shape) =
        (generate_scene(64), StackShape { count: 1, height: 64, width: 64, channels: 3 });
    let clean = DMatrix::from_fn(shape.features(), 1, |index, _| {
        [1.0, 0.8, 0.5][index % 3] * (gray[index / 3] + (index / 3 * 7919 % 41) as f64)
    });
    let restored = Restore::new().run(add_salt_and_pepper(&clean, 0.2).as_slice(), shape).unwrap();
    assert!(
        compute_psnr(&clean, &restored.images) > 38.0,
        "{}",
        compute_psnr(&clean, &restored.images)
    );
}

#[test]
fn result_is_independent_of_thread_count() {
    let impulses =
        Noise::RandomValued { share: 0.1, peak: WHITE }.apply(&generate_waves(70), 0).unwrap().data;
    for noisy in [
        add_salt_and_pepper(&generate_discs(70), 0.3),
        add_salt_and_pepper(&generate_scene(200), 0.3),
        impulses,
    ] {
        let [one, two] = [1, 2].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| run_restore(Restore::new(), &noisy))
        });
        assert!(one == two);
    }
}

#[test]
fn damaged_images_cluster_by_class() {
    let labels =
        run_restore(Restore::new().clusters(3), &add_salt_and_pepper(&generate_waves(45), 0.5))
            .labels
            .unwrap();
    let classes: Vec<usize> = (0..45).map(|image| image % 3).collect();
    assert_eq!(accuracy(&classes, &labels).unwrap(), 1.0);
}

#[test]
fn requested_rank_is_used_up_to_the_maximum() {
    for (clean, rows) in [(generate_waves(20), SIDE * SIDE), (generate_scene(40), 40)] {
        let restored = run_restore(Restore::new().rank(2), &add_salt_and_pepper(&clean, 0.1));
        let fit = DMatrix::from_vec(rows, clean.len() / rows, restored.low_rank);
        assert_eq!((restored.rank, fit.rank(1e-5 * fit.norm())), (2, 2));
    }
    let reduced = run_restore(Restore::new().rank(9), &generate_waves(4));
    assert_eq!(reduced.rank, 4);
    assert_eq!(reduced.notes[0], Note::RankReduced { requested: 9, max_rank: 4 });
}

#[test]
fn wnmf_returns_its_low_rank_fit() {
    let clean = generate_waves(15);
    let noisy = Noise::SaltAndPepper { share: 0.2, peak: WHITE }.apply(&clean, 0).unwrap();
    let restored = run_restore(Restore::new().method(Method::Wnmf).rank(6), &noisy.data);
    assert!(restored.images == restored.low_rank && restored.outliers == noisy.mask.as_slice());
    assert!(
        compute_psnr(&clean, &restored.images) > 30.0,
        "{}",
        compute_psnr(&clean, &restored.images)
    );
}

#[test]
fn result_is_finite_for_any_shape_with_a_missing_image() {
    for (count, height, width, channels) in
        [(2, 1, 1, 1), (3, 1, 9, 1), (3, 9, 1, 2), (2, 2, 2, 3), (5, 3, 3, 1), (2, 3, 300, 4)]
    {
        let shape = StackShape { count, height, width, channels };
        let get_value = |index: usize| {
            if index < shape.features() { f64::NAN } else { (index % 5) as f64 }
        };
        let images: Vec<f64> = (0..shape.values()).map(get_value).collect();
        let restored = Restore::new().clusters(2).run(&images, shape).unwrap();
        assert!(
            restored.images.iter().chain(&restored.low_rank).all(|value| value.is_finite()),
            "{shape}"
        );
        assert!(restored.notes.contains(&Note::NoInliers { image_count: 1 }), "{shape}");
    }
}

#[test]
fn matrix_view_gives_the_same_result_as_a_slice() {
    let noisy = add_salt_and_pepper(&generate_waves(6), 0.1);
    let padded = noisy.clone().insert_row(0, 7.0);
    let restored = Restore::new().run_matrix(&padded.rows(1, SIDE * SIDE), (SIDE, SIDE));
    assert_eq!(restored.unwrap(), run_restore(Restore::new(), &noisy));
    assert!(Restore::new().run_matrix(&padded, (SIDE, SIDE)).is_err());
}

#[test]
fn errors_name_the_invalid_input() {
    let shape = StackShape::grey(2, 2, 2);
    let get_message =
        |settings: Restore, images: &[f64]| settings.run(images, shape).unwrap_err().to_string();
    let (defaults, ones) = (Restore::new(), [1.0; 8]);
    let mask = Mask { damaged: &[false; 6], shape: StackShape::grey(1, 2, 3) };
    for (message, expected) in [
        (get_message(defaults, &ones[..7]), "expected 8, found 7"),
        (
            get_message(defaults, &[1.0, 1.0, 1.0, 1.0, 1.0, f64::INFINITY, 1.0, 1.0]),
            "infinity at sample 1, feature 1",
        ),
        (get_message(defaults, &[f64::NAN; 8]), "all NaN or masked"),
        (get_message(defaults.rank(0), &ones), "rank is 0"),
        (get_message(defaults.clusters(3), &ones), "clusters is 3"),
        (
            get_message(defaults.mask(mask), &ones),
            "1 × 2 × 3 × 1; it must be the images' shape, 2 × 2 × 2 × 1",
        ),
        (defaults.run::<f32>(&[], StackShape::grey(0, 2, 2)).unwrap_err().to_string(), "empty"),
    ] {
        assert!(message.contains(expected), "{message}");
    }
}
