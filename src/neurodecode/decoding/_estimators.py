"""Handling any scikit-learn classifier: what it takes, how it is fitted, and what it predicts."""

import contextlib
import inspect
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from neurodecode._engine.typing import Array
from neurodecode.decoding._base import ScoringClassifier
from neurodecode.decoding._scoring import Predictions, log_odds
from neurodecode.decoding._splitting import takes_groups

_MOST_LISTED = 20  # values of one parameter
_LIBRARIES_OF_EPOCHS = ("mne", "pyriemann")
_TAKE_FLAT_TRIALS = ("LinearModel", "Vectorizer")  # of those libraries


def check_classifier(estimator: Any) -> None:
    """Refuse what cannot be cloned, fitted and asked for classes."""
    name = getattr(estimator, "__name__", type(estimator).__name__)
    if isinstance(estimator, type):
        raise TypeError(f"estimator must be an instance: write {name}(), with the brackets.")
    if not all(hasattr(estimator, method) for method in ("get_params", "fit", "predict")):
        raise TypeError(f"estimator must be a scikit-learn classifier, with predict; got {name}.")
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        raise ValueError(f"{name} predicts numbers, not classes; pass a classifier.")


def describe(estimator: Any) -> str:
    """Return an estimator on one line; ours with their defaults, which a release may change."""
    if not type(estimator).__module__.startswith("neurodecode."):
        return " ".join(repr(estimator).split())
    parameters = estimator.get_params().items()
    listed = [f"{k}={'given' if np.size(v) > _MOST_LISTED else repr(v)}" for k, v in parameters]
    return f"{type(estimator).__name__}({', '.join(listed)})"


def own_source(estimator: Any) -> list[str]:
    """Return the code of an estimator's parts, by which ``memory=`` notices that it was edited."""
    sources = []
    for part in estimator, *estimator.get_params().values():
        code = part if inspect.isfunction(part) else type(part)
        if not code.__module__.startswith(("sklearn.", "neurodecode.", "builtins")):
            with contextlib.suppress(OSError, TypeError):
                sources.append(inspect.getsource(code))
    return sources


def _first_step(estimator: Any) -> Any:
    """Return the estimator that is handed the trials as they come."""
    if isinstance(estimator, Pipeline):
        return _first_step(next(s for _, s in estimator.steps if s not in (None, "passthrough")))
    if parts := getattr(estimator, "transformer_list", None):
        return _first_step(parts[0][1])
    if hasattr(estimator, "cv") and hasattr(getattr(estimator, "estimator", None), "fit"):
        return _first_step(estimator.estimator)
    return estimator


def axes_taken(estimator: Any) -> set[int]:
    """Return the numbers of axes that an estimator is known to take; none if that is unknown."""
    step = _first_step(estimator)
    library = type(step).__module__.partition(".")[0]
    if library in _LIBRARIES_OF_EPOCHS:
        return {2} if type(step).__name__ in _TAKE_FLAT_TRIALS else {3}
    if isinstance(step, FunctionTransformer):
        return {2, 3}
    if hasattr(step, "__sklearn_tags__") and (tags := get_tags(step).input_tags).three_d_array:
        return {2, 3} if tags.two_d_array else {3}
    wraps_others = hasattr(step, "estimators") or hasattr(step, "estimator")
    return {2} if library in ("sklearn", "neurodecode") and not wraps_others else set()


def shape_of_sensor(estimator: Any, n_freqs: int, n_times: int) -> tuple[int, ...]:
    """Return how an estimator gets a sensor's power, so that it takes no frequency for a time."""
    if axes_taken(estimator) != {3}:
        return n_freqs, n_times
    if n_freqs > 1:
        raise ValueError(
            f"{type(_first_step(estimator)).__name__} takes sensors x times, but these trials also "
            "have frequencies. Keep one with trials.select(freqs=(f, f)), or use an estimator of "
            "flattened trials."
        )
    return (n_times,)


def knows_the_sensors(estimator: Any) -> bool:
    """Tell whether an estimator was set up for exactly the trials' sensors."""
    names = ("info", "feature_weights")
    return any(
        k.rpartition("__")[2] in names and v is not None for k, v in estimator.get_params().items()
    )


def seeded(estimator: Any, seed: int) -> Any:
    """Return a clone in which every part without a seed has this one."""
    parameters = estimator.get_params()
    unseeded = [
        k for k, v in parameters.items() if k.rpartition("__")[2] == "random_state" and v is None
    ]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def fit(estimator: Any, X: Array, y: Array, groups: Array | None) -> Any:
    """Fit a clone. The groups reach its own `fit`, or the outermost splitters inside it."""
    estimator = clone(estimator)
    if groups is None:
        return estimator.fit(X, y)
    found = {
        name: cv
        for name, cv in estimator.get_params().items()
        if name.rpartition("__")[2] == "cv" and hasattr(cv, "split") and takes_groups(cv)
    }
    for name, cv in found.items():
        if not any(name != other and name.startswith(other.removesuffix("cv")) for other in found):
            estimator.set_params(**{name: list(cv.split(X, y, groups))})
    if has_fit_parameter(estimator, "groups"):
        return estimator.fit(X, y, groups=groups)
    return estimator.fit(X, y)


def predict(
    fitted: Any, X: Array, shape: tuple[int, ...], classes: Array, with_evidence: bool
) -> Predictions:
    """Predict the means of blocks of trials, which `X` lists as items x average x ... in C order.

    A pipeline's steps see single trials, and their outputs are averaged for its last step: a mean
    of trials no longer has what a step such as connectivity measures.
    """
    n_items, average, *rest = shape
    if average > 1:
        fitted, X = _up_to_last_step(fitted, X)
        X = X.reshape(n_items, average, -1, *X.shape[1:]).mean(axis=1, dtype=np.float64)
        X = X.reshape(-1, *X.shape[2:])
    index = pd.Index(classes)
    codes = index.get_indexer(np.ravel(fitted.predict(X)))
    if (codes < 0).any():
        raise ValueError(f"{type(fitted).__name__} predicted no class; pass a classifier.")
    if not with_evidence:
        return Predictions(codes.reshape(n_items, *rest))
    evidence = np.zeros((len(codes), len(classes)))
    evidence[:, index.get_indexer(fitted.classes_)] = _evidence(fitted, X)
    evidence = np.moveaxis(evidence.reshape(n_items, *rest, -1), -1, 1)
    return Predictions(codes.reshape(n_items, *rest), evidence)


def _up_to_last_step(fitted: Any, X: Any) -> tuple[Any, Array]:
    """Return the final classifier, and what the steps before it make of some trials."""
    fitted = getattr(fitted, "best_estimator_", fitted)
    if not isinstance(fitted, Pipeline):
        return fitted, X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    for _, step in fitted.steps[:-1]:
        X = step.transform(X) if hasattr(step, "transform") else X
    return _up_to_last_step(fitted[-1], X)


def _evidence(fitted: Any, X: Array) -> Array:
    """Return items x classes values, as scikit-learn's "roc_auc" and "roc_auc_ovr" rank them."""
    is_binary, decides = len(fitted.classes_) == 2, hasattr(fitted, "decision_function")
    if is_binary and decides:
        return np.outer(fitted.decision_function(X), [-1, 1])
    last = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    if isinstance(last, ScoringClassifier):  # whose probabilities often round to 0 and 1
        return log_odds(fitted.decision_function(X))
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(X)
    if decides:
        return fitted.decision_function(X)
    raise TypeError(
        f"ROC AUC needs decision_function or predict_proba, and {type(last).__name__} has neither. "
        "Use scoring='balanced_accuracy'."
    )
