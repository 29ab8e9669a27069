"""Images, the mask that selects their voxels, and the grid that both must share."""

import os
from typing import Any

import numpy as np

from neurodecode._core.checks import same_affine
from neurodecode._core.masks import load_mask
from neurodecode._engine.chunks import spans
from neurodecode._engine.memory import check_memory
from neurodecode._engine.typing import Array
from neurodecode.io._files import existing_file, reading

_VALUES_PER_READ = 2**21


def as_list(values: Any) -> list[Any]:
    """Return the items of a list or an iterator, or a list of one file, image or table."""
    single = isinstance(values, str | os.PathLike) or len(getattr(values, "shape", ())) > 1
    return [values] if single or not hasattr(values, "__iter__") else list(values)


def load_image(source: Any) -> Any:
    """Return a nibabel image without reading its data, given one or its path."""
    import nibabel

    if isinstance(source, nibabel.filebasedimages.FileBasedImage):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"Expected an image or its path, got {type(source).__name__}.")
    file = existing_file(source)
    with reading(file, "a brain image"):
        return nibabel.load(file)


def image_name(image: Any) -> str:
    """Name an image for a message."""
    return str(image.get_filename() or "the image")


def mask_voxels(mask: Any, threshold: float | None, images: list[Any]) -> Array:
    """Return a mask as booleans, once every image is known to lie on its grid."""
    import nibabel

    for image in images:
        spatial = isinstance(image, nibabel.spatialimages.SpatialImage)
        # AFNI lists its maps along a fifth axis.
        if not spatial or image.ndim < 3 or image.shape[3:-1] not in ((), (1,)):
            raise ValueError(f"{image_name(image)} is not a 3-D or 4-D NIfTI image.")
        if (dtype := image.dataobj.dtype).kind not in "biuf":
            raise ValueError(f"{image_name(image)} holds {dtype}. Save it as real numbers.")
    grid = images[0] if mask is None else load_image(mask)
    for image in images:
        _check_grid(image, grid)
    if mask is None:
        return np.ones(grid.shape[:3], dtype=bool)
    with reading(image_name(grid), "a mask"):
        values = np.nan_to_num(np.asarray(grid.dataobj))
    values = values[..., 0] if values.shape[3:] == (1,) else values
    if threshold is not None:
        values = (values > threshold).astype(np.uint8)
    if not values.any():
        raise ValueError(f"The mask ({image_name(grid)}) selects no voxel.")
    try:
        load_mask(nibabel.spatialimages.SpatialImage(values, grid.affine))
    except ValueError as error:
        remedy = " Or pass mask_threshold=." if values.ndim == 3 else ""
        raise ValueError(f"{image_name(grid)}: {error}{remedy}") from None
    return values != 0


def _check_grid(image: Any, grid: Any) -> None:
    if image.shape[:3] != grid.shape[:3] or not same_affine(image, grid):
        raise ValueError(
            f"The mask and all images must lie on one grid, but {image_name(image)} has shape "
            f"{image.shape[:3]} and affine\n{image.affine}\nwhile {image_name(grid)} has shape "
            f"{grid.shape[:3]} and affine\n{grid.affine}\n"
            "Resample one to the other with nilearn.image.resample_to_img."
        )


def read_voxels(image: Any, inside: Array) -> Array:
    """Return volumes x voxels, reading only a few whole volumes at a time."""
    name, n_volumes = image_name(image), image.shape[-1] if image.ndim > 3 else 1
    # Files hold voxels in Fortran order; the columns follow the mask in C order.
    columns = np.ravel_multi_index(np.nonzero(inside), inside.shape, order="F")
    check_memory(8.0 * n_volumes * len(columns), f"Reading {name}", "Use a smaller mask.")
    data, signals = image.dataobj, None
    with reading(name, "a brain image"):
        if not isinstance(data, np.ndarray) and name.lower().endswith(".gz"):
            # Left closed between reads, a compressed file is unpacked from its start for each.
            data = type(image).from_filename(name, keep_file_open=True).dataobj
        for span in spans(n_volumes, _VALUES_PER_READ // inside.size):
            volumes = np.asarray(data[..., span] if image.ndim > 3 else data)
            if signals is None:
                signals = np.empty((n_volumes, len(columns)), volumes.dtype.newbyteorder("="))
            signals[span] = volumes.reshape(inside.size, -1, order="F").T.take(columns, axis=1)
    assert signals is not None
    return signals


def check_finite(signals: Array, inside: Array, name: str) -> None:
    """Refuse a voxel that has a value in some volumes and none in others."""
    if signals.dtype.kind != "f":
        return
    suspects = np.flatnonzero(
        ~(np.isfinite(signals.min(axis=0)) & np.isfinite(signals.max(axis=0)))
    )
    finite = np.isfinite(signals[:, suspects])
    if (partial := np.flatnonzero(finite.any(axis=0))).size:
        voxel = tuple(np.argwhere(inside)[suspects[partial[0]]].tolist())
        raise ValueError(
            f"Voxel {voxel} of {name} is NaN or infinite in volume "
            f"{finite[:, partial[0]].argmin()}, but not in all ({len(partial)} voxels have such "
            "gaps). Repair those volumes, or take the voxels out of the mask."
        )


def keep_usable(data: Array, usable: Array, inside: Array, affine: Array) -> dict[str, Any]:
    """Return the `data`, `mask` and `left_out` of Trials that hold the usable voxels only."""
    import nibabel

    if not usable.any():
        raise ValueError("Every voxel in the mask is flat or NaN. Check the mask and the images.")
    kept = np.zeros(inside.shape, dtype=np.uint8)
    kept[inside] = usable
    return {
        "data": data if usable.all() else data.compress(usable, axis=1),
        "mask": nibabel.Nifti1Image(kept, affine),
        "left_out": {"flat or NaN voxels": int((~usable).sum())},
    }
