#![doc = include_str!("../README.md")]
// The formats share helpers, and a build with only some formats does not use them all.
#![cfg_attr(not(feature = "default"), allow(dead_code, unreachable_pub, unused_imports))]

// The layers, from the lowest. Each uses only those before it, and none has an import cycle.

// 1. Options and messages.
mod error;
mod note;
mod options;
mod text;

// 2. Files and directories.
mod bytes;
mod directory;
pub mod output;
mod unsupported;

// 3. Numeric storage.
mod array;
mod cube;
mod deferred;
mod random_access;
mod sparse;
mod spill;
mod values;

// 4. The result of a read, and the interface of a format.
mod format;
mod genes;
mod matrix;
mod variable;

// 5. The formats.
#[cfg(feature = "documents")]
mod documents;
#[cfg(feature = "envi")]
pub mod envi;
#[cfg(feature = "figure")]
pub mod figure;
#[cfg(feature = "hdf5")]
mod hdf5;
#[cfg(feature = "images")]
pub mod images;
#[cfg(feature = "mat")]
pub mod mat;
#[cfg(feature = "mtx")]
pub mod mtx;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "npz")]
pub mod npz;
#[cfg(feature = "table")]
mod spectra;
#[cfg(feature = "table")]
pub mod table;
#[cfg(feature = "mtx")]
mod tenx;
#[cfg(feature = "xlsx")]
mod xlsx;

// 6. Format detection.
mod registry;

pub use array::{Array, Order};
pub use deferred::Extent;
pub use error::{Error, ErrorKind, Result};
pub use matrix::{Axis, Georeference, Grid, LabelledMatrix};
pub use nmf_core::data::Element;
pub use note::{Account, ItemList, Note, SkipReason};
pub use options::{Decimal, Encoding, Entry, Hint, ReadOptions};
pub use registry::{
    Description, describe, detect_format_name, format_names, read, read_or_defer, read_text,
};
pub use sparse::Sparse;
pub use values::{Dtype, Values};
pub use variable::{Value, Variable};
