"""One pass over the features that serves every fold of a cross-validation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neurodecode._core.responses import Responses, Tile
from neurodecode._engine.chunks import spans
from neurodecode._engine.device import batch_size, torch_on
from neurodecode._engine.lanes import padded
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.decoding._folds import Plan
from neurodecode.naive_bayes._kernels import (
    RESIDUE,
    TILE,
    Moments,
    Task,
    Workspace,
    add_tile,
    class_moments,
)
from neurodecode.naive_bayes._rule import Rule


def windows(responses: Responses, n_sweeps: int = 1, tile: int = TILE) -> list[slice]:
    """Cut the features into chunks of whole tiles: enough to share, and none too long."""
    n_trials, n_features = len(responses.data), responses.n_features
    values = np.clip(n_trials * n_features // 32, 2**20 // n_sweeps, 2**22)
    size = max(1, values // (n_trials * tile)) * tile
    return [slice(start, min(start + size, n_features)) for start in range(0, n_features, size)]


def tiles(
    responses: Responses, window: slice, absent: Array | None = None, size: int = TILE
) -> list[tuple[slice, Tile]]:
    """Cut a window into tiles, each with its features."""
    X, start, _ = responses.window(window, absent)
    parts = [slice(k, min(k + size, window.stop)) for k in range(window.start, window.stop, size)]
    return [(p, Tile(X, start + p.start - window.start, p.stop - p.start)) for p in parts]


def _moments_of_window(
    window: slice, responses: Responses, by_class: Array, sizes: Array
) -> tuple[Array, Array]:
    tile = responses.window(window)
    moments = Moments.zeros(len(sizes), tile.width)
    class_moments(tile, by_class, sizes, moments)
    responses.check_finite(window, moments.squares + moments.means.sum(axis=0))
    return moments.means[:, : tile.width], moments.squares[: tile.width]


def all_moments(
    responses: Responses, labels: Array, n_classes: int, n_jobs: int | None = None
) -> tuple[Array, Array, Array]:
    """Return classes x features means, the pooled sums of squares, and the class sizes."""
    sizes = np.bincount(labels, minlength=n_classes)
    shared = responses, labels.argsort(kind="stable"), sizes
    parts = Run(n_jobs).map(_moments_of_window, windows(responses), *shared)
    means, squares = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    return means, squares, sizes


class Sweep(NamedTuple):
    """The outcome of `sweep`."""

    scores: list[Array]  # items x classes log scores, for each plan
    hits: Array  # classes x features: items nearest their own class's mean, over all plans
    flat: Array  # the features that are flat or NaN throughout


def sweep(
    responses: Responses,
    plans: Sequence[Plan],
    rule: Rule,
    count_hits: bool = False,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Sweep:
    """Score every test item of some plans, which share each tile while it is in cache."""
    tasks = [
        Task(
            plan,
            rule.offsets(plan.counts),
            plan.labels.argsort(kind="stable"),
            np.bincount(plan.labels, minlength=plan.counts.shape[1]),
        )
        for plan in plans
    ]
    scores = [task.offsets.log_prior[task.plan.item_folds] for task in tasks]
    if device is None or count_hits:
        chunks, shared = (
            windows(responses, len(plans)),
            (responses, tasks, rule.weights, count_hits),
        )
        parts = Run(n_jobs).map(_sweep_window, chunks, *shared, title="Folds")
    else:
        rows = max(
            len(p.removed) + len(p.labels) + p.counts.shape[1] * len(p.blocks) for p in plans
        )
        chunks = spans(responses.n_features, batch_size(device, 32 * rows))
        parts = Run(1).map(_sweep_on_device, chunks, responses, tasks, rule.weights, device)
    hits, flat = [], []
    for part in parts:
        for total, share in zip(scores, part.scores, strict=True):
            total += share
        hits.append(part.hits)
        flat.append(part.flat)
    return Sweep(scores, np.concatenate(hits, axis=1), np.concatenate(flat))


def _sweep_window(
    window: slice, responses: Responses, tasks: list[Task], weights: Array, count_hits: bool
) -> Sweep:
    n_classes = len(tasks[0].sizes)
    scores = [np.zeros((len(task.plan.blocks), n_classes)) for task in tasks]
    hits, flat = [], []
    for features, tile in tiles(responses, window):
        moments, counts = (
            Moments.zeros(n_classes, tile.width),
            padded((n_classes * count_hits, tile.width)),
        )
        work = Workspace.like(moments)
        for task, out in zip(tasks, scores, strict=True):
            add_tile(tile, task, weights[features], moments, work, out, counts)
        responses.check_finite(features, moments.floor)
        hits.append(counts[:, : tile.width])
        flat.append(moments.floor[: tile.width] == 0)
    return Sweep(scores, np.concatenate(hits, axis=1), np.concatenate(flat))


def _sweep_on_device(
    window: slice, responses: Responses, tasks: list[Task], weights: Array, device: str
) -> Sweep:
    """Do the work of `_sweep_window` on whole tensors, in float64."""
    torch, put = torch_on(device)
    X = put(responses.window(window).values).double()
    X -= X[0].clone()
    X -= X.mean(dim=0)
    total = X.square().sum(dim=0)
    responses.check_finite(window, total.cpu().numpy())
    live = total > 0
    X, floor, used = X[:, live], RESIDUE * total[live], put(weights[window])[live]
    scores = []
    for task in tasks:
        distances = _device_distances(torch, put, X, task, floor, used)
        if distances is None:  # rare, and settled where the rule is written out
            scores += _sweep_window(window, responses, [task], weights, False).scores
            continue
        half_dof, bonus, _ = (term[task.plan.item_folds] for term in task.offsets)
        scores.append(bonus * float(used.sum()) - half_dof[:, None] * distances)
    return Sweep(scores, np.empty((0, len(live))), ~live.cpu().numpy())


def _device_distances(
    torch: Any, put: Any, X: Any, task: Task, floor: Any, weights: Any
) -> Array | None:
    """Return items x classes distances, or None if a feature nears its floor in some fold.

    Distances to the means over all trials are matrix products. Those to the means that a fold
    moves, one for each cell of a fold and a class, are then computed directly.
    """
    plan, (n_folds, n_classes) = task.plan, task.plan.counts.shape

    def add_up(values: Any, groups: Array, count: int) -> Any:
        return values.new_zeros(count, values.shape[1]).index_add_(0, put(groups), values)

    folds = np.repeat(np.arange(n_folds), np.diff(plan.removed_starts))
    cells, codes = np.unique(folds * n_classes + plan.labels[plan.removed], return_inverse=True)
    means = put((plan.labels == np.arange(n_classes)[:, None]) / task.sizes.clip(1)[:, None]) @ X
    residuals = X - means[put(plan.labels)]
    gone = residuals[put(plan.removed)]
    sums, remaining = add_up(gone, codes, len(cells)), plan.counts.ravel()[cells]
    shifts = sums * put((remaining > 0) / remaining.clip(1))[:, None]
    squares = residuals.square().sum(dim=0) - add_up(gone.square(), folds, n_folds)
    squares -= add_up(sums * shifts, cells // n_classes, n_folds)
    if bool((squares < 1e6 * floor).any()):
        return None
    items, precision = X[put(plan.blocks)].mean(dim=1), (weights / squares)[put(plan.item_folds)]
    scaled = items * precision
    distances = (scaled * items).sum(dim=1, keepdim=True) - 2 * scaled @ means.T
    distances += precision @ means.square().T
    wanted = plan.item_folds[:, None] * n_classes + np.arange(n_classes)
    item, c = np.nonzero(np.isin(wanted, cells))
    moved = shifts[put(cells.searchsorted(wanted[item, c]))]
    item, c = put(item), put(c)
    distances[item, c] = ((items[item] - means[c] + moved).square() * precision[item]).sum(dim=1)
    return distances.cpu().numpy()
