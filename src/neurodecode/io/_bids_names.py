"""What the name of a BIDS file says, and which other files apply to it."""

import fnmatch
import re
from pathlib import Path
from typing import Any

CONFOUNDS = "desc-confounds_*.tsv"
DEEPEST_PIPELINE = 4  # folders below the study's, as in derivatives/preproc/fmriprep/v24


def plain(value: Any) -> str:
    """Return an entity's value without leading zeros."""
    return str(int(value)) if str(value).isdecimal() else str(value)


def entities_of(file: Path) -> dict[str, str]:
    """Return the parts of a file's name, such as ``{"sub": "1", "task": "words"}``."""
    return {key: plain(value) for key, value in re.findall(r"([a-z]+)-([^_.]+)", file.name)}


def applicable(run: Path, suffix: str, raw: Path | None = None) -> list[Path]:
    """List the files that apply to a run, from the most general to the most specific.

    They lie in the run's own data set or, before that, in the `raw` one that it derives from.
    """
    if not fnmatch.fnmatch(run.name, "sub-*_bold.*"):
        return []
    run = run.absolute()
    homes = [folder for folder in run.parents[1:3] if folder.name.startswith("sub-")]
    root = homes[0].parent if homes else run.parent
    roots = [_study_of(root) if raw is None else raw.absolute(), root]
    own = entities_of(run).items() | entities_of(Path(suffix)).items()
    # Only entities may precede the suffix, so that a copy such as run-1_old_events.tsv is ignored.
    name = re.compile(r"([a-z]+-[^_]+_)*" + fnmatch.translate(suffix))
    return [
        file
        for top in dict.fromkeys(roots)
        for folder in reversed(run.relative_to(root).parents)
        for file in sorted((top / folder).glob(f"*{suffix}"), key=lambda f: len(f.name))
        if name.fullmatch(file.name) and entities_of(file).items() <= own
    ]


def _study_of(folder: Path) -> Path:
    """Return the study whose derivatives a folder holds, or else that folder itself."""
    nearby = [folder, *folder.parents][:DEEPEST_PIPELINE]
    tops = [x for x in nearby if x.name.lower() == "derivatives"]
    tops += [x for x in nearby if "fmriprep" in x.name.lower() and any(x.parent.glob("sub-*"))]
    return tops[0].parent if tops else folder
