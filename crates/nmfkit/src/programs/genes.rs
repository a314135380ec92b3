//! The selection of overdispersed genes (Kotliar et al. 2019).
//!
//! On counts per million, a gene's expected Fano factor is A²·mean + B². A is the least coefficient
//! of variation among the most expressed genes, and B² the median Fano factor of typical genes.

use nmf_core::blocks::Sums;
use nmf_core::data::Entry;
use nmf_core::quantile::{compute_median, compute_quantile};
use nmf_core::{Data, Factor};

use crate::ranking::find_largest;

/// A gene in fewer cells is neither selected nor scored: its variance is that of single counts.
const MIN_CELL_COUNT: usize = 3;
/// The number of most expressed genes that A comes from.
const TOP_GENE_COUNT: usize = 20;

/// The statistics of one gene over the cells that have counts.
pub(super) struct Gene {
    /// Of the counts per million.
    pub(super) mean: f64,
    /// Of the counts per million. It is zero for a gene that is constant or in too few cells.
    pub(super) std: f64,
    /// Of the raw counts.
    pub(super) count_std: f64,
}

impl Gene {
    fn compute_fano_factor(&self) -> f64 {
        self.std * self.std / self.mean
    }
}

/// `cell_scales` takes each cell to counts per million, and is zero for an empty cell.
pub(super) fn compute_gene_statistics(counts: &Data<'_, f32>, cell_scales: &[f64]) -> Vec<Gene> {
    let cell_count = cell_scales.iter().filter(|&&scale| scale > 0.0).count() as f64;
    let cell_scales =
        counts.distribute(Factor::from_fn(counts.samples(), 1, |cell, _| cell_scales[cell]));
    let compute_moments = |sum: f64, squares: f64| {
        let (mean, mean_square) = (sum / cell_count, squares / cell_count);
        let variance = mean_square - mean * mean;
        // Below this, the variance is the rounding error of the sums.
        (mean, if variance > 1e-9 * mean_square { variance.sqrt() } else { 0.0 })
    };
    let build_gene = |&[sum, squares, count_sum, count_squares, detected_count]: &[f64; 5]| {
        let ((mean, std), (_, count_std)) =
            (compute_moments(sum, squares), compute_moments(count_sum, count_squares));
        let is_usable = detected_count >= MIN_CELL_COUNT as f64 && count_std > 0.0;
        Gene { mean, std: if is_usable { std } else { 0.0 }, count_std }
    };
    counts
        .map_blocks(sum_gene_powers, (&cell_scales,))
        .0
        .as_chunks()
        .0
        .iter()
        .map(build_gene)
        .collect()
}

/// For each gene, Σy and Σy² of its counts per million, the same of its counts, and its cell count.
pub(super) fn sum_gene_powers(counts: &Data<'_, f32>, cell_scales: &Factor<f64>) -> Sums {
    let genes = counts.transposed().map_samples(4, |_, entries: &[Entry]| {
        entries.iter().fold([0.0; 5], |sums, &(cell, count)| {
            let scaled = count * cell_scales.get(cell as usize, 0);
            let terms = [scaled, scaled * scaled, count, count * count, f64::from(count > 0.0)];
            std::array::from_fn(|index| sums[index] + terms[index])
        })
    });
    Sums(genes.into_flattened())
}

/// The indices of the `count` genes with the highest ratio of Fano factor to expected, in order.
pub(super) fn select_genes(genes: &[Gene], count: usize) -> Vec<usize> {
    let usable: Vec<&Gene> = genes.iter().filter(|gene| gene.std > 0.0).collect();
    let most_expressed = find_largest(usable.iter().map(|gene| gene.mean), TOP_GENE_COUNT);
    let variations = most_expressed.into_iter().map(|index| usable[index].std / usable[index].mean);
    let min_variation = variations.fold(f64::INFINITY, f64::min);

    let compute_central_range = |get_value: fn(&Gene) -> f64| {
        let mut values: Vec<f64> = usable.iter().map(|gene| get_value(gene)).collect();
        compute_quantile(&mut values, 0.1)..=compute_quantile(&mut values, 0.9)
    };
    let (means, factors) =
        (compute_central_range(|gene| gene.mean), compute_central_range(Gene::compute_fano_factor));
    let typical = usable.iter().filter(|gene| means.contains(&gene.mean));
    let mut typical: Vec<f64> = typical
        .map(|gene| gene.compute_fano_factor())
        .filter(|factor| factors.contains(factor))
        .collect();
    // With very few genes none may be typical, and `max` then replaces NaN.
    let typical_factor = compute_median(&mut typical).max(0.0);

    let compute_ratio = |gene: &Gene| {
        gene.compute_fano_factor() / (min_variation.powi(2) * gene.mean + typical_factor)
    };
    let mut selected = find_largest(genes.iter().map(compute_ratio), count);
    selected.sort_unstable();
    selected
}
