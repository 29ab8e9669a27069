"""Where sensors lie."""

from typing import Any

import numpy as np

from neurodecode._engine.typing import Array

_LARGEST_HEAD = 0.3  # metres from its centre


def sensor_positions(info: Any) -> Array:
    """Return sensors x 3 positions in metres, whatever unit they are stored in; NaN if unknown."""
    positions = np.array([channel["loc"][:3] for channel in info["chs"]])
    known = np.isfinite(positions).all(axis=1) & positions.any(axis=1)
    positions[~known] = np.nan
    size = np.median(np.linalg.norm(positions[known], axis=1)) if known.any() else 0.0
    if size > _LARGEST_HEAD:
        positions /= 10 ** np.ceil(np.log10(size / _LARGEST_HEAD))
    return positions
