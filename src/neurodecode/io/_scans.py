"""The images of one run, and the time of each volume."""

import itertools
import json
import math
import numbers
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neurodecode._core.checks import warn
from neurodecode._engine.typing import Array
from neurodecode.io._bids_names import applicable
from neurodecode.io._files import reading
from neurodecode.io._volumes import as_list, count_volumes, image_name, load_image
from neurodecode.preprocessing._cleaning import check_t_r

_UNITS_PER_SECOND = {"sec": 1, "msec": 1_000, "usec": 1_000_000, "unknown": 1}
_SHORTEST_STEP, _LONGEST_STEP = 0.02, 30.0  # seconds between volumes
_SAME_TIME = 1e-3  # seconds


@dataclass(frozen=True)
class Scan:
    """One run: a 4-D image, or an image for each volume."""

    images: list[Any]
    raw: Path | None = None  # the BIDS folder that the run derives from

    @property
    def name(self) -> str:
        """The run's name in a message."""
        return image_name(self.images[0])

    @property
    def n_volumes(self) -> int:
        """The run's length."""
        return sum(map(count_volumes, self.images))

    def companions(self, suffix: str) -> list[Path]:
        """List the BIDS files that apply to the run, the most specific last."""
        return applicable(Path(self.name), suffix, self.raw)

    def sidecar(self) -> dict[str, Any]:
        """Return the fields of the JSON file beside the run, and those that it inherits."""
        from nibabel.filename_parser import splitext_addext

        files = self.companions("bold.json")
        beside = Path(splitext_addext(self.name)[0] + ".json")
        if self.images[0].get_filename() and beside.is_file():
            files.append(beside)
        fields: dict[str, Any] = {}
        for file in files:
            with reading(file, "a JSON sidecar"):
                fields |= json.loads(file.read_text(encoding="utf-8-sig"))
        return {key: value for key, value in fields.items() if value is not None}


def as_scans(bold_files: Any) -> list[Scan]:
    """Return the runs in a list. A list of single volumes is one run."""
    scans = [
        item if isinstance(item, Scan) else Scan([load_image(file) for file in as_list(item)])
        for item in as_list(bold_files)
    ]
    if not scans or not all(scan.images for scan in scans):
        raise ValueError("bold_files is or holds an empty list. Check the pattern of the files.")
    images = [image for scan in scans for image in scan.images]
    if others := [image for image in images if len(getattr(image, "shape", ())) not in (3, 4)]:
        raise ValueError(f"{image_name(others[0])} is not a run of volumes. See nd.io.read_betas.")
    if all(scan.n_volumes == 1 for scan in scans):
        scans = [Scan(images)]
    for scan in scans:
        if scan.n_volumes == 1:
            raise ValueError(
                f"{scan.name} holds one volume, not a run. Give each run as a 4-D image or as a "
                "list of its volumes. For maps, see nd.io.read_betas."
            )
        if len(scan.images) > 1:
            _check_series(scan.images)
    return scans


def _check_series(images: list[Any]) -> None:
    """Refuse a list that is not the volumes of one run, in the order of their numbers."""
    if whole := [image for image in images if count_volumes(image) > 1]:
        raise ValueError(
            f"{image_name(whole[0])} is a whole run within a list of volumes. "
            "Make it an entry of bold_files itself."
        )
    for one, other in itertools.pairwise(map(image_name, images)):
        first, second = re.split(r"(\d+)", one), re.split(r"(\d+)", other)
        same_text = first[::2] == second[::2]
        if same_text and list(map(int, first[1::2])) > list(map(int, second[1::2])):
            raise ValueError(
                f"The volumes are out of order: {one} precedes {other}. Sort them by number, "
                "as with sorted(files, key=lambda file: (len(str(file)), str(file)))."
            )


def volume_times(scan: Scan, t_r: float | None, start_time: Any) -> Array:
    """Return the time of each volume on the events' clock; arguments override the sidecar."""
    sidecar = scan.sidecar()
    if start_time is None:
        start_time = sidecar.get("StartTime", 0.0)
    if not isinstance(start_time, numbers.Real) or not math.isfinite(start_time):
        raise ValueError(
            f"The start time of {scan.name} is {start_time!r}, not a number of seconds. "
            "Correct StartTime in its JSON sidecar, or pass start_time=."
        )
    listed = sidecar.get("VolumeTiming")
    if t_r is None and listed is not None:
        return float(start_time) + _listed_times(scan, listed)
    step = _repetition_time(scan, sidecar) if t_r is None else check_t_r(t_r)
    times = step * np.arange(scan.n_volumes)
    if listed is not None and not np.array_equal(listed, times):
        warn(f"t_r overrides the VolumeTiming of {scan.name}. Leave t_r out to use that.")
    return float(start_time) + times


def _listed_times(scan: Scan, listed: Any) -> Array:
    times = np.asarray(listed)
    if times.shape != (scan.n_volumes,):
        fault = f"has {times.size} entries for {scan.n_volumes} volumes"
    elif times.dtype.kind not in "iuf" or not (np.diff(times) > 0).all():
        fault = "is not a list of rising numbers"
    elif not _SHORTEST_STEP <= np.diff(times).min() <= _LONGEST_STEP:
        fault = f"puts volumes {np.diff(times).min():g} s apart"
    else:
        return times.astype(np.float64)
    raise ValueError(
        f"VolumeTiming in the JSON sidecar of {scan.name} {fault}. List the time of each volume "
        "in seconds there or, if they are evenly spaced, pass t_r=."
    )


def _repetition_time(scan: Scan, sidecar: dict[str, Any]) -> float:
    """Return the seconds between volumes on which a run's header and sidecar agree."""
    step, unit = _header_step(scan.images[0])
    # Software that knows no repetition time writes 0, or 1 without a unit.
    absent = not step > 0 or unit not in _UNITS_PER_SECOND or (unit, step) == ("unknown", 1)
    seconds = np.nan if absent else step / _UNITS_PER_SECOND[unit]
    header = f"The header of {scan.name} gives {step:g} (unit: {unit}) as the repetition time"
    remedy = "Pass the repetition time in seconds as t_r=."
    if (stated := sidecar.get("RepetitionTime")) is not None:
        if not isinstance(stated, int | float) or abs(seconds - stated) > _SAME_TIME:
            raise ValueError(f"{header}, but its JSON sidecar gives {stated!r} s. {remedy}")
        seconds = stated
    if not _SHORTEST_STEP <= seconds <= _LONGEST_STEP:
        raise ValueError(f"{header}, so the real one is missing or in another unit. {remedy}")
    return float(seconds)


def _header_step(image: Any) -> tuple[float, str]:
    import nibabel

    if count_volumes(image) == 1:
        return 0.0, "none"
    step = float(str(image.header.get_zooms()[3]))  # the decimal number that float32 stands for
    if isinstance(image, nibabel.MGHImage):
        return step, "msec"
    if isinstance(image, nibabel.Nifti1Pair):
        return step, image.header.get_xyzt_units()[1]
    return step, "none"
