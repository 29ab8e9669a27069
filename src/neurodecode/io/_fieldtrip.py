"""FieldTrip's structures of trials: raw data, or timelock data that kept its trials.

MNE reads only the first kind, with numbers in ``trialinfo``, and takes reference sensors for
brain data.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.labels import quote
from neurodecode._engine.typing import Array
from neurodecode.io._files import read_mat, reading
from neurodecode.io._recording import Recording, as_names, matlab_value

_AXES = ["rpt", "chan", "time"]
_SAME_TIME = 1e-5  # seconds
_OBJECT_MARK = 0xDD000000  # begins the reference to an object in version 7.3
_DECIMALS = 9  # MATLAB's ranges leave time 0 at 1e-17 or so

_METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001}
_HEAD_RADIUS = 0.1  # metres
_NOSE_ALONG_X = ("ctf", "4d", "bti", "eeglab", "als")  # in MNE it points along y

# FieldTrip's channel types as MNE's, with the coil by which MNE knows a MEG system.
_COILS = {
    "megmag": ("mag", "FIFFV_COIL_POINT_MAGNETOMETER"),
    "meg": ("mag", "FIFFV_COIL_POINT_MAGNETOMETER"),
    "meggrad": ("mag", "FIFFV_COIL_AXIAL_GRAD_5CM"),
    "megaxial": ("mag", "FIFFV_COIL_AXIAL_GRAD_5CM"),
    "megplanar": ("grad", "FIFFV_COIL_VV_PLANAR_T1"),
    "refmag": ("ref_meg", "FIFFV_COIL_MAGNES_REF_MAG"),
    "megref": ("ref_meg", "FIFFV_COIL_MAGNES_REF_MAG"),
    "refgrad": ("ref_meg", "FIFFV_COIL_MAGNES_REF_GRAD"),
    "refplanar": ("ref_meg", "FIFFV_COIL_MAGNES_REF_GRAD"),
}
_ELECTRODES = ("eeg", "ecog", "seeg", "dbs", "eog", "ecg", "emg")
# The names that MEG systems give their sensors, for files without chantype.
_SYSTEMS = {
    "ctf": {
        "meggrad": r"M[LRZ][CFOPT]\d\d",
        "refmag": r"B[GPQR][1-3]",
        "refgrad": r"[GPQR][1-3]{2}",
    },
    "neuromag": {"megplanar": r"MEG ?\d{3}[23]", "megmag": r"MEG ?\d{3}1"},
    "4d": {"megmag": r"A\d{1,3}", "refmag": r"M[CLR][xyz]a?A?", "refgrad": r"G[xyz]{2}A?"},
    "yokogawa": {"meggrad": r"AG\d{3}", "refmag": r"RM\d{3}"},
}
_BY_PREFIX = {"EOG": "eog", "ECG": "ecg", "EMG": "emg", "STI": "stim"}


def read_fieldtrip(file: Path) -> Recording:
    """Read a MATLAB file; ``trialinfo`` is the metadata, and its first column the labels."""
    content = read_mat(file)
    found = [value for value in content.values() if isinstance(value, dict) and "trial" in value]
    if len(found) != 1:
        raise ValueError(
            f"{file} must hold one FieldTrip structure with trials, but has {len(found)} among "
            f"{quote(content)}. Save the one that you want alone; ft_timelockanalysis keeps its "
            "trials with cfg.keeptrials = 'yes'."
        )
    structure = found[0]
    if absent := [field for field in ("label", "time", "trialinfo") if field not in structure]:
        raise ValueError(f"The structure in {file} has no {quote(absent)}. Add that field.")
    times = _times(structure["time"], file)
    with reading(file, "FieldTrip epochs"):
        channels = _texts(structure["label"])
        data = _data(structure, len(channels), len(times))
        rate = (len(times) - 1) / np.ptp(times) if len(times) > 1 else structure.get("fsample", 1)
        info = _info(structure, channels, float(np.float32(rate)))
    metadata = _metadata(structure["trialinfo"], len(data), file)
    return Recording(data, info, times, as_names(metadata.iloc[:, 0]), metadata)


def _texts(cells: Any) -> list[str]:
    """Return a cell array of text, which is read as a plain string if it has one cell."""
    return [str(cell).strip() for cell in np.ravel(np.array(cells, dtype=object))]


def _times(time: Any, file: Path) -> Array:
    axes = [np.ravel(axis) for axis in (time if isinstance(time, list) else [time])]
    for k, axis in enumerate(axes):
        if axis.shape != axes[0].shape or not np.allclose(axis, axes[0], rtol=0, atol=_SAME_TIME):
            raise ValueError(
                f"Trials 1 and {k + 1} of {file} differ in their times. Use ft_redefinetrial first."
            )
    return axes[0].astype(np.float64).round(_DECIMALS)


def _data(structure: dict[str, Any], n_channels: int, n_times: int) -> Array:
    """Return trials x channels x times; axes of length 1 were lost in reading."""
    data = np.asarray(structure["trial"], dtype=np.float64)
    dimord = structure.get("dimord")
    axes = dimord.split("_") if isinstance(dimord, str) else []
    if sorted(axes) != sorted(_AXES) or isinstance(structure["trial"], list):
        axes = _AXES
    sizes = {"rpt": data.size // (n_channels * n_times), "chan": n_channels, "time": n_times}
    shape = [sizes[axis] for axis in axes]
    if [n for n in shape if n != 1] != [n for n in data.shape if n != 1]:
        raise ValueError(f"trial has shape {data.shape} for {n_channels} labels, {n_times} times")
    return data.reshape(shape).transpose([axes.index(axis) for axis in _AXES])


def _metadata(trialinfo: Any, n_trials: int, file: Path) -> pd.DataFrame:
    """Return a table of a matrix, a cell array, or structures."""
    if _is_object(trialinfo):
        table = pd.DataFrame()
    elif isinstance(trialinfo, dict):
        table = pd.DataFrame(trialinfo, index=range(n_trials) if n_trials == 1 else None)
    elif isinstance(trialinfo, list) and all(isinstance(row, dict) for row in trialinfo):
        table = pd.DataFrame(trialinfo)
    elif n_trials == 1:
        table = pd.DataFrame([np.ravel(np.array(trialinfo, dtype=object))])
    elif isinstance(trialinfo, list) and not any(isinstance(row, list) for row in trialinfo):
        # Version 7.3 lists the cells of a matrix one column after another.
        starts = range(0, len(trialinfo), n_trials) if len(trialinfo) % n_trials == 0 else []
        table = pd.DataFrame(dict(enumerate(trialinfo[k : k + n_trials] for k in starts)))
    else:
        table = pd.DataFrame(trialinfo if np.iterable(trialinfo) else [])
    if len(table) != n_trials or table.empty:
        raise ValueError(
            f"The trialinfo of {file} must be a matrix or a cell array with a row for each of its "
            f"{n_trials} trials. Convert a table with table2cell, and strings with cellstr."
        )
    return table.map(matlab_value).infer_objects()


def _is_object(value: Any) -> bool:
    """Tell a MATLAB table or string, of which only a record of where it lies can be read."""
    if isinstance(value, dict):
        return "s0" in value or "_Class" in value
    is_reference = isinstance(value, np.ndarray) and value.dtype == np.uint32
    return value is None or (is_reference and _OBJECT_MARK in value)


def _info(structure: dict[str, Any], channels: list[str], sfreq: float) -> Any:
    import mne
    from mne.io.constants import FIFF

    grad, elec, header = (_part(structure, name) for name in ("grad", "elec", "hdr"))
    kinds = _kinds_by_name(channels, _texts(grad["label"]))
    kinds |= dict.fromkeys(_texts(elec["label"]), "eeg")
    for part in elec, header, grad:
        stated = zip(_texts(part["label"]), _texts(part.get("chantype", [])), strict=False)
        kinds |= {name: kind for name, kind in stated if kind in _COILS or kind in _ELECTRODES}
    types = [kinds.get(name) or _BY_PREFIX.get(name[:3].upper(), "misc") for name in channels]
    info = mne.create_info(channels, sfreq, [_COILS.get(kind, [kind])[0] for kind in types])

    electrodes = _vectors(elec, "chanpos" if "chanpos" in elec else "elecpos", _unit(elec))
    if electrodes := {name: electrodes[name] for name in channels if name in electrodes}:
        montage = mne.channels.make_dig_montage(electrodes, coord_frame="head")
        info.set_montage(montage, on_missing="ignore")
    positions, normals = _vectors(grad, "chanpos", _unit(grad)), _vectors(grad, "chanori", 1.0)
    for channel, name, kind in zip(info["chs"], channels, types, strict=True):
        if kind in _COILS:
            channel["coil_type"] = FIFF[_COILS[kind][1]]
            channel["coord_frame"] = FIFF.FIFFV_COORD_HEAD
            channel["loc"][:3] = positions.get(name, np.nan)
            channel["loc"][3:] = _axes_around(normals.get(name)).ravel()
    return info


def _kinds_by_name(channels: list[str], in_grad: list[str]) -> dict[str, str]:
    """Return the types of the sensors whose names show a MEG system."""
    for system, patterns in _SYSTEMS.items():
        if system == "4d" and not in_grad:  # BioSemi's electrodes are A1, A2, ... too
            continue
        kinds = {
            name: kind
            for name in in_grad or channels
            for kind, pattern in patterns.items()
            if re.fullmatch(rf"{pattern}(-\d+)?", name)
        }
        if any(_COILS[kind][0] != "ref_meg" for kind in kinds.values()):
            return kinds
    return {}


def _part(structure: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a structure that describes channels; FieldTrip may leave it out or empty."""
    part = structure.get(name)
    return part if isinstance(part, dict) and "label" in part else {"label": []}


