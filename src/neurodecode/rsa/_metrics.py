"""Similarities between patterns, from their dot products."""

from typing import Any

import numpy as np

from neurodecode._core.averaging import group_means
from neurodecode._core.checks import check_any_feature
from neurodecode._core.labels import quote
from neurodecode._core.responses import Responses
from neurodecode._core.similarity import ANGULAR
from neurodecode._core.standardizing import ROUNDING
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array

METRICS = ("correlation", "cosine", "euclidean")

MAX_CORRELATION = 1 - 1e-12  # |r| is clipped here, so that arctanh stays finite

# With fewer features than this, a constant vector may well be meant.
_FEW_FEATURES = 8


def from_products(products: Array, left: Array, right: Array, metric: str) -> Array:
    """Turn dot products into similarities, given the squared norms of both sides.

    For correlations the patterns must have been centred. A pattern of norm 0 gives r = 0.
    """
    if metric == "euclidean":
        squares = left + right - 2 * products
        return -np.sqrt(np.where(squares > 1e-13 * (left + right), squares, 0.0))
    left, right = (np.sqrt(np.where(norms > 0, norms, np.inf)) for norms in (left, right))
    return (products / left / right).clip(-1.0, 1.0)


def shift(patterns: Array, metric: str, origin: Array | None = None) -> Array:
    """Take from words x features the offset that a metric ignores, lest it cost precision."""
    if metric == "correlation":
        return patterns - patterns.mean(axis=-1, keepdims=True)
    if metric == "euclidean":
        return patterns - (
            np.median(patterns, axis=-2, keepdims=True) if origin is None else origin
        )
    return patterns


def cross_similarity(left: Array, right: Array, metric: str) -> Array:
    """Return the similarity of each row of `left` to each row of `right`."""
    origin = np.median(right, axis=0) if metric == "euclidean" else None
    left, right = shift(left, metric, origin), shift(right, metric, origin)
    norms = np.vecdot(left, left)[:, None], np.vecdot(right, right)
    return from_products(left @ right.T, *norms, metric)


def check_patterns(patterns: Array, words: Array, metric: str, owner: str) -> None:
    """Refuse words x features in which a word's pattern is missing or constant."""
    _check_ranges(
        patterns.min(axis=1), patterns.max(axis=1), patterns.shape[1], words, metric, owner
    )


def _check_ranges(
    low: Array, high: Array, n_features: int, words: Array, metric: str, owner: str
) -> None:
    if (missing := ~np.isfinite(low) | ~np.isfinite(high)).any():
        raise ValueError(
            f"In {owner}, the pattern of {quote(words[missing])} holds NaN or infinity. "
            "Fill it in, or remove the word."
        )
    size = np.maximum(high, -low)
    if (extreme := (size > 1e140) | ((size > 0) & (size < 1e-140))).any():
        raise ValueError(
            f"In {owner}, the pattern of {quote(words[extreme])} is too large or too small to be "
            "squared in float64. Rescale the data."
        )
    constant = high - low <= ROUNDING * np.abs(high)
    if metric != "correlation" and n_features < _FEW_FEATURES:
        constant &= (metric == "cosine") & (high == 0)
    if constant.any():
        raise ValueError(
            f"In {owner}, the pattern of {quote(words[constant])} is constant over its "
            f"{n_features} feature(s), so it cannot be compared. Remove the word; for "
            "a single rating use nd.rsa.similarity(frame, metric='euclidean')."
        )


def usable_features(
    responses: Responses, block: Array, features: slice | Array, keep_flat: bool
) -> Array:
    """Mark the features to use; a model keeps its flat ones, as part of each word's vector."""
    if keep_flat:
        return np.logical_not(np.isnan(block).all(axis=0))
    return responses.usable(block, features)


def _tile_moments(
    features: slice, responses: Responses, codes: Array, metric: str, keep_flat: bool
) -> tuple[Array, Array] | None:
    """Return a tile's dot products, and for each word its width, mean, minimum and maximum."""
    block = responses.read(features)
    usable = usable_features(responses, block, features, keep_flat)
    if not usable.any():
        return None
    patterns = group_means(block if usable.all() else block[:, usable], codes, codes.max() + 1)
    with np.errstate(invalid="ignore", over="ignore"):  # the caller names the word
        summary = [np.full(len(patterns), patterns.shape[1]), patterns.mean(axis=1)]
        summary += [patterns.min(axis=1), patterns.max(axis=1)]
        patterns = shift(patterns, metric)
        return patterns @ patterns.T, np.array(summary)


def similarity_matrix(
    responses: Responses,
    codes: Array,
    words: Array,
    metric: str,
    owner: str,
    keep_flat: bool,
    run: Run,
) -> tuple[Array, int]:
    """Return the similarities of the words' mean patterns, and the number of features left out.

    Dot products add over tiles of features. For correlations each tile is centred on its own, and
    the scatter of the tiles' means is added at the end.
    """
    products, summaries = np.zeros((len(words), len(words))), []
    tiles = responses.tiles(min_width=min(len(words), 1024))
    shared = responses, codes, metric, keep_flat
    for moments in run.map(_tile_moments, tiles, *shared, title="Similarity"):
        if moments is not None:
            products += moments[0]
            summaries.append(moments[1])
    check_any_feature(summaries, owner)
    widths, means, low, high = np.stack(summaries, axis=1)
    n_features = int(widths[:, 0].sum())
    _check_ranges(low.min(axis=0), high.max(axis=0), n_features, words, metric, owner)
    if metric == "correlation" and len(summaries) > 1:
        between = np.sqrt(widths) * (means - np.average(means, axis=0, weights=widths))
        products += between.T @ between
    norms = products.diagonal()
    values = from_products(products, norms[:, None], norms, metric)
    return values, responses.n_features - n_features


class GroupMean:
    """The running mean of participants' similarities, through Fisher's z where they are angular."""

    def __init__(self) -> None:
        self.metrics: list[str] = []
        self._total: Any = 0.0

    def add(self, values: Array, metric: str) -> None:
        if self.metrics and metric != self.metrics[0]:
            raise ValueError(
                f"Participants cannot be averaged with different metrics: {self.metrics[0]!r} "
                f"and {metric!r}."
            )
        self.metrics.append(metric)
        self._total = self._total + self._term(values)

    def _term(self, values: Array) -> Array:
        return fisher_z(values) if self.metrics[0] in ANGULAR else values

    def result(self, without: Array | None = None) -> Array:
        """Return the mean, if need be without one of the matrices that were added."""
        total = self._total if without is None else self._total - self._term(without)
        mean = total / (len(self.metrics) - (without is not None))
        return np.tanh(mean) if self.metrics[0] in ANGULAR else mean


def fisher_z(r: Array) -> Array:
    """Return arctanh r, finite even for r = 1."""
    return np.arctanh(r.clip(-MAX_CORRELATION, MAX_CORRELATION))
