use std::assert_matches;

use nalgebra::DMatrix;
use nmfkit::{Absent, Loss, Model, ModelError, Nmf};

use crate::{assert_near, generate_rank_three};

fn fit_model() -> Model {
    Nmf::new(2)
        .feature_names(["a", "b", "c", "d"])
        .fit(generate_rank_three(4, 9, 0.1, 0))
        .unwrap()
        .model
}

#[test]
fn save_replaces_the_file_and_round_trips() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model.nmf");
    std::fs::write(&path, "old").unwrap();
    fit_model().save(&path).unwrap();
    assert_eq!(Model::load(&path).unwrap(), fit_model());
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
    assert_matches!(Model::load(directory.path().join("absent")), Err(ModelError::Io { .. }));
}

#[test]
fn truncated_or_corrupted_files_are_rejected() {
    let bytes = fit_model().to_bytes();
    for index in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[index] ^= 1;
        assert!(
            Model::from_bytes(&changed).is_err() && Model::from_bytes(&bytes[..index]).is_err(),
            "byte {index}"
        );
    }
}

#[test]
fn newer_versions_and_other_formats_have_distinct_errors() {
    let mut bytes = fit_model().to_bytes();
    bytes[8] = 3;
    assert_matches!(Model::from_bytes(&bytes), Err(ModelError::Newer(3)));
    assert_matches!(Model::from_bytes(b"a,b\n1,2\n3,4\n"), Err(ModelError::NotAModel));
}

/// The file holds a rank-one Kullback-Leibler fit of the samples (3, 4) and (6, 8).
#[test]
fn version_1_file_loads() {
    let model = Model::from_bytes(include_bytes!("version-1.nmf")).unwrap();
    assert_eq!(
        (model.loss(), model.feature_names().unwrap()),
        (Loss::Kl, &["width", "höhe"].map(String::from)[..])
    );
    assert_near(&model.components(), &DMatrix::from_vec(2, 1, vec![0.6, 0.8]), 1e-9, "components");
    assert!(
        (model.transform(DMatrix::from_vec(2, 1, vec![9.0f64, 12.0])).unwrap()[0] - 15.0).abs()
            < 1e-6
    );
}

/// The file holds a rank-two fit of incomplete data, with a prior and a penalty.
#[test]
fn version_2_file_loads() {
    let model = Model::from_bytes(include_bytes!("version-2.nmf")).unwrap();
    let settings = model.settings();
    assert_eq!((settings.absent, settings.constraints.coefficients.l1), (Absent::Unknown, 0.01));
    assert_eq!((settings.seed, model.sample_count()), (3, Some(40)));
    let sample = DMatrix::from_vec(5, 1, vec![0.5, f64::NAN, 0.25, f64::NAN, 0.75]);
    let expected = DMatrix::from_vec(2, 1, vec![0.3310859096, 0.6302325013]);
    assert_near(&model.transform(sample).unwrap(), &expected, 1e-8, "coefficients");
}

#[test]
fn unknown_fields_are_rejected_by_name() {
    let bytes = fit_model().to_bytes();
    // The first byte of a CBOR map holds its length. The new entry is "later": null.
    let (variant, fields) = bytes[24..].split_at(2 + "factorization".len());
    let body = [variant, &[fields[0] + 1], &fields[1..], b"\x65later\xf6"].concat();
    let (length, checksum) = (body.len() as u64, crc32fast::hash(&body));
    let file = [&bytes[..12], &length.to_le_bytes(), &checksum.to_le_bytes(), &body].concat();
    assert_matches!(Model::from_bytes(&file), Err(ModelError::Unsupported(cause)) if cause.contains("later"));
}
