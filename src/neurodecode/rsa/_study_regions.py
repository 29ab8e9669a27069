"""The regions of a study, for each participant."""

from collections.abc import Mapping
from typing import Any

from neurodecode._core.group import Participant
from neurodecode._core.responses import Responses
from neurodecode._core.selection import take_features
from neurodecode._core.trials import Trials
from neurodecode._maps.layout import for_each
from neurodecode._maps.neighbourhoods import Neighbourhoods


def regions_of_each(regions: Any, group: list[Participant]) -> list[Any]:
    """Return each participant's atlas, dict of masks or `Neighbourhoods`."""
    names = {participant.name for participant in group}
    if not isinstance(regions, Mapping) or names & set(regions):
        return for_each(group, regions, "regions")
    return [
        {
            region: masks[participant.name] if isinstance(masks, Mapping) else masks
            for region, masks in regions.items()
            if not isinstance(masks, Mapping) or participant.name in masks
        }
        for participant in group
    ]


def features_by_region(brain: Any, regions: Any) -> dict[Any, Any]:
    """Return the columns of a participant's trials that lie in each region."""
    if not isinstance(brain, Trials) or brain.mask is None:
        raise ValueError("regions= needs Trials that know where their voxels lie: give them mask=.")
    if not isinstance(regions, Neighbourhoods):
        regions = Neighbourhoods.regions(regions, brain.mask)
    if regions._space.regions is None:
        raise ValueError(
            "regions= takes Neighbourhoods.regions; for others use nd.rsa.searchlight."
        )
    own = regions._for_trials(brain)
    return {name: own[k] for k, name in enumerate(own._space.axes["region"].tolist())}


def within_region(brain: Trials, columns: Any) -> Trials | None:
    """Return some voxels of a brain, or None if fewer than two of them vary."""
    if len(columns) < 2:
        return None
    part = take_features(brain, columns)
    return part if Responses(part.data, part.labels).all_usable().sum() > 1 else None
