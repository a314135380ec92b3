"""Mutational signatures, and the assignment and matching of known components."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from . import _native
from ._arrays import Floats, Indices, Matrix, MatrixLike, align_to_model, to_matrix, to_observations
from ._labels import Labels, get_component_names, get_labels, orient_catalog, orient_components
from ._plots import (
    compute_component_height,
    create_panels,
    draw_components,
    draw_stability,
    draw_stacked_exposures,
)
from ._replicates import ConsensusResult, PathLike, Ranks, build_replicates, convert_scores
from ._running import RandomState, Result, create_runner, emit_warnings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Matches(Result):
    """For each component, its match in a reference."""

    indices: Indices
    """The row of the reference."""
    cosines: Floats
    names: Labels
    """The name of that row, if the reference has names."""


@dataclass(frozen=True, repr=False, eq=False)
class Signatures(ConsensusResult):
    """Mutational signatures, largest first, and each sample's exposures to them."""

    signatures: Floats
    """Signatures × channels, in the catalog's order. Each row sums to one."""
    exposures: Floats
    """Samples × signatures, in counts. Each row sums to its sample's total."""
    channels: Labels
    matches: Matches | None
    """The match of each signature, if a reference was given."""
    _model: _native.Model = field(repr=False)

    def transform(self, counts: MatrixLike, *, n_jobs: int | None = None) -> Floats:
        """The exposures of other samples. `assign_components` gives sparse ones."""
        counts, _ = align_to_model(orient_catalog(counts), None, self.channels)
        return self._model.transform(to_observations(counts, None, "zero"), create_runner(n_jobs))

    def save(self, path: PathLike) -> None:
        """Write the model as a file that `load`, `nmf transform` and the Rust crate all read."""
        self._model.save(path)

    def plot(self) -> "Figure":
        """Stability and error by rank, the clustered replicates, signatures and exposures."""
        names = titles = [f"Signature {index}" for index in range(self.rank)]
        if self.matches is not None:
            matches = self.matches.names or self.matches.indices
            triples = zip(names, matches, self.matches.cosines, strict=True)
            titles = [f"{name}: {match}, cosine {cosine:.2f}" for name, match, cosine in triples]
        figure, panels = create_panels(3.2, compute_component_height(self.rank, self.channels), 3.2)
        draw_stability(panels[0], self.rank_scores, self.rank, self.similarities)
        draw_components(panels[1], self.signatures, titles, self.channels)
        draw_stacked_exposures(panels[2], self.exposures, names)
        return figure


@dataclass(frozen=True, repr=False, eq=False)
class Assignment(Result):
    """Each sample's exposures to known components, and the quality of its fit."""

    exposures: Floats
    """Samples × components, in counts and mostly zero. Each row sums to its sample's total."""
    cosines: Floats
    """The cosine between each sample and its reconstruction, or 0 for an empty sample."""
    names: Labels
    """The names of the components, if the reference has any."""
    relative_error: float
    notes: tuple[str, ...]

    def plot(self) -> "Figure":
        """The exposures as stacked bars."""
        figure, (panel,) = create_panels(4.0)
        names = self.names or list(map(str, range(self.exposures.shape[1])))
        draw_stacked_exposures(panel, self.exposures, names)
        return figure


def _convert_reference(
    reference: MatrixLike, feature_count: int, features: Labels
) -> tuple[Matrix, Labels]:
    """The reference with the data's features as its columns, and the names of its components."""
    reference = orient_components(reference, feature_count, features, "reference")
    matrix = to_matrix(reference, "reference")
    if matrix.features != feature_count:
        raise ValueError(f"reference has {matrix.features} features; expected {feature_count}")
    return matrix, get_component_names(reference)


def _match(components: Matrix, reference: Matrix, names: Labels) -> Matches:
    fields = _native.match_components(components, reference)
    return Matches(**fields, names=names and [names[index] for index in fields["indices"]])


def match_components(components: MatrixLike, reference: MatrixLike) -> Matches:
    """Pair each row of `components` with a different row of `reference`, by their cosines.

    If the reference has too few rows, each remaining component takes its nearest. Labeled features
    are matched by name, whether they are the rows or the columns of the reference.
    """
    components = orient_catalog(components)
    matrix, features = to_matrix(components, "components"), get_labels(components, "features")
    return _match(matrix, *_convert_reference(reference, matrix.features, features))


def extract_signatures(
    counts: MatrixLike,
    rank: Ranks = None,
    *,
    n_replicates: int = 100,
    reference: MatrixLike | None = None,
    checkpoint: PathLike | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Signatures:
    """Extract mutational signatures from counts, samples × channels, and match them to `reference`.

    In a data frame, channels labeled like `A[C>T]G` or `("C>T", "ACG")` may be the rows or the
    columns, in any order. `rank` and the other arguments are as in `ConsensusNMF`.
    """
    counts = orient_catalog(counts)
    matrix, channels = to_matrix(counts, "counts"), get_labels(counts, "features")
    known = None if reference is None else _convert_reference(reference, matrix.features, channels)
    settings = {
        "replicates": build_replicates("rank", rank, n_replicates, random_state, checkpoint),
        "channel_names": channels,
    }
    runner = create_runner(n_jobs, verbose)
    fields = convert_scores(_native.extract_signatures(matrix, settings, runner))
    model, exposures, _ = (fields.pop(name) for name in ("model", "coefficients", "labels"))
    signatures = model.components()
    return Signatures(
        **fields,
        signatures=signatures,
        exposures=exposures,
        channels=channels,
        matches=known and _match(to_matrix(signatures), *known),
        _model=model,
    )


def assign_components(
    counts: MatrixLike, reference: MatrixLike, *, n_jobs: int | None = None, verbose: int = 0
) -> Assignment:
    """Divide each sample's counts among a few rows of `reference`, whose scales do not matter.

    The samples share a prior on how often each component occurs, so assign a cohort in one call.
    Labels are read as in `extract_signatures`.
    """
    counts = orient_catalog(counts)
    matrix = to_matrix(counts, "counts")
    known, names = _convert_reference(reference, matrix.features, get_labels(counts, "features"))
    fields = _native.assign_components(matrix, known, create_runner(n_jobs, verbose))
    fields["notes"] = emit_warnings(fields["notes"])
    return Assignment(**fields, names=names)
