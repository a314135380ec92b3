"""`MiniBatchNMF` and `non_negative_factorization`."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

import nmfkit
from nmfkit import NMF, MiniBatchNMF, non_negative_factorization


@pytest.fixture(scope="module")
def digits():
    return load_digits().data


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([MiniBatchNMF(), MiniBatchNMF(2, loss="kl", batch_size=8, max_iter=5)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_parameter_of_the_originals_is_accepted(X):
    MiniBatchNMF(**{**decomposition.MiniBatchNMF().get_params(), "n_components": 2}).fit(X)
    parameters = inspect.signature(decomposition.non_negative_factorization).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    W, H, iteration_count = non_negative_factorization(**defaults | {"X": X, "n_components": 2})
    assert (W.shape, H.shape) == ((60, 2), (2, 17)) and iteration_count > 1


@pytest.mark.parametrize("beta_loss", ["frobenius", "kullback-leibler"])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_the_loss_is_below_that_of_scikit_learn(digits, beta_loss, convert):
    settings = {"n_components": 6, "beta_loss": beta_loss, "batch_size": 128, "random_state": 0}
    model, X = MiniBatchNMF(**settings), convert(digits)
    assert_array_equal(model.fit_transform(X), model.transform(X))
    assert model.n_steps_ == 15 * model.n_iter_
    reference = decomposition.MiniBatchNMF(**settings).fit(digits)
    assert model.reconstruction_err_ < reference.reconstruction_err_


def test_penalties_mean_the_same_for_any_batch_size(digits, tmp_path):
    settings = {"n_components": 1, "alpha_W": 0.05, "alpha_H": 0.2, "l1_ratio": 0.5}
    expected = NMF(**settings).fit(digits).components_
    streamed = MiniBatchNMF(**settings)
    for batch in np.split(np.random.default_rng(0).permutation(digits), [200, 250, 600, 1000]):
        streamed.partial_fit(batch)
    for model in (streamed, MiniBatchNMF(**settings, batch_size=100).fit(digits)):
        assert np.linalg.norm(model.components_ - expected) < 0.05 * np.linalg.norm(expected)
    streamed.save(tmp_path / "model.nmf")
    loaded = nmfkit.load(tmp_path / "model.nmf")
    assert loaded.alpha_H == pytest.approx(0.2)
    assert_array_equal(loaded.transform(digits), streamed.transform(digits))


def test_partial_fit_continues_after_pickling_and_matches_columns_by_label(digits):
    frame = pd.DataFrame(digits).add_prefix("pixel")
    model = MiniBatchNMF(4).partial_fit(frame[:500])
    copy, first = pickle.loads(pickle.dumps(model)), model.components_
    model.partial_fit(frame[500:])
    copy.partial_fit(frame[500:].iloc[:, ::-1])
    assert_array_equal(copy.components_, model.components_)
    assert model.n_steps_ == 2 and list(copy.feature_names_in_) == list(frame.columns)
    assert_array_equal((first @ model.components_.T).argmax(axis=1), range(4))


def test_an_invalid_batch_leaves_the_estimator_unchanged(X):
    model = MiniBatchNMF(3).partial_fit(X)
    before = pickle.dumps(model)
    for batch, message in [(X[:, 1:], "16 features"), (X * np.nan, "sample 0, feature 0")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
    assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="rank is 2; it must be 3"):
        model.set_params(n_components=2).partial_fit(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("batch_size", 0),
        ("forget_factor", 2),
        ("loss", "huber"),
        ("n_components", 1.5),
        ("init", "svd"),
        ("l1_ratio", 2),
        ("alpha_H", "other"),
        ("tol", -1),
        ("beta_loss", "l1"),
        ("n_jobs", "all"),
    ],
)
def test_an_invalid_parameter_is_named(X, name, value):
    with pytest.raises(ValueError, match=f"^{name} is"):
        MiniBatchNMF(**{name: value}).fit(X)


def test_the_function_fits_as_the_estimator_does(X):
    model = NMF(3, alpha_W=0.1)
    W, H, iteration_count = non_negative_factorization(X, n_components=3, alpha_W=0.1)
    assert_array_equal(W, model.fit_transform(X))
    assert iteration_count == model.n_iter_
    solved, constant, _ = non_negative_factorization(X, H=H, update_H=False, alpha_W=0.1)
    assert_array_equal(constant, H)
    assert_allclose(solved, W, atol=1e-8)
    with pytest.raises(ValueError, match="H has 3 rows"):
        non_negative_factorization(X, H=H, n_components=2, update_H=False)
