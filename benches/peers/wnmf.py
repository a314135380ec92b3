"""Weighted Manhattan NMF in plain float32 NumPy: the baseline for nmf-robust's speed.

No public implementation exists, so this one follows the paper's algorithm line by line.

    python benches/peers/wnmf.py ORL_32x32.mat [--percent 10] [--iterations 500]
"""

import argparse
import time

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

Matrix = NDArray[np.float32]

WHITE = 255.0
RANK = 40
FIDELITY = 100.0
SMOOTHING = 10.0
INNER_STEPS = 11


def solve_lad(observed: Matrix, weights: Matrix, product: Matrix) -> Matrix:
    """Minimize |V - WH| + fidelity * weights * |V - M| over each entry of V."""
    return np.where(FIDELITY * weights > 1, observed, product)


def run_accelerated_gradient(v: Matrix, w: Matrix, start: Matrix) -> Matrix:
    """Decrease the smoothed |V - WH| over H >= 0 by Nesterov's method."""
    lipschitz = float(np.linalg.norm(w.T @ w, 2)) / SMOOTHING
    h = start
    weighted_sum = np.zeros_like(start)
    for k in range(INNER_STEPS):
        gradient = w.T @ np.clip((w @ h - v) / SMOOTHING, -1, 1)
        weighted_sum += (k + 1) / 2 * gradient
        y = np.maximum(h - gradient / lipschitz, 0)
        z = np.maximum(start - weighted_sum / lipschitz, 0)
        h = np.asarray(2 / (k + 3) * z + (k + 1) / (k + 3) * y, dtype=np.float32)
    return h


def fit_wnmf(observed: Matrix, iterations: int, rng: np.random.Generator) -> Matrix:
    """Return WH for images in columns, masking every black or white pixel."""
    weights = ((observed > 0) & (observed < WHITE)).astype(np.float32)
    scale = 2 * (float(observed.mean()) / RANK) ** 0.5
    w = scale * rng.random((observed.shape[0], RANK), dtype=np.float32)
    h = scale * rng.random((RANK, observed.shape[1]), dtype=np.float32)
    for _ in range(iterations):
        v = solve_lad(observed, weights, w @ h)
        w = run_accelerated_gradient(np.ascontiguousarray(v.T), h.T, w.T).T
        h = run_accelerated_gradient(v, w, h)
    return np.asarray(w @ h)


def add_salt_and_pepper(clean: Matrix, fraction: float, rng: np.random.Generator) -> Matrix:
    """Turn a fraction of each column's pixels black or white."""
    noisy = clean.copy()
    count = round(fraction * len(clean))
    for image in noisy.T:
        image[rng.choice(len(image), count, replace=False)] = WHITE * rng.integers(0, 2, count)
    return noisy


def compute_psnr(clean: Matrix, recovered: Matrix) -> float:
    """In decibels."""
    return float(20 * np.log10(WHITE / np.sqrt(np.mean((recovered - clean) ** 2))))


def main() -> None:
    """Time one fit of the corrupted faces and print its PSNR."""
    parser = argparse.ArgumentParser(description="Time WNMF in NumPy on the ORL faces.")
    parser.add_argument("faces", help="a MAT file with one image in each row of X or fea")
    parser.add_argument("--percent", type=float, default=10)
    parser.add_argument("--iterations", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    variables = loadmat(args.faces)
    clean = np.ascontiguousarray(variables.get("X", variables.get("fea")).T, dtype=np.float32)
    rng = np.random.default_rng(args.seed)
    noisy = add_salt_and_pepper(clean, args.percent / 100, rng)

    start_time = time.perf_counter()
    recovered = fit_wnmf(noisy, args.iterations, rng)
    seconds = time.perf_counter() - start_time
    print(f"{args.iterations} iterations: {seconds:.2f} s, {compute_psnr(clean, recovered):.2f} dB")


if __name__ == "__main__":
    main()
