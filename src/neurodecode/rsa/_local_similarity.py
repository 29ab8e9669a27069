"""The similarity matrices of many neighbourhoods of one brain."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from neurodecode._core.averaging import group_means
from neurodecode._core.checks import check_choice
from neurodecode._core.responses import ROUNDING, Responses
from neurodecode._engine.jit import kernel
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode._maps.neighbourhoods import Neighbourhoods, members_of
from neurodecode.rsa._crossnobis import crossnobis, run_codes
from neurodecode.rsa._inputs import Source
from neurodecode.rsa._metrics import METRICS, check_patterns, from_products, shift


@dataclass(frozen=True, eq=False)
class LocalBrain:
    """A brain laid out so that any neighbourhood's features can be gathered quickly.

    Attributes
    ----------
    values : ndarray of features x words, or for crossnobis features x trials
    starts, members : ndarray
        Place k has the usable features ``members[starts[k]:starts[k + 1]]``.
    codes, folds : ndarray or None
        For crossnobis, each trial's word and run.
    """

    values: Array
    starts: Array
    members: Array
    metric: str
    n_words: int
    n_unusable: int
    codes: Array
    folds: Array | None

    @classmethod
    def create(
        cls, source: Source, words: Array, hoods: Neighbourhoods, metric: str, n_jobs: int | None
    ) -> Self:
        check_choice(metric, "metric", (*METRICS, "crossnobis"))
        responses, codes, runs = source.trials_of(words, "A searchlight")
        folds = run_codes(codes, runs, words) if metric == "crossnobis" else None
        groups = codes if folds is None else np.arange(len(codes))
        values = np.empty((responses.n_features, groups.max() + 1))
        usable, tiles = np.empty(len(values), dtype=bool), responses.tiles()
        parts = Run(n_jobs).map(_transposed_means, tiles, responses, groups, metric)
        for tile, part in zip(tiles, parts, strict=True):
            values[tile], usable[tile] = part
        if not usable.any():
            raise ValueError(f"Every feature of {source.name} is flat or NaN throughout.")
        patterns = (values if usable.all() else values[usable]).T
        patterns = patterns if folds is None else group_means(patterns, codes, len(words))
        check_patterns(patterns, words, metric, source.name)
        n_unusable = len(usable) - int(usable.sum())
        return cls(values, *members_of(hoods, usable), metric, len(words), n_unusable, codes, folds)

    def matrices(self, places: slice) -> Array:
        """Return places x words x words similarities; NaN where some word has no pattern."""
        starts = self.starts[places.start : places.stop + 1]
        out = np.empty((len(starts) - 1, self.n_words, self.n_words))
        if self.folds is not None:
            for k in range(len(out)):
                block = self.values[self.members[starts[k] : starts[k + 1]]].T
                out[k] = crossnobis(block, self.codes, self.folds)[0]
            return out
        angular, centre = self.metric != "euclidean", self.metric == "correlation"
        scratch = np.empty((np.diff(starts).max() + 2, self.n_words))
        _products(self.values, starts, self.members, angular, centre, scratch, out)
        if angular:
            return out
        norms = out.diagonal(axis1=1, axis2=2)
        matrices = from_products(out, norms[:, :, None], norms[:, None], self.metric)
        return np.where(np.isnan(out), np.nan, matrices)


def _transposed_means(
    features: slice, responses: Responses, groups: Array, metric: str
) -> tuple[Array, Array]:
    block = responses.read(features)
    means = group_means(block, groups, groups.max() + 1)
    means = shift(means, metric) if metric == "euclidean" else means
    return np.ascontiguousarray(means.T), responses.usable(block, features)


@kernel
def _products(
    values: Array,
    starts: Array,
    members: Array,
    angular: bool,
    centre: bool,
    scratch: Array,
    out: Array,
) -> None:
    """Gather each place's patterns, standardise them if the metric asks, and multiply them."""
    n, mean, scale = values.shape[1], scratch[0], scratch[1]
    for place in range(len(out)):
        features = members[starts[place] : starts[place + 1]]
        patterns = scratch[2 : 2 + len(features)]
        for w in range(n):
            mean[w] = scale[w] = 0.0
        if centre:
            for feature in features:
                for w in range(n):
                    mean[w] += values[feature, w]
            for w in range(n):
                mean[w] /= len(features)
        for k in range(len(features)):
            for w in range(n):
                patterns[k, w] = value = values[features[k], w] - mean[w]
                scale[w] += value * value
        if len(features):
            np.dot(patterns.T, patterns, out[place])
        defined = len(features) > 0
        for w in range(n):
            defined &= not angular or scale[w] > len(features) * (ROUNDING * mean[w]) ** 2
            scale[w] = 1 / math.sqrt(scale[w]) if angular else 1.0
        for i in range(n):
            factor = scale[i] if defined else np.nan
            for w in range(n):
                out[place, i, w] *= factor * scale[w]
