"""Times fits on a local Dask cluster, against the fit in memory and one of `dask.array` products.

python benches/peers/cluster.py [--scale FRACTION] [--tol TOL] [dense] [sparse] [flat]
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from scipy import sparse

import nmfkit

RANK = 20
CHUNK_COUNT = 16
WORKER_COUNT = 2
PEER_TIME_LIMIT = 6
"""As a multiple of the time of nmfkit on the same cluster."""


def generate_dense_chunk(index: int, sample_count: int) -> Any:
    """1,000 features: a product of sparse factors, with positive noise."""
    components = np.maximum(np.random.default_rng(0).random((RANK, 1000), np.float32) - 0.3, 0)
    rng = np.random.default_rng([1, index])
    x = np.maximum(rng.random((sample_count, RANK), np.float32) - 0.3, 0) @ components
    x += np.float32(0.35 * x.mean()) * rng.random(x.shape, np.float32)
    return x


def generate_sparse_chunk(index: int, sample_count: int) -> Any:
    """5,000 features, with counts in about 200 for each sample, from a mixture of four topics."""
    vocabularies = np.argsort(np.random.default_rng(0).random((RANK, 5000)), axis=1)
    rng = np.random.default_rng([1, index])
    topics = np.repeat(rng.integers(RANK, size=(sample_count, 4)), [110, 60, 30, 15], axis=1)
    columns = vocabularies[topics, (5000 * rng.random(topics.shape) ** 2.5).astype(int)]
    rows = np.repeat(np.arange(sample_count), topics.shape[1])
    entries = np.ones(len(rows), np.float32), (rows, columns.ravel())
    return sparse.csr_matrix(entries, shape=(sample_count, 5000))


def persist_chunks(client: Client, generate: Callable[[int, int], Any], sample_count: int) -> Any:
    """An array with the same number of chunks on each worker."""
    workers, example = list(client.nthreads()), generate(0, 1)
    shape = sample_count // CHUNK_COUNT, example.shape[1]
    futures = [
        client.submit(generate, index, shape[0], workers=[workers[index % len(workers)]])
        for index in range(CHUNK_COUNT)
    ]
    x = da.concatenate([da.from_delayed(each, shape, meta=example[:0]) for each in futures])
    wait(x := x.persist())
    return x


def run_sweeps(factor: Any, cross: Any, gram: Any, sweep_count: int) -> Any:
    """HALS on a factor with a row for each item."""
    rows, cross = factor.T.copy(), cross.T.copy()
    for k in list(range(len(rows))) * sweep_count:
        rows[k] = np.maximum(rows[k] + (cross[k] - gram[k] @ rows) / max(gram[k, k], 1e-12), 0)
    return rows.T


def fit_with_products(x: Any, start: Any, target: float, timeout: float) -> tuple[int, float]:
    """HALS with persisted coefficients and one graph an iteration, with nmfkit's number of sweeps.

    It stops at the loss `target`, and returns its iterations and its loss.
    """
    is_sparse, deadline = sparse.issparse(x._meta), time.perf_counter() + timeout
    sweep_count, h, meta = 2 if is_sparse else 5, start.T, np.empty((0, 0), np.float32)
    w = da.zeros((x.shape[0], RANK), chunks=(x.chunks[0], -1), dtype=np.float32)

    def sum_squares(chunk: Any) -> float:
        return float(np.square(chunk.data if is_sparse else chunk).sum(dtype=np.float64))

    total = sum(dask.compute(*map(dask.delayed(sum_squares), x.to_delayed().ravel())))
    iteration_count, loss = 0, np.inf
    while loss > target and time.perf_counter() < deadline:
        # `da.matmul` takes no SciPy chunks, and is slower on dense ones.
        cross = x.map_blocks(lambda chunk, h=h: chunk @ h, chunks=w.chunks, meta=meta)
        w = da.map_blocks(run_sweeps, w, cross, h.T @ h, sweep_count, meta=meta).persist()
        products = da.blockwise(
            lambda chunk, rows: (chunk.T @ rows)[None], "ijk", x, "ij", w, "ik",
            adjust_chunks={"i": 1}, meta=meta[None],
        )  # fmt: skip
        cross, gram = dask.compute(products.sum(axis=0), da.dot(w.T, w))
        h = run_sweeps(h, cross, gram, sweep_count)
        exact = h.astype(np.float64)
        loss = 0.5 * total - np.vdot(exact, cross) + 0.5 * np.vdot(exact.T @ exact, gram)
        iteration_count += 1
    return iteration_count, float(loss)


def time_fit(x: Any, **settings: Any) -> tuple[float, Any]:
    start_time = time.perf_counter()
    model = nmfkit.NMF(RANK, **settings).fit(x)
    return time.perf_counter() - start_time, model


def compare_times(name: str, x: Any, tol: float) -> None:
    whole = x.compute()
    memory_seconds, in_memory = time_fit(whole, tol=tol, n_jobs=WORKER_COUNT)
    # The peer is given nmfkit's start at no charge.
    start = nmfkit.NMF(RANK, init="nndsvd", tol=0, max_iter=1).fit(whole).components_
    del whole
    seconds, model = time_fit(x, tol=tol)
    loss = model.reconstruction_err_**2 / 2
    print(
        f"{name} {x.shape}: in memory {memory_seconds:.2f} s, {in_memory.n_iter_} iterations; "
        f"on Dask {seconds:.2f} s, {model.n_iter_} iterations, {seconds / memory_seconds:.2f} "
        f"times as long, at {2 * loss / in_memory.reconstruction_err_**2:.5f} of the loss"
    )
    start_time = time.perf_counter()
    count, peer_loss = fit_with_products(x, start, 1.001 * loss, PEER_TIME_LIMIT * seconds)
    peer_seconds = time.perf_counter() - start_time
    print(
        f"  dask.array: {peer_seconds:.2f} s, {count} iterations, {peer_seconds / seconds:.1f} "
        f"times as long, at {peer_loss / loss:.4f} of the loss (it stops at 1.001)"
    )


def trace_scheduler(client: Client, cluster: LocalCluster) -> None:
    """The scheduler's size and speed in each fifth of 500 iterations. It shares this process."""
    x, scheduler = persist_chunks(client, generate_sparse_chunk, 16_000), cluster.scheduler
    samples = []
    with ThreadPoolExecutor(1) as threads:
        fit = threads.submit(time_fit, x, tol=0, max_iter=500)
        while not fit.done():
            memory = scheduler.proc.memory_info().rss / 1e6
            samples.append((time.perf_counter(), scheduler.n_tasks, len(scheduler.tasks), memory))
            time.sleep(0.05)
        fit.result()
    for part in np.array_split(np.array(samples), 5):
        seconds, task_count = (part[-1] - part[0])[:2]
        print(
            f"{1e3 * WORKER_COUNT * seconds / task_count:.1f} ms a round, at most "
            f"{part[:, 2].max():.0f} tasks and {part[:, 3].max():.1f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["dense", "sparse", "flat"])
    parser.add_argument("--scale", type=float, default=1, help="of 2 GB and 50 million entries")
    parser.add_argument("--tol", type=float, default=nmfkit.NMF().tol)
    arguments = parser.parse_args()
    cluster = LocalCluster(
        n_workers=WORKER_COUNT, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        client.run(exec, "import nmfkit")
        for name, generate, sample_count in [
            ("dense", generate_dense_chunk, 500_000),
            ("sparse", generate_sparse_chunk, 260_000),
        ]:
            if name in arguments.names:
                scaled = int(arguments.scale * sample_count)
                compare_times(name, persist_chunks(client, generate, scaled), arguments.tol)
        if "flat" in arguments.names:
            trace_scheduler(client, cluster)


if __name__ == "__main__":
    main()
