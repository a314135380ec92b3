"""Describes the caller's arrays to the native module, with no copy when their layout allows."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from sklearn.utils import check_array

from ._containers import LabeledMatrix, get_values, is_container, is_dask_array
from ._labels import Labels, align_axis, align_samples, get_labels, match_axis, select_indices
from ._running import Runner

MatrixLike: TypeAlias = Any
"""A NumPy or masked array, a SciPy sparse matrix or array, a data frame, an AnnData, a Dask array,
the result of `read_matrix`, or nested lists."""
Absent: TypeAlias = Literal["zero", "unknown"]
Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Bytes: TypeAlias = NDArray[np.uint8]

# The types that are read as they are. Any other becomes the first.
_DTYPES = [np.dtype(code) for code in "f8 f4 f2 u1 u2 u4 u8 i1 i2 i4 i8 ?".split()]


class Strided(NamedTuple):
    sample_stride: int
    feature_stride: int


class Compressed(NamedTuple):
    offsets: Bytes
    indices: Bytes
    has_wide_indices: bool
    is_sample_major: bool


class Matrix(NamedTuple):
    values: Bytes
    dtype: str
    samples: int
    features: int
    layout: Strided | Compressed
    is_single_precision: bool


class Observations(NamedTuple):
    matrix: Matrix
    weights: Matrix | None
    absent: Absent

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.samples, self.matrix.features

    def open(self, runner: Runner) -> AbstractContextManager["Observations"]:
        """What the native module fits."""
        return nullcontext(self)

    def map_samples(self, compute: "SampleFunction", width: int, runner: Runner) -> Floats:
        """The result of `compute`, which gives `width` values for each sample."""
        return compute(self, runner)


SampleFunction: TypeAlias = Callable[[Observations, Runner], Floats]


def get_working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """float32 if it holds every value of this type exactly, and otherwise float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def to_native_array(array: Any) -> Any:
    """A NumPy array in native byte order, with NaN where it was masked. Other things pass.

    A container gives its values, and pixels from a file get the shape of their cube or stack.
    """
    if isinstance(array, LabeledMatrix) and array.array_shape is not None:
        return array.values.reshape(array.array_shape)
    array = get_values(array)
    if not isinstance(array, np.ndarray):
        return array
    if np.ma.is_masked(array) and array.dtype.kind != "c":
        return np.ma.filled(array.astype(get_working_dtype(array.dtype)), np.nan)
    return np.asarray(array, dtype=array.dtype.newbyteorder("="))


def _is_validated(array: MatrixLike) -> bool:
    """Whether scikit-learn's check, which takes longer than a small job, would change nothing."""
    is_compressed = scipy.sparse.issparse(array) and array.format in ("csr", "csc")
    if not (type(array) is np.ndarray or is_compressed):
        return False
    return array.ndim == 2 and 0 not in array.shape and array.dtype in _DTYPES


def _unwrap_frame(frame: MatrixLike) -> MatrixLike:
    """The array of a pandas frame of plain numbers, which scikit-learn checks column by column."""
    dtypes = frame.dtypes.unique() if hasattr(frame, "iloc") and frame.ndim == 2 else []
    if len(dtypes) and all(isinstance(dtype, np.dtype) and dtype in _DTYPES for dtype in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    return frame


def to_matrix(array: MatrixLike, name: str = "X") -> Matrix:
    """Checks that this is a matrix of real numbers. The native module checks their values."""
    array = get_values(array)
    checked = array = array.compute() if is_dask_array(array) else _unwrap_frame(array)
    if not _is_validated(array):
        if getattr(getattr(array, "columns", None), "has_duplicates", False):
            # scikit-learn rejects repeated labels, which the matching rule decides on.
            array = array.set_axis(range(array.shape[1]), axis=1)
        checked = check_array(
            to_native_array(array),
            accept_sparse=("csr", "csc"),
            dtype=_DTYPES,
            ensure_all_finite=False,
            input_name=name,
        )
    values, layout = (
        _describe_compressed(checked)
        if scipy.sparse.issparse(checked)
        else _describe_strided(checked)
    )
    samples, features = checked.shape
    is_single_precision = get_working_dtype(checked.dtype) == np.float32
    return Matrix(
        values.view(np.uint8), values.dtype.name, samples, features, layout, is_single_precision
    )


def _describe_strided(array: NDArray[Any]) -> tuple[NDArray[Any], Strided]:
    """All the memory that the array spans, as one dimension, and the strides through it."""
    if array.dtype == np.bool_:
        array = array.view(np.uint8)
    elif array.dtype == np.float16:
        array = array.astype(np.float32)
    if not array.flags.aligned or any(
        stride < 0 or stride % array.itemsize for stride in array.strides
    ):
        array = array.copy()
    strides = Strided(*(stride // array.itemsize for stride in array.strides))
    span = 1 + sum(
        (length - 1) * stride for length, stride in zip(array.shape, strides, strict=True)
    )
    return as_strided(array, (span,), (array.itemsize,), writeable=False), strides


def _describe_compressed(matrix: Any) -> tuple[NDArray[Any], Compressed]:
    has_wide_indices = not matrix.indices.dtype == matrix.indptr.dtype == np.int32
    offsets, indices = (
        np.require(part, np.int64 if has_wide_indices else np.int32, ["C", "A"]).view(np.uint8)
        for part in (matrix.indptr, matrix.indices)
    )
    values = np.require(matrix.data, get_working_dtype(matrix.dtype), ["C", "A"])
    return values, Compressed(offsets, indices, has_wide_indices, matrix.format == "csr")


def prepare_weights(X: MatrixLike, weights: MatrixLike | None, absent: Absent) -> Any:
    """Checks `absent`, and returns the values of `weights` in the order of the labels of X."""
    if absent not in ("zero", "unknown"):
        raise ValueError(f"absent is {absent!r}; it must be 'zero' or 'unknown'")
    if weights is None:
        return None
    weights = align_axis(weights, get_labels(X, "features"), "features", "weights")
    return get_values(align_samples(weights, X, "weights"))


def to_observations(X: MatrixLike, weights: MatrixLike | None, absent: Absent) -> Observations:
    """The data, with the weights of their entries."""
    weights = prepare_weights(X, weights, absent)
    return Observations(
        to_matrix(X), None if weights is None else to_matrix(weights, "weights"), absent
    )


def align_to_model(
    X: MatrixLike, weights: MatrixLike | None, expected: Labels
) -> tuple[MatrixLike, MatrixLike | None]:
    """X and its weights, with their features in the order of a model's labels."""
    found = get_labels(X, "features")
    indices = match_axis(found, expected, "features", "X")
    if weights is not None and found is not None and np.shape(weights)[1:] == (len(found),):
        # Weights without labels are laid out like X, and so are reordered with it.
        weights = align_axis(weights, found, "features", "weights")
        is_indexable = (
            hasattr(weights, "columns") or is_container(weights) or is_dask_array(weights)
        )
        if indices is not None and not is_indexable:
            is_sparse = scipy.sparse.issparse(weights)
            weights = weights.tocsr() if is_sparse else np.asanyarray(weights)
        weights = select_indices(weights, indices, "features")
    elif weights is not None:
        weights = align_axis(weights, expected, "features", "weights")
    return select_indices(X, indices, "features"), weights
