//! A sample of each image's values with their 5 × 5 windows, in row segments that vectorize.

use crate::sampling::sample_stratified;
use crate::stack::StackShape;

/// Samples of the whole stack: a rate of 0.1% gives 32 events.
const STACK_SAMPLE_COUNT: usize = 1 << 15;
/// The minimum for one image, which measures a rate of 20% to a tenth of itself.
const IMAGE_SAMPLE_COUNT: usize = 512;

pub(super) const SEGMENT_LENGTH: usize = 16;
pub(super) type Lanes = [f32; SEGMENT_LENGTH];

/// Consecutive values of one row.
pub(super) struct Segment {
    /// The index of the first value in its image.
    pub start: usize,
    pub channel: u8,
    /// The values, with two more on every side. Positions outside the image hold NaN.
    pub window: [[f32; SEGMENT_LENGTH + 4]; 5],
    /// The position of the first value, and the distance to the next, as fractions of the image.
    y: f32,
    x: f32,
    step: f32,
}

impl Segment {
    /// The pixel at one position of each value's window. The value itself is at (2, 2).
    #[inline(always)]
    pub(super) fn get_lanes(&self, row: usize, column: usize) -> Lanes {
        std::array::from_fn(|lane| self.window[row][column + lane])
    }

    /// Two classes of each value's position: its cell in a 4 × 4 grid, and its distance from the
    /// center.
    #[inline(always)]
    pub(super) fn classify_positions(&self) -> [[u8; 2]; SEGMENT_LENGTH] {
        let mut classes = [[0; 2]; SEGMENT_LENGTH];
        for (lane, classes) in classes.iter_mut().enumerate() {
            let (y, x) = (self.y, (self.x + lane as f32 * self.step).min(1.0));
            let from_center = (x - 0.5).abs().max((y - 0.5).abs());
            *classes = [(4.0 * y) as u8 * 4 + (4.0 * x) as u8, (32.0 * from_center) as u8];
        }
        classes
    }
}

/// A stratified sample of the segments of one `image` of the stack.
pub(super) fn sample_segments(shape: StackShape, image: &[f32]) -> impl Iterator<Item = Segment> {
    let StackShape { height, width, channels, .. } = shape;
    let per_row = width.div_ceil(SEGMENT_LENGTH);
    let segment_count = (count_samples(shape) * per_row).div_ceil(width);
    sample_stratified(channels * height * per_row, segment_count).map(move |index| {
        let (stacked_row, left) = (index / per_row, index % per_row * SEGMENT_LENGTH);
        let (channel, row) = ((stacked_row / height) as u8, stacked_row % height);
        let columns = left.saturating_sub(2)..width.min(left + SEGMENT_LENGTH + 2);
        let mut window = [[f32::NAN; SEGMENT_LENGTH + 4]; 5];
        for offset in (0..5).filter(|offset| (2..height + 2).contains(&(row + offset))) {
            let source = &image[(stacked_row + offset - 2) * width..][columns.clone()];
            window[offset][columns.start + 2 - left..][..source.len()].copy_from_slice(source);
        }
        let step = 1.0 / width as f32;
        let (y, x) = ((row as f32 + 0.5) / height as f32, (left as f32 + 0.5) * step);
        Segment { start: stacked_row * width + left, channel, window, y, x, step }
    })
}

/// The approximate number of values that are sampled from each image.
pub(crate) fn count_samples(shape: StackShape) -> usize {
    IMAGE_SAMPLE_COUNT.max(STACK_SAMPLE_COUNT / shape.count).min(shape.features())
}

pub(super) fn is_midtone(value: f32) -> bool {
    (value > 0.0) & (value < 1.0)
}
