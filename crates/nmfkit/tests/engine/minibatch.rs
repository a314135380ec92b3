//! The incremental fit, and the fit by passes over batches.

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmfkit::{
    Data, Error, Loss, MiniBatchNmf, Model, Nmf, Penalty, PenaltyScale, Robust, Stop, with_threads,
};

use super::{assert_near, generate_rank_three, generate_uniform};

const LOSSES: [Loss; 5] =
    [Loss::Frobenius, Loss::Kl, Loss::Beta(0.0), Loss::Beta(1.5), Loss::Beta(2.5)];

/// The loss of the best coefficients on the components of `model`.
fn compute_loss(model: &Model, data: &DMatrix<f64>) -> f64 {
    let nmf = Nmf::from_fixed(model.components::<f64>()).loss(model.loss()).max_iter(1);
    nmf.fit(data).unwrap().loss
}

fn fit_stream(nmf: &mut MiniBatchNmf, data: &DMatrix<f64>, batch_size: usize) -> Model {
    let fit_batch = |first| nmf.partial_fit(data.columns(first, batch_size)).unwrap();
    (0..data.ncols()).step_by(batch_size).map(fit_batch).reduce(|_, model| model).unwrap()
}

#[test]
fn passes_and_streams_approach_the_loss_of_an_ordinary_fit() {
    let data = generate_rank_three(20, 2000, 0.3, 1);
    for loss in LOSSES {
        let nmf = Nmf::new(3).loss(loss).tol(1e-4);
        let expected = nmf.fit(&data).unwrap().loss;
        let mut incremental = MiniBatchNmf::new(nmf).batch_size(50);
        let first = compute_loss(&incremental.partial_fit(data.columns(0, 50)).unwrap(), &data);
        let streamed = compute_loss(&fit_stream(&mut incremental, &data, 50), &data);
        assert!(streamed - expected < 0.5 * (first - expected), "{loss}: {first} {streamed}");
        let fit = incremental.fit(&data).unwrap();
        assert!(fit.loss < 1.02 * expected, "{loss}: {} against {expected}", fit.loss);
        assert_eq!(fit.stop, Stop::Converged);
        assert_eq!(incremental.state().unwrap().step_count(), 40 * fit.iterations);
        assert_eq!(fit.model.transform(&data).unwrap(), fit.coefficients);
    }
}

#[test]
fn a_stream_of_single_samples_after_zeros_uses_every_component() {
    let data = generate_rank_three(20, 600, 0.1, 2) * 1e-20;
    for loss in [Loss::Frobenius, Loss::Kl] {
        let mut nmf = MiniBatchNmf::new(Nmf::new(3).loss(loss));
        nmf.partial_fit(DMatrix::<f64>::zeros(20, 2)).unwrap();
        let model = fit_stream(&mut nmf, &data, 1);
        let rank_two = Nmf::new(2).loss(loss).fit(&data).unwrap().loss;
        assert!(compute_loss(&model, &data) < 0.5 * rank_two, "{loss}");
    }
}

#[test]
fn a_feature_that_the_first_batch_lacks_is_learned() {
    let data = generate_rank_three(20, 2000, 0.1, 3);
    let mut first = data.columns(0, 100).into_owned();
    first.row_mut(4).fill(0.0);
    let mut nmf = MiniBatchNmf::new(Nmf::new(3).loss(Loss::Kl));
    assert_eq!(nmf.partial_fit(&first).unwrap().components::<f64>().row(4).sum(), 0.0);
    let model = fit_stream(&mut nmf, &data, 100);
    let predicted = model.inverse_transform(&model.transform(&data).unwrap()).unwrap();
    assert!((predicted.row(4).sum() / data.row(4).sum() - 1.0).abs() < 0.02);
}

#[test]
fn the_forget_factor_sets_the_weight_of_earlier_batches() {
    let [old, new] = [0, 1].map(|row| DMatrix::from_fn(2, 10, |i, _| f64::from(i == row)));
    for factor in [0.0, 0.25, 1.0] {
        let mut nmf = MiniBatchNmf::new(Nmf::new(1).loss(Loss::Kl)).forget_factor(factor);
        nmf.partial_fit(&old).unwrap();
        let components = nmf.partial_fit(&new).unwrap().components::<f64>();
        assert!((components[0] / components[1] - factor).abs() < 1e-9, "{components}");
    }
}

