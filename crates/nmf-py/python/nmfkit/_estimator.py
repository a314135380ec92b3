"""The scikit-learn estimator."""

from typing import Literal

from . import _native
from ._arrays import Absent, Floats, MatrixLike
from ._base import BaseNMF
from ._running import RandomState


class NMF(BaseNMF):
    """Non-negative matrix factorization: X ≈ W @ H, with a sample in each row of X and W.

    It minimizes the loss over the observed entries of X, each times its weight, plus any penalties.
    NaN and masked entries are missing. It replaces `sklearn.decomposition.NMF`.

    The chunks of a Dask array stay on their workers, and its W is a lazy Dask array.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The rank. "auto" is that of a given H or of `fixed`, or else, like None, the number of
        features. `select_rank` chooses one from the data.
    loss : str or float, default="frobenius"
        "frobenius", "kl", "itakura-saito" or any β; or one that downweights outliers: "l1",
        "huber", "hypersurface", "cauchy" or "truncated-cauchy".
    beta_loss : str or float, default="frobenius"
        scikit-learn's name for `loss`. Set only one of the two.
    scale : float, optional
        The residual at which a robust loss starts to downweight an entry. By default, estimated.
    cutoff : float, optional
        The residual beyond which "truncated-cauchy" ignores an entry. By default, estimated.
    init : {"random", "nndsvd", "nndsvda", "nndsvdar", "spa", "custom"}, optional
        The start. "custom" takes the `W` and `H` given to `fit`.
    tol : float, default=1e-5
        Stop when an iteration lowers the objective by less than this fraction, and rotates no
        component by more than √tol radians. 0 never stops early.
    max_iter : int, default=2000
        The iteration limit of a run.
    restarts : int, default=1
        The number of runs, of which the best is kept.
    warm_start : bool, default=False
        Continue from the last fit, or from a loaded model, if it has the same shape.
    random_state : int, RandomState, Generator or None, default=0
        The seed. None draws one from NumPy's global generator.
    alpha_W, alpha_H, l1_ratio : float, default=0, "same", 0
        scikit-learn's penalties, in the data's units. On W they are
        n_features · alpha_W · (l1_ratio · ‖W‖₁ + ½ (1 − l1_ratio) · ‖W‖²), and on H likewise
        with n_samples.
    l1_W, l1_H, l2_W, l2_H : float, default=0
        Penalties relative to the data, which no change of units or of the other factor's size
        can weaken. Use these or the alphas.
    fixed : matrix of shape (k, n_features), optional
        Known components. They count toward the rank, and are returned first, unchanged. A data
        frame may have them as rows or columns, and `get_feature_names_out` gives their names.
    component_norm : {"l2", "l1"}, default="l2"
        Scale each row of H to unit length, or to sum to one.
    sum_to_one : bool, default=False
        Make each row of W sum to one.
    absent : {"zero", "unknown"}, default="zero"
        The meaning of an entry that a sparse X does not store.
    prior : bool, default=True
        Where entries are missing or weighted, regularize by a prior estimated from the data.
        Without it, predictions for missing entries are unbounded.
    n_jobs : int, optional
        The number of threads; all cores by default. Results do not depend on it.
    verbose : int, default=0
        Print progress.
    solver, shuffle
        Accepted and ignored: the solver follows from the loss.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        H. Its rows have unit norm and are ordered by `explained_`, unless the
        alphas, `fixed` or `sum_to_one` determine that.
    n_components_, n_features_in_, feature_names_in_, n_iter_
        As in scikit-learn.
    reconstruction_err_ : float
        √(2 · loss) without the penalties, which for the Frobenius loss is ‖X − WH‖.
    relative_error_ : float
        ‖X − WH‖ / ‖X‖.
    explained_ : ndarray of shape (n_components_,)
        The fraction of ‖X‖² that each component explains or, under a β-divergence such as "kl",
        its fraction of the total.
    loss_curve_ : ndarray of shape (n_iter_,)
        The objective after each iteration.
    stop_ : {"converged", "max_iter"}
        Why the fit stopped.
    scale_ : float or None
        The scale of a robust loss.
    distrust_ : ndarray of shape (n_samples,) or None
        Under a robust loss, each sample's outlier score, from 0 to 1.
    seed_ : int
        The seed that was used.
    notes_ : tuple of str
        Diagnostics on the data and the fit. Those that call for action are also warnings.
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] | None = "auto",
        *,
        loss: str | float = "frobenius",
        beta_loss: str | float = "frobenius",
        scale: float | None = None,
        cutoff: float | None = None,
        init: str | None = None,
        tol: float = _native.DEFAULT_SETTINGS["tol"],
        max_iter: int = _native.DEFAULT_SETTINGS["max_iter"],
        restarts: int = 1,
        warm_start: bool = False,
        random_state: RandomState = 0,
        alpha_W: float = 0.0,
        alpha_H: float | Literal["same"] = "same",
        l1_ratio: float = 0.0,
        l1_W: float = 0.0,
        l1_H: float = 0.0,
        l2_W: float = 0.0,
        l2_H: float = 0.0,
        fixed: MatrixLike | None = None,
        component_norm: Literal["l2", "l1"] = "l2",
        sum_to_one: bool = False,
        absent: Absent = "zero",
        prior: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        solver: Literal["cd", "mu"] = "cd",
        shuffle: bool = False,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.beta_loss = beta_loss
        self.scale = scale
        self.cutoff = cutoff
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.restarts = restarts
        self.warm_start = warm_start
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.l1_W = l1_W
        self.l1_H = l1_H
        self.l2_W = l2_W
        self.l2_H = l2_H
        self.fixed = fixed
        self.component_norm = component_norm
        self.sum_to_one = sum_to_one
        self.absent = absent
        self.prior = prior
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.solver = solver
        self.shuffle = shuffle

    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        W: MatrixLike | None = None,
        H: MatrixLike | None = None,
        *,
        weights: MatrixLike | None = None,
    ) -> "NMF":
        """Learn the components. The arguments are those of `fit_transform`."""
        self._fit(X, W, H, weights)
        return self

    def fit_transform(
        self,
        X: MatrixLike,
        y: object = None,
        W: MatrixLike | None = None,
        H: MatrixLike | None = None,
        *,
        weights: MatrixLike | None = None,
    ) -> Floats:
        """Learn the components, and return W: exactly what `transform` gives for X.

        `W` and `H` are the start for `init="custom"`; without `W`, the best one for `H` is used.
        `weights` has the shape of X, and an entry of weight zero is missing. `y` is ignored.
        """
        return self._fit(X, W, H, weights)
