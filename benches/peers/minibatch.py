"""The race of `MiniBatchNMF` to the loss at which scikit-learn's stops."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from inputs import generate_low_rank, load
from scipy import sparse
from sklearn.decomposition import MiniBatchNMF
from timing import Result, time_interleaved

import nmfkit

BATCH_SIZE = 1024


def generate_corpus(documents: int, words: int, topics: int, length: int) -> Any:
    """Word counts of documents that each mix a few topics of Zipf-distributed words."""
    rng = np.random.default_rng(0)
    cumulative = rng.dirichlet(np.full(topics, 0.1), documents).cumsum(axis=1)
    rows = np.repeat(np.arange(documents), length)
    topic = (rng.random((documents, length, 1)) > cumulative[:, None, :-1]).sum(axis=2).ravel()
    frequencies = 1 / np.arange(10, words + 10)
    position = rng.choice(words, len(rows), p=frequencies / frequencies.sum())
    columns = np.array([rng.permutation(words) for _ in range(topics)])[topic, position]
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), (documents, words))


def compute_error(x: Any, components: Any, loss: str) -> float:
    """√(2·loss) with the best coefficients, so that only the components are compared."""
    components = np.maximum(components, 1e-9 * components.max())
    return nmfkit.NMF(fixed=components, beta_loss=loss, max_iter=1).fit(x).reconstruction_err_


def fit_stream(x: Any, rank: int, loss: str, batch_count: int) -> Any:
    """`partial_fit` on consecutive batches, from the first again after the last."""
    model, firsts = nmfkit.MiniBatchNMF(rank, beta_loss=loss), range(0, x.shape[0], BATCH_SIZE)
    for index in range(batch_count):
        first = firsts[index % len(firsts)]
        model.partial_fit(x[first : first + BATCH_SIZE])
    return model


def fit_passes(x: Any, rank: int, loss: str, pass_count: int) -> Any:
    return nmfkit.MiniBatchNMF(rank, beta_loss=loss, max_iter=pass_count).fit(x)


def race_case(name: str, x: Any, rank: int, loss: str) -> Iterator[Result]:
    x = x[np.random.default_rng(0).permutation(x.shape[0])]
    peer = partial(MiniBatchNMF(rank, beta_loss=loss, random_state=0).fit, x)
    fitted = peer()
    target = compute_error(x, fitted.components_, loss)
    calls, notes = [], []
    for fit, unit in [(fit_passes, "passes"), (fit_stream, "batches")]:
        for size in (2**power for power in count()):
            ratio = compute_error(x, fit(x, rank, loss, size).components_, loss) / target
            if ratio <= 1 or size == 256:
                break
        calls.append(partial(fit, x, rank, loss, size))
        outcome = f"{ratio**2:.4f} of its loss" + ("" if ratio <= 1 else ", so not reached")
        notes.append(f"{size} {unit} and {fitted.n_iter_} passes; {outcome}")
    peer_seconds, *times = time_interleaved([peer, *calls])
    for method, seconds, note in zip(("fit", "partial_fit"), times, notes, strict=True):
        yield Result(f"{name}, {loss}, {method}", "MiniBatchNMF", seconds, peer_seconds, note=note)


def race_minibatch() -> Iterator[Result]:
    for name, x, rank in [
        ("Indian Pines", load("Indian Pines"), 16),
        ("Reuters", load("Reuters"), 10),
        ("dense 100,000 × 200", generate_low_rank(100_000, 200, 10), 10),
        ("sparse 200,000 × 5,000", generate_corpus(200_000, 5000, 10, 50), 10),
    ]:
        for loss in ("frobenius", "kullback-leibler"):
            yield from race_case(name, x, rank, loss)
