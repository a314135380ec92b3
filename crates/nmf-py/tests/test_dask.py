"""Dask arrays, on the local scheduler and on a cluster of processes."""

import gc
import os
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import anndata
import dask
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from distributed.scheduler import TaskGroup
from numpy.testing import assert_allclose, assert_array_equal

import nmfkit
from nmfkit import NMF, ConsensusNMF

TIMEOUT_SECONDS = 60
CHUNKS = ((7, 20, 0, 3, 11, 9, 4, 6), -1)
SHORT_FIT = {"n_components": 3, "tol": 0, "max_iter": 15}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, TIMEOUT_SECONDS)
        yield client


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def count_blocks(client):
    def count_worker_blocks():
        from nmfkit._dask.cluster import _BLOCKS

        return len(_BLOCKS)

    return sorted(client.run(count_worker_blocks).values())


def count_task_groups():
    """The scheduler runs in this process."""
    return sum(type(value) is TaskGroup for value in gc.get_objects())


def wait_for_tasks(cluster, count):
    target = cluster.scheduler.n_tasks + count
    wait_until(lambda: cluster.scheduler.n_tasks >= target)


@pytest.mark.parametrize("loss", ["frobenius", "kl", 0.5, "huber", "cauchy"])
@pytest.mark.parametrize("has_missing", [False, True])
def test_each_loss_gives_the_fit_of_the_whole_array(X, loss, has_missing):
    if has_missing:
        X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    model = NMF(3, loss=loss)
    W = model.fit_transform(da.from_array(X, CHUNKS))
    assert isinstance(W, da.Array) and W.chunks == (CHUNKS[0], (3,))
    assert_allclose(W.compute(), model.transform(X), rtol=1e-5, atol=1e-5)
    assert_allclose(model.reconstruction_err_, NMF(3, loss=loss).fit(X).reconstruction_err_, 1e-3)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: da.from_array(X, (25, 5)),
        lambda X: da.from_array(X.astype(np.int64), 25),
        lambda X: da.from_array(X, CHUNKS).map_blocks(scipy.sparse.csr_array),
        lambda X: da.from_array(X, (-1, 5)).map_blocks(scipy.sparse.csc_matrix),
        lambda X: (doubled := da.from_array(np.vstack([X, -X]), (25, -1)))[doubled[:, 0] > 0],
    ],
    ids=["split features", "integers", "CSR", "CSC by columns", "unknown sizes"],
)
def test_any_chunks_give_the_same_fit(X, convert):
    expected = NMF(**SHORT_FIT).fit_transform(X)
    assert_allclose(NMF(**SHORT_FIT).fit_transform(convert(X)).compute(), expected, atol=1e-6)


def test_weights_apply_to_a_transform_but_not_to_a_fit(X):
    X, weights = X.astype(np.uint8), np.random.default_rng(1).random(X.shape)
    chunked = da.from_array(X, CHUNKS)
    model = NMF(**SHORT_FIT).fit(chunked)
    for given in (weights, da.from_array(weights, 13)):
        W = model.transform(chunked, weights=given)
        assert W.dtype == W.compute().dtype == model.components_.dtype == np.float32
        assert_allclose(W.compute(), model.transform(X, weights=weights), rtol=1e-5)
    with pytest.raises(ValueError, match="does not support weights"):
        model.fit(chunked, weights=weights)


def test_a_lazily_read_anndata_keeps_its_labels(X, tmp_path):
    genes = pd.DataFrame(index=[f"gene{index}" for index in range(17)])
    cells = anndata.AnnData(scipy.sparse.csr_matrix(X), var=genes)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    with h5py.File(tmp_path / "cells.h5ad") as store:
        cells.X = anndata.experimental.read_elem_lazy(store["X"], chunks=(25, -1))
    model = NMF(**SHORT_FIT).fit(cells)
    assert list(model.feature_names_in_) == list(genes.index)
    W = model.transform(cells[:, ::-1].copy())
    assert isinstance(W, da.Array)
    assert_allclose(W.compute(), NMF(**SHORT_FIT).fit_transform(X), atol=1e-6)


def test_transforms_are_lazy_and_equal_those_in_memory(X, client):
    model, chunked = NMF(3, loss="huber").fit(X), da.from_array(X, CHUNKS)
    for compute in (
        model.transform,
        model.entry_distrust,
        lambda data: nmfkit.nnls(data, model.components_, sum_to_one=True),
    ):
        assert isinstance(result := compute(chunked), da.Array)
        assert_allclose(result.compute(), compute(X), rtol=1e-6, atol=1e-6)


