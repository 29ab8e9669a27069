"""Naive Bayes on whole trials."""

from collections.abc import Sequence
from typing import NamedTuple

from neurodecode._core.responses import Responses
from neurodecode._engine.chunks import BATCH
from neurodecode._engine.run import Run
from neurodecode.decoding._folds import Plan
from neurodecode.decoding._scorer import Predictions
from neurodecode.decoding._winners import winners
from neurodecode.naive_bayes._rule import Rule
from neurodecode.naive_bayes._sweep import Sweep, sweep

_MOST_PLANS = 32  # that share a tile


class WholeBayes(NamedTuple):
    """One participant's predictor."""

    responses: Responses
    rule: Rule

    def batch_size(self, plan: Plan) -> int:
        return min(BATCH // (2 * len(plan.blocks) * plan.counts.shape[1]), _MOST_PLANS)

    def predict(self, plans: Sequence[Plan], run: Run) -> list[Predictions]:
        return predictions_of(sweep(self.responses, plans, self.rule, run))


def predictions_of(found: Sweep) -> list[Predictions]:
    """Return the winners under each plan."""
    return [Predictions(winners(scores), int(found.flat.sum())) for scores in found.scores]
