"""Linear discriminant analysis with a shrunk covariance."""

import numbers
from typing import Any, Self

import numpy as np

from neurodecode._core.responses import Responses, check_new_trials
from neurodecode._engine.chunks import WORKING_SET
from neurodecode._engine.typing import Array
from neurodecode.decoding._base import ScoringClassifier
from neurodecode.decoding._discriminants import (
    LocalDiscriminants,
    WholeDiscriminants,
    WholeTrials,
    discriminants,
)
from neurodecode.decoding._scatter import all_trials
from neurodecode.decoding._scorer import Layout, Task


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
        shrinkage, trials = self._given_shrinkage(), self._training_trials(X, y)
        self.classes_, labels = np.unique(trials.labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Training needs 2 classes or more, but got 1 class.")
        blocks, nothing = WholeTrials(trials), np.empty(0, dtype=np.intp)
        scatter = all_trials(blocks, len(labels), trials.n_features).without(nothing, shrinkage)
        directions, offsets = discriminants(scatter, labels[None], nothing, len(self.classes_))
        weights = scatter.in_features(directions)[0][0]
        self.shrinkage_ = float(scatter.shrinkage[0])
        self._centre = np.concatenate([blocks.centre(tile) for tile in blocks.tiles()])
        self._offsets = offsets.ravel()
        self.coef_ = weights.reshape(-1, *self._shape)
        self.intercept_ = self._offsets - weights @ self._centre
        return self

    def _given_shrinkage(self) -> float | None:
        given = self.shrinkage
        if isinstance(given, numbers.Real) and 0 < float(given) <= 1:
            return float(given)
        if not (isinstance(given, str) and given == "auto"):
            raise ValueError(f"shrinkage must be 'auto' or lie in (0, 1], got {given!r}.")
        return None

    def _log_scores(self, trials: Responses) -> Array:
        check_new_trials(trials.data, self._absent)
        weights, scores = self.coef_.reshape(len(self.coef_), -1), self._offsets
        for tile in trials.tiles(size=WORKING_SET):
            scores = (
                scores + np.nan_to_num(trials.read(tile) - self._centre[tile]) @ weights[:, tile].T
            )
        return scores

    def _fast_predictor(self, task: Task) -> WholeDiscriminants | None:
        return None if task.run.device else WholeDiscriminants.create(task, self._given_shrinkage())

    def _fast_decoder(self, task: Task, layout: Layout) -> LocalDiscriminants | None:
        shrinkage = self._given_shrinkage()
        return None if task.run.device else LocalDiscriminants.create(task, layout, shrinkage)
