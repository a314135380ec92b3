//! Each kind of damage is found, and nothing else changes.

use nmf_restore::{DamageKind, Mask, Note};

use super::generators::{ImageGenerator, quantize};
use super::*;

#[test]
fn salt_and_pepper_is_found_exactly_and_the_rest_is_kept() {
    for (clean, fraction, min_psnr) in [
        (generate_waves(30), 0.1, 50.0),
        (generate_waves(30), 0.8, 36.0),
        (generate_scene(230), 0.3, 40.0),
    ] {
        let noisy = Noise::SaltAndPepper { share: fraction, peak: WHITE }.apply(&clean, 0).unwrap();
        let restored = run_restore(Restore::new(), &noisy.data);
        assert_eq!(restored.outliers, noisy.mask.as_slice());
        assert!(
            (0..clean.len())
                .all(|index| noisy.mask[index] || restored.images[index] == clean[index])
        );
        assert!(
            compute_psnr(&clean, &restored.images) > min_psnr,
            "{}",
            compute_psnr(&clean, &restored.images)
        );
    }
}

#[test]
fn clean_images_are_unchanged() {
    let overexposed = generate_waves(30).map(|level| (3.0 * level - 250.0).clamp(0.0, WHITE));
    let drawing = generate_discs(30).map(|level| if level > 0.0 { WHITE } else { 0.0 });
    let letterboxed = generate_waves(30)
        .map_with_location(|pixel, _, level| if pixel < 5 * SIDE { 0.0 } else { level });
    let noise =
        Noise::RandomValued { share: 1.0, peak: WHITE }.apply(&generate_waves(8), 0).unwrap().data;
    let flat = [0.0, 7.0].map(|level| DMatrix::repeat(64, 3, level));
    for clean in [
        generate_waves(30),
        generate_discs(30),
        generate_discs(1),
        generate_scene(100),
        overexposed,
        drawing,
        letterboxed,
        noise,
    ]
    .into_iter()
    .chain(flat)
    {
        let restored = run_restore(Restore::new(), &clean);
        assert!(restored.images == clean.as_slice() && !restored.outliers.contains(&true));
    }
}

#[test]
fn true_black_stays_black_under_pepper() {
    let clean = generate_discs(40);
    let noisy = add_salt_and_pepper(&clean, 0.3);
    let restored = run_restore(Restore::new(), &noisy);
    let is_true_black = |&index: &usize| clean[index] == 0.0 && noisy[index] == 0.0;
    let kept: Vec<bool> =
        (0..clean.len()).filter(is_true_black).map(|index| !restored.outliers[index]).collect();
    assert!(kept.iter().filter(|&&kept| kept).count() * 100 > kept.len() * 97);
    assert!(
        compute_psnr(&clean, &restored.images) > 36.0,
        "{}",
        compute_psnr(&clean, &restored.images)
    );
}

#[test]
fn each_image_has_its_own_rate_of_noise() {
    let clean = generate_discs(20);
    let mut mixed = clean.clone();
    mixed.columns_mut(0, 3).copy_from(&add_salt_and_pepper(&clean, 0.3).columns(0, 3));
    let restored = run_restore(Restore::new(), &mixed);
    assert!(!restored.outliers[3 * SIDE * SIDE..].contains(&true));
    assert!(
        compute_psnr(&clean, &restored.images) > 38.0,
        "{}",
        compute_psnr(&clean, &restored.images)
    );
}

#[test]
fn random_valued_impulses_are_removed() {
    for (clean, min_psnr) in
        [(generate_waves(30), 42.0), (generate_discs(30), 30.0), (generate_scene(120), 33.0)]
    {
        let noisy = Noise::RandomValued { share: 0.2, peak: WHITE }.apply(&clean, 0).unwrap().data;
        let restored = run_restore(Restore::new(), &noisy);
        assert!(
            compute_psnr(&clean, &restored.images) > min_psnr,
            "{}",
            compute_psnr(&clean, &restored.images)
        );
        assert!(
            (0..clean.len())
                .all(|index| restored.outliers[index] || restored.images[index] == noisy[index])
        );
    }
}

