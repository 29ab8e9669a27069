"""Placing scores that another library computed."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.checks import as_numbers
from neurodecode._core.labels import quote
from neurodecode._core.masks import check_same_grid, inside
from neurodecode._core.trials import Trials
from neurodecode._engine.typing import Array
from neurodecode._maps.space import Space


def foreign_scores(
    given: Any, like: Any, axes: str | tuple[str, ...] | None
) -> tuple[Array, Space]:
    """Return a copy of participants x ... scores, and the one space that their shape fits."""
    spaces = _possible_spaces(like)
    if isinstance(given, Mapping | list | tuple):
        maps = list(given.values() if isinstance(given, Mapping) else given)
        given = [_within(each, spaces[0]) if hasattr(each, "affine") else each for each in maps]
        if len(shapes := {np.shape(each) for each in given}) != 1:
            raise ValueError(f"Every participant's scores need one shape, got {sorted(shapes)}.")
    scores = as_numbers(given, "participant_scores").astype(np.float64)
    if np.isinf(scores).any() or np.isnan(scores).all():
        raise ValueError("participant_scores must be finite, or NaN where someone lacks a place.")
    scores = scores[None] if scores.ndim == 1 else scores
    wanted = [axes] if isinstance(axes, str) else axes
    named = [space for space in spaces if wanted is None or list(space.axes) == list(wanted)]
    fitting = [space for space in named if space.shape == scores.shape[1:]]
    if len(fitting) != 1:
        options = "; ".join(f"{s.shape} for axes={tuple(s.axes)}" for s in fitting or spaces)
        problem = "fit several layouts, so name one" if fitting else "fit no layout of like="
        raise ValueError(
            f"Each participant's scores, of shape {scores.shape[1:]}, {problem}: {options}."
        )
    return scores, fitting[0]


def foreign_names(given: Any, n_participants: int) -> list[Any]:
    """Return a dict's keys or a table's index; unnamed participants count from 1."""
    if isinstance(given, Mapping):
        return list(given)
    if not isinstance(given, pd.DataFrame) or given.index.equals(pd.RangeIndex(n_participants)):
        return list(range(1, n_participants + 1))
    if given.index.has_duplicates:
        repeated = given.index[given.index.duplicated()].unique()
        raise ValueError(
            f"The table's index lists {quote(repeated)} more than once. Keep one row for each "
            "participant."
        )
    return given.index.tolist()


def _possible_spaces(like: Any) -> list[Space]:
    if isinstance(space := getattr(like, "_space", None), Space):
        return [space]
    if not isinstance(like, Trials):
        raise TypeError(
            f"like must be Trials, Neighbourhoods or a ScoreMap, not {type(like).__name__}."
        )
    whole = Space.of_features(like)
    if "time" not in whole.axes:
        return [whole]
    times, sizes = whole.axes["time"], range(len(whole.axes), 0, -1)
    spaces = [whole.along(names) for size in sizes for names in combinations(whole.axes, size)]
    return [*spaces, Space({"train_time": times, "test_time": times})]


def _within(image: Any, space: Space) -> Array:
    """Return an image's scores in the mask. Images hold 0 outside their own mask."""
    if space.kind != "voxel":
        raise ValueError("Images need like= to have a mask.")
    check_same_grid(image, space.mask, "the scores and like=")
    scores = np.asarray(image.dataobj)[inside(space.mask)]
    return np.where(scores == 0, np.nan, scores)
