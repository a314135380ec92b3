"""The races to fit a matrix."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import nmf_rs
import numpy as np
import rcppml
from inputs import generate_low_rank, load, load_positive
from scipy import sparse
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.feature_extraction.text import TfidfTransformer
from timing import (
    Factors,
    Result,
    Solver,
    TimedResult,
    compare_calls,
    measure_min_time,
    measure_peak_flops,
    run_race,
    time_call,
)

import nmfkit

DENSE = [("ORL 32×32", 40), ("ORL 92×112", 40), ("YaleB", 38), ("Jasper", 4), ("Indian Pines", 16)]
TEXT = [("Reuters", 10), ("Classic3", 3), ("tr45", 10)]
KL = "kullback-leibler"
DIVERGENCES = [
    ("ORL 32×32", 25, KL),
    ("Jasper", 4, KL),
    ("ORL 32×32", 25, "itakura-saito"),
    ("Samson", 3, "itakura-saito"),
]
INITIALIZATIONS = ["nndsvdar", "nndsvda", "random", "nndsvd"]


def compute_residual_norm(x: Any, factors: Factors) -> float:
    """‖X − WH‖ over the observed entries."""
    w, h = (factor.astype(np.float64) for factor in factors)
    if sparse.issparse(x):
        total = np.square(x.data, dtype=np.float64).sum()
        return math.sqrt(total - 2 * np.vdot(x @ h.T, w) + np.vdot(w.T @ w, h @ h.T))
    residual = x - w @ h
    return float(np.linalg.norm(residual[~np.isnan(residual)]))


def compute_kl_divergence(x: Any, factors: Factors) -> float:
    """Σ x·ln(x/p) − x + p."""
    (w, h), entries = (factor.astype(np.float64) for factor in factors), sparse.coo_matrix(x)
    predicted = np.maximum(np.einsum("ek,ek->e", w[entries.row], h.T[entries.col]), 1e-12)
    return float(
        np.sum(entries.data * (np.log(entries.data / predicted) - 1)) + w.sum(0) @ h.sum(1)
    )


def compute_dense_divergence(x: Any, loss: str, factors: Factors) -> float:
    """The Kullback-Leibler or Itakura-Saito divergence of positive data."""
    predicted = np.maximum(np.matmul(*factors, dtype=np.float64), 1e-12)
    ratio = x / predicted
    if loss == "itakura-saito":
        return float(np.sum(ratio - np.log(ratio) - 1))
    return float(np.sum(x * np.log(ratio) - x + predicted))


def fit_model(model: Any, x: Any) -> Factors:
    return model.fit_transform(x), model.components_


def create_nmfkit_solver(x: Any, rank: int, **settings: Any) -> Solver:
    """nmfkit's default initialization. It has no prior, so both solvers minimize the same loss."""
    model = partial(nmfkit.NMF, rank, tol=0, prior=False, **settings)
    return Solver("nmfkit", lambda n: fit_model(model(max_iter=n), x))


def create_sklearn_solver(
    x: Any, rank: int, solver: str, init: str, loss: str = "frobenius"
) -> Solver:
    solve = partial(
        non_negative_factorization,
        x,
        n_components=rank,
        solver=solver,
        beta_loss=loss,
        tol=0,
        random_state=0,
    )
    return Solver(
        f"scikit-learn {solver}, {init}",
        lambda n: solve(init=init, max_iter=n)[:2],
        lambda factors, n: solve(*factors, init="custom", max_iter=n)[:2],
    )


def create_nmf_rs_solver(x: Any, rank: int, method: str) -> Solver:
    """nmf-rs, which has only float64 and dense input."""
    x = x.astype(np.float64)

    def run(n: int) -> Factors:
        w, h = nmf_rs.nndsvd_init(x, rank, fill="zero")
        result = nmf_rs.nmf(x, rank, method, W0=w, H0=h, max_iter=n)
        return result.W, result.H

    return Solver(f"nmf-rs {method} (f64)", run, growth=1.6)


def run_hals_sweep(w: Any, cross: Any, gram: Any) -> None:
    """One HALS sweep over the rows of `w`."""
    for k in range(len(gram)):
        w[k] = np.maximum(w[k] + (cross[k] - gram[k] @ w) / max(gram[k, k], 1e-20), 0)


