"""Non-negative least squares."""

from functools import partial

from . import _native
from ._arrays import Absent, Floats, MatrixLike, Observations, to_matrix
from ._containers import get_values
from ._dataset import to_dataset
from ._labels import align_axis, get_labels
from ._running import Runner, create_runner


def nnls(
    X: MatrixLike,
    components: MatrixLike,
    sum_to_one: bool = False,
    *,
    weights: MatrixLike | None = None,
    absent: Absent = "zero",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Floats:
    """The exact W ≥ 0 that minimizes ‖X − W @ components‖, as samples × r.

    `components` is r × features, of any sign. With `sum_to_one`, each row of W sums to one.
    NaN, `weights`, `absent`, `n_jobs` and `verbose` are as in `NMF`, and so is a Dask array.
    """
    components = align_axis(components, get_labels(X, "features"), "features", "components")
    data, rank = to_dataset(X, weights, absent), to_matrix(components, "components").samples
    solve = partial(_solve, get_values(components), bool(sum_to_one))
    return data.map_samples(solve, rank, create_runner(n_jobs, verbose))


def _solve(components: MatrixLike, sum_to_one: bool, data: Observations, runner: Runner) -> Floats:
    # A `Matrix` that is sent to a worker may arrive with its bytes unaligned.
    return _native.nnls(data, to_matrix(components, "components"), sum_to_one, runner)
