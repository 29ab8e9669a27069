"""Naive Bayes without refitting, on a tile of features that stays in cache.

Let d be a trial's residual from its class's mean over all trials. If some trials leave and n_c of
class c remain, that mean falls by sum(d) / n_c, and the pooled sum of squares by::

    sum(d^2) + the sum over classes of sum(d)^2 / n_c

So a fold costs only the trials that it leaves out. Log scores add over features, so tiles add.

Every kernel reads columns ``start`` onward of a C-contiguous float32 or float64 matrix, and works
in float64.
"""

from typing import NamedTuple, Self

import numpy as np

from neurodecode._jit import kernel, summing_kernel
from neurodecode._typing import Array
from neurodecode.naive_bayes._folds import Plan
from neurodecode.naive_bayes._rule import Offsets

TILE = 512

# A sum of squares below this share of the feature's total is rounding.
RESIDUE = 1e-10

# Scores closer than this share of their size are equal, and the first class wins.
_EQUAL = 1e-13


class Moments(NamedTuple):
    """Some features' class means and pooled sum of squares, over all trials.

    `floor` is the least sum of squares that is not rounding. A flat feature has weight 0.
    """

    means: Array
    squares: Array
    floor: Array
    weights: Array

    @classmethod
    def create(cls, means: Array, squares: Array, sizes: Array, weights: Array) -> Self:
        moments = cls(means, squares.copy(), np.empty_like(squares), weights.copy())
        _finish_moments(moments, sizes)
        return moments

    def part(self, features: slice) -> Self:
        return type(self)(*(np.ascontiguousarray(array[..., features]) for array in self))


@kernel
def class_moments(
    X: Array, start: int, by_class: Array, sizes: Array, means: Array, squares: Array
) -> None:
    """Fill in class means and the pooled sum of squares; `by_class` sorts the trials by class.

    Values are taken relative to their class's first trial, so an offset costs no precision, a
    constant gives exactly 0, and that trial can pad the last group of four.
    """
    width, end = len(squares), 0
    for v in range(width):
        squares[v] = 0.0
    for c in range(len(sizes)):
        first, end, sums = end, end + sizes[c], means[c]
        for v in range(width):
            sums[v] = 0.0
        if sizes[c] == 0:
            continue
        origin = X[by_class[first], start:]
        for t in range(first + 1, end, 4):
            x0 = X[by_class[t], start:]
            x1 = X[by_class[t + 1 if t + 1 < end else first], start:]
            x2 = X[by_class[t + 2 if t + 2 < end else first], start:]
            x3 = X[by_class[t + 3 if t + 3 < end else first], start:]
            for v in range(width):
                o = np.float64(origin[v])
                d0, d1, d2, d3 = x0[v] - o, x1[v] - o, x2[v] - o, x3[v] - o
                sums[v] += (d0 + d1) + (d2 + d3)
                squares[v] += (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)
        for v in range(width):
            shift = sums[v] / sizes[c]
            squares[v] -= sums[v] * shift
            means[c, v] = origin[v] + shift


@kernel
def _between(means: Array, v: int, sizes: Array) -> float:
    """Return one feature's sum of squares between classes."""
    origin, total, squares = means[sizes.argmax(), v], 0.0, 0.0
    for c in range(len(sizes)):
        total += sizes[c] * (means[c, v] - origin)
        squares += sizes[c] * (means[c, v] - origin) ** 2
    return squares - total * total / sizes.sum()


@kernel
def _finish_moments(moments: Moments, sizes: Array) -> None:
    means, squares, floor, weights = moments
    for v in range(len(squares)):
        floor[v] = RESIDUE * (squares[v] + _between(means, v, sizes))
        if floor[v] == 0:
            squares[v], floor[v], weights[v] = 1.0, RESIDUE, 0.0


