"""Any way of holding the same numbers gives the same result."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nmfkit
from nmfkit import NMF


def fit_coefficients(X, **arguments):
    return NMF(3).fit_transform(X, **arguments)


def to_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def with_wide_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


@pytest.mark.parametrize("dtype", "u1 i1 u2 >i2 f2 >f4".split())
def test_small_types_are_computed_in_single_precision(X, dtype):
    assert_array_equal(
        fit_coefficients(X.astype(dtype)), fit_coefficients(X.astype(np.float32)), strict=True
    )


@pytest.mark.parametrize("dtype", "u4 i4 u8 i8 >f8 longdouble object".split())
def test_large_types_are_computed_in_double_precision(X, dtype):
    assert_array_equal(fit_coefficients(X.astype(dtype)), fit_coefficients(X), strict=True)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.array,
        pd.DataFrame,
        to_unaligned,
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, 1::3],
    ],
)
def test_dense_layouts_give_the_same_bytes(X, convert):
    assert_array_equal(fit_coefficients(convert(X)), fit_coefficients(X))


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_matrix,
        lambda X: sparse.csr_array(X.astype(np.int64)),
        lambda X: with_wide_indices(sparse.csr_array(X)),
    ],
)
def test_sparse_formats_give_the_dense_result(X, convert):
    X[X < 5] = 0
    # The factors are not unique, but their product is.
    model = NMF(3)
    products = [model.fit_transform(form) @ model.components_ for form in (convert(X), X)]
    assert_allclose(*products, atol=1e-3 * X.max())


def test_unsorted_and_repeated_sparse_entries_are_summed_on_a_copy():
    matrix = sparse.csr_array(([1.0, 1, 1, 2, 4], [1, 0, 1, 0, 1], [0, 3, 5]))
    model = NMF(1)
    assert_allclose(model.inverse_transform(model.fit_transform(matrix)), [[1, 2], [2, 4]], 1e-6)
    assert matrix.indices.tolist() == [1, 0, 1, 0, 1]


@pytest.mark.filterwarnings("ignore:Unused")
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix_without_entries_is_all_zeros(X, container, dtype):
    empty, zeros = container(X.shape, dtype=dtype), np.zeros((60, 3))
    for loss in ("frobenius", "kl", "huber"):
        assert_allclose(NMF(3, loss=loss).fit(X).transform(empty), zeros, atol=1e-6)
        assert_array_equal(NMF(3, loss=loss).fit_transform(empty), zeros)
    assert_array_equal(nmfkit.nnls(empty, X[:3]), zeros)
    assert_array_equal(nmfkit.nnls(X, container((3, 17), dtype=dtype)), zeros)
    assert_array_equal(nmfkit.nnls(X, X[:3], weights=empty), zeros)
    for job in (nmfkit.anchors, nmfkit.topics, nmfkit.unmix):
        with pytest.raises(ValueError) as dense_error:
            job(empty.toarray(), 2)
        with pytest.raises(ValueError) as sparse_error:
            job(empty, 2)
        assert str(sparse_error.value) == str(dense_error.value)


@pytest.mark.parametrize("order", "CF")
def test_a_read_only_memory_map_is_not_copied(tmp_path, order):
    X = np.random.default_rng(0).integers(1000, size=(4000, 300), dtype=np.uint16)
    np.save(tmp_path / "X.npy", np.asarray(X, order=order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")[:, :250]
    tracemalloc.start()
    NMF(2, tol=0, max_iter=2).fit(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 10


@pytest.mark.parametrize(
    ("X", "settings", "weights"),
    [
        ([[1, 2], [2, np.nan], [3, 6]], {}, None),
        (np.ma.masked_equal([[1, 2], [2, 99], [3, 6]], 99), {}, None),
        (pd.DataFrame([[1, 2], [2, None], [3, 6]], dtype="Int64"), {}, None),
        ([[1, 2], [2, 99], [3, 6]], {}, np.array([[1, 1], [1, 0], [1, 1]], bool)),
        (sparse.csr_array([[1, 2], [2, 0], [3, 6]]), {"absent": "unknown"}, None),
    ],
)
def test_every_kind_of_missing_entry_is_predicted(X, settings, weights):
    model = NMF(1, **settings)
    W = model.fit_transform(X, weights=weights)
    assert model.inverse_transform(W)[1, 1] == pytest.approx(4, rel=1e-3)
    assert_array_equal(model.transform(X, weights=weights), W)


def test_a_frame_of_mixed_types_gives_the_result_of_its_values():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": np.float32([2, 4, 7]), "c": [True, False, True]})
    assert_array_equal(NMF(2).fit_transform(frame), NMF(2).fit_transform(frame.to_numpy(float)))


def test_named_features_are_matched_by_name(X):
    frame = pd.DataFrame(X).add_prefix("gene")
    weights, reversed_columns = frame % 3, frame.columns[::-1]
    model = NMF(3).fit(frame)
    assert_array_equal(model.transform(frame[reversed_columns]), model.transform(frame))
    assert_array_equal(
        fit_coefficients(frame, weights=weights[reversed_columns][::-1]),
        fit_coefficients(frame, weights=weights),
    )
    assert_array_equal(NMF(3, fixed=frame[reversed_columns][:1]).fit(frame).components_[0], X[0])
    with pytest.raises(ValueError, match=r"missing \['gene4'\]"):
        model.transform(frame.drop(columns="gene4"))


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ([[1, np.inf]], {}, "infinity at sample 0, feature 1"),
        ([[1, 1], [-1, 1]], {"loss": "kl"}, "sample 1, feature 0"),
        ([[1j]], {}, "complex|Complex"),
        ([1, 2], {}, "2D"),
        (np.empty((0, 3)), {}, "0 sample"),
        ([[1]], {"loss": "l3"}, "huber"),
        ([[1]], {"loss": "l1", "beta_loss": 1}, "set one"),
        ([[1]], {"alpha_W": 1, "l1_H": 1}, "cannot be combined"),
        ([[1]], {"init": "custom"}, "needs H"),
        ([[1]], {"n_jobs": 0}, "n_jobs is 0"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(X, settings, message):
    with pytest.raises(ValueError, match=message):
        NMF(1, **settings).fit(np.asarray(X))
