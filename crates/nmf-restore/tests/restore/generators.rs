//! Seeded images of many kinds, with values from 0 to 1 unless stated.

use std::f64::consts::TAU;

use nmf_core::backend::SeededRng;
use rand::RngExt;

/// A square image, row by row.
pub(super) type Image = Vec<f64>;

/// Generates images of one size.
pub(super) struct ImageGenerator {
    pub side: usize,
    rng: SeededRng,
}

impl ImageGenerator {
    pub(super) fn new(side: usize, seed: u64) -> Self {
        Self { side, rng: nmf_core::backend::create_rng(seed, 0) }
    }

    pub(super) fn sample_uniform(&mut self) -> f64 {
        self.rng.random()
    }

    pub(super) fn sample_exponential(&mut self) -> f64 {
        -(1.0 - self.sample_uniform()).ln()
    }

    pub(super) fn sample_normal(&mut self) -> f64 {
        (2.0 * self.sample_exponential()).sqrt() * (TAU * self.sample_uniform()).cos()
    }

    pub(super) fn sample_poisson(&mut self, mean: f64) -> f64 {
        let (mut count, mut time) = (0.0, self.sample_exponential());
        while time < mean {
            (count, time) = (count + 1.0, time + self.sample_exponential());
        }
        count
    }

    /// Calls `value` with each pixel's row and column.
    pub(super) fn draw(&mut self, mut value: impl FnMut(&mut Self, usize, usize) -> f64) -> Image {
        let side = self.side;
        (0..side * side).map(|pixel| value(self, pixel / side, pixel % side)).collect()
    }

    /// Shading at many scales, an edge and slight grain. Every call has the same layout, so a stack
    /// of them is aligned.
    pub(super) fn draw_photograph(&mut self) -> Image {
        let gains: Vec<f64> = (0..12).map(|_| 0.5 + self.sample_uniform()).collect();
        self.draw(|this, row, column| {
            let (y, x) = (row as f64, column as f64);
            let waves = (1..).map(f64::from).zip(&gains).map(|(k, gain)| {
                gain * (0.07 * k * (x * (2.4 * k).cos() + y * (2.4 * k).sin()) + k * k).sin() / k
            });
            let edge = if x + 0.5 * y > 0.7 * this.side as f64 { 0.15 } else { -0.15 };
            (0.5 + edge + 0.13 * waves.sum::<f64>() + 0.01 * this.sample_normal()).clamp(0.0, 1.0)
        })
    }

    pub(super) fn map_photograph(&mut self, mut map: impl FnMut(&mut Self, f64) -> f64) -> Image {
        self.draw_photograph().into_iter().map(|value| map(self, value)).collect()
    }

    /// Black 5×7 glyphs on white, each of whose dots is `scale` pixels wide.
    pub(super) fn draw_text(&mut self, scale: usize) -> Image {
        // Rows of i, e, x, s, a colon, a period and a space, in five bits each.
        const GLYPHS: [[u8; 7]; 7] = [
            [4, 0, 12, 4, 4, 4, 14],
            [0, 0, 14, 17, 31, 16, 14],
            [0, 0, 17, 10, 4, 10, 17],
            [0, 0, 15, 16, 14, 1, 30],
            [0, 0, 4, 0, 0, 4, 0],
            [0, 0, 0, 0, 0, 0, 4],
            [0; 7],
        ];
        let side = self.side;
        let text: Vec<usize> = (0..side * side).map(|_| self.rng.random_range(0..7)).collect();
        self.draw(|_, row, column| {
            let (y, x) = (row / scale, column / scale);
            let bits = GLYPHS[text[y / 9 * side + x / 6]].get(y % 9).copied().unwrap_or(0);
            f64::from(bits & (32 >> (x % 6)) == 0)
        })
    }

