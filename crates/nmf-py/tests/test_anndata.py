"""Every call takes an AnnData, and keeps its names."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import scipy.sparse

import nmfkit

anndata = pytest.importorskip("anndata")

COUNTS = np.random.default_rng(0).poisson(3.0, (30, 12)).astype(np.float32)
GENES = [f"gene{index}" for index in range(12)]


def create_cells(values: Any = COUNTS) -> Any:
    cells = anndata.AnnData(values)
    cells.var_names = GENES
    return cells


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_each_call_gives_the_result_of_x(convert: Any) -> None:
    X = convert(COUNTS)
    for call in [
        lambda data: nmfkit.NMF(2).fit_transform(data),
        lambda data: nmfkit.nnls(data, COUNTS[:2]),
        lambda data: nmfkit.anchors(data, 2).indices,
        lambda data: nmfkit.select_rank(data, range(1, 3)).rank,
        lambda data: nmfkit.topics(data, 2).topic_words,
        lambda data: nmfkit.unmix(data, 2).endmembers,
    ]:
        np.testing.assert_array_equal(call(create_cells(X)), call(X))


def test_genes_are_matched_by_name() -> None:
    cells = create_cells()
    model = nmfkit.NMF(2).fit(cells)
    assert list(model.feature_names_in_) == GENES
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_array_equal(model.transform(cells[:, ::-1]), model.transform(cells))
    with pytest.raises(ValueError, match="gene0"):
        model.transform(cells[:, 1:])
    assert list(nmfkit.topics(cells, 2).words) == GENES


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_matrix])
def test_backed_file_is_loaded(convert: Any, tmp_path: Path) -> None:
    create_cells(convert(COUNTS)).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    expected = nmfkit.NMF(2).fit_transform(convert(COUNTS))
    np.testing.assert_array_equal(nmfkit.NMF(2).fit_transform(backed), expected)


def test_missing_x_is_an_error() -> None:
    with pytest.raises(ValueError, match="no X"):
        nmfkit.NMF(2).fit(anndata.AnnData(shape=(3, 3)))
