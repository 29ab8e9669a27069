"""The log scores of single features, from which those of places and times are summed."""

from typing import NamedTuple, Self

import numpy as np

from neurodecode._core.responses import Responses, Tile
from neurodecode._engine.chunks import spans
from neurodecode._engine.jit import kernel
from neurodecode._engine.lanes import WIDTH, load, prefetch, spread, store
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.decoding._plan import Plan
from neurodecode.decoding._scoring import Scoring
from neurodecode.naive_bayes._kernels import average, five_distances
from neurodecode.naive_bayes._moments import Moments, Workspace, refit
from neurodecode.naive_bayes._rule import Offsets, Rule
from neurodecode.naive_bayes._sweep import all_moments


class Fitted(NamedTuple):
    """One participant under one plan, with the moments of every feature."""

    responses: Responses
    plan: Plan
    offsets: Offsets
    moments: Moments
    weights: Array  # what each correct item adds to the score

    @classmethod
    def create(cls, responses: Responses, plan: Plan, rule: Rule, scoring: Scoring) -> Self:
        means, squares, sizes = all_moments(responses, plan.labels, plan.counts.shape[1], Run())
        moments = Moments.create(means, squares, sizes, rule.weights)
        return cls(responses, plan, rule.offsets(plan.counts), moments, scoring.weights(plan))

    def item_spans(self, most: int) -> list[slice]:
        """Cut the test items into spans of at most `most`: parts of a fold, or whole folds."""
        chunks: list[slice] = []
        for first, end in zip(self.plan.block_starts, self.plan.block_starts[1:], strict=False):
            if chunks and end - chunks[-1].start <= most:
                chunks[-1] = slice(chunks[-1].start, int(end))
            else:
                chunks += spans(slice(int(first), int(end)), most)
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
    """Add bonus * weight - half_dof * precision * (x - mean)^2 to each item, class and column."""
    n_items, n_classes, stride = out.shape
    means, _, precision, x, _ = work
    used = np.empty(stride)  # the weight in use, in each column
    fold, fitted = 0, -1
    for item in range(n_items):
        while plan.block_starts[fold + 1] <= first + item:
            fold += 1
        if fold != fitted:
            refit(tile, plan, fold, offsets.over_all[fold], moments, work)
            fitted, used[:] = fold, 0.0
            for column in range(0, tile.width, period):
                in_use, weights = precision[column:], moments.weights[column:]
                for v in range(period):
                    used[v] += weights[v] if in_use[v] > 0 else 0.0
        average(tile, plan.blocks, first + item, x)
        half_dof = spread(offsets.half_dof[fold])
        for c in range(0, n_classes, 5):
            for v in range(0, period, WIDTH):
                columns = range(v, tile.width, period)
                distances = five_distances(x, 0, 0, columns, means, c, precision)
                for k in range(min(5, n_classes - c)):
                    at = (item * n_classes + c + k) * stride + v
                    bonus = spread(offsets.bonus[fold, c + k]) * load(used, v)
                    prefetch(out, at + n_classes * stride)
                    store(out, at, load(out, at) + bonus - half_dof * distances[k])
