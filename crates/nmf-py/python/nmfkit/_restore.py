"""Restoration of damaged images."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Floats, Indices, get_working_dtype, to_native_array
from ._running import (
    RandomState,
    Result,
    create_figure,
    create_runner,
    resolve_seed,
    validate_optional_integer,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOR_CHANNEL_COUNT = 3


def _as_stack(array: NDArray[Any], name: str, *, color: bool) -> NDArray[Any]:
    """A view as images × height × width × channels. With `color`, three axes are one image."""
    if not 2 <= array.ndim <= 4:
        raise ValueError(f"{name} has shape {array.shape}; it must be [n ×] height × width [× 3]")
    if array.ndim == 2 or (array.ndim == 3 and not color):
        array = array[..., np.newaxis]
    return array if array.ndim == 4 else array[np.newaxis]


def _is_one_color_image(array: NDArray[Any]) -> bool:
    """A last axis of length 3 is taken as channels, not as a width."""
    return (
        array.ndim == 3
        and array.shape[2] == _COLOR_CHANNEL_COUNT
        and min(array.shape[:2]) > _COLOR_CHANNEL_COUNT
    )


@dataclass(frozen=True, repr=False, eq=False)
class Restored(Result):
    """Restored images. The first three arrays have the shape of the input."""

    images: Floats
    """The images with their damage replaced, as floats in the input's units."""
    low_rank: Floats
    """Their low-rank fit."""
    outliers: NDArray[np.bool_]
    """True where a value was masked, missing or classified as damage."""
    labels: Indices | None
    """The cluster of each image, if clusters were requested."""
    rank: int
    damage: dict[str, float]
    """The fraction of the values that each kind of repaired damage affected. The kinds are
    "missing" (NaN or masked), "hot_pixels", "salt_and_pepper", "random_impulses" and
    "occlusions"."""
    suspected_damage: dict[str, float]
    """The same for what was left unchanged because it may be content."""
    notes: tuple[str, ...]

    def plot(self, n: int = 8) -> "Figure":
        """The first `n` images: where the damage was, the low-rank fit, and the result."""
        low, span = self.images.min(), np.ptp(self.images) or 1
        rows = {"Damage": self.outliers, "Low rank": self.low_rank, "Restored": self.images}
        color = _is_one_color_image(self.images)
        stacks = {name: _as_stack(row, name, color=color)[:n] for name, row in rows.items()}
        column_count = len(stacks["Damage"])
        figure = create_figure(0.4 + 1.5 * column_count, 5)
        grid = figure.subplots(
            3, column_count, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
        )
        for row, (name, stack) in zip(grid, stacks.items(), strict=True):
            row[0].set_ylabel(name)
            for axes, image in zip(row, stack, strict=True):
                levels = 1.0 * image if name == "Damage" else ((image - low) / span).clip(0, 1)
                pixels = levels if image.shape[2] == _COLOR_CHANNEL_COUNT else levels.mean(axis=2)
                axes.imshow(pixels, cmap="gray", vmin=0, vmax=1)
        return figure


def restore(
    images: ArrayLike,
    rank: int | None = None,
    clusters: int | None = None,
    mask: ArrayLike | None = None,
    method: str = "auto",
    *,
    force_repair: bool = False,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Restored:
    """Find and fill salt and pepper, impulses and occlusions. Other pixels are unchanged.

    Parameters
    ----------
    images : array of shape (n, height, width) or (n, height, width, channels)
        One image, (height, width) or (height, width, 3), works too. NaN is a missing value.
    rank : int, optional
        The rank of the fit. By default it is chosen from the images.
    clusters : int, optional
        Also partition the images into this many clusters.
    mask : boolean array, optional
        True where a value is damaged; it disables detection. It has the images' shape, or
        lacks the first axis or the channels.
    method : {"auto", "wnmf"}, default="auto"
        "wnmf" is weighted Manhattan NMF with its published settings.
    force_repair : bool, default=False
        Also repair suspected damage, such as isolated pixels in a two-level image.
    n_jobs, verbose
        As in `NMF`.
    """
    array = np.asarray(to_native_array(images))
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the images are {array.dtype}; they must be real numbers")
    stack = _as_stack(array, "images", color=_is_one_color_image(array))
    if mask is not None:
        mask = np.asarray(mask, dtype=bool)
        color = mask.shape == stack.shape[1:] != array.shape[:3] or _is_one_color_image(array)
        mask = np.ascontiguousarray(_as_stack(mask, "mask", color=color))
    settings = {
        "rank": validate_optional_integer("rank", rank),
        "clusters": validate_optional_integer("clusters", clusters),
        "method": method.lower(),
        "force_repair": bool(force_repair),
        "seed": resolve_seed(random_state),
    }
    values = np.require(stack, get_working_dtype(array.dtype), ["C", "A"])
    fields = _native.restore(values, mask, settings, create_runner(n_jobs, verbose))
    for name in ("images", "low_rank", "outliers"):
        fields[name] = fields[name].reshape(array.shape)
    for name in ("damage", "suspected_damage"):
        fields[name] = {damage["kind"]: damage["rate"] for damage in fields[name]}
    fields["notes"] = tuple(fields["notes"])
    return Restored(**fields)
