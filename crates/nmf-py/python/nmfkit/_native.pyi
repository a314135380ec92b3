import os
from typing import Any, TypedDict, final, type_check_only

from ._arrays import Floats, Matrix, Observations
from ._restore import RestoreSettings
from ._running import Runner
from ._separable import AnchorSettings
from ._settings import Penalty, Settings
from ._unmix import UnmixSettings

VERSION: str
TOL: float
MAX_ITER: int
LABEL_SEPARATOR: str

@type_check_only
class _Fit(TypedDict):
    model: Model
    coefficients: Floats
    relative_error: float
    loss: float
    trace: Floats
    stop: str
    iterations: int
    notes: list[tuple[str, str | None]]
    distrust: Floats | None

@type_check_only
class _Training(TypedDict):
    sample_count: int
    start: str | None
    restarts: int
    seed: int
    tol: float
    max_iter: int

@type_check_only
class _Description(TypedDict):
    loss: str
    scale: float | None
    explained: Floats
    component_penalty: Penalty
    coefficient_penalty: Penalty
    absolute_penalties: bool
    fixed: int
    sum_to_one: bool
    given_scale: float | None
    cutoff: float | None
    absent_is_unknown: bool
    prior: bool
    training: _Training | None

@final
class Model:
    def __new__(cls, bytes: bytes) -> Model: ...
    @staticmethod
    def load(path: str | os.PathLike[str]) -> Model: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...
    def components(self) -> Floats: ...
    def feature_names(self) -> list[str] | None: ...
    def describe(self) -> _Description: ...
    def transform(self, input: Observations, runner: Runner) -> Floats: ...
    def entry_distrust(self, input: Observations, runner: Runner) -> Floats: ...

@final
class Bound:
    """Noise below `noise_allowed` gives an error of at most `growth` times that noise."""

    def __new__(cls, noise_allowed: float, growth: float) -> Bound: ...
    @property
    def noise_allowed(self) -> float: ...
    @property
    def growth(self) -> float: ...
    def error_at(self, noise: float) -> float | None: ...

def match_labels(expected: list[str], found: list[str]) -> tuple[list[int], str | None] | None: ...
def is_index_sequence(labels: list[str]) -> bool: ...
def fit(input: Observations, settings: Settings, runner: Runner) -> _Fit: ...
def nnls(input: Observations, components: Matrix, sum_to_one: bool, runner: Runner) -> Floats: ...

# Each of these returns the fields of the dataclass that wraps it.
def select_rank(
    input: Observations, ranks: list[int], settings: Settings, runner: Runner
) -> dict[str, Any]: ...
def anchors(
    matrix: Matrix, rank: int, settings: AnchorSettings, runner: Runner
) -> dict[str, Any]: ...
def mvee(points: Matrix, tolerance: float, runner: Runner) -> dict[str, Any]: ...
def bounds(vertices: Matrix, samples: int, runner: Runner) -> dict[str, Any]: ...
def topics(counts: Matrix, count: int, seed: int, runner: Runner) -> dict[str, Any]: ...
def restore(images: Floats, settings: RestoreSettings, runner: Runner) -> dict[str, Any]: ...
def unmix(pixels: Matrix, settings: UnmixSettings, runner: Runner) -> dict[str, Any]: ...
