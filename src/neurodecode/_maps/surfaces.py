"""Distances along a cortical surface."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from neurodecode._core.labels import quote
from neurodecode._maps.space import Mesh

_SMALLEST_BRAIN = 0.5  # mm across; a mesh that is smaller counts in metres


def load_meshes(mesh: Any) -> dict[str, Mesh]:
    """Return each hemisphere's surface in mm, the left first."""
    from nilearn.surface import load_surf_mesh

    parts = getattr(mesh, "parts", mesh if isinstance(mesh, Mapping) else {"left": mesh})
    if not set(parts) <= {"left", "right"}:
        raise ValueError(f"Meshes are named 'left' and 'right', got {quote(parts)}.")
    meshes = {}
    for name in sorted(parts):
        part = parts[name]
        if not isinstance(part, tuple | list):
            part = load_surf_mesh(os.fspath(part) if isinstance(part, os.PathLike) else part)
            part = part.coordinates, part.faces
        coordinates, faces = map(np.asarray, part)
        in_metres = np.ptp(coordinates, axis=0).max() < _SMALLEST_BRAIN
        meshes[name] = Mesh(1e3 * coordinates if in_metres else coordinates, faces)
    return meshes


def edge_lengths(meshes: Mapping[str, Any]) -> Any:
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
