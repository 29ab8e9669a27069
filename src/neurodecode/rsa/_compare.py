"""Classical representational similarity analysis: whole matrices against each other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import orth

from neurodecode._core.checks import check_choice
from neurodecode._core.group import participants_of
from neurodecode._core.result import Result
from neurodecode._core.similarity import ANGULAR
from neurodecode._core.standardizing import standardize
from neurodecode._engine.chunks import timed_spans
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import Array, RandomState
from neurodecode.rsa._decode_pairs import pair_scores
from neurodecode.rsa._inputs import (
    Brain,
    Model,
    Source,
    as_models,
    category_strata,
    word_categories,
    words_of,
)
from neurodecode.rsa._margins import BrainRows, ModelRows, fuse, pair_margins
from neurodecode.rsa._metrics import GroupMean
from neurodecode.rsa._pair_vectors import concordance, pair_vectors, permuted, ranked
from neurodecode.rsa._similarities import as_participants
from neurodecode.stats._permutations import Permutations, Tested

METHODS = ("pearson", "spearman", "kendall", "cosine")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tested):
    """How alike a brain's and a model's matrices are.

    Attributes
    ----------
    statistic : float
    method : str
    null_distribution : ndarray of shape (n_permutations,) or None
    labels, words_left_out : ndarray
        The words that were analysed, and those that the brain or a model lacks.
    """

    statistic: float
    method: str
    labels: Array
    words_left_out: Array

    def _tested(self) -> tuple[str, float]:
        return f"agreement with the model ({self.method})", self.statistic

    def to_frame(self) -> pd.DataFrame:
        """Return the result as one row."""
        row = {"method": self.method, "statistic": self.statistic, "pvalue": self.pvalue}
        return pd.DataFrame([row | {"n_words": len(self.labels)}])

    def _headlines(self) -> list[str]:
        parts = [f"{self.method} {self.statistic:.3f}", f"{len(self.labels)} words"]
        return parts + self._test_headline()


def prepared(distances: Array, method: str, owner: str) -> Array:
    """Return a pair vector as a method compares it: ranked if need be, and of unit norm."""
    vectors = distances[None].copy() if method in ("pearson", "cosine") else ranked(distances[None])
    if not standardize(vectors[0], method != "cosine", 0.0):
        raise ValueError(f"In {owner}, all words are equally alike, so nothing can be compared.")
    return vectors[0]


def _distances(source: Source, words: Array, metric: str, n_jobs: int | None) -> Array:
    similarities = pair_vectors(source.matrix(words, Run(n_jobs), metric)[0])
    return (source.metric(metric) in ANGULAR) - similarities


class _Contrast(NamedTuple):
    """A prepared brain vector, and an orthonormal basis of what is partialled out of it."""

    method: str
    brain: Array
    basis: Array

    @classmethod
    def create(cls, method: str, brain: Array, given: Sequence[Array] = ()) -> Self:
        basis = orth(np.transpose(given), rcond=1e-10) if given else np.empty((len(brain), 0))
        self = cls(method, brain, basis)
        return self._replace(brain=self.residual(brain, "the brain"))

    def residual(self, vector: Array, owner: str) -> Array:
        if not self.basis.size:
            return vector
        rest = vector - self.basis @ (vector @ self.basis)
        if (norm := np.linalg.norm(rest)) < 1e-7:
            raise ValueError(
                f"The given models explain {owner} entirely, and leave nothing to test."
            )
        return rest / norm

    def statistics(self, models: Array) -> Array:
        """Return the statistic of each row of prepared model vectors."""
        if self.method != "kendall":
            left = 1 - np.square(models @ self.basis).sum(axis=1)
            return np.vecdot(models, self.brain) / np.sqrt(np.where(left > 1e-14, left, np.inf))
        order = self.brain.argsort()
        # Ranks keep their spacing when standardised, so count in steps of the least gap.
        levels = np.unique(models[0])
        steps = (models.take(order, axis=1) - levels[0]) / np.diff(levels).min()
        codes = (2 * steps).round().astype(np.intp)
        x = self.brain[order]
        return np.array([concordance(x, y) for y in codes]) / math.comb(len(x), 2)


def _null_chunk(span: slice, contrast: _Contrast, model: Array, orders: Permutations) -> Array:
    return contrast.statistics(permuted(model, orders.draw(span)))


def compare(
    brain: Brain,
    model: Model,
    method: str = "spearman",
    *,
    given: Model | Sequence[Model] | None = None,
    metric: str = "correlation",
    categories: Any = None,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Correlate a brain's distances between words with a model's.

    Parameters
    ----------
    brain, model
        As in `decode_pairs`; words are matched by label.
    method : {"spearman", "pearson", "kendall", "cosine"}, default="spearman"
        "kendall" is tau-a, which does not reward a model for predicting ties.
    given : model or list of models, optional
        Partial these out of both sides. Permutations then move what they leave of the model.
    metric, categories, n_permutations, random_state, n_jobs
        As in `decode_pairs`.

    Returns
    -------
    Comparison
    """
    check_choice(method, "method", METHODS)
    if given is not None and method == "kendall":
        raise ValueError("Kendall's tau-a has no partial form here; use method='spearman'.")
    source = Source.create(brain, "the brain", is_brain=True)
    models = [
        Source.create(model, "the model"),
        *([] if given is None else as_models(given, "given model")),
    ]
    words, left_out = words_of(source, *models, minimum=4)
    strata = category_strata(word_categories(categories, source, words))
    permutations = Permutations.create(n_permutations, random_state, len(words), strata)
    with serial_blas:
        own = prepared(_distances(source, words, metric, n_jobs), method, source.name)
        tested, *others = (
            prepared(_distances(m, words, "correlation", n_jobs), method, m.name) for m in models
        )
        contrast = _Contrast.create(method, own, others)
        tested = contrast.residual(tested, "the model")
        statistic = float(contrast.statistics(tested[None])[0])
    null = None
    if permutations.count:
        seconds = len(own) * (5e-8 if method == "kendall" else 1e-8)  # for each pair
        chunks, shared = timed_spans(permutations.count, seconds), (contrast, tested, permutations)
        parts = Run(n_jobs).map(_null_chunk, chunks, *shared, title="Permutations")
        null = np.concatenate(list(parts))
    return Comparison(statistic, method, words, left_out, null_distribution=null)


