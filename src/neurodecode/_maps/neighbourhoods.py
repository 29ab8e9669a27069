"""The features that a searchlight analyses together."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from neurodecode._core.labels import quote
from neurodecode._core.masks import affine_in_mm, inside, load_mask, voxels_of
from neurodecode._core.sensors import sensor_positions
from neurodecode._core.trials import Trials
from neurodecode._engine.chunks import spans
from neurodecode._engine.jit import kernel
from neurodecode._engine.typing import Array
from neurodecode._maps.alignment import check_alike, positions_in
from neurodecode._maps.regions import region_space
from neurodecode._maps.space import Space, time_axis
from neurodecode._maps.surfaces import edge_lengths, load_meshes

MAX_MEMBERS = 1_000_000_000

_CLOSEST_SENSORS = 10.0  # mm
_SLACK = 1 + 1e-6  # a place exactly at the radius is inside, even under a float32 affine


@dataclass(frozen=True, eq=False, repr=False)
class Neighbourhoods:
    """For each place of a map, the features of a trial that belong to it.

    Build them with one of the class methods. ``len(hoods)`` counts the places, and ``hoods[k]``
    gives the k-th place's features as indices into a flattened trial.
    """

    _starts: Array
    _members: Array
    _features: Space  # of the trials that they are for
    _space: Space
    _reach: dict[str, Any]  # the radii, for a result's settings

    @classmethod
    def spheres(cls, mask: Any, radius: float) -> Self:
        """Take, around every voxel of a mask, its voxels within `radius` mm, through the affine."""
        mask = load_mask(mask)
        grid, axes = inside(mask), affine_in_mm(mask)[:3, :3]
        limit = _length(radius, "radius") * _SLACK
        reach = limit * np.linalg.norm(np.linalg.inv(axes), axis=1)
        reach = np.minimum(reach, np.array(grid.shape) - 1).astype(int)
        steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        steps = steps[np.linalg.norm(steps @ axes.T, axis=1) <= limit]
        n_voxels = int(grid.sum())
        _check_size(n_voxels * len(steps))
        padded = np.pad(grid, [(r, r) for r in reach])
        numbers = np.full(padded.size, -1, dtype=np.int32)
        centres = np.flatnonzero(padded)
        numbers[centres] = np.arange(n_voxels)
        offsets = steps @ [padded.shape[1] * padded.shape[2], padded.shape[2], 1]
        starts = np.zeros(n_voxels + 1, np.intp)
        members = np.empty(n_voxels * len(steps) + 1, np.int32)
        _collect(numbers, centres, offsets, starts, members)
        space = Space.of_mask(mask)
        return cls(starts, members[: starts[-1]], space, space, {"radius": radius})

    @classmethod
    def patches(cls, mesh: Any, radius: float, vertices: Any = None) -> Self:
        """Take, around every vertex of a surface, those within `radius` mm along its edges.

        Parameters
        ----------
        mesh : path, (coordinates, faces), nilearn mesh, or a dict of those by "left" and "right"
        radius : float
        vertices : array-like of bool or int, optional
            The vertices that the data's columns hold, counting through both hemispheres.
        """
        meshes = load_meshes(mesh)
        limit, graph = _length(radius, "radius") * _SLACK, edge_lengths(meshes)
        if 0 < limit < graph.data.min():
            raise ValueError(
                f"radius is in mm, so {radius:g} holds no neighbour: the mesh's edges are about "
                f"{np.median(graph.data):.1f} mm long."
            )
        points = np.concatenate([part.coordinates for part in meshes.values()])
        kept = np.arange(len(points))[slice(None) if vertices is None else np.asarray(vertices)]
        tree, blocks, size = KDTree(points), [], 0
        order = kept[KDTree(points[kept]).indices]  # neighbours stay together
        columns = np.full(len(points), -1)
        columns[kept] = np.arange(len(kept))
        for span in spans(len(order), 256):  # no path is shorter than the straight line
            middle = points[order[span]].mean(axis=0)
            reach = limit + _SLACK * np.linalg.norm(points[order[span]] - middle, axis=1).max()
            near = np.sort(tree.query_ball_point(middle, reach))
            lengths = dijkstra(
                graph[near][:, near], indices=near.searchsorted(order[span]), limit=limit
            )
            centres, members = np.nonzero((lengths <= limit) & (columns[near] >= 0))
            blocks.append(
                np.array([columns[order[span]][centres], columns[near][members]], np.int32)
            )
            size += len(members)
            _check_size(size * len(order) // span.stop)
        links = np.concatenate(blocks, axis=1)
        matrix = sparse.csr_array((np.ones(size, bool), tuple(links)), shape=(len(kept),) * 2)
        features = Space({"feature": np.arange(len(kept))})
        return cls._from_sparse(
            matrix, features, Space({"vertex": kept}, meshes=meshes), {"radius": radius}
        )

    @classmethod
    def sensors(
        cls, trials: Trials, radius: float | None, time_radius: float | None = None
    ) -> Self:
        """Take the sensors near each sensor, the times near each time, or both.

        Parameters
        ----------
        trials : Trials
            With the positions in ``info``. Without ``times``, time is counted in samples.
        radius : float or None
            In mm. None puts all sensors together, so the map has no axis of sensors.
        time_radius : float, optional
            In seconds on each side. None puts all times together.
        """
        if radius is None and time_radius is None:
            raise ValueError("Give radius, time_radius or both.")
        n_sensors, n_times = trials.data.shape[1], math.prod(trials.data.shape[2:])
        axes = {}
        near = sparse.csr_array(np.ones((1, n_sensors), bool))
        during = sparse.csr_array(np.ones((1, n_times), bool))
        if radius is not None:
            near = _near_sensors(trials.info, _length(radius, "radius"))
            axes["sensor"] = np.array(trials.info["ch_names"])
        if time_radius is not None:
            axes["time"] = time_axis(trials)
            during = _near_times(axes["time"], _length(time_radius, "time_radius"))
        _check_size(near.nnz * during.nnz)
        matrix = sparse.kron(near, during, format="csr")
        matrix.eliminate_zeros()
        space = Space(axes, info=None if radius is None else trials.info)
        return cls._from_sparse(
            matrix, Space.of_features(trials), space, {"radius": radius, "time_radius": time_radius}
        )

    @classmethod
    def regions(cls, atlas: Any, mask: Any, names: Any = None) -> Self:
        """Take the voxels of a mask that each region covers.

        A region outside the mask holds none, and scores NaN. With other trials on the mask's grid,
        a region holds whichever of its voxels those have.

        Parameters
        ----------
        atlas : NIfTI image or path, or a dict of name to mask
            Whole numbers, 0 for no region; or a binary image for each region, which may overlap.
            They lie in the mask's space, on any grid: each voxel takes the nearest value.
        mask : NIfTI image or path
        names : mapping of label to name, or list, optional
            Of an atlas' regions. A list follows the labels, and may start with the background.
        """
        hoods = cls._of_regions(region_space(atlas, load_mask(mask), names))
        if not hoods._members.size:
            raise ValueError("No region overlaps the mask. Are both in one space?")
        return hoods

    @classmethod
    def _of_regions(cls, space: Space) -> Self:
        columns = pd.Index(voxels_of(space.mask))
        found = [columns.get_indexer(voxels) for voxels in space.regions or []]
        members = [each[each >= 0] for each in found]
        starts = np.cumsum([0, *map(len, members)])
        return cls(
            starts, np.concatenate(members, dtype=np.int32), Space.of_mask(space.mask), space, {}
        )

    @classmethod
    def _from_sparse(
        cls, matrix: Any, features: Space, space: Space, reach: dict[str, Any]
    ) -> Self:
        matrix.sort_indices()
        return cls(
            matrix.indptr.astype(np.intp), matrix.indices.astype(np.int32), features, space, reach
        )

    def _for_trials(self, trials: Trials) -> Self:
        """Return these neighbourhoods over the features that some trials have."""
        own, features = self._features, Space.of_features(trials)
        if "feature" in (own.kind, features.kind):  # they can be matched by position alone
            if own.shape != features.shape:
                raise ValueError(
                    f"The neighbourhoods are for trials of shape {own.shape}, "
                    f"but these have shape {features.shape}."
                )
            return self
        check_alike(own, features, "the neighbourhoods and the trials")
        if self._space.regions is not None:
            return self._of_regions(replace(self._space, mask=trials.mask))
        columns = positions_in(own, features)
        if np.array_equal(columns, np.arange(features.size)):
            return self
        kept = columns[self._members] >= 0
        if self._space.kind == own.kind:  # to lack its centre is to lack a place
            has_centre = np.isin(own.keys(), features.keys()).repeat(len(self) // own.shape[0])
            kept &= has_centre.repeat(np.diff(self._starts))
        starts, members = self._keeping(kept)
        matrix = sparse.csr_array(
            (np.ones(len(members), bool), columns[members], starts), (len(self), features.size)
        )
        return self._from_sparse(matrix, features, self._space, self._reach)

    def _over(self, space: Space) -> Self:
        """Return these neighbourhoods among more places, of which the new ones are empty."""
        rows = positions_in(space, self._space)
        if np.array_equal(rows, np.arange(len(self))):
            return replace(self, _space=space)
        sizes = np.where(rows < 0, 0, np.diff(self._starts)[rows])
        starts = np.append(0, sizes.cumsum())
        sources = np.arange(starts[-1]) + (self._starts[rows] - starts[:-1]).repeat(sizes)
        return replace(self, _starts=starts, _members=self._members[sources], _space=space)

    def _keeping(self, kept: Array) -> tuple[Array, Array]:
        dropped = np.flatnonzero(~kept)
        return self._starts - dropped.searchsorted(self._starts), self._members[kept]

    def _of_usable(self, usable: Array) -> tuple[Array, Array]:
        """Return where each place's usable features start in a list of them all, and that list."""
        return (
            (self._starts, self._members) if usable.all() else self._keeping(usable[self._members])
        )

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, place: int) -> Array:
        place = range(len(self))[place]
        return self._members[self._starts[place] : self._starts[place + 1]].copy()

    def __repr__(self) -> str:
        sizes = np.diff(self._starts)
        places = self._space.describe()
        return f"<Neighbourhoods: {places}, of {sizes.min()} to {sizes.max()} features>"