@summing_kernel
def to_precision(moments: Moments, means: Array, sizes: Array, squares: Array, out: Array) -> float:
    """Set `out` to weight / sum of squares for a training set, and return the weight in use.

    A feature that is constant there is ignored. One that is constant only within each class has
    its sum of squares raised to the floor.
    """
    floor, weights = moments.floor, moments.weights
    used, n_low = 0.0, 0
    for v in range(len(out)):
        low = squares[v] < floor[v]
        out[v] = weights[v] / (floor[v] if low else squares[v])
        used += weights[v]
        n_low += low
    if n_low:
        for v in range(len(out)):
            if squares[v] < floor[v] and _between(means, v, sizes) < floor[v]:
                out[v] = 0.0
                used -= weights[v]
    return used


class Workspace(NamedTuple):
    """One fold's model of a tile, and one test item."""

    means: Array
    squares: Array
    precision: Array
    item: Array
    moved: Array  # the classes whose means differ from those over all trials


@kernel
def workspace(moments: Moments) -> Workspace:
    n_classes, width = moments.means.shape
    moved = np.zeros(n_classes, dtype=np.bool_)
    return Workspace(moments.means.copy(), np.empty(width), np.empty(width), np.empty(width), moved)


@kernel
def refit(X: Array, start: int, plan: Plan, fold: int, moments: Moments, work: Workspace) -> float:
    """Put a fold's means and precisions into `work`, and return the weight in use."""
    full, means, squares, moved = moments.means, work.means, work.squares, work.moved
    width, remaining = len(squares), plan.counts[fold]
    for v in range(width):
        squares[v] = moments.squares[v]
    for c in range(len(moved)):
        if moved[c]:
            moved[c] = False
            for v in range(width):
                means[c, v] = full[c, v]
    for row in plan.removed[plan.removed_starts[fold] : plan.removed_starts[fold + 1]]:
        x, c = X[row, start:], plan.labels[row]
        keep, moved[c] = np.float64(moved[c]), True  # until the end, means[c] holds sum(d)
        for v in range(width):
            d = x[v] - full[c, v]
            means[c, v] = keep * means[c, v] + d
            squares[v] -= d * d
    for c in range(len(moved)):
        if moved[c]:
            share = 1 / remaining[c] if remaining[c] else 0.0
            for v in range(width):
                squares[v] -= share * means[c, v] * means[c, v]
                means[c, v] = full[c, v] - share * means[c, v]
    return to_precision(moments, means, remaining, squares, work.precision)


@kernel
def average(X: Array, start: int, rows: Array, out: Array) -> None:
    """Set `out` to the mean of some rows."""
    x = X[rows[0], start:]
    for v in range(len(out)):
        out[v] = x[v]
    for k in range(1, len(rows)):
        x, scale = X[rows[k], start:], 1 / len(rows) if k == len(rows) - 1 else 1.0
        for v in range(len(out)):
            out[v] = (out[v] + x[v]) * scale


@summing_kernel
def add_distances(x: Array, means: Array, precision: Array, factor: float, out: Array) -> None:
    """Add factor * sum(precision * (x - mean)^2) for each class, three classes to a sweep."""
    last = len(means) - 1
    for c in range(0, len(means), 3):
        m0, m1, m2 = means[c], means[min(c + 1, last)], means[min(c + 2, last)]
        s0 = s1 = s2 = 0.0
        for v in range(len(precision)):
            d0, d1, d2 = x[v] - m0[v], x[v] - m1[v], x[v] - m2[v]
            s0 += precision[v] * d0 * d0
            s1 += precision[v] * d1 * d1
            s2 += precision[v] * d2 * d2
        for k, total in enumerate((s0, s1, s2)):
            if c + k <= last:
                out[c + k] += factor * total


