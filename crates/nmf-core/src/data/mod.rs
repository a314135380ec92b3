//! A view of the data, whatever holds them, and the tiles through which solvers read it.

pub(crate) mod blocks;
mod compressed;
mod dense;
mod mask;
mod samples;
mod scan;
mod select;
mod sparse;
mod sparsify;
mod statistics;
pub(crate) mod tile;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use blocks::Blocks;
pub use compressed::CompressedMatrix;
pub use dense::Source;
use dense::{Dense, Reader};
pub use samples::Entry;
use serde::{Deserialize, Serialize};
use sparse::Sparse;
pub use sparse::{Index, Major};
pub use statistics::{DataStatistics, Position};
pub(crate) use tile::{Tile, TileReader};

pub use crate::kernels::Element;

use crate::error::{Error, Result};
use crate::kernels::{LANES, Lanes, Real};

/// Joins the fields of a label that spans several columns, or the levels of a pandas `MultiIndex`.
pub const LABEL_SEPARATOR: &str = "|";

/// What it means that a sparse matrix does not store an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Absent {
    /// The entry is zero, as in word counts.
    #[default]
    Zero,
    /// The entry was not observed, as in ratings.
    Unknown,
}

#[derive(Clone)]
enum Storage<'a> {
    Dense(Arc<dyn Reader + 'a>),
    Sparse(Arc<Sparse<'a>>),
    Blocks(Arc<Blocks>),
}

/// A block of at most [`LANES`] × [`LANES`] entries of a stored matrix.
#[derive(Clone)]
struct Window {
    rows: Range<usize>,
    lanes: Range<usize>,
    /// Whether the rows are stored samples and the lanes stored features.
    transposed: bool,
    scale: f64,
}

impl Storage<'_> {
    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(reader) => reader.shape(),
            Self::Sparse(sparse) => sparse.shape(),
            Self::Blocks(blocks) => blocks.description.shape,
        }
    }

    fn read<T: Real>(&self, window: &Window, out: &mut [Lanes<T>]) {
        match self {
            Self::Dense(reader) => reader.read(window, Dense::new(out)),
            Self::Sparse(sparse) => sparse.compressed_by_lane(window.transposed).read(window, out),
            Self::Blocks(_) => panic!("this routine does not support data in blocks"),
        }
    }

    /// The number of stored entries, unless all are stored.
    fn count_sparse_entries(&self) -> Option<usize> {
        match self {
            Self::Dense(_) => None,
            Self::Sparse(sparse) => Some(sparse.stored()),
            Self::Blocks(blocks) => {
                blocks.description.is_sparse.then_some(blocks.description.stored_count)
            }
        }
    }
}

/// A matrix as a view may hold it: stored one way round, and seen either way.
#[derive(Clone)]
struct StorageView<'a> {
    storage: Storage<'a>,
    transposed: bool,
    scale: f64,
    /// Stored values of a larger magnitude are read as missing.
    mask_threshold: f64,
}

impl StorageView<'_> {
    fn read<T: Real>(&self, rows: Range<usize>, lanes: Range<usize>, out: &mut [Lanes<T>]) {
        self.read_window(rows, lanes, self.transposed, out);
    }

    fn read_window<T: Real>(
        &self,
        rows: Range<usize>,
        lanes: Range<usize>,
        transposed: bool,
        out: &mut [Lanes<T>],
    ) {
        let out = &mut out[..rows.len()];
        self.storage.read(&Window { rows, lanes, transposed, scale: self.scale }, out);
        self.apply_mask(out.as_flattened_mut());
    }

    fn get(&self, feature: usize, sample: usize) -> f64 {
        let mut out = [[0.0; LANES]];
        self.read(feature..feature + 1, sample..sample + 1, &mut out);
        out[0][0]
    }

    fn to_transposed(&self) -> Self {
        Self { transposed: !self.transposed, ..self.clone() }
    }
}

