"""Time the `nmf` command from start to exit, beside the same job in Python, and sample its heap.

    cargo build --release -p nmf-cli
    python benches/peers/command.py [--nmf target/release/nmf]

It needs Linux, the nmfkit package, and 2 GB in the temporary directory.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from inputs import generate_low_rank
from scipy import sparse
from timing import measure_command, measure_min_time

import nmfkit

Case = tuple[str, list[Any], Callable[[], object] | None]
BANDS = 200
LINE_WIDTH = 1000
BLOCK_LINES = 50


def generate_table_cases(directory: Path) -> Iterator[Case]:
    for samples, features, rank in [(100, 50, 5), (20_000, 300, 10)]:
        x, path = (
            generate_low_rank(samples, features, rank).astype(np.float64),
            directory / "table.csv",
        )
        np.savetxt(path, x, "%.6f", ",")
        size, model = f"{samples:,} × {features} CSV", nmfkit.NMF(rank)
        yield f"fit, {size}", ["fit", path, "-r", rank], partial(model.fit, x)
        yield f"rank, {size}", ["rank", path], partial(nmfkit.select_rank, x)
        yield f"anchors, {size}", ["anchors", path, "-r", rank], partial(nmfkit.anchors, x, rank)


def generate_count_cases(directory: Path) -> Iterator[Case]:
    rng, path = np.random.default_rng(0), directory / "counts.npz"
    x = sparse.random_array(
        (200_000, 36_000), density=1e7 / 7.2e9, format="csr", dtype=np.float32, rng=rng
    )
    x.data = np.ceil(5 * x.data)
    sparse.save_npz(path, x)
    for loss in ("frobenius", "kl"):
        flags = ["-r", 30, "--loss", loss, "--max-iter", 50]
        model = nmfkit.NMF(30, loss=loss, max_iter=50)
        case = f"fit, 10 million entries, {loss}, 50 iterations"
        yield case, ["fit", path, *flags], partial(model.fit, x)


def generate_cube_cases(directory: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    spectra = rng.uniform(500, 5000, (6, BANDS))
    for lines, interleave in [(500, "bip"), (5000, "bip"), (5000, "bil"), (5000, "bsq")]:
        sizes = {"samples": LINE_WIDTH, "lines": lines, "bands": BANDS}
        fields = sizes | {"data type": 12, "byte order": 0, "interleave": interleave}
        header = directory / "cube.hdr"
        header.write_text("ENVI\n" + "".join(f"{k} = {v}\n" for k, v in fields.items()))
        order = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}[interleave]
        shape = tuple((lines, LINE_WIDTH, BANDS)[axis] for axis in order)
        stored = np.memmap(directory / "cube.img", "<u2", "w+", shape=shape)
        cube, block = stored.transpose(np.argsort(order)), (BLOCK_LINES, LINE_WIDTH)
        noise = rng.normal(0, 30, (*block, BANDS))
        for first in range(0, lines, BLOCK_LINES):
            cube[first : first + BLOCK_LINES] = rng.dirichlet([0.3] * 6, block) @ spectra + noise
        stored.flush()
        in_python = partial(nmfkit.unmix, cube) if interleave == "bip" else None
        yield f"unmix, {stored.nbytes / 1e9:.1f} GB, {interleave}", ["unmix", header], in_python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nmf", default="target/release/nmf")
    nmf = parser.parse_args().nmf
    warnings.simplefilter("ignore")
    print("| Job | nmf, s | Its heap, MB | Python, data in memory, s |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for cases in (generate_table_cases, generate_count_cases, generate_cube_cases):
            for case, arguments, in_python in cases(directory):
                command = [nmf, *arguments, "-o", directory / "out", "--force", "--quiet"]
                runs = [measure_command(list(map(str, command)))]
                repeats = 5 if runs[0][0] < 1 else 1
                runs += [measure_command(list(map(str, command))) for _ in range(repeats - 1)]
                seconds, heap = min(runs)
                python = f"{measure_min_time(in_python, repeats):.3f}" if in_python else ""
                print(f"| {case} | {seconds:.3f} | {heap:.0f} | {python} |", flush=True)


if __name__ == "__main__":
    main()
