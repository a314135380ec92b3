"""Opens a model file as the Python object of its job."""

import math
import os

import numpy as np

from . import _native
from ._estimator import NMF
from ._programs import ProgramModel
from ._topics import TopicModel, wrap_topic_model
from ._unmix import UnmixModel


def load(path: str | os.PathLike[str]) -> NMF | ProgramModel | TopicModel | UnmixModel:
    """Read a model that `save`, the `nmf` command or the Rust crate wrote. It holds no code.

    A fit, a consensus or signatures give an `NMF` with the saved settings. Each kind of model can
    `transform` at once.
    """
    model = _native.load_model(path)
    if isinstance(model, _native.ProgramModel):
        return ProgramModel(**model.describe(), _model=model)
    if isinstance(model, _native.UnmixModel):
        return UnmixModel(**model.describe(), _model=model)
    if isinstance(model, _native.TopicModel):
        return wrap_topic_model(model)
    return _create_estimator(model)


def _create_estimator(model: _native.Model) -> NMF:
    description, components = model.describe(), model.components()
    settings, sample_count = description["settings"], description["sample_count"]
    constraints = settings["constraints"]
    same_names = ("loss", "scale", "cutoff", "absent", "prior", "restarts", "tol", "max_iter")
    estimator = NMF(
        settings["rank"],
        init=None if settings["start"] == "auto" else settings["start"],
        random_state=settings["seed"],
        fixed=components[: constraints["fixed"]] if constraints["fixed"] else None,
        component_norm=settings["component_norm"],
        sum_to_one=constraints["sum_to_one"],
        **{name: settings[name] for name in same_names},
    )
    penalty_W, penalty_H = (
        (constraints[factor]["l1"], constraints[factor]["l2"])
        for factor in ("coefficients", "components")
    )
    if constraints["scale"] == "relative":
        (estimator.l1_W, estimator.l2_W), (estimator.l1_H, estimator.l2_H) = penalty_W, penalty_H
    elif any(penalty_W + penalty_H):
        estimator.alpha_W = sum(penalty_W) / components.shape[1]
        estimator.l1_ratio = (penalty_W[0] + penalty_H[0]) / sum(penalty_W + penalty_H)
        # Format version 1 lacks the number of samples, which `alpha_H` is in units of.
        alpha_H = (
            sum(penalty_H) / sample_count if sample_count else estimator.alpha_W * any(penalty_H)
        )
        estimator.alpha_H = "same" if math.isclose(alpha_H, estimator.alpha_W) else alpha_H
    if (labels := model.feature_names()) is not None and not _native.is_index_sequence(labels):
        estimator.feature_names_in_ = np.array(labels, dtype=object)
    estimator._set_fitted_attributes(model)
    return estimator
