"""Topics of documents."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Floats, Indices, MatrixLike, to_matrix
from ._labels import get_text_columns
from ._running import (
    RandomState,
    Result,
    create_figure,
    create_runner,
    resolve_seed,
    validate_integer,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Words = Sequence[str] | NDArray[Any] | None


@dataclass(frozen=True, repr=False, eq=False)
class TopicModel(Result):
    """Topics, with the vocabulary and the weighting that apply them to new documents."""

    topic_words: Floats
    """Topics × words: tf-idf weights. Each row sums to one."""
    words: NDArray[Any]
    """The name of each column if known, and otherwise its index."""
    _model: _native.TopicModel = field(repr=False)

    def transform(
        self, counts: MatrixLike, *, words: Words = None, n_jobs: int | None = None
    ) -> Floats:
        """Documents × topics, for the raw counts of new documents.

        If `words` or a data frame names the columns, they may be in any order, and words that the
        model does not know are ignored. Otherwise they must be the columns of the fit.
        """
        names = _to_names(_resolve_words(counts, words))
        return self._model.transform(to_matrix(counts, "counts"), names, create_runner(n_jobs))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a file that `load`, `nmf transform` and the Rust crate all read."""
        self._model.save(path)

    def top_words(self, n: int = 10) -> list[list[Any]]:
        """Up to `n` of each topic's words, in descending order of weight."""
        return [self.words[self._find_top_words(topic, n)].tolist() for topic in self.topic_words]

    @staticmethod
    def _find_top_words(topic: Floats, n: int) -> Indices:
        return np.argsort(-topic, kind="stable")[: min(n, int(np.count_nonzero(topic)))]


def wrap_topic_model(model: _native.TopicModel) -> TopicModel:
    topic_words = model.topic_words()
    return TopicModel(topic_words, _to_vocabulary(model.words(), topic_words.shape[1]), model)


@dataclass(frozen=True, repr=False, eq=False)
class Topics(TopicModel):
    """Topics, largest first, and their proportions in each document."""

    document_topics: Floats
    """Documents × topics. Each row sums to one, or is zero if the document fits no topic."""
    anchors: Indices
    """Each topic's anchor: the column of a frequent word with little weight in the others."""
    labels: Indices
    """Each document's largest topic, or -1 if it fits none."""
    typical_documents: list[Indices]
    """For each topic, up to five documents that are most like it, the nearest first."""
    relative_error: float
    """The relative error on the weighted counts. For text, 0.9 or more is usual."""
    iterations: int
    stop: str
    notes: tuple[str, ...]

    def plot(self, n: int = 10) -> "Figure":
        """A bar chart of each topic's `n` top words, under its anchor."""
        columns = min(len(self.anchors), 5)
        rows = math.ceil(len(self.anchors) / columns)
        figure = create_figure(2.6 * columns, (0.8 + 0.2 * n) * rows)
        for index, topic in enumerate(self.topic_words):
            axes = figure.add_subplot(rows, columns, index + 1)
            axes.set_title(f"{index}: {self.words[self.anchors[index]]}", parse_math=False)
            top_words = self._find_top_words(topic, n)[::-1]
            axes.barh(range(len(top_words)), topic[top_words])
            axes.set_yticks(
                range(len(top_words)), map(str, self.words[top_words]), parse_math=False
            )
        return figure


def topics(
    counts: MatrixLike,
    r: int,
    *,
    words: Words = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Topics:
    """Find r topics in raw counts, documents × words. Do not apply tf-idf first.

    `words` names the columns, as `CountVectorizer.get_feature_names_out()` does; a data frame's
    own names are the default. The other arguments are as in `NMF`.
    """
    matrix = to_matrix(counts, "counts")
    names = _resolve_words(counts, words)
    vocabulary = _to_vocabulary(names, matrix.features)
    settings = {"count": validate_integer("r", r), "seed": resolve_seed(random_state)}
    fields = _native.topics(matrix, _to_names(names), settings, create_runner(n_jobs, verbose))
    fields["notes"] = tuple(fields["notes"])
    return Topics(**fields, words=vocabulary)


def _resolve_words(counts: MatrixLike, words: Words) -> Words:
    return get_text_columns(counts) if words is None else words


def _to_names(words: Words) -> list[str] | None:
    return None if words is None else [str(word) for word in words]


def _to_vocabulary(words: Words, count: int) -> NDArray[Any]:
    vocabulary = np.arange(count) if words is None else np.array(words, dtype=object)
    if vocabulary.shape != (count,):
        raise ValueError(f"there are {vocabulary.size} words for {count} columns")
    return vocabulary
