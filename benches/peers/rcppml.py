"""RcppML as a peer. It runs in an R process of its own, which times only the call of `nmf`."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from timing import Solver, TimedResult


@cache
def is_installed() -> bool:
    """Whether `Rscript` is on the path and has RcppML. If not, this prints one message."""
    command = ["Rscript", "-e", "library(RcppML)"]
    if shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode:
        return True
    print("Skipping RcppML: no Rscript on PATH has the package.", file=sys.stderr)
    return False


@contextmanager
def start_solvers(x: Any, rank: int) -> Iterator[list[Solver]]:
    """RcppML's solver if it is installed. It has only float64, and a sample in each column."""
    if not is_installed():
        yield []
        return
    with tempfile.TemporaryDirectory() as name:
        directory, (sample_count, feature_count) = Path(name), x.shape
        if sparse.issparse(x):
            x = x.sorted_indices()
            x.indices.astype(np.int32).tofile(directory / "indices")
            x.indptr.astype(np.int32).tofile(directory / "offsets")
        (x.data if sparse.issparse(x) else x).astype(np.float64).tofile(directory / "values")
        arguments = [Path(__file__).with_suffix(".R"), name, feature_count, sample_count, rank]
        command = ["Rscript", *map(str, arguments)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def run(iteration_count: int) -> TimedResult:
                assert process.stdin and process.stdout
                print(iteration_count, file=process.stdin, flush=True)
                seconds = float(process.stdout.readline())
                h, w = np.split(np.fromfile(directory / "factors"), [rank * feature_count])
                return TimedResult(seconds, (w.reshape(-1, rank), h.reshape(rank, -1)))

            yield [Solver("RcppML (f64)", run, growth=1.3)]
