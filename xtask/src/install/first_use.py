"""Uses a newly installed nmfkit. The arguments are the Indian Pines cube, and the extras to use."""

import sys
from pathlib import Path

import numpy as np

import nmfkit

package = Path(nmfkit.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), f"{package} is not the new copy"
assert (package / "py.typed").exists(), "the package lost its type information"

cube_path, *extras = sys.argv[1:]
cube = np.fromfile(cube_path, "<u2").reshape(80, 80, 200)[::2, ::2]
pixels = cube.reshape(-1, 200).astype(np.float32)
model = nmfkit.NMF(4).fit(pixels)
assert model.relative_error_ < 0.05, model.relative_error_
scene = nmfkit.unmix(cube, 4)
assert scene.abundances.shape == (40, 40, 4), scene.abundances.shape
print(f"{model}: relative error {model.relative_error_:.4f}; {scene}")


def use_plot() -> None:
    scene.plot().savefig("scene.png")


def use_dask() -> None:
    import dask.array

    chunked = nmfkit.NMF(4).fit(dask.array.from_array(pixels, chunks=(800, -1)))
    assert chunked.relative_error_ < 0.05, chunked.relative_error_


def use_anndata() -> None:
    import anndata

    assert np.array_equal(model.transform(anndata.AnnData(pixels)), model.transform(pixels))


for extra in extras:
    {"plot": use_plot, "dask": use_dask, "dev": use_anndata}[extra]()
    print(f"The extra {extra} works.")
