//! Validation of the generators' settings.

use nmf_core::{Error, Result};

pub(crate) fn check_fraction(name: &'static str, value: f64) -> Result<()> {
    Error::check_parameter((0.0..=1.0).contains(&value), name, value, "from 0 to 1")
}
