"""scikit-learn's function form of `NMF`."""

from typing import Any, Literal

import numpy as np

from ._arrays import Floats, MatrixLike
from ._estimator import NMF
from ._running import emit_warning


def non_negative_factorization(
    X: MatrixLike,
    W: MatrixLike | None = None,
    H: MatrixLike | None = None,
    n_components: int | Literal["auto"] | None = "auto",
    *,
    update_H: bool = True,
    **parameters: Any,
) -> tuple[Floats, Floats, int]:
    """W, H and the number of iterations of a fit X ≈ W @ H. It replaces scikit-learn's function.

    `W` and `H` are the start for `init="custom"`. With `update_H=False`, `H` is constant and only W
    is solved for. The other `parameters`, and their defaults, are those of `NMF`.
    """
    model = NMF(n_components, **parameters)
    if not update_H:
        if H is None:
            raise ValueError("update_H is False, so H must be given")
        if W is not None:
            emit_warning("W is ignored when update_H is False.", RuntimeWarning)
        if n_components not in ("auto", None, np.shape(H)[0]):
            raise ValueError(f"n_components is {n_components!r}, but H has {np.shape(H)[0]} rows")
        model.set_params(n_components="auto", init=None, fixed=H)
        W = H = None
    return model._fit(X, W, H, None), model.components_, model.n_iter_
