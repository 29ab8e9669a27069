"""Naive Bayes without refitting, on a tile of features that stays in cache.

Let d be a trial's residual from its class's mean over all trials. If some trials leave and n_c of
class c remain, that mean falls by sum(d) / n_c, and the pooled sum of squares by::

    sum(d^2) + the sum over classes of sum(d)^2 / n_c

So a fold costs only the trials that it leaves out. Log scores add over features, so tiles add.

Kernels read float32 or float64 in place, and work in float64. Their own arrays are `padded` with
features of weight 0. The rows of a tile lie far apart, so each loop fetches ahead for the next.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from neurodecode._core.responses import Tile
from neurodecode._engine.jit import formula, kernel
from neurodecode._engine.lanes import (
    WIDTH,
    any_greater,
    load,
    load_wide,
    padded,
    prefetch,
    spread,
    store,
    total,
    where_greater,
)
from neurodecode._engine.typing import Array
from neurodecode.decoding._folds import Plan
from neurodecode.decoding._winners import TIED_SCORES
from neurodecode.naive_bayes._rule import Offsets

TILE = 512

# A sum of squares below this share of the feature's total is rounding.
RESIDUE = 1e-10


class Moments(NamedTuple):
    """Some features' class means and pooled sum of squares, over all trials.

    `floor` is the least sum of squares that is not rounding. It is 0 for a flat feature, which has
    weight 0.
    """

    means: Array
    squares: Array
    floor: Array
    weights: Array

    @classmethod
    def zeros(cls, n_classes: int, width: int) -> Self:
        rows = padded((n_classes + 3, width))
        return cls(rows[3:], rows[0], rows[1], rows[2])

    @classmethod
    def create(cls, means: Array, squares: Array, sizes: Array, weights: Array) -> Self:
        moments = cls.zeros(*means.shape)
        moments.means[:, : len(squares)], moments.squares[: len(squares)] = means, squares
        _finish_moments(moments, sizes, weights)
        return moments

    def part(self, features: slice) -> Self:
        """Copy some features, with spare lanes so that a load may start at any of them."""
        part = self.zeros(len(self.means), features.stop - features.start + WIDTH)
        part.squares[:] = 1.0
        for source, target in zip(self, part, strict=True):
            target[..., : features.stop - features.start] = source[..., features]
        return part


class Workspace(NamedTuple):
    """One fold's model of a tile, and one test item."""

    means: Array
    squares: Array
    precision: Array
    item: Array
    moved: Array  # the classes whose means differ from those over all trials

    @classmethod
    def like(cls, moments: Moments) -> Self:
        n_classes, width = moments.means.shape
        rows = padded((n_classes + 3, width))
        return cls(rows[3:], rows[0], rows[1], rows[2], np.ones(n_classes, dtype=bool))


@formula
def _residual(X: Array, at: int, ahead: int, v: int, width: int, mean: Any) -> Any:
    """Return lanes `v` of the row that starts at `at`, less a mean; fetch the row `ahead`."""
    prefetch(X, ahead + v)
    return load_wide(X, at + v, width - v) - mean


@kernel
def class_moments(tile: Tile, by_class: Array, sizes: Array, moments: Moments) -> None:
    """Fill in class means and the pooled sum of squares; `by_class` sorts the trials by class.

    Values are taken relative to their class's first trial, so an offset costs no precision, a
    constant gives exactly 0, and that trial can pad the last group of four.
    """
    (X, start, width), means, squares = tile, moments.means, moments.squares
    origin = moments.floor  # aligned room that is not filled in until later
    rows, end = np.zeros(len(by_class) + 8, np.intp), 0
    for t in range(len(by_class)):
        rows[t] = by_class[t] * X.shape[1] + start
    squares[:] = 0.0
    for c in range(len(sizes)):
        first, end, sums = end, end + sizes[c], means[c]
        sums[:] = 0.0
        if sizes[c] == 0:
            continue
        for v in range(0, width, WIDTH):
            store(origin, v, load_wide(X, rows[first] + v, width - v))
        for t in range(first + 1, end, 4):
            r0, r1 = rows[t], rows[t + 1 if t + 1 < end else first]
            r2, r3 = rows[t + 2 if t + 2 < end else first], rows[t + 3 if t + 3 < end else first]
            a0, a1, a2, a3 = rows[t + 4], rows[t + 5], rows[t + 6], rows[t + 7]
            for v in range(0, width, WIDTH):
                o = load(origin, v)
                d0, d1 = _residual(X, r0, a0, v, width, o), _residual(X, r1, a1, v, width, o)
                d2, d3 = _residual(X, r2, a2, v, width, o), _residual(X, r3, a3, v, width, o)
                store(sums, v, load(sums, v) + ((d0 + d1) + (d2 + d3)))
                store(squares, v, load(squares, v) + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3)
        share = spread(1 / sizes[c])
        for v in range(0, width, WIDTH):
            shift = load(sums, v) * share
            store(squares, v, load(squares, v) - load(sums, v) * shift)
            store(sums, v, load(origin, v) + shift)


