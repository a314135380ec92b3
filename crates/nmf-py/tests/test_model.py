"""What the estimator has beyond scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nmfkit
from nmfkit import NMF


@pytest.mark.parametrize("loss", ["l1", "huber", "hypersurface", "cauchy", "truncated-cauchy"])
def test_a_robust_loss_ignores_and_flags_an_extreme_value(X, loss):
    clean = X[7, 3]
    X[7, 3] = 1e5
    model = NMF(3, loss=loss)
    assert abs(model.inverse_transform(model.fit_transform(X))[7, 3] - clean) < 3
    assert model.entry_distrust(X)[7, 3] > 0.99
    assert model.scale_ > 0 and model.distrust_.shape == (60,)


def test_constraints_apply_to_the_correct_factor(X):
    baseline = NMF(3)
    W = baseline.fit_transform(X)
    assert_allclose(NMF(3, sum_to_one=True).fit_transform(X).sum(axis=1), 1)
    assert_array_equal(NMF(3, fixed=X[:2]).fit(X).components_[:2], X[:2])
    assert (NMF(3, l1_W=0.2).fit_transform(X) == 0).sum() > (W == 0).sum()
    assert (NMF(3, l1_H=0.2).fit(X).components_ == 0).sum() > (baseline.components_ == 0).sum()
    assert NMF(3, restarts=3).fit(X).relative_error_ <= baseline.relative_error_ * (1 + 1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "cauchy"},
        {"l1_W": 0.1, "sum_to_one": False},
        {"alpha_W": 0.25, "l1_ratio": 0.5},
    ],
)
def test_a_saved_model_gives_the_same_transform(X, tmp_path, settings):
    frame = pd.DataFrame(X, dtype=np.float32).add_prefix("gene")
    model = NMF(3, **settings)
    W = model.fit_transform(frame)
    model.save(tmp_path / "model.nmf")
    loaded = nmfkit.load(tmp_path / "model.nmf")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.components_, model.components_, strict=True)
    assert_array_equal(loaded.transform(frame[frame.columns[::-1]]), W)


def test_an_invalid_model_file_is_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.nmf"):
        nmfkit.load(tmp_path / "absent.nmf")
    (tmp_path / "text.nmf").write_text("not a model at all")
    with pytest.raises(ValueError, match="not an nmfkit model"):
        nmfkit.load(tmp_path / "text.nmf")


def test_a_warm_start_continues(X):
    model = NMF(3, init="random", tol=0, max_iter=2, warm_start=True)
    errors = [model.fit(X).relative_error_ for _ in range(3)]
    assert errors[0] > errors[1] > errors[2]
    assert model.set_params(n_components=2).fit(X).n_components_ == 2


def test_only_actionable_notes_warn(X, recwarn):
    X[5] = 0
    assert "sample 5" in NMF(3).fit(X).notes_[0] and not recwarn
    with pytest.warns(UserWarning, match="negative"):
        NMF(2).fit(X - X.mean(axis=0))


@pytest.mark.parametrize(
    "settings",
    [
        {"absent": "unknown", "prior": False, "l1_W": 0.01, "l2_H": 0.02},
        {"loss": "truncated-cauchy", "scale": 0.5, "cutoff": 2.0, "sum_to_one": True},
        {"alpha_W": 1 / 256, "alpha_H": 1 / 128, "l1_ratio": 0.5},
        {"init": "spa", "restarts": 2, "random_state": 7, "tol": 1e-3, "max_iter": 900},
    ],
)
def test_a_loaded_model_has_every_setting(settings, tmp_path):
    rng = np.random.default_rng(0)
    X = scipy.sparse.csr_array(rng.random((32, 16)) * (rng.random((32, 16)) < 0.7))
    model = nmfkit.NMF(2, **settings)
    expected = model.fit_transform(X)
    model.save(tmp_path / "model.nmf")
    loaded = nmfkit.load(tmp_path / "model.nmf")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.transform(X), expected)


def test_numpy_scalars_are_accepted_as_settings(X):
    settings = {"max_iter": np.int64(50), "tol": np.float32(0), "l1_W": np.float32(0.25)}
    model = NMF(np.int32(3), loss=np.float64(1), restarts=np.uint8(2), **settings).fit(X)
    assert model.n_iter_ == 50
    assert NMF(3, loss="huber", scale=2, tol=1).fit(X).scale_ == pytest.approx(2)
