"""The races of the separable methods and NNLS. Both solvers must give the same answer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cvxpy
import numpy as np
import scipy.optimize
from inputs import load
from timing import Result, compare_calls, measure_peak_bandwidth

import nmfkit

SCENES = [("Samson", 3), ("Jasper", 4), ("Indian Pines", 16)]


def generate_mixtures(samples: int, features: int, rank: int) -> Any:
    rng = np.random.default_rng(0)
    x = rng.dirichlet(np.ones(rank), samples) @ rng.random((rank, features))
    return (x + 0.01 * rng.standard_normal(x.shape)).astype(np.float32)


def run_numpy_spa(x: Any, rank: int, first: int | None = None) -> list[int]:
    """One matrix-vector product a step."""
    norms, basis, indices = np.einsum("ij,ij->i", x, x), np.zeros((rank, x.shape[1]), x.dtype), []
    for k in range(rank):
        indices.append(int(norms.argmax()) if k or first is None else first)
        u = x[indices[-1]]
        for _ in range(2):
            u = u - basis.T @ (basis @ u)
        basis[k] = u / np.linalg.norm(u)
        if k + 1 < rank:
            norms -= np.square(x @ basis[k])
    return indices


def run_wolfe_atwood(points: Any, u: Any, tol: float) -> Any:
    """The ellipsoid's dual weights on a few points."""
    rank = points.shape[1]
    inverse = np.linalg.inv(points.T * u @ points)
    omega = np.einsum("ij,ij->i", points @ inverse, points)
    while True:
        high, low = omega.argmax(), np.where(u > 0, omega, np.inf).argmin()
        j = high if omega[high] - rank >= rank - omega[low] else low
        if abs(omega[j] - rank) <= tol * rank:
            return u
        t = max((omega[j] - rank) / ((rank - 1) * omega[j]), -u[j])
        z, c = inverse @ points[j], t / (1 + t * omega[j])
        u[j] += t
        u /= 1 + t
        inverse = (1 + t) * (inverse - c * np.outer(z, z))
        omega = (1 + t) * (omega - c * np.square(points @ z))


def run_numpy_preconditioned(x: Any, rank: int, tol: float = 1e-5) -> list[int]:
    """A Gram matrix for the reduction, and a working set for the ellipsoid."""
    values, vectors = np.linalg.eigh((x.T @ x).astype(np.float64))
    points = (x @ (vectors[:, -rank:] / np.sqrt(values[-rank:])).astype(x.dtype)).astype(np.float64)
    working, u = np.array(run_numpy_spa(points, rank)), np.full(rank, 1 / rank)
    while True:
        whitened = points @ np.linalg.cholesky(
            np.linalg.inv(points[working].T * u @ points[working])
        )
        omega = np.einsum("ij,ij->i", whitened, whitened)
        if omega.max() <= (1 + 2 * tol) * rank:
            return run_numpy_spa(whitened, rank, first=int(working[u.argmax()]))
        violators = np.setdiff1d(np.argpartition(omega, -4 * rank)[-4 * rank :], working[u > 0])
        working, u = np.r_[working[u > 0], violators], np.r_[u[u > 0], np.zeros(len(violators))]
        u = run_wolfe_atwood(points[working], u, tol)


def race_anchors(method: str, peer: Callable[[Any, int], list[int]]) -> Iterator[Result]:
    cases = [("150,000 × 200", generate_mixtures(150_000, 200, 9), 9)]
    for name, x, rank in cases + [(name, load(name), rank) for name, rank in SCENES]:
        run_nmfkit = partial(nmfkit.anchors, x, rank, method)
        result = compare_calls(f"{name}, r = {rank}", "NumPy", run_nmfkit, partial(peer, x, rank))
        # Samples are compared by value, since a scene may hold the same pixel twice.
        common = {bytes(row) for row in x[run_nmfkit().indices]} & {
            bytes(row) for row in x[peer(x, rank)]
        }
        result.note = f"{len(common)} of {rank} indices agree"
        result.peak_fraction = x.nbytes / result.nmfkit_seconds / measure_peak_bandwidth()
        yield result


def race_mvee() -> Iterator[Result]:
    points = np.random.default_rng(0).standard_normal((1000, 10))

    def run_peer() -> Any:
        matrix = cvxpy.Variable((10, 10), PSD=True)
        inside = cvxpy.sum(cvxpy.multiply(points @ matrix, points), axis=1) <= 1
        cvxpy.Problem(cvxpy.Maximize(cvxpy.log_det(matrix)), [inside]).solve(solver="CLARABEL")
        return matrix.value

    result = compare_calls(
        "1,000 points, r = 10", "cvxpy with Clarabel", partial(nmfkit.mvee, points, 1e-7), run_peer
    )
    gap = np.linalg.slogdet(nmfkit.mvee(points, 1e-7).matrix)[1] - np.linalg.slogdet(run_peer())[1]
    result.note = f"log det differs by {abs(gap):.0e}"
    yield result


def race_nnls() -> Iterator[Result]:
    x = generate_mixtures(150_000, 200, 9).astype(np.float64)
    components = x[run_numpy_spa(x, 9)]

    def run_peer(samples: Any) -> Any:
        basis = np.ascontiguousarray(components.T)
        return np.array([scipy.optimize.nnls(basis, sample)[0] for sample in samples])

    result = compare_calls(
        "150,000 × 200, r = 9, f64",
        "SciPy",
        partial(nmfkit.nnls, x, components),
        partial(run_peer, x),
    )
    result.note = (
        f"they differ by {np.abs(nmfkit.nnls(x[:999], components) - run_peer(x[:999])).max():.0e}"
    )
    result.peak_fraction = x.nbytes / result.nmfkit_seconds / measure_peak_bandwidth()
    yield result
