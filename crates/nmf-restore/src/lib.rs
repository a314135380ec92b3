#![doc = include_str!("../README.md")]

mod detect;
mod estimate;
mod gmrf;
mod inpaint;
mod job;
mod low_rank;
mod memory;
mod parallel;
mod pyramid;
mod range;
mod rank;
mod result;
mod sampling;
mod settings;
mod stack;

pub use nmf_core::{Error, nalgebra};
pub use result::{Damage, DamageKind, Note, Restored};
pub use settings::{Method, Restore};
pub use stack::{Mask, StackShape};