#[derive(Clone)]
struct Weights<'a> {
    dense: StorageView<'a>,
    /// For sparse values, the weights in the same pattern.
    sparse_pattern: Option<Arc<Sparse<'a>>>,
}

/// A features × samples matrix, read in the working precision `T`.
///
/// It borrows dense or sparse storage of any real type and order, and converts each tile as it is
/// read. NaN marks a missing entry. Cloning, casting, scaling and transposing copy nothing.
#[derive(Clone)]
pub struct Data<'a, T> {
    values: StorageView<'a>,
    weights: Option<Weights<'a>>,
    absent: Absent,
    /// What the caller said of absent entries, even for dense storage.
    declared_absent: Option<Absent>,
    has_dense_iteration: bool,
    /// Of the values as stored: neither transposed nor scaled.
    statistics: Arc<OnceLock<Result<DataStatistics>>>,
    precision: PhantomData<T>,
}

impl<'a, T: Real> Data<'a, T> {
    fn new(storage: Storage<'a>) -> Self {
        Self {
            values: StorageView {
                storage,
                transposed: false,
                scale: 1.0,
                mask_threshold: f64::INFINITY,
            },
            weights: None,
            absent: Absent::Zero,
            declared_absent: None,
            has_dense_iteration: false,
            statistics: Arc::default(),
            precision: PhantomData,
        }
    }

    /// The number of features and of samples.
    pub fn shape(&self) -> (usize, usize) {
        let (features, samples) = self.values.storage.shape();
        if self.values.transposed { (samples, features) } else { (features, samples) }
    }

    /// The number of features: the rows.
    pub fn features(&self) -> usize {
        self.shape().0
    }

    /// The number of samples: the columns.
    pub fn samples(&self) -> usize {
        self.shape().1
    }

    /// The number of entries that a pass visits.
    pub fn entry_count(&self) -> usize {
        let stored_count = self.values.storage.count_sparse_entries().filter(|_| self.is_sparse());
        stored_count.unwrap_or(self.features().saturating_mul(self.samples()))
    }

    /// Whether a pass visits only stored entries.
    pub fn is_sparse(&self) -> bool {
        self.values.storage.count_sparse_entries().is_some()
            && !(self.has_dense_iteration && self.absent == Absent::Zero)
    }

    /// Whether a pass skips entries that count as zeros, which its caller must then account for.
    pub fn has_implicit_zeros(&self) -> bool {
        self.is_sparse() && self.absent == Absent::Zero
    }

    /// Whether weights were given.
    pub fn has_weights(&self) -> bool {
        self.weights.is_some()
    }

    /// Whether this view is the transpose of what was stored.
    pub fn is_transposed(&self) -> bool {
        self.values.transposed
    }

    /// Whether a product over the samples can be added up panel by panel, from values as they are.
    pub(crate) fn is_dense_and_complete(&self) -> bool {
        !self.is_sparse()
            && self.weights.is_none()
            && matches!(self.statistics.get(), Some(Ok(statistics)) if statistics.first_missing.is_none())
    }

    /// What the stored values are multiplied by as they are read.
    pub(crate) fn scale(&self) -> f64 {
        self.values.scale
    }

    /// The stored values and the stride between samples, if each sample is a contiguous run of `T`
    /// and no mask applies.
    pub(crate) fn as_contiguous_samples(&self) -> Option<(&[T], usize)> {
        let Storage::Dense(reader) = &self.values.storage else { return None };
        let (bytes, (feature, sample)) = reader.as_bytes(std::any::TypeId::of::<T>())?;
        let (step, stride) =
            if self.values.transposed { (sample, feature) } else { (feature, sample) };
        (step == 1 && self.values.mask_threshold.is_infinite())
            .then(|| (bytemuck::cast_slice(bytes), stride))
    }

