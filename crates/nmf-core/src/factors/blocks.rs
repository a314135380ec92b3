//! Coefficients that stay with the blocks of their samples.
//!
//! A task that returns a factor leaves it on each block, and gives a handle. Products, scaling,
//! sums and moments of the handle run there. Its panels cannot be read until it is gathered.

use std::sync::Arc;

use nalgebra::DMatrix;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::{ByteBuf, Bytes};

use super::{Factor, Moments};
use crate::data::Data;
use crate::data::blocks::{
    Block, Key, Merge, Output, SampleRange, Session, Sums, Task, TaskTable, Variable, get_variable,
};
use crate::error::{Error, Result};
use crate::kernels::{LANES, Real};

/// The serialized form of a factor, whose values `B` are bytes in the machine's order.
#[derive(Serialize, Deserialize)]
enum Encoded<B> {
    Values { len: usize, rank: usize, bytes: B },
    Variable(Key),
}

impl<T: Real> Serialize for Factor<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let encoded = match &self.variable {
            Some(variable) => Encoded::Variable(variable.key()),
            None => {
                let bytes = Bytes::new(bytemuck::cast_slice(self.rows().as_flattened()));
                Encoded::Values { len: self.len(), rank: self.rank(), bytes }
            }
        };
        encoded.serialize(serializer)
    }
}

impl<'de, T: Real> Deserialize<'de> for Factor<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Encoded::<ByteBuf>::deserialize(deserializer)? {
            Encoded::Variable(key) => get_variable(key)
                .map(Arc::unwrap_or_clone)
                .ok_or_else(|| de::Error::custom("a factor in blocks needs a block")),
            Encoded::Values { len, rank, bytes } => {
                let row_count = len.div_ceil(LANES).saturating_mul(rank);
                if row_count.saturating_mul(LANES * size_of::<T>()) != bytes.len() {
                    return Err(de::Error::invalid_length(bytes.len(), &"whole panels"));
                }
                let mut factor = Self::zeros(len, rank);
                bytemuck::cast_slice_mut(factor.rows_mut().as_flattened_mut())
                    .copy_from_slice(&bytes);
                Ok(factor)
            }
        }
    }
}

/// What a block sends for a factor that a task returned.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub enum FactorPart<T: Real> {
    /// The data were transposed, so it holds each feature's sums over the block's samples.
    Features(Factor<T>),
    Samples {
        key: (u64, u32),
        len: usize,
        rank: usize,
    },
}

impl<T: Real> Merge for FactorPart<T> {
    fn merge(mut self, next: Self) -> Result<Self> {
        match (&mut self, next) {
            (Self::Features(total), Self::Features(next)) => total.add(&next),
            (Self::Samples { len, .. }, Self::Samples { len: next, .. }) => *len += next,
            _ => return Err(Error::Executor("the replies are to different requests".into())),
        }
        Ok(self)
    }
}

impl<T: Real> Output for Factor<T> {
    type Part = FactorPart<T>;

    fn into_part(self, block: &Block<'_>) -> Result<FactorPart<T>> {
        let (len, rank) = (self.len(), self.rank());
        Ok(match block.is_transposed() {
            true => FactorPart::Features(self),
            false => FactorPart::Samples { key: block.store(self), len, rank },
        })
    }

    fn from_merged(merged: FactorPart<T>, session: &Arc<Session>) -> Self {
        match merged {
            FactorPart::Features(sums) => sums,
            FactorPart::Samples { key, len, rank } => {
                Self::from_variable(len, rank, Variable::new(key, session))
            }
        }
    }
}

/// A factor over the features that adds over the blocks, whichever way round the data are.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct FeatureSums<T: Real>(pub Factor<T>);

impl<T: Real> Merge for FeatureSums<T> {
    fn merge(mut self, next: Self) -> Result<Self> {
        self.0.add(&next.0);
        Ok(self)
    }
}

impl Merge for Moments {
    fn merge(self, next: Self) -> Result<Self> {
        Ok(Moments::merge(self, &next))
    }
}

/// The values of consecutive samples, as rank × samples. A block decodes only its own.
#[derive(Clone)]
struct SampleValues<T>(DMatrix<T>);

impl<T: Real> Serialize for SampleValues<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = Bytes::new(bytemuck::cast_slice(self.0.as_slice()));
        (SampleRange::new(self.0.ncols()), self.0.nrows(), bytes).serialize(serializer)
    }
}

