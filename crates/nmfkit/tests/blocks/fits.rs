//! A fit in blocks is the fit of the whole matrix.

use std::assert_matches;
use std::ops::ControlFlow;
use std::time::Duration;

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmfkit::blocks::{BlockStore, open_blocks};
use nmfkit::{Absent, Data, Error, Loss, Monitor, Nmf, Penalty, PenaltyScale, Robust, Start, Stop};

use crate::{assert_near, generate_counts, generate_matrix, split_data, store_blocks};

#[track_caller]
fn assert_same_fit(nmf: &Nmf, data: &Data<'_, f64>, tolerance: f64) {
    let (blocks, case) = (store_blocks(data), (nmf.settings(), data));
    let (expected, found) = (nmf.fit(data).unwrap(), nmf.fit(&blocks).unwrap());
    assert_near(found.loss, expected.loss, tolerance, case);
    assert_near(found.relative_error, expected.relative_error, tolerance, case);
    assert_eq!(found.notes.len(), expected.notes.len(), "{case:?}");
    let transformed = found.model.transform(data).unwrap();
    assert!((&found.coefficients - &transformed).norm() <= 1e-4 * transformed.norm(), "{case:?}");
    assert_eq!(found.model.transform(&blocks).unwrap(), found.coefficients, "{case:?}");
    let error = found.model.relative_error(&blocks, &found.coefficients).unwrap();
    assert_near(error, found.relative_error, 1e-6, case);
    if let Some(scores) = &found.distrust {
        let recomputed = found.model.distrust(&blocks, &found.coefficients).unwrap();
        assert!(scores.iter().zip(recomputed).all(|(a, b)| (a - b).abs() < 1e-6), "{case:?}");
    }
}

/// The mixture starts from the mean of the blocks' medians of each feature.
fn get_tolerance(loss: Loss) -> f64 {
    if loss == Loss::Robust(Robust::TruncatedCauchy) { 1e-2 } else { 1e-5 }
}

#[test]
fn every_loss_matches_on_dense_data_with_and_without_nan() {
    let complete = generate_matrix(50, 200, 0);
    // The first block is complete, and must still be solved as part of incomplete data.
    let incomplete = complete
        .map_with_location(|i, j, x| if j > 50 && (i + 3 * j) % 7 == 0 { f64::NAN } else { x });
    for (_, loss) in Loss::named() {
        for matrix in [&complete, &incomplete] {
            assert_same_fit(&Nmf::new(3).loss(loss), &matrix.into(), get_tolerance(loss));
        }
    }
}

#[test]
fn sparse_data_match_with_empty_samples_and_unknown_entries() {
    let mut counts = generate_counts(60, 200, 2.0);
    counts.column_mut(120).fill(0.0);
    counts.row_mut(7).fill(0.0);
    let sparse = CscMatrix::from(&counts);
    for loss in [Loss::Frobenius, Loss::Kl, Loss::Robust(Robust::Cauchy)] {
        for absent in [Absent::Zero, Absent::Unknown] {
            let nmf = Nmf::new(3).loss(loss).absent(absent).max_iter(60);
            assert_same_fit(&nmf, &(&sparse).into(), 1e-5);
        }
    }
}

#[test]
fn every_start_and_constraint_matches() {
    let matrix = generate_matrix(30, 150, 1);
    let (penalty, known) = (Penalty { l1: 0.02, l2: 0.01 }, matrix.columns(0, 3).into_owned());
    let model = Nmf::new(3).max_iter(5).fit(&matrix).unwrap().model;
    for loss in [Loss::Frobenius, Loss::Kl, Loss::Robust(Robust::L1)] {
        let nmf = Nmf::new(3).loss(loss);
        let penalized = nmf.clone().coefficient_penalty(penalty).component_penalty(penalty);
        for nmf in [
            nmf.clone().start(Start::Random).restarts(3),
            nmf.clone().start(Start::Spa),
            nmf.clone().given(known.clone(), Some(matrix.rows(0, 3).into())),
            nmf.clone().resume(&model).loss(loss),
            nmf.clone().fixed(known.columns(0, 1)),
            nmf.clone().sum_to_one(),
            penalized.clone().penalty_scale(PenaltyScale::Absolute),
            penalized,
        ] {
            assert_same_fit(&nmf, &(&matrix).into(), 1e-3);
        }
    }
}

#[test]
fn wide_data_and_a_rank_above_the_datas_match() {
    assert_same_fit(&Nmf::new(3), &generate_matrix(300, 50, 2).into(), 1e-4);
    let rank_one = DMatrix::from_fn(8, 40, |i, j| ((i + 1) * (j + 1)) as f32);
    assert!(Nmf::new(3).fit(store_blocks(&rank_one.into())).unwrap().relative_error < 1e-4);
}

