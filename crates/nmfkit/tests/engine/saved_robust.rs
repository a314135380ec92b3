//! Model files of robust losses.

use nalgebra::DMatrix;
use nmfkit::{Model, Nmf, Note};

use crate::assert_near;

/// 40 features of rank two with correlated noise. 10% of the entries are zeros, and 15% other outliers.
fn generate_samples(sample_count: usize) -> DMatrix<f64> {
    DMatrix::from_fn(40, sample_count, |i, j| match (i * 7 + j * 11) % 20 {
        0..2 => 0.0,
        2..5 => ((i * 13 + j * 5) % 37) as f64,
        _ => {
            let signal = ((1 + j % 4) * (1 + i % 5)) as f64 + ((1 + j % 3) * (40 - i)) as f64 / 8.0;
            signal + 0.8 * (0.7 * i as f64 + (j * j) as f64).sin()
        }
    })
}

/// The files and the coefficients come from the release that wrote format version 1. The truncated
/// Cauchy model has a coupling of one, and its transform has since changed in its schedule and
/// its neighbor regression.
#[test]
fn version_1_models_give_their_original_coefficients() {
    #[rustfmt::skip]
    let cases: [(&[u8], _, _); 2] = [
        (include_bytes!("version-1-truncated-cauchy.nmf"), 2e-3, [
            17.4351749989, 21.7023748969, 33.323334412, 44.6594376959,
            49.5766648951, 66.6154447059, 76.9189954454, 24.8683395523,
        ]),
        (include_bytes!("version-1-cauchy.nmf"), 1e-9, [
            24.2220744203, 14.0195897037, 45.5599153378, 33.051701295,
            66.0426056603, 49.8415406256, 87.7319884722, 12.8360906896,
        ]),
    ];
    for (bytes, tolerance, expected) in cases {
        let expected = DMatrix::from_column_slice(2, 4, &expected);
        let original = Model::from_bytes(bytes).unwrap();
        let saved_again = Model::from_bytes(&original.to_bytes()).unwrap();
        for model in [original, saved_again] {
            assert_near(
                &model.transform(generate_samples(4)).unwrap(),
                &expected,
                tolerance,
                model.loss(),
            );
        }
    }
}

#[test]
fn fallback_to_a_single_scale_is_noted() {
    let nmf = Nmf::new(2).loss("truncated-cauchy".parse().unwrap());
    let has_note = |nmf: &Nmf, sample_count| {
        nmf.fit(generate_samples(sample_count)).unwrap().notes.contains(&Note::SingleScale)
    };
    assert!(has_note(&nmf, 6) && !has_note(&nmf, 100) && !has_note(&nmf.scale(1.0), 6));
}

#[test]
fn a_model_with_dropouts_round_trips() {
    for loss in ["cauchy", "truncated-cauchy"] {
        let model =
            Nmf::new(2).loss(loss.parse().unwrap()).fit(generate_samples(100)).unwrap().model;
        assert_eq!(Model::from_bytes(&model.to_bytes()).unwrap(), model);
    }
}
