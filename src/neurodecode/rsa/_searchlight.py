"""Similarity analysis in every neighbourhood, or at every time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from neurodecode._core.checks import check_choice
from neurodecode._core.group import Group, Participant, trials_of_each
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import RandomState
from neurodecode._maps.driver import Scorer, map_scores
from neurodecode._maps.neighbourhoods import (
    Neighbourhoods,
    choose_neighbourhoods,
    space_of,
)
from neurodecode._maps.score_map import ScoreMap, check_alike
from neurodecode.rsa._compare import prepared
from neurodecode.rsa._inputs import (
    Model,
    Source,
    as_models,
    category_strata,
    word_categories,
    words_of,
)
from neurodecode.rsa._local_scorers import CorrelationScorer, PairwiseScorer
from neurodecode.rsa._local_similarity import LocalBrain
from neurodecode.rsa._margins import ModelRows
from neurodecode.rsa._pair_vectors import pair_vectors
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
    group = trials_of_each(trials)
    check_alike(group, same_features=True)
    hoods = choose_neighbourhoods(group[0].data, radius, time_radius, neighbourhoods)
    question = _Question(model, statistic, metric, categories, n_permutations, random_state)
    return _map(group, [hoods] * len(group), question, Run(n_jobs, memory, device))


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
    group = trials_of_each(trials)
    check_alike(group, same_features=False)
    hoods = [Neighbourhoods.sensors(p.data, None, time_radius) for p in group]
    question = _Question(model, statistic, metric, categories, n_permutations, random_state)
    return _map(group, hoods, question, Run(n_jobs, memory, device))


class _Question(NamedTuple):
    """What is asked at each place."""

    model: Any
    statistic: str
    metric: str
    categories: Any
    n_permutations: int
    random_state: RandomState


def _map(
    group: list[Participant], hoods: list[Neighbourhoods], asked: _Question, run: Run
) -> ScoreMap:
    check_choice(asked.statistic, "statistic", ("pairwise", "pearson", "spearman"))
    models = as_models(asked.model)
    if len(models) > 1 and asked.statistic != "pairwise":
        raise ValueError("Only statistic='pairwise' can fuse several models.")
    sources = [Source.create(p.data, p.title) for p in group]
    words, _ = words_of(*sources, *models)
    strata = category_strata(word_categories(asked.categories, sources[0], words))
    permutations = Permutations.create(asked.n_permutations, asked.random_state, len(words), strata)
    with serial_blas:
        matrices = [model.matrix(words, run)[0] for model in models]
    brains = [
        LocalBrain.create(s, words, h, asked.metric, run)
        for s, h in zip(sources, hoods, strict=True)
    ]
    scorers: list[Scorer]
    if asked.statistic == "pairwise":
        rows, name, chance = ModelRows.create(matrices), "pairwise accuracy", 0.5
        scorers = [PairwiseScorer(brain, rows, run.device) for brain in brains]
    else:
        name, chance = asked.statistic, 0.0
        vector = prepared(pair_vectors(matrices[0]), name, models[0].name)
        scorers = [CorrelationScorer(brain, vector, name, run.device) for brain in brains]
    space = space_of(hoods[0])
    return ScoreMap.create(
        map_scores(scorers, [permutations] * len(group), space.size, run), space, name, chance
    )
