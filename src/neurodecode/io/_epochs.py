"""M/EEG epochs, through MNE."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.labels import folded, quote
from neurodecode._core.trials import Trials
from neurodecode._engine.typing import Array
from neurodecode.io._cells import find_column
from neurodecode.io._files import existing_file, read_mat, reading

_CONTINUOUS = "Cut a continuous recording into mne.Epochs first, and pass those."


def read_epochs(
    epochs: Any, label: str | int | None = None, *, picks: Any = None, runs: Any = None
) -> Trials:
    """Read M/EEG epochs into trials x sensors x times.

    Parameters
    ----------
    epochs : mne.Epochs or path
        Epochs, which are not changed, or a file of them: FIF, EEGLAB (``.set``) or FieldTrip
        (``.mat``, whose ``trialinfo`` becomes the metadata columns 0, 1, ...).
    label : str or int, optional
        The metadata column of words or classes. The default is the event names. Epochs that have
        no value there are left out and counted.
    picks : str or list, optional
        Channel types, names or positions, as in MNE. The default is all data channels. Channels
        marked as bad are left out unless they are named.
    runs : str or int, optional
        The metadata column that holds each epoch's recording block.

    Returns
    -------
    Trials
        In the recording's units, with its ``metadata``, ``info`` and ``times``.
    """
    import mne

    owner = "The metadata"
    with mne.use_log_level("error"):
        if isinstance(epochs, str | os.PathLike):
            owner, epochs = f"The metadata of {epochs}", _read_file(existing_file(epochs))
        if not isinstance(epochs, mne.BaseEpochs):
            raise TypeError(
                f"Expected epochs or a path, got {type(epochs).__name__}. {_CONTINUOUS}"
            )
        if not epochs.preload:
            epochs = epochs.copy().load_data()  # loading drops bad epochs, so it precedes labels
        if not len(epochs):
            raise ValueError("Every epoch was dropped. See epochs.drop_log for the reasons.")
        channels = _channels(epochs.info, picks)
        info = mne.pick_info(epochs.info, channels)
        labels = _event_names(epochs) if label is None else _column(epochs, label, owner, "label")
        rows = np.flatnonzero([not pd.isna(x) and folded(x) not in ("", "n/a") for x in labels])
        if not rows.size:
            raise ValueError(f"{owner} has no value in column {label!r}. Choose another label=.")
        data = epochs.get_data(picks=channels)
    dropped = sum(bool(reasons) and "IGNORED" not in reasons for reasons in epochs.drop_log)
    return Trials(
        data if len(rows) == len(data) else data[rows],
        labels[rows],
        runs=None if runs is None else _column(epochs, runs, owner, "runs")[rows],
        metadata=None if epochs.metadata is None else epochs.metadata.iloc[rows],
        info=info,
        times=epochs.times,
        left_out={
            "dropped epochs": dropped,
            "unlabelled epochs": len(labels) - len(rows),
            "channels": len(epochs.ch_names) - len(channels),
        },
    )


def _channels(info: Any, picks: Any) -> list[int]:
    import mne

    probe = mne.EvokedArray(np.zeros((info["nchan"], 1)), info)  # picking from it copies no data
    try:
        probe.pick("data" if picks is None else picks, exclude="bads")
        if picks is None or (isinstance(picks, str) and picks in ("data", "meg")):
            # MNE counts reference magnetometers as data, although they record the room.
            probe.pick(np.flatnonzero(np.array(probe.get_channel_types()) != "ref_meg"))
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"No good channels match picks={picks!r} ({error}). The channels are of the types "
            f"{quote(sorted(set(info.get_channel_types())))}; choose among them with picks=."
        ) from None
    return [info["ch_names"].index(name) for name in probe.ch_names]


def _event_names(epochs: Any) -> Array:
    names: dict[int, str] = {}
    for name, code in epochs.event_id.items():
        if names.setdefault(code, name) != name:
            raise ValueError(
                f"The events {names[code]!r} and {name!r} share the code {code}. "
                "Give each a code of its own, or name a metadata column with label=."
            )
    return np.array([names[code] for code in epochs.events[:, 2]], dtype=object)


def _column(epochs: Any, name: Any, owner: str, argument: str) -> Array:
    if epochs.metadata is None:
        raise ValueError(
            f"{argument}={name!r} names a metadata column, but these epochs have no metadata. "
            f"Leave {argument} out; the event names are {quote(epochs.event_id)}."
        )
    column = find_column(list(epochs.metadata), name, owner, f"Choose one with {argument}=.")
    return epochs.metadata.iloc[:, column].to_numpy(dtype=object, na_value=None)


def _read_file(file: Path) -> Any:
    import mne

    name = file.name.lower()
    if name.endswith((".fif", ".fif.gz")):
        with reading(file, "FIF epochs"):
            if (content := mne.what(file)) not in ("raw", "evoked"):
                return mne.read_epochs(file)
        raise ValueError(f"{file} holds {content} data, not trials. {_CONTINUOUS}")
    if name.endswith(".set"):
        with reading(file, "EEGLAB epochs"):
            return mne.read_epochs_eeglab(file)
    if name.endswith(".mat"):
        return _read_fieldtrip(file)
    raise ValueError(f"{file} is not a file of epochs (.fif, .set or .mat). {_CONTINUOUS}")


def _read_fieldtrip(file: Path) -> Any:
    import mne

    content = read_mat(file)
    names = [
        name for name, value in content.items() if isinstance(value, dict) and "trial" in value
    ]
    if len(names) != 1:
        raise ValueError(
            f"{file} must hold one FieldTrip structure with trials, but has {len(names)} among "
            f"{quote(content)}. Save the one that you want alone."
        )
    structure = content[names[0]]
    if "trialinfo" not in structure:
        raise ValueError(f"{file} has no trialinfo, so its trials have no labels. Add that field.")
    times = structure.get("time")
    if isinstance(times, list) and any(
        np.shape(axis) != np.shape(times[0]) or not np.allclose(axis, times[0], rtol=0, atol=1e-5)
        for axis in times
    ):
        raise ValueError(f"The trials of {file} differ in their times. Use ft_redefinetrial first.")
    del content, structure
    with reading(file, "FieldTrip epochs"):
        epochs = mne.read_epochs_fieldtrip(file, info=None, data_name=names[0])
    codes = epochs.metadata[0].to_numpy()
    if (codes != epochs.events[:, 2]).any():  # MNE rounds the first column down to event codes
        distinct, epochs.events[:, 2] = np.unique(codes, return_inverse=True)
        epochs.event_id = {"n/a" if np.isnan(x) else str(x): k for k, x in enumerate(distinct)}
    return epochs