def test_the_bytes_do_not_depend_on_the_workers(X, client):
    chunked = da.from_array(X, CHUNKS)
    with dask.config.set(scheduler="threads"):
        expected = NMF(**SHORT_FIT).fit(chunked).components_
    assert_array_equal(NMF(**SHORT_FIT).fit(chunked).components_, expected)
    workers = list(client.nthreads())
    for owners in (workers[:1], workers):
        parts = np.split(X, np.cumsum(CHUNKS[0])[:-1])
        futures = [
            client.submit(np.copy, part, workers=[owners[index % len(owners)]], pure=False)
            for index, part in enumerate(parts)
        ]
        blocks = [
            da.from_delayed(*pair, X.dtype)
            for pair in zip(futures, map(np.shape, parts), strict=True)
        ]
        assert_array_equal(
            NMF(**SHORT_FIT).fit(da.concatenate(blocks).persist()).components_, expected
        )


def test_a_consensus_of_chunks_or_of_distributed_replicates(X, client):
    settings = {"n_components": 2, "n_replicates": 4}
    expected = ConsensusNMF(**settings).fit(X)
    distributed = ConsensusNMF(**settings, distribute=True).fit(X)
    assert_array_equal(distributed.components_, expected.components_)
    assert_array_equal(distributed.stability_, expected.stability_)
    with dask.config.set(scheduler="threads"):
        chunked = ConsensusNMF(**settings)
        assert isinstance(chunked.fit_transform(da.from_array(X, CHUNKS)), da.Array)
        assert_allclose(chunked.components_, expected.components_, atol=1e-4)
        assert_array_equal(chunked.labels_.compute(), expected.labels_)
        with pytest.raises(ValueError, match="no dask.distributed Client"):
            distributed.fit(X)


def test_errors_name_the_sample_and_release_the_blocks(X, client):
    model = NMF(3, loss="kl").fit(X)
    X[41, 2] = X[58, 0] = -1
    chunked = da.from_array(X, CHUNKS)
    with pytest.raises(ValueError, match="sample 41, feature 2"):
        model.fit(chunked)
    with pytest.raises(ValueError, match="sample 41, feature 2"):
        model.transform(chunked)[:50].compute()
    with pytest.raises(FileNotFoundError):
        model.fit(chunked.map_blocks(lambda _: np.load("absent.npy"), meta=X[:0]))
    wait_until(lambda: count_blocks(client) == [0, 0])


@pytest.mark.parametrize(
    ("X", "message"),
    [(da.ones(5), "2D"), (da.ones((0, 3)), "empty"), (da.ones((2, 2)) * 1j, "omplex")],
)
def test_an_invalid_array_is_a_value_error(X, message):
    with pytest.raises(ValueError, match=message):
        NMF(1).fit(X)


@pytest.mark.usefixtures("default_sigint_handler")
def test_the_scheduler_keeps_no_old_tasks_and_ctrl_c_releases_the_blocks(X, client, cluster):
    def measure_and_interrupt():
        try:
            wait_for_tasks(cluster, 60)
            group_count = count_task_groups()
            wait_for_tasks(cluster, 60)
            growth = count_task_groups() - group_count
            return growth, len(cluster.scheduler.tasks), count_blocks(client)
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor(1) as threads, pytest.raises(KeyboardInterrupt):
        measured = threads.submit(measure_and_interrupt)
        NMF(3, tol=0, max_iter=10**9).fit(da.from_array(X, CHUNKS))
    group_growth, task_count, block_counts = measured.result()
    assert group_growth <= 0 and task_count < 50 and sum(block_counts) == 7
    wait_until(lambda: count_blocks(client) == [0, 0] and not cluster.scheduler.tasks)


def test_the_scheduler_keeps_no_old_requests(client):
    chunked = da.random.default_rng(0).random((4, 5000), chunks=(2, -1))
    model = NMF(2, tol=0, max_iter=1).fit(chunked)
    tracemalloc.start()
    try:
        model.set_params(max_iter=30).fit(chunked)
        gc.collect()
        traces = tracemalloc.take_snapshot().traces
    finally:
        tracemalloc.stop()
    assert sum(trace.size >= model.components_.nbytes for trace in traces) < 10


def test_a_fit_finishes_after_a_worker_is_killed(X, client, cluster):
    # With this many features, each request is scattered.
    X = np.tile(X, 20)
    settings, chunked = {"n_components": 3, "tol": 0, "max_iter": 100}, da.from_array(X, CHUNKS)
    with ThreadPoolExecutor(1) as threads:
        fit = threads.submit(NMF(**settings).fit, chunked)
        wait_for_tasks(cluster, 120)
        process_id = min(client.run(os.getpid).values())
        assert min(count_blocks(client)) > 0 and not fit.done()
        os.kill(process_id, signal.SIGKILL)
        error = fit.result(TIMEOUT_SECONDS).reconstruction_err_
    assert_allclose(error**2, NMF(**settings).fit(X).reconstruction_err_ ** 2, rtol=1e-3)
