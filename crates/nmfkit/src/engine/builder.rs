//! The builder of a fit: its settings, and the matrices and names that it is given.

use std::path::PathBuf;
use std::sync::Arc;

use nalgebra::{DMatrix, Dyn, Matrix, Storage};
use nmf_core::{Absent, Data, Error, Penalty, PenaltyScale, Real, Result};

use super::loss::Loss;
use super::model::Model;
use super::settings::{ComponentNorm, Settings, Start};

/// Initial factors that the caller supplies for the first run.
#[derive(Debug)]
pub(super) enum InitialFactors {
    Matrices { components: DMatrix<f64>, coefficients: Option<DMatrix<f64>> },
    Model(Box<Model>),
}

/// A factorization X ≈ WH, where the columns of X are samples, the columns of W are components,
/// and H holds each sample's coefficients.
///
/// A fit minimizes Σᵢⱼ weightᵢⱼ·loss(Xᵢⱼ, (WH)ᵢⱼ) + penalties over the observed entries, with W, H ≥ 0.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Nmf {
    pub(super) settings: Settings,
    pub(super) initial_factors: Option<Arc<InitialFactors>>,
    pub(super) fixed: Option<Arc<DMatrix<f64>>>,
    pub(super) feature_names: Option<Arc<[String]>>,
    pub(super) component_names: Option<Arc<[String]>>,
    pub(super) checkpoint: Option<PathBuf>,
}

impl From<Settings> for Nmf {
    fn from(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }
}

impl Nmf {
    /// Least squares with `rank` components.
    pub fn new(rank: usize) -> Self {
        Settings { rank, ..Settings::default() }.into()
    }

    /// Least squares with these known components, as columns, and no others.
    pub fn from_fixed<T: Real>(components: Matrix<T, Dyn, Dyn, impl Storage<T, Dyn, Dyn>>) -> Self {
        Self::new(components.ncols()).fixed(components)
    }

    /// The settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Changes any of the settings.
    pub fn configure(mut self, update: impl FnOnce(&mut Settings)) -> Self {
        update(&mut self.settings);
        self
    }

    /// The loss.
    pub fn loss(self, loss: Loss) -> Self {
        self.configure(|settings| settings.loss = loss)
    }

    /// The residual, in the data's units, at which a robust loss starts to downweight an entry.
    /// By default it is estimated.
    pub fn scale(self, scale: f64) -> Self {
        self.configure(|settings| settings.scale = Some(scale))
    }

    /// The residual, in the data's units, beyond which the truncated Cauchy loss ignores an entry.
    /// By default it is estimated.
    pub fn cutoff(self, cutoff: f64) -> Self {
        self.configure(|settings| settings.cutoff = Some(cutoff))
    }

    /// How the initial factors are computed.
    pub fn start(self, start: Start) -> Self {
        Self { initial_factors: None, ..self }.configure(|settings| settings.start = Some(start))
    }

    /// Starts from these factors. Without `coefficients`, they are solved for by least squares.
    pub fn given<T: Real>(
        self,
        components: Matrix<T, Dyn, Dyn, impl Storage<T, Dyn, Dyn>>,
        coefficients: Option<DMatrix<T>>,
    ) -> Self {
        let components = components.map(T::to_f64);
        let coefficients = coefficients.map(|matrix| matrix.map(T::to_f64));
        let factors = InitialFactors::Matrices { components, coefficients };
        Self { initial_factors: Some(factors.into()), ..self }
    }

    /// Continues from a model, with its objective and names. Later calls may change those.
    /// `restarts`, `seed`, `tol` and `max_iter` are not taken from the model.
    pub fn resume(self, model: &Model) -> Self {
        let fixed_count = model.constraints().fixed;
        // The model's scales apply only if the loss is unchanged, which `resolve` decides.
        let Settings { scale, cutoff, .. } = self.settings;
        Self {
            settings: Settings {
                scale,
                cutoff,
                ..model.settings.with_solver_settings(&self.settings)
            },
            fixed: (fixed_count > 0)
                .then(|| Arc::new(model.components.columns(0, fixed_count).into())),
            feature_names: model.feature_names().map(Arc::from).or(self.feature_names),
            component_names: model.component_names().map(Arc::from).or(self.component_names),
            initial_factors: Some(InitialFactors::Model(model.clone().into()).into()),
            checkpoint: self.checkpoint,
        }
    }