def create_masked_solvers(x: Any, rank: int) -> list[Solver]:
    """HALS on data filled in from the fit, and weighted multiplicative updates."""
    observed, zeroed = ~np.isnan(x), np.nan_to_num(x)
    mask, scale = observed.astype(x.dtype), 2 * math.sqrt(np.nanmean(x) / rank)

    def initialize() -> Factors:
        rng = np.random.default_rng(0)
        return scale * rng.random((len(x), rank), x.dtype), scale * rng.random(
            (rank, x.shape[1]), x.dtype
        )

    def run_imputed_hals(factors: Factors, n: int) -> Factors:
        wt, h, missing_mask = np.ascontiguousarray(factors[0].T), factors[1], 1 - mask
        for _ in range(n):
            filled = wt.T @ h
            filled *= missing_mask
            filled += zeroed
            for factor, other, data in [(h, wt, filled), (wt, h, filled.T)]:
                cross, gram = other @ data, other @ other.T
                for _ in range(2):
                    run_hals_sweep(factor, cross, gram)
        return wt.T, h

    def run_weighted_updates(factors: Factors, n: int) -> Factors:
        w, h = factors
        for _ in range(n):
            h *= (w.T @ zeroed) / (w.T @ (mask * (w @ h)) + 1e-20)
            w *= (zeroed @ h.T) / ((mask * (w @ h)) @ h.T + 1e-20)
        return w, h

    return [
        Solver("NumPy fill-in HALS", lambda n: run_imputed_hals(initialize(), n), run_imputed_hals),
        Solver(
            "NumPy weighted updates",
            lambda n: run_weighted_updates(initialize(), n),
            run_weighted_updates,
        ),
    ]


def measure_peak_fraction(x: Any, rank: int, products: int, **settings: Any) -> float:
    """The fraction of the machine's peak that an iteration's products with the data reach."""
    run = create_nmfkit_solver(x, rank, init="random", **settings).run
    step = (measure_min_time(lambda: run(45), 3) - measure_min_time(lambda: run(5), 3)) / 40
    entry_count = x.size if sparse.issparse(x) else np.count_nonzero(~np.isnan(x))
    return float(2 * products * entry_count * rank / step / measure_peak_flops())


def race_least_squares(
    case: str, x: Any, rank: int, peers: Sequence[Solver], margin: float
) -> Result:
    """A race to within `margin` of the lowest error that long fits by either library reach."""
    error = partial(compute_residual_norm, x)
    long_fits = [
        nmfkit.NMF(rank, init=init, tol=1e-6, max_iter=600, prior=False)
        for init in (None, "random")
    ]
    if sparse.issparse(x):
        long_fits.append(NMF(rank, random_state=0))
    best = min(error(fit_model(model, x)) for model in long_fits)
    result = run_race(
        f"{case}, r = {rank}", create_nmfkit_solver(x, rank), peers, error, best * (1 + margin)
    )
    result.peak_fraction = measure_peak_fraction(
        x, rank, 2 if sparse.issparse(x) or np.isfinite(x).all() else 4
    )
    return result


def create_sklearn_solvers(x: Any, rank: int) -> list[Solver]:
    return [create_sklearn_solver(x, rank, "cd", init) for init in INITIALIZATIONS] + [
        create_sklearn_solver(x, rank, "mu", "nndsvda")
    ]


def race_dense() -> Iterator[Result]:
    for name, rank in DENSE:
        x = load(name)
        peers = [*create_sklearn_solvers(x, rank), create_nmf_rs_solver(x, rank, "ehals")]
        with rcppml.start_solvers(x, rank) as r_peers:
            yield race_least_squares(name, x, rank, peers + r_peers, 0.01)


def race_sparse() -> Iterator[Result]:
    for name, rank in TEXT:
        x = TfidfTransformer().fit_transform(load(name)).astype(np.float32)
        with rcppml.start_solvers(x, rank) as r_peers:
            peers = r_peers + create_sklearn_solvers(x, rank)
            result = race_least_squares(f"{name} tf-idf", x, rank, peers, 0.001)
        for peer in r_peers:
            point = peer.find_target_point(result.target)
            result.note += f"; {peer.name}: " + (f"{1e3 * point[1]:.0f} ms" if point else "stalled")
        yield result


def race_divergence(
    case: str, x: Any, rank: int, loss: str, error: Callable[[Factors], float]
) -> Result:
    """A race to within 0.5% of the loss that scikit-learn reaches in 200 iterations."""
    peers = [
        create_sklearn_solver(x, rank, "mu", init, loss)
        for init in ("nndsvda", "nndsvdar", "random")
    ]
    target = 1.005 * error(time_call(partial(peers[0].run, 200)).value)
    solver = create_nmfkit_solver(x, rank, beta_loss=loss)
    result = run_race(f"{case}, r = {rank}", solver, peers, error, target)
    result.peak_fraction = measure_peak_fraction(x, rank, 4, beta_loss=loss)
    return result


def race_sparse_kl() -> Iterator[Result]:
    for name, rank in TEXT:
        x = load(name)
        yield race_divergence(name, x, rank, KL, partial(compute_kl_divergence, x))


def race_dense_divergences() -> Iterator[Result]:
    for name, rank, loss in DIVERGENCES:
        x = load_positive(name)
        error = partial(compute_dense_divergence, x, loss)
        yield race_divergence(f"{name}, {loss}", x, rank, loss, error)


def race_missing() -> Iterator[Result]:
    faces, synthetic = load("ORL 32×32"), generate_low_rank(2000, 1000, 10)
    # At 90%, rank 40 would have more unknowns than the faces have known pixels.
    cases = [
        ("ORL", faces, 25, 40),
        ("ORL", faces, 90, 5),
        ("Synthetic", synthetic, 25, 10),
        ("Synthetic", synthetic, 90, 10),
    ]
    for name, full, percent, rank in cases:
        x = np.where(np.random.default_rng(0).random(full.shape) < percent / 100, np.nan, full)
        yield race_least_squares(
            f"{name}, {percent}% missing", x, rank, create_masked_solvers(x, rank), 0.01
        )


