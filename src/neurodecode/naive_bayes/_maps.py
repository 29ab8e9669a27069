"""Naive Bayes in every neighbourhood, and at every time."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neurodecode._core.labels import folded, quote
from neurodecode._core.responses import Responses
from neurodecode._core.trials import Trials
from neurodecode._engine.chunks import spans
from neurodecode._engine.device import check_device
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array, RandomState
from neurodecode._maps.neighbourhoods import (
    Neighbourhoods,
    choose_neighbourhoods,
    members_of,
    space_of,
    time_axis,
)
from neurodecode._maps.score_map import Group, ScoreMap, as_group
from neurodecode._maps.space import Space
from neurodecode.decoding._folds import Design, Plan
from neurodecode.naive_bayes._local import Fitted, across_times, at_each_time, in_neighbourhoods
from neurodecode.naive_bayes._pooled import PooledGaussianNB, rule_of
from neurodecode.naive_bayes._rule import Rule
from neurodecode.stats._exchange import pooled, shared_permutations
from neurodecode.stats._permutations import Permutations, recordable_seed

MAX_GENERALIZED_TIMES = 5_000


def searchlight(
    trials: Group,
    radius: float | None = None,
    *,
    time_radius: float | None = None,
    neighbourhoods: Neighbourhoods | None = None,
    estimator: PooledGaussianNB | None = None,
    label: Any = None,
    cv: Any = None,
    groups: Any = None,
    average: int = 1,
    same: Any = None,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
) -> ScoreMap:
    """Classify trials from the neighbourhood of every voxel or sensor.

    A place's score is the balanced accuracy of `decode_trials` on its features alone, or NaN if
    they are all flat. Each permutation serves all places, and the map's maximum under it gives
    family-wise p-values.

    Parameters
    ----------
    trials, radius, time_radius, neighbourhoods, memory
        As in `neurodecode.rsa.searchlight`.
    estimator : PooledGaussianNB, optional
    label, cv, groups, average, same, n_permutations, random_state, n_jobs
        As in `decode_trials`.

    Returns
    -------
    ScoreMap
    """
    group = as_group(trials, same_features=True)
    hoods = choose_neighbourhoods(next(iter(group.values())), radius, time_radius, neighbourhoods)
    folds = {"label": label, "cv": cv, "groups": groups, "average": average, "same": same}
    members = _participants(group, estimator, folds, n_permutations, random_state)
    return _map(members, _Layout(space_of(hoods), hoods), n_jobs, memory)


def decode_over_time(
    trials: Group,
    *,
    generalize: bool = False,
    estimator: PooledGaussianNB | None = None,
    label: Any = None,
    cv: Any = None,
    groups: Any = None,
    average: int = 1,
    same: Any = None,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
    device: str | None = None,
) -> ScoreMap:
    """Classify trials from all sensors at each time, by balanced accuracy.

    Parameters
    ----------
    trials : Trials of trials x sensors x times, or a list or dict of them
        Participants share their times, but may differ in their sensors.
    generalize : bool, default=False
        Test each time's classifier at every time; scores are then training time x test time.
    device : str, optional
        A torch device for `generalize`, such as "cuda". The counts are the same.
    estimator, label, cv, groups, average, same, n_permutations, random_state, n_jobs, memory
        As in `searchlight`.

    Returns
    -------
    ScoreMap
    """
    group, device = as_group(trials, same_features=False), check_device(device)
    times = time_axis(next(iter(group.values())))
    if device is not None and not generalize:
        raise ValueError("device= applies to generalize=True alone; leave it unset.")
    if generalize and len(times) > MAX_GENERALIZED_TIMES:
        raise ValueError(
            f"{len(times):,} times are too many to generalize over: the limit is "
            f"{MAX_GENERALIZED_TIMES:,}. Decimate the epochs."
        )
    space = Space({"train_time": times, "test_time": times} if generalize else {"time": times})
    folds = {"label": label, "cv": cv, "groups": groups, "average": average, "same": same}
    members = _participants(group, estimator, folds, n_permutations, random_state)
    return _map(members, _Layout(space, device=device), 1 if device else n_jobs, memory)


class _Participant(NamedTuple):
    responses: Responses
    design: Design
    rule: Rule
    permutations: Permutations


def _participants(
    group: dict[str, Trials],
    estimator: Any,
    folds: dict[str, Any],
    count: int,
    random_state: RandomState,
) -> list[_Participant]:
    estimator = PooledGaussianNB() if estimator is None else estimator
    if type(estimator) is not PooledGaussianNB:
        raise TypeError(
            "Maps need a PooledGaussianNB, whose scores add over features. For other classifiers "
            "use nilearn's SearchLight or MNE's SlidingEstimator."
        )
    random_state = recordable_seed(random_state)  # one seed for all participants
    designs = [Design.create(t, **folds, random_state=random_state) for t in group.values()]
    exchanges = pooled([design.exchange for design in designs])
    designs = [replace(d, exchange=e) for d, e in zip(designs, exchanges, strict=True)]
    permutations = shared_permutations(exchanges, count, random_state)
    members = []
    for (name, trials), design, own in zip(group.items(), designs, permutations, strict=True):
        if sorted(map(folded, design.classes)) != sorted(map(folded, designs[0].classes)):
            raise ValueError(
                f"A group needs the same classes, but {name} has {quote(design.classes)} and the "
                f"first {quote(designs[0].classes)}."
            )
        rule = rule_of(estimator, len(design.classes), trials.data.shape[1:])
        # A map reads the data many times, so any conversion is made once.
        responses = Responses(trials.data, design.classes[design.plan.labels])
        data = responses.window(slice(0, responses.n_features)).X.reshape(trials.data.shape)
        members.append(_Participant(Responses(data, responses.labels), design, rule, own))
    return members


class _Layout(NamedTuple):
    """Which features each place of the map has: a neighbourhood's, or a time's."""

    space: Space
    hoods: Neighbourhoods | None = None
    device: str | None = None

    def scores(self, member: _Participant, plan: Plan, run: Run) -> tuple[Array, int]:
        """Return a participant's map under a plan, and the number of flat features."""
        fitted = Fitted.create(member.responses, plan, member.rule, run.n_jobs)
        live, n_items = fitted.moments.weights[: member.responses.n_features] > 0, len(plan.blocks)
        n_classes, largest_fold = plan.counts.shape[1], np.diff(plan.block_starts).max()
        if self.hoods is not None:
            starts, members = members_of(self.hoods, live)
            n_columns = max(64, min(largest_fold * n_classes, 2**22 // len(live)))  # of scores
            chunks, empty = fitted.item_spans(max(1, n_columns // n_classes)), np.diff(starts) == 0
            parts = run.resumable(in_neighbourhoods, chunks, fitted, starts, members)
        else:
            empty = ~live.reshape(member.responses.data.shape[1:]).any(axis=0)
            most = min(max(largest_fold, n_items // 16, 2**20 // len(live)), 2**26 // len(live) + 1)
            if len(self.space.shape) == 1:
                parts = run.resumable(at_each_time, fitted.item_spans(most), fitted)
            else:
                chunks = fitted.item_spans(-(-most // 2))
                parts = run.resumable(across_times, chunks, fitted, self.device)
        scores = np.minimum(sum(parts), 1.0)
        scores[empty] = np.nan
        n_flat = np.count_nonzero(member.rule.weights) - np.count_nonzero(live)
        return scores.reshape(self.space.shape), int(n_flat)


def _maxima(span: slice, members: list[_Participant], layout: _Layout) -> list[float]:
    maxima = []
    for orders in zip(*(member.permutations.draw(span) for member in members), strict=True):
        plans = zip(members, orders, strict=True)
        total = sum(
            layout.scores(member, member.design.permuted(order), Run())[0]
            for member, order in plans
        )
        maxima.append(float(np.nanmax(total)) / len(members))
    return maxima


def _map(members: list[_Participant], layout: _Layout, n_jobs: int | None, memory: Any) -> ScoreMap:
    run = Run(n_jobs, memory)
    scores, n_flat = zip(*(layout.scores(m, m.design.plan, run) for m in members), strict=True)
    if np.isnan(sum(scores)).all():
        raise ValueError("Every feature is flat or NaN throughout.")
    null, count = None, members[0].permutations.count
    if count:
        size = min(count // 16, 2**23 // sum(member.responses.data.size for member in members))
        null = np.concatenate(list(run.resumable(_maxima, spans(count, size), members, layout)))
    chance = 1 / len(np.unique(members[0].design.plan.truth))
    return ScoreMap(np.array(scores), "balanced accuracy", chance, null, sum(n_flat), layout.space)
