"""M/EEG epochs and averages, as MNE's objects or as files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.labels import quote
from neurodecode._core.trials import Trials
from neurodecode._engine.typing import Array
from neurodecode.io._cells import find_column
from neurodecode.io._eeglab import read_eeglab
from neurodecode.io._events import is_label
from neurodecode.io._fieldtrip import read_fieldtrip
from neurodecode.io._files import existing_file, reading
from neurodecode.io._recording import CONTINUOUS, Recording

_SAME_TIME = 1e-6  # seconds; a FIF file holds times in single precision


def read_epochs(
    epochs: Any, label: str | int | None = None, *, picks: Any = None, runs: Any = None
) -> Trials:
    """Read M/EEG epochs into trials x sensors x times.

    Projectors that are not yet active are applied, as MNE does when it reads a file.

    Parameters
    ----------
    epochs : mne.Epochs, list of mne.Evoked or path
        Objects, which are not changed, or a file: FIF, EEGLAB (``.set``) or FieldTrip (``.mat``).
        Each `mne.Evoked` is one trial, with the channels that all of them have.
    label : str or int, optional
        The metadata column of words or classes. The default is the event names, the type of
        EEGLAB's event at latency 0, the first column of FieldTrip's ``trialinfo``, or the comment
        of an `mne.Evoked`. Epochs that have no value there are left out and counted.
    picks : str or list, optional
        Channel types, names or positions, as in MNE. The default is all data channels, which
        reference sensors are not. Channels marked as bad are left out unless they are named; those
        then lose the mark.
    runs : str or int, optional
        The metadata column that holds each epoch's recording block.

    Returns
    -------
    Trials
        In the recording's units, with its ``metadata``, ``info`` and ``times``.
    """
    import mne

    source = epochs if isinstance(epochs, str | os.PathLike) else "these epochs"
    with mne.use_log_level("error"):
        recording = _recording(epochs)
        channels = _channels(recording.info, picks)
        info = mne.pick_info(recording.info, channels)
    info["bads"] = []  # any that remain were asked for
    labels = _labels(recording, label, source)
    rows = np.flatnonzero(is_label(labels))
    if not rows.size:
        raise ValueError(f"No trial of {source} has a label. Choose a metadata column with label=.")
    return Trials(
        recording.data[np.ix_(rows, channels)],
        labels[rows],
        runs=None if runs is None else _column(recording, runs, source, "runs")[rows],
        metadata=None if recording.metadata is None else recording.metadata.iloc[rows],
        info=info,
        times=recording.times,
        left_out={
            "dropped epochs": recording.n_dropped,
            "unlabelled epochs": len(labels) - len(rows),
            "channels": recording.n_missing_channels + recording.info["nchan"] - len(channels),
        },
    )


def _recording(source: Any) -> Recording:
    import mne

    if isinstance(source, str | os.PathLike):
        return _read_file(existing_file(source))
    if isinstance(source, mne.BaseEpochs):
        return _from_epochs(source)
    items = list(source) if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, mne.Evoked) for item in items):
        return _from_evokeds(items)
    kinds = quote(sorted({type(item).__name__ for item in items})) or "an empty list"
    raise TypeError(
        f"Expected one mne.Epochs, a list of mne.Evoked or one path, got {kinds}. "
        f"Join several Epochs with mne.concatenate_epochs. {CONTINUOUS}"
    )


def _read_file(file: Path) -> Recording:
    import mne

    name = file.name.lower()
    if name.endswith((".fif", ".fif.gz")):
        with reading(file, "FIF epochs"):
            content = mne.what(file)
            if content == "evoked":
                objects = mne.read_evokeds(file)
                objects = [evoked for evoked in objects if evoked.kind == "average"]
            elif content != "raw":
                objects = mne.read_epochs(file)
        if content == "raw":
            raise ValueError(f"{file} holds raw data, not trials. {CONTINUOUS}")
        return _recording(objects)
    if name.endswith(".set"):
        return read_eeglab(file)
    if name.endswith(".mat"):
        return read_fieldtrip(file)
    raise ValueError(f"{file} is not a file of epochs (.fif, .set or .mat). {CONTINUOUS}")


def _projected(signals: Any) -> Any:
    """Return epochs or an average with every projector applied, copying them only for that."""
    if all(projector["active"] for projector in signals.info["projs"]):
        return signals
    return signals.copy().apply_proj()


def _from_epochs(epochs: Any) -> Recording:
    if not epochs.preload:
        epochs = epochs.copy().load_data()  # loading drops bad epochs, so it precedes labels
    if not len(epochs):
        raise ValueError("Every epoch was dropped. See epochs.drop_log for the reasons.")
    epochs = _projected(epochs)
    by_code = {code: name for name, code in epochs.event_id.items()}
    names = None
    if len(by_code) == len(epochs.event_id):
        names = np.array([by_code[code] for code in epochs.events[:, 2]], dtype=object)
    n_dropped = sum(bool(reasons) and "IGNORED" not in reasons for reasons in epochs.drop_log)
    data = epochs.get_data(copy=False)
    return Recording(data, epochs.info, epochs.times, names, epochs.metadata, n_dropped)


def _from_evokeds(evokeds: list[Any]) -> Recording:
    """Stack averages by channel name. A channel that is bad in any of them is bad."""
    import mne

    first = evokeds[0]
    for k, evoked in enumerate(evokeds):
        if not is_label(np.array([evoked.comment]))[0]:
            raise ValueError(f"The Evoked at position {k} has no comment. Set that to its word.")
        same_shape = evoked.times.shape == first.times.shape
        if not same_shape or not np.allclose(evoked.times, first.times, rtol=0, atol=_SAME_TIME):
            raise ValueError(
                f"The Evoked at positions 0 and {k} ({first.comment!r}, {evoked.comment!r}) differ "
                "in their times. Give them the same with their methods resample and crop."
            )
    evokeds = [_projected(evoked) for evoked in evokeds]
    present = [set(evoked.ch_names) for evoked in evokeds]
    shared = sorted(set.intersection(*present), key=first.ch_names.index)
    if not shared:
        raise ValueError("No channel is in every Evoked. Name them alike with rename_channels.")
    rows = [mne.pick_channels(evoked.ch_names, shared, ordered=True) for evoked in evokeds]
    info = mne.pick_info(evokeds[0].info, rows[0])
    bads = {name for evoked in evokeds for name in evoked.info["bads"]}
    info["bads"] = [name for name in shared if name in bads]
    metadata = pd.DataFrame([{"comment": x.comment, "nave": x.nave} for x in evokeds])
    return Recording(
        np.stack([evoked.data[own] for evoked, own in zip(evokeds, rows, strict=True)]),
        info,
        first.times,
        metadata["comment"].to_numpy(dtype=object),
        metadata,
        n_missing_channels=len(set.union(*present)) - len(shared),
    )


def _channels(info: Any, picks: Any) -> Array:
    import mne

    wanted = "data" if picks is None else picks
    kinds = {str(kind) for kind in np.atleast_1d(wanted)}
    probe = mne.EvokedArray(np.zeros((info["nchan"], 1)), info)  # picking from it copies no data
    try:
        probe.pick(wanted, exclude="bads")
        if kinds & {"data", "meg"} and "ref_meg" not in kinds:
            # MNE counts reference magnetometers as data, although they record the room.
            probe.pick(np.flatnonzero(np.array(probe.get_channel_types()) != "ref_meg"))
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"No good channels match picks={picks!r} ({error}). The channels are of the types "
            f"{quote(sorted(set(info.get_channel_types())))}; choose among them with picks=."
        ) from None
    return mne.pick_channels(info["ch_names"], probe.ch_names, ordered=True)


def _labels(recording: Recording, label: Any, source: Any) -> Array:
    if label is not None:
        return _column(recording, label, source, "label")
    if recording.names is None:
        raise ValueError(
            f"Several event names of {source} share one code in event_id. "
            "Give each a code of its own, or name a metadata column with label=."
        )
    return recording.names


def _column(recording: Recording, name: Any, source: Any, argument: str) -> Array:
    if (metadata := recording.metadata) is None:
        raise ValueError(
            f"{argument}={name!r} names a metadata column, but there is no metadata in {source}. "
            f"Leave {argument} out, or give the epochs metadata first."
        )
    owner = f"The metadata of {source}"
    column = find_column(list(metadata), name, owner, f"Choose one with {argument}=.")
    return metadata.iloc[:, column].to_numpy(dtype=object, na_value=None)
