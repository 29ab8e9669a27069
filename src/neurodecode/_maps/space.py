"""Where the scores of a map lie, and how they become the objects of nibabel, nilearn and MNE."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from neurodecode._engine.typing import Array


@dataclass(frozen=True, eq=False)
class Space:
    """The places of a map, in C order.

    Attributes
    ----------
    axes : dict of str to ndarray
        The name of each axis of the map, and its labels.
    mask : NIfTI image, optional
    regions : ndarray of int, optional
        Each of the mask's voxels' index into the regions, or -1, if the places are regions.
    info : mne.Info, optional
    meshes : dict of str to nilearn mesh, optional
    """

    axes: dict[str, Array]
    mask: Any = None
    regions: Array | None = None
    info: Any = None
    meshes: dict[str, Any] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each place; a voxel also has its coordinates in mm."""
        index = pd.MultiIndex.from_product(list(self.axes.values()), names=list(self.axes))
        frame = index.to_frame(index=False)
        if "voxel" in self.axes:
            voxels = np.argwhere(np.asarray(self.mask.dataobj))
            frame[["x", "y", "z"]] = voxels @ self.mask.affine[:3, :3].T + self.mask.affine[:3, 3]
        return frame

    def to_nifti(self, values: Array, fill: float) -> Any:
        import nibabel

        if self.mask is None:
            raise ValueError(f"This map lies over {' x '.join(self.axes)}, not in a volume.")
        inside = np.asarray(self.mask.dataobj) != 0
        volume = np.full(inside.shape, fill, dtype=np.float64)
        volume[inside] = values if self.regions is None else np.append(values, fill)[self.regions]
        return nibabel.Nifti1Image(volume, self.mask.affine)

    def to_evoked(self, values: Array) -> Any:
        import mne

        if self.info is None:
            raise ValueError(f"This map lies over {' x '.join(self.axes)}, not over sensors.")
        info, times = self.info.copy(), self.axes.get("time", [0.0])
        values = values.reshape(len(values), -1)
        return mne.EvokedArray(values, info, tmin=times[0], verbose=False)

    def to_surface(self, values: Array, fill: float) -> Any:
        from nilearn.surface import SurfaceImage

        if self.meshes is None:
            raise ValueError(f"This map lies over {' x '.join(self.axes)}, not on a surface.")
        sizes = [mesh.n_vertices for mesh in self.meshes.values()]
        whole = np.full(sum(sizes), fill, dtype=np.float64)
        whole[self.axes["vertex"]] = values
        parts = np.split(whole, np.cumsum(sizes)[:-1])
        return SurfaceImage(self.meshes, dict(zip(self.meshes, parts, strict=True)))

    def adjacency(self) -> Any:
        """Return a sparse matrix that links the places that touch."""
        import mne
        from sklearn.feature_extraction.image import grid_to_graph

        if self.regions is not None:
            raise ValueError("Regions form no clusters; use the map's pvalues.")
        if self.mask is not None:
            return grid_to_graph(*self.mask.shape, mask=np.asarray(self.mask.dataobj) != 0)
        if self.meshes is not None:
            kept = self.axes["vertex"]
            return edge_lengths(self.meshes)[kept][:, kept].astype(bool).tocoo()
        if self.info is None:
            return mne.stats.combine_adjacency(*self.shape)
        if len(set(self.info.get_channel_types())) > 1:
            raise ValueError("Clusters over sensors need one type of sensor; pick one first.")
        with mne.use_log_level("WARNING"):
            links, names = mne.channels.find_ch_adjacency(self.info, None)
        if len(names) != len(self.info["ch_names"]):  # a template of the whole system
            rows = pd.Index([n.replace(" ", "") for n in names]).get_indexer(
                [name.replace(" ", "") for name in self.info["ch_names"]]
            )
            links = sparse.csr_array(links)[rows][:, rows]
        return mne.stats.combine_adjacency(links, *self.shape[1:])


def edge_lengths(meshes: dict[str, Any]) -> Any:
    """Return the sparse matrix of the distances along the edges of some meshes."""
    blocks = []
    for mesh in meshes.values():
        faces, points = np.asarray(mesh.faces), np.asarray(mesh.coordinates, dtype=np.float64)
        ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
        links = sparse.coo_array((np.ones(faces.size), ends), shape=(len(points),) * 2)
        links = (links + links.T).tocoo()
        links.data = np.linalg.norm(points[links.row] - points[links.col], axis=1)
        blocks.append(links)
    return sparse.block_diag(blocks, format="csr")
