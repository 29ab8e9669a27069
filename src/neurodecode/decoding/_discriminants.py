"""Linear discriminants for many places and labellings at once, from one scatter for each fold.

The scatter within classes is the total one less that of the K class means M. With the directions
D = M inv(A), G = D M' and each class's share w of the trials, Woodbury's identity gives weights::

    inv(I - (1 - s) G diag(w)) D

So a fold is factorised once, and a batch of permutations is matrix products.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from neurodecode._core.checks import check_any_feature
from neurodecode._core.responses import Responses
from neurodecode._engine.chunks import BATCH, ENOUGH_CHUNKS, IN_CACHE, SHARED, WORKING_SET, spans
from neurodecode._engine.memory import check_memory
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode._maps.driver import Grain, Observed
from neurodecode.decoding._plan import Plan
from neurodecode.decoding._scatter import FewFeatures, ManyFeatures, Scatter, all_trials
from neurodecode.decoding._scorer import Layout, Predicted, Task
from neurodecode.decoding._scoring import Predictions, Scoring, log_odds
from neurodecode.decoding._winners import winners

_NEVER = -1e30  # the score of a class without training trials
_MOST_PLANS = 256  # that share a factorisation


def discriminants(
    scatter: Scatter, labels: Array, removed: Array, n_classes: int
) -> tuple[Array, Array]:
    """Return places x (labellings x classes) x coordinates directions, and their offsets."""
    members = labels[:, None] == np.arange(n_classes)[:, None]
    members[..., removed] = False
    sizes = members.sum(axis=2)
    shares = (members / np.maximum(sizes, 1)[..., None]).reshape(sizes.size, -1)
    means, directions = (
        each.reshape(len(each), *sizes.shape, -1) for each in scatter.solved(shares)
    )
    present = sizes[..., None] > 0
    products = directions @ means.mT * (present & present.mT)
    weights = (1 - scatter.shrinkage)[:, None, None, None] * (sizes / sizes[0].sum())[:, None]
    correction = np.linalg.inv(np.eye(n_classes) - products * weights)
    offsets = np.where(sizes > 0, -np.vecdot(correction, products) / 2, _NEVER)
    directions = correction @ directions
    return directions.reshape(len(directions), sizes.size, -1), offsets.reshape(-1, sizes.size, 1)


@dataclass(frozen=True, eq=False)
class WholeTrials:
    """The `Blocks` of one place that has every feature."""

    responses: Responses

    def tiles(self) -> list[slice]:
        n_trials, n_features = len(self.responses.data), self.responses.n_features
        side = min(n_trials, n_features)
        check_memory(48 * side**2, f"A covariance of {side:,} x {side:,}", "Use fewer features.")
        return spans(n_features, WORKING_SET // n_trials)

    def centre(self, tile: slice) -> Array:
        """Return the mean that a block has lost."""
        return np.nan_to_num(self.responses.read(tile).mean(axis=0))

    def __call__(self) -> Iterator[Array]:
        for tile in self.tiles():
            block = self.responses.read(tile)
            yield _centred(block.copy()[None], self.responses.usable(block, tile))


def _centred(X: Array, usable: Array) -> Array:
    """Centre places x trials x features in place; the features that are not usable become 0."""
    X -= X.mean(axis=1, keepdims=True)
    if not usable.all():
        np.copyto(X, 0.0, where=~usable[..., None, :])
    return X


def _with_the_same_folds(plans: Sequence[Plan]) -> Iterator[list[Plan]]:
    def folds(plan: Plan) -> tuple[bytes, bytes]:
        return plan.removed.tobytes(), plan.removed_starts.tobytes()

    return (list(alike) for _, alike in itertools.groupby(plans, folds))


class _Fits(NamedTuple):
    """Some places, under some plans that have the same folds."""

    trials: FewFeatures | ManyFeatures
    shrinkage: float | None
    labels: Array  # plans x trials
    plan: Plan  # any of them
    all_times: Array | None = None  # to generalize: trials x features x times
    origins: Array | None = None  # and the places x features that centring took from `trials`


def _score_fold(fold: int, fits: _Fits) -> Array:
    """Return plans x the fold's removed trials x classes x places (x test times) scores."""
    plan, n_classes = fits.plan, fits.plan.counts.shape[1]
    removed = plan.removed[plan.removed_starts[fold] : plan.removed_starts[fold + 1]]
    scatter = fits.trials.without(removed, fits.shrinkage)
    directions, offsets = discriminants(scatter, fits.labels, removed, n_classes)
    if fits.all_times is None or fits.origins is None:
        scores = directions @ scatter.trials(removed).mT + offsets
    else:
        weights, centre = scatter.in_features(directions)
        offsets = offsets - weights @ (centre + fits.origins[:, None]).mT
        scores = _at_all_times(weights, fits.all_times, removed) + offsets[..., None]
    scores = scores.reshape(len(scores), len(fits.labels), n_classes, len(removed), -1)
    return scores.transpose(1, 3, 2, 0, 4).reshape(len(fits.labels), len(removed), n_classes, -1)


