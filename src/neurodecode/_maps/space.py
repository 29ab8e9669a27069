"""Where the scores of a map lie, and how they become the objects of nibabel, nilearn and MNE."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from neurodecode._core.masks import affine_in_mm, image_like, inside, voxels_of
from neurodecode._core.saved import record
from neurodecode._core.sensors import channel_keys
from neurodecode._core.trials import Trials
from neurodecode._engine.typing import Array


@record
@dataclass(frozen=True, eq=False)
class Mesh:
    """One hemisphere's surface."""

    coordinates: Array
    faces: Array


@record
@dataclass(frozen=True, eq=False)
class Space:
    """The places of a map, or the features of a trial, in C order.

    Attributes
    ----------
    axes : dict of str to ndarray
        The name of each axis, and its labels. Only the first may differ between participants.
    mask : NIfTI image, optional
    regions : list of ndarray of int, optional
        Each region's voxels on the flattened grid of the mask, within the mask or not.
    info : mne.Info, optional
    meshes : dict of "left" or "right" to Mesh, optional
    """

    axes: dict[str, Array]
    mask: Any = None
    regions: list[Array] | None = None
    info: Any = None
    meshes: dict[str, Mesh] | None = None

    @classmethod
    def of_mask(cls, mask: Any) -> Self:
        return cls({"voxel": np.arange(len(voxels_of(mask)))}, mask=mask)

    @classmethod
    def of_features(cls, trials: Trials) -> Self:
        """Return the space of one trial."""
        if trials.mask is not None:
            return cls.of_mask(trials.mask)
        if trials.info is not None:
            axes = {"sensor": np.array(trials.info["ch_names"])}
        else:
            axes = {"feature": np.arange(trials.data.shape[1])}
        if trials.data.ndim > 2:
            axes["time"] = time_axis(trials)
        return cls(axes, info=trials.info)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> str:
        """The name of the first axis."""
        return next(iter(self.axes))

    def keys(self) -> Array:
        """Return what identifies each entry of the first axis in any participant."""
        if self.kind == "voxel":
            return voxels_of(self.mask)
        return channel_keys(self.axes["sensor"]) if self.kind == "sensor" else self.axes[self.kind]

    def describe(self) -> str:
        return " x ".join(f"{len(labels)} by {axis}" for axis, labels in self.axes.items())

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each place; a voxel or vertex also has its coordinates in mm."""
        index = pd.MultiIndex.from_product(list(self.axes.values()), names=list(self.axes))
        frame = index.to_frame(index=False)
        if self.kind == "voxel":
            affine = affine_in_mm(self.mask)
            frame[["x", "y", "z"]] = (
                np.argwhere(inside(self.mask)) @ affine[:3, :3].T + affine[:3, 3]
            )
        elif self.meshes is not None:
            points = np.concatenate([mesh.coordinates for mesh in self.meshes.values()])
            frame[["x", "y", "z"]] = points[frame["vertex"]]
        return frame

    def _require(self, part: Any, where: str) -> None:
        if part is None:
            raise ValueError(f"This map lies over {' x '.join(self.axes)}, not {where}.")

    def to_nifti(self, values: Array, fill: float) -> Any:
        """Where regions overlap, the smaller lies on top."""
        self._require(self.mask, "in a volume that all participants share")
        volume = np.full(self.mask.shape, fill, dtype=np.float64)
        if self.regions is None:
            volume[inside(self.mask)] = values
        else:
            for k in np.argsort([-len(voxels) for voxels in self.regions], kind="stable"):
                volume.flat[self.regions[k]] = values[k]
            volume[~inside(self.mask)] = fill
        return image_like(self.mask, volume)

    def to_evoked(self, values: Array) -> Any:
        import mne

        self._require(self.info, "over sensors")
        info, times = self.info.copy(), self.axes.get("time", np.zeros(1))
        if times.dtype.kind == "f" and len(times) > 1:  # they may be fewer than were recorded
            step = (times[-1] - times[0]) / (len(times) - 1)
            if not np.allclose(np.diff(times), step, rtol=1e-2):
                raise ValueError(
                    "MNE needs evenly spaced times, and these are not. Use to_frame()."
                )
            with info._unlock():
                info["sfreq"] = 1 / step
        evoked = mne.EvokedArray(values.reshape(len(values), -1), info, verbose=False)
        return evoked.shift_time(float(times[0]), relative=False)

    def to_surface(self, values: Array, fill: float) -> Any:
        from nilearn.surface import InMemoryMesh, SurfaceImage

        self._require(self.meshes, "on a surface")
        meshes = {
            name: InMemoryMesh(m.coordinates, m.faces) for name, m in (self.meshes or {}).items()
        }
        sizes = [mesh.n_vertices for mesh in meshes.values()]
        whole = np.full(sum(sizes), fill, dtype=np.float64)
        whole[self.axes["vertex"]] = values
        parts = np.split(whole, np.cumsum(sizes)[:-1])
        return SurfaceImage(meshes, dict(zip(meshes, parts, strict=True)))


def time_axis(trials: Trials) -> Array:
    """Return the trials' times, or the numbers of their samples."""
    if trials.data.ndim < 3:
        raise ValueError(f"Trials x sensors x times are needed, got shape {trials.data.shape}.")
    return np.arange(trials.data.shape[-1]) if trials.times is None else trials.times
