"""Frames are aligned by their labels, under the same rule as in the command."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nmfkit
from nmfkit import NMF

COLUMNS = {
    "float": 400.0 + 10 * np.arange(17),
    "float32": np.float32(400.1) + np.arange(17, dtype=np.float32),
    # At either end of a file, a word among numbers names an annotation.
    "mixed": [*range(400, 408), "total", *range(408, 416)],
    "default": pd.RangeIndex(17),
    "date": pd.date_range("2024-01-01", periods=17),
    "levels": pd.MultiIndex.from_product([["a", "b", "c"], list("uvwxyz")])[:17],
    "numeric levels": pd.MultiIndex.from_product([["a", "b", "c"], np.arange(6.0)])[:17],
}


@pytest.fixture(params=COLUMNS)
def frame(request, X):
    return pd.DataFrame(X, columns=COLUMNS[request.param]).rename(index="s{}".format)


@pytest.mark.filterwarnings("error")
def test_every_call_aligns_reversed_columns(frame, tmp_path):
    reverse, weights = frame.iloc[:, ::-1], 1 + frame % 3
    model = NMF(3)
    W = model.fit_transform(frame)
    model.save(tmp_path / "model.nmf")
    assert_array_equal(model.transform(reverse), W)
    assert_array_equal(nmfkit.load(tmp_path / "model.nmf").transform(reverse), W)
    assert_array_equal(nmfkit.nnls(frame, reverse[:3]), nmfkit.nnls(frame, frame[:3]))
    assert_array_equal(NMF(3, fixed=reverse[:1]).fit(frame).components_[0], frame.iloc[0])

    expected = model.transform(frame, weights=weights)
    positional = weights.to_numpy()[:, ::-1]
    for form in (weights, weights.iloc[::-1, ::-1], positional, positional.tolist()):
        assert_array_equal(model.transform(reverse, weights=form), expected)
    assert_allclose(model.transform(reverse, weights=sparse.coo_array(positional)), expected)

    components = model.components_
    resumed = model.set_params(warm_start=True).fit(reverse)
    assert_allclose(resumed.components_, components, atol=0.05)


@pytest.mark.filterwarnings("error")
def test_numbers_match_by_value_and_unlabeled_data_by_position(X):
    model = NMF(3)
    W = model.fit_transform(pd.DataFrame(X, columns=COLUMNS["float"]))
    integers = pd.DataFrame(X, columns=COLUMNS["float"].astype(int)).iloc[:, ::-1]
    for data in (integers, integers.rename(columns=str), pd.DataFrame(X), X):
        assert_array_equal(model.transform(data), W)


def test_repeated_labels_match_only_an_equal_list(X):
    frame = pd.DataFrame(X, index=np.arange(60) // 2, columns=np.arange(17) // 2)
    model = NMF(3)
    assert_array_equal(model.fit_transform(frame), model.transform(frame))
    with pytest.raises(ValueError, match="features of X .* ambiguous"):
        model.transform(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="samples of weights .* ambiguous"):
        model.transform(frame, weights=frame[::-1])


def test_extra_columns_are_ignored_with_a_warning(X):
    frame = pd.DataFrame(X).add_prefix("gene")
    model = NMF(3).fit(frame)
    with pytest.warns(UserWarning, match="ignoring .other") as caught:
        assert_array_equal(model.transform(frame.assign(other=1)), model.transform(frame))
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="18 features"):
        NMF(3).fit(pd.DataFrame(X)).transform(pd.DataFrame(np.ones((2, 18))))


@pytest.mark.skipif("NMF_BINARY" not in os.environ, reason="NMF_BINARY must name the nmf command")
def test_models_are_portable_between_python_and_the_command(frame, tmp_path):
    def run_command(arguments):
        command = [os.environ["NMF_BINARY"], *arguments.split(), "--quiet"]
        subprocess.run(command, check=True, cwd=tmp_path)
        return pd.read_csv(tmp_path / arguments.split()[-1] / "W.csv", index_col=0)

    model = NMF(3)
    W = model.fit_transform(frame)
    model.save(tmp_path / "model.nmf")
    frame.iloc[:, ::-1].to_csv(tmp_path / "reversed.csv")
    assert_allclose(run_command("transform model.nmf reversed.csv -o new"), W)
    W = run_command("fit reversed.csv -r 3 -o fit")
    assert_allclose(nmfkit.load(tmp_path / "fit" / "model.nmf").transform(frame), W)
