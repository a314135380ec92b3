//! The samples as the methods see them: pⱼ = sⱼãⱼ − μ, for optional scales s and a center μ.
//!
//! Neither is ever applied to the data themselves, so sparse data stay sparse.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use nmf_core::backend::{
    LANES, Lanes, Pass, Projector, Rows, TileReader, build_lanes, cross, panel_range, vectorize,
};
use nmf_core::data::Source;
use nmf_core::solvers::svd::LinearOperator;
use nmf_core::{Data, Error, Factor, Real, Result};

/// Enough samples to estimate the data's order of magnitude.
const SCALE_SAMPLE_COUNT: usize = 4;
const STAGE: &str = "picking anchors";

/// Writes a panel's products with the first directions, one for each row, and optionally the squared
/// norms of its uncentered points.
pub(crate) type ProjectPanel<'p, T> =
    dyn FnMut(usize, &mut [Lanes<T>], Option<&mut Lanes<f64>>) + 'p;

#[derive(Clone)]
struct Center {
    mean: DVector<f64>,
    /// Empty samples stay at the origin, where no method picks them.
    is_nonempty: Vec<bool>,
}

#[derive(Clone)]
pub(crate) struct Points<'a, T: Real> {
    /// Scaled by `scale`, so that squares neither overflow nor vanish.
    data: Data<'a, T>,
    /// The storage of `data` if that is a factor, whose panels are multiplied in place.
    factor: Option<&'a Factor<T>>,
    pub(crate) scale: f64,
    /// The machine epsilon of the input. Smaller relative differences are rounding error.
    pub(crate) precision: f64,
    sample_scales: Option<Vec<f64>>,
    center: Option<Center>,
}

/// About `count` indices spread evenly over `0..total`.
pub(crate) fn select_even_indices(count: usize, total: usize) -> Vec<usize> {
    let count = count.min(total);
    (0..count).map(|i| (2 * i + 1) * total / (2 * count)).collect()
}

impl<'a, T: Real> Points<'a, T> {
    /// Reads only a few samples. NaN and infinity are detected in the first pass.
    pub(crate) fn new(data: &Data<'a, T>, precision: f64) -> Result<Self> {
        Error::check_non_empty(data.shape())?;
        data.require_in_memory(STAGE)?;
        if data.has_weights() || (data.is_sparse() && !data.has_implicit_zeros()) {
            return Err(Error::Unsupported { method: STAGE, input: "weights or unknown entries" });
        }
        let mut max_abs = data
            .cast::<f64>()
            .columns(&select_even_indices(SCALE_SAMPLE_COUNT, data.samples()))
            .amax();
        if !max_abs.is_normal() {
            max_abs = data.require_complete(STAGE)?.max_abs;
        }
        // A power of two changes no digit. It must itself fit the working precision.
        let max_exponent =
            if size_of::<T>() == size_of::<f32>() { f32::MAX_EXP } else { f64::MAX_EXP } - 2;
        let scale = if max_abs > 0.0 {
            2f64.powi((-max_abs.log2() as i32).clamp(-max_exponent, max_exponent))
        } else {
            1.0
        };
        let data = data.scaled(scale);
        Ok(Self { data, factor: None, scale, precision, sample_scales: None, center: None })
    }

    /// Each sample scaled to unit 1-norm.
    pub(crate) fn into_normalized(self) -> Result<Self> {
        self.data.require_complete(STAGE)?;
        let data = self.data.cast::<f64>();
        let mut sums = Factor::<f64>::zeros(self.len(), 1);
        let scratch = || (TileReader::new(&data), Vec::new());
        sums.for_panels(data.build_pass(1), scratch, |(reader, magnitudes), panel, out| {
            reader.visit(panel, |tile| {
                magnitudes.clear();
                magnitudes.extend(tile.values.iter().map(|value| value.abs()));
                tile.add_by_sample(magnitudes, &mut out[0]);
            });
        });
        let invert = |&sum: &f64| if sum.is_normal() { 1.0 / sum } else { 0.0 };
        let sample_scales = sums.rows().as_flattened().iter().map(invert).collect();
        Ok(Self { sample_scales: Some(sample_scales), ..self })
    }

    /// The points minus their mean.
    pub(crate) fn into_centered(self) -> Result<Self> {
        let mut is_nonempty = vec![true; self.len()];
        let empty = self.data.require_complete(STAGE)?.empty_samples;
        empty.iter().for_each(|&j| is_nonempty[j] = false);
        let weight = T::from_f64_lossy(1.0 / (self.len() - empty.len()).max(1) as f64);
        let mean = self
            .mul(Factor::from_fn(self.len(), 1, |_, _| weight))
            .cast::<f64>()
            .to_columns()
            .column(0)
            .into();
        Ok(Self { center: Some(Center { mean, is_nonempty }), ..self })
    }

    pub(crate) fn dimension(&self) -> usize {
        self.data.features()
    }

    pub(crate) fn len(&self) -> usize {
        self.data.samples()
    }

    /// Whether the points are the items of a factor, which is no larger than a sketch would be.
    pub(crate) fn is_factor(&self) -> bool {
        self.factor.is_some()
    }

    /// False for a sample that centering has left at the origin.
    pub(crate) fn is_nonempty(&self, sample: usize) -> bool {
        self.center.as_ref().is_none_or(|center| center.is_nonempty[sample])
    }

    /// What centering subtracted.
    pub(crate) fn mean(&self) -> Option<&DVector<f64>> {
        self.center.as_ref().map(|center| &center.mean)
    }

    /// The factor from a sample, in the data's units, to its point.
    pub(crate) fn get_sample_scale(&self, sample: usize) -> f64 {
        self.scale * self.sample_scales.as_ref().map_or(1.0, |scales| scales[sample])
    }

    /// The norm of what centering subtracted, whose rounding is still in the points.
    pub(crate) fn compute_mean_norm(&self) -> f64 {
        self.center.as_ref().map_or(0.0, |center| center.mean.norm() * (self.len() as f64).sqrt())
    }

    /// Fails unless a `sum` of squares of the data is finite.
    pub(crate) fn check_finite(&self, sum: f64) -> Result<()> {
        let checked = Error::check_finite("a sum of squares of the data", sum);
        checked.map(drop).map_err(|error| self.explain_failure(error))
    }

    /// Traces a numerical failure to an entry that is NaN or infinite, or else to overflow.
    pub(crate) fn explain_failure(&self, error: Error) -> Error {
        let Error::Numerical { quantity, value, .. } = error else { return error };
        match self.data.require_complete(STAGE) {
            Ok(statistics) => {
                let max_abs = statistics.max_abs / self.scale;
                let cause = format!("the entry {max_abs:e} is over 1e150 times the others");
                Error::Numerical { quantity, value, cause: Some(cause) }
            }
            Err(error) => error,
        }
    }

    /// Some of the points, exactly.
    pub(crate) fn columns(&self, samples: &[usize]) -> DMatrix<f64> {
        let mut columns = self.data.cast::<f64>().columns(samples);
        for (mut column, &j) in columns.column_iter_mut().zip(samples) {
            if let Some(sample_scales) = &self.sample_scales {
                column *= sample_scales[j];
            }
            if let Some(center) = self.center.as_ref().filter(|center| center.is_nonempty[j]) {
                column -= &center.mean;
            }
        }
        columns
    }

    pub(crate) fn column(&self, sample: usize) -> DVector<f64> {
        DVector::from_vec(self.columns(&[sample]).data.into())
    }

    /// Each point's inner products with the columns of `directions`, in one pass.
    pub(crate) fn project(&self, directions: &DMatrix<f64>) -> Factor<T> {
        self.tr_mul(&Factor::from_columns(directions))
    }

    /// The same pass, which also writes the squared norms of uncentered points to `norms`, if it
    /// has a row for each panel.
    pub(crate) fn project_with_norms(
        &self,
        directions: &Factor<T>,
        norms: &mut [Lanes<f64>],
    ) -> Factor<T> {
        let count = directions.rank();
        let pass = self.data.build_pass(count + 1);
        let mut products = Factor::zeros(self.len(), count);
        let parts = pass.split(products.rows_mut(), count).zip(pass.split(norms, 1));
        self.project_panels(directions, pass, parts, |panels, (products, norms), project| {
            for (offset, panel) in panels.enumerate() {
                project(panel, &mut products[offset * count..][..count], norms.get_mut(offset));
            }
        });
        products
    }

