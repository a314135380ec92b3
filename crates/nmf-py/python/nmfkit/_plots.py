"""The panels that the `plot` methods of fits, programs and signatures are made of."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Floats
from ._labels import Labels
from ._running import create_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure, SubFigure

RankScores: TypeAlias = dict[str, NDArray[Any]]
"""An array for each score, with an entry for each rank. `pandas.DataFrame` takes it."""

_WIDTH = 11.0
_BAR_COUNT = 10
_CHARTS_PER_ROW = 5
_MAX_STACKS = 150
_MAX_MAP_COLUMNS = 1000


def create_panels(*heights: float) -> "tuple[Figure, list[SubFigure]]":
    """A figure, and a panel of each height in inches, from top to bottom."""
    figure = create_figure(_WIDTH, sum(heights))
    panels = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)
    return figure, list(panels.ravel())


def draw_stability(panel: "SubFigure", scores: RankScores, rank: int, similarities: Floats) -> None:
    """Stability and error by rank, and the cosines between the replicates' components."""
    stability, error, clusters = panel.subplots(1, 3)
    for name in ("silhouette", "min_silhouette", "cophenetic"):
        stability.plot(scores["rank"], scores[name], marker="o", label=name)
    stability.axhline(_native.MIN_SILHOUETTE, color="gray", linestyle=":")
    stability.legend(fontsize="small")
    error.plot(scores["rank"], scores["error"], marker="o")
    for axes, title in [(stability, "Stability"), (error, "Relative error")]:
        axes.axvline(rank, color="gray", linestyle="--")
        axes.set(title=title, xlabel="Rank")
        axes.locator_params("x", integer=True, min_n_ticks=1)
    extent = (-0.5, rank - 0.5, rank - 0.5, -0.5)
    panel.colorbar(clusters.imshow(similarities, cmap="Blues", extent=extent), label="Cosine")
    clusters.set(title="Clustered replicates", xlabel="Component")
    clusters.locator_params(integer=True, min_n_ticks=1)


def _sort_fractions(coefficients: Floats, max_count: int) -> Floats:
    """Evenly spaced samples as fractions, in order of their largest component and its fraction."""
    totals = coefficients.sum(axis=1, keepdims=True)
    fractions = coefficients / np.where(totals > 0, totals, 1)
    order = np.lexsort((-fractions.max(axis=1), fractions.argmax(axis=1)))
    count = min(max_count, len(order))
    return np.asarray(fractions[order[np.arange(count) * len(order) // count]])


def draw_usage_map(panel: "SubFigure", coefficients: Floats, names: Sequence[str]) -> None:
    axes = panel.add_subplot(xlabel="Samples, by their largest component", xticks=[])
    fractions = _sort_fractions(coefficients, _MAX_MAP_COLUMNS).T
    image = axes.imshow(
        fractions, cmap="Blues", aspect="auto", interpolation="none", vmin=0, vmax=1
    )
    axes.set_yticks(range(len(names)), names, parse_math=False)
    panel.colorbar(image, label="Fraction of the sample")


def draw_stacked_exposures(panel: "SubFigure", exposures: Floats, names: Sequence[str]) -> None:
    from matplotlib import colormaps

    axes = panel.add_subplot(xlabel="Samples, by their largest component", ylabel="Fraction")
    fractions, palette = _sort_fractions(exposures, _MAX_STACKS), colormaps["tab20"]
    used = [k for k in np.argsort(-fractions.sum(axis=0), kind="stable") if fractions[:, k].any()]
    shown, others = used[: palette.N - 1], used[palette.N - 1 :]
    layers = [(names[k], fractions[:, k]) for k in sorted(shown)]
    layers += [("others", fractions[:, others].sum(axis=1))] if others else []
    bottom, bars = np.zeros(len(fractions)), []
    for index, (_, heights) in enumerate(layers):
        bars.append(axes.bar(range(len(heights)), heights, 0.9, bottom, color=palette(index)))
        bottom = bottom + heights
    axes.set(xticks=[], xlim=(-0.5, len(fractions) - 0.5), ylim=(0, 1))
    labels = [name for name, _ in layers]
    legend = axes.legend(bars, labels, loc="upper left", bbox_to_anchor=(1, 1), ncols=2)
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize="small")


def compute_component_height(rank: int, features: Labels) -> float:
    """The height in inches that `draw_components` needs."""
    if features is None:
        return 3.0
    has_channels = _native.sort_channels(features) is not None
    return 0.4 + 1.3 * rank if has_channels else 2.4 * math.ceil(rank / _CHARTS_PER_ROW)


def draw_components(
    panel: "SubFigure", components: Floats, names: Sequence[str], features: Labels
) -> None:
    """Lines over unnamed features, and bars for the 96 channels or the largest named features."""
    if features is None:
        axes = panel.add_subplot(xlabel="Feature", ylabel="Value")
        legend = axes.legend(axes.plot(components.T), names, fontsize="small")
        for text in legend.get_texts():
            text.set(parse_math=False)
    elif channels := _native.sort_channels(features):
        indices, contexts, substitutions, colors = map(list, zip(*channels, strict=True))
        grid = panel.subplots(len(names), 1, sharex=True, squeeze=False)[:, 0]
        for axes, component, name in zip(grid, components, names, strict=True):
            axes.bar(range(len(indices)), component[indices], color=colors)
            axes.set_title(name, loc="left", fontsize="medium", parse_math=False)
        grid[-1].set_xticks(range(len(indices)), contexts, rotation=90, size=6, family="monospace")
        grid[-1].set_xlim(-1, len(indices))
        grid[0].secondary_xaxis("top").set_xticks(np.arange(7.5, 96, 16), substitutions[::16])
    else:
        columns = min(len(names), _CHARTS_PER_ROW)
        for index, (component, name) in enumerate(zip(components, names, strict=True)):
            axes = panel.add_subplot(math.ceil(len(names) / columns), columns, index + 1)
            largest = np.argsort(-component, kind="stable")[:_BAR_COUNT][::-1]
            axes.barh(range(len(largest)), component[largest])
            labels = [features[feature] for feature in largest]
            axes.set_yticks(range(len(largest)), labels, parse_math=False, fontsize="small")
            axes.set_title(name, fontsize="medium", parse_math=False)
