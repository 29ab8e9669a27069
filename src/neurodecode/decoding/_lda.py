"""Linear discriminant analysis with a shrunk covariance."""

import numbers
from typing import Any, Self

import numpy as np
from scipy.linalg import solve

from neurodecode._core.averaging import group_means
from neurodecode._core.checks import check_any_feature
from neurodecode._core.responses import Responses, check_new_trials
from neurodecode._engine.typing import Array
from neurodecode.decoding._base import ScoringClassifier

_LEAST_SHRINKAGE = 1e-6  # keeps the covariance of rank-deficient data invertible


class ShrinkageLDA(ScoringClassifier):
    """Linear discriminant analysis of standardised features, with equal priors.

    The covariance within classes is shrunk toward the identity. The features' scale and the
    shrinkage come from the scatter of all training trials, whatever their classes. `X` is trials x
    features or trials x sensors x times. Rescaling a feature changes nothing, and features that
    are constant in training, or NaN throughout, are ignored.

    Parameters
    ----------
    shrinkage : "auto" or float in (0, 1], default="auto"
        The weight of the identity. "auto" is Ledoit and Wolf's estimate.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, ...)
        Each class's weights on a raw trial. They cancel noise, and are no map of the sources.
    intercept_ : ndarray of shape (n_classes,)
    shrinkage_ : float
        The value in use.
    """

    def __init__(self, shrinkage: float | str = "auto") -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes `y` of the trials `X`."""
        given = self.shrinkage
        if given != "auto" and not (isinstance(given, numbers.Real) and 0 < float(given) <= 1):
            raise ValueError(f"shrinkage must be 'auto' or lie in (0, 1], got {given!r}.")
        trials = self._training_trials(X, y)
        self.classes_, labels, sizes = np.unique(trials.labels, False, True, True)
        if len(sizes) < 2:
            raise ValueError("Training needs 2 classes or more, but got 1 class.")
        every = slice(0, trials.n_features)
        values = trials.read(every)
        usable = trials.usable(values, every)
        check_any_feature(usable.any(), "X")
        Z = values[:, usable]
        centre, scale = Z.mean(axis=0), Z.std(axis=0)
        Z -= centre
        Z /= scale

        n, is_wide = len(Z), Z.shape[1] > len(Z)
        scatter = (Z @ Z.T if is_wide else Z.T @ Z) / n
        s = _ledoit_wolf(Z, scatter) if given == "auto" else float(given)
        shrunk = (1 - s) * scatter + s * np.eye(len(scatter))
        means = group_means(Z, labels, len(sizes))
        if is_wide:
            shares = (labels[:, None] == np.arange(len(sizes))) / sizes
            directions = Z.T @ solve(shrunk, shares, assume_a="pos")
        else:
            directions = solve(shrunk, means.T, assume_a="pos")
        # The scatter within classes is the total less that of the means: Woodbury's identity.
        between = (1 - s) * (sizes / n)[:, None] * (means @ directions)
        weights = np.linalg.solve(np.eye(len(sizes)) - between.T, directions.T)

        self.shrinkage_ = s
        self._centre, coef = np.zeros(len(usable)), np.zeros((len(sizes), len(usable)))
        self._centre[usable], coef[:, usable] = centre, weights / scale
        self._offset = -np.vecdot(weights, means) / 2
        self.coef_, self.intercept_ = (
            coef.reshape(-1, *self._shape),
            self._offset - coef @ self._centre,
        )
        return self

    def _log_scores(self, trials: Responses) -> Array:
        check_new_trials(trials.data, self._absent)
        values = np.nan_to_num(trials.read(slice(0, trials.n_features)) - self._centre)
        return values @ self.coef_.reshape(len(self.coef_), -1).T + self._offset


def _ledoit_wolf(Z: Array, scatter: Array) -> float:
    """Return the estimated error of the scatter, as a share of its distance from the identity."""
    size = np.vdot(scatter, scatter)
    distance = size - Z.shape[1]
    error = (np.square(np.vecdot(Z, Z)).mean() - size) / len(Z)
    return float(np.clip(error / distance, _LEAST_SHRINKAGE, 1)) if distance > 1e-12 else 1.0
