"""Matrices that carry labels but are not data frames: AnnData, and the result of `read_matrix`."""

import sys
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike, NDArray

Labels: TypeAlias = list[str] | None
Axis: TypeAlias = Literal["samples", "features"]


@dataclass(frozen=True, repr=False, eq=False)
class LabeledMatrix:
    """The contents of a file. Every call that takes a matrix takes this, and keeps its labels."""

    values: Any
    """Samples × features: a NumPy array, or a SciPy CSR or CSC array. NaN is missing."""
    sample_names: Labels = None
    feature_names: Labels = None
    array_shape: tuple[int, ...] | None = None
    """The shape of `values` as pixels: height × width × bands, or images × height × width [× 3]."""
    notes: tuple[str, ...] = ()
    """How the file was read, and what was skipped."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        dense = self.values.toarray() if scipy.sparse.issparse(self.values) else self.values
        return np.array(dense, dtype=dtype) if copy else np.asarray(dense, dtype=dtype)

    def __repr__(self) -> str:
        kind = "sparse" if scipy.sparse.issparse(self.values) else "dense"
        return f"LabeledMatrix(<{self.shape[0]}×{self.shape[1]} {kind} {self.values.dtype}>)"


def is_container(matrix: Any) -> bool:
    """Whether this is a `LabeledMatrix` or an AnnData, which is known by its attributes."""
    return isinstance(matrix, LabeledMatrix) or hasattr(matrix, "var_names")


def is_dask_array(matrix: Any) -> bool:
    """Whether this is a Dask array, or a container of one. It does not import Dask."""
    if (module := sys.modules.get("dask.array")) is None:
        return False
    if is_container(matrix):
        matrix = matrix.values if isinstance(matrix, LabeledMatrix) else matrix.X
    return isinstance(matrix, module.Array)


def get_values(matrix: Any) -> Any:
    """The numbers in a container, loaded if they are on disk. Anything else is returned as is."""
    if isinstance(matrix, LabeledMatrix):
        return matrix.values
    if not is_container(matrix):
        return matrix
    values = matrix.X
    if values is None:
        raise ValueError("the AnnData has no X; pass one of its layers")
    return values.to_memory() if hasattr(values, "to_memory") else values


def get_names(container: Any, axis: Axis) -> Labels:
    """The labels along one axis of a container."""
    if isinstance(container, LabeledMatrix):
        return container.sample_names if axis == "samples" else container.feature_names
    return list(map(str, container.obs_names if axis == "samples" else container.var_names))


def select_from_container(container: Any, indices: list[int], axis: Axis) -> LabeledMatrix:
    """Those rows or columns of a container, with their labels."""
    values = get_values(container)
    values = (
        values if scipy.sparse.issparse(values) or is_dask_array(values) else np.asanyarray(values)
    )
    whole = LabeledMatrix(values, get_names(container, "samples"), get_names(container, "features"))
    names = get_names(whole, axis)
    selected = None if names is None else [names[index] for index in indices]
    if axis == "samples":
        return replace(whole, values=values[indices], sample_names=selected)
    return replace(whole, values=values[:, indices], feature_names=selected)


def transpose(matrix: Any) -> Any:
    """Any matrix with its rows and columns exchanged, and their labels with them."""
    if not is_container(matrix):
        return matrix.T if hasattr(matrix, "T") else np.transpose(matrix)
    names = get_names(matrix, "features"), get_names(matrix, "samples")
    return LabeledMatrix(get_values(matrix).T, *names)