    /// The same with a `fraction` of the glyphs.
    pub(super) fn draw_sparse_text(&mut self, fraction: f64) -> Image {
        let (text, draws) = (self.draw_text(1), self.draw(|this, _, _| this.sample_uniform()));
        self.draw(|this, y, x| {
            let is_drawn = draws[y / 9 * this.side + x / 6] < fraction;
            if is_drawn { text[y * this.side + x] } else { 1.0 }
        })
    }

    /// A photograph reduced to `level_count` levels by Floyd–Steinberg error diffusion.
    pub(super) fn draw_error_diffusion(&mut self, level_count: u32) -> Image {
        let (mut image, side) = (self.draw_photograph(), self.side);
        for pixel in 0..image.len() {
            let level = quantize(image[pixel], level_count);
            let error = std::mem::replace(&mut image[pixel], level) - level;
            for (offset, weight) in [(1, 7.0), (side - 1, 3.0), (side, 5.0), (side + 1, 1.0)] {
                if let Some(next) = image.get_mut(pixel + offset) {
                    *next += error * weight / 16.0;
                }
            }
        }
        image
    }

    /// A photograph compared with a `threshold` at each row and column.
    pub(super) fn draw_halftone(&mut self, threshold: impl Fn(usize, usize) -> f64) -> Image {
        let photograph = self.draw_photograph();
        self.draw(|this, y, x| f64::from(photograph[y * this.side + x] > threshold(y, x)))
    }

    /// Axes, a gray grid and one-pixel markers on white.
    pub(super) fn draw_scatter_plot(&mut self, density: impl Fn(f64, f64) -> f64) -> Image {
        let (side, margin) = (self.side, self.side / 8);
        self.draw(|this, row, column| {
            let distance = row.min(column).min(side - 1 - row.max(column));
            let rate = density(row as f64 / side as f64, column as f64 / side as f64);
            if distance == margin || (distance > margin && this.sample_uniform() < rate) {
                0.0
            } else if distance > margin && (row % 16 == 0 || column % 16 == 0) {
                0.8
            } else {
                1.0
            }
        })
    }

    /// Straight lines of `ink` at random angles over `image`.
    pub(super) fn add_lines(&mut self, mut image: Image, ink: f64, dot_spacing: usize) -> Image {
        let side = self.side as f64;
        for _ in 0..self.side / 8 {
            let [y, x, angle] = [side, side, TAU].map(|limit| limit * self.sample_uniform());
            for step in (0..self.side).step_by(dot_spacing).map(|step| step as f64) {
                let [row, column] = [y + step * angle.sin(), x + step * angle.cos()]
                    .map(|position| position.rem_euclid(side) as usize);
                image[row * self.side + column] = ink;
            }
        }
        image
    }

    /// Square cells, each of one `value`.
    pub(super) fn draw_cells(&mut self, width: usize, value: impl Fn(&mut Self) -> f64) -> Image {
        let cells = self.draw(|this, _, _| value(this));
        self.draw(|this, row, column| cells[row / width * this.side + column / width])
    }

    /// One-pixel stars at `density`, added to `sky`.
    pub(super) fn add_stars(
        &mut self,
        sky: Image,
        density: f64,
        flux: impl Fn(&mut Self) -> f64,
    ) -> Image {
        let add = |level| level + if self.sample_uniform() < density { flux(self) } else { 0.0 };
        sky.into_iter().map(add).collect()
    }

    /// A 3×3 binomial blur.
    pub(super) fn blur(&mut self, image: &Image) -> Image {
        let side = self.side;
        let get_taps =
            |index: usize| [index.saturating_sub(1), index, index, (index + 1).min(side - 1)];
        self.draw(|_, row, column| {
            let taps = get_taps(row).map(|y| get_taps(column).map(|x| image[y * side + x]));
            taps.as_flattened().iter().sum::<f64>() / 16.0
        })
    }
}

/// The nearest of `level_count` levels from 0 to 1.
pub(super) fn quantize(value: f64, level_count: u32) -> f64 {
    let steps = f64::from(level_count - 1);
    (value.clamp(0.0, 1.0) * steps).round() / steps
}