impl<'de, T: Real> Deserialize<'de> for SampleValues<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (SampleRange { samples, .. }, rank, bytes): (_, usize, &[u8]) =
            Deserialize::deserialize(deserializer)?;
        let stride = rank * size_of::<T>();
        let own = bytes.get(samples.start * stride..samples.end * stride);
        let own = own.ok_or_else(|| de::Error::invalid_length(bytes.len(), &"all samples"))?;
        Ok(Self(DMatrix::from_vec(rank, samples.len(), bytemuck::pod_collect_to_vec(own))))
    }
}

impl<T: Real> Factor<T> {
    /// Whether its values stay with the blocks of some data.
    pub fn has_blocks(&self) -> bool {
        self.variable.is_some()
    }

    /// Runs `task`, which reads no data, on each block of this factor, and merges the results. A
    /// factor in memory is one block. Pass the factor among the `arguments`.
    pub fn map_blocks<S, F: Task<(), S>>(&self, task: F, arguments: F::Arguments<'_>) -> F::Output {
        match &self.variable {
            Some(variable) => variable.call(task, arguments),
            None => task.call(None, arguments),
        }
    }

    /// These `items` in memory, as rank × items.
    pub fn select_items(&self, items: &[usize]) -> DMatrix<T> {
        let mut matrix = DMatrix::zeros(self.rank(), items.len());
        for (index, values) in
            self.map_blocks(read_items, (self, &SampleRange::new(self.len()), items))
        {
            matrix.column_mut(index).copy_from_slice(&values);
        }
        matrix
    }

    /// [`to_rows`](Self::to_rows) for a factor in blocks.
    pub(super) fn gather_rows(&self) -> DMatrix<T> {
        DMatrix::from_vec(self.rank(), self.len(), self.map_blocks(list_values, (self,)))
    }
}

impl<T: Real> Data<'_, T> {
    /// `coefficients` where the samples of these data are, so that a task can take both.
    pub fn distribute<U: Real>(&self, coefficients: Factor<U>) -> Factor<U> {
        if !self.has_blocks() || coefficients.has_blocks() {
            return coefficients;
        }
        let values = SampleValues(coefficients.to_rows());
        drop(coefficients);
        let data = if self.is_transposed() { self.transposed() } else { self.clone() };
        data.cast().map_blocks(receive_values, (&values,))
    }
}

fn receive_values<T: Real>(_: &Data<'_, T>, values: &SampleValues<T>) -> Factor<T> {
    Factor::from_rows(&values.0)
}

fn list_values<T: Real>(factor: &Factor<T>) -> Vec<T> {
    factor.to_rows().data.into()
}

fn read_items<T: Real>(
    factor: &Factor<T>,
    range: &SampleRange,
    items: &[usize],
) -> Vec<(usize, Vec<T>)> {
    let read = |item| (0..factor.rank()).map(|k| factor.get(item, k)).collect();
    range.locate(items).map(|(index, item)| (index, read(item))).collect()
}

pub(super) fn sum_components<T: Real>(factor: &Factor<T>) -> Sums {
    Sums(factor.sum_terms(factor, |value, _| value))
}

pub(super) fn copy_scaled<T: Real>(factor: &Factor<T>, scales: &[f64]) -> Factor<T> {
    let mut copy = factor.clone();
    copy.scale(scales);
    copy
}

/// `matrix` is a factor because that is serializable.
pub(super) fn multiply<T: Real>(factor: &Factor<T>, matrix: &Factor<f64>) -> Factor<T> {
    factor.mul_matrix(&matrix.to_columns())
}

pub(super) fn multiply_data<T: Real>(data: &Data<'_, T>, factor: &Factor<T>) -> Factor<T> {
    data.tr_mul(factor)
}

pub(crate) fn register_tasks<T: Real>(table: &mut TaskTable) {
    table
        .add(receive_values::<T>)
        .add(multiply_data::<T>)
        .add_without_data(list_values::<T>)
        .add_without_data(read_items::<T>)
        .add_without_data(sum_components::<T>)
        .add_without_data(copy_scaled::<T>)
        .add_without_data(multiply::<T>)
        .add_without_data(Factor::<T>::cast::<f32>)
        .add_without_data(Factor::<T>::cast::<f64>)
        .add_without_data(Moments::from_factor::<T>);
}
