"""The result of classifying trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.labels import quote
from neurodecode._core.result import left_out
from neurodecode._engine.typing import Array
from neurodecode.stats._permutations import Tested


@dataclass(frozen=True, eq=False, repr=False)
class TrialDecoding(Tested):
    """How well the classes of held-out trials were predicted.

    Attributes
    ----------
    confusion : pandas.DataFrame
        Counts of test items, true x predicted, with sorted labels.
    average : int
        The trials averaged into each test item. Forming those blocks uses the test labels.
    n_leftover : int
        Trials that filled no block, and so only trained.
    test_words_in_training : bool or None
        With ``same=``: whether a test item's word also trained. If so, the classifier may have
        learned words rather than classes; hold them out with ``groups=``.
    contributions : ndarray of shape (n_classes, ...) or None
        For each class and feature, the share of its test items that lie nearest its training mean.
    chance : pandas.Series or None
        Each class's contribution under shuffled labels.
    null_distribution : ndarray of shape (n_permutations,) or None
        The balanced accuracy under each permutation.
    immovable_classes : ndarray
        Classes that no permutation can relabel, and of which `pvalue` thus says nothing.
    n_features_left_out : int
        Features that were flat or NaN throughout.
    info, times
        Those of the trials, for plots.
    settings : dict
        The estimator, the cross-validation and the seed, in words.
    """

    confusion: pd.DataFrame
    average: int
    n_leftover: int
    test_words_in_training: bool | None
    contributions: Array | None
    chance: pd.Series | None
    immovable_classes: Array
    n_features_left_out: int
    info: Any
    times: Array | None

    @property
    def labels(self) -> Array:
        """The classes, sorted."""
        return np.array(self.confusion.index.tolist())

    @property
    def n_items(self) -> int:
        """The number of test items."""
        return int(self.confusion.to_numpy().sum())

    @property
    def accuracy(self) -> float:
        """The share of test items that is correct."""
        return float(self.confusion.to_numpy().trace() / self.n_items)

    @property
    def balanced_accuracy(self) -> float:
        """The mean accuracy of the classes that were tested."""
        return float(self.to_frame()["accuracy"].mean())

    @property
    def majority_baseline(self) -> float:
        """The accuracy of always naming the class with the most test items."""
        return float(self.confusion.to_numpy().sum(axis=1).max() / self.n_items)

    def _tested(self) -> tuple[str, float]:
        return "balanced accuracy", self.balanced_accuracy

    def to_frame(self) -> pd.DataFrame:
        """Return each class's test items and accuracy."""
        counts = self.confusion.to_numpy()
        frame = pd.DataFrame(
            {"label": self.labels, "n_items": counts.sum(axis=1), "n_correct": counts.diagonal()}
        )
        return frame.assign(accuracy=frame["n_correct"] / frame["n_items"], average=self.average)

    def _headlines(self) -> list[str]:
        parts = [
            f"accuracy {self.accuracy:.3f} (majority baseline {self.majority_baseline:.3f})",
            f"balanced {self.balanced_accuracy:.3f}",
            f"{self.n_items} test items of average={self.average}",
            *self._test_headline(),
        ]
        if self.null_distribution is not None and len(self.immovable_classes):
            parts.append(f"{quote(self.immovable_classes)} could not be permuted")
        if self.test_words_in_training is not None:
            state = "occur in" if self.test_words_in_training else "held out of"
            parts.append(f"test words {state} training")
        if self.n_leftover:
            parts.append(f"{self.n_leftover} leftover trials")
        return parts + left_out(features=self.n_features_left_out)
