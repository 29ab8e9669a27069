"""The features that a searchlight analyses together."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from neurodecode._core.checks import same_affine
from neurodecode._core.labels import quote
from neurodecode._core.sensors import sensor_positions
from neurodecode._core.trials import Trials, load_mask
from neurodecode._engine.chunks import spans
from neurodecode._engine.jit import kernel
from neurodecode._engine.typing import Array
from neurodecode._maps.space import Space, edge_lengths

MAX_MEMBERS = 1_000_000_000

_SLACK = 1 + 1e-6  # a place exactly at the radius is inside, even under a float32 affine


@dataclass(frozen=True, eq=False, repr=False)
class Neighbourhoods:
    """For each place of a map, the features of a trial that belong to it.

    Build them with one of the class methods. ``len(hoods)`` counts the places, and ``hoods[k]``
    gives the k-th place's features as indices into a flattened trial.
    """

    _starts: Array
    _members: Array
    _trial_shape: tuple[int, ...]
    _space: Space

    @classmethod
    def spheres(cls, mask: Any, radius: float) -> Self:
        """Take, around every voxel of a mask, its voxels within `radius` mm, through the affine."""
        mask = load_mask(mask)
        inside, axes = np.asarray(mask.dataobj) != 0, mask.affine[:3, :3]
        limit = _length(radius, "radius") * _SLACK
        reach = limit * np.linalg.norm(np.linalg.inv(axes), axis=1)
        reach = np.minimum(reach, np.array(inside.shape) - 1).astype(int)
        steps = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        steps = steps[np.linalg.norm(steps @ axes.T, axis=1) <= limit]
        n_voxels = int(inside.sum())
        _check_size(n_voxels * len(steps))
        padded = np.pad(inside, [(r, r) for r in reach])
        numbers = np.full(padded.size, -1, dtype=np.int32)
        centres = np.flatnonzero(padded)
        numbers[centres] = np.arange(n_voxels)
        offsets = steps @ [padded.shape[1] * padded.shape[2], padded.shape[2], 1]
        starts, members = (
            np.zeros(n_voxels + 1, np.intp),
            np.empty(n_voxels * len(steps) + 1, np.int32),
        )
        _collect(numbers, centres, offsets, starts, members)
        space = Space({"voxel": np.arange(n_voxels)}, mask=mask)
        return cls(starts, members[: starts[-1]], (n_voxels,), space)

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
        meshes = _load_meshes(mesh)
        limit, graph = _length(radius, "radius") * _SLACK, edge_lengths(meshes)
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
        return cls._from_sparse(matrix, (len(kept),), Space({"vertex": kept}, meshes=meshes))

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
        n_sensors, n_times = trials.data.shape[1], math.prod(trials.data.shape[2:])
        axes, near, during = {}, np.ones((1, n_sensors), bool), np.ones((1, n_times), bool)
        if radius is not None:
            if 0 < _length(radius, "radius") < 1:
                raise ValueError(
                    f"radius is in mm, so {radius} holds one sensor. Try {radius * 1e3:g}."
                )
            positions = _sensor_positions(trials.info)
            axes["sensor"], near = (
                np.array(trials.info["ch_names"]),
                cdist(positions, positions) <= radius * _SLACK,
            )
        if time_radius is not None:
            times = axes["time"] = time_axis(trials)
            reach = _length(time_radius, "time_radius") * _SLACK
            first, end = (
                times.searchsorted(times - reach),
                times.searchsorted(times + reach, "right"),
            )
            _check_size(int(near.sum()) * int((end - first).sum()))
            columns = np.concatenate([np.arange(*ends) for ends in zip(first, end, strict=True)])
            during = sparse.csr_array(
                (np.ones(len(columns), bool), columns, np.append(0, (end - first).cumsum()))
            )
        if not axes:
            raise ValueError("Give radius, time_radius or both.")
        matrix = sparse.kron(sparse.csr_array(near), sparse.csr_array(during), format="csr")
        matrix.eliminate_zeros()
        space = Space(axes, info=None if radius is None else trials.info)
        return cls._from_sparse(matrix, trials.data.shape[1:], space)

    @classmethod
    def regions(cls, atlas: Any, mask: Any, names: Mapping[int, str] | None = None) -> Self:
        """Take the voxels of a mask that each region of an atlas covers.

        Parameters
        ----------
        atlas : NIfTI image or path
            Whole numbers, 0 for no region, in the mask's space. Each voxel takes the nearest label.
        mask : NIfTI image or path
        names : mapping of label to name, optional
        """
        from nilearn import image

        mask, atlas = load_mask(mask), image.load_img(atlas)
        if len(atlas.shape) != 3 or (np.nan_to_num(image.get_data(atlas)) % 1).any():
            raise ValueError(
                "The atlas must be a 3-D image of whole numbers, not of probabilities."
            )
        atlas = image.resample_to_img(atlas, mask, "nearest", force_resample=True, copy_header=True)
        values = np.nan_to_num(image.get_data(atlas))[np.asarray(mask.dataobj) != 0].astype(
            np.int64
        )
        voxels = np.flatnonzero(values)
        if not voxels.size:
            raise ValueError("No region of the atlas overlaps the mask. Are both in one space?")
        labels, codes = np.unique(values[voxels], return_inverse=True)
        if names is not None:
            labels = np.array([names.get(label, str(label)) for label in labels.tolist()])
        regions = np.full(len(values), -1)
        regions[voxels] = codes
        matrix = sparse.csr_array((np.ones(len(codes), bool), (codes, voxels)))
        return cls._from_sparse(matrix, values.shape, Space({"region": labels}, mask, regions))

    @classmethod
    def _from_sparse(cls, matrix: Any, trial_shape: tuple[int, ...], space: Space) -> Self:
        matrix.sort_indices()
        return cls(
            matrix.indptr.astype(np.intp), matrix.indices.astype(np.int32), trial_shape, space
        )

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, place: int) -> Array:
        place = range(len(self))[place]
        return self._members[self._starts[place] : self._starts[place + 1]].copy()

    def __repr__(self) -> str:
        sizes = np.diff(self._starts)
        places = " x ".join(f"{len(labels)} by {axis}" for axis, labels in self._space.axes.items())
        return f"<Neighbourhoods: {places}, of {sizes.min()} to {sizes.max()} features>"


def members_of(hoods: Neighbourhoods, usable: Array) -> tuple[Array, Array]:
    """Return where each place's usable features start in a list of them all, and that list."""
    if usable.all():
        return hoods._starts, hoods._members
    kept = usable[hoods._members]
    dropped = np.flatnonzero(~kept)
    return hoods._starts - dropped.searchsorted(hoods._starts), hoods._members[kept]


