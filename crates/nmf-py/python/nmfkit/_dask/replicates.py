"""Spreads the replicates of a consensus over a cluster, each worker with a copy of the data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from .. import _native
from .._arrays import Absent, MatrixLike, prepare_weights, to_observations
from .._containers import get_values
from .._running import Runner, create_runner
from .._settings import Settings
from .chunks import get_client

ReplicateFitter: TypeAlias = Callable[[int, list[int]], list[bytes]]
"""Fits the replicates of a rank that have these indices."""


def _fit_replicate(
    X: MatrixLike, weights: MatrixLike, absent: Absent, settings: Settings, rank: int, index: int
) -> bytes:
    data = to_observations(X, weights, absent)
    return _native.fit_replicate(data, settings, rank, index, create_runner(1))


@contextmanager
def distribute_replicates(
    X: MatrixLike, weights: MatrixLike | None, absent: Absent, settings: Settings, runner: Runner
) -> Iterator[ReplicateFitter]:
    """Holds the data on the workers until the exit."""
    if (client := get_client()) is None:
        raise ValueError("distribute is True, but there is no dask.distributed Client")
    from .cluster import release_futures, wait_for_futures

    arrays = [get_values(X), prepare_weights(X, weights, absent)]
    scattered = client.scatter(arrays, broadcast=True, hash=False)

    def fit_replicates(rank: int, indices: list[int]) -> list[bytes]:
        futures = [
            client.submit(_fit_replicate, *scattered, absent, settings, rank, index, pure=False)
            for index in indices
        ]
        try:
            wait_for_futures(futures, runner)
            return list(client.gather(futures))
        finally:
            release_futures(futures)

    try:
        yield fit_replicates
    finally:
        release_futures(scattered)
