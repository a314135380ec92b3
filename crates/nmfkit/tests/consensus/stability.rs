use std::assert_matches;

use nalgebra::{DMatrix, dmatrix};
use nalgebra_sparse::CscMatrix;
use nmf_core::backend::create_rng;
use nmfkit::consensus::{Consensus, Replicates, Resample};
use nmfkit::{Error, Loss, Model, Note, match_components, with_threads};
use rand::RngExt;

use crate::{compute_min_cosine, create_replicates, draw_counts, simulate};

#[test]
fn the_true_rank_and_components_are_found_under_each_kind_of_loss() {
    for (seed, name) in (0..).zip(["frobenius", "kl", "beta=1.5", "huber"]) {
        let truth = simulate(60, 90, 3, seed);
        let consensus = Consensus::new(create_replicates(2..=5)).loss(name.parse().unwrap());
        let fit = consensus.run(&truth.counts).unwrap();
        assert_eq!((fit.agreement.rank, fit.agreement.is_stable), (3, true), "{name}");
        assert!(compute_min_cosine(&truth.components, &fit.model.components()) > 0.99, "{name}");
        assert!(fit.agreement.stability.iter().all(|&silhouette| silhouette > 0.9), "{name}");
        assert_eq!(fit.coefficients, fit.model.transform(&truth.counts).unwrap(), "{name}");
        assert_eq!(Model::from_bytes(&fit.model.to_bytes()).unwrap(), fit.model);
    }
}

#[test]
fn missing_entries_leave_the_rank_unchanged() {
    let (truth, mut rng) = (simulate(60, 90, 3, 5), create_rng(5, 2));
    let data = truth.counts.map(|count| if rng.random_bool(0.2) { f64::NAN } else { count });
    let fit = Consensus::new(create_replicates(2..=5)).run(&data).unwrap();
    assert_eq!(fit.agreement.rank, 3);
    assert!(compute_min_cosine(&truth.components, &fit.model.components()) > 0.99);
}

#[test]
fn the_default_search_stops_soon_after_the_true_rank() {
    let fit = Consensus::new(Replicates::new(6)).run(simulate(50, 80, 4, 1).counts).unwrap();
    assert_eq!((fit.agreement.rank, fit.agreement.rank_scores.len()), (4, 7));
}

#[test]
fn no_rank_above_one_is_stable_in_noise() {
    for seed in 0..3 {
        let mut rng = create_rng(seed, 0);
        let depths: Vec<f64> = (0..80).map(|_| rng.random_range(0.0_f64..2.5).exp()).collect();
        let uneven =
            draw_counts(&DMatrix::from_fn(50, 80, |i, j| (1 + i % 9) as f64 * depths[j]), seed);
        for (data, loss, resample) in [
            (DMatrix::from_fn(40, 100, |_, _| rng.random()), Loss::Frobenius, None),
            (DMatrix::from_fn(200, 15, |_, _| -rng.random::<f64>().ln()), Loss::Frobenius, None),
            (uneven.clone(), Loss::Frobenius, None),
            (uneven.clone(), Loss::Kl, None),
            (uneven, Loss::Kl, Some(Resample::Multinomial)),
            (draw_counts(&DMatrix::from_element(80, 80, 0.2), seed), Loss::Kl, None),
        ] {
            let consensus = Consensus::new(create_replicates(1..=3)).loss(loss).resample(resample);
            let fit = consensus.run(&data).unwrap();
            assert_eq!(
                fit.agreement.rank, 1,
                "seed {seed}, {loss}: {:?}",
                fit.agreement.rank_scores
            );
            assert!(fit.notes.contains(&Note::NoStableRank(1)));
        }
    }
}

#[test]
fn separate_classes_have_their_own_labels_and_a_cophenetic_correlation_of_one() {
    let means = DMatrix::from_fn(30, 700, |i, j| if i % 3 == j % 3 { 20.0 } else { 2.0 });
    let fit = Consensus::new(create_replicates([3])).run(draw_counts(&means, 0)).unwrap();
    assert!((0..700).all(|j| fit.labels[j] == fit.labels[j % 3]));
    assert_eq!(fit.labels[..3].iter().collect::<std::collections::HashSet<_>>().len(), 3);
    assert!(fit.agreement.rank_scores[0].cophenetic > 1.0 - 1e-9);
}

#[test]
fn results_depend_on_neither_threads_nor_the_other_ranks() {
    let counts = simulate(200, 300, 3, 2).counts.cast::<f32>();
    for resample in [None, Some(Resample::Multinomial)] {
        let run = |threads, ranks: &[usize]| {
            let consensus =
                Consensus::new(create_replicates(ranks.iter().copied())).resample(resample);
            with_threads(Some(threads), || consensus.run(&counts)).unwrap().unwrap()
        };
        let (single, several, ranged) = (run(1, &[3]), run(3, &[3]), run(2, &[2, 3]));
        assert_eq!((&single.model, &single.agreement), (&several.model, &several.agreement));
        assert_eq!(
            (&single.model, &single.agreement.stability),
            (&ranged.model, &ranged.agreement.stability)
        );
    }
}

#[test]
fn sparse_storage_gives_the_dense_result() {
    let counts = simulate(80, 120, 3, 3).counts;
    let consensus =
        Consensus::new(create_replicates([3])).loss(Loss::Kl).resample(Resample::Multinomial);
    let (dense, sparse) =
        (consensus.run(&counts).unwrap(), consensus.run(&CscMatrix::from(&counts)).unwrap());
    assert!((dense.model.components::<f64>() - sparse.model.components()).amax() < 1e-3);
}

#[test]
fn invalid_settings_and_data_are_rejected() {
    let counts = simulate(10, 12, 2, 0).counts;
    let run = |replicates| Consensus::new(replicates).run(&counts);
    assert_matches!(run(Replicates::new(1)), Err(Error::Parameter { name: "replicates", .. }));
    assert_matches!(run(create_replicates([])), Err(Error::Parameter { name: "ranks", .. }));
    assert_matches!(run(create_replicates([0, 2])), Err(Error::ZeroRank));
    assert_matches!(run(create_replicates([11])), Err(Error::Parameter { name: "rank", .. }));
    assert!(run(create_replicates([2, 11])).unwrap().notes.contains(&Note::SkippedRanks(vec![11])));
    let resampled = Consensus::new(create_replicates([2])).resample(Resample::Multinomial);
    assert_matches!(resampled.run(counts.add_scalar(0.5)), Err(Error::NonInteger { .. }));
    assert_matches!(resampled.run(DMatrix::<f32>::zeros(4, 4)), Err(Error::Unsupported { .. }));
}

#[test]
fn matching_is_one_to_one_while_the_reference_lasts() {
    let reference = dmatrix![1.0, 0.0; 0.0, 2.0];
    let components = dmatrix![3.0, 1.0; 1.0, 0.0];
    assert_eq!(match_components(&components, &reference).unwrap().indices, [1, 0]);
    let surplus = match_components(&dmatrix![3.0, 1.0, 0.0; 4.0, 0.0, 1.0], &reference).unwrap();
    assert_eq!(surplus.indices, [1, 0, 1]);
    assert!((surplus.cosines[0] - 0.8).abs() < 1e-12);
    assert_matches!(
        match_components(&components, &DMatrix::zeros(3, 2)),
        Err(Error::Length { .. })
    );
}
