"""Every participant, subset of words and combination of models, in one call."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurodecode._core.checks import check_choice, check_count, warn
from neurodecode._core.group import Participant, naming, participants_of
from neurodecode._core.labels import as_labels, factorize, folded, match, quote
from neurodecode._core.schedule import Schedule
from neurodecode._core.trials import Trials
from neurodecode._engine.memory import check_memory
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import Array, RandomState
from neurodecode.preprocessing._stability import RunDesign, stabilities
from neurodecode.rsa._decode_pairs import TIE_RULES
from neurodecode.rsa._group_mean import GroupMean
from neurodecode.rsa._inputs import MIN_WORDS, Brain, Matrix, Model, Source
from neurodecode.rsa._margins import BrainRows, ModelRows, half_points, pair_margins
from neurodecode.rsa._null import null_counts
from neurodecode.rsa._selected_rows import brain_rows
from neurodecode.rsa._study import ALL, GROUP, Outcome, Study, Subset, models_in
from neurodecode.rsa._study_regions import features_by_region, regions_of_each, within_region
from neurodecode.rsa._word_test import WordTest
from neurodecode.rsa._words import group_categories, group_words
from neurodecode.stats._permutations import MAX_PERMUTATIONS, Permutations, recordable_seed

MAX_COMBINED_MODELS = 8


class _Settings(NamedTuple):
    """What every participant is decoded with."""

    subsets: list[Subset]
    models: list[ModelRows]  # of each subset
    permutations: list[Permutations]  # of each subset
    combinations: Array
    n_voxels: int | None
    selection: str
    metric: str
    across_runs: bool
    ties: str
    device: str | None


class _Member(NamedTuple):
    """A participant who is yet to be loaded."""

    participant: Participant
    regions: Any  # None for the whole brain
    words: list[Array]  # the positions of theirs in each subset
    decorrelate: bool


class _Decoded(NamedTuple):
    """One participant: for each region and subset that they have, the outcome and `brain_rows`."""

    cells: dict[tuple[Any, int], tuple[Outcome, Array]]
    regions: list[Any]
    metric: str
    is_across_runs: bool | None
    stability: tuple[Array, Any] | None


def decode_study(
    participants: Mapping[Any, Brain | Callable[[], Brain]],
    models: Mapping[str, Model],
    *,
    subsets: Mapping[str, Any] | None = None,
    regions: Any = None,
    combinations: Sequence[str | Sequence[str]] | None = None,
    n_voxels: int | None = None,
    selection: str = "pair",
    metric: str = "correlation",
    across_runs: bool = True,
    categories: Any = None,
    ties: str = "half",
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
    device: str | None = None,
) -> Study:
    """Run `decode_pairs` for every participant and their group, model combination and subset.

    Each participant is decoded on the words that they have; those that a model lacks leave the
    study, with a warning. A subset or a region is analysed wholly within itself, voxel selection
    included. The group averages the participants' similarities, each under its own selection. One
    set of permutations serves every cell.

    Parameters
    ----------
    participants : dict of name to brain
        They may differ in their voxels. In place of a brain, a function without arguments that
        loads it keeps one participant in memory for each worker; it is called twice.
    models : dict of name to model
    subsets : dict of name to words, optional
        Analysed beside "all".
    regions : dict of name to mask, atlas or Neighbourhoods, optional
        Analysed in place of the whole brain. Where participants have their own, give a dict with
        those of each participant, or a dict of each region's masks by participant. A region that
        someone lacks is NaN for them.
    combinations : list of str, optional
        Such as ``["Img", "Img&TXen"]``. The default is every combination of up to 8 models.
    categories : mapping of word to category, optional
        Permute only within categories.
    memory : path or joblib.Memory, optional
        Keep finished parts there, so that the same call, with the same seed, goes on from them.
    n_voxels, selection, metric, across_runs, ties, n_permutations, random_state, n_jobs, device
        As in `decode_pairs`.

    Returns
    -------
    Study
    """
    check_choice(ties, "ties", TIE_RULES)
    run = Run(n_jobs, memory, device)
    _check_names(participants, "participants", GROUP)
    _check_names(models, "models")
    models = {str(name): model for name, model in models.items()}  # such as a network's layers
    names, fused = _combinations(list(models), combinations)
    sources = [Source.create(model, f"model {name}") for name, model in models.items()]
    group, seed = participants_of(participants), recordable_seed(random_state)
    count = check_count(n_permutations, "n_permutations", 0, MAX_PERMUTATIONS)
    own_regions = [None] * len(group) if regions is None else regions_of_each(regions, group)
    vocabularies, schedules = {}, []
    for participant in group:
        source = _load(participant, across_runs)
        vocabularies[participant.title] = source.words
        known = source.words[np.all([model.positions(source.words) >= 0 for model in sources], 0)]
        schedules.append(
            source.schedules(known) if (count or n_voxels) and len(known) >= MIN_WORDS else []
        )
    found = group_words(vocabularies, sources)
    chosen, unknown = _subsets(subsets, found.words, found.left_out)
    by_word = group_categories(categories, (_load(p, across_runs) for p in group), found)
    n_cells = (len(group) + 1) * len(chosen) * len(names)
    check_memory(16 * n_cells * count, f"The nulls of {n_cells:,} cells", "Use fewer permutations.")

    parts, permutations, widenings = [], [], []
    together = np.zeros(len(group) + 1, dtype=bool)  # for each, then for all of them
    with serial_blas:
        for name, positions in chosen.items():
            words = found.words[positions]
            matrices = np.array([model.matrix(words, run).values for model in sources])
            within = None if by_word is None else by_word[positions]
            test = WordTest.create(words, list(chain(*schedules)), within, count, seed)
            parts.append(Subset(name, words, within, matrices, test.n_sets))
            permutations.append(
                replace(test.permutations, n_items=len(found.words), members=positions)
            )
            tests = [*_of_each(test, schedules), test]
            factors = np.array([[each.widening([model]) for model in matrices] for each in tests])
            widenings.append(np.maximum(factors, factors[-1]))  # the group's holds for its members
            if n_voxels is not None:
                together |= [each.shown_together(matrices) for each in tests]
    together |= together[-1]
    widening = np.stack(widenings, axis=1)
    rows = [ModelRows.create(part.models) for part in parts]
    options = n_voxels, selection, metric, across_runs, ties, run.device
    settings = _Settings(parts, rows, permutations, fused, *options)
    members = []
    for k, own in enumerate(found.members):
        of_subsets = [np.flatnonzero(np.isin(positions, own)) for positions in chosen.values()]
        members.append(_Member(group[k], own_regions[k], of_subsets, together[k]))
    outcomes, decoded = _decode_all(members, settings, run)
    described = {
        "analysis": "decode_study",
        "n_voxels": n_voxels,
        "selection": selection,
        "metric": decoded[0].metric,
        "across_runs": any(each.is_across_runs for each in decoded) or decoded[0].is_across_runs,
        "decorrelated": bool(together.any()),
        "ties": ties,
        "categories": categories is not None,
        "n_permutations": count,
        "n_sets_of_words": parts[0].n_sets,
        "null_widening": float(widening.max()),
        "random_state": seed,
    }
    return Study(
        participants=list(participants),
        models=names,
        regions=None
        if regions is None
        else list(dict.fromkeys(chain(*(d.regions for d in decoded)))),
        words_left_out=np.append(found.left_out, np.array(unknown, dtype=np.object_)),
        _singles=list(models),
        _subsets=parts,
        _outcomes=outcomes,
        _widenings=widening,
        _stabilities=[each.stability for each in decoded],
        settings=described,
    )


def _load(participant: Participant, across_runs: bool) -> Source:
    _, title, brain = participant
    return Source.create(brain() if callable(brain) else brain, title, True, across_runs)


def _of_each(test: WordTest, schedules: list[list[Schedule]]) -> list[WordTest]:
    """Split the test of a group, given the schedules of each member."""
    timings = iter(test.timings)
    return [test._replace(timings=list(itertools.islice(timings, len(own)))) for own in schedules]


def _decode_all(
    members: list[_Member], settings: _Settings, run: Run
) -> tuple[list[dict[tuple[Any, int], Outcome]], list[_Decoded]]:
    """Return everyone's outcomes and then the group's, and all else that was found of each."""
    outcomes, decoded = [], []
    means: dict[tuple[Any, int], GroupMean] = {}
    loading = Run(run.n_jobs, device=run.device)  # what is stored is keyed by data, not by loaders
    for found in loading.resumable(
        _participant, members, settings, run.memory, title="Participants"
    ):
        for (region, subset), (outcome, rows) in found.cells.items():
            mean = means.setdefault(
                (region, subset), GroupMean(len(settings.subsets[subset].words))
            )
            mean.add(rows, found.metric, outcome.words)
        outcomes.append({key: outcome for key, (outcome, _) in found.cells.items()})
        decoded.append(found._replace(cells={}))
    with serial_blas:
        group = {
            key: _decode(Matrix(mean.rows(), 0, 0), key[1], mean.members, settings, run)
            for key, mean in means.items()
        }
    return [*outcomes, group], decoded


def _participant(member: _Member, settings: _Settings, memory: Any) -> _Decoded:
    """Load a participant, and decode each region and subset of which they have enough."""
    source, cells = _load(member.participant, settings.across_runs), {}
    if member.decorrelate:
        source = source.decorrelated(settings.subsets[0].words[member.words[0]])
    regions = {None: None}
    if member.regions is not None:
        with naming(member.participant, ()):
            regions = features_by_region(source.content, member.regions)
    for region, columns in regions.items():
        part = source
        if columns is not None and isinstance(source.content, Trials):
            if (trials := within_region(source.content, columns)) is None:
                continue
            part = replace(source, name=f"region {region!r} of {source.name}", content=trials)
        for subset, words in enumerate(member.words):
            if len(words) >= MIN_WORDS:
                (cells[region, subset],) = Run(memory=memory).resumable(
                    _cell, [(subset, words)], part, settings
                )
    stable = None
    if (
        settings.n_voxels is not None
        and (mask := getattr(source.content, "mask", None)) is not None
    ):
        responses, codes, runs = source.trials_of(
            settings.subsets[0].words[member.words[0]], "n_voxels"
        )
        stable = (
            stabilities(responses, RunDesign.create(codes, runs), Run()).astype(np.float32),
            mask,
        )
    return _Decoded(
        cells, list(regions), source.metric(settings.metric), source.is_across_runs, stable
    )


def _cell(chunk: tuple[int, Array], source: Source, settings: _Settings) -> tuple[Outcome, Array]:
    subset, words = chunk
    options = settings.metric, settings.n_voxels, settings.selection
    rows = brain_rows(source, settings.subsets[subset].words[words], *options, Run())
    return _decode(rows, subset, words, settings, Run(device=settings.device)), rows.values


def _decode(rows: Matrix, subset: int, words: Array, settings: _Settings, run: Run) -> Outcome:
    brain, models = BrainRows.create(rows.values), settings.models[subset]
    points = np.empty((len(settings.combinations), 0), dtype=np.int32)
    if (permutations := replace(settings.permutations[subset], kept=words)).count:
        wins, ties = null_counts(brain, models, settings.combinations, permutations, run)
        points = half_points(wins, ties, settings.ties)
    similarity = rows.values.sum(axis=1) / max(1, rows.values.shape[1] - 1)
    margins = pair_margins(brain, models.of_words(words))
    return Outcome(words, margins, points, similarity, rows.n_unusable, rows.n_filled)


def _check_names(named: Any, what: str, reserved: str | None = None) -> None:
    if not isinstance(named, Mapping) or not named:
        raise TypeError(f"{what} must be a dict with a name for each, and not empty.")
    if reserved is not None and reserved in named:
        raise ValueError(f"{reserved!r} is added to the {what} by itself; rename that one.")


def _combinations(models: list[str], wanted: Any) -> tuple[list[str], Array]:
    """Return the name of each combination, and which models it fuses."""
    if bad := [name for name in models if "&" in name]:
        raise ValueError(f"Models need names without '&', which joins them: {quote(bad)}.")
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
