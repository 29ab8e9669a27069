"""MNE's epochs and averages of sensors, over time or over frequency and time."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.selection import same_axis
from neurodecode.io._events import is_label
from neurodecode.io._recording import Recording

# What MNE writes as the comment of an average whose condition it has forgotten.
_NO_CONDITION = re.compile(r".+ of \d+ EpochsTFRs?|Grand average \(n = \d+\)")
_SHARED_CODE = (
    "Several event names share one code in event_id. Give each a code of its own, or pass label= "
    "with a metadata column."
)


def from_epochs(epochs: Any) -> Recording:
    """Take `mne.Epochs` or an `mne.time_frequency.EpochsTFR`."""
    if not epochs.preload:
        epochs = epochs.copy().load_data()  # loading drops bad epochs, so it precedes labels
    if not len(epochs):
        raise ValueError("Every epoch was dropped. See epochs.drop_log for the reasons.")
    epochs = _ready(epochs, n_axes=4)
    by_code = {code: name for name, code in epochs.event_id.items()}
    names = None
    if len(by_code) == len(epochs.event_id):
        names = np.array([by_code[code] for code in epochs.events[:, 2]], dtype=object)
    n_dropped = sum(bool(reasons) and "IGNORED" not in reasons for reasons in epochs.drop_log)
    data = epochs.data if _has_freqs(epochs) else epochs.get_data(copy=False)
    recording = Recording(
        data, epochs.info, epochs.times, names, epochs.metadata, n_dropped, why_unnamed=_SHARED_CODE
    )
    return _with_freqs(recording, epochs)


def from_averages(averages: list[Any]) -> Recording:
    """Stack `mne.Evoked` or `AverageTFR` by channel name. A channel that is bad in any is bad."""
    import mne

    _check_same_axes(averages)
    averages = [_ready(average, n_axes=3) for average in averages]
    first, kind = averages[0], _kind(averages[0])
    present = [set(average.ch_names) for average in averages]
    shared = sorted(set.intersection(*present), key=first.ch_names.index)
    if not shared:
        raise ValueError(f"No channel is in every {kind}. Name them alike with rename_channels.")
    rows = [mne.pick_channels(average.ch_names, shared, ordered=True) for average in averages]
    info = mne.pick_info(first.info, rows[0])
    bads = {name for average in averages for name in average.info["bads"]}
    info["bads"] = [name for name in shared if name in bads]
    metadata = pd.DataFrame([{"comment": x.comment, "nave": x.nave} for x in averages])
    comments = metadata["comment"].to_numpy(dtype=object)
    is_named = is_label(comments) & [not _NO_CONDITION.fullmatch(str(x)) for x in comments]
    recording = Recording(
        np.stack([average.data[own] for average, own in zip(averages, rows, strict=True)]),
        info,
        first.times,
        comments if is_named.all() else None,
        metadata,
        n_missing_channels=len(set.union(*present)) - len(shared),
        why_unnamed=f"The {kind} at position {is_named.argmin()} has no comment that names its "
        "word. Set its comment, or pass label= with a value for each.",
    )
    return _with_freqs(recording, first)


def _has_freqs(signals: Any) -> bool:
    return hasattr(signals, "freqs")


def _kind(average: Any) -> str:
    return "AverageTFR" if _has_freqs(average) else "Evoked"


def _check_same_axes(averages: list[Any]) -> None:
    first = averages[0]
    for k, other in enumerate(averages):
        both = f"The {_kind(first)} at positions 0 and {k} ({first.comment!r}, {other.comment!r})"
        if not same_axis(first.times, other.times):
            remedy = "decimate" if _has_freqs(first) else "resample"
            raise ValueError(
                f"{both} differ in their times. Give them the same with their methods {remedy} and "
                "crop."
            )
        if _has_freqs(first) and not same_axis(first.freqs, other.freqs):
            raise ValueError(f"{both} differ in their frequencies. Compute all with one freqs=.")


def _ready(signals: Any, n_axes: int) -> Any:
    """Apply every projector, copying only for that; or check that power has its `n_axes`."""
    if not _has_freqs(signals):
        is_projected = all(projector["active"] for projector in signals.info["projs"])
        return signals if is_projected else signals.copy().apply_proj()
    if signals.data.ndim > n_axes:
        raise ValueError(
            "This time-frequency data holds the coefficients of each taper. Compute it with "
            "output='power', which combines the tapers."
        )
    if np.iscomplexobj(signals.data):
        raise ValueError(
            "This time-frequency data holds complex coefficients. Compute it with output='power', "
            "or set tfr.data = abs(tfr.data) ** 2."
        )
    return signals


def _with_freqs(recording: Recording, signals: Any) -> Recording:
    """Add the frequencies, if there are any, in increasing order: MNE allows any."""
    if not _has_freqs(signals):
        return recording
    freqs, order = np.unique(signals.freqs, return_index=True)
    in_order = np.array_equal(freqs, signals.freqs)
    data = recording.data if in_order else recording.data[:, :, order]
    return replace(recording, data=data, freqs=freqs)
