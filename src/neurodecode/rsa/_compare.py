"""Classical representational similarity analysis: whole matrices against each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import orth

from neurodecode._core.checks import check_choice
from neurodecode._core.labels import factorize
from neurodecode._core.similarity import ANGULAR
from neurodecode._core.standardizing import standardize
from neurodecode._engine.chunks import timed_spans
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import Array, RandomState
from neurodecode.rsa._inputs import Brain, Model, Source, as_models
from neurodecode.rsa._margins import ModelRows
from neurodecode.rsa._pair_vectors import concordance, pair_vectors, permuted, ranked, square
from neurodecode.rsa._word_test import WordTest, widened
from neurodecode.rsa._words import word_categories, words_of
from neurodecode.stats._permutations import Permutations, Tested, recordable_seed
from neurodecode.stats._sequences import crossed

METHODS = ("pearson", "spearman", "kendall", "cosine")

_KNOTS = (0.25, 0.5, 0.75)  # the quantiles of a spline's inner knots
_PAIRS_PER_TERM = 4  # that a spline needs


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
    n_pairs_filled : int
        Pairs of words that had no trials from different runs, and took the mean similarity.
    settings : dict
        The arguments that shaped the result, with the seed.
    """

    statistic: float
    method: str
    labels: Array
    words_left_out: Array
    n_pairs_filled: int = 0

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


def distances_of(similarities: Array, metric: str) -> Array:
    """Return the pair vector of distances."""
    largest = 1.0 if metric in ANGULAR else 0.0
    return largest - pair_vectors(similarities)


def _smooth_functions(given: Sequence[Array]) -> Array:
    """Return an orthonormal basis of cubic splines of some distances; lines, if pairs are few."""
    lines = [np.ones_like(given[0])]
    bends = []
    for distances in given:
        x = (distances - distances.mean()) / distances.std()
        lines.append(x)
        bends += [x**2, x**3, *((x - knot).clip(min=0) ** 3 for knot in np.quantile(x, _KNOTS))]
    is_enough = len(given[0]) >= _PAIRS_PER_TERM * (len(lines) + len(bends))
    return orth(np.transpose(lines + bends if is_enough else lines), rcond=1e-10)


def _beyond(vector: Array, basis: Array, owner: str) -> Array:
    """Return what an orthonormal basis leaves of a vector."""
    rest = vector - basis @ (vector @ basis)
    if np.linalg.norm(rest) < 1e-7 * np.linalg.norm(vector):
        raise ValueError(f"The given models explain {owner} entirely, and leave nothing to test.")
    return rest


class Contrast(NamedTuple):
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
        rest = _beyond(vector, self.basis, owner)
        return rest / np.linalg.norm(rest)

    def statistics(self, models: Array) -> Array:
        """Return the statistic of each row of prepared model vectors."""
        if self.method != "kendall":
            squares = np.vecdot(models, models) if self.basis.size else 1
            left = squares - np.square(models @ self.basis).sum(axis=1)
            return np.vecdot(models, self.brain) / np.sqrt(np.where(left > 1e-14, left, np.inf))
        order = self.brain.argsort()
        # Ranks keep their spacing when standardised, so count in steps of the least gap.
        levels = np.unique(models[0])
        steps = (models.take(order, axis=1) - levels[0]) / np.diff(levels).min()
        codes = (2 * steps).round().astype(np.intp)
        x = self.brain[order]
        return np.array([concordance(x, y) for y in codes]) / math.comb(len(x), 2)


def _null_chunk(
    span: slice, contrast: Contrast, moving: Array, staying: Array | None, orders: Permutations
) -> Array:
    models = permuted(moving, orders.draw(span))
    return contrast.statistics(models if staying is None else models + staying)


def _with_categories_of(given: list[Array], categories: Array | None) -> Array | None:
    """Narrow the categories by those of any given model that is one of categories.

    What it leaves of a matrix still differs by word and category, which free permutations destroy.
    """
    for twins in ModelRows.create(given).twins if given else ():
        codes = twins if categories is None else crossed(factorize(categories)[1], twins)
        if 2 * len(np.unique(codes)) <= len(codes):
            categories = codes
    return categories


def _controlled(
    method: str, distances: list[Array], owners: list[str]
) -> tuple[Contrast, Array, Array | None]:
    """Take the brain's, the model's and the given distances; return the contrast and the model.

    Ranking would bend the brain's relation to a given model, and the tested one could fit the
    bend. So smooth functions of the given distances leave both sides first. Without ranks the
    statistic is the usual partial one, and the model's smooth part is returned too: it must stay
    in place under permutations.
    """
    vectors = [prepared(each, method, owner) for each, owner in zip(distances, owners, strict=True)]
    if len(distances) == 2:
        return Contrast.create(method, vectors[0]), vectors[1], None
    smooth, sides = _smooth_functions(distances[2:]), ("the brain", "the model")
    if method in ("pearson", "cosine"):
        contrast = Contrast.create(method, vectors[0], vectors[2:])
        model = contrast.residual(vectors[1], "the model")
        return contrast, model, model - _beyond(model, smooth, "the model")
    brain, model = (
        prepared(_beyond(each - each.mean(), smooth, side), method, side)
        for each, side in zip(distances, sides, strict=False)
    )
    return Contrast.create(method, brain), model, None


def compare(
    brain: Brain,
    model: Model,
    method: str = "spearman",
    *,
    given: Model | Sequence[Model] | None = None,
    metric: str = "correlation",
    across_runs: bool = True,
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
        Control for their distances, and for any smooth function of those. Permutations then move
        what they leave of the model, and keep within the categories of a model of categories.
    metric, across_runs, categories, n_permutations, random_state, n_jobs
        As in `decode_pairs`.

    Returns
    -------
    Comparison
    """
    check_choice(method, "method", METHODS)
    source, run = Source.create(brain, "the brain", True, across_runs), Run(n_jobs)
    models = [Source.create(model, "the model")]
    models += [] if given is None else as_models(given, "given model")
    words, left_out = words_of(source, *models, minimum=4)
    by_word, seed = word_categories(categories, source, words), recordable_seed(random_state)
    with serial_blas:
        schedules = source.schedules(words) if n_permutations else []
        own = source.matrix(words, run, metric)
        distances = [distances_of(own.values, source.metric(metric))]
        matrices = [model.matrix(words, run).values for model in models]
        distances += map(distances_of, matrices, (model.metric() for model in models))
        within = _with_categories_of(matrices[1:], by_word)
        test = WordTest.create(words, schedules, within, n_permutations, seed)
        contrast, tested, staying = _controlled(
            method, distances, [s.name for s in (source, *models)]
        )
        statistic = float(contrast.statistics(tested[None])[0])
        moving = square(tested if staying is None else tested - staying)
        widening = test.widening([moving])
    null = None
    if count := test.permutations.count:
        seconds = len(tested) * (5e-8 if method == "kendall" else 1e-8)  # for each pair
        shared = contrast, moving, staying, test.permutations
        parts = run.map(_null_chunk, timed_spans(count, seconds), *shared, title="Permutations")
        null = widened(np.concatenate(list(parts)), widening)
    settings = {
        "analysis": "compare",
        "n_given": len(models) - 1,
        "metric": source.metric(metric),
        "across_runs": source.is_across_runs,
        "categories": within is not None,
    }
    settings |= test.settings(seed, widening)
    return Comparison(
        statistic, method, words, left_out, own.n_filled, null_distribution=null, settings=settings
    )
