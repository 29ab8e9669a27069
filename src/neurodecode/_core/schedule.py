"""When one participant saw each word."""

from dataclasses import dataclass

from neurodecode._core.saved import record
from neurodecode._engine.typing import Array


@record
@dataclass(frozen=True, eq=False)
class Schedule:
    """What a permutation test must know of trials in several runs, once they are similarities.

    Attributes
    ----------
    words : ndarray
        The distinct words.
    runs : list of ndarray of int
        Each run's trials in order, as indices into `words`.
    autocorrelation : ndarray
        The correlation between the noise of two trials of one run, by their lag, from 0.
    """

    words: Array
    runs: list[Array]
    autocorrelation: Array

    @property
    def shares_noise(self) -> bool:
        return bool(self.autocorrelation[1:].any())
