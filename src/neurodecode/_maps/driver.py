"""The one driver of every map: it cuts up the work, averages the group and builds the null.

An analysis supplies a `Scorer` for each participant, and nothing else. A chunk of work is some
places under some permutations. In it, each participant's `Patch` is prepared once.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from neurodecode._engine.chunks import strides
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array

ALL_PLACES = sys.maxsize


class Observed(NamedTuple):
    """Some places' scores, and how many of the participant's features are flat or NaN."""

    scores: Array
    n_flat: int


class Patch(ABC):
    """Some places of one participant, ready to be scored. A place without data scores NaN."""

    @abstractmethod
    def observed(self) -> Observed:
        """Score the places under the true labels."""

    @abstractmethod
    def permuted(self, draws: Array) -> Array:
        """Return permutations x places scores, given what each permutation drew."""

    def peaks(self, draws: Array) -> Array:
        """Return the largest score under each permutation."""
        return largest(self.permuted(draws))

    def pooled_with(self, others: Sequence[Any]) -> "Patch | None":
        """Return one patch that scores the group's mean, if that saves work."""
        return None


class Grain(NamedTuple):
    """The sizes in which a scorer works best."""

    places: int  # in a chunk
    permutations: int  # in a chunk
    batch: int  # permutations in one call of a patch


class Scorer(Protocol):
    """What is scored, for one participant."""

    def grain(self, n_participants: int, n_permutations: int) -> Grain:
        """Say how to cut up the work of a whole group."""

    def at(self, places: slice) -> Patch:
        """Prepare some of the map's places, which are counted in C order."""


class Draws(Protocol):
    """One participant's side of the permutations that a group shares."""

    @property
    def count(self) -> int:
        """The number of permutations."""

    def draw(self, span: slice) -> Array:
        """Return a row for each of some permutations."""


class Scores(NamedTuple):
    """The outcome of `map_scores`."""

    observed: Array  # participants x places
    null: Array | None  # the largest score of the group's mean map, under each permutation
    n_flat: int


def largest(values: Array) -> Array:
    """Return the largest value along the last axis, ignoring NaN; -inf if there is none."""
    return np.fmax.reduce(values, axis=-1, initial=-np.inf)


def map_scores(
    scorers: Sequence[Scorer], draws: Sequence[Draws], n_places: int, run: Run
) -> Scores:
    """Score every place of every participant, under the true labels and each permutation."""
    count = draws[0].count
    grain = scorers[0].grain(len(scorers), count)
    permutations = strides(slice(0, count), grain.permutations) or [slice(0, 0)]
    chunks = [(p, s) for s in permutations for p in strides(slice(0, n_places), grain.places)]
    parts = run.resumable(_score_chunk, chunks, scorers, draws, grain.batch, title="Scoring")
    observed, null, n_flat = np.empty((len(scorers), n_places)), np.full(count, -np.inf), 0
    for (places, span), (found, peaks) in zip(chunks, parts, strict=True):
        null[span] = np.maximum(null[span], peaks)
        if found:
            observed[:, places] = [each.scores for each in found]
            n_flat = sum(each.n_flat for each in found)
    return Scores(observed, null if count else None, n_flat)


def _score_chunk(
    chunk: tuple[slice, slice], scorers: Sequence[Scorer], draws: Sequence[Draws], batch: int
) -> tuple[list[Observed], Array]:
    """Score some places under some permutations; with the first of those, the true labels too."""
    places, span = chunk
    patches = [scorer.at(places) for scorer in scorers]
    observed = [patch.observed() for patch in patches] if span.start == 0 else []
    if span.stop == 0:
        return observed, np.empty(0)
    pooled = patches[0] if len(patches) == 1 else patches[0].pooled_with(patches[1:])
    peaks = Run().map(_peaks, strides(span, batch), patches, pooled, draws)
    return observed, np.concatenate(list(peaks))


def _peaks(
    span: slice, patches: list[Patch], pooled: Patch | None, draws: Sequence[Draws]
) -> Array:
    if pooled is not None:
        return pooled.peaks(draws[0].draw(span))
    scores = [patch.permuted(own.draw(span)) for patch, own in zip(patches, draws, strict=True)]
    return largest(np.mean(scores, axis=0))
