//! The one error type of the numerical crates.

use std::fmt::Display;

/// The result of a numerical routine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a routine failed.
///
/// Positions are 0-based and named by sample and feature, so a message reads the same whether the
/// caller keeps samples in columns or in rows.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("the data are empty: {samples} samples of {features} features")]
    Empty { features: usize, samples: usize },

    #[error("the rank is 0; it must be at least 1")]
    ZeroRank,

    #[error("{what}: expected {}, found {}", shape(.expected), shape(.found))]
    Shape {
        what: &'static str,
        /// As (features, samples).
        expected: (usize, usize),
        /// As (features, samples).
        found: (usize, usize),
    },

    #[error("{what}: expected {expected}, found {found}")]
    Length { what: &'static str, expected: usize, found: usize },

    #[error(
        "{what} hold infinity at sample {sample}, feature {feature}; use NaN for a missing value"
    )]
    Infinite { what: &'static str, feature: usize, sample: usize },

    #[error("sample {sample}, feature {feature} is missing (NaN), and {method} needs every entry")]
    Missing { method: &'static str, feature: usize, sample: usize },

    #[error(
        "Negative values in data: sample {sample}, feature {feature} is {value}, which {method} cannot take"
    )]
    Negative { method: &'static str, feature: usize, sample: usize, value: f64 },

    #[error("sample {sample}, feature {feature} is {value}, and {method} needs raw integer counts")]
    NonInteger { method: &'static str, feature: usize, sample: usize, value: f64 },

    #[error("cannot use the checkpoint {}: {cause}", .path.display())]
    Checkpoint { path: std::path::PathBuf, cause: String },

    #[error("{} is not a checkpoint of these data and settings", .path.display())]
    ForeignCheckpoint { path: std::path::PathBuf },

    #[error("cannot use a temporary file in {}: {cause}", .directory.display())]
    TemporaryFile { directory: std::path::PathBuf, cause: String },

    #[error("a block of samples lost its coefficients, as when a worker stops")]
    BlockLost,

    #[error("cannot run a task on the blocks: {0}")]
    Executor(String),

    #[error("{requested} anchors were requested, but only {independent} samples are independent")]
    TooFewIndependent { requested: usize, independent: usize },

    #[error("{name} is {value}; it must be {requirement}")]
    Parameter { name: &'static str, value: String, requirement: String },

    #[error("{method} does not support {input}")]
    Unsupported { method: &'static str, input: &'static str },

    #[error("the system could not start a thread: {0}")]
    ThreadSpawn(String),

    #[error("the sparse matrix is malformed: {0}")]
    MalformedSparse(String),

    #[error("the job needs about {:.1} GB of memory, which is not available; reduce the rank or the sample count", *.needed as f64 / 1e9)]
    TooLarge { needed: u128 },

    #[error("the job was interrupted before it had a result")]
    Interrupted,

    #[error("numerical failure: {quantity} is {value}{}", describe_cause(.cause))]
    Numerical { quantity: &'static str, value: f64, cause: Option<String> },

    #[error("{0} did not converge")]
    NoConvergence(&'static str),
}

fn shape((features, samples): &(usize, usize)) -> String {
    format!("{samples} samples × {features} features")
}

fn describe_cause(cause: &Option<String>) -> String {
    const DEFAULT_CAUSE: &str =
        "the data may have changed during the job, or a setting may be extreme";
    format!("; {}", cause.as_deref().unwrap_or(DEFAULT_CAUSE))
}

impl Error {
    /// Returns `value`, or a numerical failure if it is not finite.
    pub fn check_finite(quantity: &'static str, value: f64) -> Result<f64> {
        if value.is_finite() {
            Ok(value)
        } else {
            Err(Self::Numerical { quantity, value, cause: None })
        }
    }

    /// The same error, from data that `offset` other samples precede.
    pub fn shift_sample(mut self, offset: usize) -> Self {
        if let Self::Infinite { sample, .. }
        | Self::Missing { sample, .. }
        | Self::Negative { sample, .. }
        | Self::NonInteger { sample, .. } = &mut self
        {
            *sample += offset;
        }
        self
    }

    /// A setting outside its range: "`name` is `value`; it must be `requirement`". `name` is the
    /// parameter's identifier.
    pub fn parameter(name: &'static str, value: impl Display, requirement: impl Display) -> Self {
        Self::Parameter { name, value: value.to_string(), requirement: requirement.to_string() }
    }

    /// Fails with [`Self::parameter`] unless `condition` holds.
    pub fn check_parameter(
        condition: bool,
        name: &'static str,
        value: impl Display,
        requirement: impl Display,
    ) -> Result<()> {
        if condition { Ok(()) } else { Err(Self::parameter(name, value, requirement)) }
    }

    /// Fails if either dimension of a shape is 0.
    pub fn check_non_empty((features, samples): (usize, usize)) -> Result<()> {
        if features > 0 && samples > 0 { Ok(()) } else { Err(Self::Empty { features, samples }) }
    }

    /// Fails unless the shape `found` equals `expected`.
    pub fn check_shape(
        what: &'static str,
        expected: (usize, usize),
        found: (usize, usize),
    ) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Self::Shape { what, expected, found }) }
    }

    /// Fails unless `found` equals `expected`.
    pub fn check_length(what: &'static str, expected: usize, found: usize) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Self::Length { what, expected, found }) }
    }

    /// Fails unless `value` is finite and positive.
    pub fn check_positive(name: &'static str, value: f64) -> Result<()> {
        let is_valid = value.is_finite() && value > 0.0;
        Self::check_parameter(is_valid, name, value, "finite and above zero")
    }

    /// Fails unless `value` is finite and not negative.
    pub fn check_non_negative(name: &'static str, value: f64) -> Result<()> {
        let is_valid = value.is_finite() && value >= 0.0;
        Self::check_parameter(is_valid, name, value, "finite and not negative")
    }
}