@formula
def _between(means: Array, v: int, sizes: Array) -> Any:
    """Return the sum of squares between classes, for the lanes at `v`."""
    origin, count = load(means, sizes.argmax() * means.shape[1] + v), 0.0
    sums = squares = spread(0.0)
    for c in range(len(sizes)):
        d, size = load(means, c * means.shape[1] + v) - origin, spread(np.float64(sizes[c]))
        sums, squares, count = sums + size * d, squares + size * d * d, count + sizes[c]
    return squares - sums * sums / spread(count)


@kernel
def _finish_moments(moments: Moments, sizes: Array, given_weights: Array) -> None:
    means, squares, floor, weights = moments
    for v in range(0, len(squares), WIDTH):
        store(floor, v, spread(RESIDUE) * (load(squares, v) + _between(means, v, sizes)))
    for v in range(len(squares)):
        if floor[v] == 0 or v >= len(given_weights):
            squares[v], floor[v], weights[v] = 1.0, 0.0, 0.0
        else:
            weights[v] = given_weights[v]


@kernel
def to_precision(moments: Moments, means: Array, sizes: Array, squares: Array, out: Array) -> float:
    """Set `out` to weight / sum of squares for a training set, and return the weight in use.

    A feature that is constant there is ignored. One that is constant only within each class has
    its sum of squares raised to the floor.
    """
    used = zero = spread(0.0)
    for v in range(0, len(out), WIDTH):
        left, floor, weight = load(squares, v), load(moments.floor, v), load(moments.weights, v)
        if any_greater(floor, left):
            if_low = where_greater(floor, _between(means, v, sizes), zero, weight)
            weight = where_greater(floor, left, if_low, weight)
            left = where_greater(floor, left, floor, left)
        store(out, v, weight / left)
        used = used + weight
    return total(used)


@kernel
def refit(tile: Tile, plan: Plan, fold: int, moments: Moments, work: Workspace) -> float:
    """Put a fold's means and precisions into `work`, and return the weight in use."""
    (X, start, width), (means, squares, precision, _, moved) = tile, work
    full, remaining, stride = moments.means, plan.counts[fold], len(squares)
    for v in range(0, width, WIDTH):
        store(squares, v, load(moments.squares, v))
    for c in range(len(moved)):
        if moved[c]:
            moved[c] = False
            for v in range(c * stride, c * stride + width, WIDTH):
                store(means, v, load(full, v))
    for k in range(plan.removed_starts[fold], plan.removed_starts[fold + 1]):
        row, ahead = plan.removed[k], plan.removed[min(k + 3, len(plan.removed) - 1)]
        at, ahead, c = row * X.shape[1] + start, ahead * X.shape[1] + start, plan.labels[row]
        keep, moved[c] = spread(np.float64(moved[c])), True  # for now, means[c] holds sum(d)
        for v in range(0, width, WIDTH):
            d = _residual(X, at, ahead, v, width, load(full, c * stride + v))
            store(means, c * stride + v, keep * load(means, c * stride + v) + d)
            store(squares, v, load(squares, v) - d * d)
    for c in range(len(moved)):
        if moved[c]:
            share = spread(1 / remaining[c] if remaining[c] else 0.0)
            for v in range(0, width, WIDTH):
                sums = load(means, c * stride + v)
                store(squares, v, load(squares, v) - share * sums * sums)
                store(means, c * stride + v, load(full, c * stride + v) - share * sums)
    return to_precision(moments, means, remaining, squares, precision)


