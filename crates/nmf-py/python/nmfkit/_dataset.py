"""The data of the jobs that also take Dask arrays."""

from typing import TYPE_CHECKING, TypeAlias

from ._arrays import Absent, MatrixLike, Observations, prepare_weights, to_observations
from ._containers import get_values, is_dask_array

if TYPE_CHECKING:
    from ._dask.chunks import ChunkedObservations

Dataset: TypeAlias = "Observations | ChunkedObservations"


def to_dataset(X: MatrixLike, weights: MatrixLike | None, absent: Absent) -> Dataset:
    """As `to_observations`, except that a Dask array is not computed."""
    if not is_dask_array(X):
        return to_observations(X, weights, absent)
    from ._dask.chunks import ChunkedObservations

    return ChunkedObservations(get_values(X), prepare_weights(X, weights, absent), absent)
