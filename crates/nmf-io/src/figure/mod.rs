//! Figures: line charts as SVG, and heat maps and labeled image grids as PNG.
//!
//! All are drawn in memory and need no system font, so a report can embed them or save them.

mod axis;
mod chart;
mod error;
mod heat_map;
mod image_grid;

pub use chart::{LineChart, Series, get_series_color};
pub use error::FigureError;
pub use heat_map::draw_heat_map;
pub use image_grid::{ImageGrid, Levels};
