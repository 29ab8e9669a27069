"""Whether models differ in accuracy (Anderson et al. 2017, sections 5.3 to 5.5)."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from neurodecode._core.result import Result
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.rsa._inputs import MIN_WORDS
from neurodecode.rsa._margins import BrainRows, ModelRows, half_points, pair_margins, wins_and_ties
from neurodecode.stats._comparison import (
    paired_comparisons,
    repeated_measures_anova,
    two_way_interval,
)

_MOST_JACKKNIFE_GROUPS = 100

# A jackknife counts what single words add to the variance once, but what pairs of words add twice,
# so the truth lies between half of it and all. At this share the intervals keep their coverage even
# where single words dominate; see benchmarks/validity.py.
_JACKKNIFE_SHARE = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(Result):
    """Differences between models' accuracies, over participants.

    Only the columns that start with ``two_way`` generalise to other words; the paper's tests treat
    the words as fixed.

    Attributes
    ----------
    subset : str
    bartlett : pandas.Series
        The statistic and pvalue of Bartlett's test for equal variances.
    anova : pandas.Series
        F, df_effect, df_error and pvalue of the repeated-measures ANOVA.
    pairs : pandas.DataFrame
        `neurodecode.stats.paired_comparisons`, with each difference's 95% interval over
        participants and words, and its uncorrected p-value: two_way_low, two_way_high and
        two_way_pvalue. They need 6 words.
    interaction : pandas.Series or None
        The ANOVA's model x subset effect, over the subsets other than "all", if there are two.
    interaction_pairs : pandas.DataFrame or None
        For two models and two subsets that share no word: the difference between the models in the
        first subset, less that in the second, with its interval over participants and words.
    """

    subset: str
    bartlett: pd.Series
    anova: pd.Series
    pairs: pd.DataFrame
    interaction: pd.Series | None
    interaction_pairs: pd.DataFrame | None

    def to_frame(self) -> pd.DataFrame:
        """Return `pairs`."""
        return self.pairs.copy()

    def __repr__(self) -> str:
        lines = [
            f"Bartlett: chi2 = {self.bartlett['statistic']:.2f}, p = {self.bartlett['pvalue']:.2g}"
        ]
        for name, test in ("Models", self.anova), ("Model x subset", self.interaction):
            if test is not None:
                df = f"{test['df_effect']:.0f}, {test['df_error']:.0f}"
                lines.append(f"{name}: F({df}) = {test['F']:.2f}, p = {test['pvalue']:.2g}")
        table = self.pairs.to_string(index=False, float_format="{:.3g}".format)
        return "\n".join([f"<ModelComparison on {self.subset!r} words>", *lines, table])


def compare_accuracies(
    accuracy: Array,
    models: list[str],
    subsets: dict[str, Array],
    index: int,
    jackknife: Callable[[int], Array],
) -> ModelComparison:
    """Compare participants x subsets x models accuracies in one subset, and between subsets."""
    names, jackknife = pd.Index(models, name="model"), functools.cache(jackknife)
    pairs = list(itertools.combinations(range(len(models)), 2))
    scale = math.sqrt(_JACKKNIFE_SHARE)

    def interval(a: int, b: int, *indices: int) -> dict[str, float]:
        """Estimate model a less model b in a subset, less the same in a second one."""
        values = [accuracy[:, s, a] - accuracy[:, s, b] for s in indices]
        left_out = [scale * (jackknife(s)[..., a] - jackknife(s)[..., b]) for s in indices]
        keys = "difference", "two_way_low", "two_way_high", "two_way_pvalue"
        return dict(zip(keys, two_way_interval(values[0] - sum(values[1:]), left_out), strict=True))

    interaction = contrasts = None
    if len(subsets) > 2:
        cells = pd.MultiIndex.from_product([list(subsets)[1:], names], names=["subset", "model"])
        crossed = pd.DataFrame(accuracy[:, 1:].reshape(len(accuracy), -1), columns=cells)
        interaction = repeated_measures_anova(crossed).iloc[-1]
        contrasts = pd.DataFrame(
            {"first": names[a], "second": names[b], "first_subset": one, "second_subset": other}
            | interval(a, b, s, u)
            for (s, one), (u, other) in itertools.combinations(list(enumerate(subsets))[1:], 2)
            if not np.isin(subsets[one], subsets[other]).any()
            for a, b in pairs
        )
    scores = pd.DataFrame(accuracy[:, index], columns=names)
    intervals = pd.DataFrame([interval(a, b, index) for a, b in pairs]).drop(columns="difference")
    with np.errstate(divide="ignore", invalid="ignore"):  # NaN for equal scores
        bartlett = pd.Series(stats.bartlett(*accuracy[:, index].T)._asdict())
    anova, table = repeated_measures_anova(scores).iloc[0], paired_comparisons(scores)
    name = list(subsets)[index]
    return ModelComparison(name, bartlett, anova, table.join(intervals), interaction, contrasts)


def jackknife_accuracies(
    brains: list[tuple[Array, Array]], models: Array, combinations: Array, ties: str, run: Run
) -> Array:
    """Return participants x groups x combinations accuracies, each group of words left out.

    A word matters both as a test word and as an entry of every other word's vector, so all
    margins are computed anew. Only the selection of voxels is not. Each brain is a matrix, with the
    positions of its words among the models'.
    """
    n = models.shape[1]
    order = np.random.default_rng(0).permutation(n) if n > _MOST_JACKKNIFE_GROUPS else np.arange(n)
    groups = np.array_split(order, n // math.ceil(n / _MOST_JACKKNIFE_GROUPS))
    shared = brains, models, combinations, ties
    parts = run.map(_accuracies_without, groups, *shared, title="Jackknife")
    return np.stack(list(parts), axis=1)


def _accuracies_without(
    words: Array, brains: list[tuple[Array, Array]], models: Array, combinations: Array, ties: str
) -> Array:
    kept = np.delete(np.arange(models.shape[1]), words)
    rows = ModelRows.create(model[kept][:, kept] for model in models)
    accuracies = np.full((len(brains), len(combinations)), np.nan)
    for out, (matrix, own) in zip(accuracies, brains, strict=True):
        if (stay := np.flatnonzero(~np.isin(own, words))).size >= MIN_WORDS:
            brain = BrainRows.create(matrix[stay][:, None, stay])
            margins = pair_margins(brain, rows.of_words(kept.searchsorted(own[stay])))
            wins, n_ties = wins_and_ties(margins, combinations)
            out[:] = half_points(wins, n_ties, ties) / math.perm(len(stay), 2)
    return accuracies
