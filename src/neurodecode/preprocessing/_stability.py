"""Stability: how alike a voxel's responses to the words are from run to run."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from neurodecode._checks import check_count, warn
from neurodecode._chunks import run_chunks
from neurodecode._jit import kernel
from neurodecode._labels import as_labels, factorize
from neurodecode._responses import ROUNDING, Responses, check_new_trials
from neurodecode._trials import Trials
from neurodecode._typing import Array
from neurodecode.preprocessing._averaging import group_means, repetition_numbers

# Stabilities closer than this differ by rounding alone, and count as equal.
EQUAL = 1e-10


class Panel(NamedTuple):
    """Runs that are all compared with each other, on the same words."""

    runs: Array
    present: Array  # a boolean for each word


@dataclass(frozen=True, eq=False)
class RunDesign:
    """Which word each trial shows in which run.

    Every pair of runs that shares two words or more lies in exactly one panel. If no run lacks a
    word, there is a single panel.
    """

    words: Array
    runs: Array
    n_words: int
    n_runs: int
    panels: list[Panel]

    @classmethod
    def create(cls, words: Array, runs: Array | None) -> Self:
        """Take each trial's word code, and its run's label if there is one."""
        codes = repetition_numbers(words) if runs is None else factorize(runs)[1]
        shown = np.zeros((codes.max() + 1, words.max() + 1), dtype=bool)
        shown[codes, words] = True
        kinds: dict[bytes, list[int]] = {}
        for run, row in enumerate(shown):
            kinds.setdefault(row.tobytes(), []).append(run)
        groups = [alike for alike in kinds.values() if len(alike) > 1]
        for one, other in itertools.combinations(kinds.values(), 2):
            groups += [list(pair) for pair in itertools.product(one, other)]
        panels = [Panel(np.array(group), shown[group[0]] & shown[group[1]]) for group in groups]
        panels = [panel for panel in panels if panel.present.sum() >= 2]
        if not panels:
            raise ValueError(
                "Stability needs words that are repeated in at least 2 runs, but no two runs share "
                f"two words here ({len(words)} samples, {shown.shape[1]} words, {len(shown)} runs "
                "or repetitions). Leave out runs to treat a word's nth trial as its nth repetition."
            )
        return cls(words, codes, shown.shape[1], len(shown), panels)

    @property
    def n_correlations(self) -> int:
        """The number of ordered pairs of runs over which a stability is the mean."""
        return sum(math.perm(len(panel.runs), 2) for panel in self.panels)

    def cells(self, block: Array) -> Array:
        """Return words x runs x voxels; a word shown twice in a run has its mean there."""
        codes = self.words * self.n_runs + self.runs
        means = group_means(block, codes, self.n_words * self.n_runs)
        return means.reshape(self.n_words, self.n_runs, block.shape[1])

    def stability(self, cells: Array, without: tuple[int, ...] = ()) -> Array:
        """Return each voxel's mean correlation between runs, leaving some words out.

        For unit vectors, the sum of z_r . z_s over r != s is |sum of z_r|^2 - sum of |z_r|^2.
        """
        total = np.zeros(cells.shape[2])
        for runs, present in self.panels:
            present = present.copy()
            present[list(without)] = False
            z = standardize(cells, runs, present)
            total += np.square(z.sum(axis=1)).sum(axis=0) - np.einsum("wrv,wrv->v", z, z)
        return total / self.n_correlations


def standardize(cells: Array, runs: Array, present: Array) -> Array:
    """Centre each run of each voxel over the words present, and scale it to unit norm.

    Absent words are 0. So is a run that is constant, which thus correlates 0 with every other.
    """
    z = np.zeros((len(cells), len(runs), cells.shape[2]))
    _standardize(cells, runs, np.flatnonzero(present), z, np.empty((2, cells.shape[2])))
    return z


@kernel
def _standardize(cells: Array, runs: Array, words: Array, z: Array, scratch: Array) -> None:
    mean, scale, width = scratch[0], scratch[1], cells.shape[2]
    for r in range(len(runs)):
        for v in range(width):
            mean[v] = scale[v] = 0.0
        for w in words:
            for v in range(width):
                mean[v] += cells[w, runs[r], v]
        for v in range(width):
            mean[v] /= len(words)
        for w in words:
            for v in range(width):
                z[w, r, v] = residual = cells[w, runs[r], v] - mean[v]
                scale[v] += residual * residual
        for v in range(width):
            varies = scale[v] > len(words) * (ROUNDING * mean[v]) ** 2
            scale[v] = 1.0 / math.sqrt(scale[v]) if varies else 0.0
        for w in words:
            for v in range(width):
                z[w, r, v] *= scale[v]


def top_k(scores: Array, k: int) -> Array:
    """Mark the k largest scores of each row; equal scores go to the lower index."""
    cut = np.partition(scores, -k, axis=-1)[..., [-k]]
    chosen = scores >= cut - EQUAL
    if np.count_nonzero(chosen) * scores.shape[-1] > k * scores.size:
        above = scores > cut + EQUAL
        places = k - above.sum(axis=-1, keepdims=True)
        chosen &= above | ((chosen & ~above).cumsum(axis=-1) <= places)
    return chosen


def _stability_tile(features: slice, responses: Responses, design: RunDesign) -> Array:
    block = responses.read(features)
    usable = responses.usable(block, features)
    return np.where(usable, design.stability(design.cells(block)), np.nan)


def stabilities(
    responses: Responses, design: RunDesign, n_jobs: int | None, memory: Any = None
) -> Array:
    """Return the stability of every feature, or NaN for one that is flat or NaN throughout."""
    options: dict[str, Any] = {"n_jobs": n_jobs, "memory": memory, "description": "Stability"}
    tiles = run_chunks(_stability_tile, responses.tiles(), responses, design, **options)
    return np.concatenate(list(tiles))


def stability(trials: Trials, *, n_jobs: int | None = None) -> Array:
    """Compute each voxel's mean correlation over all pairs of runs (Mitchell et al. 2008).

    Two runs are correlated over the words that both hold, and a word shown twice in a run counts
    with its mean. Without ``trials.runs``, a word's nth trial is its nth repetition.

    Parameters
    ----------
    trials : Trials
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.

    Returns
    -------
    ndarray of the shape of one trial
        NaN where a voxel is flat or NaN throughout.
    """
    if not isinstance(trials, Trials):
        raise TypeError("stability takes Trials: nd.Trials(data, labels, runs).")
    design = RunDesign.create(factorize(trials.labels)[1], trials.runs)
    scores = stabilities(Responses(trials.data, trials.labels), design, n_jobs)
    return scores.reshape(trials.data.shape[1:])


class StabilitySelector(SelectorMixin, BaseEstimator):
    """Keep the voxels whose responses to the words are most alike across runs.

    Parameters
    ----------
    k : int, default=500
        The number of voxels. Equal stabilities go to the lower index, and voxels that are flat or
        NaN throughout are never kept.
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Each voxel's `stability`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"runs": True}

    def __init__(self, k: int = 500, *, n_jobs: int | None = None) -> None:
        self.k = k
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, runs: Any = None) -> Self:
        """Rank the voxels of `X` (trials x voxels), given each trial's word `y` and its run."""
        k = check_count(self.k, "k")
        X, y = validate_data(self, X, y, ensure_all_finite=False)
        trials = Trials(X, y, None if runs is None else as_labels(runs, "runs", len(X)))
        self.scores_ = stability(trials, n_jobs=self.n_jobs)
        usable = np.flatnonzero(~np.isnan(self.scores_))
        if not usable.size:
            raise ValueError("Every voxel is flat or NaN throughout.")
        if k > len(usable):
            warn(f"k={k}, but only {len(usable)} voxels vary. All of those are kept.")
        self._absent = np.isnan(X[0])
        self._support = np.zeros(X.shape[1], dtype=bool)
        self._support[usable] = top_k(self.scores_[usable], min(k, len(usable)))
        return self

    def transform(self, X: Any) -> Array:
        """Reduce `X` (trials x voxels) to the selected voxels."""
        check_is_fitted(self)
        X = validate_data(self, X, ensure_all_finite=False, reset=False)
        check_new_trials(X, self._absent)
        return X.compress(self._support, axis=1)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self._support

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
