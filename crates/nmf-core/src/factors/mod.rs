//! W and H in the kernels' layout, their moments, and their products with the data.

pub(crate) mod basis;
pub(crate) mod blocks;
mod factor;
mod gram;
mod moments;
pub(crate) mod predictions;
mod products;
pub(crate) mod projector;

pub(crate) use basis::Basis;
pub use blocks::FeatureSums;
pub use factor::{Factor, Factors};
pub use moments::Moments;
pub(crate) use moments::RUN_LENGTH;
pub(crate) use predictions::{Predictor, map_predictions};
pub(crate) use projector::Projector;
