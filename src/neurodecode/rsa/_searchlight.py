"""Similarity analysis in every neighbourhood, or at every time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from neurodecode._core.checks import check_choice
from neurodecode._core.trials import Trials
from neurodecode._engine.chunks import spans, timed_spans
from neurodecode._engine.device import check_device, torch_on
from neurodecode._engine.jit import summing_kernel
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import Array, RandomState
from neurodecode._maps.neighbourhoods import (
    Neighbourhoods,
    choose_neighbourhoods,
    space_of,
)
from neurodecode._maps.score_map import Group, ScoreMap, as_group
from neurodecode.rsa._compare import prepared
from neurodecode.rsa._inputs import (
    Model,
    Source,
    as_models,
    category_strata,
    word_categories,
    words_of,
)
from neurodecode.rsa._local_similarity import LocalBrain
from neurodecode.rsa._margins import BrainRows, ModelRows, fuse, pair_margins
from neurodecode.rsa._null import count_permuted, seconds_per_permutation
from neurodecode.rsa._pair_vectors import pair_vectors, permuted, ranked, to_unit
from neurodecode.stats._permutations import Permutations


def searchlight(
    trials: Group,
    model: Model | Sequence[Model],
    radius: float | None = None,
    statistic: str = "pairwise",
    *,
    time_radius: float | None = None,
    neighbourhoods: Neighbourhoods | None = None,
    metric: str = "correlation",
    categories: Any = None,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
    device: str | None = None,
) -> ScoreMap:
    """Compare a model with the neighbourhood of every voxel or sensor.

    A place's score is that of `decode_pairs` or `compare` on its features alone. It is NaN if some
    word's pattern there is constant, as it is in a neighbourhood of one voxel.

    Parameters
    ----------
    trials : Trials, or a list or dict of them
        With a ``mask`` or ``info``. Several participants share their features, and give a mean map.
    model
        As in `decode_pairs`. Only "pairwise" can fuse a list.
    radius : float, optional
        In mm. The default is 9 for voxels and 40 for sensors.
    statistic : {"pairwise", "pearson", "spearman"}, default="pairwise"
    time_radius : float, optional
        For sensors, the seconds on each side of each time. The default pools all times.
    neighbourhoods : neurodecode.preprocessing.Neighbourhoods, optional
        In place of the radii: patches of a surface, or the regions of an atlas.
    n_permutations : int, default=0
        Each permutation of the model's words serves all places and participants, and the map's
        maximum under it gives family-wise p-values.
    memory : path or joblib.Memory, optional
        Keep finished parts there, so that the same call, with the same seed, goes on from them.
    metric, categories, random_state, n_jobs, device
        As in `decode_pairs`.

    Returns
    -------
    ScoreMap
    """
    group = as_group(trials, same_features=True)
    hoods = choose_neighbourhoods(next(iter(group.values())), radius, time_radius, neighbourhoods)
    return _map(
        group,
        [hoods] * len(group),
        model,
        statistic=statistic,
        metric=metric,
        categories=categories,
        n_permutations=n_permutations,
        random_state=random_state,
        n_jobs=n_jobs,
        memory=memory,
        device=device,
    )


def decode_over_time(
    trials: Group,
    model: Model | Sequence[Model],
    statistic: str = "pairwise",
    *,
    time_radius: float = 0.0,
    metric: str = "correlation",
    categories: Any = None,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
    device: str | None = None,
) -> ScoreMap:
    """Compare a model with the pattern over all sensors at each time.

    Parameters
    ----------
    trials : Trials of trials x sensors x times, or a list or dict of them
        Participants share their times, but may differ in their sensors.
    time_radius : float, default=0
        Also use this many seconds on each side; samples, if the trials have no times.
    model, statistic, metric, categories, n_permutations, random_state, n_jobs, memory, device
        As in `searchlight`.

    Returns
    -------
    ScoreMap
    """
    group = as_group(trials, same_features=False)
    hoods = [Neighbourhoods.sensors(member, None, time_radius) for member in group.values()]
    return _map(
        group,
        hoods,
        model,
        statistic=statistic,
        metric=metric,
        categories=categories,
        n_permutations=n_permutations,
        random_state=random_state,
        n_jobs=n_jobs,
        memory=memory,
        device=device,
    )


def _map(
    group: dict[str, Trials],
    hoods: list[Neighbourhoods],
    model: Any,
    *,
    statistic: str,
    metric: str,
    categories: Any,
    n_permutations: int,
    random_state: RandomState,
    n_jobs: int | None,
    memory: Any,
    device: str | None,
) -> ScoreMap:
    check_choice(statistic, "statistic", ("pairwise", "pearson", "spearman"))
    device, models = check_device(device), as_models(model)
    if len(models) > 1 and statistic != "pairwise":
        raise ValueError("Only statistic='pairwise' can fuse several models.")
    sources = [Source.create(trials, name) for name, trials in group.items()]
    words, _ = words_of(*sources, *models)
    strata = category_strata(word_categories(categories, sources[0], words))
    permutations = Permutations.create(n_permutations, random_state, len(words), strata)
    with serial_blas:
        matrices = [model.matrix(words, Run(n_jobs))[0] for model in models]
    brains = [
        LocalBrain.create(s, words, h, metric, n_jobs) for s, h in zip(sources, hoods, strict=True)
    ]

    run = Run(n_jobs, memory, device)
    if statistic == "pairwise":
        scores, maxima = _pairwise(brains, ModelRows.create(matrices), permutations, device, run)
    else:
        vector = prepared(pair_vectors(matrices[0]), statistic, models[0].name)
        scores, maxima = _correlations(brains, vector, statistic, permutations, device, run)
    if np.isnan(scores.sum(axis=0)).all():
        raise ValueError("No neighbourhood has enough features that vary. Use a larger radius.")
    space = space_of(hoods[0])
    return ScoreMap(
        participant_scores=scores.reshape(len(brains), *space.shape),
        statistic="pairwise accuracy" if statistic == "pairwise" else statistic,
        chance=0.5 if statistic == "pairwise" else 0.0,
        null_distribution=maxima if permutations.count else None,
        n_features_left_out=sum(brain.n_unusable for brain in brains),
        _space=space,
    )


def _seconds_per_place(brains: list[LocalBrain]) -> float:
    brain = brains[0]
    size = len(brain.members) / (len(brain.starts) - 1)
    seconds = (3e-11 * size + 5e-9) * brain.values.shape[1] ** 2
    return len(brains) * (seconds + 5e-4 * (brain.folds is not None))


def _batches(brain: LocalBrain, places: slice) -> list[slice]:
    """Cut some places into batches whose matrices stay in cache."""
    batches = spans(places.stop - places.start, 2**16 // brain.n_words**2)
    return [slice(places.start + b.start, places.start + b.stop) for b in batches]


def _pairwise(
    brains: list[LocalBrain],
    models: ModelRows,
    permutations: Permutations,
    device: str | None,
    run: Run,
) -> tuple[Array, Array]:
    """Return participants x places accuracies, and the mean map's maximum in each permutation."""
    n, n_places = brains[0].n_words, len(brains[0].starts) - 1
    chunks = timed_spans(n_places, 4 * _seconds_per_place(brains))
    scores = np.hstack(list(run.resumable(_accuracies, chunks, brains, models)))
    points = np.zeros(permutations.count, dtype=np.int64)
    if permutations.count:
        size = min(2**21 // (len(brains) * n * n), n_places // 64)
        shared = brains, models, permutations, device
        for part in run.resumable(_most_points, spans(n_places, size), *shared):
            np.maximum(points, part, out=points)
    return scores, points / (len(brains) * n * (n - 1))


def _accuracies(places: slice, brains: list[LocalBrain], models: ModelRows) -> Array:
    def accuracy(matrix: Array) -> float:
        if np.isnan(matrix[0, 1]):
            return np.nan
        margins = fuse(pair_margins(BrainRows.create(matrix[:, None]), models))
        return 0.5 + np.sign(margins).sum() / (2 * math.perm(len(matrix), 2))

    return np.array(
        [
            [accuracy(m) for b in _batches(brain, places) for m in brain.matrices(b)]
            for brain in brains
        ]
    )


def _most_points(
    places: slice,
    brains: list[LocalBrain],
    models: ModelRows,
    permutations: Permutations,
    device: str | None,
) -> Array:
    """Return, for each permutation, the most half-points that all brains earn at one place."""
    matrices = np.stack([brain.matrices(places) for brain in brains], axis=1)
    matrices = matrices[~np.isnan(matrices[..., 0, 1]).any(axis=1)]
    n = matrices.shape[-1]
    rows = [BrainRows.create(matrix[:, None]) for matrix in matrices.reshape(-1, n, n)]
    if not rows:
        return np.zeros(permutations.count, dtype=np.int64)
    size = 2**27 // n**2
    if device is None:
        rows, models = [brain.astype(np.float32) for brain in rows], models.astype(np.float32)
        size = 64 * max(1, int(0.2 / 64 / seconds_per_permutation(n) / len(rows)))
    shared = rows, models, permutations, device
    counts = np.concatenate(
        list(Run().map(_points, spans(permutations.count, size), *shared)), axis=1
    )
    return counts.reshape(len(matrices), len(brains), -1).sum(axis=1).max(axis=0)


def _points(
    span: slice, rows: list[BrainRows], models: ModelRows, permutations: Permutations, device: Any
) -> Array:
    fused = np.ones((1, len(models.raw)), dtype=bool)
    counts = count_permuted(rows, models, fused, permutations.draw(span), device)
    return 2 * counts[:, 0, 0] + counts[:, 1, 0]


def _correlations(
    brains: list[LocalBrain],
    model: Array,
    method: str,
    permutations: Permutations,
    device: str | None,
    run: Run,
) -> tuple[Array, Array]:
    """Return participants x places correlations, and the mean map's maximum in each permutation."""
    n_places, maxima = len(brains[0].starts) - 1, []
    for span in spans(permutations.count, 2**24 // len(model)) or [slice(0, 0)]:
        shuffled = permuted(model, permutations.draw(span))
        seconds = _seconds_per_place(brains) + 2e-11 * shuffled.size
        size = min(
            max(512 * bool(len(shuffled)), timed_spans(n_places, seconds)[0].stop),
            2**22 // len(model),
        )
        chunks = spans(n_places, min(size, -(-n_places // 4)))
        shared = brains, model, method, shuffled, shuffled.astype(np.float32), device
        scores, peaks = zip(*run.resumable(_correlate, chunks, *shared), strict=True)
        maxima.append(np.max(peaks, axis=0))
    return np.hstack(scores), np.concatenate(maxima)


def _correlate(
    places: slice,
    brains: list[LocalBrain],
    model: Array,
    method: str,
    shuffled: Array,
    shuffled32: Array,
    device: str | None,
) -> tuple[Array, Array]:
    """Correlations are dot products of unit vectors, so a group's mean is that of a mean vector."""
    scores = np.empty((len(brains), places.stop - places.start))
    pooled = np.zeros((scores.shape[1] if len(shuffled) else 0, len(model)))
    for brain, out in zip(brains, scores, strict=True):
        for batch in _batches(brain, places):
            rows = slice(batch.start - places.start, batch.stop - places.start)
            vectors = pair_vectors(brain.matrices(batch))
            if method == "spearman":
                vectors[np.isnan(vectors[:, 0])] = 0.0  # NaN would get ranks; a constant stays NaN
                vectors = ranked(vectors)
            to_unit(vectors, True)
            out[rows] = np.vecdot(vectors, model)
            if len(shuffled):
                pooled[rows] += vectors
    defined = ~np.isnan(scores.sum(axis=0))
    if not len(shuffled) or not defined.any():
        return scores, np.full(len(shuffled), -np.inf)
    pooled = pooled if defined.all() else pooled[defined]
    if device is not None:
        put = torch_on(device)[1]
        return scores, (put(shuffled) @ put(pooled).T).amax(dim=1).cpu().numpy() / len(brains)
    return scores, _exact_maxima(pooled, shuffled, shuffled32, len(brains)) / len(brains)


def _exact_maxima(pooled: Array, shuffled: Array, shuffled32: Array, norm: float) -> Array:
    """Return ``(shuffled @ pooled.T).max(axis=1)``: screened in float32, settled in float64."""
    rough = shuffled32 @ pooled.astype(np.float32).T
    error = (pooled.shape[1] + 2) * norm * float(np.finfo(np.float32).eps)  # of two products
    close = rough >= rough.max(axis=1, keepdims=True) - error
    maxima = np.empty(len(shuffled))
    _largest_products(shuffled, pooled, close, maxima)
    return maxima


@summing_kernel
def _largest_products(left: Array, right: Array, wanted: Array, maxima: Array) -> None:
    for i in range(len(left)):
        maxima[i] = -np.inf
        for j in range(len(right)):
            if wanted[i, j]:
                product = 0.0
                for k in range(left.shape[1]):
                    product += left[i, k] * right[j, k]
                maxima[i] = max(maxima[i], product)
