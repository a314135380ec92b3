"""Unmixes the Indian Pines scene in `datasets/`, and saves a figure of its materials.

python hyperspectral.py [FIGURE.png]
"""

import sys
from pathlib import Path

import numpy as np

import nmfkit

scene = Path(__file__).parents[3] / "datasets" / "indian_pines.img"
cube = np.memmap(scene, "<u2", mode="r", shape=(80, 80, 200))

found = nmfkit.unmix(cube, 4)
print(f"Four materials leave {found.relative_error:.1%} of the scene unexplained.")
print(f"The signal is {found.trust.snr:.0f} dB above the noise.", *found.notes, sep="\n")
dominant = found.abundances.argmax(axis=2)
for index, pixels in enumerate(found.pure_pixels):
    row, column = pixels[0]
    fraction = np.mean(dominant == index)
    print(f"Endmember {index} dominates {fraction:.0%} of pixels, and is pure at {row}, {column}.")

found.plot().savefig(sys.argv[1] if len(sys.argv) > 1 else "indian_pines.png")
