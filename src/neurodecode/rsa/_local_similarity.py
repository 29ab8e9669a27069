"""The similarity matrices of many neighbourhoods of one brain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from neurodecode._core.averaging import group_means
from neurodecode._core.checks import check_any_feature, check_choice
from neurodecode._core.responses import Responses
from neurodecode._core.standardizing import standardize_rows
from neurodecode._engine.chunks import IN_CACHE, spans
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
    values : ndarray of words x features, or for crossnobis trials x features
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
        cls, source: Source, words: Array, hoods: Neighbourhoods, metric: str, run: Run
    ) -> Self:
        check_choice(metric, "metric", (*METRICS, "crossnobis"))
        responses, codes, runs = source.trials_of(words, "A searchlight")
        folds = run_codes(codes, runs, words) if metric == "crossnobis" else None
        groups = codes if folds is None else np.arange(len(codes))
        values = np.empty((groups.max() + 1, responses.n_features))
        usable, tiles = np.empty(responses.n_features, dtype=bool), responses.tiles()
        for tile, part in zip(
            tiles, run.map(_means, tiles, responses, groups, metric), strict=True
        ):
            values[:, tile], usable[tile] = part
        check_any_feature(usable.any(), source.name)
        patterns = values if usable.all() else values[:, usable]
        patterns = patterns if folds is None else group_means(patterns, codes, len(words))
        check_patterns(patterns, words, metric, source.name)
        n_unusable = len(usable) - int(usable.sum())
        return cls(values, *members_of(hoods, usable), metric, len(words), n_unusable, codes, folds)

    @property
    def n_places(self) -> int:
        return len(self.starts) - 1

    @property
    def seconds_per_place(self) -> float:
        """A guess, to size chunks by."""
        seconds = (3e-11 * len(self.members) / self.n_places + 5e-9) * len(self.values) ** 2
        return seconds + 5e-4 * (self.folds is not None)

    def matrices(self, places: slice) -> Iterator[Array]:
        """Yield places x words x words similarities, in batches that stay in cache.

        They are NaN where some word has no pattern.
        """
        return map(self._batch, spans(places, IN_CACHE // (2 * self.n_words**2)))

    def _batch(self, places: slice) -> Array:
        starts = self.starts[places.start : places.stop + 1]
        out = np.empty((len(starts) - 1, self.n_words, self.n_words))
        if self.folds is not None:
            for k in range(len(out)):
                block = self.values[:, self.members[starts[k] : starts[k + 1]]]
                out[k] = crossnobis(block, self.codes, self.folds)[0]
            return out
        angular, centre = self.metric != "euclidean", self.metric == "correlation"
        _products(self.values, starts, self.members, angular, centre, out)
        if angular:
            return out
        norms = out.diagonal(axis1=1, axis2=2)
        matrices = from_products(out, norms[:, :, None], norms[:, None], self.metric)
        return np.where(np.isnan(out), np.nan, matrices)


def _means(
    features: slice, responses: Responses, groups: Array, metric: str
) -> tuple[Array, Array]:
    block = responses.read(features)
    means = group_means(block, groups, groups.max() + 1)
    means = shift(means, metric) if metric == "euclidean" else means
    return means, responses.usable(block, features)


@kernel
def _products(
    values: Array, starts: Array, members: Array, angular: bool, centre: bool, out: Array
) -> None:
    """Gather each place's patterns, standardise them if the metric asks, and multiply them."""
    for place in range(len(out)):
        features = members[starts[place] : starts[place + 1]]
        patterns = np.empty((len(values), len(features)))
        for row in range(len(values)):
            for k in range(len(features)):
                patterns[row, k] = values[row, np.uint32(features[k])]
        if len(features) and (not angular or standardize_rows(patterns, centre, 0.0)):
            np.dot(patterns, patterns.T, out[place])
        else:
            out[place] = np.nan