    /// A file that the first run writes its components to, at most once a second. If it exists, a
    /// fit of the same data continues from it, with the same given factors and the same settings
    /// apart from `tol` and `max_iter`. The caller removes the file.
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(path.into()), ..self }
    }

    /// The number of runs, of which the best is kept. All but the first start at random.
    pub fn restarts(self, restarts: usize) -> Self {
        self.configure(|settings| settings.restarts = restarts)
    }

    /// The seed of every random choice. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        self.configure(|settings| settings.seed = seed)
    }

    /// Stops once an iteration lowers the objective by less than this fraction of it, and rotates no
    /// component by more than √`tol` radians, averaged over about ten iterations. Zero never stops.
    pub fn tol(self, tol: f64) -> Self {
        self.configure(|settings| settings.tol = tol)
    }

    /// The iteration limit of a run.
    pub fn max_iter(self, max_iter: usize) -> Self {
        self.configure(|settings| settings.max_iter = max_iter)
    }

    /// The penalty on W.
    pub fn component_penalty(self, penalty: Penalty) -> Self {
        self.configure(|settings| settings.constraints.components = penalty)
    }

    /// The penalty on H.
    pub fn coefficient_penalty(self, penalty: Penalty) -> Self {
        self.configure(|settings| settings.constraints.coefficients = penalty)
    }

    /// The units of the penalties. By default they are relative to the data.
    pub fn penalty_scale(self, scale: PenaltyScale) -> Self {
        self.configure(|settings| settings.constraints.scale = scale)
    }

    /// Known components, as columns. They count toward the rank, and are returned first, unchanged.
    pub fn fixed<T: Real>(
        self,
        components: Matrix<T, Dyn, Dyn, impl Storage<T, Dyn, Dyn>>,
    ) -> Self {
        Self { fixed: Some(components.map(T::to_f64).into()), ..self }
            .configure(|settings| settings.constraints.fixed = components.ncols())
    }

    /// The norm that the fitted components are scaled to one in. Fixed components are unchanged.
    pub fn component_norm(self, norm: ComponentNorm) -> Self {
        self.configure(|settings| settings.component_norm = norm)
    }

    /// Constrains each sample's coefficients to sum to one.
    pub fn sum_to_one(self) -> Self {
        self.configure(|settings| settings.constraints.sum_to_one = true)
    }

    /// Names for the features, which the model stores.
    pub fn feature_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { feature_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Names for the components, which the model stores. Fixed components come first, and the
    /// others are ordered by [`Model::explained`].
    pub fn component_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { component_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Names for the fixed components. The others are named `component_3` and so on, by position.
    /// Call it after the rank is set.
    pub fn fixed_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut names = names.into_iter().map(Into::into).fuse();
        let rank = self.settings.rank;
        let get_name = |number| names.next().unwrap_or_else(|| format!("component_{number}"));
        self.component_names((1..=rank).map(get_name))
    }

    /// The meaning of the absent entries of sparse data, unless [`Data::with_absent`] declares it.
    /// The model applies it to other data too.
    pub fn absent(self, absent: Absent) -> Self {
        self.configure(|settings| settings.absent = absent)
    }

    /// Whether to estimate a prior where entries are missing or weighted, as by default. Without
    /// one, the predictions for missing entries are unbounded.
    pub fn prior(self, is_enabled: bool) -> Self {
        self.configure(|settings| settings.prior = is_enabled)
    }

    pub(super) fn get_resumed_model(&self) -> Option<&Model> {
        if let InitialFactors::Model(model) = self.initial_factors.as_deref()? {
            Some(model)
        } else {
            None
        }
    }

    /// Completes the settings from `data` and the given matrices, and `data` from the settings.
    pub(super) fn resolve<'a, T: Real>(&self, data: &Data<'a, T>) -> (Self, Data<'a, T>) {
        let nmf = self.clone().configure(|settings| {
            settings.loss = settings.loss.to_canonical();
            settings.absent = data.declared_absent().unwrap_or(settings.absent);
            settings.constraints.fixed = self.fixed.as_ref().map_or(0, |fixed| fixed.ncols());
            settings.start =
                self.initial_factors.is_none().then(|| settings.start.unwrap_or_default());
            if let Some(model) =
                self.get_resumed_model().filter(|model| model.loss() == settings.loss)
            {
                settings.scale = settings.scale.or(model.settings.scale);
                settings.cutoff = settings.cutoff.or(model.settings.cutoff);
            }
        });
        (nmf, self.settings.apply_absent(data))
    }

    pub(super) fn validate(&self, feature_count: usize) -> Result<()> {
        self.settings.validate()?;
        if let Some(names) = &self.feature_names {
            Error::check_length("feature_names", feature_count, names.len())?;
        }
        if let Some(names) = &self.component_names {
            Error::check_length("component_names", self.settings.rank, names.len())?;
        }
        if let Some(fixed) = &self.fixed {
            Error::check_length("features in the fixed components", feature_count, fixed.nrows())?;
            if self.settings.loss.requires_non_negative() {
                fixed.iter().try_for_each(|&value| Error::check_non_negative("fixed", value))?;
            }
        }
        Ok(())
    }
}
