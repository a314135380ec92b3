//! The settings of a restoration.

use nmf_core::Error;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::stack::Mask;

/// The restoration algorithm.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[strum(parse_err_ty = Error, parse_err_fn = create_method_error)]
#[non_exhaustive]
pub enum Method {
    /// Detects outliers and inpaints them. All other values are unchanged.
    #[default]
    Auto,
    /// Weighted Manhattan NMF with its published settings. Every black or white value is an
    /// outlier, and the result is the low-rank fit.
    Wnmf,
}

impl Method {
    /// `auto` or `wnmf`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

fn create_method_error(name: &str) -> Error {
    Error::parameter("method", name, "auto or wnmf")
}

/// Settings for restoring images. The mask is borrowed data, and is not serialized.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Restore<'a> {
    #[serde(skip)]
    pub(crate) mask: Option<Mask<'a>>,
    pub(crate) rank: Option<usize>,
    pub(crate) clusters: Option<usize>,
    pub(crate) method: Method,
    pub(crate) force_repair: bool,
    pub(crate) seed: u64,
}

impl<'a> Restore<'a> {
    /// The default method, with no mask, an estimated rank and no clusters.
    pub fn new() -> Self {
        Self::default()
    }

    /// The damaged values. A mask disables detection.
    pub fn mask(self, mask: impl Into<Option<Mask<'a>>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// The rank of the fit. The samples are the images, or the rows of a single image.
    pub fn rank(self, rank: impl Into<Option<usize>>) -> Self {
        Self { rank: rank.into(), ..self }
    }

    /// Also partitions the images into this many clusters.
    pub fn clusters(self, clusters: impl Into<Option<usize>>) -> Self {
        Self { clusters: clusters.into(), ..self }
    }

    /// The algorithm.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Also repairs suspected damage, such as isolated pixels in a two-level image.
    pub fn force_repair(self, force_repair: bool) -> Self {
        Self { force_repair, ..self }
    }

    /// The seed of the clustering and of WNMF's initialization. Nothing else is random.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}
