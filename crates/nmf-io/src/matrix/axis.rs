//! The metadata of a matrix's samples or features.

use crate::array::Order;

/// The rows or the columns of a [`LabelledMatrix`](crate::LabelledMatrix).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    /// A name for each position, exactly as the file has it.
    pub labels: Option<Vec<String>>,
    /// The image layout, if the positions are pixels.
    pub grid: Option<Grid>,
    /// Whether an absent label means a count of zero, as for a word in no document.
    pub absent_is_zero: bool,
}

impl Axis {
    /// The labels as numbers, such as wavelengths, if every one is a number.
    pub fn coordinates(&self) -> Option<Vec<f64>> {
        let parse_number =
            |label: &String| label.parse().ok().filter(|value: &f64| value.is_finite());
        self.labels.as_ref()?.iter().map(parse_number).collect()
    }
}

/// How the positions along an [`Axis`] are arranged as an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// Consecutive positions that belong to one pixel: 3 for color, otherwise 1.
    pub channels: usize,
    /// Whether pixels run along rows, or down columns as in MATLAB.
    pub order: Order,
}

impl Grid {
    /// The position of a pixel's first channel.
    pub fn position(&self, row: usize, column: usize) -> usize {
        self.channels
            * match self.order {
                Order::RowMajor => row * self.width + column,
                Order::ColumnMajor => column * self.height + row,
            }
    }

    /// The row and column of the pixel at a position.
    pub fn pixel(&self, position: usize) -> (usize, usize) {
        let pixel = position / self.channels;
        match self.order {
            Order::RowMajor => (pixel / self.width, pixel % self.width),
            Order::ColumnMajor => (pixel % self.height, pixel / self.height),
        }
    }

    /// Every position, in row-major order: row by row, pixel by pixel, channel by channel.
    pub fn positions(self) -> impl Iterator<Item = usize> {
        (0..self.height * self.width).flat_map(move |pixel| {
            let first = self.position(pixel / self.width, pixel % self.width);
            first..first + self.channels
        })
    }
}
