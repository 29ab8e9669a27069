"""Naive Bayes at each place or time, from the scores of single features.

Log scores add over features. So a neighbourhood's is a sum of its voxels', and a time's a sum over
sensors. Each function here returns what some test items add to a map of balanced accuracies.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from neurodecode._core.responses import Responses, Tile
from neurodecode._engine.chunks import spans
from neurodecode._engine.device import batch_size, torch_on
from neurodecode._engine.jit import kernel, summing_kernel
from neurodecode._engine.lanes import WIDTH, load, padded, prefetch, spread, store
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.decoding._folds import Plan
from neurodecode.decoding._winners import TIED_SCORES, winners
from neurodecode.naive_bayes._kernels import (
    TILE,
    Moments,
    Workspace,
    average,
    five_distances,
    refit,
)
from neurodecode.naive_bayes._rule import Offsets, Rule
from neurodecode.naive_bayes._sweep import all_moments


class Fitted(NamedTuple):
    """One participant under one plan, with the moments of every feature."""

    responses: Responses
    plan: Plan
    offsets: Offsets
    moments: Moments

    @classmethod
    def create(cls, responses: Responses, plan: Plan, rule: Rule, n_jobs: int | None) -> Self:
        means, squares, sizes = all_moments(responses, plan.labels, plan.counts.shape[1], n_jobs)
        moments = Moments.create(means, squares, sizes, rule.weights)
        return cls(responses, plan, rule.offsets(plan.counts), moments)

    def item_spans(self, most: int) -> list[slice]:
        """Cut the test items into spans of at most `most`: parts of a fold, or whole folds."""
        chunks: list[slice] = []
        for first, end in zip(self.plan.block_starts, self.plan.block_starts[1:], strict=False):
            if chunks and end - chunks[-1].start <= most:
                chunks[-1] = slice(chunks[-1].start, int(end))
            else:
                chunks += [
                    slice(int(first + s.start), int(first + s.stop))
                    for s in spans(end - first, most)
                ]
        return chunks

    def add_scores(self, features: slice, items: slice, period: int, out: Array) -> None:
        """Add features' scores to `padded` items x classes x columns, wrapping after `period`."""
        tile, moments, work = self.part(features)
        _add_scores(tile, self.plan, self.offsets, moments, work, items.start, period, out)

    def part(self, features: slice) -> tuple[Tile, Moments, Workspace]:
        """Return what the kernels need for some features."""
        moments = self.moments.part(features)
        tile = self.responses.window(features)
        return tile, moments, Workspace.like(moments)

    def log_priors(self, items: slice) -> Array:
        """Return items x classes log priors."""
        return self.offsets.log_prior[self.plan.item_folds[items]]


@kernel
def _add_scores(
    tile: Tile,
    plan: Plan,
    offsets: Offsets,
    moments: Moments,
    work: Workspace,
    first: int,
    period: int,
    out: Array,
) -> None:
    (n_items, n_classes, stride), (means, _, precision, x, _) = out.shape, work
    used, fold, fitted = np.empty(stride), 0, -1
    for item in range(n_items):
        while plan.block_starts[fold + 1] <= first + item:
            fold += 1
        if fold != fitted:
            refit(tile, plan, fold, moments, work)
            fitted, used[:] = fold, 0.0
            for column in range(0, tile.width, period):
                in_use, weights = precision[column:], moments.weights[column:]
                for v in range(period):
                    used[v] += weights[v] if in_use[v] > 0 else 0.0
        average(tile, plan.blocks, first + item, x)
        half_dof = spread(offsets.half_dof[fold])
        for c in range(0, n_classes, 5):
            for v in range(0, period, WIDTH):
                distances = five_distances(
                    x, 0, 0, range(v, tile.width, period), means, c, precision
                )
                for k in range(min(5, n_classes - c)):
                    at, bonus = (item * n_classes + c + k) * stride + v, offsets.bonus[fold, c + k]
                    prefetch(out, at + n_classes * stride)
                    store(
                        out,
                        at,
                        load(out, at) + spread(bonus) * load(used, v) - half_dof * distances[k],
                    )