#[test]
fn occlusions_of_any_shade_are_found() {
    let clean = generate_waves(30);
    for value in [0.0, 200.0, WHITE] {
        let occluded = Noise::Block { side: 10, width: SIDE, value }.apply(&clean, 0).unwrap();
        let restored = run_restore(Restore::new(), &occluded.data);
        assert_eq!(restored.outliers, occluded.mask.as_slice());
        assert!(
            compute_psnr(&clean, &restored.images) > 38.0,
            "{}",
            compute_psnr(&clean, &restored.images)
        );
    }
}

#[test]
fn flat_objects_in_unaligned_images_are_only_suspected() {
    let unaligned = generate_stack(8, 2 * SIDE, |image, y, x| {
        let angle = 0.39 * image as f64;
        125.0 + 60.0 * (0.3 * (x * angle.cos() + y * angle.sin())).sin() + 0.5 * (x + y) - 30.0
    });
    let block = Noise::Block { side: 10, width: 2 * SIDE, value: WHITE };
    let images = block.apply(&unaligned, 0).unwrap().data;
    let restored = run_restore(Restore::new(), &images);
    assert!(restored.images == images.as_slice(), "{:?}", restored.damage);
    assert_eq!(restored.suspected_damage[0].kind, DamageKind::Occlusions);
}

#[test]
fn flat_object_in_a_video_is_only_suspected() {
    let (scenes, mut generator) = (generate_waves(12), ImageGenerator::new(SIDE, 0));
    let mut fixed_background = DMatrix::from_fn(SIDE * SIDE, 12, |pixel, frame| {
        (1.0 - 0.01 * frame as f64) * scenes[(pixel, 0)] + 2.0 * generator.sample_normal()
    });
    let block = Noise::Block { side: 8, width: SIDE, value: 230.0 };
    fixed_background = block.apply(&fixed_background, 0).unwrap().data;
    let linear_path = scenes.map_with_location(|pixel, frame, level| {
        let (y, x) = (pixel / SIDE, pixel % SIDE);
        if (frame..frame + 8).contains(&y) && (2 * frame..2 * frame + 8).contains(&x) {
            230.0
        } else {
            level
        }
    });
    for frames in [fixed_background, linear_path] {
        let restored = run_restore(Restore::new(), &frames);
        assert!(restored.images == frames.as_slice(), "{:?}", restored.damage);
        assert_eq!(restored.suspected_damage[0].kind, DamageKind::Occlusions);
    }
}

#[test]
fn impulses_in_fine_texture_are_removed() {
    for deviation in [0.08, 0.1] {
        let texture = ImageGenerator::new(160, 0)
            .draw(|g, _, _| WHITE * quantize(0.5 + deviation * g.sample_normal(), 256));
        let clean = DMatrix::from_vec(texture.len(), 1, texture);
        let noisy = Noise::RandomValued { share: 0.03, peak: WHITE }.apply(&clean, 0).unwrap().data;
        let restored = run_restore(Restore::new(), &noisy);
        let gain = compute_psnr(&clean, &restored.images) - compute_psnr(&clean, noisy.as_slice());
        assert!(gain > 2.0, "{deviation}: {gain} dB");
    }
}

#[test]
fn clipped_channel_is_kept_where_noise_replaces_whole_pixels() {
    let (gray, shape) =
        (generate_scene(96), StackShape { count: 1, height: 96, width: 96, channels: 3 });
    let noise = Noise::SaltAndPepper { share: 0.1, peak: WHITE }.apply(&gray, 0).unwrap();
    let get_value = |index: usize| {
        let (pixel, offset) = (index / 3, [0.0, 30.0, 70.0][index % 3]);
        if noise.mask[pixel] { noise.data[pixel] } else { (gray[pixel] - offset).max(0.0) }
    };
    let noisy: Vec<f64> = (0..shape.values()).map(get_value).collect();
    let outliers = Restore::new().run(&noisy, shape).unwrap().outliers;
    assert!((0..shape.values()).all(|index| outliers[index] == noise.mask[index / 3]));
}

#[test]
fn stars_of_varying_brightness_are_only_suspected() {
    let add_star =
        |pixel: usize, _, level| if pixel % 401 == 5 { level + 3e3 + pixel as f64 } else { level };
    let field = generate_scene(120).map_with_location(add_star);
    let restored = run_restore(Restore::new(), &field);
    assert!(restored.images == field.as_slice(), "{:?}", restored.damage);
    assert_eq!(restored.suspected_damage[0].kind, DamageKind::HotPixels);
}

