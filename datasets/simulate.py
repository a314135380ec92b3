"""Writes the simulated counts that the examples use. Needs NumPy."""

import csv
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
SUBSTITUTIONS = ["C>A", "C>G", "C>T", "T>A", "T>C", "T>G"]


def write_table(
    name: str, rows: Sequence[str], columns: Sequence[str], values: NDArray[Any]
) -> None:
    with (HERE / name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["", *columns])
        writer.writerows([row, *line] for row, line in zip(rows, values.tolist(), strict=True))


def write_catalog(rng: np.random.Generator) -> None:
    """Sixty genomes, each with some of the first four of six signatures."""
    channels = [f"{a}[{change}]{b}" for change, a, b in product(SUBSTITUTIONS, "ACGT", "ACGT")]
    classes = np.repeat(0.04 + np.eye(6), 16, axis=1)
    signatures = classes * rng.gamma(0.8, 1, (6, 96))
    signatures /= signatures.sum(axis=1, keepdims=True)
    exposures = rng.lognormal(6.5, 0.6, (60, 4)) * (rng.random((60, 4)) < 0.6)
    exposures[:, 0] += 300 * (exposures.sum(axis=1) == 0)
    counts = rng.poisson(exposures @ signatures[:4])
    write_table("catalog.csv", channels, [f"genome_{j + 1}" for j in range(60)], counts.T)
    write_table("signatures.csv", channels, [f"Sim{k}" for k in "ABCDEF"], signatures.T.round(6))


def write_cells(rng: np.random.Generator) -> None:
    """Three hundred cells of four types, each of which raises 15 genes fivefold."""
    types = rng.choice(4, 300, p=[0.4, 0.3, 0.2, 0.1])
    is_marker = np.arange(200) // 15 == types[:, np.newaxis]
    means = rng.lognormal(0, 0.3, (300, 1)) * rng.gamma(3, 0.4, 200) * (1 + 4 * is_marker)
    genes = [f"{'ABCD'[i // 15]}{i % 15 + 1}" if i < 60 else f"G{i - 59}" for i in range(200)]
    write_table("cells.csv", [f"cell_{j + 1}" for j in range(300)], genes, rng.poisson(means))


if __name__ == "__main__":
    write_catalog(np.random.default_rng(0))
    write_cells(np.random.default_rng(1))
