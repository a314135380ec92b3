//! The scaled counts that the consensus is fitted to, and the refit on the cells as they are.

use nalgebra::DMatrix;
use nmf_core::data::Entry;
use nmf_core::{Data, Mixture, Result, nnls, relative_error};

use super::regression::GeneRegression;
use crate::counts::compute_upper_fence;
use crate::engine::Model;

/// A copy of some `genes`, each divided by its entry of `scales`.
pub(super) fn scale_genes(
    counts: &Data<'_, f32>,
    genes: &[usize],
    scales: &[f64],
) -> Result<Data<'static, f32>> {
    if counts.has_blocks() {
        return counts.map_blocks(scale_genes, (genes, scales));
    }
    let by_gene = counts.select_features(genes)?.transposed();
    let scale_gene = |gene: usize, entries: &mut [Entry]| {
        entries.iter_mut().for_each(|(_, count)| *count /= scales[gene]);
    };
    Ok(by_gene.copy_with(scale_gene)?.transposed())
}

/// Scales down the cells whose norms are outliers. The noise of one such cell can outweigh a rare
/// program, and replicates would then spend their last components on single cells.
pub(super) fn cap_cell_norms(scaled: &Data<'_, f32>) -> Result<Data<'static, f32>> {
    let cap = compute_upper_fence(&scaled.map_blocks(list_cell_norms, ()));
    scaled.map_blocks(apply_norm_cap, (&cap,))
}

fn compute_norm(entries: &[Entry]) -> f64 {
    entries.iter().map(|(_, x)| x * x).sum::<f64>().sqrt()
}

pub(super) fn list_cell_norms(scaled: &Data<'_, f32>) -> Vec<f64> {
    scaled.map_samples(1, |_, entries| compute_norm(entries))
}

pub(super) fn apply_norm_cap(scaled: &Data<'_, f32>, cap: &f64) -> Result<Data<'static, f32>> {
    scaled.copy_with(|_, entries| {
        let scale = (cap / compute_norm(entries)).min(1.0);
        entries.iter_mut().for_each(|(_, value)| *value *= scale);
    })
}

/// The coefficients of the uncapped cells, and the relative error, after one update of the
/// components on them. Further updates would let a rare program drift to one noisy cell.
pub(super) fn refit(scaled: &Data<'_, f32>, model: &Model) -> Result<(DMatrix<f32>, f64)> {
    let regression =
        GeneRegression::new(scaled, &vec![1.0; scaled.samples()], &model.transform(scaled)?)?;
    let components = normalize_sums(regression.solve_programs()?);
    let coefficients = nnls(scaled, &components, Mixture::NonNegative)?;
    let error = relative_error(scaled, &components, &coefficients)?;
    Ok((coefficients, error))
}

/// Scales each column that is not zero to sum to one.
pub(super) fn normalize_sums(mut matrix: DMatrix<f32>) -> DMatrix<f32> {
    matrix.column_iter_mut().for_each(|mut column| column /= column.sum().max(f32::MIN_POSITIVE));
    matrix
}
