"""The result of a whole study, and its tables (Anderson et al. 2017, section 5)."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import fdrcorrection

from neurodecode._core.labels import quote
from neurodecode._core.similarity import Similarity
from neurodecode._engine.typing import Array
from neurodecode._maps.space import Space
from neurodecode.rsa._decode_pairs import PairDecoding
from neurodecode.rsa._margins import (
    ModelRows,
    fuse,
    half_points,
    wins_and_ties,
)
from neurodecode.rsa._model_comparison import (
    ModelComparison,
    compare_accuracies,
    jackknife_accuracies,
)
from neurodecode.stats._comparison import (
    binomial_pvalue,
    one_sample_t,
)
from neurodecode.stats._permutations import min_p_correction, permutation_pvalue

ALL, GROUP = "all", "group"

ALPHA = 0.05


class Subset(NamedTuple):
    """Some words, with their categories and every model's rows."""

    name: str
    words: Array
    categories: Array | None
    models: ModelRows


class Outcome(NamedTuple):
    """One brain on one subset."""

    margins: Array  # single models x words x words
    null_points: Array  # combinations x permutations, in half-points
    similarity: Array  # words x words, averaged over the pairs' selections
    n_unusable: int


def models_in(combination: Any, models: list[str]) -> Array:
    """Mark the models that a name such as "Img&TXen", or a list of names, fuses."""
    parts = combination.split("&") if isinstance(combination, str) else list(combination)
    parts = [part if part in models else str(part).strip() for part in parts]
    if not parts or not set(parts) <= set(models):
        raise ValueError(f"{combination!r} is no combination of the models {quote(models, 30)}.")
    return np.isin(models, parts)


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Leave-2-out decoding of every participant and their group, by model and subset.

    Attributes
    ----------
    participants, models : list
        Their names; the models' are those of the combinations.
    words_left_out : ndarray
        Words that some participant or model lacks.
    settings : dict
        The arguments that shaped the result.
    """

    participants: list[Any]
    models: list[str]
    words_left_out: Array
    settings: dict[str, Any]
    _singles: list[str]
    _subsets: list[Subset]
    _outcomes: list[list[Outcome]]  # participants, then the group; each by subset
    _stabilities: list[tuple[Array, Any] | None]  # each participant's, with the mask

    @property
    def subsets(self) -> dict[str, Array]:
        """The words of each subset, starting with "all"."""
        return {subset.name: subset.words for subset in self._subsets}

    @property
    def labels(self) -> Array:
        """The words that were analysed."""
        return self._subsets[0].words

    @functools.cached_property
    def _combinations(self) -> Array:
        return np.array([models_in(name, self._singles) for name in self.models])

    @functools.cached_property
    def _counts(self) -> Array:
        """2 x brains x subsets x models: the pairs that are correct, and those that tie."""
        counts = [
            [wins_and_ties(o.margins, self._combinations) for o in row] for row in self._outcomes
        ]
        return np.moveaxis(np.array(counts), 2, 0)

    @property
    def _points(self) -> Array:
        return half_points(self._counts[0], self._counts[1], self.settings["ties"])

    @property
    def _most_points(self) -> Array:
        return np.array([[math.perm(len(subset.words), 2)] for subset in self._subsets])

    def _null_points(self) -> Array:
        return np.array([[outcome.null_points for outcome in row] for row in self._outcomes])

    def _model_indices(self, models: Any) -> list[int]:
        indices = []
        for name in (
            self.models if models is None else [models] if isinstance(models, str) else models
        ):
            found = (self._combinations == models_in(name, self._singles)).all(axis=1)
            if not found.any():
                raise ValueError(f"The study did not run {name!r}, only {quote(self.models, 30)}.")
            indices.append(int(found.argmax()))
        return list(dict.fromkeys(indices))

    def _outcome(self, participant: Any, subset: str) -> tuple[Outcome, int]:
        k = _position(subset, list(self.subsets), "subset")
        brain = _position(participant, [*self.participants, GROUP], "participant")
        return self._outcomes[brain][k], k

    def similarity(self, participant: Any = GROUP, subset: str = ALL) -> Similarity:
        """Return a participant's or the group's matrix, averaged over the pairs' selections."""
        outcome, k = self._outcome(participant, subset)
        return Similarity._trusted(
            outcome.similarity, self._subsets[k].words, self.settings["metric"]
        )

    def stability(self, participant: Any) -> Any:
        """Return a participant's stability on all words as a NIfTI image, 0 where there is none.

        The result is None unless voxels were selected from trials with a mask.
        """
        found = self._stabilities[_position(participant, self.participants, "participant")]
        return found and Space({}, mask=found[1]).to_nifti(np.nan_to_num(found[0]), 0.0)

    def cell(self, participant: Any, model: str, subset: str = ALL) -> PairDecoding:
        """Return one participant's, or the "group"'s, result with its margins and null."""
        outcome, k = self._outcome(participant, subset)
        (m,), (_, words, categories, _) = self._model_indices(model), self._subsets[k]
        null = outcome.null_points[m] / self._most_points[k]
        return PairDecoding(
            margins=pd.DataFrame(fuse(outcome.margins[self._combinations[m]]), words, words),
            ties=self.settings["ties"],
            null_distribution=null if null.size else None,
            categories=None if categories is None else pd.Series(categories, index=words),
            words_left_out=self.words_left_out,
            n_voxels_left_out=outcome.n_unusable,
        )

    @functools.cached_property
    def _frame(self) -> pd.DataFrame:
        axes = {
            "participant": [*self.participants, GROUP],
            "subset": list(self.subsets),
            "model": self.models,
        }
        points, most = np.broadcast_arrays(self._points, self._most_points)
        pvalues, corrected, critical = _tests(points, self._null_points())
        columns = {
            "accuracy": points / most,
            "pvalue": pvalues,
            "pvalue_corrected": corrected,
            "threshold": critical / most,
            "n_correct": self._counts[0],
            "n_ties": self._counts[1],
            "n_pairs": most // 2,
        }
        frame = _table(axes, columns)
        return frame[["participant", "model", "subset", *columns]]

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each participant (and "group"), model and subset (and "all").

        Beside the accuracy and its counts stand the pvalue; pvalue_corrected, over every row by
        the minimum p; and the threshold that an accuracy must exceed for p <= 0.05. Those three
        are NaN without permutations.
        """
        return self._frame.copy()

    def summary(self, models: Sequence[str] | None = None) -> pd.DataFrame:
        """Return one row for each subset and model: the paper's Tables 2 and 3.

        The headline is ``pvalue``, the test of the participants' mean accuracy under the shared
        permutations; ``pvalue_corrected`` corrects it over the rows by the minimum p. The paper's
        tests follow, and treat the words as fixed: how many participants have p <= 0.05, with the
        binomial probability of that; and the participants against the group by a t-test, with
        Benjamini and Hochberg's correction over the rows.

        Parameters
        ----------
        models : list of str, optional
            The combinations to list, and so to correct over. The default is all.
        """
        chosen, n = self._model_indices(models), len(self.participants)
        points, null = self._points[..., chosen], self._null_points()[:, :, chosen]
        accuracy = points / self._most_points
        pvalues, corrected, _ = _tests(points[:-1].sum(axis=0), null[:-1].sum(axis=0))
        significant = binomial = own = np.full(accuracy.shape, np.nan)[0]
        if null.size:
            each = permutation_pvalue(points, null)
            significant, own = (each[:-1] <= ALPHA).sum(axis=0), each[-1]
            binomial = np.vectorize(binomial_pvalue)(significant, n)
        t, t_pvalues = one_sample_t(accuracy[:-1] - accuracy[-1])
        fdr = t_pvalues if n < 2 else fdrcorrection(t_pvalues.ravel())[1]
        columns = {
            "mean": accuracy[:-1].mean(axis=0),
            "se": stats.sem(accuracy[:-1]) if n > 1 else t,
            "pvalue": pvalues,
            "pvalue_corrected": corrected,
            "n_significant": significant,
            "n_participants": np.full(t.shape, n),
            "binomial_pvalue": binomial,
            "group_accuracy": accuracy[-1],
            "group_pvalue": own,
            "versus_group_t": t,
            "versus_group_pvalue": t_pvalues,
            "versus_group_fdr": fdr,
        }
        return _table(
            {"subset": list(self.subsets), "model": [self.models[m] for m in chosen]}, columns
        )

    def compare_models(
        self, subset: str = ALL, models: Sequence[str] | None = None, *, n_jobs: int | None = None
    ) -> ModelComparison:
        """Test whether models differ in accuracy (sections 5.3 to 5.5), and by subset.

        Parameters
        ----------
        subset : str, default="all"
        models : list of str, optional
            Two combinations or more. The default is all.
        n_jobs : int, optional
            Workers. The default is every core that this process is allowed.
        """
        k, chosen = _position(subset, list(self.subsets), "subset"), self._model_indices(models)
        if len(chosen) < 2 or len(self.participants) < 2:
            raise ValueError(
                f"Comparing models needs at least 2 of them and 2 participants; got {len(chosen)} "
                f"model(s) and {len(self.participants)} participant(s)."
            )

        def jackknife(index: int) -> Array:
            brains = [row[index].similarity for row in self._outcomes[:-1]]
            fused, ties = self._combinations[chosen], self.settings["ties"]
            return jackknife_accuracies(
                brains, self._subsets[index].models.raw, fused, ties, n_jobs
            )

        accuracy = (self._points / self._most_points)[:-1, :, chosen]
        names = [self.models[m] for m in chosen]
        return compare_accuracies(accuracy, names, self.subsets, k, jackknife)

    def __repr__(self) -> str:
        table = self.summary().pivot(index="model", columns="subset", values="mean")
        table = table.loc[self.models, list(self.subsets)].rename_axis(index=None, columns=None)
        title = (
            f"<Study: {len(self.participants)} participants, {len(self.labels)} words "
            f"({len(self.words_left_out)} left out), "
            f"{self.settings['n_permutations']} permutations>"
        )
        return f"{title}\nMean accuracy:\n{table.to_string(float_format='{:.3f}'.format)}"


def _position(name: Any, names: list[Any], what: str) -> int:
    if name not in names:
        raise ValueError(f"The study has no {what} {name!r}, only {quote(names, 30)}.")
    return names.index(name)


def _tests(points: Array, null: Array) -> tuple[Array, Array, Array]:
    """Return p-values, the same corrected, and the points to exceed for p <= ALPHA."""
    nothing = np.full(points.shape, np.nan)
    if not null.size:
        return nothing, nothing, nothing
    rank = int(ALPHA * (null.shape[-1] + 1) + 1e-9)
    critical = np.partition(null, -rank, axis=-1)[..., -rank] if rank else nothing
    return permutation_pvalue(points, null), min_p_correction(points, null), critical


def _table(axes: dict[str, list[Any]], columns: dict[str, Array]) -> pd.DataFrame:
    frame = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    return frame.assign(**{name: np.ravel(values) for name, values in columns.items()})
