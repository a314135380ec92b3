//! Consensus and gene programs in blocks, and replicates that are fitted elsewhere.

use std::assert_matches;

use nalgebra_sparse::CscMatrix;
use nmfkit::consensus::{Consensus, Replicates, Resample};
use nmfkit::programs::Programs;
use nmfkit::{Data, Error, Loss};

use crate::{assert_near, generate_counts, store_blocks};

#[test]
fn a_consensus_matches_that_of_the_whole_matrix() {
    let counts = generate_counts(80, 200, 50.0);
    let consensus = Consensus::new(Replicates::new(5).ranks(2..=3));
    let kl = consensus.clone().loss(Loss::Kl);
    for consensus in [consensus, kl.clone().resample(Resample::Multinomial), kl] {
        let expected = consensus.run(&counts).unwrap();
        let found = consensus.run(store_blocks(&(&counts).into())).unwrap();
        assert_eq!((found.agreement.rank, &found.labels), (3, &expected.labels));
        assert_near(found.relative_error, expected.relative_error, 1e-5, &consensus);
        for (found, expected) in
            found.agreement.rank_scores.iter().zip(&expected.agreement.rank_scores)
        {
            assert_near(found.gain, expected.gain, 1e-3, &consensus);
        }
    }
}

#[test]
fn gene_programs_match_those_of_the_whole_matrix() {
    let mut counts = generate_counts(300, 600, 10.0);
    let (sparse, programs) =
        (CscMatrix::from(&counts), Programs::new(Replicates::new(5).ranks([3])).gene_count(150));
    let (expected, blocks) = (programs.run(&sparse).unwrap(), store_blocks(&Data::from(&sparse)));
    let found = programs.run(&blocks).unwrap();
    assert!((&found.usages - &expected.usages).amax() < 1e-2);
    assert!((&found.gene_scores - &expected.gene_scores).amax() < 1e-2);
    assert_eq!(found.model.transform(&blocks, None).unwrap().usages, found.usages);
    counts[(5, 500)] = 0.5;
    let result = programs.run(store_blocks(&(&counts).into()));
    assert_matches!(result, Err(Error::NonInteger { feature: 5, sample: 500, .. }));
}

#[test]
fn replicates_from_elsewhere_give_the_same_bytes() {
    let (counts, consensus) =
        (generate_counts(80, 200, 50.0), Consensus::new(Replicates::new(5).ranks(2..=3)));
    let fit_in_pairs = |rank, indices: &[usize]| {
        let pairs = indices.chunks(2).map(|pair| consensus.fit_replicates(&counts, rank, pair));
        Ok(pairs.collect::<Result<Vec<_>, _>>()?.concat())
    };
    assert_eq!(
        consensus.run_with(&counts, &fit_in_pairs).unwrap().model,
        consensus.run(&counts).unwrap().model
    );
    assert_matches!(consensus.run_with(&counts, &|_, _| Ok(Vec::new())), Err(Error::Length { .. }));
}
