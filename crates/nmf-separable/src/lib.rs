#![doc = include_str!("../README.md")]

mod anchors;
pub mod bounds;
mod distances;
#[doc(hidden)]
pub mod memory;
mod method;
mod min_volume;
mod mvee;
mod orthonormal;
mod points;
mod precondition;
mod reduce;
mod robust;
mod search;
mod sketch;
mod smoothed;
mod snpa;
mod spa;
mod vca;

pub use anchors::{AnchorSearch, Anchors, anchors};
pub use method::Method;
pub use min_volume::{Simplex, min_volume};
pub use mvee::{Ellipsoid, mvee};
pub use nmf_core::{Data, Error, Result, nalgebra};
pub use reduce::{Reduction, reduce};
