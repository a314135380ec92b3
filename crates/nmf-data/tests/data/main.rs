//! The generators have their documented properties, and the metrics match analytic values.

mod generators;
mod metrics;
mod noise;
mod orl;
