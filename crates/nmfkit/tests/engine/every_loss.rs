//! One suite of properties, over every loss and every kind of data.

use nalgebra::DMatrix;
use nalgebra_sparse::CscMatrix;
use nmf_data::strategies::create_seeded_config;
use nmfkit::{Absent, Data, Loss, Model, Nmf, Real, Start, with_threads};
use proptest::prelude::*;
use proptest::sample::select;

use crate::{assert_near, generate_low_rank, generate_rank_three, generate_uniform, reconstruct};

const KINDS: [&str; 8] = [
    "dense",
    "by rows",
    "missing",
    "weighted",
    "sparse",
    "sparse with NaN",
    "sparse weighted",
    "sparse unknown",
];

/// One matrix in every storage. A tenth of the entries are missing where the storage allows it.
struct Storages {
    dense: DMatrix<f64>,
    missing: DMatrix<f64>,
    weights: DMatrix<f64>,
    sparse: [CscMatrix<f64>; 3],
}

impl Storages {
    fn new(dense: DMatrix<f64>, seed: u64) -> Self {
        let weights = generate_uniform(dense.nrows(), dense.ncols(), 0.1, seed ^ 1)
            .map(|w| if w > 0.0 { w + 0.5 } else { 0.0 });
        let [missing, with_zeros] = [f64::NAN, 0.0].map(|missing_value| {
            dense.zip_map(&weights, |x, w| if w > 0.0 { x } else { missing_value })
        });
        Self {
            sparse: [&dense, &missing, &with_zeros].map(CscMatrix::from),
            dense,
            missing,
            weights,
        }
    }

    fn view(&self, kind: &str) -> Data<'_, f64> {
        match kind {
            "dense" => (&self.dense).into(),
            "by rows" => Data::from(self.dense.transpose()).transposed(),
            "missing" => (&self.missing).into(),
            "weighted" => Data::from(&self.dense).with_weights(Data::from(&self.weights)).unwrap(),
            "sparse" => (&self.sparse[0]).into(),
            "sparse with NaN" => (&self.sparse[1]).into(),
            "sparse weighted" => {
                Data::from(&self.sparse[2]).with_weights(Data::from(&self.weights)).unwrap()
            }
            _ => Data::from(&self.sparse[2]).with_absent(Absent::Unknown),
        }
    }
}

fn check_fit<T: Real>(nmf: &Nmf, data: &Data<'_, T>, truth: &DMatrix<f64>, case: &str) {
    let fit = nmf.fit(data).unwrap();
    let (model, w) = (&fit.model, fit.model.components::<f64>());
    assert_near(&reconstruct(&fit), truth, 0.03, case);
    assert!(w.min() >= 0.0 && fit.coefficients.min() >= T::ZERO, "{case}");
    assert!(w.column_iter().all(|component| (component.norm() - 1.0).abs() < 1e-5), "{case}");
    assert!(model.explained().is_sorted_by(|a, b| a >= b), "{case}");
    let is_divergence = matches!(model.loss(), Loss::Kl | Loss::Beta(_));
    let expected = if is_divergence { 1.0 } else { 1.0 - fit.relative_error.powi(2) };
    assert!((model.explained().iter().sum::<f64>() - expected).abs() < 1e-9, "{case}");
    assert!(
        (model.relative_error(data, &fit.coefficients).unwrap() - fit.relative_error).abs() < 1e-5,
        "{case}"
    );
    assert_eq!(fit.trace.len(), fit.iterations, "{case}");
    assert_eq!(fit.distrust.is_some(), model.loss().is_robust(), "{case}");

    let reopened = Model::from_bytes(&model.to_bytes()).unwrap();
    assert_eq!(&reopened, model, "{case}");
    assert_eq!(reopened.transform(data).unwrap(), fit.coefficients, "{case}");
    let batch = [data.samples() - 1, 2];
    let separate = model.transform(data.select_samples(&batch).unwrap()).unwrap();
    assert_near(
        &separate.map(T::to_f64),
        &fit.coefficients.select_columns(&batch).map(T::to_f64),
        2e-3,
        case,
    );
}

proptest! {
    #![proptest_config(create_seeded_config(160))]

    #[test]
    fn fit_is_accurate_sorted_and_reproduced_by_transform(
        loss in select(Loss::named().map(|(_, loss)| loss).chain([Loss::Beta(1.5)]).collect::<Vec<_>>()),
        kind in select(&KINDS[..]),
        is_single_precision: bool,
        rank in 1..7usize,
        d in 40..100usize,
        m in 40..140usize,
        seed: u64,
    ) {
        let (storages, truth) = (Storages::new(generate_low_rank(d, m, rank, 0.03, seed), seed), generate_low_rank(d, m, rank, 0.0, seed));
        let (nmf, case) = (Nmf::new(rank).loss(loss).max_iter(300), format!("{loss}, {kind}"));
        if is_single_precision {
            check_fit(&nmf, &storages.view(kind).cast::<f32>(), &truth, &case);
        } else {
            check_fit(&nmf, &storages.view(kind), &truth, &case);
        }
    }
}

proptest! {
    #![proptest_config(create_seeded_config(8))]

    #[test]
    fn every_start_converges_to_the_data(seed: u64) {
        let storages = Storages::new(generate_rank_three(30, 40, 0.0, seed), seed);
        for (start, kind) in Start::ALL.into_iter().flat_map(|start| ["dense", "missing", "sparse unknown"].map(|kind| (start, kind))) {
            assert_near(&reconstruct(&Nmf::new(3).start(start).fit(storages.view(kind)).unwrap()), &storages.dense, 1e-2, (start, kind));
        }
    }
}

#[test]
fn the_same_seed_gives_the_same_bytes_on_any_number_of_threads() {
    const RANK: usize = 5;
    let storages = Storages::new(generate_rank_three(260, 2100, 0.3, 0), 0);
    let kinds = ["dense", "missing", "sparse unknown"];
    for (loss, kind) in Loss::named().flat_map(|(_, loss)| kinds.map(|kind| (loss, kind))) {
        // With under four groups, a sum is the same in any order.
        assert!(storages.view(kind).build_pass(RANK).groups() >= 4, "{kind}");
        let fit_on = |threads| {
            let nmf = Nmf::new(RANK).loss(loss).max_iter(5);
            with_threads(Some(threads), || nmf.fit(storages.view(kind).cast::<f32>()))
                .flatten()
                .unwrap()
        };
        let (one, three) = (fit_on(1), fit_on(3));
        assert!(
            one.model == three.model && one.coefficients == three.coefficients,
            "{loss}, {kind}"
        );
    }
}
