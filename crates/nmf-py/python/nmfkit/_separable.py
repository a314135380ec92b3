"""Separable NMF: anchors, the enclosing ellipsoid and the theorems' bounds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _native
from ._arrays import Floats, Indices, MatrixLike, to_matrix
from ._native import Bound
from ._running import (
    RandomState,
    Result,
    create_figure,
    create_runner,
    resolve_seed,
    validate_integer,
    validate_optional_integer,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Anchors(Result):
    """The samples that the others are mixtures of."""

    indices: Indices
    """Their rows, in the order picked."""
    vertices: Floats
    """r × features: those rows; for "smoothed", the median of each one's neighbors; for
    "min-volume", the vertices of the smallest simplex, to which those rows are nearest."""

    def plot(self) -> "Figure":
        """Each vertex as a line."""
        figure = create_figure()
        axes = figure.add_subplot(xlabel="Feature")
        axes.plot(self.vertices.T, label=[f"Row {index}" for index in self.indices])
        figure.legend(loc="outside right upper")
        return figure


def anchors(
    X: MatrixLike,
    r: int,
    method: str = "preconditioned",
    *,
    normalize: bool = False,
    neighbours: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Anchors:
    """Pick the r rows of X that the others are mixtures of. Rows that are all NaN are skipped.

    Parameters
    ----------
    method : str, default="preconditioned"
        "spa" and "preconditioned" are Mizutani's Algorithms 1 and 2. The others are
        "prewhitened", "post-processed", "lifted", "snpa", "smoothed", "robust" and "vca".
        "min-volume" is minimum-volume NMF, which needs no pure row.
    normalize : bool, default=False
        Scale each row to unit 1-norm first, which amplifies the noise of dark ones.
    neighbours : int, optional
        For "smoothed", how many rows make a vertex.
    random_state : int, RandomState, Generator or None, default=0
        For "vca" and "min-volume".
    n_jobs, verbose
        As in `NMF`.
    """
    settings = {
        "rank": validate_integer("the rank", r),
        "method": method,
        "normalize": bool(normalize),
        "seed": resolve_seed(random_state),
        "neighbours": validate_optional_integer("neighbours", neighbours),
    }
    return Anchors(**_native.anchors(to_matrix(X), settings, create_runner(n_jobs, verbose)))


@dataclass(frozen=True, repr=False, eq=False)
class Ellipsoid(Result):
    """The ellipsoid p @ matrix @ p ≤ 1, with the evidence that no other is much smaller."""

    matrix: Floats
    factor: Floats
    """C, with C.T @ C = matrix. `points @ C.T` lie in the unit ball."""
    support: Indices
    """The rows that touch the ellipsoid."""
    weights: Floats
    """Their dual weights, which sum to one."""
    gap: float
    """−log det(matrix) is at most this far above its minimum."""


def mvee(
    points: MatrixLike, tol: float = 1e-9, *, n_jobs: int | None = None, verbose: int = 0
) -> Ellipsoid:
    """The origin-centered ellipsoid of least volume around the rows, which must span their space.

    In r dimensions the gap is about r · `tol` at most. `n_jobs` and `verbose` are as in `NMF`.
    """
    return Ellipsoid(
        **_native.mvee(to_matrix(points, "points"), tol, create_runner(n_jobs, verbose))
    )


@dataclass(frozen=True, repr=False, eq=False)
class Bounds(Result):
    """Guarantees on the largest distance from a picked row to its vertex (arXiv:1506.08387)."""

    kappa: float
    """The condition number of the vertices."""
    sigma_min: float
    """Their smallest singular value."""
    theorem_1: Bound
    """For SPA. The noise is the largest norm of a sample's noise."""
    theorem_2: Bound
    """For preconditioned SPA. The noise is the spectral norm of all of it."""
    corollary_1: Bound
    """For preconditioned SPA, with the noise of Theorem 1, in the form that its proof gives."""
    corollary_1_as_printed: Bound
    """The same without the factor √n_samples on the error. The paper does not prove this form."""


def bounds(vertices: MatrixLike, n_samples: int) -> Bounds:
    """The noise that SPA and preconditioned SPA provably tolerate, for r × features vertices."""
    matrix = to_matrix(vertices, "vertices")
    return Bounds(
        **_native.bounds(matrix, validate_integer("n_samples", n_samples), create_runner(None))
    )
