"""Finds gene programs in an AnnData count matrix, and stores them beside the counts.

    python single_cell.py [COUNTS.h5ad]

With no file it simulates 900 cells of four types.
"""

import sys

import anndata
import numpy as np
import scipy.sparse

import nmfkit


def simulate_cells() -> anndata.AnnData:
    """Each type of cell raises its own 25 genes above a common background."""
    rng = np.random.default_rng(0)
    types = rng.integers(4, size=900)
    rates = np.tile(rng.gamma(1, 0.3, 400), (900, 1))
    rates += 3 * (np.arange(400) // 25 == types[:, np.newaxis])
    depths = rng.lognormal(0, 0.3, (900, 1))
    cells = anndata.AnnData(scipy.sparse.csr_matrix(rng.poisson(depths * rates), dtype=np.float32))
    cells.var_names = [f"gene{index}" for index in range(400)]
    return cells


cells = anndata.read_h5ad(sys.argv[1]) if len(sys.argv) > 1 else simulate_cells()

result = nmfkit.find_gene_programs(cells, rank=range(2, 11), n_replicates=30)
result.annotate(cells)

for index, genes in enumerate(result.top_genes(5)):
    members = np.count_nonzero(cells.obsm["X_nmf"].argmax(axis=1) == index)
    print(f"Program {index} dominates {members} cells:", *genes)