def at_each_time(items: slice, fitted: Fitted) -> Array:
    """Return the items' share of the balanced accuracy at each time."""
    _, n_sensors, n_times = fitted.responses.data.shape
    priors = fitted.log_priors(items)
    scores = padded((*priors.shape, n_times))
    scores[:] = priors[..., None]
    for sensors in spans(n_sensors, 4 * TILE // n_times):
        fitted.add_scores(
            slice(sensors.start * n_times, sensors.stop * n_times), items, n_times, scores
        )
    plan = fitted.plan
    return plan.item_weights[items] @ (winners(scores)[:, :n_times] == plan.truth[items, None])


def in_neighbourhoods(items: slice, fitted: Fitted, starts: Array, members: Array) -> Array:
    """Return the items' share of the balanced accuracy in each neighbourhood."""
    priors, n_features = fitted.log_priors(items), fitted.responses.n_features
    by_feature = padded((n_features, priors.size))
    for tile in spans(n_features, 2 * TILE):
        width = tile.stop - tile.start
        scores = padded((*priors.shape, width))
        fitted.add_scores(tile, items, width, scores)
        by_feature[tile, : priors.size] = scores.reshape(priors.size, -1)[:, :width].T
    n_places = len(starts) - 1
    n_additions = priors.size * max(1, len(members) / n_places)  # for one place
    chunks = spans(n_places, int(min(2**28 // n_additions, 2**16 // priors.size)))
    shared = by_feature, priors, starts, members
    correct = (
        np.concatenate(list(Run().map(_local_winners, chunks, *shared))) == fitted.plan.truth[items]
    )
    return correct @ fitted.plan.item_weights[items]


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


class _TimeWeights(NamedTuple):
    """A fold's classifier of each training time, as a matrix that applies at any test time.

    Class c leads class 0 by ``((x - origin) * scale) @ coef[:, c - 1, t] + intercept[c - 1, t]``.
    """

    coef: Array
    intercept: Array
    origin: Array
    scale: Array

    @classmethod
    def create(cls, fitted: Fitted, fold: int) -> Self:
        responses, plan, offsets, moments = fitted
        shape, n_features = responses.data.shape[1:], responses.n_features
        means, precision = np.empty((len(moments.means), n_features)), np.empty(n_features)
        for features in spans(n_features, 8 * TILE):
            tile, part, work = fitted.part(features)
            refit(tile, plan, fold, part, work)
            means[:, features], precision[features] = (
                work.means[:, : tile.width],
                work.precision[: tile.width],
            )
        used = (moments.weights[:n_features] * (precision > 0)).reshape(shape).sum(axis=0)
        precision = 2 * offsets.half_dof[fold] * precision.reshape(shape)
        means = means.reshape(-1, *shape)
        origin, scale = (
            means[0].mean(axis=1, keepdims=True),
            np.sqrt(np.median(precision, axis=1, keepdims=True)),
        )
        scale[scale == 0] = 1.0
        coef = precision * (means[1:] - means[0])
        terms = offsets.bonus[fold, :, None] * used + offsets.log_prior[fold, :, None].clip(-1e30)
        intercept = (
            terms[1:] - terms[0] - (coef * ((means[1:] + means[0]) / 2 - origin)).sum(axis=1)
        )
        return cls(np.ascontiguousarray((coef / scale).swapaxes(0, 1)), intercept, origin, scale)


def across_times(items: slice, fitted: Fitted, device: str | None) -> Array:
    """Return the items' share of the balanced accuracy, for training time x test time."""
    folds, (_, n_sensors, n_times) = fitted.plan.item_folds[items], fitted.responses.data.shape
    total = np.zeros((n_times, n_times))
    item_bytes = 8 * n_times * (n_sensors + n_times * fitted.plan.counts.shape[1])
    size = 2**24 // item_bytes if device is None else batch_size(device, 3 * item_bytes)
    for fold in np.unique(folds):
        model, tested = (
            _TimeWeights.create(fitted, fold),
            items.start + np.flatnonzero(folds == fold),
        )
        batches = [tested[span] for span in spans(len(tested), size)]
        shared = fitted.responses.data, fitted.plan, model, model.coef.astype(np.float32), device
        for part in Run().map(_generalize, batches, *shared):
            total += part
    return total.T


def _generalize(
    items: Array, data: Array, plan: Plan, model: _TimeWeights, coef32: Array, device: str | None
) -> Array:
    """Return test time x training time hits, weighted: one matrix product for all of them."""
    blocks, truth, weights = plan.blocks[items], plan.truth[items], plan.item_weights[items]
    x = data[blocks[:, 0]] if blocks.shape[1] == 1 else data[blocks].mean(axis=1, dtype=np.float64)
    x = (x - model.origin) * model.scale
    n_sensors, n_times = x.shape[1:]
    if device is not None:
        torch, put = torch_on(device)
        leads = _leads(put(x).swapaxes(1, 2), put(model.coef)) + put(model.intercept)
        leads = torch.nn.functional.pad(leads, (0, 0, 1, 0))
        best = (leads >= leads.amax(dim=2, keepdim=True) - TIED_SCORES).byte().argmax(dim=2)
        hits = (best == put(truth)[:, None, None]) * put(weights)[:, None, None]
        return hits.sum(dim=0).cpu().numpy()
    rows = np.ascontiguousarray(x.swapaxes(1, 2), dtype=np.float32)
    # A float32 product errs by at most (n + 2) roundings of |x| |coef|, and a gap has two of them.
    errors = (n_sensors + 2) * float(np.finfo(np.float32).eps) * np.sqrt(np.vecdot(rows, rows))
    reach = np.sqrt(np.einsum("sct,sct->ct", coef32, coef32).max(axis=0)).astype(np.float64)
    hits = np.zeros((n_times, n_times))
    _count_hits(_leads(rows, coef32), errors, reach, x, model, truth, weights, hits)
    return hits


def _leads(rows: Any, coef: Any) -> Any:
    """Return items x test times x classes x training times products, in NumPy or torch."""
    products = rows.reshape(-1, len(coef)) @ coef.reshape(len(coef), -1)
    return products.reshape(*rows.shape[:2], *coef.shape[1:])


@kernel
def _count_hits(
    leads: Array,
    errors: Array,
    reach: Array,
    x: Array,
    model: _TimeWeights,
    truth: Array,
    weights: Array,
    hits: Array,
) -> None:
    """Add each item's weight where its class wins, settling in float64 what is too close."""
    n_items, n_times, n_rivals, _ = leads.shape
    own, rival, intercept = np.empty(n_times), np.empty(n_times), model.intercept
    for item in range(n_items):
        true, weight = truth[item] - 1, weights[item]
        for test in range(n_times):
            for t in range(n_times):
                own[t] = 0.0
                rival[t] = -np.inf if true < 0 else 0.0
            for c in range(n_rivals):
                if c == true:
                    for t in range(n_times):
                        own[t] = leads[item, test, c, t] + intercept[c, t]
                else:
                    for t in range(n_times):
                        rival[t] = max(rival[t], leads[item, test, c, t] + intercept[c, t])
            error, close = errors[item, test], False
            for t in range(n_times):
                hits[test, t] += (
                    weight if own[t] - rival[t] > error * reach[t] + TIED_SCORES else 0.0
                )
                close |= abs(own[t] - rival[t]) <= error * reach[t] + TIED_SCORES
            if close:
                for t in range(n_times):
                    if abs(own[t] - rival[t]) <= error * reach[t] + TIED_SCORES:
                        hits[test, t] += weight * (_exact_winner(x[item], test, model, t) == true)


@summing_kernel
def _exact_winner(x: Array, test: int, model: _TimeWeights, t: int) -> int:
    best, top = -1, 0.0
    for c in range(len(model.intercept)):
        lead = model.intercept[c, t]
        for sensor in range(len(x)):
            lead += x[sensor, test] * model.coef[sensor, c, t]
        if lead > top + TIED_SCORES:
            best, top = c, lead
    return best
