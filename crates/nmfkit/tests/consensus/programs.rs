use std::assert_matches;

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmfkit::programs::{GenePrograms, Programs};
use nmfkit::{Error, Model, ModelError, Note, SavedModel};

use crate::{create_replicates, draw_counts};

const MARKER_COUNT: usize = 20;

/// Three common types, and a fourth in 1% of the cells.
fn get_type(cell: usize) -> usize {
    if cell.is_multiple_of(100) { 3 } else { cell % 3 }
}

/// Each type raises its own genes. Cell 1 is thirty times deeper than the rest, and cell 2 is empty.
fn simulate_cells(seed: u64) -> DMatrix<f64> {
    let get_mean = |gene: usize, cell: usize| {
        let depth = [1.0, 30.0, 0.0].get(cell).copied().unwrap_or(0.5 + (cell % 7) as f64 / 6.0);
        let fold_change = if gene / MARKER_COUNT == get_type(cell) { 8.0 } else { 1.0 };
        depth * fold_change * (0.3 + (gene % 5) as f64 / 5.0)
    };
    draw_counts(&DMatrix::from_fn(400, 1000, get_mean), seed)
}

fn list_gene_names() -> Vec<String> {
    // Gene symbols can repeat.
    (0..400).map(|gene| format!("gene {}", gene % 390)).collect()
}

fn find_programs(counts: &DMatrix<f64>, ranks: impl IntoIterator<Item = usize>) -> GenePrograms {
    let programs =
        Programs::new(create_replicates(ranks)).gene_count(200).gene_names(list_gene_names());
    programs.run(&CscMatrix::from(counts)).unwrap()
}

#[test]
fn a_rare_program_and_its_markers_are_found() {
    let result = find_programs(&simulate_cells(0), 3..=6);
    assert_eq!(result.agreement.rank, 4, "{:?}", result.agreement.rank_scores);
    for program in 0..4 {
        let markers = result.find_top_genes(program, MARKER_COUNT);
        let cell_type = markers[0] / MARKER_COUNT;
        assert!(markers.iter().all(|gene| gene / MARKER_COUNT == cell_type), "{markers:?}");
        let members = (3..1000).filter(|&cell| get_type(cell) == cell_type);
        assert!(members.into_iter().all(|cell| result.usages.column(cell).imax() == program));
    }
    let sums = result.usages.row_sum();
    assert!((0..1000).all(|cell| (sums[cell] - f32::from(cell != 2)).abs() < 1e-5));
    assert!(result.model.programs().row_sum().iter().all(|total| (total / 1e6 - 1.0).abs() < 0.1));
    assert!(result.notes.contains(&Note::EmptySamples(vec![2])));
}

#[test]
fn a_saved_model_applies_to_cells_with_other_genes() {
    let (counts, names) = (simulate_cells(1), list_gene_names());
    let result = find_programs(&counts, [4]);
    let bytes = SavedModel::Programs(result.model.clone()).to_bytes();
    let Ok(SavedModel::Programs(model)) = SavedModel::from_bytes(&bytes) else {
        panic!("expected programs")
    };
    assert_matches!(Model::from_bytes(&bytes), Err(ModelError::Kind { found: "programs", .. }));
    let sparse = CscMatrix::from(&counts);
    assert_eq!(model.transform(&sparse, Some(&names)).unwrap().usages, result.usages);

    // Half of the first two types' markers are missing, and the order is reversed.
    let kept: Vec<usize> = (10..20).chain(30..390).rev().collect();
    let kept_names: Vec<String> = kept.iter().map(|&gene| names[gene].clone()).collect();
    let partial = model.transform(counts.select_rows(&kept), Some(&kept_names)).unwrap();
    assert!((&partial.usages - &result.usages).abs().mean() < 0.02);
    assert_matches!(partial.notes.last(), Some(Note::MissingGenes { missing: 20.., total: 200 }));

    let unrelated: Vec<String> = (0..400).map(|gene| format!("ENSG{gene}")).collect();
    assert_matches!(model.transform(&counts, Some(&unrelated)), Err(Error::Parameter { .. }));
    assert_matches!(model.transform(counts.select_rows(&kept), None), Err(Error::Length { .. }));
    assert_matches!(model.transform(counts.map(f64::ln_1p), None), Err(Error::NonInteger { .. }));
}

#[test]
fn counts_without_variation_are_rejected() {
    let result = Programs::new(create_replicates([2])).run(DMatrix::from_element(30, 20, 3.0));
    assert_matches!(result, Err(Error::Unsupported { .. }));
}
