import os
import signal
from pathlib import Path

import numpy as np
import pytest

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[3]


@pytest.fixture
def X():
    """Noisy integers of rank 3, which every dtype holds exactly."""
    rng = np.random.default_rng(0)
    clean = 40 * rng.random((60, 3)) ** 2 @ rng.random((3, 17)) ** 2
    return np.round(clean + 1 + rng.random(clean.shape))


@pytest.fixture
def default_sigint_handler():
    """Python installs no handler if it inherits an ignored SIGINT, as a background job does."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