#[test]
fn penalties_and_constraints_give_the_model_of_an_ordinary_fit() {
    let data = generate_rank_three(20, 3000, 0.1, 4);
    let (small, large) = (Penalty { l1: 0.05, l2: 0.05 }, Penalty { l1: 10.0, l2: 100.0 });
    let fixed = data.columns(7, 1).into_owned();
    for nmf in [
        Nmf::new(1).component_penalty(small).coefficient_penalty(small),
        Nmf::new(1).component_penalty(small).loss(Loss::Kl),
        (Nmf::new(1).penalty_scale(PenaltyScale::Absolute))
            .component_penalty(large)
            .coefficient_penalty(small),
        Nmf::new(1).sum_to_one(),
        Nmf::new(2).fixed(fixed),
    ] {
        let expected = super::reconstruct(&nmf.fit(&data).unwrap());
        let fit = MiniBatchNmf::new(nmf.clone()).batch_size(100).fit(&data).unwrap();
        assert_near(&super::reconstruct(&fit), &expected, 0.03, &nmf);
    }
}

#[test]
fn results_do_not_depend_on_threads_storage_or_serialization() {
    let data = generate_uniform(40, 3000, 0.8, 5);
    let nmf = MiniBatchNmf::new(Nmf::new(3).loss(Loss::Kl).max_iter(2)).batch_size(500);
    let [(one, mut original), (four, _)] = [1, 4].map(|threads| {
        let mut nmf = nmf.clone();
        (with_threads(Some(threads), || nmf.fit(&data)).unwrap().unwrap().model, nmf)
    });
    assert_eq!(one, four);
    let sparse = nmf.clone().fit(&CscMatrix::from(&data)).unwrap().model;
    assert_near(&sparse.components(), &one.components(), 1e-6, "sparse");

    let mut bytes = Vec::new();
    ciborium::into_writer(original.state().unwrap(), &mut bytes).unwrap();
    let mut resumed = nmf.resume(ciborium::from_reader(&bytes[..]).unwrap());
    let model = resumed.partial_fit(data.columns(0, 10)).unwrap();
    assert_eq!(model, original.partial_fit(data.columns(0, 10)).unwrap());
    assert_near(&model.components(), &one.components(), 0.05, "one more batch");
    assert_eq!(Model::from_bytes(&model.to_bytes()).unwrap(), model);
}

#[test]
fn invalid_input_is_an_error_that_leaves_the_state() {
    let data = generate_rank_three(6, 400, 0.1, 6);
    let with_value = |value| {
        let mut copy = data.clone();
        copy[(2, 321)] = value;
        copy
    };
    let mut nmf = MiniBatchNmf::new(Nmf::new(2).loss(Loss::Beta(0.0))).batch_size(50);
    nmf.partial_fit(&data).unwrap();
    for (value, message) in
        [(f64::NAN, "sample 321, feature 2"), (-1.0, "sample 321, feature 2"), (0.0, "zeros")]
    {
        let invalid = with_value(value);
        for error in [nmf.partial_fit(&invalid).unwrap_err(), nmf.fit(&invalid).unwrap_err()] {
            assert!(error.to_string().contains(message), "{error}");
        }
    }
    assert!(matches!(nmf.partial_fit(data.rows(0, 5)), Err(Error::Length { .. })));
    let weighted = Data::from(&data).with_weights(Data::from(&data)).unwrap();
    assert!(matches!(nmf.partial_fit(weighted), Err(Error::Unsupported { .. })));
    let state = nmf.state().unwrap();
    assert_eq!(state.step_count(), 1);

    for (mut invalid, name) in [
        (MiniBatchNmf::new(Nmf::new(3)).resume(state.clone()), "rank"),
        (MiniBatchNmf::new(Nmf::new(2)).resume(state.clone()), "loss"),
        (MiniBatchNmf::new(Nmf::new(2).loss(Loss::Robust(Robust::Huber))), "loss"),
        (MiniBatchNmf::new(Nmf::new(2)).batch_size(0), "batch_size"),
        (MiniBatchNmf::new(Nmf::new(2)).forget_factor(1.5), "forget_factor"),
    ] {
        assert!(invalid.partial_fit(&data).unwrap_err().to_string().starts_with(name));
    }
}
