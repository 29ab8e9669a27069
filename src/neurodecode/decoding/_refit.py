"""Any scikit-learn classifier, refitted in every fold."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from neurodecode._core.checks import check_any_feature
from neurodecode._core.responses import Responses
from neurodecode._core.trials import Trials
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.decoding._folds import Plan
from neurodecode.decoding._scorer import Predictions, Task


class Refitted(NamedTuple):
    """One participant's predictor."""

    X: Array
    estimator: Any
    classes: Array
    n_flat: int

    @classmethod
    def create(cls, estimator: Any, task: Task) -> Self:
        if task.run.device is not None:
            raise ValueError("device= applies to PooledGaussianNB alone; leave it unset.")
        flat = ~Responses(task.trials.data, task.trials.labels).all_usable()
        check_any_feature(not flat.all())
        X = _input_for(estimator, task.trials, flat)
        return cls(X, estimator, task.design.classes, int(flat.sum()))

    def batch_size(self, plan: Plan) -> int:
        return 1

    def predict(self, plans: Sequence[Plan], run: Run) -> list[Predictions]:
        predictions = []
        for plan in plans:
            folds = np.flatnonzero(np.diff(plan.block_starts)).tolist()
            parts = run.map(_fit_and_predict, folds, *self[:3], plan, title="Folds")
            predictions.append(Predictions(np.concatenate(list(parts)), self.n_flat))
        return predictions


def _takes_three_axes(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return _takes_three_axes(steps[0])
    if isinstance(estimator, FunctionTransformer):
        return True
    if hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.three_d_array:
        return True
    return hasattr(estimator, "cv") and _takes_three_axes(getattr(estimator, "estimator", None))


def _input_for(estimator: Any, trials: Trials, flat: Array) -> Array:
    """Return the trials as they are, or flattened: without flat features, on a common scale."""
    if trials.data.ndim == 3 and _takes_three_axes(estimator):
        return trials.data
    responses = Responses.on_common_scale(trials)
    if responses.units is None and not flat.any():
        return trials.data.reshape(len(trials), -1)
    return responses.read(np.flatnonzero(~flat))


def _fit_and_predict(fold: int, X: Array, estimator: Any, classes: Array, plan: Plan) -> Array:
    train = plan.training(fold)
    fitted = clone(estimator).fit(X[train], classes[plan.labels[train]])
    blocks = plan.blocks[plan.block_starts[fold] : plan.block_starts[fold + 1]]
    items = X[blocks[:, 0]] if blocks.shape[1] == 1 else X[blocks].mean(axis=1, dtype=np.float64)
    codes = pd.Index(classes).get_indexer(np.ravel(fitted.predict(items)))
    if (codes < 0).any():
        raise ValueError(f"{type(estimator).__name__} predicted no class; pass a classifier.")
    return codes
