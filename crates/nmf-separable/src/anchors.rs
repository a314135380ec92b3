//! One entry point for every method.

use nalgebra::DMatrix;
use nmf_core::backend::check_memory;
use nmf_core::parallel::run_in_thread_pool;
use nmf_core::{Data, Error, Real, Result};
use serde::{Deserialize, Serialize};

use crate::memory::Shape;
use crate::points::Points;
use crate::{Method, min_volume, precondition, reduce, robust, smoothed, snpa, spa, vca};

/// The settings of a search for anchors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnchorSearch {
    pub(crate) rank: usize,
    pub(crate) method: Method,
    pub(crate) normalize: bool,
    seed: u64,
    pub(crate) neighbours: Option<usize>,
}

/// The samples that the others are mixtures of.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(bound = "")]
#[non_exhaustive]
pub struct Anchors<T: Real> {
    /// Their columns in the data, in the order picked. None is repeated, and none is all zero.
    pub indices: Vec<usize>,
    /// Features × rank, in the data's units: those columns; for [`Method::Smoothed`], the median of
    /// each one's neighbors; for [`Method::MinVolume`], the simplex. It is not serialized.
    #[serde(skip)]
    pub vertices: DMatrix<T>,
}

/// Picks `rank` anchors among the columns of `data`. [`AnchorSearch`] has more settings.
pub fn anchors<'a, T: Real>(
    data: impl Into<Data<'a, T>>,
    rank: usize,
    method: Method,
) -> Result<Anchors<T>> {
    AnchorSearch::new(rank).method(method).run(data)
}

/// For each vertex, the index of its anchor and then those of any neighbors.
pub(crate) type Groups = Vec<Vec<usize>>;

struct Picks {
    groups: Groups,
    /// Unless they are the medians of the groups.
    vertices: Option<DMatrix<f64>>,
}

impl AnchorSearch {
    /// A search for `rank` anchors by preconditioned SPA.
    pub fn new(rank: usize) -> Self {
        Self { rank, method: Method::default(), normalize: false, seed: 0, neighbours: None }
    }

    /// The number of anchors.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The algorithm.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Scales each sample to unit 1-norm first. For non-negative vertices this makes any mixture
    /// sum to one, but it amplifies the noise of dark samples.
    pub fn normalize(self, normalize: bool) -> Self {
        Self { normalize, ..self }
    }

    /// The seed of [`Method::Vca`] and [`Method::MinVolume`]. The others do not depend on it.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// For [`Method::Smoothed`], how many samples make a vertex. The default is
    /// samples / (20·rank), from 1 to 200.
    pub fn neighbours(self, count: impl Into<Option<usize>>) -> Self {
        Self { neighbours: count.into(), ..self }
    }

    /// Picks the anchors among the columns of `data`. Samples with no data at all are skipped.
    ///
    /// It fails on any other NaN, on infinity, when fewer samples than the rank are independent,
    /// and when memory is insufficient.
    pub fn run<'a, T: Real>(&self, data: impl Into<Data<'a, T>>) -> Result<Anchors<T>> {
        let (data, is_single) = (data.into().cast(), size_of::<T>() == size_of::<f32>());
        // NaN shows in the first pass, so complete data need no pass to look for it.
        let Picks { groups, vertices } = match self.find_picks(&data, is_single) {
            Err(Error::Missing { .. }) => self.find_picks_in_nonempty(&data, is_single),
            result => result,
        }?;
        let vertices = vertices.unwrap_or_else(|| {
            let find_median = |group: &Vec<_>| smoothed::compute_row_medians(&data.columns(group));
            DMatrix::from_columns(&groups.iter().map(find_median).collect::<Vec<_>>())
        });
        let indices = groups.iter().map(|group| group[0]).collect();
        Ok(Anchors { indices, vertices: vertices.map(T::from_f64_lossy) })
    }

    fn find_picks_in_nonempty(&self, data: &Data<'_, f64>, is_single: bool) -> Result<Picks> {
        let empty = data.compute_statistics()?.empty_samples;
        let kept: Vec<_> =
            (0..data.samples()).filter(|j| empty.binary_search(j).is_err()).collect();
        let subset = match is_single {
            true => data.cast::<f32>().select_samples(&kept)?.cast(),
            false => data.select_samples(&kept)?,
        };
        let mut picks = self.find_picks(&subset, is_single).map_err(|mut error| {
            if let Error::Missing { sample, .. } = &mut error {
                *sample = kept[*sample];
            }
            error
        })?;
        picks.groups.iter_mut().flatten().for_each(|index| *index = kept[*index]);
        Ok(picks)
    }

    /// Not generic, so that the methods are compiled once, in this crate.
    fn find_picks(&self, data: &Data<'_, f64>, is_single: bool) -> Result<Picks> {
        if self.rank == 0 {
            return Err(Error::ZeroRank);
        }
        let single = data.cast::<f32>();
        let (shape, precision) = match is_single {
            true => (Shape::from_data(&single), f64::from(f32::EPSILON)),
            false => (Shape::from_data(data), f64::EPSILON),
        };
        check_memory(shape.estimate_anchors_memory(self) as u128)?;
        run_in_thread_pool(data.estimate_cost(self.rank.min(data.samples())), || {
            if is_single && !self.needs_double_precision(data.is_sparse()) {
                match self.run_method(&single, precision) {
                    // Squares overflowed in `f32`.
                    Err(Error::Numerical { .. }) => {}
                    result => return result,
                }
            }
            self.run_method(data, precision)
        })
    }

    /// These decide on running sums that are too costly to verify sample by sample.
    pub(crate) fn needs_double_precision(&self, is_sparse: bool) -> bool {
        is_sparse
            || matches!(
                self.method,
                Method::Snpa | Method::Robust | Method::Lifted | Method::MinVolume
            )
    }

    fn run_method<T: Real>(&self, data: &Data<'_, T>, precision: f64) -> Result<Picks> {
        let (points, rank) = (Points::new(data, precision)?, self.rank);
        let points = if self.normalize { points.into_normalized()? } else { points };
        let indices = match self.method {
            Method::Preconditioned => precondition::run_preconditioned_spa(&points, rank),
            Method::Spa => spa::run_spa(&points, rank, &[]),
            Method::Prewhitened => precondition::run_prewhitened_spa(&points, rank),
            Method::PostProcessed => spa::run_post_processed_spa(&points, rank),
            Method::Lifted => precondition::run_lifted_spa(points, rank),
            Method::Snpa => snpa::run_snpa(&points, rank),
            Method::Smoothed => {
                let groups = smoothed::run_smoothed_spa(&points, rank, self.neighbours)?;
                return Ok(Picks { groups, vertices: None });
            }
            Method::MinVolume => {
                let simplex = min_volume::fit_simplex(points, rank, self.seed)?;
                let groups = simplex.nearest_samples.iter().map(|&index| vec![index]).collect();
                return Ok(Picks { groups, vertices: Some(simplex.vertices) });
            }
            Method::Robust => robust::run_robust_spa(&points, rank),
            Method::Vca => {
                Ok(vca::run_vca(&reduce::compute_coordinates(&points, rank)?, self.seed))
            }
        }?;
        Ok(Picks { groups: indices.into_iter().map(|index| vec![index]).collect(), vertices: None })
    }
}
