"""MNE's source estimates, one for each trial."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from neurodecode._core.selection import same_axis
from neurodecode._core.sources import Sources, check_same_brain, estimate_types
from neurodecode._engine.typing import Array
from neurodecode.io._files import existing_file, reading
from neurodecode.io._recording import Recording

_UNNAMED = (
    "Source estimates have no labels of their own. Pass label= with a value for each, or with the "
    "mne.Epochs that they came from."
)
_OWN_SPACE = (
    "Pass as src= the source space of their inverse operator or, if they were morphed, the one "
    "that they were morphed to."
)


def is_estimate(item: Any) -> bool:
    """Tell whether something is a source estimate of any kind."""
    return hasattr(item, "vertices") and hasattr(item, "tstep")


def from_estimates(first: Any, others: Iterator[Any], src: Any) -> Recording:
    """Stack estimates as they come, so that those of a generator are in memory only once."""
    sources = _sources_of(first, 0)
    placed = sources if src is None else _placed(sources, src)
    trials = (_data_of(stc, k, first) for k, stc in enumerate(chain([first], others)))
    one_trial = np.dtype((np.result_type(first.data.real, np.float32), first.data.shape))
    data = np.fromiter(trials, one_trial)
    return Recording(data, None, first.times, None, None, sources=placed, why_unnamed=_UNNAMED)


def _sources_of(stc: Any, position: int) -> Sources:
    for kind, estimate_type in estimate_types().items():
        if isinstance(stc, estimate_type):
            return Sources(kind, [np.array(own) for own in stc.vertices], stc.subject)
    found = f"Position {position} holds a {type(stc).__name__}"
    if is_estimate(stc):
        raise TypeError(
            f"{found}, with three directions at each source. Pass stc.magnitude() of each, or "
            "apply the inverse operator with pick_ori='normal' or None."
        )
    raise TypeError(f"{found}, among source estimates. Pass one estimate for each trial.")


def _data_of(stc: Any, position: int, first: Any) -> Array:
    """Return an estimate's sources x times, if they are those of the first."""
    names = f"the estimates at positions 0 and {position}"
    expected, own = _sources_of(first, 0), _sources_of(stc, position)
    check_same_brain(expected, own, names, "Read each participant alone.")
    if not np.array_equal(expected.keys(), own.keys()):
        raise ValueError(
            f"The vertices of {names} differ. Use one inverse operator for all trials, or fill "
            "sparse estimates up with stc.expand(vertices)."
        )
    if not same_axis(first.times, stc.times):
        raise ValueError(
            f"The times of {names} differ. Give them the same with their methods resample and crop."
        )
    if np.iscomplexobj(stc.data):
        raise ValueError(
            f"The estimate at position {position} is complex. Pass abs(stc) of each, its amplitude."
        )
    return stc.data


def _placed(sources: Sources, src: Any) -> Sources:
    """Return some sources with the anatomy of the source space that holds them."""
    import mne

    if isinstance(src, str | os.PathLike):
        file = existing_file(src)
        with reading(file, "a source space"):
            src = mne.read_source_spaces(file)
    elif isinstance(src, Mapping):  # a forward solution or an inverse operator
        src = src.get("src", src)
    if not isinstance(src, mne.SourceSpaces):
        raise TypeError(f"src must be mne.SourceSpaces or their file, got {type(src).__name__}.")
    whole = Sources.of_space(src)
    check_same_brain(sources, whole, "the estimates and src", _OWN_SPACE)
    if n_lacking := np.isin(sources.keys(), whole.keys(), invert=True).sum():
        raise ValueError(f"src lacks {n_lacking} of the estimates' vertices. {_OWN_SPACE}")
    return replace(sources, subject=sources.subject or whole.subject, anatomy=whole.anatomy)
