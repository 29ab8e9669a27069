"""The result of classifying trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.labels import quote
from neurodecode._core.result import left_out
from neurodecode._engine.typing import Array
from neurodecode.decoding._scoring import SCORE_NAMES
from neurodecode.stats._permutations import ALPHA, Tested, permutation_pvalue
from neurodecode.stats._prevalence import prevalence_bound


@dataclass(frozen=True, eq=False, repr=False)
class TrialDecoding(Tested):
    """How well the classes of held-out trials were predicted.

    Attributes
    ----------
    confusion : pandas.DataFrame
        Counts of test items, true x predicted, with sorted labels; a group's are added up.
    participants : list
        Their names: a dict's keys, or 1, 2, 3 and so on.
    participant_scores : ndarray of shape (n_participants,)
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
        The score under each permutation.
    immovable_classes : ndarray
        Classes that no permutation can relabel, and of which `pvalue` thus says nothing.
    n_features_left_out : int
        Features that were flat or NaN throughout.
    info, times
        Those of the trials, for plots.
    settings : dict
        The estimator, the score, the cross-validation and the seed, in words.
    """

    confusion: pd.DataFrame
    participants: list[Any]
    participant_scores: Array
    average: int
    n_leftover: int
    test_words_in_training: bool | None
    immovable_classes: Array
    n_features_left_out: int
    info: Any
    times: Array | None
    _balanced: Array  # each participant's balanced accuracy
    _counts: Array  # participants x (correct items, all items)
    _own_null: Array | None  # participants x permutations, in a group
    contributions: Array | None = None
    chance: pd.Series | None = None

    @property
    def score(self) -> float:
        """The score that ``scoring`` named; a group's is the mean."""
        return float(self.participant_scores.mean())

    @property
    def n_participants(self) -> int:
        """The size of the group."""
        return len(self.participants)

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
        """The classes' mean accuracy, found fold by fold unless ``cv="leave_one_out"``."""
        return float(self._balanced.mean())

    @property
    def majority_baseline(self) -> float:
        """The accuracy of always naming the class with the most test items."""
        return float(self.confusion.to_numpy().sum(axis=1).max() / self.n_items)

    @property
    def prevalence(self) -> float | None:
        """A lower 95% bound on the share of people with the effect; None without permutations.

        A group's `pvalue` asks only whether at least one participant has it.
        """
        if self.pvalue is None:
            return None
        n_significant = np.count_nonzero(self._own_pvalues() <= ALPHA)
        return float(prevalence_bound(n_significant, self.n_participants) * (self.pvalue <= ALPHA))

    def _own_pvalues(self) -> Array:
        if self._own_null is None:
            return np.full(self.n_participants, np.nan if self.pvalue is None else self.pvalue)
        return permutation_pvalue(self.participant_scores, self._own_null)

    def _tested(self) -> tuple[str, float]:
        return SCORE_NAMES[self.settings["scoring"]], self.score

    def to_frame(self, participants: bool = False) -> pd.DataFrame:
        """Return each class's test items and accuracy, or each participant's score and p-value."""
        if participants:
            columns = {
                "participant": self.participants,
                "score": self.participant_scores,
                "pvalue": self._own_pvalues(),
                "balanced_accuracy": self._balanced,
                "accuracy": self._counts[:, 0] / self._counts[:, 1],
                "n_items": self._counts[:, 1],
            }
            return pd.DataFrame(columns)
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
        ]
        if self.settings["scoring"] == "roc_auc":
            parts.insert(0, f"ROC AUC {self.score:.3f}")
        if self.n_participants > 1:
            parts.append(f"{self.n_participants} participants")
        parts += self._test_headline()
        if self.n_participants > 1 and self.prevalence is not None:
            parts[-1] += " for an effect in at least one"
            parts.append(f"prevalence at least {self.prevalence:.2f}")
        if self.null_distribution is not None and len(self.immovable_classes):
            parts.append(f"{quote(self.immovable_classes)} could not be permuted")
        if self.test_words_in_training is not None:
            state = "occur in" if self.test_words_in_training else "held out of"
            parts.append(f"test words {state} training")
        if self.n_leftover:
            parts.append(f"{self.n_leftover} leftover trials")
        return parts + left_out(features=self.n_features_left_out)
