"""Reads the labels of data frames and containers, and aligns them by the library's rule."""

from typing import Any

import numpy as np

from . import _native
from ._containers import Axis as Axis
from ._containers import Labels as Labels
from ._containers import get_names, is_container, select_from_container, transpose
from ._running import emit_warning


def get_text_columns(frame: Any) -> Labels:
    """The names of a data frame's columns, if they are all strings."""
    if is_container(frame):
        return get_names(frame, "features")
    names = list(getattr(frame, "columns", []))
    return names if names and all(isinstance(name, str) for name in names) else None


def get_labels(frame: Any, axis: Axis) -> Labels:
    """The labels as `nmf` reads them from the frame's CSV file, or None if there are none."""
    if is_container(frame):
        return get_names(frame, axis)
    index: Any = getattr(frame, "index" if axis == "samples" else "columns", None)
    if not hasattr(index, "nlevels"):
        return get_text_columns(frame) if axis == "features" else None
    if index.inferred_type == "mixed" and all(isinstance(label, tuple) for label in index):
        return [_native.LABEL_SEPARATOR.join(map(str, label)) for label in index]
    levels = (index.get_level_values(level) for level in range(index.nlevels))
    fields = (map(str, level.astype(str).tolist()) for level in levels)
    return [_native.LABEL_SEPARATOR.join(label) for label in zip(*fields, strict=True)]


def match_axis(found: Labels, expected: Labels, axis: Axis, name: str) -> list[int] | None:
    """The indices that put `found` in the expected order, or None to match by position."""
    if found is None or expected is None:
        return None
    try:
        selection = _native.match_labels(expected, found)
    except ValueError as error:
        raise ValueError(f"the {axis} of {name} do not match: {error}") from None
    if selection is None:
        return None
    indices, warning = selection
    if warning is not None:
        emit_warning(f"The {axis} of {name}: {warning}")
    return indices


def select_indices(matrix: Any, indices: list[int] | None, axis: Axis) -> Any:
    """Those rows or columns of `matrix`, or `matrix` itself for None."""
    if indices is None:
        return matrix
    if is_container(matrix):
        return select_from_container(matrix, indices, axis)
    indexer = getattr(matrix, "iloc", matrix)
    return indexer[indices, :] if axis == "samples" else indexer[:, indices]


def align_axis(frame: Any, expected: Labels, axis: Axis, name: str) -> Any:
    """`frame` with `axis` in the expected order. Without labels on both sides it is unchanged."""
    return select_indices(frame, match_axis(get_labels(frame, axis), expected, axis, name), axis)


def align_samples(frame: Any, reference: Any, name: str) -> Any:
    """`frame` with its rows in the order of the rows of `reference`."""
    if not all(hasattr(side, "loc") or is_container(side) for side in (frame, reference)):
        return frame
    # Converting a long index to strings takes longer than comparing it.
    if hasattr(frame, "loc") and frame.index.equals(getattr(reference, "index", None)):
        return frame
    return align_axis(frame, get_labels(reference, "samples"), "samples", name)


def get_component_names(components: Any) -> Labels:
    """The labels of the rows, unless they are only their indices."""
    names = get_labels(components, "samples")
    return None if names is None or _native.is_index_sequence(names) else names


def orient_catalog(counts: Any) -> Any:
    """`counts`, transposed if its rows are labeled as mutation channels."""
    return (
        transpose(counts) if _native.has_channels_in_rows(get_labels(counts, "samples")) else counts
    )


def orient_components(components: Any, feature_count: int, features: Labels, name: str) -> Any:
    """Known components as rows, with their features in the order of the data's `features`."""
    shape = np.shape(components)
    if len(shape) == 2 and _native.has_features_in_rows(
        (feature_count, features),
        (shape[0], get_labels(components, "samples")),
        (shape[1], get_labels(components, "features")),
    ):
        components = transpose(components)
    return align_axis(components, features, "features", name)
