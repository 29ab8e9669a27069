"""What an estimator expects of trials: how many axes, which units, and which sensors."""

import copy
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from neurodecode._core.sensors import pick_channels
from neurodecode._engine.typing import Array
from neurodecode.decoding._parts import parameters, parts

_LIBRARIES_OF_EPOCHS = ("mne", "pyriemann")
_TAKE_FLAT_TRIALS = ("LinearModel", "Vectorizer")  # of those libraries


class _Takes(Enum):
    FLAT = auto()
    SIGNALS = auto()  # sensors x times
    EITHER = auto()
    UNKNOWN = auto()


def _library(step: Any) -> str:
    return type(step).__module__.partition(".")[0]


def _first_steps(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that are handed the trials as they come, one for each branch."""
    own, branches = parameters(estimator), []
    if isinstance(estimator, Pipeline):
        branches = [estimator.steps[0][1]]
    elif _library(estimator) == "sklearn" or "cv" in own:
        named = own.get("transformer_list") or own.get("estimators") or []
        inner = own.get("estimator")
        branches = [step for _, step in named] if inner is None else [inner]
    if not branches:
        yield estimator
    for branch in branches:
        yield from _first_steps(branch)


def _takes(step: Any) -> _Takes:
    if _library(step) in _LIBRARIES_OF_EPOCHS:
        return _Takes.FLAT if type(step).__name__ in _TAKE_FLAT_TRIALS else _Takes.SIGNALS
    if isinstance(step, FunctionTransformer):
        return _Takes.UNKNOWN
    if hasattr(step, "__sklearn_tags__") and (tags := get_tags(step).input_tags).three_d_array:
        return _Takes.EITHER if tags.two_d_array else _Takes.SIGNALS
    return _Takes.FLAT if _library(step) in ("sklearn", "neurodecode") else _Takes.UNKNOWN


def certain_flattening(estimator: Any, one_value_a_sensor: bool) -> bool | None:
    """Tell whether an estimator gets flattened trials, or None if only a fit can tell."""
    taken = {_takes(step) for step in _first_steps(estimator)}
    if len(taken) > 1:
        return None
    known = {_Takes.FLAT: True, _Takes.SIGNALS: False, _Takes.EITHER: one_value_a_sensor}
    return known.get(taken.pop())


def step_of_signals(estimator: Any) -> Any:
    """Return a first step that takes only sensors x times, or None."""
    return next((s for s in _first_steps(estimator) if _takes(s) is _Takes.SIGNALS), None)


def shape_of_sensor(estimator: Any, n_freqs: int, n_times: int) -> tuple[int, ...]:
    """Return how an estimator gets a sensor's power, so that it takes no frequency for a time."""
    if (step := step_of_signals(estimator)) is None:
        return n_freqs, n_times
    if n_freqs > 1:
        raise ValueError(
            f"{type(step).__name__} takes sensors x times, but these trials also have frequencies. "
            "Keep one with trials.select(freqs=(f, f)), or use an estimator of flattened trials."
        )
    return (n_times,)


def parts_given(estimator: Any, name: str) -> list[Any]:
    """Return the parts of an estimator that have a value for a parameter."""
    return [part for part in parts(estimator) if parameters(part).get(name) is not None]


def for_sensors(estimator: Any, info: Any, sensors: Array) -> Any:
    """Return a copy of an estimator whose ``info`` describes just the sensors that it will get."""
    estimator = copy.deepcopy(estimator)
    for part in parts_given(estimator, "info"):
        if (names := getattr(part.info, "ch_names", None)) is None:
            continue
        if info is not None:
            if not np.array_equal(names, np.take(info["ch_names"], sensors)):
                part.set_params(info=pick_channels(info, sensors))
        elif len(names) != len(sensors):
            raise ValueError(
                f"{type(part).__name__} has an info of {len(names)} channels, but gets "
                f"{len(sensors)} that have no names. Give the trials info=, or use steps that need "
                'none, such as Scaler(scalings="mean").'
            )
    return estimator
