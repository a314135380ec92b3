"""Time nmf-io's readers beside pandas, SciPy, NumPy, rasterio and scanpy on files of a given size.

    cargo build --release -p nmf-io --example read
    pip install rasterio scanpy
    python benches/peers/readers.py 500

Each figure is the best of three reads from the page cache. nmf-io maps what it can, so its
time for a dense matrix includes one pass over the values.
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import rasterio
import scanpy
import scipy.io
import scipy.sparse

REPEATS = 3
COLUMNS = 200
SPARSE_SHAPE = (100_000, 20_000)
BYTES_PER_CSV_CELL = 9
BYTES_PER_MTX_ENTRY = 32
BANDS = 200
BYTES_PER_TENX_ENTRY = 12
ENTRIES_PER_CELL = 2000
RNG = np.random.default_rng(0)


def write_csv(path: Path, size: int) -> None:
    """Write a labeled table by repeating one block of rows, since pandas writes slowly."""
    block = pd.DataFrame(RNG.random((1000, COLUMNS))).add_prefix("f")
    header, rows = block.to_csv(float_format="%.6f").split("\n", 1)
    copies = max(1, size // (block.size * BYTES_PER_CSV_CELL))
    path.write_text(header + "\n" + rows * copies)


def write_mtx(path: Path, size: int, *, ordered: bool) -> None:
    """Write random entries, row by row as most programs do, or in no order."""
    count = size // BYTES_PER_MTX_ENTRY
    coordinates = tuple(RNG.integers(length, size=count) for length in SPARSE_SHAPE)
    matrix = scipy.sparse.coo_array((RNG.random(count), coordinates), shape=SPARSE_SHAPE)
    scipy.io.mmwrite(path, matrix.tocsr() if ordered else matrix)


def write_npy(path: Path, size: int) -> None:
    """Write a matrix of doubles."""
    np.save(path, RNG.random((size // (8 * COLUMNS), COLUMNS)))


def write_geotiff(path: Path, size: int, **options: object) -> None:
    """Write a scaled cube whose pixels take `size` bytes before compression."""
    side = int((size / (2 * BANDS)) ** 0.5)
    shape = {"count": BANDS, "height": side, "width": side}
    transform = rasterio.Affine(30, 0, 0, 0, -30, 0)
    with rasterio.open(
        path, "w", dtype="int16", nodata=-9999, transform=transform, **shape, **options
    ) as file:
        file.write(RNG.integers(4096, size=(BANDS, side, side), dtype=np.int16))
        file.scales = [1e-4] * BANDS


def read_geotiff(path: Path) -> object:
    """Read the stored values with rasterio, which applies neither the scale nor the mask."""
    with rasterio.open(path) as file:
        return file.read()


def write_tenx(path: Path, size: int) -> None:
    """Write counts as Cell Ranger 3 does, whose arrays take `size` bytes before compression."""
    cells, genes = size // (BYTES_PER_TENX_ENTRY * ENTRIES_PER_CELL), SPARSE_SHAPE[1]
    steps = RNG.integers(1, genes // ENTRIES_PER_CELL + 1, size=(cells, ENTRIES_PER_CELL))
    arrays = {
        "indices": steps.cumsum(axis=1).ravel() - 1,
        "data": RNG.geometric(0.5, steps.size).astype(np.int32),
        "indptr": np.arange(cells + 1) * ENTRIES_PER_CELL,
    }
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            chunks = (min(len(array), 80_000),)
            file.create_dataset(
                f"matrix/{name}", data=array, chunks=chunks, compression="gzip", shuffle=True
            )
        file["matrix/shape"] = [genes, cells]
        file["matrix/barcodes"] = np.arange(cells).astype("S18")
        file["matrix/features/feature_type"] = np.full(genes, b"Gene Expression")
        for name in ("id", "name", "genome"):
            file[f"matrix/features/{name}"] = np.arange(genes).astype("S15")


def time_peer(read: Callable[[Path], object], path: Path) -> float:
    """Time one read by a peer."""
    start_time = time.perf_counter()
    read(path)
    return time.perf_counter() - start_time


def time_reader(reader: Path, path: Path) -> float:
    """Run the example, whose last line is the time that it took to read the file."""
    process = subprocess.run([reader, path], capture_output=True, text=True, check=True)
    return float(process.stdout.split()[-2])


def main() -> None:
    """Write each file, time the readers and print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int)
    parser.add_argument("--reader", type=Path, default=Path("target/release/examples/read"))
    parser.add_argument("--only", default="", help="a regular expression for the file names")
    arguments = parser.parse_args()
    sparse_peers: dict[str, Callable[[Path], object]] = {
        "scipy.io.mmread": scipy.io.mmread,
        "mmread, then tocsr": lambda path: scipy.io.mmread(path).tocsr(),
    }
    cases: list[tuple[str, Callable[[Path, int], None], dict[str, Callable[[Path], object]]]] = [
        (
            "table.csv",
            write_csv,
            {"pandas.read_csv": lambda path: pd.read_csv(path, index_col=0)},
        ),
        (
            "ordered.mtx",
            lambda path, size: write_mtx(path, size, ordered=True),
            sparse_peers,
        ),
        (
            "shuffled.mtx",
            lambda path, size: write_mtx(path, size, ordered=False),
            sparse_peers,
        ),
        ("array.npy", write_npy, {"numpy.load": np.load}),
        ("strips.tif", write_geotiff, {"rasterio": read_geotiff}),
        (
            "deflate-tiles.tif",
            partial(write_geotiff, tiled=True, interleave="band", compress="deflate", zlevel=1),
            {"rasterio": read_geotiff},
        ),
        ("tenx.h5", write_tenx, {"scanpy.read_10x_h5": scanpy.read_10x_h5}),
    ]
    print("| File | MB | nmf-io, s | Peer | Peer, s | Speed-up |\n|---|---|---|---|---|---|")
    for name, write, peers in cases:
        if not re.search(arguments.only, name):
            continue
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, name)
            write(path, arguments.megabytes * 10**6)
            nmf_io_seconds = min(time_reader(arguments.reader, path) for _ in range(REPEATS))
            for peer, read in peers.items():
                peer_seconds = min(time_peer(read, path) for _ in range(REPEATS))
                size = path.stat().st_size / 1e6
                ratio = peer_seconds / nmf_io_seconds
                times = f"{nmf_io_seconds:.3f} | {peer} | {peer_seconds:.3f}"
                print(f"| {name} | {size:.0f} | {times} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
