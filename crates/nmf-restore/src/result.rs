//! The result of a restoration, with its damage report and notes.

use std::fmt;

use serde::Serialize;
use strum::Display;

use crate::parallel::count_where;

/// Restored images. Each array has the order, shape and units of the input. The arrays and the
/// notes are not serialized.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Restored<T> {
    /// The images, with their outliers replaced.
    #[serde(skip)]
    pub images: Vec<T>,
    /// Their low-rank fit.
    #[serde(skip)]
    pub low_rank: Vec<T>,
    /// True where a value was masked, missing or classified as damage.
    #[serde(skip)]
    pub outliers: Vec<bool>,
    /// The cluster of each image, if clusters were requested.
    #[serde(skip)]
    pub labels: Option<Vec<usize>>,
    /// The rank of `low_rank`.
    pub rank: usize,
    /// Each kind of damage that was repaired.
    pub damage: Vec<Damage>,
    /// Each kind that was left unchanged because it may be content.
    /// [`force_repair`](crate::Restore::force_repair) repairs it.
    pub suspected_damage: Vec<Damage>,
    /// Conditions that affect how the result is to be interpreted.
    #[serde(skip)]
    pub notes: Vec<Note>,
}

impl<T> Restored<T> {
    /// The fraction of `outliers` that is true.
    pub fn outlier_fraction(&self) -> f64 {
        count_where(&self.outliers, |is_outlier| is_outlier) as f64 / self.outliers.len() as f64
    }

    pub(crate) fn map_arrays<U>(self, convert: impl Fn(Vec<T>) -> Vec<U>) -> Restored<U> {
        let Self { outliers, labels, rank, damage, suspected_damage, notes, .. } = self;
        let [images, low_rank] = [self.images, self.low_rank].map(convert);
        Restored { images, low_rank, outliers, labels, rank, damage, suspected_damage, notes }
    }
}

/// A condition that affects how a result is to be interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Note {
    #[strum(to_string = "The rank was reduced from {requested} to {max_rank}, the maximum.")]
    RankReduced { requested: usize, max_rank: usize },
    #[strum(to_string = "The images share no fine detail, so each was restored independently.")]
    NoSharedDetail,
    #[strum(
        to_string = "{image_count} of the images had no inliers, so their result is arbitrary."
    )]
    NoInliers { image_count: usize },
    #[strum(to_string = "Values that resemble {0} were left unchanged: they may be content.")]
    SuspectedDamage(Damage),
}

/// A kind of damage. It serializes in snake case, such as `salt_and_pepper`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DamageKind {
    /// Values that are NaN or masked.
    #[strum(to_string = "missing or masked values")]
    Missing,
    /// Isolated values far outside the range of the rest.
    #[strum(to_string = "hot pixels")]
    HotPixels,
    /// Values replaced by the stack's minimum or maximum.
    #[strum(to_string = "salt and pepper")]
    SaltAndPepper,
    /// Values replaced by a uniform draw from the stack's range.
    #[strum(to_string = "random-valued impulses")]
    RandomImpulses,
    /// Patches of one color over aligned images.
    #[strum(to_string = "occlusions")]
    Occlusions,
}

/// One kind of damage in a stack.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// What happened to the values.
    pub kind: DamageKind,
    /// The fraction of the stack's values that it affected. For impulses this is an estimate, which
    /// includes those that did not change a value, such as pepper on black.
    pub rate: f64,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = 100.0 * self.rate;
        let decimals = (1.0 - percent.log10().floor()).clamp(0.0, 9.0) as usize;
        write!(f, "{} ({percent:.decimals$}%)", self.kind)
    }
}

/// The damage and the notes that a run has accumulated.
#[derive(Default)]
pub(crate) struct Report {
    pub force_repair: bool,
    pub repaired: Vec<Damage>,
    pub suspected: Vec<Damage>,
    pub notes: Vec<Note>,
}

impl Report {
    /// Returns whether the damage is to be repaired. The rates of one kind add up.
    pub(crate) fn add_damage(&mut self, kind: DamageKind, rate: f64, is_confirmed: bool) -> bool {
        if rate <= 0.0 {
            return false;
        }
        let is_repaired = is_confirmed || self.force_repair;
        let list = if is_repaired { &mut self.repaired } else { &mut self.suspected };
        match list.iter_mut().find(|damage| damage.kind == kind) {
            Some(damage) => damage.rate = (damage.rate + rate).min(1.0),
            None => list.push(Damage { kind, rate: rate.min(1.0) }),
        }
        is_repaired
    }
}