def space_of(hoods: Neighbourhoods) -> Space:
    """Return where the places lie."""
    return hoods._space


def choose_neighbourhoods(
    trials: Trials, radius: float | None, time_radius: float | None, given: Neighbourhoods | None
) -> Neighbourhoods:
    """Return the neighbourhoods that the arguments of a searchlight ask for."""
    if given is not None:
        if not isinstance(given, Neighbourhoods) or radius is not None or time_radius is not None:
            raise ValueError("Pass either nd.preprocessing.Neighbourhoods or a radius, not both.")
        if given._trial_shape != trials.data.shape[1:]:
            raise ValueError(
                f"The neighbourhoods are for trials of shape {given._trial_shape}, "
                f"but these have shape {trials.data.shape[1:]}."
            )
        check_same_mask(given._space.mask, trials.mask, "the neighbourhoods", "the trials")
        return given
    if trials.mask is not None and time_radius is None:
        return Neighbourhoods.spheres(trials.mask, 9.0 if radius is None else radius)
    if trials.info is not None:
        return Neighbourhoods.sensors(trials, 40.0 if radius is None else radius, time_radius)
    raise ValueError(
        "A searchlight needs to know where the features lie: give the trials mask= (voxels) or "
        "info= (sensors, the only ones with a time_radius), or pass neighbourhoods=."
    )


def check_same_mask(one: Any, other: Any, name: str, other_name: str) -> None:
    """Refuse two masks that do not give their columns the same places."""
    if one is None or other is None or one is other:
        return
    if not same_affine(one, other):
        raise ValueError(
            f"The masks of {name} and {other_name} have different affines:\n"
            f"{one.affine}\n{other.affine}"
        )
    if not np.array_equal(np.asarray(one.dataobj) != 0, np.asarray(other.dataobj) != 0):
        raise ValueError(f"The masks of {name} and {other_name} differ. Read both with one mask.")


def time_axis(trials: Trials) -> Array:
    """Return the trials' times, or the numbers of their samples."""
    if trials.data.ndim != 3:
        raise ValueError(f"Trials x sensors x times are needed, got shape {trials.data.shape}.")
    return np.arange(trials.data.shape[2]) if trials.times is None else trials.times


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


def _sensor_positions(info: Any) -> Array:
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
    return positions


def _load_meshes(mesh: Any) -> dict[str, Any]:
    from nilearn.surface import InMemoryMesh, load_surf_mesh

    parts = getattr(mesh, "parts", mesh if isinstance(mesh, Mapping) else {"left": mesh})
    if not set(parts) <= {"left", "right"}:
        raise ValueError(f"Meshes are named 'left' and 'right', got {quote(parts)}.")
    return {
        name: InMemoryMesh(*map(np.asarray, parts[name]))
        if isinstance(parts[name], tuple | list)
        else load_surf_mesh(
            os.fspath(parts[name]) if isinstance(parts[name], os.PathLike) else parts[name]
        )
        for name in sorted(parts)
    }
