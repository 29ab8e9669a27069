"""Responses that other software has already estimated."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurodecode._core.labels import quote
from neurodecode._core.trials import Trials
from neurodecode._engine.typing import Array
from neurodecode.io._files import reading
from neurodecode.io._tables import listed_words
from neurodecode.io._volumes import (
    as_list,
    image_name,
    keep_usable,
    load_image,
    mask_voxels,
    read_voxels,
)


def read_betas(
    images: Any,
    labels: Any,
    mask: Any = None,
    *,
    runs: Any = None,
    metadata: Any = None,
    mask_threshold: float | None = None,
    structures: Sequence[str] | None = None,
) -> Trials:
    """Read one map for each trial from NIfTI, GIFTI or CIFTI files, without cleaning them.

    Parameters
    ----------
    images : path, image or list of them
        Each holds one map or several. For both hemispheres in GIFTI, give a list of
        ``(left, right)`` pairs.
    labels : array-like of shape (n_trials,) or path
        The word of each map, in the order of `images`.
    mask : path or image, optional
        For NIfTI, the voxels to read. The default is all that vary.
    runs : array-like of shape (n_trials,), optional
        The run of each map.
    metadata : pandas.DataFrame, optional
        One row for each map.
    mask_threshold : float, optional
        Keep the voxels above this value. A probability map needs it.
    structures : list of str, optional
        For CIFTI, the structures to read and their order, such as ``["cortex_left",
        "cortex_right"]``. The default is all, in the file's order.

    Returns
    -------
    Trials
        From NIfTI, voxels that are flat, or NaN in any map, leave ``data`` and ``mask``
        and are counted. A surface has one column for every vertex, in vertex order; vertices that
        a CIFTI file omits, such as the medial wall, are NaN.
    """
    import nibabel

    groups = [[load_image(part) for part in as_list(item)] for item in as_list(images)]
    if not groups or not all(groups):
        raise ValueError("images is empty. Check the pattern that lists the files.")
    if isinstance(groups[0][0], nibabel.GiftiImage | nibabel.Cifti2Image):
        if mask is not None:
            raise ValueError("mask applies to NIfTI images only. Leave it out for surfaces.")
        fields: dict[str, Any] = {"data": _read_surfaces(groups, structures)}
    else:
        if structures is not None:
            raise ValueError("structures applies to CIFTI files only. For NIfTI use mask.")
        volumes = [image for group in groups for image in group]
        inside = mask_voxels(mask, mask_threshold, volumes)
        data = np.concatenate([read_voxels(image, inside) for image in volumes])
        usable = np.isfinite(data).all(axis=0)
        if (blank := np.flatnonzero(~np.isfinite(data).any(axis=1))).size:
            raise ValueError(f"Map {quote(blank)} is NaN throughout. Leave it and its label out.")
        if len(data) > 1:
            usable &= data.max(axis=0) > data.min(axis=0)
        fields = keep_usable(data, usable, inside, volumes[0].affine)
    return Trials(labels=listed_words(labels), runs=runs, metadata=metadata, **fields)


def _read_surfaces(groups: list[list[Any]], structures: Sequence[str] | None) -> Array:
    blocks, layouts = [], []
    for group in groups:
        parts = [_read_surface(image, structures) for image in group]
        layouts.append([layout for _, layout in parts])
        if layouts[-1] != layouts[0] or len({len(maps) for maps, _ in parts}) > 1:
            raise ValueError(
                f"{image_name(group[-1])} does not fit {image_name(groups[0][0])} in its vertices, "
                "hemisphere or number of maps. Give two hemispheres as [(left, right), ...]."
            )
        blocks.append(np.hstack([maps for maps, _ in parts]))
    return np.concatenate(blocks)


def _read_surface(image: Any, structures: Sequence[str] | None) -> tuple[Array, Any]:
    """Return maps x vertices, and what must be equal for two files to share their columns."""
    import nibabel

    name = image_name(image)
    if isinstance(image, nibabel.GiftiImage):
        geometry = [nibabel.nifti1.intent_codes.code[kind] for kind in ("pointset", "triangle")]
        arrays = [array.data for array in image.darrays if array.intent not in geometry]
        if len({len(array) for array in arrays}) != 1:
            raise ValueError(f"{name} holds no maps of one surface. Give a functional GIFTI file.")
        maps = np.column_stack(arrays).T
        return maps, (maps.shape[1], image.meta.get("AnatomicalStructurePrimary"))
    axis = image.header.get_axis(1) if isinstance(image, nibabel.Cifti2Image) else None
    if not isinstance(axis, nibabel.cifti2.cifti2_axes.BrainModelAxis):
        raise ValueError(f"{name} is neither GIFTI nor dense CIFTI (dscalar, dtseries).")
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
