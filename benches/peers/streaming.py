"""Compare a streamed `nmf fit` of an h5ad file with one in memory, and at a tenth of the size.

    cargo build --release -p nmf-cli
    python benches/peers/streaming.py [--nmf target/release/nmf] [--cells 1000000]

It needs Linux, h5py, 6 GB of memory, and 8 GB in the temporary directory.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from timing import measure_command

RANK = 20
ENTRIES_PER_CELL = 300
GENES_PER_STRATUM = 64
GENE_COUNT = ENTRIES_PER_CELL * GENES_PER_STRATUM
CELLS_PER_WRITE = 10_000


@dataclass
class Measurement:
    """The longer of two runs, and the time of each of its further iterations."""

    seconds: float
    heap: float
    iteration_seconds: float
    objective: float


def write_h5ad(path: Path, cell_count: int) -> None:
    """CSR counts with one gene from each stratum, which the cell's type chooses half the time."""
    rng = np.random.default_rng(0)
    markers = rng.integers(GENES_PER_STRATUM, size=(RANK, ENTRIES_PER_CELL), dtype=np.int32)
    strata = np.arange(0, GENE_COUNT, GENES_PER_STRATUM, dtype=np.int32)
    with h5py.File(path, "w") as file:
        for name, count in [("obs", cell_count), ("var", GENE_COUNT)]:
            labels = np.array([f"{name}-{index:014}" for index in range(count)], dtype=object)
            file.create_dataset(f"{name}/_index", data=labels, dtype=h5py.string_dtype())
        x = file.create_group("X")
        x.attrs.update({"encoding-type": "csr_matrix", "shape": (cell_count, GENE_COUNT)})
        x["indptr"] = np.arange(cell_count + 1) * ENTRIES_PER_CELL
        size = cell_count * ENTRIES_PER_CELL
        indices = x.create_dataset("indices", size, np.int32, chunks=True)
        data = x.create_dataset("data", size, np.float32, chunks=True)
        for first in range(0, cell_count, CELLS_PER_WRITE):
            count = min(CELLS_PER_WRITE, cell_count - first)
            draws = rng.integers(256, size=(count, ENTRIES_PER_CELL), dtype=np.uint8)
            is_marker = draws >= 128
            own_markers = markers[rng.integers(RANK, size=count)]
            genes = strata + np.where(is_marker, own_markers, draws % GENES_PER_STRATUM)
            entries = slice(first * ENTRIES_PER_CELL, (first + count) * ENTRIES_PER_CELL)
            indices[entries] = genes.ravel()
            data[entries] = (1 + draws % 3 + 2 * is_marker).astype(np.float32).ravel()


def measure_fit(command: list[str], directory: Path, iteration_count: int) -> Measurement:
    """Time a fit of two iterations, and one with `iteration_count` more."""
    flags = ["-r", str(RANK), "--tol", "0", "-o", str(directory), "--force", "--quiet"]
    short, (seconds, heap) = (
        measure_command([*command, *flags, "--max-iter", str(count)])
        for count in (2, 2 + iteration_count)
    )
    summary = json.loads((directory / "summary.json").read_text(encoding="utf-8"))
    if ("streaming" in summary) != ("--memory-limit" in command):
        raise RuntimeError(f"{command} did not take the expected route")
    return Measurement(seconds, heap, (seconds - short[0]) / iteration_count, summary["objective"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nmf", default="target/release/nmf")
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--megabytes", type=int, default=600, help="the memory limit")
    parser.add_argument("--iterations", type=int, default=6)
    parser.add_argument("--losses", nargs="+", default=["frobenius", "kl"])
    arguments = parser.parse_args()
    # A tenth of the data would fit within the full limit.
    limit, half_limit = (["--memory-limit", f"{arguments.megabytes // n}M"] for n in (1, 2))
    print("| Cells | Loss | Route | Total, s | Iteration, s | Heap, MB | Objective |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "cells.h5ad"
        for cell_count, routes in [
            (arguments.cells // 10, {"streamed": half_limit}),
            (arguments.cells, {"streamed": limit, "in memory": []}),
        ]:
            write_h5ad(path, cell_count)
            for loss in arguments.losses:
                for route, flags in routes.items():
                    command = [arguments.nmf, "fit", str(path), "--loss", loss, *flags]
                    fit = measure_fit(command, Path(name) / "out", arguments.iterations)
                    times = f"{fit.seconds:.1f} | {fit.iteration_seconds:.2f}"
                    results = f"{times} | {fit.heap:.0f} | {fit.objective:.6e}"
                    print(f"| {cell_count:,} | {loss} | {route} | {results} |", flush=True)


if __name__ == "__main__":
    main()
