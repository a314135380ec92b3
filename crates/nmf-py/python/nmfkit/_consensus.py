"""The consensus estimator."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Literal

import numpy as np

from . import _native
from ._arrays import Absent, Floats, MatrixLike, Observations
from ._dataset import to_dataset
from ._labels import get_labels
from ._plots import create_panels, draw_stability, draw_usage_map
from ._replicates import PathLike, Ranks, build_replicates, convert_scores
from ._running import RandomState
from ._settings import parse_loss
from ._transformer import ModelTransformer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ConsensusNMF(ModelTransformer):
    """The components that recur in many fits from random starts, at a rank that is stable.

    A rank is stable if the mean silhouette of its replicates' components is at least 0.8, and its
    last component lowers the loss by more than fitting noise would. The highest one is chosen.

    Parameters
    ----------
    n_components : int, iterable of int or None, default=None
        The rank, or the ranks to choose from. None ascends from 1 until they are unstable.
    n_replicates : int, default=100
        The number of fits at each rank.
    resample : {"multinomial"}, optional
        Redraw each sample's counts for each replicate.
    checkpoint : path, optional
        A file that each replicate is appended to. A later fit of the same data reads those
        instead of fitting them again.
    distribute : bool, default=False
        For data in memory, send a copy to each worker of the current Dask cluster, and fit the
        replicates there. The result is the same. A Dask array is fitted where its chunks are.
    loss, component_norm, absent, random_state, n_jobs, verbose
        As in `NMF`.

    Attributes
    ----------
    components_, n_components_, n_features_in_, feature_names_in_, explained_, relative_error_
        As in `NMF`.
    stability_ : ndarray of shape (n_components_,)
        Each component's mean silhouette. Near 1, every replicate finds it.
    inlier_fractions_ : ndarray of shape (n_components_,)
        For each component, the fraction of the replicates that were not outliers.
    is_stable_ : bool
        Whether the chosen rank is stable. If none is, a warning says so.
    rank_scores_ : dict of ndarray
        For each rank that was tried: "rank", "silhouette", "min_silhouette", "cophenetic",
        "error", "gain" and "is_stable". `pandas.DataFrame` takes it.
    labels_ : ndarray of shape (n_samples,)
        Each sample's dominant component. For a Dask array it is lazy, as W is.
    notes_ : tuple of str
        Diagnostics on the data and the result.
    """

    def __init__(
        self,
        n_components: Ranks = None,
        *,
        n_replicates: int = 100,
        resample: Literal["multinomial", "none"] | None = None,
        loss: str | float = "frobenius",
        component_norm: Literal["l2", "l1"] = "l2",
        absent: Absent = "zero",
        checkpoint: PathLike | None = None,
        distribute: bool = False,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_replicates = n_replicates
        self.resample = resample
        self.loss = loss
        self.component_norm = component_norm
        self.absent = absent
        self.checkpoint = checkpoint
        self.distribute = distribute
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: MatrixLike, y: object = None, *, weights: MatrixLike | None = None
    ) -> "ConsensusNMF":
        """Learn the components. `weights` is as in `NMF.fit_transform`, and `y` is ignored."""
        if self.resample not in (None, "none", "multinomial"):
            raise ValueError(f"resample is {self.resample!r}; it must be None or 'multinomial'")
        data = to_dataset(X, weights, self.absent)
        settings = {
            "replicates": build_replicates(
                "n_components",
                self.n_components,
                self.n_replicates,
                self.random_state,
                self.checkpoint,
            ),
            "loss": self._resolve_loss(),
            "resample": None if self.resample == "none" else self.resample,
            "component_norm": self.component_norm,
            "feature_names": get_labels(X, "features"),
        }
        runner = self._create_runner()
        with ExitStack() as stack:
            fit_replicates = None
            if self.distribute and isinstance(data, Observations):
                from ._dask.replicates import distribute_replicates

                fitter = distribute_replicates(X, weights, self.absent, settings, runner)
                fit_replicates = stack.enter_context(fitter)
            with data.open(runner) as opened:
                fit = _native.run_consensus(opened, settings, fit_replicates, runner)
        fit = convert_scores(fit)

        self._check_features(X, data.shape[1], reset=True)
        self._set_fitted_attributes(fit["model"])
        self._coefficients = self._get_coefficients(fit, data)
        self._similarities = fit["similarities"]
        self.stability_ = fit["stability"]
        self.inlier_fractions_ = fit["inlier_fractions"]
        self.is_stable_ = fit["is_stable"]
        self.rank_scores_ = fit["rank_scores"]
        self.labels_ = fit["labels"]
        if not isinstance(data, Observations):
            self.labels_ = data.find_labels(fit["model"], self._coefficients)
        self.relative_error_ = fit["relative_error"]
        self.notes_ = fit["notes"]
        return self

    def fit_transform(
        self, X: MatrixLike, y: object = None, *, weights: MatrixLike | None = None
    ) -> Floats:
        """Learn the components, and return W: exactly what `transform` gives for X."""
        return self.fit(X, weights=weights)._coefficients.copy()

    def plot(self) -> "Figure":
        """Stability and error by rank, the clustered replicates, the components, and W."""
        figure, panels = create_panels(3.2, self._compute_component_height(), 2.8)
        draw_stability(panels[0], self.rank_scores_, self.n_components_, self._similarities)
        self._draw_components(panels[1])
        contributions = np.asarray(self._coefficients) * self.components_.sum(axis=1)
        draw_usage_map(panels[2], contributions, list(self.get_feature_names_out()))
        return figure

    def _resolve_loss(self) -> str:
        return parse_loss(self.loss)[0]