    /// As [`Pass::map_with`], with a function that projects a panel on `directions`.
    pub(crate) fn project_panels<P: Send>(
        &self,
        directions: &Factor<T>,
        pass: Pass,
        parts: impl Iterator<Item = P>,
        work: impl Fn(Range<usize>, P, &mut ProjectPanel<'_, T>) + Sync,
    ) {
        let mut buffer = Rows::default();
        let projector = Projector::new(&self.data, directions, &mut buffer);
        let shifts = self.mean().map(|mean| directions.cast::<f64>().to_columns().tr_mul(mean));
        pass.map_with(parts, |panels, part| {
            let mut project = projector.create_worker();
            work(panels, part, &mut |panel, products, mut norms| {
                match self.factor {
                    Some(factor) => {
                        let norms = norms.as_deref_mut();
                        project_rows(factor.panel(panel), self.scale, directions, products, norms);
                    }
                    None => project(panel, products, norms.as_deref_mut()),
                }
                self.scale_and_center(panel, shifts.as_ref(), products, norms);
            });
        });
    }

    /// Turns a panel's products with samples into those with points. `shifts` has the products of
    /// the center.
    fn scale_and_center(
        &self,
        panel: usize,
        shifts: Option<&DVector<f64>>,
        products: &mut [Lanes<T>],
        norms: Option<&mut Lanes<f64>>,
    ) {
        let samples = panel_range(panel, self.len());
        if let Some(scales) = self.sample_scales.as_ref().map(|all| &all[samples.clone()]) {
            for row in &mut *products {
                let pairs = row.iter_mut().zip(scales);
                pairs.for_each(|(x, scale)| *x = T::from_f64_lossy(x.to_f64() * scale));
            }
            if let Some(norms) = norms {
                norms.iter_mut().zip(scales).for_each(|(norm, scale)| *norm *= scale * scale);
            }
        }
        if let Some((center, shifts)) = self.center.as_ref().zip(shifts) {
            for (row, &shift) in products.iter_mut().zip(shifts) {
                for (x, &is_nonempty) in row.iter_mut().zip(&center.is_nonempty[samples.clone()]) {
                    *x -= if is_nonempty { T::from_f64_lossy(shift) } else { T::ZERO };
                }
            }
        }
    }
}

/// [`ProjectPanel`] for `scale` times a panel that has a row for each feature.
fn project_rows<T: Real>(
    rows: &[Lanes<T>],
    scale: f64,
    directions: &Factor<T>,
    products: &mut [Lanes<T>],
    norms: Option<&mut Lanes<f64>>,
) {
    products.fill([T::ZERO; LANES]);
    for (block, tile) in rows.chunks(LANES).enumerate() {
        cross(directions.panel(block), tile, products);
    }
    vectorize(
        #[inline(always)]
        || {
            for row in products {
                *row = build_lanes(|lane| row[lane] * T::from_f64_lossy(scale));
            }
            if let Some(norms) = norms {
                *norms = rows.iter().fold([0.0; LANES], |sums, row| {
                    build_lanes(|lane| sums[lane] + (scale * row[lane].to_f64()).powi(2))
                });
            }
        },
    );
}

impl<T: Real> LinearOperator<T> for Points<'_, T> {
    fn data(&self) -> &Data<'_, T> {
        &self.data
    }

    fn is_stored_dense(&self) -> bool {
        self.sample_scales.is_none() && self.center.is_none() && !self.data.is_sparse()
    }

    fn tr_mul(&self, directions: &Factor<T>) -> Factor<T> {
        self.project_with_norms(directions, &mut [])
    }

    /// `weights` must be zero at empty samples.
    fn mul(&self, mut weights: Factor<T>) -> Factor<T> {
        let shift = self.center.as_ref().map(|center| (&center.mean, weights.sums()));
        if let Some(sample_scales) = &self.sample_scales {
            weights.update(|j, _, weight| T::from_f64_lossy(weight.to_f64() * sample_scales[j]));
        }
        let mut product = self.data.mul(&weights);
        if let Some((mean, sums)) = shift {
            product.update(|i, k, value| value - T::from_f64_lossy(mean[i] * sums[k]));
        }
        product
    }

    fn copy_columns(&self, indices: &[usize]) -> DMatrix<T> {
        match self.is_stored_dense() {
            true => self.data.columns(indices),
            false => self.columns(indices).map(T::from_f64_lossy),
        }
    }
}

impl<'a> Points<'a, f64> {
    /// The items of a factor, such as reduced samples.
    pub(crate) fn from_factor(factor: &'a Factor<f64>) -> Result<Self> {
        let points = Self::new(&Data::from_source(FactorSource(factor)), f64::EPSILON)?;
        Ok(Self { factor: Some(factor), ..points })
    }
}

struct FactorSource<'a>(&'a Factor<f64>);

impl Source for FactorSource<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.0.rank(), self.0.len())
    }

    fn read(&self, features: Range<usize>, samples: Range<usize>, out: &mut [Lanes<f64>]) {
        if samples.start.is_multiple_of(LANES) {
            return out.copy_from_slice(&self.0.panel(samples.start / LANES)[features]);
        }
        for (k, row) in features.zip(out) {
            samples.clone().zip(row).for_each(|(j, out)| *out = self.0.get(j, k));
        }
    }
}
