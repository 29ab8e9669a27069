"""Cross-validated classification of whole trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurodecode._core.checks import check_any_feature
from neurodecode._engine.chunks import ENOUGH_CHUNKS
from neurodecode._engine.run import Run
from neurodecode._maps.driver import Grain, Observed
from neurodecode.decoding._analysis import Analysis
from neurodecode.decoding._folds import Plan
from neurodecode.decoding._refit import Refitted
from neurodecode.decoding._result import TrialDecoding
from neurodecode.decoding._scorer import Predictions, Predictor, fast_path


class _OnePlace(NamedTuple):
    """A predictor as a decoder of a map with one place. It knows the true labels' outcome."""

    predictor: Predictor
    plan: Plan
    observed: Predictions
    device: str | None

    def grain(self, n_participants: int, n_permutations: int) -> Grain:
        size = min(self.predictor.batch_size(self.plan), 4 * n_permutations // ENOUGH_CHUNKS)
        return Grain(1, size, size)

    def score(self, places: slice, plans: Sequence[Plan]) -> Observed:
        if plans[0] is self.plan:
            found = [self.observed]
        else:
            found = self.predictor.predict(plans, Run(device=self.device))
        hits = (p.item_weights[f.classes == p.truth] for p, f in zip(plans, found, strict=True))
        return Observed(np.array([[weights.sum()] for weights in hits]), self.observed.n_flat)


def classify(analysis: Analysis, observed: Predictions | None = None) -> TrialDecoding:
    """Predict the test items, unless their predictions are given, and test the score."""
    (task,), estimator, run = analysis.tasks, analysis.estimator, analysis.run
    trials, design, plan, classes = task.trials, task.design, task.design.plan, task.design.classes
    predictor = fast_path(estimator, "_fast_predictor", task) or Refitted.create(estimator, task)
    observed = observed or predictor.predict([plan], run)[0]
    check_any_feature(trials.data[0].size - observed.n_flat)
    scores = analysis.scores([_OnePlace(predictor, plan, observed, run.device)], 1)
    counts = np.bincount(plan.truth * len(classes) + observed.classes, minlength=len(classes) ** 2)
    axes = pd.Index(classes, name="true"), pd.Index(classes, name="predicted")
    return TrialDecoding(
        confusion=pd.DataFrame(counts.reshape(len(classes), -1), *axes),
        average=plan.blocks.shape[1],
        n_leftover=design.n_leftover(),
        test_words_in_training=design.test_words_in_training(),
        contributions=None,
        chance=None,
        null_distribution=scores.null,
        immovable_classes=classes[design.exchange.immovable()],
        n_features_left_out=observed.n_flat,
        info=trials.info,
        times=trials.times,
        settings=analysis.settings,
    )
