//! Sparse storage for the solvers: canonical compressed lines, and their lazily built transpose.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use nalgebra_sparse::{CscMatrix, CsrMatrix};

use super::compressed::CompressedMatrix;
use super::{Data, Storage, Window};
use crate::error::{Error, Result};
use crate::kernels::{Element, LANES, Lanes, Real, as_real, vectorize};
use crate::parallel::{Pass, count_threads};

/// The time to move one entry to the transpose, in multiply-adds.
const TRANSPOSITION_COST: usize = 64;

/// The axis whose lines a compressed matrix stores one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Major {
    /// Each line is a sample: CSC here, and CSR where rows are samples.
    Samples,
    /// Each line is a feature.
    Features,
}

/// An integer type of sparse offsets and indices.
pub trait Index: bytemuck::Pod + TryInto<usize> {}
impl Index for i32 {}
impl Index for u32 {}
impl Index for i64 {}
impl Index for u64 {}
impl Index for usize {}

#[derive(Clone)]
pub(super) enum Values<'a> {
    Single(Cow<'a, [f32]>),
    Double(Cow<'a, [f64]>),
}

macro_rules! with_values {
    ($values:expr, |$slice:ident| $body:expr) => {
        match $values {
            Values::Single($slice) => $body,
            Values::Double($slice) => $body,
        }
    };
}

impl<'a> Values<'a> {
    /// Floats are borrowed, and integers become `T`.
    fn new<E: Element, T: Real>(values: &'a [E]) -> Self {
        match (as_real(values), as_real(values)) {
            (Some(single), _) => Self::Single(single.into()),
            (_, Some(double)) => Self::Double(double.into()),
            _ => Self::from_vec::<T>(values.iter().map(|value| value.to_real()).collect()),
        }
    }

    fn from_vec<T: Real>(values: Vec<T>) -> Self {
        if size_of::<T>() == size_of::<f32>() {
            Self::Single(Cow::Owned(bytemuck::cast_vec(values)))
        } else {
            Self::Double(Cow::Owned(bytemuck::cast_vec(values)))
        }
    }
}

/// In a [`Sparse`], the indices of each line are strictly increasing.
type Lines<'a> = CompressedMatrix<Values<'a>, Cow<'a, [u32]>>;

impl Lines<'_> {
    fn from_owned<T: Real>(matrix: CompressedMatrix<Vec<T>>) -> Self {
        matrix.map_storage(Cow::Owned, Values::from_vec)
    }

    pub(super) fn value(&self, entry: usize) -> f64 {
        with_values!(&self.values, |values| values[entry].to_f64())
    }

    /// Converts the values from entry `first` on into `out`.
    pub(super) fn copy_values<T: Real>(&self, first: usize, scale: f64, out: &mut [T]) {
        let scale = T::from_f64_lossy(scale);
        with_values!(&self.values, |values| vectorize(
            #[inline(always)]
            || out
                .iter_mut()
                .zip(&values[first..])
                .for_each(|(out, value)| *out = scale * value.to_real::<T>())
        ));
    }

    /// Scatters a block into a dense tile, with one line in each lane.
    pub(super) fn read<T: Real>(&self, window: &Window, out: &mut [Lanes<T>]) {
        out.fill([T::ZERO; LANES]);
        for (lane, line) in window.lanes.clone().enumerate() {
            let line = self.line(line);
            let first = line.start
                + self.indices[line.clone()]
                    .partition_point(|&row| (row as usize) < window.rows.start);
            for entry in (first..line.end)
                .take_while(|&entry| (self.indices[entry] as usize) < window.rows.end)
            {
                out[self.indices[entry] as usize - window.rows.start][lane] =
                    T::from_f64_lossy(window.scale) * T::from_f64_lossy(self.value(entry));
            }
        }
    }

    fn is_canonical(&self) -> bool {
        // Counting vectorizes, where a search of each line would not. A line may start lower than
        // the one before it ends.
        let indices = &*self.indices;
        let descent_count = indices
            .iter()
            .zip(indices.get(1..).unwrap_or_default())
            .filter(|(a, b)| a >= b)
            .count();
        let starts = self.lines().filter(|line| line.start > 0 && !line.is_empty());
        descent_count
            == starts.filter(|line| indices[line.start - 1] >= indices[line.start]).count()
    }

    fn transposed(&self, thread_count: usize) -> Lines<'static> {
        with_values!(&self.values, |values| Lines::from_owned(self.transpose(values, thread_count)))
    }

    /// The threads that a transposition is worth.
    fn count_transposition_threads(&self) -> usize {
        let pass = Pass::new(self.minor_dim, TRANSPOSITION_COST * self.indices.len());
        if pass.groups() > 1 { pass.groups().min(count_threads()) } else { 1 }
    }

    /// Sums the entries that have the same index. The lines must be sorted.
    fn sum_duplicates(mut self) -> Self {
        let (indices, mut unique_count, mut start) = (self.indices.to_mut(), 0, 0);
        with_values!(&mut self.values, |values| {
            let values = values.to_mut();
            for end in &mut self.offsets[1..] {
                let first = unique_count;
                for entry in start..*end {
                    if unique_count > first && indices[unique_count - 1] == indices[entry] {
                        values[unique_count - 1] += values[entry];
                    } else {
                        (indices[unique_count], values[unique_count]) =
                            (indices[entry], values[entry]);
                        unique_count += 1;
                    }
                }
                start = std::mem::replace(end, unique_count);
            }
        });
        indices.truncate(unique_count);
        self
    }
}

