use std::assert_matches;

use nalgebra::DMatrix;
use nalgebra_sparse::CsrMatrix;
use nmf_core::data::{Major, Position};
use nmf_core::parallel::with_threads;
use nmf_core::solvers::svd::{Accuracy, TruncatedSvd};
use nmf_core::{Absent, Data, Error, Factor, Problem, linalg};
use proptest::prelude::*;

use crate::{assert_near, create_config, generate_matrix, to_sparse};

fn read_all_columns(data: &Data<'_, f64>) -> DMatrix<f64> {
    data.columns(&(0..data.samples()).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(create_config(24))]

    #[test]
    fn every_storage_gives_the_same_products(d in 1..70usize, m in 1..1400usize, r in 1..11usize, seed: u64) {
        let x = generate_matrix(d, m, 0.2, seed).map(|value| (value * 255.0).floor());
        let (flipped, bytes, csc, csr) = (x.transpose(), x.map(|value| value as u8), to_sparse(&x), CsrMatrix::from(&x));
        let (w, h) = (generate_matrix(d, r, 0.0, seed), generate_matrix(r, m, 0.0, seed));
        let views: [Data<'_, f64>; 7] = [
            (&x).into(),
            Data::from(&flipped).transposed(),
            Data::from_strided(bytes.as_slice(), (d, m), (1, d)).unwrap(),
            x.view((0, 0), (d, m)).into(),
            (&csc).into(),
            (&csr).into(),
            Data::from(&csc).with_dense_iteration(),
        ];
        for data in views {
            prop_assert!((data.compute_statistics().unwrap().norm - x.norm()).abs() <= 1e-12 * x.norm());
            prop_assert_eq!(&read_all_columns(&data), &x);
            assert_near(&data.tr_mul(&Factor::from_columns(&w)).to_rows(), &(w.transpose() * &x), 1e-13);
            assert_near(&data.mul(&Factor::from_rows(&h)).to_columns(), &(&x * h.transpose()), 1e-13);
            assert_near(&data.cast::<f32>().tr_mul(&Factor::from_columns(&w)).to_rows().cast(), &(w.transpose() * &x), 1e-5);
            prop_assert_eq!(read_all_columns(&data.select_features(&[d - 1, 0]).unwrap()), x.select_rows(&[d - 1, 0]));
        }
    }

    #[test]
    fn a_sparse_copy_omits_exactly_the_absent_entries(d in 1..70usize, m in 1..1400usize, seed: u64) {
        let x = generate_matrix(d, m, 0.7, seed);
        let incomplete = x.map(|value| if value == 0.0 { f64::NAN } else { value });
        for (dense, absent) in [(&x, Absent::Zero), (&incomplete, Absent::Unknown)] {
            let copy = Data::from(dense).to_sparse(absent);
            prop_assert_eq!(copy.entry_count(), to_sparse(&x).nnz());
            prop_assert_eq!(copy.has_implicit_zeros(), absent == Absent::Zero);
            prop_assert_eq!(&read_all_columns(&copy), &x);
        }
    }
}

/// The matrix is large enough to be transposed in parallel, and its basis to be prefetched.
#[test]
fn large_sparse_products_are_right_on_any_number_of_threads() {
    let (x, h) = (generate_matrix(20, 20_000, 0.6, 1), generate_matrix(13, 20_000, 0.0, 2));
    let stored = to_sparse(&x);
    for thread_count in [1, 3, 8] {
        let multiply = || Data::from(&stored).mul(&Factor::from_rows(&h)).to_columns();
        let product = with_threads(Some(thread_count), multiply).unwrap();
        assert_near(&product, &(&x * h.transpose()), 1e-13);
    }
}

#[test]
fn unsorted_and_repeated_sparse_entries_are_added_up() {
    let data = Data::from_compressed(
        (3, 2),
        Major::Samples,
        &[0i64, 3, 4],
        &[2i64, 0, 2, 1],
        &[1u8, 2, 3, 4],
    )
    .unwrap();
    assert_eq!(
        read_all_columns(&data),
        DMatrix::from_column_slice(3, 2, &[2.0, 0.0, 4.0, 0.0, 4.0, 0.0])
    );
}

#[test]
fn malformed_storage_is_rejected() {
    let compressed = |offsets: &[i32], indices: &[i32]| {
        Data::<f64>::from_compressed((3, 2), Major::Samples, offsets, indices, &[1.0]).err()
    };
    assert_matches!(compressed(&[0, 1, 1], &[-1]), Some(Error::MalformedSparse(_)));
    assert_matches!(compressed(&[0, 2, 1], &[0]), Some(Error::MalformedSparse(_)));
    assert_matches!(compressed(&[0, 1], &[0]), Some(Error::Length { .. }));
    assert_matches!(
        Data::<f64>::from_strided(&[1.0; 5][..], (3, 2), (1, 3)),
        Err(Error::Length { expected: 6, found: 5, .. })
    );
}

#[test]
fn statistics_locate_invalid_entries_in_either_orientation() {
    let mut x = generate_matrix(40, 50, 0.0, 1);
    (x[(33, 2)], x[(1, 45)]) = (f64::NAN, -1.0);
    x.row_mut(7).fill(0.0);
    let statistics = Data::from(&x).transposed().compute_statistics().unwrap();
    assert_eq!(statistics.first_missing, Some(Position { sample: 33, feature: 2 }));
    assert_eq!(statistics.first_negative, Some(Position { sample: 1, feature: 45 }));
    assert_eq!(
        (statistics.observed_count(), statistics.zero_count, statistics.empty_samples),
        (1999, 50, vec![7])
    );
    x[(39, 34)] = f64::INFINITY;
    assert_eq!(
        Data::from(&x).compute_statistics().err(),
        Some(Error::Infinite { what: "the data", feature: 39, sample: 34 })
    );
}

#[test]
fn absent_entries_count_only_when_they_are_zeros() {
    let x = to_sparse(&generate_matrix(20, 30, 0.7, 2));
    assert_eq!(Data::from(&x).compute_statistics().unwrap().observed_count(), 600);
    assert_eq!(
        Data::from(&x).with_absent(Absent::Unknown).compute_statistics().unwrap().observed_count(),
        x.nnz()
    );
}

#[test]
fn oversized_job_is_rejected_before_allocation() {
    let data = Data::<f64>::from_strided(&[1.0][..], (1 << 40, 1 << 20), (0, 0)).unwrap();
    assert_matches!(Problem::new(data, 1000), Err(Error::TooLarge { .. }));
}

#[test]
fn the_truncated_svd_of_a_low_rank_matrix_is_exact() {
    let x = generate_matrix(70, 5, 0.3, 3) * generate_matrix(5, 45, 0.3, 3);
    let expected = linalg::svd(&x).unwrap().values;
    for accuracy in [Accuracy::Iterations(2), Accuracy::Converged] {
        let found = TruncatedSvd::from_data(&Data::from(&x), 8, accuracy, 0).unwrap();
        assert_near(
            &DMatrix::from_vec(8, 1, found.values.clone()),
            &DMatrix::from_fn(8, 1, |k, _| expected[k]),
            1e-7,
        );
        let mut scaled = found.left;
        scaled.scale(&found.values);
        assert_near(&(scaled.to_columns() * found.right.to_rows()), &x, 1e-7);
    }
}
