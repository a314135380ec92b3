"""The public data sets under NMF_DATA, as float32 with a sample in each row."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import sparse
from scipy.io import loadmat

MAT_FILES = {
    "ORL 32×32": ("faces/ORL_32x32.mat", "X"),
    "YaleB": ("faces/YaleB_32x32.mat", "fea"),
    "Jasper": ("hyperspectral/jasper.mat", "Y"),
    "Samson": ("hyperspectral/samson.mat", "V"),
    "Reuters": ("text/reuters21578.mat", "fea"),
    "Classic3": ("text/classic3.mat", "A"),
    "tr45": ("text/tr45.mat", "dtm"),
}


def load(name: str, *, scaled: bool = True) -> Any:
    """Counts as they are, and dense data scaled to at most 1, where scikit-learn does best."""
    directory = Path(os.environ["NMF_DATA"])
    if name == "ORL 92×112":
        files = sorted(directory.glob("faces/orl-originals/*/*.pgm"))
        x = np.stack([np.asarray(Image.open(file)).ravel() for file in files])
    elif name == "Indian Pines":
        x = np.load(directory / "hyperspectral/indian_pines.npy").reshape(-1, 200)
    else:
        file, variable = MAT_FILES[name]
        x = loadmat(directory / file)[variable]
        if sparse.issparse(x):
            return sparse.csr_matrix(x, dtype=np.float32)
        x = x.T if file.startswith("hyperspectral") else x
    return np.ascontiguousarray(x / x.max() if scaled else x, dtype=np.float32)


def load_positive(name: str) -> Any:
    """Dense data without zeros, which the Itakura-Saito divergence cannot take."""
    return load(name) + np.float32(1e-3)


def generate_low_rank(samples: int, features: int, rank: int) -> Any:
    """A product of sparse factors, with positive noise at about 20 dB."""
    rng = np.random.default_rng(0)
    w, h = (
        np.maximum(rng.random(shape, np.float32) - 0.3, 0)
        for shape in [(samples, rank), (rank, features)]
    )
    x = w @ h
    return x + np.float32(0.35 * x.mean()) * rng.random(x.shape, np.float32) + np.float32(1e-6)