pub(super) struct Sparse<'a> {
    lines: Lines<'a>,
    major: Major,
    transpose: OnceLock<Lines<'static>>,
    /// The transpose, if it came with the data.
    given_transpose: Option<Lines<'a>>,
}

impl<'a> Sparse<'a> {
    fn new(lines: Lines<'a>, major: Major) -> Self {
        if lines.is_canonical() {
            return Self::from_canonical(lines, major);
        }
        let major = if major == Major::Samples { Major::Features } else { Major::Samples };
        Self::from_canonical(lines.transposed(1).sum_duplicates(), major)
    }

    fn from_canonical(lines: Lines<'a>, major: Major) -> Self {
        Self { lines, major, transpose: OnceLock::new(), given_transpose: None }
    }

    pub(super) fn shape(&self) -> (usize, usize) {
        match self.major {
            Major::Samples => (self.lines.minor_dim, self.lines.major_dim()),
            Major::Features => (self.lines.major_dim(), self.lines.minor_dim),
        }
    }

    pub(super) fn stored(&self) -> usize {
        self.lines.indices.len()
    }

    /// A line for each sample, or for each feature if the view is `transposed`.
    pub(super) fn compressed_by_lane(&self, transposed: bool) -> &Lines<'a> {
        // On several threads, a job that this one stole could deadlock on the `OnceLock`.
        self.get_lines(transposed)
            .unwrap_or_else(|| self.transpose.get_or_init(|| self.lines.transposed(1)))
    }

    fn get_lines(&self, transposed: bool) -> Option<&Lines<'a>> {
        match transposed == (self.major == Major::Features) {
            true => Some(&self.lines),
            false => self.given_transpose.as_ref().or(self.transpose.get()),
        }
    }

    /// The same pattern, holding `value(feature, sample)`.
    pub(super) fn with_values(&self, value: impl Fn(usize, usize) -> f64) -> Self {
        let mut values = Vec::with_capacity(self.stored());
        for (line, entries) in self.lines.lines().enumerate() {
            values.extend(self.lines.indices[entries].iter().map(|&index| match self.major {
                Major::Samples => value(index as usize, line),
                Major::Features => value(line, index as usize),
            }));
        }
        let (offsets, indices) = (self.lines.offsets.clone(), self.lines.indices.clone());
        let lines = Lines { offsets, indices, values: Values::from_vec(values), ..self.lines };
        Self::from_canonical(lines, self.major)
    }
}

/// Borrows 32-bit indices and converts others. An index that is not a `u32` stays out of range.
fn narrow_indices<I: Index>(indices: &[I]) -> Cow<'_, [u32]> {
    match size_of::<I>() {
        4 => bytemuck::cast_slice(indices).into(),
        _ => indices.iter().map(|&index| to_usize(index).try_into().unwrap_or(u32::MAX)).collect(),
    }
}