@formula
def average(tile: Tile, blocks: Array, item: int, out: Array) -> None:
    """Set `out` to the mean of an item's block of rows."""
    (X, start, width), k, later = tile, blocks.shape[1], min(item + 1, len(blocks) - 1)
    for v in range(0, width, WIDTH):
        sums = zero = spread(0.0)
        for t in range(k):
            at, ahead = blocks[item, t] * X.shape[1] + start, blocks[later, t] * X.shape[1] + start
            sums = sums + _residual(X, at, ahead, v, width, zero)
        store(out, v, sums * spread(1 / k))


@formula
def _add_distance(sums: Any, x: Any, means: Array, at: int, precision: Any) -> Any:
    d = x - load(means, at)
    return sums + precision * (d * d)


@formula
def five_distances(
    X: Array, at: int, ahead: int, columns: range, means: Array, c: int, precision: Array
) -> tuple[Any, ...]:
    """Sum precision * (x - mean)^2 over the lanes at `columns`, for up to five classes from c."""
    s0 = s1 = s2 = s3 = s4 = zero = spread(0.0)
    n, stride = len(means) - c, means.shape[1]
    for v in columns:
        x, p, m = _residual(X, at, ahead, v, columns.stop, zero), load(precision, v), c * stride + v
        s0 = _add_distance(s0, x, means, m, p)
        s1 = _add_distance(s1, x, means, m + stride, p) if n > 1 else s1
        s2 = _add_distance(s2, x, means, m + 2 * stride, p) if n > 2 else s2
        s3 = _add_distance(s3, x, means, m + 3 * stride, p) if n > 3 else s3
        s4 = _add_distance(s4, x, means, m + 4 * stride, p) if n > 4 else s4
    return s0, s1, s2, s3, s4


@formula
def _distances(
    X: Array, at: int, ahead: int, width: int, means: Array, precision: Array, out: Array
) -> None:
    """Set `out`, which has four spare places, to a row's distance to each class."""
    for c in range(0, len(means), 5):
        s0, s1, s2, s3, s4 = five_distances(
            X, at, ahead, range(0, width, WIDTH), means, c, precision
        )
        out[c], out[c + 1], out[c + 2] = total(s0), total(s1), total(s2)
        out[c + 3], out[c + 4] = total(s3), total(s4)


@formula
def _leave_block_out(
    tile: Tile,
    blocks: Array,
    item: int,
    k: int,
    own: int,
    remaining: int,
    moments: Moments,
    out: Array,
) -> bool:
    """Fuse `refit`, `average` and `_distances` for a fold of one block; fail near a floor.

    Each sweep serves the block's own class and four others. With t = sum(d), the block's mean
    lies t / k + t / n_c from the mean of the rest of its class.
    """
    (X, start, width), (means, squares, floor, weights) = tile, moments
    stride, later = means.shape[1], min(item + (3 if k == 1 else 1), len(blocks) - 1)
    share, growth = spread(1 / remaining), spread(1 + 1 / remaining)
    at, ahead = blocks[item, 0] * X.shape[1] + start, blocks[later, 0] * X.shape[1] + start
    for c in range(0, len(means) - 1, 4):
        c0, c1, c2, c3 = (
            c + (c >= own),
            c + 1 + (c + 1 >= own),
            c + 2 + (c + 2 >= own),
            c + 3 + (c + 3 >= own),
        )
        n = len(means) - 1 - c
        s = s0 = s1 = s2 = s3 = zero = spread(0.0)
        for v in range(0, width, WIDTH):
            mean, x = load(means, own * stride + v), _residual(X, at, ahead, v, width, zero)
            t = x - mean
            if k == 1:
                left = load(squares, v) - growth * (t * t)
            else:
                left = load(squares, v) - t * t
                for j in range(1, k):
                    row, next_row = blocks[item, j] * X.shape[1], blocks[later, j] * X.shape[1]
                    d = _residual(X, row + start, next_row + start, v, width, mean)
                    t, left = t + d, left - d * d
                x, left = mean + t * spread(1 / k), left - share * (t * t)
            if any_greater(load(floor, v), left):
                return False
            p = load(weights, v) / left
            s = s + p * (t * t)
            s0 = _add_distance(s0, x, means, c0 * stride + v, p)
            s1 = _add_distance(s1, x, means, c1 * stride + v, p) if n > 1 else s1
            s2 = _add_distance(s2, x, means, c2 * stride + v, p) if n > 2 else s2
            s3 = _add_distance(s3, x, means, c3 * stride + v, p) if n > 3 else s3
        out[c0], out[c1], out[c2], out[c3] = total(s0), total(s1), total(s2), total(s3)
        out[own] = (1 / k + 1 / remaining) ** 2 * total(s)
    return True


