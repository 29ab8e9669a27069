"""What each feature alone tells of each class (Gupta and Mitchell 2015, section 4.3)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from neurodecode._core.responses import Responses
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.decoding._analysis import Analysis
from neurodecode.decoding._folds import Design, Plan
from neurodecode.decoding._result import TrialDecoding
from neurodecode.decoding._scorer import fast_path
from neurodecode.decoding._trials import classify
from neurodecode.naive_bayes._rule import Rule
from neurodecode.naive_bayes._sweep import sweep
from neurodecode.naive_bayes._whole import WholeBayes, predictions_of

# The chance level of contributions comes from this many features, under this many shuffles.
_CHANCE_FEATURES, _CHANCE_SHUFFLES = 256, 8


def classify_with_contributions(analysis: Analysis) -> TrialDecoding:
    """Classify trials, and map the contributions. For naive Bayes one pass gives both."""
    (task,) = analysis.tasks
    trials, design, run = task
    responses = Responses(trials.data, trials.labels)
    own = fast_path(analysis.estimator, "_fast_predictor", task)
    rule = own.rule if isinstance(own, WholeBayes) else _plain_rule(responses, design)
    found = sweep(responses, [design.plan], rule, run, count_hits=True)
    result = classify(analysis, predictions_of(found)[0] if isinstance(own, WholeBayes) else None)
    maps = np.where(found.flat, np.nan, _shares(found.hits, [design.plan]))
    chance = pd.Series(_chance(responses, design, found.flat), design.classes, name="chance")
    return replace(result, contributions=maps.reshape(-1, *trials.data.shape[1:]), chance=chance)


def _plain_rule(responses: Responses, design: Design) -> Rule:
    return Rule.create("uniform", False, None, len(design.classes), (responses.n_features,))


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
    hits = sweep(sample, plans, _plain_rule(sample, design), Run(1), count_hits=True).hits
    return _shares(hits, plans).mean(axis=1)