fn to_usize(index: impl Index) -> usize {
    index.try_into().unwrap_or(usize::MAX)
}

impl<'a, T: Real> Data<'a, T> {
    /// Transposes sparse storage in parallel, if a pass needs that. Otherwise the first group of
    /// the pass would do it alone.
    pub(crate) fn prepare_pass(&self) {
        let Storage::Sparse(sparse) = &self.values.storage else { return };
        if sparse.get_lines(self.values.transposed).is_none()
            && let thread_count @ 2.. = sparse.lines.count_transposition_threads()
        {
            _ = sparse.transpose.set(sparse.lines.transposed(thread_count));
        }
    }

    /// A view of compressed sparse arrays, of `shape` = (features, samples).
    ///
    /// Floats with sorted 32-bit indices are borrowed. Duplicate entries are summed.
    pub fn from_compressed<O: Index, I: Index, E: Element>(
        shape: (usize, usize),
        major: Major,
        offsets: &[O],
        indices: &'a [I],
        values: &'a [E],
    ) -> Result<Self> {
        let (minor_dim, major_dim) =
            if major == Major::Samples { shape } else { (shape.1, shape.0) };
        if minor_dim.max(major_dim) > i32::MAX as usize {
            let requirement = "below 2³¹ in each dimension";
            return Err(Error::parameter("shape", format!("{shape:?}"), requirement));
        }
        Error::check_length("values of the sparse matrix", indices.len(), values.len())?;
        Error::check_length("offsets of the sparse matrix", major_dim + 1, offsets.len())?;
        let offsets: Vec<usize> = offsets.iter().copied().map(to_usize).collect();
        let entry_count = offsets[major_dim].min(indices.len());
        let (indices, values) = (&indices[..entry_count], &values[..entry_count]);
        let lines =
            Lines::new(minor_dim, offsets, narrow_indices(indices), Values::new::<E, T>(values))?;
        Ok(Self::new(Storage::Sparse(Arc::new(Sparse::new(lines, major)))))
    }

    /// A view of the offsets, indices and values by sample and by feature, which are not validated.
    pub(super) fn from_canonical_lines(arrays: [(&'a [usize], &'a [u32], &'a [T]); 2]) -> Self {
        let build_lines = |axis: usize| {
            let ((offsets, indices, values), minor_dim) =
                (arrays[axis], arrays[1 - axis].0.len() - 1);
            let (offsets, values) = (offsets.to_vec(), Values::new::<T, T>(values));
            Lines { offsets, indices: indices.into(), values, minor_dim }
        };
        let by_sample = Sparse::from_canonical(build_lines(0), Major::Samples);
        let sparse = Sparse { given_transpose: Some(build_lines(1)), ..by_sample };
        Self::new(Storage::Sparse(Arc::new(sparse)))
    }

    /// Sparse data that own their entries: for each sample, its (feature, value) pairs. Space is
    /// reserved for `entry_capacity` pairs.
    pub(super) fn from_samples<E: Element>(
        features: usize,
        entry_capacity: usize,
        samples: impl Iterator<Item = impl Iterator<Item = (u32, E)>>,
    ) -> Self {
        let samples = samples.map(|sample| sample.map(|(row, value)| (row, value.to_real::<T>())));
        let lines =
            Lines::from_owned(CompressedMatrix::from_lines(features, entry_capacity, samples));
        Self::new(Storage::Sparse(Arc::new(Sparse::new(lines, Major::Samples))))
    }
}

macro_rules! impl_from_sparse {
    ($matrix:ident, $arrays:ident, $major:expr) => {
        /// Panics if a dimension reaches 2³¹, which [`Data::from_compressed`] reports as an error.
        impl<'a, T: Real> From<&'a $matrix<T>> for Data<'a, T> {
            fn from(matrix: &'a $matrix<T>) -> Self {
                let (offsets, indices, values) = matrix.$arrays();
                let shape = (matrix.nrows(), matrix.ncols());
                Self::from_compressed(shape, $major, offsets, indices, values)
                    .expect("each dimension is below 2³¹")
            }
        }
    };
}
impl_from_sparse!(CscMatrix, csc_data, Major::Samples);
impl_from_sparse!(CsrMatrix, csr_data, Major::Features);
