"""Where sensors lie, and what they are called."""

import re
from collections.abc import Iterable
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


def channel_keys(names: Iterable[Any]) -> Array:
    """Return what identifies each channel in any recording.

    That is its name without case, spaces or the serial number that CTF appends, unless two
    channels would then be one.
    """
    exact = [str(name) for name in names]
    cleaned = [re.sub(r"\s|-\d{3,}$", "", name).casefold() for name in exact]
    return np.array(cleaned if len(set(cleaned)) == len(exact) else exact)


def pick_channels(info: Any, positions: Array) -> Any:
    """Return the description of some channels."""
    import mne

    return mne.pick_info(info, positions, verbose="ERROR")


def join_channels(info: Any, other: Any) -> Any:
    """Return the description of one recording's channels, followed by another's."""
    import mne

    with mne.use_log_level("ERROR"):
        first, second = (
            mne.EvokedArray(np.zeros((i["nchan"], 1)), i.copy()) for i in (info, other)
        )
        return first.add_channels([second], force_update_info=True).info
