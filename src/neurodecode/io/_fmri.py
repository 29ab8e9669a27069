"""From NIfTI runs and their events to trials."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.checks import check_choice, warn
from neurodecode._core.labels import as_labels, folded, quote, spelling
from neurodecode._core.trials import Trials
from neurodecode._engine.chunks import spans
from neurodecode._engine.memory import check_memory
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.io._events import Events, read_confounds, read_events
from neurodecode.io._files import reading
from neurodecode.io._volumes import (
    as_list,
    check_finite,
    image_name,
    keep_usable,
    load_image,
    mask_voxels,
    read_voxels,
)
from neurodecode.preprocessing._cleaning import (
    BLOCK_VALUES,
    check_t_r,
    clean_block,
    nuisance_basis,
    window_bounds,
)

_UNITS_PER_SECOND = {"sec": 1, "msec": 1_000, "usec": 1_000_000, "unknown": 1}


def read_fmri(
    bold_files: Any,
    events_files: Any,
    mask: Any = None,
    *,
    label: str = "trial_type",
    delay: float = 4.0,
    window: float | None = 4.0,
    method: str = "window",
    t_r: Any = None,
    start_time: Any = 0.0,
    mask_threshold: float | None = None,
    detrend: bool = True,
    standardize: bool = True,
    confounds: Any = None,
    confound_columns: Sequence[str] | None = None,
    runs: Any = None,
    n_jobs: int | None = None,
) -> Trials:
    """Read preprocessed runs into one response for each event.

    The defaults follow Anderson et al. (2017): each voxel of each run is detrended and z-scored,
    and an event's response is the mean of the volumes from 4 up to 8 s after its onset. Only one
    run is in memory at a time.

    Parameters
    ----------
    bold_files : list of paths or images
        One 4-D NIfTI image for each run, all on one grid.
    events_files : list of paths or data frames
        One BIDS events table for each run, with ``onset`` in seconds.
    mask : path or image, optional
        The voxels to read, such as grey matter. The default is all that vary.
    label : str, default="trial_type"
        The events' column of words or classes. Events labelled ``n/a`` are left out and counted.
    delay : float, default=4.0
        Seconds from an onset to the start of its window.
    window : float or None, default=4.0
        The window's length in seconds; None takes each event's ``duration``.
    method : {"window", "glm"}, default="window"
        "window" averages the volumes in ``[onset + delay, onset + delay + window)``. "glm" gives
        least-squares betas of one regressor for each event: its ``duration`` convolved with
        nilearn's Glover response.
    t_r : float or list of float, optional
        The repetition time in seconds. The default is that of the header and the JSON sidecar,
        which must agree.
    start_time : float or list of float, default=0.0
        Volume i lies at ``start_time + i * t_r`` seconds.
    mask_threshold : float, optional
        Keep the voxels above this value. A probability map needs it.
    detrend, standardize : bool, default=True
        As in `neurodecode.preprocessing.clean_run`.
    confounds : list of paths, data frames or arrays, optional
        For each run, volumes x signals to regress out. The first row may have gaps.
    confound_columns : list of str, optional
        The confounds to use. The default is all.
    runs : array-like of shape (n_runs,), optional
        The name of each run. The default is 1, 2, ...
    n_jobs : int, optional
        Threads for cleaning. The default is every core that the process is allowed.

    Returns
    -------
    Trials
        In file order, with the events as ``metadata``. A voxel that is flat or NaN throughout any
        run leaves ``data`` and ``mask``, and ``left_out`` counts it.
    """
    check_choice(method, "method", ["window", "glm"])
    images = [load_image(file) for file in as_list(bold_files)]
    n_runs = len(images)
    if not n_runs:
        raise ValueError("bold_files is empty. Check the pattern that lists the runs.")
    sources = _for_each_run(as_list(events_files), n_runs, "events_files")
    nuisance = [None] * n_runs if confounds is None else as_list(confounds)
    _for_each_run(nuisance, n_runs, "confounds")
    for others in sources, nuisance:
        _check_pairing(images, others)
    runs = np.arange(1, n_runs + 1) if runs is None else as_labels(runs, "runs", n_runs)
    t_rs, starts = (
        _for_each_run([value] * n_runs if np.ndim(value) == 0 else list(value), n_runs, name)
        for name, value in (("t_r", t_r), ("start_time", start_time))
    )
    inside = mask_voxels(mask, mask_threshold, images)
    events = [read_events(source, label, k + 1) for k, source in enumerate(sources)]

    plans = []  # every run is checked before the first is read
    for k, image in enumerate(images):
        if image.ndim != 4:
            raise ValueError(f"{image_name(image)} holds maps, not a run. See nd.io.read_betas.")
        seconds = repetition_time(image) if t_rs[k] is None else check_t_r(t_rs[k])
        basis = _basis(image, detrend, standardize, nuisance[k], confound_columns)
        if method == "glm":
            weights = _glm_weights(events[k], seconds, starts[k], basis)
        else:
            weights = _window_weights(events[k], seconds, delay - starts[k], window, len(basis))
        plans.append((basis, weights))

    counts = [len(weights) for _, weights in plans]
    shape = sum(counts), int(inside.sum())
    check_memory(8.0 * shape[0] * shape[1], f"{shape} trials x voxels", "Use a smaller mask.")
    data, usable = np.empty(shape), np.ones(shape[1], dtype=bool)
    for image, plan, rows in zip(
        images, plans, np.split(data, np.cumsum(counts)[:-1]), strict=True
    ):
        usable &= _read_run(image, inside, *plan, standardize, rows, n_jobs)
    fields = keep_usable(data, usable, inside, images[0].affine)
    fields["left_out"]["unlabelled events"] = sum(int((~run.labelled).sum()) for run in events)
    return Trials(
        labels=_labels(events),
        runs=np.repeat(runs, counts),
        metadata=pd.concat([run.table[run.labelled] for run in events], ignore_index=True),
        **fields,
    )


def _for_each_run(values: list[Any], n_runs: int, name: str) -> list[Any]:
    if len(values) != n_runs:
        raise ValueError(
            f"There are {n_runs} runs, but {name} has {len(values)} entries. "
            "Give one for each run, in the same order."
        )
    return values


def _check_pairing(images: list[Any], tables: list[Any]) -> None:
    """Refuse two lists whose file names give the same runs in different orders."""

    def numbers(files: list[Any]) -> list[list[int]]:
        names = [Path(file).name if isinstance(file, str | Path) else "" for file in files]
        return [[int(n) for n in re.findall(r"run[-_]?(\d+)", name.lower())] for name in names]

    ours, theirs = numbers([image.get_filename() for image in images]), numbers(tables)
    if ours != theirs and sorted(ours) == sorted(theirs) and all(ours):
        k = next(k for k in range(len(ours)) if ours[k] != theirs[k])
        raise ValueError(
            f"{image_name(images[k])} is paired with {tables[k]}, which names another run. "
            "Sort both lists alike."
        )


def _labels(events: list[Events]) -> Array:
    labels = [x for run in events for x in run.labels[run.labelled]]
    spellings = defaultdict(set)
    for word in labels:
        spellings[folded(word)].add(spelling(word))
    if rivals := [word for forms in spellings.values() if len(forms) > 1 for word in sorted(forms)]:
        warn(
            f"The labels {quote(rivals)} differ only in letter case, and count as different words. "
            "If they are the same, spell them alike in the events."
        )
    return np.array(labels, dtype=object)


def read_sidecar(file: Path) -> dict[str, Any]:
    """Return the fields of a JSON sidecar."""
    with reading(file, "a JSON sidecar"):
        return dict(json.loads(file.read_text(encoding="utf-8-sig")))


def repetition_time(image: Any, sidecar: dict[str, Any] | None = None) -> float:
    """Return the seconds between volumes on which a run's header and sidecar agree."""
    name, remedy = image_name(image), "Pass the repetition time in seconds as t_r=."
    if sidecar is None:
        file = Path(re.sub(r"\.nii(\.gz)?$", "", name, flags=re.IGNORECASE) + ".json")
        sidecar = read_sidecar(file) if image.get_filename() and file.is_file() else {}
    stated = sidecar.get("RepetitionTime")
    step = float(str(image.header.get_zooms()[3]))  # the decimal number that float32 stands for
    unit = image.header.get_xyzt_units()[1] if hasattr(image.header, "get_xyzt_units") else None
    # Software that knows no repetition time writes 0, or 1 without a unit.
    absent = not step > 0 or unit not in _UNITS_PER_SECOND or (unit, step) == ("unknown", 1)
    seconds = np.nan if absent else step / _UNITS_PER_SECOND[str(unit)]
    header = f"The header of {name} gives {step:g} (unit: {unit}) as the repetition time"
    if stated is not None:
        if not isinstance(stated, int | float) or abs(seconds - stated) > 1e-3:
            raise ValueError(f"{header}, but its JSON sidecar gives {stated!r} s. {remedy}")
        seconds = stated
    if not 0.02 <= seconds <= 30:
        raise ValueError(f"{header}, so the real one is missing or in another unit. {remedy}")
    return float(seconds)


