"""How scikit-learn's names map to the engine's settings."""

from typing import Any, NamedTuple, TypeAlias

from . import _native
from ._arrays import Matrix

Settings: TypeAlias = dict[str, Any]
"""The fields of a job's settings struct in Rust."""


class FitInputs(NamedTuple):
    initial_factors: tuple[Matrix, Matrix | None] | None = None
    resumed_model: _native.Model | None = None
    fixed: Matrix | None = None
    feature_names: list[str] | None = None
    fixed_names: list[str] | None = None


def parse_loss(loss: str | float) -> tuple[str, bool]:
    """The engine's name for a loss or a β, and whether it rejects negative entries."""
    return _native.parse_loss(loss if isinstance(loss, str) else f"beta={loss}")


def get_start_name(init: str | None) -> str:
    """scikit-learn's variants of NNDSVD fill its zeros, which the engine does when it must."""
    if init in (None, "custom"):
        return "auto"
    return "nndsvd" if init in ("nndsvda", "nndsvdar") else str(init)
