"""Which of a study's folders holds a participant's preprocessed runs."""

from pathlib import Path

from neurodecode._core.checks import warn
from neurodecode._core.labels import quote
from neurodecode.io._bids_names import DEEPEST_PIPELINE, entities_of

_NO_PIPELINES = ("sub-", ".", "sourcedata", "rawdata", "stimuli", "code")
_OTHER_RUNS = ("func/*", "*_bold", "*_bold_*")  # as SPM and FSL name and place them
_CHOOSE = "Choose a folder with derivatives=."


def runs_in(folder: Path, participant: str, name: str = "func/sub-*_bold") -> list[Path]:
    """List a participant's NIfTI files whose names fit a pattern."""
    return [
        file
        for home in sorted(folder.glob("sub-*"))
        if entities_of(home).get("sub") == participant
        for session in ("", "*/")
        for file in sorted(home.glob(f"{session}{name}.nii*"))
        if file.name.endswith((".nii", ".nii.gz"))
    ]


def default_folder(root: Path, participant: str) -> Path:
    """Return the folder of preprocessed runs, passing over no other in silence."""
    pipelines = _pipelines(root)
    fmriprep = [x for x in pipelines if "fmriprep" in str(x.relative_to(root)).lower()]
    tops = [x for x in pipelines if x.parent == root and x.name.lower() == "derivatives"]
    chosen = next((x for x in fmriprep + tops if runs_in(x, participant)), root)
    others = [x for x in pipelines if x.resolve() != chosen.resolve()]  # a link is no other

    rivals = [
        folder
        for folder in others
        if runs_in(folder, participant, "func/sub-*_desc-preproc_bold")
        or (folder in fmriprep and runs_in(folder, participant))
    ]
    if rivals and chosen != root:
        raise ValueError(
            f"Participant {participant} has preprocessed runs in several folders: "
            f"{quote(map(str, [chosen, *rivals]))}. {_CHOOSE}"
        )

    if chosen != root:  # an empty folder matters only if it leaves nothing but the raw runs
        others = [folder for folder in others if any(folder.glob("sub-*"))]
    reasons = [x for folder in others if (x := _why_unread(folder, participant, fmriprep))]
    if reasons and runs_in(chosen, participant):
        if chosen == root:
            outcome = "the raw runs are read, which may lack motion correction"
        else:
            outcome = f"the runs of {chosen} are read, which may come from another version"
        warn(f"{'; '.join(reasons)}. So {outcome}. {_CHOOSE}")
    return chosen


def _pipelines(root: Path) -> list[Path]:
    """List the folders within a study that have participants, or fMRIPrep's name, at any level."""
    level, found = [root], []
    for _ in range(DEEPEST_PIPELINE):
        inner = (path for folder in level for path in sorted(folder.glob("*/")))
        level = [x for x in inner if x.is_dir() and not x.name.lower().startswith(_NO_PIPELINES)]
        found += [x for x in level if any(x.glob("sub-*")) or "fmriprep" in x.name.lower()]
    return found


def _why_unread(folder: Path, participant: str, fmriprep: list[Path]) -> str | None:
    """Say why a folder is passed over, if it may be the one that was meant."""
    if runs_in(folder, participant):
        return f"{folder} is not known as fMRIPrep's"
    if folder in fmriprep:
        return f"{folder} has no NIfTI runs of participant {participant}"
    if files := [x for name in _OTHER_RUNS for x in runs_in(folder, participant, name)]:
        return f"{files[0]} is not named as in BIDS, and only nd.io.read_fmri reads such runs"
    return None
