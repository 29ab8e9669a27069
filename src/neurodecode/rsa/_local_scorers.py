"""What a similarity map scores at each place: pairwise accuracy, or a correlation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from neurodecode._core.standardizing import standardize, standardize_rows
from neurodecode._engine.chunks import ENOUGH_CHUNKS, LONGEST, WORKING_SET, timed_size
from neurodecode._engine.device import torch_on
from neurodecode._engine.jit import summing_kernel
from neurodecode._engine.typing import Array
from neurodecode._maps.driver import Grain, Observed, Patch, group_mean
from neurodecode.rsa._local_similarity import LocalBrain
from neurodecode.rsa._margins import BrainRows, ModelRows, fuse, half_points, pair_margins, points
from neurodecode.rsa._null import count_permuted, permutations_at_once
from neurodecode.rsa._pair_vectors import pair_vectors, permuted, ranked

_PLACES_IN_PRODUCT = 2048  # enough to repay permuting the model anew for each chunk
_LARGEST_PRODUCT = 64 * LONGEST  # multiplications

# Testing each member of a group needs a product of their own. This many permutations do for that.
_FOLLOWED = 99


class PairwiseScorer(NamedTuple):
    """The accuracy of `decode_pairs` at each place."""

    brain: LocalBrain
    models: ModelRows  # of the participant's own words
    all_models: ModelRows  # of the group's
    device: str | None

    def grain(self, n_participants: int, n_permutations: int) -> Grain:
        brain = self.brain
        size = timed_size(brain.n_places, 4 * n_participants * brain.seconds_per_place)
        if n_permutations:
            size = brain.n_places // ENOUGH_CHUNKS
        size = max(1, min(size, WORKING_SET // (2 * n_participants * brain.n_words**2)))
        batch = permutations_at_once(brain.n_words, size * n_participants, self.device)
        return Grain(size, n_permutations, batch)

    def at(self, places: slice) -> Patch:
        matrices = [matrix for batch in self.brain.matrices(places) for matrix in batch]
        defined = np.array([not np.isnan(matrix[0, 1]) for matrix in matrices])
        rows = [BrainRows.create(matrices[k][:, None]) for k in np.flatnonzero(defined)]
        return _PairwisePatch(self, rows, defined)


@dataclass(frozen=True, eq=False)
class _PairwisePatch(Patch):
    scorer: PairwiseScorer
    rows: list[BrainRows]  # of the places that are defined
    defined: Array

    def _accuracies(self, half_points: Array) -> Array:
        """Spread defined places x ... half-points over ... x all places."""
        accuracies = np.full((*half_points.shape[1:], len(self.defined)), np.nan)
        accuracies[..., self.defined] = half_points.T / math.perm(self.scorer.brain.n_words, 2)
        return accuracies

    def observed(self) -> Observed:
        brain, models, _, _ = self.scorer
        # Each pair stands twice in the margins, and each word ties with itself.
        totals = [points(fuse(pair_margins(rows, models)), "half").sum() for rows in self.rows]
        return Observed(self._accuracies((np.array(totals) - brain.n_words) / 2), brain.n_unusable)

    def permuted(self, draws: Array) -> Array:
        _, _, models, device = self.scorer
        fused = np.ones((1, len(models.raw)), dtype=bool)
        counts = count_permuted(self.rows, models, fused, draws, device)
        return self._accuracies(half_points(counts[:, 0, 0], counts[:, 1, 0], "half"))


class CorrelationScorer(NamedTuple):
    """The statistic of `compare` at each place: a dot product of unit vectors over the pairs."""

    brain: LocalBrain
    model: Array  # prepared, for the participant's own words
    matrix: Array  # the prepared model of the group's words
    method: str
    device: str | None

    def permuted_models(self, draws: Array) -> Array:
        """Return the prepared model under each order; a part of the words is prepared anew."""
        models = permuted(self.matrix, draws)
        if draws.shape[1] < len(self.matrix):
            models = ranked(models) if self.method == "spearman" else models
            standardize_rows(models, True, 0.0)
        return models

    def grain(self, n_participants: int, n_permutations: int) -> Grain:
        brain, n_pairs = self.brain, len(self.model)
        size = timed_size(brain.n_places, n_participants * brain.seconds_per_place)
        if n_permutations:
            size = min(_PLACES_IN_PRODUCT, math.ceil(brain.n_places / 4))
        size = max(1, min(size, 2 * WORKING_SET // (n_participants * n_pairs)))
        batch = min(WORKING_SET // n_pairs, _LARGEST_PRODUCT // (n_pairs * size))
        return Grain(size, n_permutations, batch, _FOLLOWED)

    def at(self, places: slice) -> Patch:
        vectors, done = np.empty((places.stop - places.start, len(self.model))), 0
        for matrices in self.brain.matrices(places):
            batch = pair_vectors(matrices)
            if self.method == "spearman":
                batch[np.isnan(batch[:, 0])] = 0.0  # NaN would get ranks
                batch = ranked(batch)
            _unit_or_nan(batch, vectors[done : done + len(batch)])
            done += len(batch)
        return _CorrelationPatch(self, vectors)


@summing_kernel
def _unit_or_nan(vectors: Array, out: Array) -> None:
    for row in range(len(vectors)):
        factor = 1.0 if standardize(vectors[row], True, 0.0) else np.nan
        for k in range(vectors.shape[1]):
            out[row, k] = factor * vectors[row, k]


@dataclass(frozen=True, eq=False)
class _CorrelationPatch(Patch):
    scorer: CorrelationScorer
    vectors: Array  # places x pairs, of norm 1 at most

    def observed(self) -> Observed:
        return Observed(np.vecdot(self.vectors, self.scorer.model), self.scorer.brain.n_unusable)

    def permuted(self, draws: Array) -> Array:
        models = self.scorer.permuted_models(draws)
        if self.scorer.device is None:
            return models @ self.vectors.T
        put = torch_on(self.scorer.device)[1]
        return (put(models) @ put(self.vectors).T).cpu().numpy()

    def pooled_with(self, others: Sequence[Self], least: int) -> Patch | None:
        """The mean of dot products with one model is that of the mean vector."""
        patches = [self, *others]
        if any(patch.scorer.brain.n_words < len(self.scorer.matrix) for patch in patches):
            return None
        return _CorrelationPatch(
            self.scorer, group_mean([patch.vectors for patch in patches], least)
        )

    @cached_property
    def _rough(self) -> Array:
        return self.vectors.astype(np.float32)

    def peaks(self, draws: Array) -> Array:
        """Screen the places in float32, and settle those that could be largest in float64."""
        if self.scorer.device is not None:
            return super().peaks(draws)
        models = self.scorer.permuted_models(draws)
        error = (models.shape[1] + 2) * float(np.finfo(np.float32).eps)  # of two products
        return _largest_products(
            models, self.vectors, models.astype(np.float32) @ self._rough.T, error
        )


@summing_kernel
def _largest_products(left: Array, right: Array, rough: Array, error: float) -> Array:
    """Return ``nanmax(left @ right.T, axis=1)``, given those products to within `error`."""
    largest = np.full(len(left), -np.inf)
    for i in range(len(left)):
        top = -np.inf
        for j in range(len(right)):
            top = rough[i, j] if rough[i, j] > top else top
        for j in range(len(right)):
            if rough[i, j] >= top - error:
                product = 0.0
                for k in range(left.shape[1]):
                    product += left[i, k] * right[j, k]
                largest[i] = max(largest[i], product)
    return largest
