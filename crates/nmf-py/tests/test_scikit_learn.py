"""Code written for scikit-learn's NMF runs, and its names keep their meaning."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import kl_div
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nmfkit import NMF


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([NMF(), NMF(2, loss="kl"), NMF(2, loss="huber")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_parameter_of_the_original_is_accepted(X):
    NMF(**{**decomposition.NMF().get_params(), "n_components": 2, "shuffle": True}).fit(X)


@pytest.mark.parametrize("alpha", [0.01, 0.3])
def test_the_penalized_objective_matches_scikit_learn(alpha):
    X = load_digits().data

    def compute_objective(estimator):
        W = estimator(10, alpha_W=alpha, l1_ratio=0.5, max_iter=2000, random_state=0)
        W, H = W.fit_transform(X), W.components_
        penalty_W, penalty_H = (0.5 * factor.sum() + 0.25 * (factor**2).sum() for factor in (W, H))
        return 0.5 * ((X - W @ H) ** 2).sum() + alpha * (
            X.shape[1] * penalty_W + len(X) * penalty_H
        )

    assert compute_objective(NMF) <= 1.01 * compute_objective(decomposition.NMF)


@pytest.mark.parametrize(
    ("beta_loss", "divergence"),
    [
        ("frobenius", lambda x, p: (x - p) ** 2 / 2),
        ("kullback-leibler", kl_div),
        ("itakura-saito", lambda x, p: x / p - np.log(x / p) - 1),
        (0.5, lambda x, p: -4 * x**0.5 + 2 * p**0.5 + 2 * x / p**0.5),
    ],
)
def test_reconstruction_error_matches_scikit_learn(X, beta_loss, divergence):
    settings = {"n_components": 3, "beta_loss": beta_loss, "solver": "mu", "max_iter": 2000}
    actual = NMF(**settings)
    product = actual.inverse_transform(actual.fit_transform(X))
    assert_allclose(actual.reconstruction_err_, np.sqrt(2 * divergence(X, product).sum()), 1e-6)
    reference = decomposition.NMF(**settings, random_state=0).fit(X)
    assert actual.reconstruction_err_ <= 1.01 * reference.reconstruction_err_


@pytest.mark.parametrize("init", ["random", "nndsvd", "nndsvda", "nndsvdar", "spa"])
def test_each_start_reaches_the_noise_level(X, init):
    assert NMF(3, init=init).fit(X).relative_error_ < 0.04


def test_a_custom_start_is_used_and_left_unchanged(X):
    first = NMF(3)
    W, H = first.fit_transform(X), first.components_
    before = W.copy(), H.copy()
    second = NMF(init="custom", tol=0, max_iter=1).fit(X, W=W, H=H)
    assert second.n_components_ == 3 and second.relative_error_ <= first.relative_error_ * 1.0001
    assert_array_equal(W, before[0])
    assert_array_equal(H, before[1])
    with pytest.warns(RuntimeWarning, match="ignored"):
        NMF(3).fit(X, W=W, H=H)


@pytest.mark.filterwarnings("error")
def test_the_iteration_limit_warns_unless_tol_is_zero(X):
    assert NMF(3, tol=0, max_iter=400).fit(X).n_iter_ == 400
    with pytest.warns(ConvergenceWarning) as caught:
        assert NMF(3, max_iter=2).fit(X).stop_ == "max_iter"
        NMF(3, max_iter=2).fit_transform(X)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_random_state_none_follows_numpy_and_is_recorded(X):
    one, other = (NMF(3, init="random", random_state=None).fit(X) for _ in range(2))
    again = NMF(3, init="random", random_state=one.seed_).fit(X)
    assert one.seed_ != other.seed_
    assert_array_equal(one.components_, again.components_)


def test_transform_follows_edited_or_assigned_components(X):
    model, unfitted = NMF(3), NMF(3)
    W = model.fit_transform(X)
    model.components_ *= 2
    unfitted.components_ = model.components_[::-1]
    assert_allclose(model.transform(X), W / 2, atol=1e-7)
    assert_allclose(unfitted.transform(X), W[:, ::-1] / 2, atol=1e-7)


def test_grid_search_over_a_pipeline():
    X, y = load_digits(n_class=4, return_X_y=True)
    pipeline = make_pipeline(NMF(), RidgeClassifier())
    search = GridSearchCV(pipeline, {"nmf__n_components": [1, 6]}, cv=2).fit(X, y)
    assert search.best_params_ == {"nmf__n_components": 6} and search.best_score_ > 0.8


def test_pandas_output_is_kept_after_pickling(X):
    frame = pd.DataFrame(X, index=range(100, 160)).add_prefix("gene")
    model = NMF(2).set_output(transform="pandas")
    W = model.fit_transform(frame)
    assert list(W.columns) == ["nmf0", "nmf1"] and W.index.equals(frame.index)
    assert list(model.feature_names_in_) == list(frame.columns)
    assert pickle.loads(pickle.dumps(model)).transform(frame).equals(W)
