"""Every participant, subset of words and combination of models, in one call."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurodecode._core.checks import check_choice, warn
from neurodecode._core.group import participants_of
from neurodecode._core.labels import as_labels, factorize, folded, match, quote
from neurodecode._core.similarity import check_word_count
from neurodecode._engine.memory import check_memory
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import Array, RandomState
from neurodecode.preprocessing._stability import RunDesign, stabilities
from neurodecode.rsa._decode_pairs import TIE_RULES
from neurodecode.rsa._inputs import (
    MIN_WORDS,
    Brain,
    Model,
    Source,
    category_strata,
    shared_words,
    word_categories,
)
from neurodecode.rsa._margins import BrainRows, ModelRows, half_points, pair_margins
from neurodecode.rsa._metrics import GroupMean
from neurodecode.rsa._null import null_counts
from neurodecode.rsa._selected_rows import brain_rows
from neurodecode.rsa._study import ALL, GROUP, Outcome, Study, Subset, models_in
from neurodecode.stats._permutations import Permutations, recordable_seed

MAX_COMBINED_MODELS = 8


class _Settings(NamedTuple):
    """What every participant is decoded with."""

    subsets: list[Subset]
    permutations: list[Permutations]
    combinations: Array
    n_voxels: int | None
    selection: str
    metric: str
    ties: str
    device: str | None


def decode_study(
    participants: Mapping[Any, Brain | Callable[[], Brain]],
    models: Mapping[str, Model],
    *,
    subsets: Mapping[str, Any] | None = None,
    combinations: Sequence[str | Sequence[str]] | None = None,
    n_voxels: int | None = None,
    selection: str = "pair",
    metric: str = "correlation",
    categories: Any = None,
    ties: str = "half",
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
    device: str | None = None,
) -> Study:
    """Run `decode_pairs` for every participant and their group, model combination and subset.

    Words that any participant or model lacks leave the whole study, with a warning. A subset is
    analysed wholly within itself, voxel selection included. The group averages the participants'
    similarities, each under its own selection. One set of permutations serves every cell.

    Parameters
    ----------
    participants : dict of name to brain
        They may differ in their voxels. In place of a brain, a function without arguments that
        loads it keeps one participant in memory for each worker; it is called twice.
    models : dict of name to model
    subsets : dict of name to words, optional
        Analysed beside "all".
    combinations : list of str, optional
        Such as ``["Img", "Img&TXen"]``. The default is every combination of up to 8 models.
    categories : mapping of word to category, optional
        Permute only within categories.
    memory : path or joblib.Memory, optional
        Keep finished parts there, so that the same call, with the same seed, goes on from them.
    n_voxels, selection, metric, ties, n_permutations, random_state, n_jobs, device
        As in `decode_pairs`.

    Returns
    -------
    Study
    """
    check_choice(ties, "ties", TIE_RULES)
    run = Run(n_jobs, memory, device)
    _check_names(participants, "participants", GROUP)
    _check_names(models, "models")
    names, fused = _combinations(list(models), combinations)
    sources = [Source.create(model, f"model {name}") for name, model in models.items()]
    brains = [(p.title, p.data) for p in participants_of(participants)]
    vocabularies = {name: _load(name, brain).words for name, brain in brains}
    vocabularies |= {source.name: source.words for source in sources}
    check_word_count(min(map(len, vocabularies.values())))
    words, left_out = shared_words(vocabularies)
    chosen, unknown = _subsets(subsets, words, left_out)
    by_word = None if categories is None else word_categories(categories, _load(*brains[0]), words)
    random_state = recordable_seed(random_state)
    shared = Permutations.create(n_permutations, random_state, len(words))
    n_cells = (len(brains) + 1) * len(chosen) * len(names)
    check_memory(
        16 * n_cells * shared.count, f"The nulls of {n_cells:,} cells", "Use fewer permutations."
    )

    parts, permutations = [], []
    for name, members in chosen.items():
        within = None if by_word is None else by_word[members]
        with serial_blas:
            matrices = [source.matrix(words[members], run)[0] for source in sources]
        parts.append(Subset(name, words[members], within, ModelRows.create(matrices)))
        strata = category_strata(within)
        permutations.append(Permutations(shared.count, shared.seed, len(words), members, strata))
    settings = _Settings(parts, permutations, fused, n_voxels, selection, metric, ties, run.device)

    outcomes, maps, groups = [], [], [GroupMean() for _ in parts]
    for own_metric, results, stable in Run(n_jobs, device=device).resumable(
        _participant, brains, settings, memory, title="Participants"
    ):
        outcomes.append([outcome for outcome, _ in results])
        maps.append(stable)
        for group, (_, rows) in zip(groups, results, strict=True):
            group.add(rows, own_metric)
    with serial_blas:
        outcomes.append([_decode(g.result(), 0, k, settings, run) for k, g in enumerate(groups)])
    described = {
        "n_voxels": n_voxels,
        "selection": selection,
        "metric": groups[0].metrics[0],
        "ties": ties,
        "categories": categories is not None,
        "n_permutations": shared.count,
        "random_state": random_state,
    }
    left_out = np.append(left_out, np.array(unknown, dtype=np.object_))
    return Study(
        list(participants), names, left_out, described, list(models), parts, outcomes, maps
    )


def _load(name: str, brain: Any) -> Source:
    return Source.create(brain() if callable(brain) else brain, name, is_brain=True)


def _participant(
    brain: tuple[str, Any], settings: _Settings, memory: Any
) -> tuple[str, list[tuple[Outcome, Array]], tuple[Array, Any] | None]:
    """Load a participant, and decode it; what is stored is keyed by its data, not its loader."""
    source = _load(*brain)
    results = [
        next(Run(memory=memory).resumable(_subset, [index], source, settings))
        for index in range(len(settings.subsets))
    ]
    stable = None
    if (
        settings.n_voxels is not None
        and (mask := getattr(source.content, "mask", None)) is not None
    ):
        responses, codes, runs = source.trials_of(settings.subsets[0].words, "n_voxels")
        stable = (
            stabilities(responses, RunDesign.create(codes, runs), Run()).astype(np.float32),
            mask,
        )
    return source.metric(settings.metric), results, stable


def _subset(index: int, source: Source, settings: _Settings) -> tuple[Outcome, Array]:
    options = settings.metric, settings.n_voxels, settings.selection
    rows, n_unusable = brain_rows(source, settings.subsets[index].words, *options, Run())
    return _decode(rows, n_unusable, index, settings, Run(device=settings.device)), rows


def _decode(rows: Array, n_unusable: int, index: int, settings: _Settings, run: Run) -> Outcome:
    brain, models = BrainRows.create(rows), settings.subsets[index].models
    points = np.empty((len(settings.combinations), 0), dtype=np.int32)
    if (permutations := settings.permutations[index]).count:
        wins, ties = null_counts(brain, models, settings.combinations, permutations, run)
        points = half_points(wins, ties, settings.ties)
    similarity = rows.sum(axis=1) / max(1, rows.shape[1] - 1)
    return Outcome(pair_margins(brain, models), points, similarity, n_unusable)


def _check_names(named: Any, what: str, reserved: str | None = None) -> None:
    if not isinstance(named, Mapping) or not named:
        raise TypeError(f"{what} must be a dict with a name for each, and not empty.")
    if reserved is not None and reserved in named:
        raise ValueError(f"{reserved!r} is added to the {what} by itself; rename that one.")


def _combinations(models: list[str], wanted: Any) -> tuple[list[str], Array]:
    """Return the name of each combination, and which models it fuses."""
    if bad := [name for name in models if not isinstance(name, str) or "&" in name]:
        raise ValueError(f"Models need names of text without '&', which joins them: {quote(bad)}.")
    if wanted is None:
        if len(models) > MAX_COMBINED_MODELS:
            raise ValueError(
                f"{len(models)} models have {2 ** len(models) - 1:,} combinations, and the limit "
                f"is {MAX_COMBINED_MODELS} models. Name those that you want with combinations=."
            )
        sizes = range(1, len(models) + 1)
        wanted = itertools.chain(*(itertools.combinations(models, size) for size in sizes))
    rows = [models_in(name, models) for name in ([wanted] if isinstance(wanted, str) else wanted)]
    fused = {"&".join(itertools.compress(models, row)): row for row in rows}
    if not fused:
        raise ValueError("combinations is empty.")
    return list(fused), np.array(list(fused.values()))


def _subsets(subsets: Any, words: Array, left_out: Array) -> tuple[dict[str, Array], list[Any]]:
    """Return each subset's positions among the words, and its words that nobody has."""
    chosen: dict[str, Array] = {ALL: np.arange(len(words))}
    unknown: list[Any] = []
    if subsets is None or (isinstance(subsets, Mapping) and not subsets):
        return chosen, unknown
    _check_names(subsets, "subsets", ALL)
    announced = set(map(folded, left_out))
    for name, given in subsets.items():
        if isinstance(given, pd.Series) and given.dtype == bool:
            given = given.index[given]
        listed = factorize(as_labels(given, f"Subset {name!r}"))[0]
        positions = match(listed, words, "the study")
        chosen[name] = np.sort(positions[positions >= 0])
        if len(chosen[name]) < MIN_WORDS:
            raise ValueError(
                f"Subset {name!r} has {len(chosen[name])} of the study's words, but at least "
                f"{MIN_WORDS} are needed. It lists {quote(listed)}."
            )
        unknown += [
            word for word in listed[positions < 0].tolist() if folded(word) not in announced
        ]
        announced.update(map(folded, unknown))
    if unknown:
        warn(f"Left out of the subsets, as no participant or model has them: {quote(unknown, 30)}.")
    return chosen, unknown