@formula
def _add_nearest(
    item: Array, means: Array, floor: Array, own: int, stretch: float, sizes: Array, hits: Array
) -> None:
    """Add 1 where an item lies nearest its own class's mean; classes that tie share it.

    The squared distance to that mean is first multiplied by `stretch`.
    """
    zero, one, stride = spread(0.0), spread(1.0), means.shape[1]
    for v in range(0, stride, WIDTH):
        x, rivals = load(item, v), one
        mine = _add_distance(zero, x, means, own * stride + v, spread(stretch))
        slack = spread(TIED_SCORES) * (mine + load(floor, v))
        for c in range(len(means)):
            if c != own and sizes[c]:
                d = x - load(means, c * stride + v)
                rivals = where_greater(d * d, mine + slack, rivals, rivals + one)
                rivals = where_greater(mine - slack, d * d, spread(np.inf), rivals)
        store(hits, own * stride + v, load(hits, own * stride + v) + one / rivals)


class Task(NamedTuple):
    """A plan, with what the kernels need beside it."""

    plan: Plan
    offsets: Offsets
    by_class: Array
    sizes: Array


@kernel
def add_tile(
    tile: Tile,
    task: Task,
    weights: Array,
    moments: Moments,
    work: Workspace,
    scores: Array,
    hits: Array,
) -> None:
    """Add a tile's share to items x classes `scores`, and to classes x features `hits` if any."""
    plan, (half_dof, bonus, _), by_class, sizes = task
    class_moments(tile, by_class, sizes, moments)
    _finish_moments(moments, sizes, weights)
    work.moved[:] = True
    blocks, k, all_used = plan.blocks, plan.blocks.shape[1], moments.weights.sum()
    distances = np.empty(len(sizes) + 4)
    for fold in range(len(plan.counts)):
        first, end = plan.block_starts[fold], plan.block_starts[fold + 1]
        fused, used = False, all_used
        if end == first + 1 and plan.removed_starts[fold + 1] - plan.removed_starts[fold] == k:
            own = plan.labels[blocks[first, 0]]
            rest = plan.counts[fold, own]
            if rest and k == 1:  # compiled apart, without the loop over the block
                fused = _leave_block_out(tile, blocks, first, 1, own, rest, moments, distances)
            elif rest:
                fused = _leave_block_out(tile, blocks, first, k, own, rest, moments, distances)
        if not fused:
            used = refit(tile, plan, fold, moments, work)
        for item in range(first, end):
            if len(hits) or not fused:
                average(tile, blocks, item, work.item)
            if not fused:
                _distances(work.item, 0, 0, tile.width, work.means, work.precision, distances)
            for c in range(len(sizes)):
                scores[item, c] += bonus[fold, c] * used - half_dof[fold] * distances[c]
            if len(hits):
                own = plan.labels[blocks[item, 0]]
                stretch = (sizes[own] / plan.counts[fold, own]) ** 2 if fused else 1.0
                means = moments.means if fused else work.means
                _add_nearest(work.item, means, moments.floor, own, stretch, plan.counts[fold], hits)


@kernel
def add_rows(tile: Tile, means: Array, precision: Array, out: Array) -> None:
    """Add each row's distance to each class."""
    (X, start, width), distances = tile, np.empty(len(means) + 4)
    for row in range(len(X)):
        at = row * X.shape[1] + start
        _distances(X, at, at + 4 * X.shape[1], width, means, precision, distances)
        for c in range(len(means)):
            out[row, c] += distances[c]
