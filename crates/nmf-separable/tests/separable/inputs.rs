use std::assert_matches;

use nalgebra::DMatrix;
use nalgebra_sparse::{CooMatrix, CscMatrix};
use nmf_data::separable::Generator;
use nmf_separable::{AnchorSearch, Error, Method, anchors};

use crate::{pick_indices, sort_indices};

fn generate_noisy_data() -> DMatrix<f64> {
    Generator::dirichlet(20, 100, 4).generate(0.02, 7).unwrap().data
}

#[test]
fn method_names_parse_and_the_error_lists_them() {
    for method in Method::ALL {
        assert_eq!(method.to_string().parse(), Ok(method));
    }
    assert_eq!("Post_Processed".parse(), Ok(Method::PostProcessed));
    let message = "nfindr".parse::<Method>().unwrap_err().to_string();
    assert!(message.contains("nfindr") && message.contains("preconditioned, spa"));
}

#[test]
fn picks_are_scale_invariant() {
    let data = generate_noisy_data();
    for method in Method::ALL {
        let expected = sort_indices(pick_indices(&data, 4, method));
        for scale in [1e-200, 1e-12, 255.0, 1e200] {
            assert_eq!(
                sort_indices(pick_indices(&data * scale, 4, method)),
                expected,
                "{method} at {scale}"
            );
        }
        for scale in [1e-30, 1e20, 1e37] {
            assert_eq!(
                sort_indices(pick_indices((&data * scale).cast::<f32>(), 4, method)),
                expected,
                "{method} at {scale}"
            );
        }
    }
}

#[test]
fn an_entry_whose_square_overflows_is_picked() {
    let mut data = generate_noisy_data().cast::<f32>();
    data[(3, 1)] = 1e30;
    assert_eq!(pick_indices(&data, 4, Method::Spa)[0], 1);
}

#[test]
fn invalid_input_returns_typed_errors() {
    for method in Method::ALL {
        let error = |data: &DMatrix<f64>, rank| anchors(data, rank, method).unwrap_err();
        assert_eq!(error(&generate_noisy_data(), 0), Error::ZeroRank);
        assert_eq!(error(&DMatrix::zeros(3, 0), 1), Error::Empty { features: 3, samples: 0 });
        assert_eq!(
            error(&DMatrix::zeros(3, 5), 2),
            Error::TooFewIndependent { requested: 2, independent: 0 },
            "{method}"
        );
        assert_matches!(
            error(&generate_noisy_data(), usize::MAX),
            Error::TooFewIndependent { .. },
            "{method}"
        );
        for sample in [1, 12] {
            let mut data = generate_noisy_data();
            data[(5, sample)] = f64::NEG_INFINITY;
            assert_eq!(error(&data, 4), Error::Infinite { what: "the data", feature: 5, sample });
            data[(5, sample)] = f64::NAN;
            assert!(
                matches!(error(&data, 4), Error::Missing { feature: 5, sample: index, .. } if index == sample)
            );
        }
    }
}

#[test]
fn rank_error_reports_the_independent_sample_count() {
    for (features, samples) in [(3, 50), (30, 50), (200, 3000)] {
        let data = Generator::dirichlet(features, samples, 3).generate(0.0, 1).unwrap().data;
        let expected = Error::TooFewIndependent { requested: 5, independent: 3 };
        for method in Method::ALL.into_iter().filter(|&method| method != Method::Smoothed) {
            assert_eq!(anchors(&data, 5, method).unwrap_err(), expected, "{method}");
            assert_eq!(
                anchors(data.clone().cast::<f32>(), 5, method).unwrap_err(),
                expected,
                "{method}"
            );
        }
    }
}

#[test]
fn empty_and_repeated_samples_are_not_anchors() {
    let problem = Generator::middle_points(6, 3).generate(0.0, 0).unwrap();
    let data =
        DMatrix::from_fn(6, 14, |i, j| if j < 2 { 0.0 } else { problem.data[(i, (j - 2) / 2)] });
    for (method, normalize) in
        Method::ALL.into_iter().flat_map(|method| [(method, false), (method, true)])
    {
        let found =
            AnchorSearch::new(3).method(method).normalize(normalize).run(&data).unwrap().indices;
        assert_eq!(
            sort_indices(found.iter().map(|j| (j - 2) / 2).collect()),
            sort_indices(problem.indices.clone())
        );
    }
}

#[test]
fn samples_without_data_are_skipped() {
    let mut data = generate_noisy_data().insert_columns(0, 2, f64::NAN);
    for method in Method::ALL {
        let expected: Vec<_> =
            pick_indices(generate_noisy_data(), 4, method).iter().map(|j| j + 2).collect();
        assert_eq!(pick_indices(data.columns(0, 102), 4, method), expected, "{method}");
    }
    data[(5, 12)] = f64::NAN;
    assert_matches!(
        anchors(&data, 4, Method::Spa),
        Err(Error::Missing { feature: 5, sample: 12, .. })
    );
}

#[test]
fn single_sample_or_feature_is_accepted() {
    for method in Method::ALL {
        assert_eq!(pick_indices(DMatrix::from_element(4, 1, 2.0), 1, method), [0]);
        assert_eq!(pick_indices(DMatrix::from_row_slice(1, 3, &[1.0, 3.0, 2.0]), 1, method), [1]);
    }
}

/// Either side squared would take 12 GB or more.
#[test]
fn a_large_vocabulary_stays_sparse() {
    let (features, samples, rank) = (50_000, 40_000, 4);
    let mut counts = CooMatrix::new(features, samples);
    for j in 0..samples {
        let topics = if j < rank { [j, j] } else { [j % rank, (j + 1 + j / 7 % 3) % rank] };
        topics.iter().for_each(|topic| counts.push(topic * 12_000, j, 5.0f32));
        counts.push(j * 7919 % features, j, 0.1);
    }
    let counts = CscMatrix::from(&counts);
    for method in [Method::Spa, Method::Preconditioned, Method::Lifted] {
        assert_eq!(sort_indices(pick_indices(&counts, rank, method)), [0, 1, 2, 3], "{method}");
    }
}
