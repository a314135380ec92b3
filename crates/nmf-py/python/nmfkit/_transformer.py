"""What `NMF` and `ConsensusNMF` do once they hold a fitted model."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._arrays import (
    Absent,
    Floats,
    MatrixLike,
    Observations,
    align_to_model,
)
from ._containers import is_container
from ._dataset import Dataset, to_dataset
from ._labels import Labels, get_text_columns
from ._plots import compute_component_height, draw_components
from ._running import Runner, create_runner
from ._settings import parse_loss

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

_Data = TypeVar("_Data", bound=Dataset)


class ModelTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    absent: Absent
    n_jobs: int | None
    verbose: int

    def transform(self, X: MatrixLike, *, weights: MatrixLike | None = None) -> Floats:
        """The best W for these samples, under the fitted loss and constraints."""
        data, model = self._align_input(X, weights, to_dataset), self._require_current_model()
        return data.map_samples(model.transform, len(self.components_), self._create_runner())

    def inverse_transform(self, X: MatrixLike) -> Any:
        """The reconstruction from the coefficients X: X @ `components_`."""
        check_is_fitted(self)
        return X @ self.components_

    def entry_distrust(self, X: MatrixLike, *, weights: MatrixLike | None = None) -> Floats:
        """Under a robust loss, each entry's outlier score from 0 to 1, as a dense array."""
        data, model = self._align_input(X, weights, to_dataset), self._require_current_model()
        return data.map_samples(model.entry_distrust, data.shape[1], self._create_runner())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a file that `load`, `nmf transform` and the Rust crate all read."""
        self._require_current_model().save(path)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the components: those that the model has, or else numbered ones."""
        numbered: NDArray[Any] = super().get_feature_names_out(input_features)
        model = self._get_current_model()
        names = model and model.describe()["component_names"]
        return np.array(names, dtype=object) if names else numbered

    def _resolve_loss(self) -> str:
        raise NotImplementedError

    def _create_runner(self) -> Runner:
        return create_runner(self.n_jobs, self.verbose)

    def _get_coefficients(self, fit: Mapping[str, Any], data: Dataset) -> Floats:
        """Those of a fit. For a Dask array, they are the lazy transform that equals them."""
        if isinstance(data, Observations):
            coefficients: Floats = fit["coefficients"]
            return coefficients
        width = fit["coefficients"].shape[1]
        return data.map_samples(fit["model"].transform, width, self._create_runner())

    def _compute_component_height(self) -> float:
        check_is_fitted(self)
        return compute_component_height(len(self.components_), self._get_feature_names())

    def _draw_components(self, panel: "SubFigure") -> None:
        names = list(self.get_feature_names_out())
        draw_components(panel, self.components_, names, self._get_feature_names())

    def _get_feature_names(self) -> Labels:
        """The labels of the features, unless they are numbers such as wavelengths."""
        labels = self._get_feature_labels()
        is_numeric = all(label.replace(".", "").isdigit() for label in labels or ())
        return None if is_numeric else labels

    def _set_fitted_attributes(self, model: _native.Model) -> None:
        description = model.describe()
        self._model = model
        self.components_ = model.components()
        self.n_components_, self.n_features_in_ = self.components_.shape
        self.explained_ = description["explained"]
        self.scale_ = description["scale"]

    def _align_input(
        self,
        X: MatrixLike,
        weights: MatrixLike | None,
        convert: Callable[[MatrixLike, MatrixLike, Absent], _Data],
    ) -> _Data:
        check_is_fitted(self)
        expected = self._get_feature_labels()
        X, weights = align_to_model(X, weights, expected)
        data = convert(X, weights, self.absent)
        if expected is None or not (hasattr(X, "columns") or is_container(X)):
            self._check_features(X, data.shape[1], reset=False)
        elif data.shape[1] != self.n_features_in_:
            # scikit-learn's own check would reject labels that match by value, such as 400.0.
            raise ValueError(
                f"X has {data.shape[1]} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input."
            )
        return data

    def _get_feature_labels(self) -> Labels:
        model: _native.Model | None = getattr(self, "_model", None)
        return None if model is None else model.feature_names()

    def _check_features(self, X: MatrixLike, feature_count: int, *, reset: bool) -> None:
        """Records or checks the number and names of the features, without reading X again."""
        names = get_text_columns(X)
        has_unique_names = len(set(names or ())) == feature_count
        is_frame = has_unique_names and not is_container(X)
        placeholder = X if is_frame else np.empty((0, feature_count))
        validate_data(self, placeholder, reset=reset, skip_check_array=True)
        if reset and has_unique_names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _get_current_model(self) -> _native.Model | None:
        """The fitted model, unless `components_` has been changed since."""
        model: _native.Model | None = getattr(self, "_model", None)
        return model if model and np.array_equal(model.components(), self.components_) else None

    def _require_current_model(self) -> _native.Model:
        check_is_fitted(self)
        if (model := self._get_current_model()) is None:
            raise ValueError("components_ was changed after the fit; pass it as `fixed` and refit")
        return model

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # An invalid loss is reported by `fit`.
        with contextlib.suppress(ValueError):
            tags.input_tags.positive_only = parse_loss(self._resolve_loss())[1]
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