@dataclass(frozen=True, eq=False, repr=False)
class NoiseCeiling(Result):
    """The range in which the true model's mean score over participants is expected to lie.

    Attributes
    ----------
    method : str
    participants : pandas.DataFrame
        Each participant against the pool of the others ("lower") and of everyone ("upper").
    """

    method: str
    participants: pd.DataFrame

    @property
    def lower(self) -> float:
        """The mean score against the other participants."""
        return float(self.participants["lower"].mean())

    @property
    def upper(self) -> float:
        """The mean score against all participants, oneself included."""
        return float(self.participants["upper"].mean())

    def to_frame(self) -> pd.DataFrame:
        """Return each participant's two scores."""
        return self.participants.copy()

    def _headlines(self) -> list[str]:
        return [f"{self.method} from {self.lower:.3f} to {self.upper:.3f}"]


def noise_ceiling(
    brains: Sequence[Brain] | Mapping[str, Brain],
    method: str = "spearman",
    *,
    metric: str = "correlation",
    n_jobs: int | None = None,
) -> NoiseCeiling:
    """Estimate the best score that any model can reach on some participants (Nili et al. 2014).

    Participants are pooled as suits the method: by mean rank, by mean of standardised distances,
    or for "pairwise" by `group_similarity`.

    Parameters
    ----------
    brains : list or dict of two or more brains
    method : {"spearman", "pearson", "kendall", "cosine", "pairwise"}, default="spearman"
        A method of `compare`, or the accuracy of `decode_pairs`.
    metric, n_jobs
        As in `decode_pairs`.

    Returns
    -------
    NoiseCeiling
    """
    check_choice(method, "method", (*METHODS, "pairwise"))
    sources = as_participants(brains)
    if len(sources) < 2:
        raise ValueError("A noise ceiling needs at least 2 participants.")
    words, _ = words_of(*sources)
    with serial_blas:
        ceilings = _pairwise_ceilings if method == "pairwise" else _matrix_ceilings
        scores = ceilings(sources, words, method, metric, n_jobs)
    frame = pd.DataFrame(scores, columns=["lower", "upper"])
    frame.insert(0, "participant", [p.name for p in participants_of(brains)])
    return NoiseCeiling(method, frame)


def _matrix_ceilings(
    sources: list[Source], words: Array, method: str, metric: str, n_jobs: int | None
) -> list[list[float]]:
    distances = np.array([_distances(source, words, metric, n_jobs) for source in sources])
    own = [prepared(row, method, s.name) for row, s in zip(distances, sources, strict=True)]
    terms = np.array(own) if method in ("pearson", "cosine") else ranked(distances)
    total = terms.sum(axis=0)
    return [
        [
            _Contrast.create(method, vector).statistics(prepared(pool, method, "the group")[None])[
                0
            ]
            for pool in (total - term, total)
        ]
        for vector, term in zip(own, terms, strict=True)
    ]


def _pairwise_ceilings(
    sources: list[Source], words: Array, _: str, metric: str, n_jobs: int | None
) -> list[list[float]]:
    matrices, group = (
        [source.matrix(words, Run(n_jobs), metric)[0] for source in sources],
        GroupMean(),
    )
    for matrix, source in zip(matrices, sources, strict=True):
        group.add(matrix, source.metric(metric))
    scores = []
    for matrix in matrices:
        pools = ModelRows.create([group.result(without=matrix), group.result()])
        margins = pair_margins(BrainRows.create(matrix[:, None]), pools)
        scores.append([pair_vectors(pair_scores(fuse(m[None]), "half")).mean() for m in margins])
    return scores