#[test]
fn one_hot_pixel_is_replaced_and_flagged() {
    let clean = generate_waves(12);
    let mut noisy = clean.clone();
    noisy[500] = 1e30;
    let restored = run_restore(Restore::new(), &noisy);
    assert!(
        restored
            .outliers
            .iter()
            .enumerate()
            .all(|(index, &is_outlier)| is_outlier == (index == 500))
    );
    assert!((restored.images[500] - clean[500]).abs() < 3.0);
}

#[test]
fn result_names_each_kind_with_its_rate() {
    let clean = generate_waves(30);
    let add_noise = |noise: Noise| noise.apply(&clean, 0).unwrap().data;
    let replace_every = |period: usize, value: f64| {
        clean.map_with_location(|pixel, _, level| if pixel % period == 5 { value } else { level })
    };
    let damaged: Vec<bool> = (0..SIDE * SIDE).map(|pixel| pixel % 4 == 0).collect();
    let defaults = Restore::new();
    let masked = defaults.mask(Mask { damaged: &damaged, shape: StackShape::grey(1, SIDE, SIDE) });
    let impulses = add_noise(Noise::RandomValued { share: 0.2, peak: WHITE });
    let blocks = add_noise(Noise::Block { side: 8, width: SIDE, value: WHITE });
    for (settings, images, expected) in [
        (defaults, clean.clone(), vec![]),
        (defaults, add_salt_and_pepper(&clean, 0.3), vec![(DamageKind::SaltAndPepper, 0.3)]),
        (
            defaults,
            add_salt_and_pepper(&generate_discs(30), 0.3),
            vec![(DamageKind::SaltAndPepper, 0.3)],
        ),
        (defaults, impulses, vec![(DamageKind::RandomImpulses, 0.2)]),
        (defaults, replace_every(256, 1e6), vec![(DamageKind::HotPixels, 1.0 / 256.0)]),
        (
            defaults,
            add_salt_and_pepper(&blocks, 0.1),
            vec![(DamageKind::SaltAndPepper, 0.1), (DamageKind::Occlusions, 0.0625)],
        ),
        (masked, replace_every(8, f64::NAN), vec![(DamageKind::Missing, 0.375)]),
    ] {
        let Restored { damage, suspected_damage, .. } = run_restore(settings, &images);
        assert_eq!((damage.len(), suspected_damage.len()), (expected.len(), 0), "{damage:?}");
        for (damage, (kind, rate)) in damage.iter().zip(expected) {
            assert!(damage.kind == kind && (damage.rate / rate - 1.0).abs() < 0.15, "{damage:?}");
        }
    }
}

#[test]
fn one_extreme_alone_is_repaired_over_structured_content() {
    let clean = generate_scene(120);
    let corruption_mask =
        Noise::SaltAndPepper { share: 0.03, peak: WHITE }.apply(&clean, 0).unwrap().mask;
    for extreme in [0.0, WHITE] {
        let noisy = clean.zip_map(
            &corruption_mask,
            |level, is_corrupted| if is_corrupted { extreme } else { level },
        );
        assert_eq!(run_restore(Restore::new(), &noisy).outliers, corruption_mask.as_slice());
    }
}

#[test]
fn two_level_image_is_repaired_only_when_forced() {
    let clean = generate_scene(120).map(|level| if level > 128.0 { WHITE } else { 0.0 });
    let noisy = add_salt_and_pepper(&clean, 0.1);
    let kept = run_restore(Restore::new(), &noisy);
    assert!(kept.images == noisy.as_slice() && kept.damage.is_empty());
    assert_eq!(kept.notes, [Note::SuspectedDamage(kept.suspected_damage[0])]);
    let forced = run_restore(Restore::new().force_repair(true), &noisy);
    assert_eq!(forced.damage, kept.suspected_damage);
    assert!(forced.suspected_damage.is_empty() && forced.notes.is_empty());
    assert!(compute_psnr(&clean, &forced.images) > compute_psnr(&clean, noisy.as_slice()) + 10.0);
}
