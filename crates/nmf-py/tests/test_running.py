"""Threads, signals and processes."""

import multiprocessing
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nmfkit
from nmfkit import NMF

# Large enough for the work to be shared among threads.
LARGE = np.random.default_rng(0).random((3000, 200), np.float32)
NON_TERMINATING = {"n_components": 8, "tol": 0, "max_iter": 10**9}


def fit_components(n_jobs=None):
    return NMF(8, tol=0, max_iter=5, n_jobs=n_jobs).fit(LARGE).components_


@pytest.mark.parametrize("n_jobs", [1, 3, -2])
def test_any_number_of_threads_gives_the_same_bytes(n_jobs):
    assert_array_equal(fit_components(n_jobs), fit_components())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork():
    expected = fit_components(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_components, [2]).get(timeout=60), expected)


def test_fits_run_in_joblib_workers_and_python_threads():
    model = NMF(8, tol=0, max_iter=5)
    fits = joblib.Parallel(2)(joblib.delayed(model.fit)(LARGE) for _ in range(2))
    with ThreadPoolExecutor(3) as threads:
        results = [fit.components_ for fit in fits] + list(
            threads.map(fit_components, [1, 1, None])
        )
    for result in results:
        assert_array_equal(result, fit_components())


@pytest.mark.usefixtures("default_sigint_handler")
def test_ctrl_c_stops_a_fit_and_leaves_the_estimator_unfitted():
    # The timer's thread can only run if the fit has released the GIL.
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    model = NMF(**NON_TERMINATING)
    with pytest.raises(KeyboardInterrupt):
        model.fit(LARGE)
    assert not hasattr(model, "components_")


def test_progress_is_printed_only_on_request(X, capsys):
    NMF(3).fit(X)
    assert capsys.readouterr().out == ""
    model = NMF(3, verbose=1).fit(X)
    assert capsys.readouterr().out.splitlines()[-1].startswith(f"Iteration {model.n_iter_}:")


@pytest.mark.parametrize(
    "job",
    [
        lambda X, **options: NMF(3).fit(X).set_params(**options).transform(X),
        lambda X, **options: nmfkit.select_rank(X, [3, 6], **options),
        lambda X, **options: nmfkit.nnls(X, X[:3], **options),
        lambda X, **options: nmfkit.anchors(X, 3, **options),
        lambda X, **options: nmfkit.mvee(X, **options),
        lambda X, **options: nmfkit.unmix(X, 3, **options),
        lambda X, **options: nmfkit.topics(X, 3, **options),
        lambda X, **options: nmfkit.restore(X, **options),
    ],
)
def test_every_job_prints_progress_only_if_verbose(X, job, capsys):
    job(X)
    assert capsys.readouterr().out == ""
    job(X, verbose=1)
    assert capsys.readouterr().out != ""


@pytest.mark.skipif("NMF_BINARY" not in os.environ, reason="NMF_BINARY must name the nmf command")
@pytest.mark.parametrize(("loss", "dtype"), [("frobenius", "f8"), ("kl", "f4"), ("huber", "u2")])
def test_the_command_line_gives_the_same_bytes(X, tmp_path, loss, dtype):
    X, out = X.astype(dtype), tmp_path / "out"
    np.save(tmp_path / "X.npy", X)
    options = ["-r", "3", "--loss", loss, "--seed", "7", "--quiet", "-o", out]
    subprocess.run([os.environ["NMF_BINARY"], "fit", tmp_path / "X.npy", *options], check=True)
    model = NMF(3, loss=loss, random_state=7)
    assert_array_equal(model.fit_transform(X), np.load(out / "W.npy"), strict=True)
    assert_array_equal(model.components_, np.load(out / "H.npy"), strict=True)
