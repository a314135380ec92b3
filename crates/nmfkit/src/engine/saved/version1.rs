//! Format version 1: this struct in bincode 2's standard encoding. It is read, never written.

use nmf_core::{Constraints, Penalty, PenaltyScale};
use serde::Deserialize;

use super::version2::Version2;
use crate::engine::{Model, Settings};
use crate::saved::ModelError;

/// The maximum size of a body.
const MAX_BODY_BYTES: usize = u32::MAX as usize;

#[derive(Deserialize)]
struct Version1 {
    loss: String,
    loss_parameters: Vec<f64>,
    components: Vec<f64>,
    explained: Vec<f64>,
    feature_names: Option<Vec<String>>,
    is_single_precision: bool,
    /// L1 and L2 on the components, then on the coefficients.
    penalties: [f64; 4],
    absolute_penalties: bool,
    fixed: usize,
    sum_to_one: bool,
    data_scale: f64,
    permutation: Vec<usize>,
    coefficient_l1: Vec<f64>,
    coefficient_l2: Vec<f64>,
}

/// Reads a body and migrates it. It has no prior, so its coefficients are unchanged.
pub(crate) fn decode(body: &[u8]) -> Result<Model, ModelError> {
    // Borrowed decoding checks a string's length against the bytes before it allocates.
    let encoding = bincode::config::standard().with_limit::<MAX_BODY_BYTES>();
    let (saved, _): (Version1, _) = bincode::serde::borrow_decode_from_slice(body, encoding)
        .map_err(ModelError::from_damage)?;
    let [components, coefficients] =
        [0, 2].map(|first| Penalty { l1: saved.penalties[first], l2: saved.penalties[first + 1] });
    let scale =
        if saved.absolute_penalties { PenaltyScale::Absolute } else { PenaltyScale::Relative };
    let (fixed, sum_to_one) = (saved.fixed, saved.sum_to_one);
    let migrated = Version2 {
        settings: Settings {
            rank: saved.permutation.len(),
            loss: saved.loss.parse().map_err(ModelError::from_damage)?,
            constraints: Constraints { components, coefficients, scale, fixed, sum_to_one },
            ..Settings::default()
        },
        sample_count: None,
        components: saved.components,
        explained: saved.explained,
        feature_names: saved.feature_names,
        component_names: None,
        is_single_precision: saved.is_single_precision,
        data_scale: saved.data_scale,
        permutation: saved.permutation,
        loss_parameters: saved.loss_parameters,
        coefficient_l1: saved.coefficient_l1,
        coefficient_l2: saved.coefficient_l2,
        prior: None,
    };
    migrated.into_model()
}
