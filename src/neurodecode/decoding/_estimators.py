"""Checking any scikit-learn classifier, fitting it, and reading its predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from neurodecode._engine.typing import Array
from neurodecode.decoding._base import ScoringClassifier
from neurodecode.decoding._scoring import Predictions, log_odds
from neurodecode.decoding._splitting import takes_groups

_MOST_LISTED = 20  # values of one parameter
# Where a wrapper keeps the classifier whose decisions it passes on; the fitted ones come first.
_WRAPPED = ("best_estimator_", "final_estimator_", "estimator_", "model_", "estimator")
_OVER_TIME = ("SlidingEstimator", "GeneralizingEstimator")  # of MNE


def check_classifier(estimator: Any) -> None:
    """Refuse what cannot be cloned, fitted and asked for classes."""
    name = getattr(estimator, "__name__", type(estimator).__name__)
    if isinstance(estimator, type):
        raise TypeError(f"estimator must be an instance: write {name}(), with the brackets.")
    if any(type(each).__name__ in _OVER_TIME for each in _deciders(estimator)):
        raise TypeError(
            "MNE's SlidingEstimator and GeneralizingEstimator predict at every time. Pass the "
            "classifier inside to nd.decoding.decode_over_time, and generalize=True if needed."
        )
    has_tags = hasattr(estimator, "__sklearn_tags__")
    # A stack of classifiers may gain `predict` only once it is fitted.
    predicts = hasattr(estimator, "predict") or (has_tags and is_classifier(estimator))
    if not (predicts and hasattr(estimator, "get_params") and hasattr(estimator, "fit")):
        raise TypeError(f"estimator must be a scikit-learn classifier, with predict; got {name}.")
    if has_tags and is_regressor(estimator):
        raise ValueError(f"{name} predicts numbers, not classes; pass a classifier.")


def describe(estimator: Any) -> str:
    """Return an estimator on one line; ours with their defaults, which a release may change."""
    if not type(estimator).__module__.startswith("neurodecode."):
        return " ".join(repr(estimator).split())
    parameters = estimator.get_params().items()
    listed = [f"{k}={'given' if np.size(v) > _MOST_LISTED else repr(v)}" for k, v in parameters]
    return f"{type(estimator).__name__}({', '.join(listed)})"


def _deciders(estimator: Any) -> Iterator[Any]:
    """Yield an estimator, the one whose decisions it passes on, and so on inwards."""
    while estimator is not None:
        yield estimator
        if isinstance(estimator, Pipeline):
            estimator = estimator.steps[-1][1]
        else:
            estimator = next(
                (getattr(estimator, n) for n in _WRAPPED if hasattr(estimator, n)), None
            )


def fit(estimator: Any, X: Array, y: Array, groups: Array | None) -> Any:
    """Fit a clone. The groups reach its own `fit`, or the outermost splitters inside it."""
    estimator = clone(estimator)
    if groups is None:
        return estimator.fit(X, y)
    cvs = {k: v for k, v in estimator.get_params().items() if k.rpartition("__")[2] == "cv"}
    for name, cv in cvs.items():
        if not (hasattr(cv, "split") and takes_groups(cv)):
            continue
        if any(name != other and name.startswith(other.removesuffix("cv")) for other in cvs):
            raise ValueError(
                f"The groups cannot reach {name}, which lies inside another cross-validation of "
                "the estimator. Give that inner one a number of folds."
            )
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
        fitted, X = up_to_last_step(fitted, X)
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


def up_to_last_step(fitted: Any, X: Any) -> tuple[Any, Array]:
    """Return the final classifier, and what the steps before it make of some trials."""
    fitted = getattr(fitted, "best_estimator_", fitted)
    if not isinstance(fitted, Pipeline):
        return fitted, X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    for _, step in fitted.steps[:-1]:
        X = step.transform(X) if hasattr(step, "transform") else X
    return up_to_last_step(fitted[-1], X)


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
        for decider in _deciders(fitted):
            if getattr(decider, "decision_function_shape", None) == "ovo":
                decider.decision_function_shape = "ovr"  # a column a class, of the same fit
        return fitted.decision_function(X)
    raise TypeError(
        f"ROC AUC needs decision_function or predict_proba, and {type(last).__name__} has neither. "
        "Use scoring='balanced_accuracy'."
    )