@kernel
def _collect(numbers: Array, centres: Array, offsets: Array, starts: Array, members: Array) -> None:
    count = 0
    for k in range(len(centres)):
        for offset in offsets:
            members[count] = number = numbers[np.uintp(centres[k] + offset)]
            count += number >= 0
        starts[k + 1] = count


def _length(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number, 0 or more; got {value!r}.")
    return float(value)


def _check_size(n_members: int) -> None:
    if n_members > MAX_MEMBERS:
        raise MemoryError(
            f"These neighbourhoods would hold {n_members:,} features in all, and the limit is "
            f"{MAX_MEMBERS:,}. Use a smaller radius."
        )


def _near_times(times: Array, radius: float) -> Any:
    """Return the sparse matrix that links each time with those within a radius."""
    if times.dtype.kind == "f" and len(times) > 1 and radius >= max(np.ptp(times), 1):
        raise ValueError(
            f"time_radius is in seconds, not ms: {radius:g} spans all {np.ptp(times):g} s of the "
            f"trials. Try {radius / 1e3:g}."
        )
    first = times.searchsorted(times - radius * _SLACK)
    end = times.searchsorted(times + radius * _SLACK, "right")
    _check_size(int((end - first).sum()))
    columns = np.concatenate([np.arange(*ends) for ends in zip(first, end, strict=True)])
    starts = np.append(0, (end - first).cumsum())
    return sparse.csr_array((np.ones(len(columns), bool), columns, starts))


def _near_sensors(info: Any, radius: float) -> Any:
    """Return the sparse matrix that links each sensor with those within a radius."""
    if info is None:
        raise ValueError("A radius over sensors needs their positions: give the trials info=.")
    positions = 1e3 * sensor_positions(info)
    if (unknown := np.isnan(positions[:, 0])).any():
        names = quote(np.array(info["ch_names"])[unknown])
        raise ValueError(f"info has no position for {names}. Add them with info.set_montage.")
    types = np.array(info.get_channel_types())
    on_device = np.isin(types, ["mag", "grad"])
    if info["dev_head_t"] is not None and not on_device.all():  # EEG lies in the head's frame
        move = info["dev_head_t"]["trans"]
        positions[on_device] = positions[on_device] @ move[:3, :3].T + 1e3 * move[:3, 3]
    distances = cdist(positions, positions)
    if 0 < radius < distances[distances > 0.1].min(initial=_CLOSEST_SENSORS):
        raise ValueError(
            f"radius is in mm, not metres or cm, so {radius:g} holds no neighbour. Try 40, or 0 "
            "for single sensors."
        )
    return sparse.csr_array(distances <= radius * _SLACK)
