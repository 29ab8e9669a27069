"""Checks of arguments, made once at the public boundary."""

import inspect
import numbers
import os
import warnings
from collections.abc import Collection
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from neurodecode._engine.typing import Array


def check_count(value: Any, name: str, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as an int, if it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    count = int(value)
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {count}.")
    if maximum is not None and count > maximum:
        raise ValueError(f"{name} is {count:,}, but the limit is {maximum:,}.")
    return count


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of the choices."""
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_any_feature(n_usable: Any, owner: str = "the data") -> None:
    """Refuse data of which nothing can be used."""
    if not n_usable:
        raise ValueError(f"Every feature of {owner} is flat or NaN throughout.")


def as_numbers(values: Any, name: str) -> Array:
    """Return an array of real numbers, without copying one that already is."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(np.float64), np.nan)
    array = values if isinstance(values, np.memmap) else np.asarray(values)
    if array.dtype.kind in "biuf":
        return array if array.itemsize <= 8 else array.astype(np.float64)
    if array.dtype.kind != "O":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def same_affine(one: Any, other: Any) -> bool:
    """Tell whether two images' affines agree to within what a float32 header can hold."""
    return np.allclose(one.affine, other.affine, rtol=0, atol=1e-3)


def warn(message: str) -> None:
    """Issue a warning that points at the first caller outside the package."""
    package, level = str(Path(__file__).parents[1]) + os.sep, 1
    frame: FrameType | None = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
