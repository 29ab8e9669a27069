"""Naive Bayes at each place or time, from the scores of single features.

Log scores add over features. So a neighbourhood's is a sum of its voxels', and a time's a sum over
sensors. Each function here returns what some test items add to a map of accuracies.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from neurodecode._core.responses import Responses
from neurodecode._engine.chunks import BATCH, ENOUGH_CHUNKS, IN_CACHE, LONGEST, WORKING_SET, spans
from neurodecode._engine.jit import kernel
from neurodecode._engine.lanes import WIDTH, load, padded, spread, store
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode._maps.driver import ALL_PLACES, Grain, Observed
from neurodecode.decoding._plan import Plan
from neurodecode.decoding._scorer import Layout, Task, permutations_in_chunk
from neurodecode.decoding._scoring import Scoring
from neurodecode.decoding._winners import winners
from neurodecode.naive_bayes._fitted import Fitted
from neurodecode.naive_bayes._generalization import across_times
from neurodecode.naive_bayes._moments import TILE
from neurodecode.naive_bayes._rule import Rule


class LocalBayes(NamedTuple):
    """One participant's decoder of maps. It scores all places at once."""

    responses: Responses
    rule: Rule
    scoring: Scoring
    layout: Layout
    device: str | None

    @classmethod
    def create(cls, task: Task, layout: Layout, rule: Rule) -> Self:
        # A map reads the data many times, so any conversion is made once.
        data, labels = task.trials.data, task.trials.labels
        converted = Responses(data, labels).window(slice(0, data[0].size)).X.reshape(data.shape)
        return cls(Responses(converted, labels), rule, task.scoring, layout, task.run.device)

    def grain(self, n_participants: int, n_permutations: int) -> Grain:
        n_values = n_participants * self.responses.data.size
        n_places = self.responses.data.shape[-1] ** 2 if self.layout.generalize else 1
        size = permutations_in_chunk(
            n_permutations, n_values, 2 * WORKING_SET // max(n_values, n_places)
        )
        return Grain(ALL_PLACES, size, size)

    def score(self, places: slice, plans: Sequence[Plan]) -> Observed:
        maps = [
            self._map(Fitted.create(self.responses, plan, self.rule, self.scoring))
            for plan in plans
        ]
        return Observed(np.array([each.scores.ravel() for each in maps]), maps[0].n_flat)

    def _map(self, fitted: Fitted) -> Observed:
        live, plan = fitted.moments.weights[: self.responses.n_features] > 0, fitted.plan
        n_classes, largest_fold = plan.counts.shape[1], np.diff(plan.block_starts).max()
        if self.layout.hoods is not None:
            starts, members = self.layout.hoods._of_usable(live)
            empty = np.diff(starts) == 0
            n_scores = max(4 * WIDTH, min(largest_fold * n_classes, WORKING_SET // len(live)))
            chunks = fitted.item_spans(max(1, n_scores // n_classes))
            parts = Run().map(in_neighbourhoods, chunks, fitted, starts, members)
        else:
            empty = ~live.reshape(self.responses.shape_by_time).any(axis=0)
            enough = max(largest_fold, 4 * len(plan.blocks) // ENOUGH_CHUNKS, BATCH // len(live))
            n_items = min(enough, LONGEST // (2 * len(live)) + 1)
            if self.layout.generalize:
                chunks = fitted.item_spans((n_items + 1) // 2)
                parts = Run().map(across_times, chunks, fitted, self.device)
            else:
                parts = Run().map(at_each_time, fitted.item_spans(n_items), fitted)
        scores = np.minimum(sum(parts), 1.0)
        scores[empty] = np.nan
        return Observed(scores, int(np.count_nonzero(self.rule.weights) - live.sum()))


def at_each_time(items: slice, fitted: Fitted) -> Array:
    """Return the items' share of the accuracy at each time."""
    n_sensors, n_times = fitted.responses.shape_by_time
    priors = fitted.log_priors(items)
    scores = padded((*priors.shape, n_times))
    scores[:] = priors[..., None]
    for sensors in spans(n_sensors, 4 * TILE // n_times):
        features = slice(sensors.start * n_times, sensors.stop * n_times)
        fitted.add_scores(features, items, n_times, scores)
    plan = fitted.plan
    return fitted.weights[items] @ (winners(scores)[:, :n_times] == plan.truth[items, None])


def in_neighbourhoods(items: slice, fitted: Fitted, starts: Array, members: Array) -> Array:
    """Return the items' share of the accuracy in each neighbourhood."""
    priors, n_features = fitted.log_priors(items), fitted.responses.n_features
    by_feature = padded((n_features, priors.size))
    for tile in spans(n_features, 2 * TILE):
        width = tile.stop - tile.start
        scores = padded((*priors.shape, width))
        fitted.add_scores(tile, items, width, scores)
        by_feature[tile, : priors.size] = scores.reshape(priors.size, -1)[:, :width].T
    n_places = len(starts) - 1
    n_additions = priors.size * max(1, len(members) / n_places)  # for one place
    chunks = spans(n_places, int(min(2 * LONGEST // n_additions, IN_CACHE // 2 // priors.size)))
    shared = by_feature, priors, starts, members
    predicted = np.concatenate(list(Run().map(_local_winners, chunks, *shared)))
    return (predicted == fitted.plan.truth[items]) @ fitted.weights[items]


def _local_winners(
    places: slice, by_feature: Array, priors: Array, starts: Array, members: Array
) -> Array:
    sums = np.empty((places.stop - places.start, by_feature.shape[1]))
    _sum_members(by_feature, starts[places.start :], members, sums)
    scores = sums[:, : priors.size] + priors.ravel()
    return winners(scores.reshape(-1, priors.shape[1])).reshape(len(sums), -1)


@kernel
def _sum_members(values: Array, starts: Array, members: Array, sums: Array) -> None:
    """Set each row of `sums` to the sum of its members' rows of `values`."""
    stride = values.shape[1]
    for v in range(0, stride, WIDTH):  # outermost, so that neighbouring places share the cache
        for place in range(len(sums)):
            even = odd = spread(0.0)
            first, end = starts[place], starts[place + 1]
            for k in range(first, end - 1, 2):
                even = even + load(values, members[k] * stride + v)
                odd = odd + load(values, members[k + 1] * stride + v)
            if (end - first) % 2:
                even = even + load(values, members[end - 1] * stride + v)
            store(sums, place * stride + v, even + odd)
