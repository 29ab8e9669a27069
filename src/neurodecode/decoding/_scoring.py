"""From the predictions of a cross-validation to its score."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp
from scipy.stats import rankdata

from neurodecode._core.checks import check_choice
from neurodecode._engine.typing import Array
from neurodecode.decoding._plan import Plan

SCORE_NAMES = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "roc_auc": "ROC AUC",
}


class Predictions(NamedTuple):
    """Of each test item. Both arrays may have further axes, such as that of the test time."""

    classes: Array  # items
    evidence: Array | None = None  # items x classes: for each class against the rest


def log_odds(log_scores: Array) -> Array:
    """Turn log posteriors along axis 1, up to a term of each item, into `evidence`."""
    if log_scores.shape[1] == 2:
        return log_scores - log_scores[:, ::-1]
    best, second = np.moveaxis(np.sort(log_scores, axis=1)[:, [-1, -2], None], 1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        is_best = (log_scores == best) & (best > second)
        rest = logsumexp(np.where(is_best, -np.inf, log_scores), axis=1, keepdims=True)
        everything = logsumexp(log_scores, axis=1, keepdims=True)
        others = everything + np.log1p(-np.exp(log_scores - everything))  # exact but for the best
    return log_scores - np.where(is_best, rest, others)


class Scoring(NamedTuple):
    """A score. It is found in each fold and averaged, unless the folds' items are `pooled`."""

    kind: str
    pooled: bool

    @classmethod
    def create(cls, kind: str, pooled: bool) -> Self:
        check_choice(kind, "scoring", SCORE_NAMES)
        return cls(kind, pooled and kind != "roc_auc")

    @property
    def name(self) -> str:
        return SCORE_NAMES[self.kind]

    @property
    def counts_hits(self) -> bool:
        """Whether the score is the sum of the `weights` of the correct items."""
        return self.kind != "roc_auc"

    def weights(self, plan: Plan) -> Array:
        """Return what each correct item adds to the score.

        Balanced, that is the mean over classes of their mean accuracy in the folds that test them.
        """
        classes = plan.truth if self.kind == "balanced_accuracy" else 0 * plan.truth
        n_classes = plan.counts.shape[1]
        keys = classes if self.pooled else plan.item_folds * n_classes + classes
        sizes = np.bincount(keys)
        n_folds = np.bincount(np.flatnonzero(sizes) % n_classes)
        return 1 / (sizes[keys] * n_folds[classes] * np.count_nonzero(n_folds))

    def score(self, plan: Plan, predictions: Predictions) -> Array:
        """Return the score, over any further axes of the predictions."""
        if predictions.evidence is None or self.counts_hits:
            return np.minimum(np.equal(predictions.classes.T, plan.truth) @ self.weights(plan), 1)
        return _mean_auc(plan, predictions.evidence)

    def chance(self, plan: Plan) -> float:
        """Return the score without information; for plain accuracy, that of the largest class."""
        if self.kind == "accuracy":
            return float(np.bincount(plan.truth, self.weights(plan)).max())
        return 0.5 if self.kind == "roc_auc" else 1 / len(np.unique(plan.truth))

    def keeps_chance(self, plan: Plan) -> bool:
        """Tell whether every classifier that knows nothing is expected to score `chance`."""
        if self.kind == "roc_auc":
            return True
        shares = np.zeros(
            plan.counts.shape
        )  # of the score, which a fold must give all classes alike
        np.add.at(shares, (plan.item_folds, plan.truth), self.weights(plan))
        tested = shares[np.ix_(shares.any(axis=1), shares.any(axis=0))]
        return bool(np.allclose(tested, tested[:, :1]))

    def check(self, plan: Plan) -> None:
        """Refuse folds in which this score does not exist."""
        if self.kind == "roc_auc":
            cells = np.unique(plan.item_folds * plan.counts.shape[1] + plan.truth)
            if len(cells) == np.count_nonzero(np.diff(plan.block_starts)):
                raise ValueError(
                    "ROC AUC needs folds that test two classes or more, and each of these tests "
                    "one. Leave cv unset, or use scoring='balanced_accuracy'."
                )


def _mean_auc(plan: Plan, evidence: Array) -> Array:
    """Average each class's AUC against the rest over the folds that have both, then the classes."""
    n_classes = evidence.shape[1]
    totals, n_folds = np.zeros(evidence.shape[1:]), np.zeros(n_classes)
    for first, end in zip(plan.block_starts, plan.block_starts[1:], strict=False):
        is_own = plan.truth[first:end, None] == np.arange(n_classes)
        n_own = is_own.sum(axis=0)
        n_pairs = n_own * (end - first - n_own)
        if n_pairs.any():
            rank_sums = np.einsum("ic,ic...->...c", is_own, rankdata(evidence[first:end], axis=0))
            wins = (rank_sums - n_own * (n_own + 1) / 2) / np.maximum(n_pairs, 1)
            totals += np.moveaxis(wins, -1, 0)
            n_folds += n_pairs > 0
    if not n_folds.any():  # a permutation left no fold two classes
        return np.full(totals.shape[1:], 0.5)
    return np.tensordot((n_folds > 0) / np.maximum(n_folds, 1), totals, 1) / np.count_nonzero(
        n_folds
    )
