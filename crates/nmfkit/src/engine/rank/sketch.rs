//! The least-squares fits of one fold, on a sketch that all ranks share.
//!
//! The sketch is the projection of the data on their truncated SVD for the highest rank. Many
//! samples are also reduced to a coreset, by leverage score sampling (Drineas, Mahoney and
//! Muthukrishnan 2006), which keeps the samples of a rare component. No fit reads the whole data.

use nmf_core::solvers::svd::{Accuracy, TruncatedSvd};
use nmf_core::{Data, Driver, Error, Factor, Observer, Problem, Real, Result, Stop, Stopping};

use crate::engine::builder::Nmf;
use crate::engine::fit::Run;
use crate::engine::loss::Family;
use crate::engine::model::Model;
use crate::engine::objective::Objective;
use crate::engine::solve::{allows_sketch, fit_sketch, uses_sketch};

/// The directions of the subspace beyond the highest rank.
const OVERSAMPLING: usize = 8;
/// A fit cannot recover what the subspace lacks. These amplify a component whose singular value is
/// 20% above the noise by a factor of nine.
const POWER_ITERATIONS: usize = 6;
/// The samples of a coreset for each direction of the subspace.
const SAMPLES_PER_DIRECTION: usize = 64;
/// Sampling raises the held-out loss by about directions/(features·samples) of it for each
/// component. A coreset has enough samples to keep that below this fraction.
const MAX_SAMPLING_LOSS: f64 = 2.5e-4;

pub(super) struct SharedSketch<T: Real> {
    /// Some of the samples, scaled so that their loss estimates that of all.
    coreset: Option<Data<'static, T>>,
    /// That of the coreset if there is one, at the scale of its [`Problem`].
    subspace: TruncatedSvd<T>,
}

impl<T: Real> SharedSketch<T> {
    /// The sketch for every rank up to that of `nmf`, unless it would save little time.
    pub(super) fn new(nmf: &Nmf, data: &Data<'_, T>) -> Result<Option<Self>> {
        let settings = &nmf.settings;
        if settings.loss.family() != Family::LeastSquares || settings.restarts > 1 {
            return Ok(None);
        }
        let problem = nmf.prepare_input(data)?.problem;
        let width = (settings.rank + OVERSAMPLING).min(data.features());
        let min_size = width as f64 / (data.features() as f64 * MAX_SAMPLING_LOSS);
        // HALS on a sketch needs orthonormal vectors over the shorter side, which a coreset lacks
        // over its samples.
        let size = (SAMPLES_PER_DIRECTION * width).max(min_size as usize).max(2 * data.features());
        let has_many_samples = 2 * size <= data.samples();
        if !(uses_sketch(settings, &problem)?
            || has_many_samples && allows_sketch(settings, &problem)?)
        {
            return Ok(None);
        }
        let accuracy = Accuracy::Iterations(POWER_ITERATIONS);
        let subspace = TruncatedSvd::from_data(problem.data(), width, accuracy, settings.seed)?;
        let (indices, scales) = select_coreset(&subspace.right, size);
        if !has_many_samples || indices.len() < data.features() {
            return Ok(Some(Self { coreset: None, subspace }));
        }
        let mut samples = problem.data().columns(&indices);
        for (mut sample, &scale) in samples.column_iter_mut().zip(&scales) {
            sample *= T::from_f64_lossy(scale);
        }
        let coreset = Data::from(samples);
        let TruncatedSvd { left, mut values, right } = subspace;
        let right = Factor::from_fn(indices.len(), right.rank(), |j, k| {
            T::from_f64_lossy(scales[j]) * right.get(indices[j], k)
        });
        let data_scale = Problem::new(&coreset, settings.rank)?.data_scale();
        values.iter_mut().for_each(|value| *value /= data_scale);
        Ok(Some(Self { coreset: Some(coreset), subspace: TruncatedSvd { left, values, right } }))
    }

    /// [`Nmf::fit_model`], for the `data` of this sketch.
    pub(super) fn fit_model(
        &self,
        nmf: &Nmf,
        data: &Data<'_, T>,
        observer: Observer<'_>,
    ) -> Result<Model> {
        let settings = &nmf.settings;
        let input = nmf.prepare_input(self.coreset.as_ref().unwrap_or(data))?;
        let stopping = Stopping { tol: settings.tol, max_iter: settings.max_iter };
        let mut driver = Driver::new(stopping).observed_by(observer);
        let factors = fit_sketch(
            &input.problem,
            self.subspace.clone(),
            settings.seed,
            stopping,
            &mut driver,
        )?;
        let (objective, trace) = (Objective::LeastSquares, Vec::new());
        match driver.stop() {
            Stop::Interrupted => Err(Error::Interrupted),
            stop => nmf.build_model(&input, &Run { factors, objective, prior: None, trace, stop }),
        }
    }
}

/// Up to about `size` samples, and 1/√p for the probability p of each. Half of p is proportional to
/// the sample's leverage in the orthonormal `vectors`, and half is uniform.
fn select_coreset<T: Real>(vectors: &Factor<T>, size: usize) -> (Vec<usize>, Vec<f64>) {
    let (sample_count, width) = (vectors.len(), vectors.rank());
    // Systematic sampling: a sample is selected where the sum of the probabilities passes an integer.
    let mut sum = 0.0;
    let select = |sample: usize| {
        let leverage: f64 = (0..width).map(|k| vectors.get(sample, k).to_f64().powi(2)).sum();
        let fraction = 0.5 * (leverage / width as f64 + 1.0 / sample_count as f64);
        let probability = (size as f64 * fraction).min(1.0);
        sum += probability;
        (sum >= 1.0).then(|| {
            sum -= 1.0;
            (sample, probability.sqrt().recip())
        })
    };
    (0..sample_count).filter_map(select).unzip()
}