def _at_all_times(weights: Array, data: Array, rows: Array) -> Array:
    """Return ... x rows x times products of ... x features weights with some trials."""
    scores = np.empty((len(rows), weights[..., 0].size, data.shape[2]))
    for part in spans(len(rows), IN_CACHE // data[0].size):
        trials = data[rows[part]].astype(np.float64)
        np.copyto(trials, 0.0, where=np.isnan(trials[:1]))
        np.matmul(weights.reshape(-1, weights.shape[-1]), trials, out=scores[part])
    return scores.swapaxes(0, 1).reshape(*weights.shape[:-1], len(rows), -1)


def _predictions(
    fits: _Fits, plans: list[Plan], with_evidence: bool, run: Run
) -> Iterator[Predictions]:
    """Scores are linear, so that of a mean of trials is the mean of theirs."""
    first = plans[0]
    parts = run.map(_score_fold, range(len(first.counts)), fits, title="Folds")
    keys = first.removed_folds * len(first.labels) + first.removed
    order = keys.argsort()
    for plan, scores in zip(plans, np.concatenate(list(parts), axis=1), strict=True):
        rows = order[
            keys.searchsorted(
                plan.item_folds[:, None] * len(plan.labels) + plan.blocks, sorter=order
            )
        ]
        scores = scores[rows[:, 0]] if rows.shape[1] == 1 else scores[rows].mean(axis=1)
        yield Predictions(winners(scores), log_odds(scores) if with_evidence else None)


def _labels(plans: list[Plan]) -> Array:
    return np.array([plan.labels for plan in plans])


def _plans_at_once(plan: Plan, n_scored: int = 1) -> int:
    return int(
        np.clip(
            WORKING_SET // (len(plan.removed) * plan.counts.shape[1] * n_scored), 1, _MOST_PLANS
        )
    )


class WholeDiscriminants(NamedTuple):
    """One participant's predictor."""

    blocks: WholeTrials
    shrinkage: float | None
    with_evidence: bool
    n_flat: int

    @classmethod
    def create(cls, task: Task, shrinkage: float | None) -> Self:
        responses = Responses(task.trials.data, task.trials.labels)
        n_flat = int((~responses.all_usable(task.run)).sum())
        return cls(WholeTrials(responses), shrinkage, not task.scoring.counts_hits, n_flat)

    def batch_size(self, plan: Plan) -> int:
        return _plans_at_once(plan)

    def predict(self, plans: Sequence[Plan], run: Run) -> Predicted:
        responses, found = self.blocks.responses, []
        trials = all_trials(self.blocks, len(responses.data), responses.n_features)
        for alike in _with_the_same_folds(plans):
            fits = _Fits(trials, self.shrinkage, _labels(alike), alike[0])
            for classes, evidence in _predictions(fits, alike, self.with_evidence, run):
                found.append(
                    Predictions(classes[:, 0], None if evidence is None else evidence[..., 0])
                )
        return Predicted(found, self.n_flat)


class LocalDiscriminants(NamedTuple):
    """One participant's decoder of maps."""

    responses: Responses
    usable: Array
    layout: Layout
    shrinkage: float | None
    scoring: Scoring
    plan: Plan

    @classmethod
    def create(cls, task: Task, layout: Layout, shrinkage: float | None) -> Self:
        responses = Responses(task.trials.data, task.trials.labels)
        usable = responses.all_usable(task.run)
        check_any_feature(usable.any())
        return cls(responses, usable, layout, shrinkage, task.scoring, task.folds.plan)

    @property
    def _places_of_fit(self) -> int:
        return self.responses.data.shape[-1] if self.layout.generalize else 1

    @property
    def _sizes(self) -> Array:
        """The number of features of each place, or of each training time."""
        if self.layout.hoods is not None:
            return np.diff(self.layout.hoods._starts)
        n_times = self.responses.data.shape[-1]
        return np.full(n_times, len(self.usable) // n_times)

    def grain(self, n_participants: int, n_permutations: int) -> Grain:
        sizes, each = self._sizes, self._places_of_fit
        n_plans = _plans_at_once(self.plan, each)
        n_scores = (
            min(n_plans, max(1, n_permutations))
            * len(self.plan.removed)
            * self.plan.counts.shape[1]
            * each
        )
        fitting = min(
            2 * BATCH // (len(self.plan.labels) * max(1, sizes.max())), SHARED // n_scores
        )
        n_fits = max(
            1,
            min(
                fitting, math.ceil(4 * len(sizes) * (1 + n_permutations // n_plans) / ENOUGH_CHUNKS)
            ),
        )
        return Grain(n_fits * each, n_plans, n_plans)

    def _features(self, fits: slice) -> tuple[Array, Array]:
        """Return places x features, padded with any, and which of those count."""
        sizes = self._sizes[fits]
        columns = np.arange(max(1, sizes.max()))
        if (hoods := self.layout.hoods) is None:
            features = (
                np.arange(fits.start, fits.stop)[:, None] + self.responses.data.shape[-1] * columns
            )
        else:
            features = hoods._members.take(hoods._starts[fits, None] + columns, mode="clip")
        return features, (columns < sizes[:, None]) & self.usable[features]

    def score(self, places: slice, plans: Sequence[Plan]) -> Observed:
        each, data = self._places_of_fit, self.responses.data
        features, usable = self._features(slice(places.start // each, places.stop // each))
        X = (
            self.responses.read(features.ravel())
            .reshape(len(data), *features.shape)
            .swapaxes(0, 1)
            .copy()
        )
        all_times = data.reshape(len(data), -1, each) if self.layout.generalize else None
        origins = np.nan_to_num(X.mean(axis=1)) if self.layout.generalize else None
        X = _centred(X, usable)
        trials = all_trials(lambda: iter([X]), *X.shape[1:])
        scores: list[Array] = []
        for alike in _with_the_same_folds(plans):
            fits = _Fits(trials, self.shrinkage, _labels(alike), alike[0], all_times, origins)
            found = _predictions(fits, alike, not self.scoring.counts_hits, Run())
            scores += map(self.scoring.score, alike, found)
        has_data = usable.any(axis=1).repeat(each)
        return Observed(np.where(has_data, scores, np.nan), int((~self.usable).sum()))
