"""The mean of participants' similarities, who need not have the same words."""

import copy

import numpy as np

from neurodecode._core.similarity import ANGULAR
from neurodecode._engine.typing import Array
from neurodecode.rsa._metrics import fisher_z

_FIRST = np.zeros(1, dtype=np.intp)  # and only entry of a middle axis


class GroupMean:
    """A running mean of words x words, or of `brain_rows`; through Fisher's z where it is angular.

    An entry is the mean over those who have its words. People differ in how alike all of their
    patterns are, and that must not pass for structure: so each enters less their own mean level,
    and the group's is added. An entry that nobody has is that level.
    """

    def __init__(self, n_words: int) -> None:
        self.metric: str | None = None
        self.n_words = n_words
        self._total: Array = np.zeros(0)
        self._levels: list[float] = []
        self._has: list[Array] = []

    def add(self, values: Array, metric: str, members: Array) -> None:
        """Add one participant's similarities between the words at some positions."""
        if self.metric not in (None, metric):
            raise ValueError(
                f"Participants cannot be averaged with different metrics: {self.metric!r} "
                f"and {metric!r}."
            )
        self.metric = metric
        terms = fisher_z(values) if metric in ANGULAR else values
        terms = terms.reshape(len(terms), -1, len(terms))
        per_pair = terms.shape[1] > 1
        if not self._has:
            self._total = np.zeros((self.n_words, self.n_words if per_pair else 1, self.n_words))
        if len(members) == self.n_words:
            self._total += terms
        else:
            self._total[np.ix_(members, members if per_pair else _FIRST, members)] += terms
        by_word = terms.sum(axis=1) / max(1, terms.shape[1] - 1)
        self._levels.append(float(by_word[~np.eye(len(terms), dtype=bool)].mean()))
        self._has.append(np.isin(np.arange(self.n_words), members))

    def without(self, number: int, matrix: Array) -> "GroupMean":
        """Return the mean of the others, given the matrix that was added as this number."""
        rest, members = copy.deepcopy(self), np.flatnonzero(self._has[number])
        terms = fisher_z(matrix) if self.metric in ANGULAR else matrix
        rest._total[members[:, None], 0, members] -= terms
        del rest._levels[number], rest._has[number]
        return rest

    @property
    def members(self) -> Array:
        """The positions of the words that anyone has."""
        return np.flatnonzero(np.any(self._has, axis=0))

    def rows(self) -> Array:
        """Return the mean for the `members`, as words x (words or 1) x words."""
        has = np.array(self._has, dtype=np.float64)
        mean = self._total / len(has) if has.all() else self._uneven_mean(has)
        return np.tanh(mean) if self.metric in ANGULAR else mean

    def matrix(self) -> Array:
        """Return the mean of matrices."""
        return self.rows()[:, 0]

    def _uneven_mean(self, has: Array) -> Array:
        kept, per_pair = self.members, self._total.shape[1] > 1
        has, levels = has[:, kept], np.array(self._levels)
        total = self._total[np.ix_(kept, kept if per_pair else _FIRST, kept)]
        middle = has if per_pair else np.ones((len(has), 1))
        with_both = (has[:, :, None] * middle[:, None]).reshape(len(has), -1).T
        counts = (with_both @ has).reshape(total.shape)
        total -= (with_both @ (levels[:, None] * has)).reshape(total.shape)
        mean = total / np.maximum(counts, 1) + levels.mean()
        every = np.arange(len(kept))
        mean[every, :, every] = fisher_z(np.ones(1)) if self.metric in ANGULAR else 0.0
        if per_pair:
            mean[every, every] = 0.0  # no word is tested against itself
        return mean
