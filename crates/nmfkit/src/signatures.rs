//! Mutational signatures: a consensus of Kullback-Leibler fits to resampled catalogs.
//!
//! It follows Islam et al. (2022), with the rank rule and the refit of [`consensus`](crate::consensus).

use nmf_core::{Data, Real, Result, relative_error};
use serde::{Deserialize, Serialize};

use crate::consensus::{Consensus, ConsensusFit, Replicates, Resample};
use crate::counts::{compute_upper_fence, validate_counts};
use crate::engine::{ComponentNorm, Loss, Note};

/// A sample with this many counts for each channel is never scaled down.
const MIN_CAP_PER_CHANNEL: f64 = 100.0;

/// The settings of an extraction of signatures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Signatures {
    replicates: Replicates,
    #[serde(skip_serializing)]
    channel_names: Option<Vec<String>>,
}

impl Signatures {
    /// An extraction with these replicates.
    pub fn new(replicates: Replicates) -> Self {
        Self { replicates, channel_names: None }
    }

    /// Names for the channels, which the model stores.
    pub fn channel_names(self, names: impl Into<Option<Vec<String>>>) -> Self {
        Self { channel_names: names.into(), ..self }
    }

    /// Extracts signatures from `catalog`, channels × samples. The components of the result sum to
    /// one, and its coefficients are exposures that sum to each sample's total.
    pub fn run<'a, T: Real>(&self, catalog: impl Into<Data<'a, T>>) -> Result<ConsensusFit<f64>> {
        self.run_data(&catalog.into().cast())
    }

    fn run_data(&self, catalog: &Data<'_, f64>) -> Result<ConsensusFit<f64>> {
        let totals = validate_counts(catalog, "signature extraction")?;
        // A few hypermutated samples would otherwise outweigh the cohort.
        let cap = compute_upper_fence(&totals).max(MIN_CAP_PER_CHANNEL * catalog.features() as f64);
        let capped = catalog.copy_with(|sample, entries| {
            let scale = (cap / totals[sample]).min(1.0);
            // A count stays positive, so that some signature has its channel.
            let scale_count = |count: f64| (count * scale).round().max(count.min(1.0));
            entries.iter_mut().for_each(|(_, count)| *count = scale_count(*count));
        })?;
        let ConsensusFit { model, agreement, mut notes, .. } =
            Consensus::new(self.replicates.clone())
                .loss(Loss::Kl)
                .resample(Resample::Multinomial)
                .component_norm(ComponentNorm::L1)
                .feature_names(self.channel_names.clone())
                .run_mixed_precision(&capped)?;
        let model = model.with_component_names("signature");
        let coefficients = model.transform(catalog)?;
        let samples: Vec<usize> = (0..totals.len()).filter(|&j| totals[j] > cap).collect();
        notes.extend(
            (!samples.is_empty()).then_some(Note::CappedSamples { samples, cap: cap as u64 }),
        );
        let relative_error = relative_error(catalog, &model.components(), &coefficients)?;
        let labels = coefficients.column_iter().map(|exposures| exposures.imax()).collect();
        Ok(ConsensusFit { model, coefficients, labels, relative_error, agreement, notes })
    }
}
