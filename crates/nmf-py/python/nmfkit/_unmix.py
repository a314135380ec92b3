"""Hyperspectral unmixing."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Floats, Indices, Matrix, MatrixLike, to_matrix, to_native_array
from ._labels import Labels, get_component_names, get_labels
from ._running import (
    Result,
    create_figure,
    create_runner,
    validate_integer,
    validate_optional_integer,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Trust(Result):
    """The diagnostics of a set of endmembers.

    The theorems cover the worst case, and real scenes have far more noise than they allow.
    """

    condition_number: float
    snr: float
    """The ratio of signal to estimated noise, in decibels."""
    pixel_noise: float
    """The estimated norm of one pixel's noise."""
    pixel_noise_allowed: float | None
    """The limit that Theorem 1, for SPA, puts on that."""
    scene_noise: float
    """The estimated spectral norm of the whole scene's noise."""
    scene_noise_allowed: float | None
    """The limit that Theorem 2, for preconditioned SPA, puts on that."""
    signal_dimension: int
    """How many directions exceed the noise."""
    outside_share: float
    """The fraction of the pixels that are clearly outside the cone of the purest pixels."""
    pure_pixels_likely: bool
    """Whether each material seems to have a pixel that is at least 95% pure."""


class LibraryMatch(NamedTuple):
    """A spectrum of a library that is near an endmember."""

    name: str
    angle: float
    """The spectral angle, in degrees."""
    row: int
    """Its row in the library."""
    band_count: int
    """The number of bands that were compared."""
    is_accepted: bool
    """Whether it names the endmember. Only the nearest spectrum can."""


@dataclass(frozen=True, repr=False, eq=False)
class AbundanceMaps(Result):
    """What is in each pixel of a scene. Maps are height × width, or a list of pixels."""

    abundances: Floats
    """A map with r values for each pixel, by default fractions, or NaN where there are no data."""
    brightness: Floats
    """A map of each pixel's brightness relative to its mixture: by default a pixel is about
    `brightness * abundances @ endmembers`."""
    residual: Floats
    """A map of the root mean square of each pixel's residual."""
    flagged: NDArray[np.bool_]
    """A map of the pixels that are saturated, hot, or unlike any mixture."""
    relative_error: float


@dataclass(frozen=True, repr=False, eq=False)
class UnmixModel(Result):
    """Endmembers, with what is needed to find their abundances in another scene."""

    endmembers: Floats
    """r × bands, in the cube's units. Bad bands hold zero."""
    names: tuple[str, ...]
    """Each endmember's match in the library or "unidentified"; nothing without a library."""
    bad_bands: Indices
    """The bands left out: those named, those mostly NaN, and those all zero."""
    _model: _native.UnmixModel = field(repr=False)

    def transform(
        self, cube: MatrixLike, *, wavelengths: ArrayLike | None = None, n_jobs: int | None = None
    ) -> Floats:
        """The abundances in another scene, in the same units.

        If both scenes have `wavelengths` or column labels, bands are matched by those.
        """
        return self.compute_maps(cube, wavelengths=wavelengths, n_jobs=n_jobs).abundances

    def compute_maps(
        self, cube: MatrixLike, *, wavelengths: ArrayLike | None = None, n_jobs: int | None = None
    ) -> AbundanceMaps:
        """As `transform`, with the brightness, the residual and the flagged pixels."""
        scene, layout = _to_scene(cube, wavelengths)
        fields = self._model.transform(scene, create_runner(n_jobs))
        return AbundanceMaps(**_reshape_maps(fields, layout))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a file that `load`, `nmf transform` and the Rust crate all read."""
        self._model.save(path)


@dataclass(frozen=True, repr=False, eq=False)
class Unmixed(AbundanceMaps, UnmixModel):
    """The materials of a scene, strongest first. Maps are height × width, or a list of pixels."""

    method: str
    """Either "pure_pixels", if the endmembers are means of pixels, or "min_volume"."""
    pure_pixels: list[Indices]
    """For each endmember, its purest pixels: their (row, column) pairs, or their indices."""
    matches: tuple[tuple[LibraryMatch, ...], ...]
    """For each endmember, the library's three nearest spectra."""
    noise: Floats
    """The estimated standard deviation of the noise in each band."""
    trust: Trust
    notes: tuple[str, ...]

    def plot(self, wavelengths: ArrayLike | None = None) -> "Figure":
        """The spectra and, for a cube, a map of each material."""
        rank, bands = self.endmembers.shape
        columns = min(rank, 4)
        rows = math.ceil(rank / columns) if self.abundances.ndim == 3 else 0
        figure = create_figure(9, 3.5 + 2.3 * rows)
        grid = figure.add_gridspec(1 + rows, columns, height_ratios=[1.5] + [1] * rows)
        axes = figure.add_subplot(
            grid[0, :], xlabel="Band" if wavelengths is None else "Wavelength"
        )
        spectra = self.endmembers.T.copy()
        spectra[self.bad_bands] = np.nan
        names = list(self.names) or [f"Endmember {index}" for index in range(rank)]
        axes.plot(range(bands) if wavelengths is None else wavelengths, spectra)
        # A library's names are text, even with a leading underscore or dollar signs.
        for text in axes.legend(axes.lines, names).texts:
            text.set_parse_math(False)
        top = float(np.nanmax(self.abundances, initial=1))
        for index, name in enumerate(names if rows else []):
            axes = figure.add_subplot(grid[columns + index], xticks=[], yticks=[])
            axes.set_title(name, parse_math=False)
            figure.colorbar(axes.imshow(self.abundances[..., index], vmin=0, vmax=top))
        return figure


