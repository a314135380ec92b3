//! The pixel format of an image.

/// The size, color and depth of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Rows of pixels.
    pub height: usize,
    /// Pixels in a row.
    pub width: usize,
    /// 1 for gray, 3 for color. Alpha is not counted.
    pub channels: usize,
    /// The value of white, such as 255 or 65535. Signed, float and scaled pixels have none.
    pub white: Option<u16>,
}

impl Layout {
    /// The number of values in one image.
    pub fn value_count(&self) -> usize {
        self.height * self.width * self.channels
    }
}
