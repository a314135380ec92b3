//! Metrics that compare an estimate with the ground truth, which is always the first argument.
//!
//! The two matrices of a score may differ in precision; every sum is in f64.

use nalgebra::DMatrix;
use nmf_core::cluster::encode_labels;
use nmf_core::data::Element;
use nmf_core::linalg::normalize_columns;
use nmf_core::{Error, Result};

/// The peak signal-to-noise ratio 20·log₁₀(peak/RMSE) over the whole matrix, in decibels.
/// It is infinite for a perfect estimate.
pub fn psnr(
    truth: &DMatrix<impl Element>,
    estimate: &DMatrix<impl Element>,
    peak: f64,
) -> Result<f64> {
    let rmse = compute_distance(truth, estimate)? / (truth.len() as f64).sqrt();
    Ok(20.0 * (peak / rmse).log10())
}

/// ‖truth − estimate‖ / ‖truth‖ in the Frobenius norm, and zero if both are zero.
pub fn relative_error(
    truth: &DMatrix<impl Element>,
    estimate: &DMatrix<impl Element>,
) -> Result<f64> {
    let distance = compute_distance(truth, estimate)?;
    Ok(if distance == 0.0 { 0.0 } else { distance / to_f64_matrix(truth).norm() })
}

/// The fraction of samples labeled correctly, under the best one-to-one matching of labels to classes.
pub fn accuracy(classes: &[usize], labels: &[usize]) -> Result<f64> {
    let counts = build_contingency_table(classes, labels)?;
    let matched: f64 = solve_assignment(&-&counts).into_iter().map(|pair| counts[pair]).sum();
    Ok(matched / classes.len() as f64)
}

/// The mutual information of two labelings over the mean of their entropies: from 0 for
/// independent ones to 1 for the same partition.
pub fn normalized_mutual_information(classes: &[usize], labels: &[usize]) -> Result<f64> {
    let joint = build_contingency_table(classes, labels)? / classes.len() as f64;
    if joint.len() == 1 {
        return Ok(1.0);
    }
    let entropy = |p: &[f64]| -p.iter().filter(|&&p| p > 0.0).map(|p| p * p.ln()).sum::<f64>();
    let marginals = entropy(joint.column_sum().as_slice()) + entropy(joint.row_sum().as_slice());
    Ok((2.0 * (marginals - entropy(joint.as_slice())) / marginals).clamp(0.0, 1.0))
}

/// For each column of `truth`, its angle in degrees to its own column of `estimate`, under the
/// matching with the least total. `estimate` may have extra columns. A zero spectrum is at 90°
/// to any other.
pub fn spectral_angles(
    truth: &DMatrix<impl Element>,
    estimate: &DMatrix<impl Element>,
) -> Result<Vec<f64>> {
    let [truth, estimate] = [to_f64_matrix(truth), to_f64_matrix(estimate)].map(normalize_columns);
    let angles = compute_cost_matrix(&truth, &estimate, |a, b| {
        // Unlike the arc cosine of a dot product, this is accurate near zero.
        let (difference, sum) = ((a - b).norm(), (a + b).norm());
        2.0 * difference.atan2(sum).to_degrees()
    })?;
    Ok(solve_assignment(&angles).into_iter().map(|pair| angles[pair]).collect())
}

/// The mean of [`spectral_angles`].
pub fn mean_spectral_angle(
    truth: &DMatrix<impl Element>,
    estimate: &DMatrix<impl Element>,
) -> Result<f64> {
    Ok(spectral_angles(truth, estimate)?.iter().sum::<f64>() / truth.ncols() as f64)
}

/// The fraction of the true vertices' indices that are among `selected`.
pub fn vertex_recall(vertices: &[usize], selected: &[usize]) -> f64 {
    let missing_count = vertices.iter().filter(|vertex| !selected.contains(vertex)).count();
    1.0 - missing_count as f64 / vertices.len().max(1) as f64
}

/// The error that the separable theorems bound: the largest distance from a column of `truth` to
/// its own column of `estimate`, under the matching that makes this least.
pub fn compute_vertex_error(
    truth: &DMatrix<impl Element>,
    estimate: &DMatrix<impl Element>,
) -> Result<f64> {
    let distances =
        compute_cost_matrix(&to_f64_matrix(truth), &to_f64_matrix(estimate), |a, b| {
            (a - b).norm()
        })?;
    let mut candidates = distances.as_slice().to_vec();
    candidates.sort_by(f64::total_cmp);
    let infeasible_count = candidates.partition_point(|&limit| {
        let exceeds_limit = distances.map(|distance| f64::from(distance > limit));
        solve_assignment(&exceeds_limit).into_iter().any(|pair| exceeds_limit[pair] > 0.0)
    });
    Ok(candidates[infeasible_count])
}

fn to_f64_matrix(matrix: &DMatrix<impl Element>) -> DMatrix<f64> {
    matrix.map(Element::to_f64)
}

fn compute_distance(
    truth: &DMatrix<impl Element>,
    estimate: &DMatrix<impl Element>,
) -> Result<f64> {
    Error::check_non_empty(truth.shape())?;
    Error::check_shape("the estimate", truth.shape(), estimate.shape())?;
    let squares = truth.iter().zip(estimate).map(|(&a, &b)| (a.to_f64() - b.to_f64()).powi(2));
    Ok(squares.sum::<f64>().sqrt())
}

/// A finite cost for each column of `truth` (the rows) and each column of `estimate`.
fn compute_cost_matrix(
    truth: &DMatrix<f64>,
    estimate: &DMatrix<f64>,
    cost: impl Fn(nalgebra::DVectorView<f64>, nalgebra::DVectorView<f64>) -> f64,
) -> Result<DMatrix<f64>> {
    let (truth_count, estimate_count) = (truth.ncols(), estimate.ncols());
    let matched_shape = (estimate.nrows(), estimate_count.min(truth_count));
    Error::check_non_empty(truth.shape())?;
    Error::check_shape("the estimate", truth.shape(), matched_shape)?;
    let costs = DMatrix::from_fn(truth_count, estimate_count, |i, j| {
        cost(truth.column(i), estimate.column(j))
    });
    let is_valid = costs.sum().is_finite();
    Error::check_parameter(is_valid, "estimate", costs.sum(), "finite in every entry")?;
    Ok(costs)
}

/// The number of samples with each class (the rows) and each label.
fn build_contingency_table(classes: &[usize], labels: &[usize]) -> Result<DMatrix<f64>> {
    Error::check_length("labels", classes.len(), labels.len())?;
    Error::check_parameter(!classes.is_empty(), "labels", "empty", "non-empty")?;
    let [rows, columns] = [classes, labels].map(encode_labels);
    let count = |numbers: &[usize]| numbers.iter().max().map_or(0, |last| last + 1);
    let mut counts = DMatrix::zeros(count(&rows), count(&columns));
    for pair in rows.into_iter().zip(columns) {
        counts[pair] += 1.0;
    }
    Ok(counts)
}

/// The (row, column) pairs of least total cost, in the order of their rows.
fn solve_assignment(costs: &DMatrix<f64>) -> Vec<(usize, usize)> {
    let row_major = costs.transpose().data.into();
    let (rows, columns) = lsap::solve(costs.nrows(), costs.ncols(), &row_major, false)
        .expect("finite costs always have a matching");
    rows.into_iter().zip(columns).collect()
}
