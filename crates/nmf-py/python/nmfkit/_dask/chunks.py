"""A Dask array as blocks of samples."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import dask
import dask.array
import dask.base
import numpy as np

from .. import _native
from .._arrays import (
    Absent,
    Floats,
    MatrixLike,
    SampleFunction,
    get_working_dtype,
    to_matrix,
    to_observations,
)
from .._running import Runner, create_runner

Subtree: TypeAlias = tuple[int, int, bytes]
"""The index of the first block, the number of blocks, and their merged reply."""


class Chunk(NamedTuple):
    """Some consecutive samples, not yet computed."""

    first_sample: int
    absent: Absent
    arrays: list[Any]
    """The delayed values, and their weights if there are any."""


class BlockInput(NamedTuple):
    """What the native module takes in place of `Observations`."""

    blocks: list[tuple[int, _native.Block]] | Callable[[bytes], list[Subtree]]
    """The blocks with their indices, or a function that runs a request on them."""
    is_single_precision: bool


def get_client() -> Any:
    """The `distributed` client that Dask would compute with, or None for a local scheduler."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


def create_block(
    first_sample: int, absent: Absent, values: MatrixLike, weights: MatrixLike | None = None
) -> _native.Block:
    return _native.Block(to_observations(values, weights, absent), first_sample)


class ChunkedObservations:
    """The `Observations` of a Dask array, in chunks of whole rows."""

    def __init__(self, X: Any, weights: MatrixLike | None, absent: Absent) -> None:
        if X.ndim != 2:
            raise ValueError(f"Expected a 2D array, but X has {X.ndim} dimensions")
        X = _resolve_chunk_sizes(X)
        if 0 in X.shape:
            raise ValueError(f"X is empty: it has {X.shape[0]} samples of {X.shape[1]} features")
        if X.numblocks[1] > 1:
            # The other method, a shuffle between the workers, takes no sparse chunks.
            X = X.rechunk(("auto", -1), method="tasks")
        self._arrays = [X]
        if weights is not None:
            weights = _resolve_chunk_sizes(dask.array.asanyarray(weights))
            if weights.shape != X.shape:
                raise ValueError(f"weights has the shape {weights.shape}, but X has {X.shape}")
            self._arrays.append(weights.rechunk(X.chunks, method="tasks"))
        self._absent, self._dtype = absent, get_working_dtype(X.dtype)
        self._first_samples = (0, *accumulate(X.chunks[0]))
        self.shape: tuple[int, int] = X.shape

    @contextmanager
    def open(self, runner: Runner) -> Iterator[BlockInput]:
        """Computes the chunks, and holds them as blocks until the exit."""
        columns = [array.to_delayed().ravel() for array in self._arrays]
        chunks = [
            Chunk(self._first_samples[index], self._absent, [column[index] for column in columns])
            for index, sample_count in enumerate(self._arrays[0].chunks[0])
            if sample_count > 0
        ]
        is_single_precision = self._dtype == np.float32
        if (client := get_client()) is not None:
            from .cluster import ClusterExecutor

            with ClusterExecutor(client, chunks, self._arrays[0], runner) as executor:
                yield BlockInput(executor.execute, is_single_precision)
            return
        computed = dask.compute(*(chunk.arrays for chunk in chunks))
        blocks = [
            (index, create_block(chunk.first_sample, chunk.absent, *computed[index]))
            for index, chunk in enumerate(chunks)
        ]
        yield BlockInput(blocks, is_single_precision)

    def map_samples(self, compute: SampleFunction, width: int, runner: Runner) -> Floats:
        """The lazy result of `compute`, which gives `width` values for each sample."""
        empty = np.empty((0, width), self._dtype)
        result: Floats = dask.array.map_blocks(
            partial(_compute_chunk, compute, self._absent, self._first_samples, empty),
            *self._arrays,
            chunks=(self._arrays[0].chunks[0], (width,)),
            meta=empty,
            token="nmfkit-transform",
        )
        return result

    def find_labels(self, model: _native.Model, coefficients: Any) -> Any:
        """The lazy dominant component of each sample."""
        return coefficients.map_blocks(
            partial(_find_labels, model), drop_axis=1, meta=np.empty(0, np.intp)
        )


def _find_labels(model: _native.Model, coefficients: Any) -> Any:
    return model.find_labels(to_matrix(coefficients)) if len(coefficients) else np.empty(0, np.intp)


def _resolve_chunk_sizes(array: Any) -> Any:
    """A boolean selection leaves the sizes unknown. Dask would write them to the caller's array."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _compute_chunk(
    compute: SampleFunction,
    absent: Absent,
    first_samples: tuple[int, ...],
    empty: Any,
    values: MatrixLike,
    weights: MatrixLike | None = None,
    block_id: tuple[int, int] = (0, 0),
) -> Any:
    if values.shape[0] == 0:
        return empty
    # Dask runs one chunk on each of its threads.
    runner = create_runner(1)._replace(first_sample=first_samples[block_id[0]])
    return compute(to_observations(values, weights, absent), runner).astype(empty.dtype, copy=False)
