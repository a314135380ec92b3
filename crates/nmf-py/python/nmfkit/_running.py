"""What every job shares: threads, seeds, progress, warnings and the repr of a result."""

import dataclasses
import inspect
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import joblib
import numpy as np
from sklearn.utils import check_random_state

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None


class Runner(NamedTuple):
    threads: int | None
    print_stage: Callable[[str], None] | None
    print_iteration: Callable[[int, float], None] | None
    warn: Callable[[str], None]
    cancelled: threading.Event
    """Set on Ctrl-C, for Python code that the job calls on its own thread."""
    first_sample: int = 0
    """The index, in errors, of the first sample of the data."""


def create_runner(n_jobs: int | None, verbose: int = 0) -> Runner:
    """As in joblib, -1 is all cores and -2 all but one. So is None, unlike in joblib."""
    if n_jobs is None or n_jobs == -1:
        threads = None
    elif isinstance(n_jobs, Integral) and n_jobs < 0:
        threads = max(1, joblib.cpu_count() + 1 + n_jobs)
    else:
        threads = validate_integer("n_jobs", n_jobs)
    if not verbose:
        return Runner(threads, None, None, emit_warning, threading.Event())
    return Runner(threads, _print_stage, _print_iteration, emit_warning, threading.Event())


def emit_warning(message: str, category: type[Warning] = UserWarning) -> None:
    """Issues a warning at the first frame outside this package and scikit-learn."""
    frame, stacklevel = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("nmfkit.", "sklearn.")):
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, category, stacklevel=stacklevel)


def _print_stage(text: str) -> None:
    print(text[:1].upper() + text[1:], flush=True)


def _print_iteration(iteration: int, objective: float) -> None:
    print(f"Iteration {iteration}: objective {objective:.6g}", flush=True)


def validate_integer(name: str, value: object, minimum: int = 1) -> int:
    """Checks an integer, which the native module would report only as an overflow."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) < 2**64
    ):
        raise ValueError(f"{name} is {value!r}; it must be an integer, at least {minimum}")
    return int(value)


def validate_optional_integer(name: str, value: object) -> int | None:
    return None if value is None else validate_integer(name, value)


def validate_number(name: str, value: object, maximum: float = math.inf) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= maximum):
        bounds = "finite and not negative" if maximum == math.inf else f"from 0 to {maximum}"
        raise ValueError(f"{name} is {value!r}; it must be a number, {bounds}")


def validate_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {', '.join(map(repr, choices))}")


def resolve_seed(random_state: RandomState) -> int:
    """An integer is the seed itself, as in Rust and `nmf --seed`. Anything else draws one."""
    if isinstance(random_state, Integral):
        return validate_integer("random_state", random_state, minimum=0)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return int(check_random_state(random_state).randint(2**31 - 1))


def emit_warnings(notes: Sequence[tuple[str, type[Warning] | None]]) -> tuple[str, ...]:
    """Issues a warning for each note that has a category, and returns every message."""
    for message, category in notes:
        if category is not None:
            emit_warning(message, category)
    return tuple(message for message, _ in notes)


class Result:
    """A dataclass that prints the shapes of its large arrays, and not their entries."""

    def __repr__(self) -> str:
        assert dataclasses.is_dataclass(self)
        fields = (field for field in dataclasses.fields(self) if field.repr)
        values = ((field.name, getattr(self, field.name)) for field in fields)
        shown = (f"{name}={_format_value(value)}" for name, value in values if not _is_empty(value))
        return f"{type(self).__name__}({', '.join(shown)})"


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, tuple) and not value)


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, dict):
        return f"<{', '.join(value)}>"
    if isinstance(value, list):
        noun = "names" if value and isinstance(value[0], str) else "arrays"
        return f"<{len(value)} {noun}>"
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.ndim == 1 and value.size <= 20 and value.dtype.kind in "iO":
        return repr(value.tolist())
    return f"<{'×'.join(map(str, value.shape))} {value.dtype}>"


def create_figure(width: float = 6.4, height: float = 4.0) -> "Figure":
    """Imports matplotlib only now, since it is optional."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plot() needs matplotlib: pip install matplotlib") from error
    return pyplot.figure(figsize=(width, height), layout="constrained")
