"""Which places of a map a plot marks, and what the marks claim."""

from typing import Any, NamedTuple

import numpy as np

from neurodecode._engine.typing import Array
from neurodecode._maps.score_map import ScoreMap
from neurodecode.stats._permutations import ALPHA

IN_ANYONE = "an effect in at least one participant"
_IN_THIS_ONE = "an effect in this participant"
_IN_POPULATION = "a mean effect in the population"
_GIVEN = "by the given test"


class Marks(NamedTuple):
    """The significant places under one test, and the legend's words for them."""

    significant: Array
    text: str


def marks_of(result: ScoreMap, pvalues: Any, question: str | None) -> list[Marks]:
    """Return the marks of a map's own test, if it has one, and then those of given p-values."""
    if pvalues is None and question is not None:
        raise ValueError("question= says what pvalues= test; pass those too.")
    if isinstance(pvalues, str):
        if pvalues != "cluster_pvalues":
            raise ValueError(
                f"pvalues must be an array or 'cluster_pvalues', got {pvalues!r}. The map's own "
                "pvalues are marked without asking."
            )
        question, pvalues = question or pvalues, result.cluster_pvalues(random_state=0)
    tests = [] if result.pvalues is None else [(result.pvalues, "pvalues")]
    if pvalues is not None:
        tests.append((_checked(pvalues, result), question or _GIVEN))

    # The answers to `ScoreMap.questions`. Any other question is the caller's own text.
    claims = {
        "pvalues": IN_ANYONE if len(result.participants) > 1 else _IN_THIS_ONE,
        "cluster_pvalues": _IN_POPULATION,
    }
    marks = []
    for values, asked in tests:
        significant = (values <= ALPHA) & ~np.isnan(result.scores)
        nowhere = "" if significant.any() else " (nowhere)"
        marks.append(Marks(significant, f"p ≤ {ALPHA}: {claims.get(asked, asked)}{nowhere}"))
    return marks


def _checked(pvalues: Any, result: ScoreMap) -> Array:
    given = np.asarray(pvalues)
    if given.shape != result.scores.shape:
        raise ValueError(
            f"pvalues has shape {given.shape}, but the map's scores have {result.scores.shape}."
        )
    if given.dtype.kind not in "fiu" or ((given < 0) | (given > 1)).any():
        raise ValueError("pvalues must be numbers from 0 to 1: pass the p-values, not a mask.")
    return given