def unmix(
    cube: MatrixLike,
    r: int | None = None,
    *,
    sum_to_one: bool | None = None,
    bad_bands: Iterable[int] = (),
    wavelengths: ArrayLike | None = None,
    library: MatrixLike | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Unmixed:
    """Find the materials of a scene, and how much of each is in each pixel.

    Parameters
    ----------
    cube : array of shape (height, width, bands) or (pixels, bands)
        NaN and masked values are no data. A memory map is read in place.
    r : int, optional
        The number of endmembers. By default it is estimated.
    sum_to_one : bool, optional
        By default the abundances are fractions, and each pixel has a brightness for shade and
        slope. True fixes that at one. False leaves the sum free, so that it includes brightness.
    bad_bands : iterable of int
        The bands to leave out, counted from 0.
    wavelengths : array of shape (bands,), optional
        In nanometers or micrometers. A data frame's column labels are the default.
    library : data frame or array of shape (spectra, bands), optional
        Reference spectra, which name the endmembers that they match. A frame's index has their
        names. It is resampled if its columns are wavelengths and the scene has `wavelengths`.
    n_jobs, verbose
        As in `NMF`.
    """
    scene, layout = _to_scene(cube, wavelengths)
    strict_or_free = "sum_to_one" if sum_to_one else "non_negative"
    settings = {
        "rank": validate_optional_integer("the rank", r),
        "mixture": "fractions" if sum_to_one is None else strict_or_free,
        "bad_bands": [validate_integer("a bad band", band, minimum=0) for band in bad_bands],
    }
    reference = None if library is None else _to_library(library)
    fields = _native.unmix(scene, settings, reference, create_runner(n_jobs, verbose))
    fields.update(trust=Trust(**fields["trust"]), notes=tuple(fields["notes"]))
    fields["matches"] = tuple(
        tuple(LibraryMatch(row=match.pop("index"), **match) for match in matches)
        for matches in fields["matches"] or ()
    )
    if layout is not None:
        fields["pure_pixels"] = [layout.to_positions(group) for group in fields["pure_pixels"]]
    return Unmixed(**_reshape_maps(fields, layout))


class Scene(NamedTuple):
    pixels: Matrix
    line_length: int | None
    bands: Labels


class Library(NamedTuple):
    spectra: Matrix
    names: list[str]
    bands: Labels


class _Layout(NamedTuple):
    """The shape and storage order of an image."""

    height: int
    width: int
    by_column: bool

    def to_map(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.by_column:
            return values.reshape(self.width, self.height, *values.shape[1:]).swapaxes(0, 1)
        return values.reshape(self.height, self.width, *values.shape[1:])

    def to_positions(self, pixels: Indices) -> Indices:
        shape = (self.height, self.width)
        return np.column_stack(np.unravel_index(pixels, shape, "F" if self.by_column else "C"))


def _to_scene(cube: MatrixLike, wavelengths: ArrayLike | None) -> tuple[Scene, _Layout | None]:
    """Pixels × bands, in the order in which they are stored, so that a cube is not copied."""
    array, layout, line_length = to_native_array(cube), None, None
    bands = get_labels(cube, "features") if np.ndim(array) == 2 else None
    if np.ndim(array) == 3:
        array = np.asarray(array)
        height, width, band_count = array.shape
        layout = _Layout(height, width, by_column=array.strides[0] < array.strides[1])
        stored = array.swapaxes(0, 1) if layout.by_column else array
        cube, line_length = stored.reshape(height * width, band_count), stored.shape[1]
    pixels = to_matrix(cube, "cube")
    if wavelengths is not None:
        bands = [str(value) for value in np.asarray(wavelengths, dtype=float).ravel().tolist()]
        if len(bands) != pixels.features:
            raise ValueError(f"there are {len(bands)} wavelengths for {pixels.features} bands")
    return Scene(pixels, line_length, bands), layout


def _to_library(library: MatrixLike) -> Library:
    spectra = to_matrix(library, "library")
    names = get_component_names(library) or [f"Spectrum {row}" for row in range(spectra.samples)]
    return Library(spectra, names, get_labels(library, "features"))


def _reshape_maps(fields: dict[str, Any], layout: _Layout | None) -> dict[str, Any]:
    flagged = np.zeros(len(fields["residual"]), dtype=bool)
    flagged[fields["flagged"]] = True
    fields["flagged"] = flagged
    if layout is not None:
        for name in ("abundances", "brightness", "residual", "flagged"):
            fields[name] = layout.to_map(fields[name])
    return fields