    fn sparse(&self) -> Option<&Sparse<'a>> {
        match &self.values.storage {
            Storage::Sparse(sparse) if self.is_sparse() => Some(sparse),
            _ => None,
        }
    }

    /// Says what the absent entries of sparse data are. Dense data have none.
    pub fn with_absent(self, absent: Absent) -> Self {
        let declared_absent = Some(absent);
        match self.values.storage.count_sparse_entries() {
            Some(_) if absent != self.absent => {
                Self { absent, declared_absent, statistics: Arc::default(), ..self }
            }
            _ => Self { declared_absent, ..self },
        }
    }

    /// What [`with_absent`](Self::with_absent) was given, if it was called.
    pub fn declared_absent(&self) -> Option<Absent> {
        self.declared_absent
    }

    /// Gives each entry a weight in the loss. An entry of weight zero counts as missing.
    pub fn with_weights<U: Real>(self, weights: Data<'a, U>) -> Result<Self> {
        Error::check_shape("the weights", self.shape(), weights.shape())?;
        self.require_in_memory("a fit with weights").and(weights.require_in_memory("a weight"))?;
        let Some(dense) = weights.validate_as_weights()? else {
            return Ok(Self { weights: None, statistics: Arc::default(), ..self });
        };
        let sparse_pattern = match &self.values.storage {
            Storage::Sparse(sparse) => {
                let stored =
                    if self.values.transposed { dense.to_transposed() } else { dense.clone() };
                Some(Arc::new(sparse.with_values(|feature, sample| stored.get(feature, sample))))
            }
            _ => None,
        };
        Ok(Self {
            weights: Some(Weights { dense, sparse_pattern }),
            statistics: Arc::default(),
            ..self
        })
    }

    /// The same data with features and samples exchanged.
    pub fn transposed(&self) -> Self {
        let flip = |weights: &Weights<'a>| Weights {
            dense: weights.dense.to_transposed(),
            ..weights.clone()
        };
        Self {
            values: self.values.to_transposed(),
            weights: self.weights.as_ref().map(flip),
            ..self.clone()
        }
    }

    /// The same data times a positive `factor`.
    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            values: StorageView { scale: self.values.scale * factor, ..self.values.clone() },
            ..self.clone()
        }
    }

    /// The same data in another working precision.
    pub fn cast<U: Real>(&self) -> Data<'a, U> {
        let Self {
            values, weights, absent, declared_absent, has_dense_iteration, statistics, ..
        } = self.clone();
        Data {
            values,
            weights,
            absent,
            declared_absent,
            has_dense_iteration,
            statistics,
            precision: PhantomData,
        }
    }

    /// The same data, with passes that also visit the absent zeros of sparse storage, tile by tile.
    pub fn with_dense_iteration(&self) -> Self {
        Self { has_dense_iteration: true, ..self.clone() }
    }

    /// Copies a block of at most [`LANES`] × [`LANES`] entries as they are, NaN included, into one
    /// row of `out` for each feature. Absent entries and unused lanes get zero.
    pub fn read(&self, features: Range<usize>, samples: Range<usize>, out: &mut [Lanes<T>]) {
        self.values.read(features, samples, out);
    }

    /// The same with one row of `out` for each sample. Unlike a [`transposed`](Self::transposed)
    /// view, it changes no reference count that other threads share.
    pub(crate) fn read_transposed(
        &self,
        features: Range<usize>,
        samples: Range<usize>,
        out: &mut [Lanes<T>],
    ) {
        self.values.read_window(samples, features, !self.values.transposed, out);
    }
}

impl<T: Real> std::fmt::Debug for Data<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = if self.is_sparse() { "sparse" } else { "dense" };
        write!(f, "Data({kind}, {} features × {} samples)", self.features(), self.samples())
    }
}

impl<'a, T: Real> From<&Data<'a, T>> for Data<'a, T> {
    fn from(data: &Data<'a, T>) -> Self {
        data.clone()
    }
}
