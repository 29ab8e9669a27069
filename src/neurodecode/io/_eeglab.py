"""EEGLAB's epochs, each labelled by the event to which it is locked."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.checks import warn
from neurodecode._core.labels import quote, spelling
from neurodecode.io._files import reading
from neurodecode.io._recording import CONTINUOUS, Recording, as_names, matlab_value

Event = dict[str, Any]  # its fields, with the latency in ms from its epoch's time 0

_SAME_MS = 1e-3
_NEARLY = 0.9  # a trigger is now and then lost


def read_eeglab(file: Path) -> Recording:
    """Read a ``.set`` file; the fields of each epoch's own event are the metadata."""
    import mne
    import pymatreader

    with reading(file, "EEGLAB epochs"):
        content = pymatreader.read_mat(file, variable_names=["EEG", "trials", "epoch", "event"])
        content = content.get("EEG", content)
        n_epochs = int(content["trials"])
        events = _events_by_epoch(content) if n_epochs > 1 else []
    del content
    if n_epochs < 2:
        raise ValueError(f"{file} holds no epochs. {CONTINUOUS}")
    if len(events) != n_epochs or not any(events):
        raise ValueError(
            f"{file} does not list the events of its {n_epochs} epochs, so they have no labels. "
            "Import the events in EEGLAB, call eeg_checkset(EEG, 'eventconsistency') and save it."
        )
    # MNE would name an epoch after all of its events, a button press included.
    unnamed = np.column_stack([np.arange(n_epochs), np.zeros((n_epochs, 2), dtype=int)])
    with reading(file, "EEGLAB epochs"):
        epochs = mne.read_epochs_eeglab(file, events=unnamed, event_id={"epoch": 0})
    locking = _locking_events(events, 1000 / epochs.info["sfreq"], file)
    names = as_names(event.get("type") for event in locking)
    data = epochs.get_data(copy=False)
    return Recording(data, epochs.info, epochs.times, names, pd.DataFrame(locking))


def _rows(structure: Any) -> list[dict[str, Any]]:
    """Return the elements of a MATLAB structure array, which is read as a list for each field."""
    if not isinstance(structure, dict):
        return list(structure)
    return [dict(zip(structure, row, strict=True)) for row in zip(*structure.values(), strict=True)]


def _events_by_epoch(content: dict[str, Any]) -> list[list[Event]]:
    table = dict(enumerate(_rows(content.get("event", [])), start=1))
    return [_events_of(epoch, table) for epoch in _rows(content.get("epoch", []))]


def _events_of(epoch: dict[str, Any], table: dict[int, Event]) -> list[Event]:
    """Return an epoch's events, with the fields that it repeats (eventtype, ...) and any others."""
    fields = {name: matlab_value(cell) for name, cell in epoch.items()}
    types = fields["eventtype"]
    n_events = len(types) if isinstance(types, list) else int(types is not None)
    events = []
    for k in range(n_events):
        own = {
            name.removeprefix("event"): x[k] if isinstance(x, list) and len(x) == n_events else x
            for name, x in fields.items()
        }
        # The field that is just called "event" gives the row of the table of all events.
        event = table.get(own.pop("", 0), {}) | {"latency": None} | own
        events.append({name: matlab_value(cell) for name, cell in event.items()})
    return events


def _locking_events(epochs: list[list[Event]], sample_ms: float, file: Path) -> list[Event]:
    """Return each epoch's event at latency 0, which is empty where there is none."""
    at_zero = [_at_zero(events, sample_ms) for events in epochs]
    if 2 * sum(map(bool, at_zero)) <= len(epochs) and max(map(len, epochs)) == 1:
        at_zero = epochs  # exporters give an epoch's only event other latencies
    if not any(at_zero):
        raise ValueError(
            f"No epoch of {file} has an event at latency 0, so their labels are unknown. Cut them "
            "again around the stimulus with pop_epoch, or read the file with "
            "mne.read_epochs_eeglab, give the epochs metadata, and pass them with label=."
        )
    triggers = _triggers([{spelling(event["type"]) for event in events} for events in at_zero])
    specific = [[x for x in events if spelling(x["type"]) not in triggers] for events in at_zero]
    alone = {spelling(events[0]["type"]) for events in specific if len(events) == 1}
    locking, joined = [], set()
    for events, all_events in zip(specific, at_zero, strict=True):
        # A response may coincide with the stimulus, whose type other epochs then show alone.
        events = [event for event in events if spelling(event["type"]) in alone] or events
        marks = [x | {"type": None} for x in all_events if spelling(x["type"]) in triggers]
        fields = {k: x for one in reversed(events + marks) for k, x in one.items() if x is not None}
        if len(types := sorted({spelling(event["type"]) for event in events})) > 1:
            fields["type"] = "/".join(types)
            joined.add(fields["type"])
        locking.append(fields)
    if joined:
        warn(
            f"Epochs of {file} have several events at latency 0, so their type is all of them: "
            f"{quote(sorted(joined))}. Delete the extra events, or choose a field with label=."
        )
    return locking


def _triggers(epochs: list[set[str]]) -> set[str]:
    """Return the types that mark the onset of any stimulus, and so tell no epochs apart."""
    epochs = list(filter(None, epochs))
    counts = Counter(kind for kinds in epochs for kind in kinds)
    triggers = set()
    for kind, count in counts.items():
        companions = [frozenset(kinds - {kind}) for kinds in epochs if kinds > {kind}]
        is_common = 2 * count > len(epochs) and count >= _NEARLY * max(counts.values())
        is_general = count == len(epochs) or len(set(companions)) > 1
        if is_common and is_general and 2 * len(companions) > count:
            triggers.add(kind)
    return triggers if len(triggers) < len(counts) else set()


def _at_zero(events: list[Event], sample_ms: float) -> list[Event]:
    """Return the events nearest to latency 0; resampling moves them by less than a sample."""
    timed = [event for event in events if event["type"] != "boundary"]
    distances = np.abs(np.array([event["latency"] for event in timed], dtype=np.float64))
    nearest = np.fmin.reduce(distances, initial=sample_ms - 2 * _SAME_MS)
    return [event for event, ms in zip(timed, distances, strict=True) if ms <= nearest + _SAME_MS]
