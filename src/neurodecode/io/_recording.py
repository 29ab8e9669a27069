"""What every source of M/EEG trials is turned into, before channels and labels are chosen."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.labels import spelling
from neurodecode._core.sources import Sources
from neurodecode._engine.typing import Array

CONTINUOUS = "Cut a continuous recording into mne.Epochs first, and pass those."


@dataclass(frozen=True)
class Recording:
    """Trials x channels x times, which may be a view of the caller's data.

    With `freqs`, those lie before the times. With `sources` in place of channels, there is no info.
    """

    data: Array
    info: Any
    times: Array
    names: Array | None  # each trial's default label; if None, `why_unnamed` says why
    metadata: pd.DataFrame | None
    n_dropped: int = 0
    n_missing_channels: int = 0
    _: KW_ONLY
    freqs: Array | None = None
    sources: Sources | None = None
    why_unnamed: str = ""


def matlab_value(cell: Any) -> Any:
    """Return a MATLAB cell's content as a plain value, or None if it is empty."""
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    return None if isinstance(cell, list | str) and not cell else cell


def as_names(codes: Any) -> Array:
    """Return event codes as text, in which 2.0 is "2", and None where there is no code."""
    return np.array([None if pd.isna(x) is True else spelling(x) for x in codes], dtype=object)