def _unit(sensors: dict[str, Any]) -> float:
    """Return the metres in one unit of position: as stated, or as the size of a head implies."""
    if (unit := str(sensors.get("unit"))) in _METRES:
        return _METRES[unit]
    positions = np.abs(np.ravel(sensors.get("chanpos", sensors.get("elecpos", []))))
    extent = np.fmax.reduce(positions, initial=_HEAD_RADIUS)
    return 10.0 ** np.round(np.log10(_HEAD_RADIUS / extent))


def _vectors(sensors: dict[str, Any], field: str, unit: float) -> dict[str, Array]:
    """Return each sensor's position or direction along MNE's axes, where it is known."""
    vectors = unit * np.reshape(sensors.get(field, []), (-1, 3))
    if str(sensors.get("coordsys")).lower() in _NOSE_ALONG_X:
        vectors = vectors[:, [1, 0, 2]] * [-1, 1, 1]
    named = zip(_texts(sensors["label"]), vectors, strict=False)
    return {name: vector for name, vector in named if np.isfinite(vector).all()}


def _axes_around(normal: Array | None) -> Array:
    """Return a coil's three axes as rows, of which the last is its normal."""
    if normal is None or not normal.any():
        return np.eye(3)
    normal = normal / np.linalg.norm(normal)
    first = np.linalg.svd(normal[None])[2][1]  # any direction at a right angle
    return np.array([first, np.cross(normal, first), normal])
