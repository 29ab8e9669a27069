"""The places of a group's map, and which of each participant's features they hold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurodecode._core.group import Participant
from neurodecode._core.labels import quote
from neurodecode._core.masks import affine_in_mm
from neurodecode._core.trials import Trials
from neurodecode._maps.alignment import union
from neurodecode._maps.neighbourhoods import Neighbourhoods
from neurodecode._maps.space import Space, time_axis

_VOXEL_RADIUS = 9.0  # mm
_SENSOR_RADIUS = 40.0
_SOURCE_RADIUS = 20.0


def lay_out(
    group: list[Participant], radius: float | None, time_radius: float | None, given: Any
) -> list[Neighbourhoods]:
    """Return each participant's neighbourhoods for a searchlight, over the places of them all."""
    if given is not None:
        if radius is not None or time_radius is not None:
            raise ValueError("Pass either nd.preprocessing.Neighbourhoods or a radius, not both.")
        own = for_each(group, given, "neighbourhoods")
        if not all(isinstance(hoods, Neighbourhoods) for hoods in own):
            raise TypeError(
                "neighbourhoods must be nd.preprocessing.Neighbourhoods, or a list or dict with "
                "those of each participant."
            )
        return aligned(group, [h._for_trials(p.data) for h, p in zip(own, group, strict=True)])
    made: dict[int, Neighbourhoods] = {}  # participants often share one mask
    keys = [id(p.data if p.data.mask is None else p.data.mask) for p in group]
    for key, participant in zip(keys, group, strict=True):
        if key not in made:
            made[key] = _around_each_feature(participant.data, radius, time_radius)
    return aligned(group, [made[key] for key in keys])


def for_each(group: list[Participant], given: Any, name: str) -> list[Any]:
    """Return each participant's part of an argument, which may also be one for all."""
    if isinstance(given, Mapping):
        if lacking := [p.name for p in group if p.name not in given]:
            raise ValueError(f"{name} has nothing for {quote(lacking)}, only for {quote(given)}.")
        return [given[p.name] for p in group]
    if isinstance(given, Sequence) and not isinstance(given, str):
        if len(given) != len(group):
            raise ValueError(f"{name} has {len(given)} entries, for {len(group)} participants.")
        return list(given)
    return [given] * len(group)


def aligned(group: list[Participant], hoods: list[Neighbourhoods]) -> list[Neighbourhoods]:
    """Give everyone the places of all; one that a participant lacks holds no feature."""
    space = union([each._space for each in hoods], [p.title for p in group])
    return [each._over(space) for each in hoods]


def shared_times(group: list[Participant]) -> Space:
    """Return the times, if all participants have the same."""
    return union([Space({"time": time_axis(p.data)}) for p in group], [p.title for p in group])


def windows_of_time(group: list[Participant], time_radius: float) -> list[Neighbourhoods]:
    """Return each participant's sensors and frequencies at the times near each time."""
    hoods = [Neighbourhoods.sensors(p.data, None, time_radius, None) for p in group]
    return aligned(group, hoods)


def _around_each_feature(
    trials: Trials, radius: float | None, time_radius: float | None
) -> Neighbourhoods:
    if trials.mask is not None and time_radius is None:
        hoods = Neighbourhoods.spheres(trials.mask, _VOXEL_RADIUS if radius is None else radius)
        voxel = np.linalg.norm(affine_in_mm(trials.mask)[:3, :3], axis=0).min()
        if radius and radius < voxel * (1 - 1e-6):
            raise ValueError(
                f"radius is in mm, not voxels or metres: with voxels of {voxel:g} mm, {radius:g} "
                f"holds no neighbour. Try {3 * voxel:g}, or 0 for single voxels."
            )
        return hoods
    if trials.info is not None:
        return Neighbourhoods.sensors(
            trials, _SENSOR_RADIUS if radius is None else radius, time_radius
        )
    if trials.sources is not None:
        return Neighbourhoods.sources(
            trials, _SOURCE_RADIUS if radius is None else radius, time_radius
        )
    raise ValueError(
        "A searchlight needs to know where the features lie: give the trials mask= (voxels, which "
        "have no time_radius), info= (sensors) or sources=. For a surface pass "
        "neighbourhoods=nd.preprocessing.Neighbourhoods.patches(mesh, radius)."
    )
