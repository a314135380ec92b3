"""The races against weighted Manhattan NMF in NumPy, on the cropped faces with 10% noise."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import wnmf
from inputs import load
from timing import Result, time_interleaved

import nmfkit

ITERATIONS = 500
PUBLISHED_PSNR = 24.80


def race_wnmf() -> Iterator[Result]:
    clean = np.ascontiguousarray(load("ORL 32×32", scaled=False).T)
    noisy = wnmf.add_salt_and_pepper(clean, 0.1, np.random.default_rng(0))
    images = np.ascontiguousarray(noisy.T).reshape(-1, 32, 32)
    with_missing = np.where((noisy > 0) & (noisy < wnmf.WHITE), noisy, np.nan).T

    def run_wnmf() -> Any:
        return nmfkit.restore(images, wnmf.RANK, method="wnmf").low_rank.reshape(len(images), -1).T

    def fit_as_missing(iterations: int) -> Any:
        model = nmfkit.NMF(wnmf.RANK, tol=0, max_iter=iterations)
        return (model.fit_transform(with_missing) @ model.components_).T

    iteration_count = next(
        n for n in range(1, 99) if wnmf.compute_psnr(clean, fit_as_missing(n)) > PUBLISHED_PSNR
    )
    cases: dict[str, Callable[[], Any]] = {
        f"WNMF, {ITERATIONS} iterations": run_wnmf,
        f"Noise as missing entries, {iteration_count} iterations": partial(
            fit_as_missing, iteration_count
        ),
    }
    peer = partial(wnmf.fit_wnmf, noisy, ITERATIONS, np.random.default_rng(0))
    *nmfkit_seconds, peer_seconds = time_interleaved([*cases.values(), peer])
    for (case, run), seconds in zip(cases.items(), nmfkit_seconds, strict=True):
        note = f"{wnmf.compute_psnr(clean, run()):.2f} dB"
        yield Result(case, "WNMF in NumPy", seconds, peer_seconds, note=note)
