"""What the consensus jobs share: the settings of their replicates, and their scores."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Floats
from ._plots import RankScores
from ._running import RandomState, Result, emit_warnings, resolve_seed, validate_integer
from ._settings import Settings

Ranks: TypeAlias = int | Iterable[int] | None
"""One rank, several to choose from, or None to ascend from 1 until they are unstable."""
PathLike: TypeAlias = str | os.PathLike[str]


def build_replicates(
    name: str, ranks: Ranks, count: int, random_state: RandomState, checkpoint: PathLike | None
) -> Settings:
    """`name` is what the caller calls its ranks."""
    listed = [ranks] if isinstance(ranks, str) or not isinstance(ranks, Iterable) else ranks
    return {
        "ranks": None if ranks is None else [validate_integer(name, rank) for rank in listed],
        "count": validate_integer("n_replicates", count, minimum=2),
        "seed": resolve_seed(random_state),
        "checkpoint": None if checkpoint is None else os.fspath(checkpoint),
    }


def convert_scores(fields: dict[str, Any]) -> dict[str, Any]:
    """A native result, with arrays for its scores. Notes that call for action are issued."""
    scores = fields["rank_scores"]
    return fields | {
        "rank_scores": {name: np.array([score[name] for score in scores]) for name in scores[0]},
        "stability": np.array(fields["stability"]),
        "inlier_fractions": np.array(fields["inlier_fractions"]),
        "notes": emit_warnings(fields["notes"]),
    }


@dataclass(frozen=True, repr=False, eq=False)
class ConsensusResult(Result):
    rank: int
    """The highest stable rank."""
    is_stable: bool
    """Whether that rank is stable. If none is, a warning says so."""
    stability: Floats
    """Each component's mean silhouette. Near 1, every replicate finds it."""
    inlier_fractions: Floats
    """For each component, the fraction of the replicates that were not outliers."""
    rank_scores: RankScores
    """As `ConsensusNMF.rank_scores_`."""
    similarities: Floats
    """The cosines between the components of the first replicates, in a block for each component."""
    relative_error: float
    notes: tuple[str, ...]
