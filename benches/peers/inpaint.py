"""`nmfkit.restore` beside scikit-image's biharmonic inpainting, on salt and pepper.

    NMF_DATA=... python benches/peers/inpaint.py [--noise 0.1 0.5] [--sets orl camera]

scikit-image is always given the true mask; nmfkit runs both without it and with it. Needs the
nmfkit package, SciPy, scikit-image and scikit-learn. The face sets are skipped without NMF_DATA.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat
from skimage import data
from skimage.restoration import inpaint_biharmonic
from sklearn.datasets import load_digits

import nmfkit

Stack = NDArray[np.float32]
Mask = NDArray[np.bool_]
WHITE = 255.0
# A short run is repeated, and its best time counts.
TIMING_SECONDS = 0.5


def load_faces(file: str, variable: str) -> NDArray[np.generic]:
    matrix = loadmat(Path(os.environ["NMF_DATA"]) / "faces" / file)[variable]
    return np.asarray(matrix).reshape(-1, 32, 32).transpose(0, 2, 1)


def split_tiles(image: NDArray[np.generic], side: int) -> NDArray[np.generic]:
    rows, columns = (length // side for length in image.shape[:2])
    grid = image[: rows * side, : columns * side].reshape(rows, side, columns, side, -1)
    return grid.swapaxes(1, 2).reshape(-1, side, side, *image.shape[2:])


def mask_face_background() -> NDArray[np.generic]:
    y, x = np.mgrid[:32, :32] - 15.5
    return np.where(np.hypot(y, 1.2 * x) < 14, load_faces("ORL_32x32.mat", "X"), 0)


def draw_shapes(edge_width: float) -> NDArray[np.generic]:
    """Two flat discs or squares in each image, with edges `edge_width` pixels wide."""
    random = np.random.default_rng(0)
    y, x = np.mgrid[:64, :64]
    images = np.zeros((50, 64, 64))
    for image in images:
        for order in random.choice([2, np.inf], 2):
            row, column = random.uniform(16, 48, 2)
            depth = random.uniform(6, 16) - np.linalg.norm([y - row, x - column], order, axis=0)
            coverage = np.clip(depth / edge_width, 0, 1) if edge_width else depth > 0
            image += coverage * (random.uniform(80, 230) - image)
    return images.round()


FACE_SETS: dict[str, Callable[[], NDArray[np.generic]]] = {
    "orl": lambda: load_faces("ORL_32x32.mat", "X"),
    "yale": lambda: load_faces("YaleB_32x32.mat", "fea")[:384],
    "orl-on-black": mask_face_background,
}
OTHER_SETS: dict[str, Callable[[], NDArray[np.generic]]] = {
    "camera": lambda: data.camera()[None],
    "coins": lambda: data.coins()[None],
    "gravel-tiles": lambda: split_tiles(data.gravel(), 64),
    "astronaut-tiles": lambda: split_tiles(data.astronaut()[:, 256:], 64),
    "astronaut": lambda: data.astronaut()[None],
    "coffee": lambda: data.coffee()[None],
    "cat": lambda: data.chelsea()[None, 50:250, 100:350],
    "soft-shapes": lambda: draw_shapes(2),
    "hard-shapes": lambda: draw_shapes(0),
    "digits": lambda: (load_digits().images[:600] * WHITE / 16).round(),
    "silhouette": lambda: ~data.horse()[None] * WHITE,
}


def add_salt_and_pepper(clean: Stack, fraction: float) -> tuple[Stack, Mask]:
    """Corrupts all channels of a pixel together, since scikit-image has one mask for them all."""
    random = np.random.default_rng(0)
    pixels = clean.shape[:3] + (1,) * (clean.ndim - 3)
    corrupted = np.broadcast_to(random.random(pixels) < fraction, clean.shape).copy()
    return np.where(corrupted, WHITE * random.integers(2, size=pixels), clean).astype(
        np.float32
    ), corrupted


def run_biharmonic(noisy: Stack, corrupted: Mask) -> Stack:
    axis, masks = (-1, corrupted[..., 0].copy()) if noisy.ndim == 4 else (None, corrupted)
    return np.stack(
        [
            image if mask.all() else inpaint_biharmonic(image, mask, channel_axis=axis)
            for image, mask in zip(noisy, masks, strict=True)
        ]
    )


def run_restore(noisy: Stack, corrupted: Mask | None) -> Stack:
    return np.asarray(nmfkit.restore(noisy, mask=corrupted).images, dtype=np.float32)


def measure_method(method: Callable[[], Stack], clean: Stack) -> tuple[float, float]:
    """The PSNR in decibels, and the time in seconds."""
    times: list[float] = []
    while sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        restored = method()
        times.append(time.perf_counter() - start)
    return float(10 * np.log10(WHITE**2 / np.mean((restored - clean) ** 2))), min(times)


def main() -> None:
    sets = (FACE_SETS if "NMF_DATA" in os.environ else {}) | OTHER_SETS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=sets, default=list(sets))
    parser.add_argument("--noise", nargs="+", type=float, default=[0.1, 0.5])
    options = parser.parse_args()

    print("| Set | Noise | Biharmonic | No mask | With the mask |\n|---|---|---|---|---|")
    for name in options.sets:
        clean = np.ascontiguousarray(sets[name](), dtype=np.float32)
        for fraction in options.noise:
            noisy, corrupted = add_salt_and_pepper(clean, fraction)
            peer_psnr, peer_time = measure_method(partial(run_biharmonic, noisy, corrupted), clean)
            cells = [name, f"{fraction:.0%}", f"{peer_psnr:.1f} dB, {peer_time:.3f} s"]
            for mask in (None, corrupted):
                psnr, seconds = measure_method(partial(run_restore, noisy, mask), clean)
                cells.append(f"{psnr - peer_psnr:+.1f} dB, {peer_time / seconds:.1f} times as fast")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
