//! The relative error of given factors.

use nalgebra::DMatrix;

use crate::data::Data;
use crate::error::{Error, Result};
use crate::factors::{Factor, Factors};
use crate::kernels::Real;
use crate::losses::compute_squared_loss;
use crate::parallel::monitor::catch_cancellation;

/// ‖X − WH‖/‖X‖, weighted and over the observed entries, for `components` W and `coefficients` H of
/// any sign. It is zero for data that are all zero.
pub fn relative_error<'a, T: Real>(
    data: impl Into<Data<'a, T>>,
    components: &DMatrix<T>,
    coefficients: &DMatrix<T>,
) -> Result<f64> {
    let data = data.into();
    Error::check_shape("the factors", data.shape(), (components.nrows(), coefficients.ncols()))?;
    Error::check_length("coefficients of a sample", components.ncols(), coefficients.nrows())?;
    let components = Factor::from_columns(components);
    let coefficients = catch_cancellation(|| data.distribute(Factor::from_rows(coefficients)))?;
    compute_relative_error(&data, &Factors { components, coefficients })
}

/// [`relative_error`] for factors of the data's shape.
pub fn compute_relative_error<T: Real>(data: &Data<'_, T>, factors: &Factors<T>) -> Result<f64> {
    let statistics = data.compute_statistics()?;
    if statistics.norm == 0.0 {
        return Ok(0.0);
    }
    // At unit scale the squares neither overflow nor vanish.
    let (mut components, scale) = (factors.components.clone(), statistics.mean_abs_nonzero.recip());
    components.scale(&vec![scale; components.rank()]);
    let half_squares =
        compute_squared_loss(&data.scaled(scale), &components, &factors.coefficients)?;
    Ok((2.0 * half_squares).sqrt() * statistics.mean_abs_nonzero / statistics.norm)
}