def _basis(
    image: Any, detrend: bool, standardize: bool, source: Any, columns: Sequence[str] | None
) -> Array:
    if source is None and columns is not None:
        raise ValueError("confound_columns needs confounds: one table for each run.")
    confounds = None if source is None else read_confounds(source, columns)
    try:
        return nuisance_basis(image.shape[3], detrend, standardize, confounds)
    except ValueError as error:
        place = source if isinstance(source, str | Path) else image_name(image)
        raise ValueError(f"{place}: {error}") from None


def _durations(events: Events) -> Array:
    if (unknown := np.flatnonzero(events.labelled & ~(events.durations >= 0))).size:
        raise ValueError(f"{events.names[unknown[0]]} has no duration. Add it, in seconds.")
    return events.durations


def _window_weights(
    events: Events, t_r: float, delay: float, window: float | None, n_volumes: int
) -> Array:
    """Return the trials x volumes matrix that averages each event's window."""
    rows = np.flatnonzero(events.labelled)
    lengths = _durations(events)[rows] if window is None else window
    names = [events.names[row] for row in rows]
    first, stop = window_bounds(events.onsets[rows] + delay, lengths, t_r, n_volumes, names).T
    volumes = np.arange(n_volumes)[:, None]
    return (((first <= volumes) & (volumes < stop)) / (stop - first)).T


