"""Cross-validated classification of trials (Gupta and Mitchell 2015, section 4)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from neurodecode._core.responses import Responses
from neurodecode._core.trials import Trials
from neurodecode._engine.chunks import spans
from neurodecode._engine.device import check_device
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array, RandomState
from neurodecode.decoding._folds import Design, Plan
from neurodecode.decoding._result import TrialDecoding
from neurodecode.decoding._winners import winners
from neurodecode.naive_bayes._pooled import PooledGaussianNB, rule_of
from neurodecode.naive_bayes._rule import Rule
from neurodecode.naive_bayes._sweep import sweep
from neurodecode.stats._exchange import shared_permutations
from neurodecode.stats._permutations import Permutations, recordable_seed

# The chance level of contributions comes from this many features, under this many shuffles.
_CHANCE_FEATURES, _CHANCE_SHUFFLES = 256, 8


def decode_trials(
    trials: Trials,
    *,
    estimator: Any = None,
    label: Any = None,
    cv: Any = None,
    groups: Any = None,
    average: int = 1,
    same: Any = None,
    contributions: bool = False,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    device: str | None = None,
) -> TrialDecoding:
    """Predict the class of held-out trials, or of averages of them.

    `label`, `groups` and `same` each take the name of a metadata column, or a value for each trial.

    Parameters
    ----------
    trials : Trials
    estimator : classifier, default=PooledGaussianNB()
        A `PooledGaussianNB` is cross-validated in closed form. Any other is refitted in each fold,
        on flattened trials unless it declares that it takes three axes.
    label : str or array-like, optional
        What to decode in place of ``trials.labels``, such as the word.
    cv : splitter, int or list of (train, test), optional
        By default, leave out one of `groups` if given; else one run if there are runs; else one
        block of `average` trials. An integer gives stratified folds that keep those whole.
    groups : str or array-like, optional
        Trials that leave training together, such as those of one word.
    average : int, default=1
        Test on the means of this many consecutive trials of one class.
    same : str or array-like, optional
        Average only trials that share this value, such as the word.
    contributions : bool, default=False
        Also map how well each feature alone finds each class.
    n_permutations : int, default=0
        Redo the whole cross-validation under this many permutations of the labels. Groups or runs
        that each hold one class, and the trials of one class and value of `same`, move as wholes;
        labels move only within other groups or runs.
    random_state : int or numpy.random.Generator, optional
        Seeds the permutations, and a shuffling `cv` that has no seed of its own.
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.
    device : str, optional
        A torch device for `PooledGaussianNB`, such as "cuda". The counts are the same.

    Returns
    -------
    TrialDecoding
    """
    device, random_state = check_device(device), recordable_seed(random_state)
    design = Design.create(trials, label, cv, groups, average, same, random_state)
    (permutations,) = shared_permutations([design.exchange], n_permutations, random_state)
    estimator = PooledGaussianNB() if estimator is None else estimator
    closed_form = type(estimator) is PooledGaussianNB
    if device is not None and not closed_form:
        raise ValueError("device= applies to PooledGaussianNB alone; leave it unset.")
    plan, classes, shape = design.plan, design.classes, trials.data.shape[1:]
    responses = Responses(trials.data, classes[plan.labels])
    rule = rule_of(
        estimator if closed_form else PooledGaussianNB(debias=False), len(classes), shape
    )

    scores, hits, flat = sweep(responses, [plan], rule, contributions, device, n_jobs)
    if flat.all():
        raise ValueError("Every feature is flat or NaN throughout.")
    predict: Callable[..., list[Array]]
    if closed_form:
        predict, predicted = partial(_closed_form, responses, rule, device), winners(scores[0])
        batch = int(np.clip(min(permutations.count // 16, 2**19 // scores[0].size), 1, 32))
    else:
        predict, batch = (
            partial(_refitted, _input_for(estimator, trials, flat), estimator, classes),
            1,
        )
        predicted = predict([plan], n_jobs)[0]

    null = maps = chance = None
    if permutations.count:
        chunks, shared = spans(permutations.count, batch), (design, permutations, predict)
        run = Run(1 if device else n_jobs)
        null = np.concatenate(list(run.map(_null_chunk, chunks, *shared)))
    if contributions:
        maps = np.where(flat, np.nan, _shares(hits, [plan])).reshape(-1, *shape)
        chance = pd.Series(_chance(responses, design, flat), index=classes, name="chance")
    counts = np.bincount(plan.truth * len(classes) + predicted, minlength=len(classes) ** 2)
    axes = pd.Index(classes, name="true"), pd.Index(classes, name="predicted")
    return TrialDecoding(
        confusion=pd.DataFrame(counts.reshape(len(classes), -1), *axes),
        average=plan.blocks.shape[1],
        n_leftover=design.n_leftover(),
        test_words_in_training=design.test_words_in_training(),
        contributions=maps,
        chance=chance,
        null_distribution=null,
        immovable_classes=classes[design.exchange.immovable()],
        n_features_left_out=int(flat.sum()),
        info=trials.info,
        times=trials.times,
        settings={"estimator": clone(estimator), "cv": design.scheme, "random_state": random_state},
    )


def _null_chunk(
    span: slice, design: Design, permutations: Permutations, predict: Callable[..., list[Array]]
) -> Array:
    plans = [design.permuted(order) for order in permutations.draw(span)]
    outcomes = zip(plans, predict(plans), strict=True)
    return np.array([plan.item_weights[found == plan.truth].sum() for plan, found in outcomes])


def _closed_form(
    responses: Responses, rule: Rule, device: str | None, plans: Sequence[Plan]
) -> list[Array]:
    return [winners(scores) for scores in sweep(responses, plans, rule, device=device).scores]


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


def _refitted(
    X: Array, estimator: Any, classes: Array, plans: Sequence[Plan], n_jobs: int | None = None
) -> list[Array]:
    run = Run(n_jobs)
    predictions = []
    for plan in plans:
        folds = np.flatnonzero(np.diff(plan.block_starts)).tolist()
        parts = run.map(_fit_and_predict, folds, X, estimator, classes, plan)
        predictions.append(np.concatenate(list(parts)))
    return predictions


def _fit_and_predict(fold: int, X: Array, estimator: Any, classes: Array, plan: Plan) -> Array:
    train = plan.training(fold)
    fitted = clone(estimator).fit(X[train], classes[plan.labels[train]])
    blocks = plan.blocks[plan.block_starts[fold] : plan.block_starts[fold + 1]]
    items = X[blocks[:, 0]] if blocks.shape[1] == 1 else X[blocks].mean(axis=1, dtype=np.float64)
    codes = pd.Index(classes).get_indexer(np.ravel(fitted.predict(items)))
    if (codes < 0).any():
        raise ValueError(f"{type(estimator).__name__} predicted no class; pass a classifier.")
    return codes


def _shares(hits: Array, plans: Sequence[Plan]) -> Array:
    n_items = np.bincount(np.concatenate([plan.truth for plan in plans]), minlength=len(hits))
    return hits / np.where(n_items > 0, n_items, np.nan)[:, None]


def _chance(responses: Responses, design: Design, flat: Array) -> Array:
    """Return each class's mean contribution on a sample of features, under fixed shuffles."""
    live = np.flatnonzero(~flat)
    rng = np.random.default_rng(0)
    features = np.sort(rng.choice(live, min(len(live), _CHANCE_FEATURES), replace=False))
    sample = Responses(responses.read(features), responses.labels)
    plans = [design.shuffled(rng) for _ in range(_CHANCE_SHUFFLES)]
    rule = rule_of(PooledGaussianNB(debias=False), len(design.classes), features.shape)
    return _shares(sweep(sample, plans, rule, count_hits=True, n_jobs=1).hits, plans).mean(axis=1)
