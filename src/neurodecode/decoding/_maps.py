"""Decoding in every neighbourhood, and at every time."""

from neurodecode._core.labels import folded, quote
from neurodecode._maps.neighbourhoods import (
    Neighbourhoods,
    choose_neighbourhoods,
    space_of,
    time_axis,
)
from neurodecode._maps.score_map import ScoreMap, check_alike
from neurodecode._maps.space import Space
from neurodecode.decoding._analysis import Analysis
from neurodecode.decoding._scorer import Layout, fast_path

MAX_GENERALIZED_TIMES = 5_000


def map_neighbourhoods(
    analysis: Analysis,
    radius: float | None,
    time_radius: float | None,
    given: Neighbourhoods | None,
) -> ScoreMap:
    """Decode from the neighbourhood of each place."""
    check_alike(analysis.group, same_features=True)
    hoods = choose_neighbourhoods(analysis.group[0].data, radius, time_radius, given)
    return _map(analysis, space_of(hoods), Layout(hoods))


def map_times(analysis: Analysis, generalize: bool) -> ScoreMap:
    """Decode from all sensors at each time."""
    check_alike(analysis.group, same_features=False)
    times = time_axis(analysis.group[0].data)
    if analysis.run.device is not None and not generalize:
        raise ValueError("device= applies to generalize=True alone; leave it unset.")
    if generalize and len(times) > MAX_GENERALIZED_TIMES:
        raise ValueError(
            f"{len(times):,} times are too many to generalize over: the limit is "
            f"{MAX_GENERALIZED_TIMES:,}. Decimate the epochs."
        )
    space = Space({"train_time": times, "test_time": times} if generalize else {"time": times})
    return _map(analysis, space, Layout(generalize=generalize))


def _map(analysis: Analysis, space: Space, layout: Layout) -> ScoreMap:
    classes = analysis.tasks[0].design.classes
    for participant, (_, design, _) in zip(analysis.group, analysis.tasks, strict=True):
        if sorted(map(folded, design.classes)) != sorted(map(folded, classes)):
            raise ValueError(
                f"A group needs the same classes, but {participant.title} has "
                f"{quote(design.classes)} and the first {quote(classes)}."
            )
    decoders = [fast_path(analysis.estimator, "_fast_decoder", t, layout) for t in analysis.tasks]
    if decoders[0] is None:
        raise TypeError("Maps need a PooledGaussianNB, whose scores add over features.")
    scores = analysis.scores(decoders, space.size)
    chance = 1 / len(set(analysis.tasks[0].design.plan.truth))
    return ScoreMap.create(scores, space, "balanced accuracy", chance)
