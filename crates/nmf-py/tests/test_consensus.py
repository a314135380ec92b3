import pickle
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import nmfkit

DATASETS = Path(__file__).parents[3] / "datasets"


def read_table(name):
    return pd.read_csv(DATASETS / f"{name}.csv", index_col=0)


def respell(table):
    """The rows reversed, and each channel as a substitution and a context."""
    pairs = [(label[2:5], label[0] + label[2] + label[6]) for label in table.index]
    return table.set_axis(pd.MultiIndex.from_tuples(pairs))[::-1]


def test_consensus_chooses_the_rank_and_transforms(tmp_path):
    X = read_table("catalog").T
    model = nmfkit.ConsensusNMF(range(3, 6), n_replicates=6, loss="kl", resample="multinomial")
    W = model.fit_transform(X)
    assert (model.n_components_, model.is_stable_) == (4, True)
    assert pd.DataFrame(model.rank_scores_)["is_stable"].tolist()[1:] == [True, False]
    assert model.stability_.min() > 0.9
    assert_array_equal(model.labels_, (W * model.components_.sum(axis=1)).argmax(axis=1))
    assert_array_equal(clone(model).set_params(n_jobs=1).fit(X).components_, model.components_)
    model.save(tmp_path / "model.nmf")
    assert_array_equal(nmfkit.load(tmp_path / "model.nmf").transform(X.iloc[:, ::-1]), W)


def test_consensus_is_a_scikit_learn_estimator():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(nmfkit.ConsensusNMF(2, n_replicates=3), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_noise_gives_a_warning():
    with pytest.warns(UserWarning, match="No rank above 1 is stable"):
        model = nmfkit.ConsensusNMF(range(2, 5), n_replicates=5)
        model.fit(np.random.default_rng(0).random((80, 40)))
    assert not model.is_stable_


def test_a_checkpoint_extends_to_more_replicates(tmp_path):
    X, path = read_table("cells"), tmp_path / "replicates"
    nmfkit.ConsensusNMF(4, n_replicates=3, checkpoint=path).fit(X)
    model = nmfkit.ConsensusNMF(4, n_replicates=5, checkpoint=path).fit(X)
    assert "Replicates read from the checkpoint: 3." in model.notes_
    assert_array_equal(model.components_, nmfkit.ConsensusNMF(4, n_replicates=5).fit(X).components_)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": "auto"}, "n_components"),
        ({"n_components": 2.5}, "n_components"),
        ({"n_replicates": 1}, "n_replicates"),
        ({"resample": "bootstrap"}, "resample"),
        ({"resample": "multinomial"}, "integer counts"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nmfkit.ConsensusNMF(**arguments).fit(np.full((5, 4), 0.5))


def test_programs_annotate_their_cells_and_apply_to_others(tmp_path):
    table = read_table("cells")
    cells = anndata.AnnData(table.astype(np.float32))
    cells.X = scipy.sparse.csr_matrix(cells.X)
    result = nmfkit.find_gene_programs(cells, range(3, 7), n_replicates=6, n_genes=100)
    assert sorted({gene[0] for gene in genes}.pop() for genes in result.top_genes(5)) == [*"ABCD"]
    result.annotate(cells)
    assert cells.obsm["X_nmf"].shape == (300, 4)
    assert cells.varm["nmf_programs"].shape == cells.varm["nmf_gene_scores"].shape == (200, 4)
    with pytest.raises(ValueError, match="cells and genes"):
        result.annotate(cells[:, ::-1].copy())

    result.save(tmp_path / "model.nmf")
    for model in (nmfkit.load(tmp_path / "model.nmf"), pickle.loads(pickle.dumps(result))):
        assert_array_equal(model.transform(cells), result.usages)
        with pytest.warns(UserWarning, match="lack 3 of"):
            assert np.abs(model.transform(table.iloc[:, :2:-1]) - result.usages).mean() < 0.02
    with pytest.raises(ValueError, match="raw integer counts"):
        nmfkit.find_gene_programs(np.log1p(table), 4)


def test_signatures_accept_either_spelling_and_orientation():
    catalog, reference = read_table("catalog"), read_table("signatures")
    result = nmfkit.extract_signatures(catalog, 4, n_replicates=5, reference=respell(reference).T)
    assert sorted(result.matches.names) == ["SimA", "SimB", "SimC", "SimD"]
    assert_allclose(result.signatures.sum(axis=1), 1)
    assert_allclose(result.exposures.sum(axis=1), catalog.sum(), rtol=1e-6)
    assert_allclose(result.transform(respell(catalog)), result.exposures)
    matches = nmfkit.match_components(result.signatures, reference.T.to_numpy())
    assert_array_equal(matches.indices, result.matches.indices)
    assert matches.cosines.min() > 0.99


def test_assignment_names_its_components_and_rejects_missing_channels():
    catalog, reference = read_table("catalog"), read_table("signatures")
    result = nmfkit.assign_components(respell(catalog).T, reference)
    assert result.names == list(reference.columns)
    assert not result.exposures[:, 4:].any()
    assert_allclose(result.exposures.sum(axis=1), catalog.sum())
    with pytest.raises(ValueError, match=r"missing \['A\[C>A\]A'\]"):
        nmfkit.assign_components(catalog, reference[1:])


def test_fixed_components_set_the_rank_and_the_names():
    X, reference = read_table("catalog").T, read_table("signatures")
    model = nmfkit.NMF(fixed=reference[::-1], loss="kl").set_output(transform="pandas")
    assert list(model.fit_transform(X).columns) == list(reference.columns)
    assert_array_equal(model.components_, reference.T)
    assert_allclose(nmfkit.NMF(4, component_norm="l1").fit(X).components_.sum(axis=1), 1)


def test_each_result_plots():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    catalog, reference, cells = map(read_table, ["catalog", "signatures", "cells"])
    reference = reference.rename(columns={"SimA": r"$\invalid$"})
    for result, axes_count in [
        (nmfkit.ConsensusNMF(4, n_replicates=3).fit(cells.to_numpy()), 7),
        (nmfkit.NMF(4).fit(cells), 4),
        (nmfkit.find_gene_programs(cells, 4, n_replicates=3), 10),
        (nmfkit.extract_signatures(catalog, 4, n_replicates=3, reference=reference), 9),
        (nmfkit.assign_components(catalog, reference), 1),
    ]:
        figure = result.plot()
        figure.canvas.draw()
        assert len(figure.axes) == axes_count
        pyplot.close(figure)
