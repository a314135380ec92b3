//! Dense arrays of any number of axes, in the memory order of their file.

use nalgebra::DMatrix;
use nmf_core::data::Element;

use crate::error::{ErrorKind, Result};
use crate::values::{Values, with_dtype};

/// Which axis is contiguous in memory or, in a sparse matrix, which is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest, as in C and NumPy; for a sparse matrix, CSR.
    RowMajor,
    /// The first index varies fastest, as in Fortran, MATLAB and nalgebra; for a sparse matrix, CSC.
    ColumnMajor,
}

impl Order {
    /// Converts between [row, column] and [major, minor].
    pub(crate) fn orient<T>(self, [first, second]: [T; 2]) -> [T; 2] {
        match self {
            Self::RowMajor => [first, second],
            Self::ColumnMajor => [second, first],
        }
    }

    pub(crate) fn reversed(self) -> Self {
        match self {
            Self::RowMajor => Self::ColumnMajor,
            Self::ColumnMajor => Self::RowMajor,
        }
    }
}

/// A dense array, in the shape, order and number type of its file.
#[derive(Clone, Debug)]
pub struct Array {
    shape: Vec<usize>,
    order: Order,
    values: Values,
}

impl Array {
    /// Fails unless `values` has the number of elements that `shape` implies.
    pub fn new(
        shape: &[usize],
        order: Order,
        values: impl Into<Values>,
    ) -> Result<Self, ErrorKind> {
        let values = values.into();
        check_element_count(shape, values.len())?;
        Ok(Self { shape: shape.to_vec(), order, values })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The order of [`values`](Self::values).
    pub fn order(&self) -> Order {
        self.order
    }

    /// The numbers, as stored.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The numbers, as stored.
    pub fn into_values(self) -> Values {
        self.values
    }

    /// The same numbers with the axes reversed. Nothing is copied.
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.order = self.order.reversed();
        self
    }

    pub(crate) fn into_row_major(self) -> Self {
        if self.order == Order::RowMajor {
            return self;
        }
        let values =
            with_dtype!(self.values.dtype(), E => self.to_vec::<E>(Order::RowMajor).into());
        Self { order: Order::RowMajor, values, ..self }
    }

    /// The row stride and the column stride of an array with two axes.
    pub(crate) fn strides(&self) -> [usize; 2] {
        match self.order {
            Order::RowMajor => [self.shape[1], 1],
            Order::ColumnMajor => [1, self.shape[0]],
        }
    }

    /// A copy of the numbers in the given order, converted to `E`.
    pub fn to_vec<E: Element>(&self, order: Order) -> Vec<E> {
        if order == self.order || self.values.is_empty() {
            return self.values.to_vec();
        }
        let mut row_major_shape = self.shape.clone();
        if self.order == Order::ColumnMajor {
            row_major_shape.reverse();
        }
        with_dtype!(self.values.dtype(), Stored => {
            let stored = self.values.cast_slice::<Stored>();
            iterate_column_major(&row_major_shape).map(|index| E::from_f64_lossy(stored[index].to_f64())).collect()
        })
    }

    /// A copy as a matrix with the file's rows: the first axis by all the others, column-major.
    pub fn to_matrix<E: Element>(&self) -> DMatrix<E> {
        let rows = self.shape.first().copied().unwrap_or(1);
        let columns = self.values.len().checked_div(rows).unwrap_or(0);
        DMatrix::from_vec(rows, columns, self.to_vec(Order::ColumnMajor))
    }
}

/// The offsets into a non-empty row-major array, with the first index varying fastest.
fn iterate_column_major(shape: &[usize]) -> impl Iterator<Item = usize> {
    let count: usize = shape.iter().product();
    let strides: Vec<usize> = (0..shape.len()).map(|k| shape[k + 1..].iter().product()).collect();
    let mut index = vec![0; shape.len()];
    let mut next = 0;
    (0..count).map(move |_| {
        let offset = next;
        for ((position, length), stride) in index.iter_mut().zip(shape).zip(&strides) {
            *position += 1;
            next += stride;
            if *position < *length {
                break;
            }
            *position = 0;
            next -= stride * length;
        }
        offset
    })
}

/// The number of entries in a shape that a header declares, without overflow.
pub(crate) fn count_elements(shape: &[usize]) -> u128 {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length as u128))
}

pub(crate) fn check_element_count(shape: &[usize], count: usize) -> Result<(), ErrorKind> {
    let expected = count_elements(shape);
    if expected == count as u128 {
        return Ok(());
    }
    let shape = format_shape(shape);
    Err(ErrorKind::Mismatch(format!("an array of {shape} needs {expected} values, not {count}")))
}

/// A shape, such as `400 × 1024`.
pub(crate) fn format_shape(shape: &[usize]) -> String {
    match shape {
        [] => "1".to_owned(),
        _ => shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × "),
    }
}
