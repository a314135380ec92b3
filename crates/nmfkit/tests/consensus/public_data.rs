//! The published results, on the data under `NMF_DATA`.

use std::path::PathBuf;

use nmf_io::{LabelledMatrix, ReadOptions};
use nmfkit::channels::sort_channels;
use nmfkit::consensus::{Consensus, Replicates};
use nmfkit::programs::Programs;
use nmfkit::signatures::Signatures;
use nmfkit::{Loss, assign, match_components};

use crate::{create_replicates, draw_counts};

fn get_path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("NMF_DATA").expect("NMF_DATA is set")).join(name)
}

fn read_matrix(name: &str) -> LabelledMatrix {
    nmf_io::read(get_path(name), &ReadOptions::default()).unwrap()
}

/// The cells of a tab-separated file, below its header.
fn read_records(name: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(get_path(name)).unwrap();
    text.lines().skip(1).map(|line| line.split('\t').map(String::from).collect()).collect()
}

#[test]
#[ignore = "needs NMF_DATA"]
fn pbmc_has_the_programs_of_the_cnmf_tutorial() {
    let cells = read_matrix("counts/pbmc3k_raw.h5ad");
    let result =
        Programs::new(Replicates::new(20).ranks(5..=10)).run(cells.data::<f32>().unwrap()).unwrap();
    assert_eq!(result.agreement.rank, 7);
    let (names, published) =
        (cells.features.labels.unwrap(), read_records("counts/cnmf_pbmc3k_k7_top20_genes.tsv"));
    let count_shared = |column: usize, program: usize| {
        let is_published = |&gene: &usize| published.iter().any(|row| row[column] == names[gene]);
        result.find_top_genes(program, 20).into_iter().filter(is_published).count()
    };
    let shared_count: usize =
        (0..7).filter_map(|column| (0..7).map(|k| count_shared(column, k)).max()).sum();
    assert!(shared_count >= 133, "{shared_count} of 140");
}

#[test]
#[ignore = "needs NMF_DATA"]
fn golub_has_at_most_one_misplaced_sample() {
    let samples = read_matrix("counts/golub.csv");
    let fit = Consensus::new(create_replicates([3]))
        .loss(Loss::Kl)
        .run(samples.data::<f32>().unwrap())
        .unwrap();
    let classes = nmf_core::cluster::encode_labels(
        read_records("counts/golub_labels.tsv").iter().map(|row| &row[1..]),
    );
    let count_members =
        |class, label| (0..38).filter(|&j| (classes[j], fit.labels[j]) == (class, label)).count();
    let placed_count: usize =
        (0..3).filter_map(|label| (0..3).map(|class| count_members(class, label)).max()).sum();
    assert!(placed_count >= 37, "{placed_count} of 38");
}

#[test]
#[ignore = "needs NMF_DATA"]
fn the_synthetic_catalogs_give_their_signatures() {
    for (name, min_count) in [("syn.pancreas", 11), ("syn.3.5.40.rcc.and.ovary", 10)] {
        let [catalog, truth] = ["catalog", "sigs"].map(|file| {
            read_matrix(&format!("mutations/{name}/{file}.csv")).transposed().to_columns::<f64>()
        });
        let fit =
            Signatures::new(create_replicates(10..=12)).run(draw_counts(&catalog, 0)).unwrap();
        let cosines = match_components(&truth, &fit.model.components()).unwrap().cosines;
        assert_eq!(fit.agreement.rank, 11, "{name}");
        assert!(
            cosines.iter().filter(|&&cosine| cosine > 0.9).count() >= min_count,
            "{name}: {cosines:?}"
        );
    }
}

#[test]
#[ignore = "needs NMF_DATA"]
fn pcawg_genomes_get_few_of_the_cosmic_signatures() {
    let [catalog, reference] = ["WGS_PCAWG.96.csv", "COSMIC_v3.6_SBS_GRCh37.txt"].map(|file| {
        let table = read_matrix(&format!("mutations/{file}")).transposed();
        let channels = sort_channels(table.features.labels.as_ref().unwrap()).unwrap();
        table.to_columns::<f64>().select_rows(channels.iter().map(|(_, index)| index))
    });
    let exposures = assign(&catalog, &reference).unwrap().exposures;
    let signature_count = exposures.iter().filter(|&&exposure| exposure > 0.0).count();
    assert!(signature_count < 8 * catalog.ncols(), "{signature_count} in {}", catalog.ncols());
}

#[test]
#[ignore = "needs NMF_DATA"]
fn the_synthetic_exposures_are_assigned() {
    let [catalog, reference, truth] = ["catalog", "sigs", "exposures"]
        .map(|file| read_matrix(&format!("mutations/syn.attribution/{file}.csv")).transposed());
    let found = assign(catalog.data::<f64>().unwrap(), &reference.to_columns()).unwrap().exposures;
    let names = truth.features.labels.clone().unwrap();
    let find_row = |name: &String| names.iter().position(|other| other == name);
    let sources: Vec<_> = reference.samples.labels.iter().flatten().map(find_row).collect();
    let expected = truth.select_features(&sources).unwrap().to_columns::<f64>();
    let count_positive =
        |matrix: &nalgebra::DMatrix<f64>| matrix.iter().filter(|&&x| x > 0.0).count() as f64;
    let f1 = 2.0 * count_positive(&found.component_mul(&expected))
        / (count_positive(&found) + count_positive(&expected));
    let error = (found - &expected).abs().row_sum().component_div(&expected.row_sum()).mean();
    assert!(f1 >= 0.87 && error <= 0.15, "F1 {f1}, error {error}");
}
