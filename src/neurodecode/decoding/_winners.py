"""The class that wins, under one rule for ties."""

import numpy as np

from neurodecode._core.standardizing import ROUNDING
from neurodecode._engine.jit import kernel
from neurodecode._engine.typing import Array

# Scores closer than this, or than ROUNDING of their size, are tied: the first class wins.
TIED_SCORES = 1e-9


def winners(scores: Array) -> Array:
    """Return the best class along axis 1, of two or three axes; the first class wins a tie."""
    stack = np.ascontiguousarray(scores).reshape(*scores.shape[:2], -1)
    best = np.empty((len(stack), stack.shape[2]), dtype=np.intp)
    _winners(stack, best)
    return best.reshape(len(scores), *scores.shape[2:])


@kernel
def _winners(scores: Array, best: Array) -> None:
    for a in range(len(scores)):
        for b in range(scores.shape[2]):
            top = -np.inf
            for c in range(scores.shape[1]):
                top = max(top, scores[a, c, b])
            least, first = top - TIED_SCORES - ROUNDING * abs(top), 0
            for c in range(scores.shape[1] - 1, -1, -1):
                first = c if scores[a, c, b] >= least else first
            best[a, b] = first
