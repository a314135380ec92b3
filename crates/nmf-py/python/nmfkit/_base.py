"""What `NMF` and `MiniBatchNMF` share: their parameters as the engine's settings, and a fit."""

import math
from numbers import Real
from typing import TYPE_CHECKING, Literal

import numpy as np

from . import _native
from ._arrays import (
    Absent,
    Floats,
    Matrix,
    MatrixLike,
    align_to_model,
    to_matrix,
)
from ._dataset import Dataset, to_dataset
from ._labels import (
    Labels,
    align_axis,
    align_samples,
    get_component_names,
    get_labels,
    orient_components,
)
from ._plots import create_panels, draw_usage_map
from ._running import (
    RandomState,
    emit_warning,
    emit_warnings,
    resolve_seed,
    validate_choice,
    validate_integer,
    validate_number,
)
from ._settings import FitInputs, Settings, get_start_name, parse_loss
from ._transformer import ModelTransformer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CHOICES = {
    "init": (None, "random", "nndsvd", "nndsvda", "nndsvdar", "spa", "custom"),
    "component_norm": ("l2", "l1"),
    "solver": ("cd", "mu"),
    **dict.fromkeys(("warm_start", "sum_to_one", "prior", "shuffle"), (False, True)),
}


class BaseNMF(ModelTransformer):
    n_components: int | Literal["auto"] | None
    loss: str | float
    beta_loss: str | float
    init: str | None
    tol: float
    max_iter: int
    random_state: RandomState
    alpha_W: float
    alpha_H: float | Literal["same"]
    l1_ratio: float

    # The values for a class, or an estimator pickled with model format 1, that lacks a parameter.
    scale: float | None = None
    cutoff: float | None = None
    restarts = 1
    warm_start = sum_to_one = shuffle = False
    l1_W = l1_H = l2_W = l2_H = 0.0
    fixed: MatrixLike | None = None
    component_norm = "l2"
    absent: Absent = "zero"
    prior = True
    solver = "cd"

    def transform(self, X: MatrixLike, *, weights: MatrixLike | None = None) -> Floats:
        """The best W for these samples, under the fitted loss and constraints."""
        if self._get_current_model() is not None:
            return super().transform(X, weights=weights)
        data = self._align_input(X, weights, to_dataset)
        # Code written for scikit-learn may assign or edit `components_`.
        components = to_matrix(self.components_, "components_")
        settings = self._build_settings(*data.shape, components.samples)
        fit = BaseNMF._run_fit(self, data, settings, FitInputs(fixed=components))
        return self._get_coefficients(fit, data)

    def plot(self, X: MatrixLike | None = None) -> "Figure":
        """The components and, if X is given, a heat map of its W."""
        heights = [self._compute_component_height()] + ([] if X is None else [2.8])
        figure, panels = create_panels(*heights)
        self._draw_components(panels[0])
        if X is not None:
            contributions = np.asarray(self.transform(X)) * self.components_.sum(axis=1)
            draw_usage_map(panels[1], contributions, list(self.get_feature_names_out()))
        return figure

    def _fit(self, X: MatrixLike, W: MatrixLike, H: MatrixLike, weights: MatrixLike) -> Floats:
        self._validate_parameters()
        previous = self._get_current_model() if self.warm_start else None
        if previous is not None and self.n_components not in ("auto", None, len(self.components_)):
            previous = None
        expected = None if previous is None else previous.feature_names()
        X, weights = align_to_model(X, weights, expected)
        data, names = to_dataset(X, weights, self.absent), get_labels(X, "features")
        sample_count, feature_count = data.shape
        if expected is not None and len(expected) == feature_count:
            names = expected
        inputs, rank = self._build_inputs(align_samples(W, X, "W"), H, feature_count, names)
        if previous is not None and previous.components().shape == (rank, feature_count):
            inputs = inputs._replace(resumed_model=previous)
        fit = self._run_fit(data, self._build_settings(sample_count, feature_count, rank), inputs)

        self._check_features(X, feature_count, reset=True)
        self._set_fitted_attributes(fit["model"])
        self.reconstruction_err_ = math.sqrt(2 * max(fit["loss"], 0))
        self.relative_error_ = fit["relative_error"]
        self.loss_curve_ = fit["trace"]
        self.n_iter_ = fit["iterations"]
        self.stop_ = fit["stop"]
        self.distrust_ = fit["distrust"]
        self.seed_ = fit["seed"]
        self.notes_ = emit_warnings(fit["notes"])
        return self._get_coefficients(fit, data)

    def _run_fit(self, data: Dataset, settings: Settings, inputs: FitInputs) -> "_native._Fit":
        runner = self._create_runner()
        with data.open(runner) as opened:
            return _native.fit(opened, settings, inputs, runner)

    def _validate_parameters(self) -> None:
        """Checks those that the engine would not report by their names here."""
        for name, choices in _CHOICES.items():
            validate_choice(name, getattr(self, name), choices)
        for name in ("tol", "alpha_W", "l1_W", "l1_H", "l2_W", "l2_H"):
            validate_number(name, getattr(self, name))
        for name in ("scale", "cutoff"):
            if getattr(self, name) is not None:
                validate_number(name, getattr(self, name))
        if self.alpha_H != "same":
            validate_number("alpha_H", self.alpha_H)
        validate_number("l1_ratio", self.l1_ratio, maximum=1)
        if self.n_components not in ("auto", None):
            validate_integer("n_components", self.n_components)
        validate_integer("max_iter", self.max_iter)
        validate_integer("restarts", self.restarts)
        if not isinstance(self.beta_loss, Real):
            names = ("frobenius", "kullback-leibler", "itakura-saito")
            validate_choice("beta_loss", self.beta_loss, names)

    def _build_inputs(
        self, W: MatrixLike, H: MatrixLike, feature_count: int, names: Labels
    ) -> tuple[FitInputs, int]:
        """The matrices and names of a fit, and its rank."""
        given = self._convert_initial_factors(W, align_axis(H, names, "features", "H"))
        fixed = fixed_names = None
        if self.fixed is not None:
            known = orient_components(self.fixed, feature_count, names, "fixed")
            fixed, fixed_names = to_matrix(known, "fixed"), get_component_names(known)
        rank = self._resolve_rank(feature_count, fixed if given is None else given[0])
        return FitInputs(given, None, fixed, names, fixed_names), rank

    def _convert_initial_factors(
        self, W: MatrixLike, H: MatrixLike
    ) -> tuple[Matrix, Matrix | None] | None:
        if self.init != "custom":
            if W is not None or H is not None:
                message = "W and H are ignored unless init='custom'."
                emit_warning(message, RuntimeWarning)
            return None
        if H is None:
            raise ValueError("init='custom' needs H, and usually W, to be passed to fit")
        return to_matrix(H, "H"), None if W is None else to_matrix(W, "W")

    def _resolve_rank(self, feature_count: int, components: Matrix | None) -> int:
        if self.n_components is None:
            return feature_count
        if self.n_components == "auto":
            return feature_count if components is None else components.samples
        return self.n_components

    def _resolve_loss(self) -> str:
        chosen = {parse_loss(self.loss)[0], parse_loss(self.beta_loss)[0]} - {"frobenius"}
        if len(chosen) > 1:
            raise ValueError(f"loss is {self.loss!r} but beta_loss is {self.beta_loss!r}; set one")
        return chosen.pop() if chosen else "frobenius"

    def _build_settings(self, sample_count: int, feature_count: int, rank: int) -> Settings:
        penalty_W, penalty_H = (self.l1_W, self.l2_W), (self.l1_H, self.l2_H)
        alpha_H = self.alpha_W if self.alpha_H == "same" else self.alpha_H
        is_absolute = bool(self.alpha_W or alpha_H)
        if is_absolute:
            if any(penalty_W + penalty_H):
                raise ValueError(
                    "alpha_W and alpha_H cannot be combined with l1_W, l2_W, l1_H or l2_H"
                )
            penalty_W, penalty_H = (
                (strength * self.l1_ratio, strength * (1 - self.l1_ratio))
                for strength in (feature_count * self.alpha_W, sample_count * alpha_H)
            )
        return {
            "rank": rank,
            "loss": self._resolve_loss(),
            "scale": self.scale,
            "cutoff": self.cutoff,
            "constraints": {
                "coefficients": dict(zip(("l1", "l2"), penalty_W, strict=True)),
                "components": dict(zip(("l1", "l2"), penalty_H, strict=True)),
                "scale": "absolute" if is_absolute else "relative",
                "fixed": 0,
                "sum_to_one": bool(self.sum_to_one),
            },
            "component_norm": self.component_norm,
            "prior": bool(self.prior),
            "start": get_start_name(self.init),
            "restarts": self.restarts,
            "seed": resolve_seed(self.random_state),
            "tol": self.tol,
            "max_iter": self.max_iter,
        }