@summing_kernel
def _leave_one_out(x: Array, own: int, remaining: int, moments: Moments, out: Array) -> bool:
    """Fuse `refit` and `add_distances` for a single trial; fail if a feature nears its floor.

    With g = (n_c + 1) / n_c, the sum of squares falls by g d^2, and the trial lies g d from the
    mean of the rest of its class. Each sweep serves that class and four others.
    """
    means, squares, floor, weights = moments
    n_classes, growth, mean = len(means), (remaining + 1) / remaining, means[own]
    for step in range(1, n_classes, 4):
        c0, c1 = (own + step) % n_classes, (own + step + 1) % n_classes
        c2, c3 = (own + step + 2) % n_classes, (own + step + 3) % n_classes
        m0, m1, m2, m3 = means[c0], means[c1], means[c2], means[c3]
        s = s0 = s1 = s2 = s3 = 0.0
        low = False
        for v in range(len(squares)):
            d = x[v] - mean[v]
            left = squares[v] - growth * (d * d)
            low |= left < floor[v]
            precision = weights[v] / left
            d0, d1, d2, d3 = x[v] - m0[v], x[v] - m1[v], x[v] - m2[v], x[v] - m3[v]
            s += precision * (d * d)
            s0 += precision * (d0 * d0)
            s1 += precision * (d1 * d1)
            s2 += precision * (d2 * d2)
            s3 += precision * (d3 * d3)
        if low:
            return False
        out[c0], out[c1], out[c2], out[c3] = s0, s1, s2, s3
        out[own] = growth * growth * s
    return True


@kernel
def _add_nearest(work: Workspace, own: int, sizes: Array, hits: Array) -> None:
    """Add 1 where the item lies nearest its own class's mean; classes that tie share it."""
    item, means, rivals = work.item, work.means, work.squares
    for v in range(len(item)):
        rivals[v] = 1.0
    for c in range(len(means)):
        if c != own and sizes[c]:
            for v in range(len(item)):
                lead = abs(item[v] - means[c, v]) - abs(item[v] - means[own, v])
                rivals[v] += np.inf if lead < 0 else np.float64(lead == 0)
    for v in range(len(item)):
        hits[v] += 1 / rivals[v]


@kernel
def add_tile(
    X: Array, start: int, plan: Plan, offsets: Offsets, moments: Moments, scores: Array, hits: Array
) -> None:
    """Add a tile's share to items x classes `scores`, and to classes x features `hits` if any."""
    work, distances, all_used = workspace(moments), np.empty(scores.shape[1]), moments.weights.sum()
    for fold in range(len(plan.counts)):
        first, end = plan.block_starts[fold], plan.block_starts[fold + 1]
        factor, bonus, sizes = -offsets.half_dof[fold], offsets.bonus[fold], plan.counts[fold]
        n_removed = plan.removed_starts[fold + 1] - plan.removed_starts[fold]
        if n_removed == 1 and end == first + 1 and len(hits) == 0:
            row = plan.blocks[first, 0]
            own = plan.labels[row]
            if sizes[own] and _leave_one_out(X[row, start:], own, sizes[own], moments, distances):
                for c in range(len(sizes)):
                    scores[first, c] += factor * distances[c] + bonus[c] * all_used
                continue
        used = refit(X, start, plan, fold, moments, work)
        for item in range(first, end):
            average(X, start, plan.blocks[item], work.item)
            add_distances(work.item, work.means, work.precision, factor, scores[item])
            for c in range(len(sizes)):
                scores[item, c] += bonus[c] * used
            if len(hits):
                own = plan.labels[plan.blocks[item, 0]]
                _add_nearest(work, own, sizes, hits[own])


@kernel
def add_rows(X: Array, start: int, means: Array, precision: Array, out: Array) -> None:
    """Add each row's distance to each class."""
    for row in range(len(X)):
        add_distances(X[row, start:], means, precision, 1.0, out[row])


def winners(scores: Array) -> Array:
    """Return the best class along axis 1, of two or three axes; the first class wins a tie."""
    stack = np.ascontiguousarray(scores).reshape(*scores.shape[:2], -1)
    best = np.empty((len(stack), stack.shape[2]), dtype=np.intp)
    _winners(stack, np.empty(stack.shape[2]), best)
    return best.reshape(len(scores), *scores.shape[2:])


@kernel
def _winners(scores: Array, top: Array, best: Array) -> None:
    for a in range(len(scores)):
        for b in range(len(top)):
            top[b], best[a, b] = -np.inf, 0
        for c in range(scores.shape[1]):
            for b in range(len(top)):
                score = scores[a, c, b]
                better = score - _EQUAL * abs(score) > top[b]
                best[a, b] = c if better else best[a, b]
                top[b] = score if better else top[b]
