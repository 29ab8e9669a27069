"""Counts of correct and tied pairs under permutations of the models' words.

A block of permutations lies along the last axis of every array, one to a lane. So the block's dot
products are one matrix product, and the loop over lanes vectorises. The CPU screens in float32,
and settles in float64 whatever the bounds of `odds` leave open; counts are those of float64.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from neurodecode._engine.chunks import spans, timed_spans
from neurodecode._engine.device import batch_size, torch_on
from neurodecode._engine.jit import kernel
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.rsa._margins import (
    TIE,
    BrainRows,
    ModelRows,
    constants,
    dot_products,
    exact_margin,
    odds,
)
from neurodecode.stats._permutations import Permutations

_SURE = 1 + 1e-6  # odds above this belong to a margin above TIE
_CAP = 1e12  # a lower bound may be lowered, and then no product over models overflows


def seconds_per_permutation(n_words: int) -> float:
    """Guess the cost of one brain and one model, to size chunks by."""
    return 2e-11 * n_words**3 + 1e-9 * n_words**2


def _lanes(n_words: int) -> int:
    return int(np.clip(2**23 // n_words**2, 1, 64))


def null_counts(
    brain: BrainRows,
    models: ModelRows,
    combinations: Array,
    permutations: Permutations,
    run: Run,
) -> Array:
    """Return 2 x combinations x permutations: the pairs that are correct, and those that tie.

    `combinations` has a row of booleans for each set of models to be fused.
    """
    n, device = len(brain.raw), run.device
    if device is None:
        brain, models = brain.astype(np.float32), models.astype(np.float32)
        cost = seconds_per_permutation(n) * len(models.raw)
        chunks = timed_spans(permutations.count, cost, _lanes(n))
    else:
        chunks = spans(permutations.count, max(1, 2**27 // n**2))
    shared = brain, models, combinations, permutations, device
    counts = run.resumable(_null_chunk, chunks, *shared, title="Permutations")
    return np.concatenate(list(counts), axis=-1)


def _null_chunk(
    span: slice,
    brain: BrainRows,
    models: ModelRows,
    combinations: Array,
    permutations: Permutations,
    device: str | None,
) -> Array:
    return count_permuted([brain], models, combinations, permutations.draw(span), device)[0]


def count_permuted(
    brains: Sequence[BrainRows],
    models: ModelRows,
    combinations: Array,
    orders: Array,
    device: str | None = None,
) -> Array:
    """Return brains x 2 x combinations x orders counts; the rows are float64 for a device."""
    orders = orders.astype(np.uint32)
    counts = np.empty((len(brains), 2, len(combinations), len(orders)), dtype=np.int32)
    blocks = _cpu_blocks if device is None else _device_blocks
    for brain, span, block in blocks(brains, models, combinations, orders, device):
        counts[brain, ..., span] = block
    return counts


def _cpu_blocks(
    brains: Sequence[BrainRows], models: ModelRows, combinations: Array, orders: Array, _: Any
) -> Iterator[tuple[int, slice, Array]]:
    n_models, n = models.unit.shape[:2]
    lanes, numbers = min(_lanes(n), len(orders)), constants(n, np.float32)
    columns, cross = np.empty((2, n_models, n, n, lanes), dtype=np.float32)
    own = np.empty((n_models, *brains[0].unit.shape[:2], lanes), dtype=np.float32)
    # Both sides of each model, then of each partial product; sides apart, or no loop vectorises.
    bounds = np.empty((2, 2 * n_models, lanes), dtype=np.float32)
    for start in range(0, len(orders), lanes):
        start = min(start, len(orders) - lanes)  # the last block overlaps the one before
        span = slice(start, start + lanes)
        _permute(models.unit, np.ascontiguousarray(orders[span].T), columns)
        for index, brain in enumerate(brains):
            for model in range(n_models):
                dot_products(np, brain.unit, columns[model], own[model], cross[model])
            counts = np.zeros((2, len(combinations), lanes), dtype=np.int32)
            exact = brain.raw, brain.floor, models.raw, models.floors, models.twins, orders[span]
            _count(own, cross, columns, brain.terms, numbers, combinations, exact, bounds, counts)
            yield index, span, counts


@kernel
def _permute(unit: Array, orders: Array, columns: Array) -> None:
    """Set ``columns[model, k, j, lane]`` to entry k of row j of the permuted model."""
    n, lanes = orders.shape
    for model in range(len(unit)):
        for k in range(n):
            for j in range(n):
                for lane in range(lanes):
                    columns[model, k, j, lane] = unit[model, orders[j, lane], orders[k, lane]]


@kernel
def _count(
    own: Array,
    cross: Array,
    columns: Array,
    terms: Array,
    numbers: tuple[Any, ...],
    combinations: Array,
    exact: tuple[Any, ...],
    bounds: Array,
    counts: Array,
) -> None:
    """Count a block's correct and tied pairs. Fused models' odds multiply, as margins add."""
    n_models, n, _, lanes = columns.shape
    step, sure, cap = int(own.shape[2] > 1), np.float32(_SURE), np.float32(_CAP)
    for i in range(n):
        for j in range(i + 1, n):
            scale_i, leak_i = terms[i, j, 0], terms[i, j, 1]
            scale_j, leak_j = terms[j, i, 0], terms[j, i, 1]
            for m in range(n_models):
                for p in range(lanes):
                    bounds[0, m, p], bounds[1, m, p] = odds(
                        (
                            own[m, i, j * step, p],
                            cross[m, i, j, p],
                            columns[m, j, i, p],
                            scale_i,
                            leak_i,
                        ),
                        (
                            own[m, j, i * step, p],
                            cross[m, j, i, p],
                            columns[m, i, j, p],
                            scale_j,
                            leak_j,
                        ),
                        numbers,
                        np.sqrt,
                    )
            for c in range(len(combinations)):
                fused = -1
                for m in range(n_models):
                    if combinations[c, m] and fused < 0:
                        fused = m
                    elif combinations[c, m]:
                        for p in range(lanes):
                            right, wrong = bounds[0, fused, p], bounds[1, fused, p]
                            right, wrong = (
                                cap if right > cap else right,
                                cap if wrong > cap else wrong,
                            )
                            bounds[0, n_models + m, p] = right * bounds[0, m, p]
                            bounds[1, n_models + m, p] = wrong * bounds[1, m, p]
                        fused = n_models + m
                all_sure = True
                for p in range(lanes):
                    won, lost = bounds[0, fused, p] > sure, bounds[1, fused, p] > sure
                    counts[0, c, p] += np.int32(won)
                    all_sure &= won | lost
                if not all_sure:
                    _settle(
                        exact, combinations[c], bounds[:, fused], i, j, counts[0, c], counts[1, c]
                    )


@kernel
def _settle(
    exact: tuple[Any, ...], members: Array, bounds: Array, i: int, j: int, wins: Array, ties: Array
) -> None:
    """Count pair (i, j) from the definition, in the lanes whose bounds leave it open."""
    raw, floor, models, floors, twins, orders = exact
    for lane in range(len(orders)):
        if bounds[0, lane] > np.float32(_SURE) or bounds[1, lane] > np.float32(_SURE):
            continue
        margin = 0.0
        for m in range(len(members)):
            if members[m] and twins[m, orders[lane, i]] != twins[m, orders[lane, j]]:
                margin += exact_margin(raw, floor, models[m], floors[m], orders[lane], i, j)
        wins[lane] += margin > TIE
        ties[lane] += abs(margin) <= TIE


def _device_blocks(
    brains: Sequence[BrainRows], models: ModelRows, combinations: Array, orders: Array, device: Any
) -> Iterator[tuple[int, slice, Array]]:
    """Do the work of `_cpu_blocks` on whole tensors, in float64."""
    torch, put = torch_on(device)
    n_models, n = models.unit.shape[:2]
    unit, twins, numbers = put(models.unit), put(models.twins), constants(n, np.float64)
    numbers = tuple(map(float, numbers))
    i, j = (put(words) for words in np.triu_indices(n, 1))
    for span in spans(len(orders), batch_size(device, 8 * n * n * (16 + 3 * n_models))):
        order = put(orders[span].T.astype(np.int64))
        columns = [model[order[None], order[:, None]] for model in unit]
        tied = torch.stack([model[order[i]] == model[order[j]] for model in twins])
        cross = torch.empty(columns[0].shape, dtype=torch.float64, device=device)
        for index, brain in enumerate(brains):
            rows, terms = put(brain.unit), put(brain.terms)[..., None]
            own, step = torch.empty_like(cross[:, : rows.shape[1]]), int(rows.shape[1] > 1)
            bounds = []
            for model in columns:
                dot_products(torch, rows, model, own, cross)
                word_i, word_j = (
                    (own[a, b * step], cross[a, b], model[b, a], terms[a, b, 0], terms[a, b, 1])
                    for a, b in ((i, j), (j, i))
                )
                bounds.append(torch.stack(odds(word_i, word_j, numbers, torch.sqrt)))
            counts = np.zeros((2, len(combinations), order.shape[1]), dtype=np.int32)
            exact = brain.raw, brain.floor, models.raw, models.floors, models.twins, orders[span]
            for c, members in enumerate(combinations):
                first, *rest = np.flatnonzero(members)
                fused = bounds[first]
                for m in rest:
                    fused = fused.clamp(max=_CAP) * bounds[m]
                sure, ties = fused > _SURE, tied[put(members)].all(dim=0)
                counts[:, c] = torch.stack([sure[0].sum(dim=0), ties.sum(dim=0)]).cpu().numpy()
                closed = sure[0] | sure[1] | ties
                open_ = torch.nonzero(~closed.all(dim=1))[:, 0]
                for a, b, skip in zip(
                    *(x[open_].cpu().numpy() for x in (i, j, closed)), strict=True
                ):
                    marks = np.tile(skip * np.float32(2), (2, 1))
                    _settle(exact, members, marks, a, b, counts[0, c], counts[1, c])
            yield index, span, counts
