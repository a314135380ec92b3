"""The mini-batch estimator."""

from typing import Literal, NamedTuple

from sklearn.utils import Tags, assert_all_finite

from . import _native
from ._arrays import Floats, MatrixLike, Observations, to_native_array, to_observations
from ._base import BaseNMF
from ._containers import is_dask_array
from ._dataset import Dataset
from ._labels import align_samples, get_labels
from ._running import RandomState, validate_integer, validate_number
from ._settings import FitInputs, Settings


class BatchInputs(NamedTuple):
    settings: Settings
    inputs: FitInputs
    batch_size: int
    forget_factor: float | None


class MiniBatchNMF(BaseNMF):
    """X ≈ W @ H from one batch of samples at a time. It replaces scikit-learn's `MiniBatchNMF`.

    It starts from an ordinary fit of the first samples. Each later batch adds its statistics to a
    moving average, from which H is updated. Every entry of X must be observed.

    Parameters
    ----------
    batch_size : int, default=1024
        The maximum number of samples in a batch of `fit`, which shuffles them. Data that are no
        more than the start needs get an ordinary fit.
    forget_factor : float, optional
        What the weight of earlier samples is multiplied by in each pass of `fit`, or for each batch
        of the size of the first in `partial_fit`. By default forgetting slows as samples
        accumulate, so that the fit converges.
    tol : float, default=1e-4
        Stop when a pass lowers the objective by less than this fraction for each renewal of the
        moving average. 0 never stops early.
    max_iter : int, default=200
        The limit on the passes over the data.
    loss, beta_loss : str or float, default="frobenius"
        As in `NMF`, except for the losses that downweight outliers.
    n_components, init, alpha_W, alpha_H, l1_ratio, random_state, n_jobs, verbose
        As in `NMF`.
    max_no_improvement, fresh_restarts, fresh_restarts_max_iter, transform_max_iter
        Accepted and ignored: `tol` stops the fit, and new samples get exact coefficients.

    Attributes
    ----------
    components_, n_components_, n_features_in_, feature_names_in_, explained_
        As in `NMF`. `partial_fit` keeps the order of the components.
    n_steps_ : int
        The number of updates of H.
    n_iter_, loss_curve_, reconstruction_err_, relative_error_, stop_, seed_, notes_
        As in `NMF`, with a pass for an iteration. Only `fit` sets them.
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = "auto",
        *,
        init: str | None = None,
        batch_size: int = _native.DEFAULT_BATCH_SIZE,
        loss: str | float = "frobenius",
        beta_loss: str | float = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        alpha_W: float = 0.0,
        alpha_H: float | Literal["same"] = "same",
        l1_ratio: float = 0.0,
        forget_factor: float | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
        max_no_improvement: int | None = 10,
        fresh_restarts: bool = False,
        fresh_restarts_max_iter: int = 30,
        transform_max_iter: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.batch_size = batch_size
        self.loss = loss
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.forget_factor = forget_factor
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.max_no_improvement = max_no_improvement
        self.fresh_restarts = fresh_restarts
        self.fresh_restarts_max_iter = fresh_restarts_max_iter
        self.transform_max_iter = transform_max_iter

    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        W: MatrixLike | None = None,
        H: MatrixLike | None = None,
    ) -> "MiniBatchNMF":
        """Learn the components by passes over X. `W` and `H` are the start for `init="custom"`."""
        self._fit(X, W, H, None)
        return self

    def fit_transform(
        self,
        X: MatrixLike,
        y: object = None,
        W: MatrixLike | None = None,
        H: MatrixLike | None = None,
    ) -> Floats:
        """Learn the components, and return W: exactly what `transform` gives for X."""
        return self._fit(X, W, H, None)

    def partial_fit(
        self,
        X: MatrixLike,
        y: object = None,
        W: MatrixLike | None = None,
        H: MatrixLike | None = None,
    ) -> "MiniBatchNMF":
        """Update the components once, with X as a batch. Only the first call reads `W` and `H`.

        Earlier batches are gradually forgotten, so pass the samples in random order.
        """
        self._validate_parameters()
        if state := getattr(self, "_state", None):
            names = self._require_current_model().feature_names()
            data, inputs = (
                self._align_input(X, None, to_observations),
                FitInputs(feature_names=names),
            )
            rank = self.n_components_ if self.n_components == "auto" else self.n_components
            sample_count, rank = self._reference_sample_count, rank or data.shape[1]
        else:
            data, names = to_observations(X, None, self.absent), get_labels(X, "features")
            sample_count, W = data.shape[0], align_samples(W, X, "W")
            inputs, rank = self._build_inputs(W, H, data.shape[1], names)
        settings = self._build_settings(sample_count, data.shape[1], rank)
        model, updated = _native.fit_batch(
            data,
            BatchInputs(settings, inputs, self.batch_size, self.forget_factor),
            state,
            self._create_runner(),
        )
        if state is None:
            self._check_features(X, data.shape[1], reset=True)
        self._set_fitted_attributes(model)
        self._set_state(updated, sample_count)
        return self

    def transform(self, X: MatrixLike, *, weights: MatrixLike | None = None) -> Floats:
        """The best W for these samples. As in `fit`, NaN is an error."""
        W = super().transform(X, weights=weights)
        if not is_dask_array(X):
            assert_all_finite(to_native_array(X), input_name="X")
        return W

    def _run_fit(self, data: Dataset, settings: Settings, inputs: FitInputs) -> "_native._Fit":
        if not isinstance(data, Observations):
            raise ValueError(
                "X is a Dask array; fit it with NMF, or give its blocks to partial_fit"
            )
        fit, state = _native.fit_in_batches(
            data,
            BatchInputs(settings, inputs, self.batch_size, self.forget_factor),
            self._create_runner(),
        )
        self._set_state(state, data.shape[0])
        return fit

    def _set_state(self, state: "_native._BatchState", reference_sample_count: int) -> None:
        self._state, self.n_steps_ = state["bytes"], state["step_count"]
        # The engine's penalty on H is for this many samples, and `alpha_H` is for one.
        self._reference_sample_count = reference_sample_count

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        validate_integer("batch_size", self.batch_size)
        if self.forget_factor is not None:
            validate_number("forget_factor", self.forget_factor, maximum=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags
