#![doc = include_str!("../README.md")]

pub mod metrics;
pub mod noise;
#[cfg(feature = "orl")]
pub mod orl;
mod random;
pub mod separable;
#[cfg(feature = "proptest")]
pub mod strategies;
pub mod synthetic;
pub mod text;
mod validation;

pub use nmf_core::{Error, Result, nalgebra};
