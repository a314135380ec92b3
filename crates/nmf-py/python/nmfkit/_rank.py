"""Choosing the rank."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from . import _native
from ._arrays import Absent, Floats, Indices, MatrixLike, to_observations
from ._running import (
    RandomState,
    Result,
    create_figure,
    create_runner,
    emit_warnings,
    resolve_seed,
    validate_integer,
)
from ._settings import parse_loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class RankSelection(Result):
    """The selected rank, and the held-out error of each rank."""

    rank: int
    """The lowest rank that predicts held-out entries as well as any."""
    relative_error: float
    """The held-out error at that rank."""
    range: tuple[int, int]
    """The lowest and the highest rank that the data support, from resampling the samples."""
    ranks: Indices
    """The ranks that were tried."""
    errors: Floats
    """The relative error of each on the held-out entries: √(deviance / null deviance) for a β."""
    standard_errors: Floats
    """The standard error of each one's difference from the lowest."""
    stop: str
    """Always "converged", since Ctrl-C raises."""
    notes: tuple[str, ...]

    def plot(self) -> "Figure":
        """The held-out error against the rank."""
        figure = create_figure()
        axes = figure.add_subplot(xlabel="Rank", ylabel="Held-out relative error")
        axes.errorbar(self.ranks, self.errors, self.standard_errors, marker="o")
        axes.axvline(self.rank, color="gray", linestyle="--", label=f"Chosen: {self.rank}")
        axes.locator_params("x", integer=True)
        axes.legend()
        return figure


def select_rank(
    X: MatrixLike,
    ranks: Iterable[int] = range(1, 21),
    *,
    loss: str | float = "frobenius",
    weights: MatrixLike | None = None,
    absent: Absent = "zero",
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> RankSelection:
    """Choose among `ranks` by how well each predicts entries that its fit did not see.

    Ranks too high for the data are skipped, with a note. The other arguments are as in `NMF`.
    """
    fields = _native.select_rank(
        to_observations(X, weights, absent),
        [validate_integer("an item of ranks", rank) for rank in ranks],
        {"loss": parse_loss(loss)[0], "seed": resolve_seed(random_state)},
        create_runner(n_jobs, verbose),
    )
    curve = fields.pop("curve")
    fields |= {f"{name}s": np.array([score[name] for score in curve]) for name in curve[0]}
    fields["notes"] = emit_warnings(fields["notes"])
    return RankSelection(**fields)
