"""Similarity analysis in every neighbourhood, or at every time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from neurodecode._core.checks import check_choice
from neurodecode._core.group import Group, Participant, trials_of_each
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import RandomState
from neurodecode._maps.driver import Scorer, map_scores
from neurodecode._maps.layout import lay_out, windows_of_time
from neurodecode._maps.neighbourhoods import Neighbourhoods
from neurodecode._maps.score_map import ScoreMap, score_map
from neurodecode.rsa._compare import prepared
from neurodecode.rsa._inputs import Model, Source, as_models
from neurodecode.rsa._local_scorers import CorrelationScorer, PairwiseScorer
from neurodecode.rsa._local_similarity import LocalBrain
from neurodecode.rsa._margins import ModelRows
from neurodecode.rsa._pair_vectors import pair_vectors, square
from neurodecode.rsa._word_test import WordTest, widened
from neurodecode.rsa._words import group_categories, group_words
from neurodecode.stats._permutations import recordable_seed


def searchlight(
    trials: Group,
    model: Model | Sequence[Model],
    radius: float | None = None,
    statistic: str = "pairwise",
    *,
    time_radius: float | None = None,
    neighbourhoods: Any = None,
    metric: str = "correlation",
    across_runs: bool = True,
    categories: Any = None,
    min_participants: int | None = None,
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
        With a ``mask`` or ``info``. Participants may differ in their words, and in their masks on
        one grid or their channels; the map covers every place that anyone has.
    model
        As in `decode_pairs`. Only "pairwise" can fuse a list.
    radius : float, optional
        In mm. The default is 9 for voxels, 40 for sensors and 20 for sources.
    statistic : {"pairwise", "pearson", "spearman"}, default="pairwise"
    time_radius : float, optional
        For sensors, the seconds on each side of each time. The default pools all times.
    neighbourhoods : neurodecode.preprocessing.Neighbourhoods, or a list or dict of them, optional
        In place of the radii: patches of a surface, or regions; for all, or for each participant.
    min_participants : int, optional
        How many must have a place for it to have a score. The default is half.
    n_permutations : int, default=0
        Each permutation of the model's words serves all places and participants, and the map's
        maximum under it gives family-wise p-values.
    memory : path or joblib.Memory, optional
        Keep finished parts there, so that the same call, with the same seed, goes on from them.
    metric, across_runs, categories, random_state, n_jobs, device
        As in `decode_pairs`.

    Returns
    -------
    ScoreMap
    """
    group = trials_of_each(trials)
    hoods = lay_out(group, radius, time_radius, neighbourhoods)
    question = _Question(
        model,
        statistic,
        metric,
        across_runs,
        categories,
        min_participants,
        n_permutations,
        random_state,
    )
    return _map(group, hoods, question, Run(n_jobs, memory, device))


def decode_over_time(
    trials: Group,
    model: Model | Sequence[Model],
    statistic: str = "pairwise",
    *,
    time_radius: float = 0.0,
    metric: str = "correlation",
    across_runs: bool = True,
    categories: Any = None,
    min_participants: int | None = None,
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
        Participants share their times, but may differ in their sensors and words.
    time_radius : float, default=0
        Also use this many seconds on each side; samples, if the trials have no times.
    model, statistic, metric, across_runs, categories, min_participants
        As in `searchlight`.
    n_permutations, random_state, n_jobs, memory, device
        As in `searchlight`.

    Returns
    -------
    ScoreMap
    """
    group = trials_of_each(trials)
    hoods = windows_of_time(group, time_radius)
    question = _Question(
        model,
        statistic,
        metric,
        across_runs,
        categories,
        min_participants,
        n_permutations,
        random_state,
    )
    return _map(group, hoods, question, Run(n_jobs, memory, device))


class _Question(NamedTuple):
    """What is asked at each place."""

    model: Any
    statistic: str
    metric: str
    across_runs: bool
    categories: Any
    min_participants: int | None
    n_permutations: int
    random_state: RandomState


def _map(
    group: list[Participant], hoods: list[Neighbourhoods], asked: _Question, run: Run
) -> ScoreMap:
    check_choice(asked.statistic, "statistic", ("pairwise", "pearson", "spearman"))
    models = as_models(asked.model)
    if len(models) > 1 and asked.statistic != "pairwise":
        raise ValueError("Only statistic='pairwise' can fuse several models.")
    sources = [Source.create(p.data, p.title, True, asked.across_runs) for p in group]
    found = group_words({source.name: source.words for source in sources}, models)
    words, seed = found.words, recordable_seed(asked.random_state)
    participants = list(zip(sources, found.members, hoods, strict=True))
    with serial_blas:
        matrices = [model.matrix(words, run).values for model in models]
        schedules = [s.schedules(words[own]) for s, own, _ in participants if asked.n_permutations]
        categories = group_categories(asked.categories, sources, found)
        test = WordTest.create(
            words, list(chain(*schedules)), categories, asked.n_permutations, seed
        )
        widening = test.widening(matrices)
    brains = [LocalBrain.create(s, words[own], h, asked.metric, run) for s, own, h in participants]

    scorers: list[Scorer] = []
    if asked.statistic == "pairwise":
        rows, name, chance = ModelRows.create(matrices), "pairwise accuracy", 0.5
        for brain, own in zip(brains, found.members, strict=True):
            scorers.append(PairwiseScorer(brain, rows.of_words(own), rows, run.device))
    else:
        name, chance = asked.statistic, 0.0
        whole = square(prepared(pair_vectors(matrices[0]), name, models[0].name))
        for brain, own in zip(brains, found.members, strict=True):
            vector = prepared(pair_vectors(matrices[0][np.ix_(own, own)]), name, models[0].name)
            scorers.append(CorrelationScorer(brain, vector, whole, name, run.device))
    draws = [replace(test.permutations, kept=own) for own in found.members]
    space = hoods[0]._space
    scores = map_scores(scorers, draws, space.size, run, asked.min_participants)
    null, own_null = (widened(each, widening, chance) for each in (scores.null, scores.own_null))
    settings = hoods[0]._reach | {
        "analysis": "rsa.decode_over_time" if list(space.axes) == ["time"] else "rsa.searchlight",
        "n_words": len(words),
        "n_models": len(models),
        "metric": asked.metric,
        "across_runs": any(brain.pairs is not None for brain in brains),
        "n_pairs_filled": sum(brain.pairs.n_filled for brain in brains if brain.pairs),
        "categories": categories is not None,
    }
    settings |= test.settings(seed, widening)
    return score_map(
        scores._replace(null=null, own_null=own_null), group, space, name, chance, settings
    )