def _glm_weights(events: Events, t_r: float, start: float, basis: Array) -> Array:
    """Return the trials x volumes matrix that gives betas; unlabelled events are modelled too."""
    from nilearn.glm.first_level import compute_regressor

    times = start + t_r * np.arange(len(basis))
    durations = np.nan_to_num(_durations(events))
    within = (times[0] - 24 <= events.onsets) & (events.onsets < times[-1] - t_r)
    if (outside := np.flatnonzero(events.labelled & ~within)).size:
        raise ValueError(
            f"{events.names[outside[0]]} has no response within the run, which ends at "
            f"{times[-1]:g} s. Check that onsets are in seconds, or remove that event."
        )
    rows = np.flatnonzero(within)
    regressors = [
        compute_regressor(np.array([[events.onsets[k]], [durations[k]], [1.0]]), "glover", times)[0]
        for k in rows
    ]
    design = np.column_stack([*regressors, basis if basis.size else np.ones(len(times))])
    inverse = np.linalg.pinv(design, rtol=1e-8)
    # A beta can be estimated if the model gives back that regressor, and nothing else, for it.
    confounded = np.einsum("et,te->e", inverse, design)[: len(rows)] < 1 - 1e-6
    if (lost := rows[confounded & events.labelled[rows]]).size:
        raise ValueError(
            f"{events.names[lost[0]]} cannot be told apart from other events and confounds. "
            "Remove events that share an onset, or use method='window'."
        )
    return inverse[: len(rows)][events.labelled[rows]]


def _read_run(
    image: Any,
    inside: Array,
    basis: Array,
    weights: Array,
    standardize: bool,
    out: Array,
    n_jobs: int | None,
) -> Array:
    """Write a run's responses to `out`, and return which voxels vary."""
    signals = read_voxels(image, inside)
    check_finite(signals, inside, image_name(image))
    blocks = spans(signals.shape[1], BLOCK_VALUES // len(signals))
    results = Run(n_jobs).map(
        _respond, [signals[:, b] for b in blocks], basis, weights, standardize
    )
    usable = np.empty(signals.shape[1], dtype=bool)
    for block, result in zip(blocks, results, strict=True):
        out[:, block], usable[block] = result
    if not usable.any():
        raise ValueError(f"Every voxel of {image_name(image)} within the mask is flat or NaN.")
    return usable


def _respond(
    signals: Array, basis: Array, weights: Array, standardize: bool
) -> tuple[Array, Array]:
    cleaned, varies = clean_block(signals, basis, standardize)
    cleaned[:, ~varies] = 0.0
    return weights @ cleaned, varies
