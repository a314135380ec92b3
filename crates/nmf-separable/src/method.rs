//! The methods and their names.

use nmf_core::Error;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, EnumString, IntoStaticStr, VariantArray};

/// A way to pick anchors. It parses from its [name](Method::name), in any case.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumCount,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(into = "&str", try_from = "String")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = Error, parse_err_fn = build_parse_error)]
#[non_exhaustive]
pub enum Method {
    /// SPA after the smallest enclosing ellipsoid has been made a ball: Mizutani's Algorithm 2.
    #[default]
    Preconditioned,
    /// The successive projection algorithm: Mizutani's Algorithm 1.
    Spa,
    /// SPA on the right singular vectors.
    Prewhitened,
    /// SPA, then each pick made again with the others projected out.
    #[strum(to_string = "post-processed", serialize = "post_processed")]
    PostProcessed,
    /// Preconditioned SPA on centered samples with a constant feature added. It finds dark
    /// vertices, and needs mixtures that sum to one.
    Lifted,
    /// The successive non-negative projection algorithm, which can find more vertices than there
    /// are features.
    Snpa,
    /// SPA in which each vertex is the median of many nearly pure samples.
    Smoothed,
    /// SPA that skips outliers.
    Robust,
    /// Vertex component analysis, which projects on random directions.
    Vca,
    /// The [smallest simplex](crate::min_volume()) around the samples, which needs no pure sample.
    /// Its vertices are not samples, and its anchors are the samples nearest to them.
    #[strum(to_string = "min-volume", serialize = "min_volume")]
    MinVolume,
}

impl Method {
    /// Every method, the default first.
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    /// The name used on the command line and in Python.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl TryFrom<String> for Method {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

fn build_parse_error(name: &str) -> Error {
    let names = Method::ALL.map(Method::name).join(", ");
    Error::parameter("method", format!("{name:?}"), format!("one of {names}"))
}
