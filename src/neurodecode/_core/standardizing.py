"""Centring and scaling to unit norm, after which a correlation is a dot product."""

import math

from neurodecode._engine.jit import summing_kernel
from neurodecode._engine.typing import Array

# A spread below this share of the values themselves is rounding, and counts as none.
ROUNDING = 1e-13


@summing_kernel
def standardize(values: Array, centre: bool, size: float) -> bool:
    """Scale a vector to norm 1 in place, centred if asked, and tell whether it could be.

    It becomes 0 if it holds NaN, or varies only by rounding: of its own values, or of `size` if
    that is larger. Neither a shift nor a positive factor changes the result, so the first value is
    subtracted and the variation divided out beforehand: offsets and extreme units cost no digits.
    """
    origin = values[0] if centre and len(values) else 0.0
    total = variation = squares = 0.0
    for k in range(len(values)):
        values[k] -= origin
        total += values[k]
        variation += abs(values[k])
    if not variation > len(values) * ROUNDING * max(size, abs(origin)):
        values[:] = 0.0
        return False
    mean = total / len(values) if centre else 0.0
    scale = 1 / variation
    for k in range(len(values)):
        values[k] = (values[k] - mean) * scale
        squares += values[k] * values[k]
    scale = 1 / math.sqrt(squares)
    for k in range(len(values)):
        values[k] *= scale
    return True


@summing_kernel
def standardize_rows(rows: Array, centre: bool, size: float) -> bool:
    """`standardize` each row of a matrix, and tell whether all could be."""
    done = True
    for row in range(len(rows)):
        done &= standardize(rows[row], centre, size)
    return done
