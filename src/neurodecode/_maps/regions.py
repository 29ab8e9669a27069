"""Named regions of a grid, from an atlas or from masks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurodecode._core.labels import as_labels, check_distinct
from neurodecode._core.masks import load_atlas, load_mask, values_on_grid
from neurodecode._engine.typing import Array
from neurodecode._maps.space import Space


def region_space(atlas: Any, mask: Any, names: Any) -> Space:
    """Return the regions of an atlas, or of a dict of masks, on the grid of a mask."""
    if isinstance(atlas, Mapping):
        if names is not None or not atlas:
            raise ValueError("Give a dict with a mask for each region, and no names= beside it.")
        masks = [load_mask(m, f"The mask of {name!r}", True) for name, m in atlas.items()]
        titles, voxels = list(atlas), [np.flatnonzero(values_on_grid(m, mask)) for m in masks]
    else:
        atlas = load_atlas(atlas)
        found = np.unique(np.nan_to_num(np.asarray(atlas.dataobj))).astype(np.int64)
        named = _names_by_label(found[found != 0], names)
        values = values_on_grid(atlas, mask).ravel()
        titles, voxels = list(named.values()), [np.flatnonzero(values == label) for label in named]
    return Space({"region": region_labels(titles)}, mask, voxels)


def region_labels(names: list[Any]) -> Array:
    """Return the distinct names of some regions. A number among words stays a number."""
    labels = as_labels(names, "The regions' names")
    check_distinct(labels, "The list of regions")
    return labels if labels.tolist() == names else np.array(names, dtype=object)


def _names_by_label(labels: Array, names: Any) -> dict[int, Any]:
    """Name every region that the atlas or the names hold, in the order of their labels."""
    if names is None:
        return {label: label for label in labels.tolist()}
    if not isinstance(names, Mapping):
        listed = as_labels(names, "names").tolist()
        if len(listed) - len(labels) in (0, 1):  # with or without the background, which is first
            names = dict(zip(labels.tolist(), listed[len(listed) - len(labels) :], strict=True))
        elif len(listed) > labels.max(initial=0):
            names = dict(enumerate(listed))
        else:
            raise ValueError(
                f"names lists {len(listed)} regions, but the atlas has {len(labels)}. Give a dict "
                "of each label to its name."
            )
    named = {label: str(label) for label in labels.tolist()}
    named |= {int(label): name for label, name in names.items() if int(label)}
    return dict(sorted(named.items()))
