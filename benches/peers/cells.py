"""Simulated single-cell counts with known programs, after Splatter (Zappia et al. 2017).

Run as a script, it shows how often the automatic rank is right.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import nmfkit

PROGRAM_COUNT = 14
RARE_FRACTIONS = (0.01, 0.02)


class Simulation(NamedTuple):
    counts: Any
    """Cells × genes."""
    log_fold_changes: Any
    """Programs × genes, over the common background."""
    usages: Any
    """Cells × programs."""


def simulate_cells(
    seed: int,
    cell_count: int = 4000,
    gene_count: int = 5000,
    marker_fraction: float = 0.025,
    depth_spread: float = 0.4,
) -> Simulation:
    """Twelve common cell types, one rare type, and one rare activity on top of any type.

    Library sizes are log-normal around 2,000 with σ = `depth_spread`. Counts are negative binomial.
    """
    rng = np.random.default_rng(seed)
    shape = (PROGRAM_COUNT, gene_count)
    changes = (rng.random(shape) < marker_fraction) * np.abs(rng.normal(1.5, 0.7, shape))
    programs = rng.gamma(0.6, 1, gene_count) * np.exp(changes)
    programs /= programs.sum(axis=1, keepdims=True)

    frequencies = np.append(rng.dirichlet([8] * 12) * (1 - RARE_FRACTIONS[0]), RARE_FRACTIONS[0])
    usages = np.eye(PROGRAM_COUNT)[rng.choice(PROGRAM_COUNT - 1, cell_count, p=frequencies)]
    activity = (rng.random(cell_count) < RARE_FRACTIONS[1]) * rng.uniform(0.4, 0.8, cell_count)
    usages *= 1 - activity[:, np.newaxis]
    usages[:, -1] = activity

    blocks = []
    for block in np.array_split(usages, cell_count // 1000 + 1):
        means = rng.lognormal(np.log(2000), depth_spread, (len(block), 1)) * block @ programs
        noisy = rng.poisson(means * rng.gamma(5, 1 / 5, means.shape))
        blocks.append(sparse.csr_matrix(noisy, dtype=np.float32))
    return Simulation(sparse.vstack(blocks, format="csr"), changes, usages)


def count_recovered(simulation: Simulation, usages: Any) -> int:
    """The number of true programs whose usages correlate above 0.7 with those of one found."""
    correlations = np.corrcoef(simulation.usages.T, np.asarray(usages).T)
    return int((np.nanmax(correlations[:PROGRAM_COUNT, PROGRAM_COUNT:], axis=1) > 0.7).sum())


if __name__ == "__main__":
    print("| Seed | Rank | Programs recovered |\n|---|---|---|")
    for draw in range(200, 210):
        cells = simulate_cells(draw, depth_spread=0.6)
        result = nmfkit.find_gene_programs(cells.counts, range(12, 17), n_replicates=20)
        print(f"| {draw} | {result.rank} | {count_recovered(cells, result.usages)} |", flush=True)
