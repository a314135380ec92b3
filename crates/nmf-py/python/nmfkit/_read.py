"""The file readers of the `nmf` command."""

import os
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import scipy.sparse

from . import _native
from ._containers import LabeledMatrix


def read_matrix(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    variable: str | None = None,
    transpose: bool = False,
    header: bool | None = None,
    row_labels: bool | None = None,
    delimiter: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    skip_lines: int = 0,
    first_data_column: str | None = None,
    drop_columns: Iterable[str] = (),
    text_column: str | None = None,
    encoding: str | None = None,
    stop_words: Iterable[str] | None = None,
) -> LabeledMatrix:
    """Read any file or directory that `nmf` reads, with a sample in each row.

    Everything is detected by default, and the result's `notes` list the decisions.

    Parameters
    ----------
    format : str, optional
        A format such as "table", "hdf5" or "images", in place of the detected one.
    variable : str, optional
        The variable, HDF5 data set, layer, 10x sample or sheet to read.
    transpose : bool, default=False
        Take the file's columns as the samples.
    header, row_labels : bool, optional
        Whether a table's first row names its columns, and its first column its rows.
    delimiter : str, optional
        One ASCII character. A space matches any run of spaces and tabs.
    decimal : {"point", "comma"}, optional
    skip_lines : int, default=0
        The number of lines to skip at the start of a table.
    first_data_column : str, optional
        The name of a table's first column of data, or its number from 1 as a string.
    drop_columns : iterable of str
        The columns to skip, named in the same way.
    text_column : str, optional
        The column of documents, whose words are counted.
    encoding : str, optional
        The encoding of text, such as "cp1252".
    stop_words : iterable of str, optional
        The words to exclude from documents, in place of the English list.
    """
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise ValueError(f"delimiter is {delimiter!r}; it must be one ASCII character")
    options = {
        "format": format,
        "variable": variable,
        "transpose": transpose,
        "header": header,
        "row_labels": row_labels,
        "delimiter": None if delimiter is None else ord(delimiter),
        "decimal": decimal,
        "skip_lines": skip_lines,
        "first_data_column": first_data_column,
        "drop_columns": _to_list(drop_columns),
        "text_column": text_column,
        "encoding": encoding,
        "stop_words": None if stop_words is None else _to_list(stop_words),
    }
    fields = _native.read_matrix(path, options)
    array_shape = fields["array_shape"]
    return LabeledMatrix(
        _assemble_values(fields),
        fields["sample_names"],
        fields["feature_names"],
        None if array_shape is None else tuple(array_shape),
        tuple(fields["notes"]),
    )


def _to_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _assemble_values(fields: dict[str, Any]) -> Any:
    values, shape, is_row_major = fields["values"], tuple(fields["shape"]), fields["is_row_major"]
    if fields["structure"] is None:
        return values.reshape(shape, order="C" if is_row_major else "F")
    indices, offsets = fields["structure"]
    if max(*shape, len(values)) <= np.iinfo(np.int32).max:
        indices, offsets = indices.view(np.int32), offsets.astype(np.int32)
    create_array = scipy.sparse.csr_array if is_row_major else scipy.sparse.csc_array
    return create_array((values, indices, offsets), shape=shape)
