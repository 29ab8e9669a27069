"""Maps on the vertices of a surface: GIFTI, CIFTI, and FreeSurfer's volumes of one row."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neurodecode._core.labels import quote
from neurodecode._engine.typing import Array
from neurodecode.io._files import reading
from neurodecode.io._volumes import as_list, count_volumes, image_name

_FSAVERAGE_VERTICES = (642, 2_562, 10_242, 40_962, 163_842)
_LONGEST_AXIS = 10_000  # voxels; no scan comes near it

# The hemisphere as BIDS, FreeSurfer and Workbench write it in a file's name.
_HEMISPHERE = re.compile(r"(?<=hemi-)[LR]|(?<![^._-])[lr](?=h\.)|(?<=\.)[LR](?=\.)")
_LEFT, _RIGHT = {"l", "lh", "left"}, {"r", "rh", "right"}


def is_surface(image: Any) -> bool:
    """Tell whether an image holds the vertices of a surface, and not voxels."""
    import nibabel

    if isinstance(image, nibabel.GiftiImage | nibabel.Cifti2Image):
        return True
    # FreeSurfer stores vertices x 1 x 1, or folds them onto the third axis to fit into NIfTI.
    grid = tuple(map(int, image.shape[:3]))
    if isinstance(image, nibabel.MGHImage) and grid[1:] == (1, 1):
        return True
    return grid[1:2] == (1,) and (math.prod(grid) in _FSAVERAGE_VERTICES or grid[0] > _LONGEST_AXIS)


def in_vertex_order(maps: Array, grid: tuple[int, ...]) -> Array:
    """Return maps x vertices, given the maps of a FreeSurfer file with its grid in C order."""
    return maps.reshape(len(maps), *grid).reshape(len(maps), -1, order="F")


def read_surfaces(groups: list[list[Any]], structures: Sequence[str] | None) -> Array:
    """Return maps x vertices; the images of a group lie side by side, the left one first."""
    blocks, layouts = [], []
    for group in map(_left_first, groups):
        parts = [_read_surface(image, structures) for image in group]
        layouts.append([layout for _, layout in parts])
        if layouts[-1] != layouts[0] or len({len(maps) for maps, _ in parts}) > 1:
            raise ValueError(
                f"{image_name(group[-1])} does not fit {image_name(groups[0][0])} in its vertices, "
                "hemisphere or number of maps. Give two hemispheres as [(left, right), ...]."
            )
        blocks.append(np.hstack([maps for maps, _ in parts]))
    return np.concatenate(blocks)


def _hemisphere(image: Any) -> str | None:
    """Return "left" or "right", if an image's header or else its name tells."""
    for part in [image, *getattr(image, "darrays", [])]:
        structure = getattr(part, "meta", {}).get("AnatomicalStructurePrimary")
        if structure in ("CortexLeft", "CortexRight"):
            return structure.removeprefix("Cortex").lower()
    if found := _HEMISPHERE.search(Path(image_name(image)).name):
        return "left" if found[0] in "Ll" else "right"
    return None


def _left_first(group: list[Any]) -> list[Any]:
    if len(group) != 2:
        return group
    first, second = map(_hemisphere, group)
    if first and first == second:
        raise ValueError(
            f"{image_name(group[0])} and {image_name(group[1])} are both of the {first} "
            "hemisphere. Give two hemispheres as [(left, right), ...]."
        )
    if first or second:
        swapped = first == "right" or second == "left"
    else:
        # "left" may as well name a condition, unless it is what tells the two of a pair apart.
        one, other = (Counter(re.findall("[a-z]+", image_name(x).lower())) for x in group)
        swapped = bool(_RIGHT.intersection(one - other) and _LEFT.intersection(other - one))
    return group[::-1] if swapped else group


def _read_surface(image: Any, structures: Sequence[str] | None) -> tuple[Array, Any]:
    """Return maps x vertices, and what must be equal for two files to share their columns."""
    import nibabel

    name = image_name(image)
    if not is_surface(image):
        raise ValueError(f"{name} is a volume among surfaces. Read each kind on its own.")
    if isinstance(image, nibabel.Cifti2Image):
        return _read_cifti(image, structures)
    if isinstance(image, nibabel.GiftiImage):
        geometry = [nibabel.nifti1.intent_codes.code[kind] for kind in ("pointset", "triangle")]
        arrays = [array.data for array in image.darrays if array.intent not in geometry]
        if len({len(array) for array in arrays}) != 1:
            raise ValueError(f"{name} holds no maps of one surface. Give a functional GIFTI file.")
        maps = np.column_stack(arrays).T
    else:
        with reading(name, "a FreeSurfer surface"):
            maps = np.asarray(image.dataobj).reshape(-1, count_volumes(image), order="F").T
    return maps, (maps.shape[1], _hemisphere(image))


def _read_cifti(image: Any, structures: Sequence[str] | None) -> tuple[Array, Any]:
    import nibabel

    name = image_name(image)
    axis = image.header.get_axis(1)
    if not isinstance(axis, nibabel.cifti2.cifti2_axes.BrainModelAxis):
        raise ValueError(f"{name} is not dense CIFTI. Give a dscalar or dtseries file.")
    with reading(name, "a CIFTI file"):
        values = np.asarray(image.dataobj)
    columns = {}
    for structure, span, model in axis.iter_structures():
        columns[str(structure)] = values[:, span]
        if structure in axis.nvertices:
            shape = len(values), axis.nvertices[structure]
            columns[structure] = np.full(shape, np.nan, np.result_type(values, np.float32))
            columns[structure][:, model.vertex] = values[:, span]
    chosen = list(columns)
    if structures is not None:
        chosen = [axis.to_cifti_brain_structure_name(item) for item in as_list(structures)]
    if absent := [structure for structure in chosen if structure not in columns]:
        raise ValueError(f"{name} lacks {quote(absent)}. It holds {quote(columns, 30)}.")
    return np.hstack([columns[structure] for structure in chosen]), axis
