"""One participant of a BIDS or fMRIPrep folder."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neurodecode._core.checks import warn
from neurodecode._core.labels import quote
from neurodecode._core.trials import Trials
from neurodecode._engine.typing import PathLike
from neurodecode.io._fmri import read_fmri, read_sidecar, repetition_time
from neurodecode.io._volumes import load_image, mask_voxels


def read_bids(
    root: PathLike,
    participant: str | int,
    *,
    derivatives: PathLike | None = None,
    entities: dict[str, Any] | None = None,
    mask: Any = None,
    confound_columns: Sequence[str] | None = None,
    **options: Any,
) -> Trials:
    """Read one participant's runs from a BIDS folder, preprocessed by fMRIPrep if it was.

    Events and sidecars are inherited from higher folders, as BIDS prescribes. A ``StartTime`` that
    slice-timing correction left in a sidecar is honoured.

    Parameters
    ----------
    root : path
        The BIDS folder, which holds the events.
    participant : str or int
        Such as ``"01"`` or ``"sub-01"``.
    derivatives : path, optional
        The folder of preprocessed runs. The default is the first of ``derivatives/fmriprep*``,
        ``derivatives`` and `root` that has runs of this participant.
    entities : dict, optional
        Parts of the file name that choose among runs, such as ``{"task": "words", "space":
        "T1w"}``. The runs that remain may differ only in ``ses``, ``run`` and ``dir``.
    mask : path or image, optional
        The default is the voxels within all of fMRIPrep's brain masks, if there are any.
    confound_columns : list of str, optional
        The columns of fMRIPrep's confounds to regress out. The default is none.
    **options
        Further arguments of `read_fmri`.

    Returns
    -------
    Trials
        With runs numbered from 1 in order of session and run.
    """
    root = Path(root).expanduser()
    wanted = {key: _plain(value) for key, value in (entities or {}).items()}
    wanted["sub"] = _plain(str(participant).removeprefix("sub-"))
    folders = [*sorted(root.glob("derivatives/fmriprep*")), root / "derivatives", root]
    if derivatives is not None:
        folders = [Path(derivatives).expanduser()]
    folder, files = _find_runs(folders, wanted)
    if derivatives is None and folder == root and any(map(Path.is_dir, folders[:-2])):
        warn(
            f"{folders[0]} has no NIfTI runs of participant {participant}, so the raw runs are "
            "read, which may lack motion correction. Choose a folder with derivatives=."
        )
    images = [load_image(file) for file in files]
    relatives = [file.relative_to(folder) for file in files]

    sidecars: list[dict[str, Any]] = [{} for _ in files]
    for sidecar, relative in zip(sidecars, relatives, strict=True):
        for file in _inherited(relative, [root, folder], "bold.json"):
            sidecar |= read_sidecar(file)
    if options.get("t_r") is None:
        options["t_r"] = [repetition_time(*run) for run in zip(images, sidecars, strict=True)]
    options.setdefault("start_time", [sidecar.get("StartTime", 0.0) for sidecar in sidecars])
    events = [_nearest(relative, [root, folder], "events.tsv") for relative in relatives]
    if confound_columns is not None and "confounds" not in options:
        options["confounds"] = [
            _nearest(relative, [folder], "desc-confounds_*.tsv") for relative in relatives
        ]
    if mask is None:
        mask = _common_mask(relatives, folder, images)
    return read_fmri(images, events, mask, confound_columns=confound_columns, **options)


def _plain(value: Any) -> str:
    """Return an entity's value without leading zeros."""
    return str(int(value)) if str(value).isdecimal() else str(value)


def _entities(file: Path) -> dict[str, str]:
    return {key: _plain(value) for key, value in re.findall(r"([a-z]+)-([^_.]+)", file.name)}


def _find_runs(folders: list[Path], wanted: dict[str, str]) -> tuple[Path, list[Path]]:
    for folder in folders:
        files = [
            file
            for home in folder.glob("sub-*")
            if _entities(home).get("sub") == wanted["sub"]
            for file in home.glob("**/func/sub-*_bold.nii*")
            if file.name.endswith((".nii", ".nii.gz"))
        ]
        if files:
            break
    else:
        raise FileNotFoundError(
            f"There are no NIfTI runs of participant {wanted['sub']} in "
            f"{quote(map(str, folders))}. Check participant, root and derivatives."
        )
    runs = {file: _entities(file) for file in files if wanted.items() <= _entities(file).items()}
    if not runs:
        raise FileNotFoundError(f"No run matches {wanted} among {quote(f.name for f in files)}.")
    for key in sorted({key for run in runs.values() for key in run} - {"ses", "run", "dir"}):
        if len(values := {run.get(key, "") for run in runs.values()}) > 1:
            raise ValueError(
                f"The runs in {folder} differ in {key!r}: {quote(sorted(values))}. "
                f"Choose one, as in entities={{{key!r}: {max(values)!r}}}."
            )

    def order(file: Path) -> list[str]:
        return [runs[file].get(key, "").zfill(20) for key in ("ses", "run", "dir")]

    if len({tuple(order(file)) for file in runs}) < len(runs):
        raise ValueError(f"{folder} holds a run twice among {quote(f.name for f in runs)}.")
    return folder, sorted(runs, key=order)


def _inherited(run: Path, roots: list[Path], suffix: str) -> list[Path]:
    """List the files that apply to a run, from the most general to the most specific."""
    own = _entities(run).items() | _entities(Path(suffix)).items()
    # Only entities may precede the suffix, so that a copy such as run-1_old_events.tsv is ignored.
    name = re.compile(r"([a-z]+-[^_]+_)*" + fnmatch.translate(suffix))
    return [
        file
        for root in dict.fromkeys(roots)
        for parent in reversed(run.parents)
        for file in sorted((root / parent).glob(f"*{suffix}"), key=lambda f: len(f.name))
        if name.fullmatch(file.name) and _entities(file).items() <= own
    ]


def _nearest(run: Path, roots: list[Path], suffix: str) -> Path:
    if not (files := _inherited(run, roots, suffix)):
        raise FileNotFoundError(
            f"No *{suffix} in {roots[0]} applies to {run.name}. "
            "Check root and derivatives, or choose other runs with entities=."
        )
    return files[-1]


def _common_mask(runs: list[Path], folder: Path, images: list[Any]) -> Any:
    import nibabel

    masks = [
        mask_voxels(file, None, [image])
        for run, image in zip(runs, images, strict=True)
        for file in _inherited(run, [folder], "desc-brain_mask.nii*")[-1:]
        if _entities(file).get("space") == _entities(run).get("space")
    ]
    if not masks:
        return None
    mask_voxels(None, None, images)  # masks can be combined only on one grid
    return nibabel.Nifti1Image(np.all(masks, axis=0).astype(np.uint8), images[0].affine)