def compare_defaults(name: str, x: Any, rank: int, loss: str = "frobenius", **limit: Any) -> Result:
    """Both libraries' default fits, each with its own stopping rule."""
    solver = "cd" if loss == "frobenius" else "mu"
    models = [
        nmfkit.NMF(rank, beta_loss=loss, **limit),
        NMF(rank, beta_loss=loss, solver=solver, random_state=0, **limit),
    ]
    losses = {}

    def run_model(index: int) -> TimedResult:
        result = time_call(partial(fit_model, models[index], x))
        if loss == "frobenius":
            losses[index] = compute_residual_norm(x, result.value) ** 2
        elif sparse.issparse(x):
            losses[index] = compute_kl_divergence(x, result.value)
        else:
            losses[index] = compute_dense_divergence(x, loss, result.value)
        return result

    case = f"{name}, {loss}, r = {rank}"
    result = compare_calls(case, "scikit-learn", partial(run_model, 0), partial(run_model, 1))
    result.note = (
        f"our loss is {losses[0] / losses[1] - 1:+.3%}, "
        f"in {models[0].n_iter_} and {models[1].n_iter_} iterations"
    )
    return result


def race_defaults() -> Iterator[Result]:
    for name, rank in [*DENSE, ("Samson", 3), *TEXT]:
        yield compare_defaults(name, load(name), rank)
    for name, rank in TEXT:
        yield compare_defaults(name, load(name), rank, KL)
    for name, rank, loss in DIVERGENCES:
        yield compare_defaults(name, load_positive(name), rank, loss)


def race_high_ranks() -> Iterator[Result]:
    """Default fits, and short ones, in which the exact coefficients are much of the time."""
    faces = load_positive("YaleB")
    yield compare_defaults("ORL 32×32", load("ORL 32×32"), 200)
    yield compare_defaults("Classic3, 10 iterations", load("Classic3"), 200, max_iter=10)
    for rank in (200, 500):
        for loss in ("frobenius", KL):
            yield compare_defaults("YaleB, 10 iterations", faces, rank, loss, max_iter=10)


def race_rank_selection() -> Iterator[Result]:
    """A search of 20 ranks, against one of scikit-learn's fits at the true rank."""
    for dtype in (np.float32, np.float64):
        x = generate_low_rank(20_000, 300, 10).astype(dtype)
        search = partial(nmfkit.select_rank, x, range(1, 21))
        case = f"20,000 × 300, {x.dtype}"
        yield compare_calls(case, "scikit-learn", search, partial(NMF(10, random_state=0).fit, x))


def race_topics() -> Iterator[Result]:
    """The whole job, from counts."""

    def run_peer(counts: Any, rank: int) -> Factors:
        return fit_model(NMF(rank, init="nndsvd"), TfidfTransformer().fit_transform(counts))

    for name, rank in TEXT:
        x = load(name)
        calls = (partial(job, x, rank) for job in (nmfkit.topics, run_peer))
        yield compare_calls(f"{name}, r = {rank}", "scikit-learn", *calls)


def race_initializations() -> Iterator[Result]:
    """Our default start against the fastest of our others."""
    for name, rank in [*DENSE, *TEXT]:
        x = load(name)
        others = [
            replace(create_nmfkit_solver(x, rank, init=init), name=init)
            for init in ("nndsvd", "random", "spa")
        ]
        yield race_least_squares(name, x, rank, others, 0.01)


def race_shapes() -> Iterator[Result]:
    """Shapes that nothing was tuned on: the time to the loss of scikit-learn's default fit."""
    shapes = [
        (20, 8, 2),
        (100, 50, 5),
        (50_000, 12, 3),
        (12, 50_000, 3),
        (20_000, 300, 2),
        (300, 5000, 25),
        (800, 800, 200),
    ]
    layouts: list[Any] = [(np.float32, np.ascontiguousarray), (np.float64, np.asfortranarray)]
    for (samples, features, rank), (dtype, order) in (
        (s, layout) for s in shapes for layout in layouts
    ):
        x = order(generate_low_rank(samples, features, rank), dtype)
        case, error = (
            f"{samples} × {features}, r = {rank}, {x.dtype}, {'F' if np.isfortran(x) else 'C'}",
            partial(compute_residual_norm, x),
        )
        reference = NMF(rank, random_state=0)
        yield run_race(
            case,
            create_nmfkit_solver(x, rank),
            [create_sklearn_solver(x, rank, "cd", "nndsvda")],
            error,
            1.0001 * error(fit_model(reference, x)),
        )
        model = nmfkit.NMF(rank, max_iter=50).fit(x)
        yield compare_calls(
            f"transform of {case}",
            "scikit-learn",
            partial(model.transform, x),
            partial(reference.transform, x),
        )
