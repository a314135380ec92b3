//! The forms of a [`Model`](super::Model) in each version of the model file.

pub(crate) mod version1;
mod version2;
