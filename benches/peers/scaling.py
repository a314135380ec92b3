"""The speedup of large fits and of a consensus, from one thread to every core.

Usage: scaling.py [NAME...]. The data are generated.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from inputs import generate_low_rank
from scipy import sparse
from timing import time_interleaved

import nmfkit

Job = Callable[..., object]


def generate_documents(samples: int, features: int, words: int, topics: int = 20) -> Any:
    """Counts of words whose frequencies follow Zipf's law, in an order set by the topic."""
    rng = np.random.default_rng(0)
    ranks = (features ** rng.random((samples, words))).astype(np.int32) - 1
    orders = np.array([rng.permutation(features) for _ in range(topics)], np.int32)
    document_topics = rng.integers(topics, size=(samples, 2))
    word_topics = document_topics[:, rng.integers(2, size=words)]
    offsets = np.arange(0, ranks.size + 1, words)
    arrays = (np.ones(ranks.size, np.float32), orders[word_topics, ranks].ravel(), offsets)
    counts = sparse.csr_matrix(arrays, (samples, features))
    counts.sum_duplicates()
    return counts


def fit(x: Any, rank: int, iterations: int, **settings: Any) -> object:
    return nmfkit.NMF(rank, tol=0, max_iter=iterations, **settings).fit_transform(x)


def find_consensus(x: Any, n_jobs: int) -> object:
    return nmfkit.ConsensusNMF(range(6, 11), n_replicates=32, n_jobs=n_jobs).fit(x)


def list_jobs() -> Iterator[tuple[str, str, Job]]:
    """Each job's name, its description, and a call that takes `n_jobs`."""
    dense = generate_low_rank(40_000, 2000, 30)
    yield "dense", "40,000 × 2,000, r = 30, 100 iterations", partial(fit, dense, 30, 100)
    yield (
        "dense-kl",
        "10,000 × 2,000, r = 15, 20 iterations",
        partial(fit, dense[:10_000], 15, 20, loss="kl"),
    )
    incomplete = np.where(
        np.random.default_rng(1).random((10_000, 2000)) < 0.25, np.nan, dense[:10_000]
    )
    yield "missing", "10,000 × 2,000, r = 15, 30 iterations", partial(fit, incomplete, 15, 30)
    counts = generate_documents(100_000, 30_000, 130)
    description = f"100,000 × 30,000, {counts.nnz / 1e6:.0f} million entries, r = 20, 30 iterations"
    yield "sparse", description, partial(fit, counts, 20, 30)
    yield "sparse-kl", description, partial(fit, counts, 20, 30, loss="kl")
    small = generate_low_rank(2000, 500, 8)
    yield (
        "consensus",
        "2,000 × 500, ranks 6 to 10, 32 replicates",
        partial(find_consensus, small),
    )


def main() -> None:
    warnings.simplefilter("ignore")
    core_count = min(len(os.sched_getaffinity(0)), 16)
    thread_counts = [1 << bits for bits in range(core_count.bit_length())]
    print("| Job | Case | One thread, s |", *(f"{count} |" for count in thread_counts[1:]))
    print("|---|---|" + "--:|" * len(thread_counts))
    for name, description, job in list_jobs():
        if name in (sys.argv[1:] or [name]):
            first, *others = time_interleaved([partial(job, n_jobs=n) for n in thread_counts])
            ratios = (f"{first / seconds:.1f}× |" for seconds in others)
            print(f"| {name} | {description} | {first:.2f} |", *ratios, flush=True)


if __name__ == "__main__":
    main()
