"""The parts of a nested estimator: finding them, seeding them, and noticing that they changed."""

import contextlib
import copy
import functools
import inspect
import pickle
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import joblib
from sklearn.base import clone

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def parameters(part: Any) -> dict[str, Any]:
    """Return an estimator's own parameters. Anything else has none."""
    if isinstance(part, type) or not hasattr(part, "get_params"):
        return {}
    return part.get_params(deep=False)


def parts(whole: Any) -> Iterator[Any]:
    """Yield an estimator and all that it holds: steps, splitters, functions, a grid's values."""
    yield whole
    if isinstance(whole, list | tuple):
        held = list(whole)
    elif isinstance(whole, functools.partial):
        held = [whole.func, whole.args, whole.keywords]
    else:
        held = list((whole if type(whole) is dict else parameters(whole)).values())
    for part in held:
        yield from parts(part)


def seeded(estimator: Any, seed: int) -> Any:
    """Return a copy in which every estimator and splitter without a seed has this one."""
    estimator = copy.deepcopy(clone(estimator))  # a clone alone shares its frozen parts
    for part in parts(estimator):
        if parameters(part).get("random_state", seed) is None:
            part.set_params(random_state=seed)
        elif hasattr(part, "split") and getattr(part, "random_state", seed) is None:
            part.random_state = seed
    return estimator


def fingerprint(estimator: Any) -> list[str]:
    """Return what a pickle of an estimator lacks, by which ``memory=`` notices an edit.

    That is the code of its parts, and the values that the user's own functions read.
    """
    found, seen = [], set()
    pending = list(parts(estimator))
    while pending:
        part = pending.pop()
        code = part if inspect.isfunction(part) else type(part)
        if code in seen or str(code.__module__).startswith(("sklearn.", "neurodecode.")):
            continue
        seen.add(code)
        with contextlib.suppress(OSError, TypeError):
            found.append(inspect.getsource(code))
        if inspect.isfunction(part) and not part.__code__.co_filename.startswith(_INSTALLED):
            for value in _values_read(part):
                pending.extend(parts(value))
                with contextlib.suppress(pickle.PicklingError, TypeError):
                    found.append(joblib.hash(value))
    return found


def _values_read(function: FunctionType) -> list[Any]:
    """Return a function's defaults, and the outer variables that it names."""
    module = function.__globals__
    named = [module[name] for name in _names(function.__code__) if name in module]
    enclosed = inspect.getclosurevars(function).nonlocals.values()
    return [function.__defaults__, function.__kwdefaults__, *named, *enclosed]


def _names(code: CodeType) -> Iterator[str]:
    """Yield the names in some code, with those in its comprehensions and inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