#[test]
fn the_mixture_rejects_outliers_and_fill_values_in_blocks() {
    // Adjacent features have correlated residuals, which the mixture regresses on.
    let noise = generate_matrix(70, 200, 5);
    let clean = generate_matrix(64, 200, 3) + noise.rows(0, 64) * 0.1 + noise.rows(1, 64) * 0.1;
    let mut corrupted =
        clean.map_with_location(|i, j, x| if (7 * i + 3 * j) % 11 == 0 { 3.0 } else { x });
    corrupted[(3, 150)] = 1e30;
    let nmf = Nmf::new(3).loss(Loss::Robust(Robust::TruncatedCauchy));
    let [expected, found] =
        [Data::from(&corrupted), store_blocks(&(&corrupted).into())].map(|data| {
            let fit = nmf.fit(data).unwrap();
            (fit.model.inverse_transform(&fit.coefficients).unwrap() - &clean).norm() / clean.norm()
        });
    assert!(expected < 0.3, "{expected}");
    assert_near(found, expected, 0.02, "the error");
}

#[test]
fn errors_name_the_sample_in_the_whole_matrix() {
    let mut matrix = generate_matrix(10, 100, 0);
    matrix[(4, 80)] = -2.0;
    let result = Nmf::new(2).loss(Loss::Kl).fit(store_blocks(&(&matrix).into()));
    assert_matches!(result, Err(Error::Negative { feature: 4, sample: 80, value: -2.0, .. }));
    matrix[(4, 80)] = f64::INFINITY;
    let result = open_blocks::<f64>(split_data(&Data::from(&matrix)));
    assert_matches!(result, Err(Error::Infinite { feature: 4, sample: 80, .. }));
    let blocks = [10, 11].map(|features| Data::from(generate_matrix(features, 5, 0)));
    assert_matches!(
        open_blocks::<f64>(Vec::from(blocks)),
        Err(Error::Length { expected: 10, found: 11, .. })
    );
    assert_matches!(open_blocks::<f64>(Vec::<Data<'_, f64>>::new()), Err(Error::Empty { .. }));
    let absent = std::env::temp_dir().join("nmfkit has no such directory");
    assert_matches!(BlockStore::new_in(&absent).err(), Some(Error::TemporaryFile { .. }));
}

#[test]
fn a_cancelled_fit_returns_its_last_factors() {
    let (blocks, monitor) = (store_blocks(&generate_matrix(30, 150, 0).into()), Monitor::new());
    let mut cancel = |progress: nmfkit::Progress| {
        (progress.iteration == 20).then(|| monitor.cancel());
        ControlFlow::Continue(())
    };
    let fit = monitor.run(|| Nmf::new(3).tol(0.0).fit_observed(&blocks, &mut cancel)).unwrap();
    assert_eq!((fit.stop, fit.iterations), (Stop::Interrupted, 20));
    assert_near(
        fit.model.relative_error(&blocks, &fit.coefficients).unwrap(),
        fit.relative_error,
        1e-6,
        "",
    );
}

/// A file is written at most once a second, so the tenth iteration takes that long.
fn write_checkpoint(nmf: &Nmf, matrix: &DMatrix<f64>) {
    let mut stop_after_write = |progress: nmfkit::Progress| {
        if progress.iteration < 10 {
            return ControlFlow::Continue(());
        }
        std::thread::sleep(Duration::from_secs(1));
        ControlFlow::Break(())
    };
    nmf.fit_observed(matrix, &mut stop_after_write).unwrap();
}

#[test]
fn a_checkpoint_of_other_initial_factors_is_refused() {
    let (matrix, directory) = (generate_matrix(30, 150, 0), tempfile::tempdir().unwrap());
    let nmf = Nmf::new(3).tol(0.0).max_iter(20);
    let start_from_matrix = |seed| nmf.clone().given(generate_matrix(30, 3, seed), None);
    let start_from_model = |seed| {
        let fit = Nmf::new(3).fit(generate_matrix(30, 40, seed)).unwrap();
        nmf.clone().resume(&fit.model)
    };
    for (name, [first, second]) in
        [("matrix", [1, 2].map(start_from_matrix)), ("model", [1, 2].map(start_from_model))]
    {
        let [first, second] =
            [first, second].map(|nmf| nmf.checkpoint(directory.path().join(name)));
        write_checkpoint(&first, &matrix);
        assert_matches!(second.fit(&matrix), Err(Error::ForeignCheckpoint { .. }), "{name}");
        assert_matches!(first.fit(&matrix), Ok(_), "{name}");
    }
}

#[test]
fn a_fit_continues_from_its_checkpoint() {
    let (matrix, directory) = (generate_matrix(30, 150, 0), tempfile::tempdir().unwrap());
    let path = directory.path().join("fit.checkpoint");
    let nmf = Nmf::new(3).loss(Loss::Kl);
    let (expected, nmf) = (nmf.fit(&matrix).unwrap(), nmf.checkpoint(&path));
    write_checkpoint(&nmf, &matrix);
    let resumed = nmf.fit(store_blocks(&(&matrix).into())).unwrap();
    assert_eq!(resumed.trace[..10], expected.trace[..10]);
    assert_ne!(resumed.trace[10], expected.trace[10]);
    assert_near(resumed.loss, expected.loss, 1e-3, "the loss");
    assert_matches!(nmf.fit(&(&matrix * 2.0)), Err(Error::ForeignCheckpoint { .. }));
    assert_matches!(nmf.clone().seed(1).fit(&matrix), Err(Error::ForeignCheckpoint { .. }));
    let bytes = std::fs::read(&path).unwrap();
    std::fs::write(&path, &bytes[..bytes.len() - 9]).unwrap();
    assert_matches!(nmf.fit(&matrix), Err(Error::Checkpoint { .. }));
}
