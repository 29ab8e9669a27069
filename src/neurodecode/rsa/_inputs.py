"""Brains and models in their several forms, and the words that they share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from neurodecode._core.averaging import group_means
from neurodecode._core.checks import as_numbers, check_any_feature, check_choice, warn
from neurodecode._core.labels import (
    as_labels,
    canonical_order,
    check_distinct,
    factorize,
    folded,
    is_text,
    match,
    quote,
)
from neurodecode._core.responses import Responses
from neurodecode._core.similarity import Similarity, check_word_count
from neurodecode._core.trials import Trials, per_trial
from neurodecode._engine.memory import check_memory
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import Array
from neurodecode.rsa._crossnobis import crossnobis, run_codes
from neurodecode.rsa._metrics import METRICS, check_patterns, similarity_matrix, usable_features

Model: TypeAlias = pd.DataFrame | Similarity
Brain: TypeAlias = Trials | Model

MIN_WORDS = 5


@dataclass(frozen=True, eq=False)
class Source:
    """A brain or a model, checked.

    Attributes
    ----------
    name : str
        How messages refer to it.
    content : Trials or Similarity
        A frame becomes one trial for each word.
    words : ndarray
        Its distinct words.
    codes : ndarray of int
        Each trial's, or row's, index into `words`.
    keep_flat : bool
        Whether a feature that is the same for all words stays: true of a model's.
    """

    name: str
    content: Trials | Similarity
    words: Array
    codes: Array
    keep_flat: bool = False

    @classmethod
    def create(cls, given: Any, name: str, is_brain: bool = False) -> Self:
        if isinstance(given, Trials):
            return cls(name, given, *factorize(given.labels))
        if isinstance(given, list | tuple) and any(isinstance(x, Brain) for x in given):
            raise TypeError(f"{_capital(name)} must be a single one here, not a list.")
        if isinstance(given, pd.DataFrame):
            given = _frame_as_trials(given, name)
        elif not isinstance(given, Similarity):
            raise TypeError(
                f"{_capital(name)} must carry its words: pass pandas.DataFrame(vectors, "
                "index=words), nd.Similarity(matrix, words) or nd.Trials(data, words), "
                f"not {type(given).__name__}."
            )
        return cls(name, given, given.labels, np.arange(len(given)), not is_brain)

    def positions(self, words: Array) -> Array:
        """Return the index of each word in `self.words`, or -1."""
        return match(words, self.words, self.name)

    def trials_of(self, words: Array, purpose: str) -> tuple[Responses, Array, Array | None]:
        """Return the trials that show some words, each one's index among those, and its run."""
        trials = self.content
        if not isinstance(trials, Trials):
            raise ValueError(f"{purpose} needs Trials, but {self.name} is a similarity matrix.")
        renumbered = np.full(len(self.words), -1)
        renumbered[self.positions(words)] = np.arange(len(words))
        codes = renumbered[self.codes]
        rows = np.flatnonzero(codes >= 0)
        runs = None if trials.runs is None else trials.runs[rows]
        return Responses.on_common_scale(trials, rows), codes[rows], runs

    def patterns(
        self, words: Array, metric: str, features: Array | None = None
    ) -> tuple[Array, int]:
        """Return words x features means, of all usable features or of the given ones.

        Also return the number of features left out.
        """
        responses, codes, _ = self.trials_of(words, "This analysis")
        parts, name = [], self.name if features is None else f"the selected voxels of {self.name}"
        for tile in responses.tiles() if features is None else [features]:
            block = responses.read(tile)
            usable = usable_features(responses, block, tile, self.keep_flat)
            parts.append(group_means(block, codes, len(words)).compress(usable, axis=1))
        patterns = np.hstack(parts)
        check_any_feature(patterns.size, name)
        check_patterns(patterns, words, metric, name)
        return patterns, responses.n_features - patterns.shape[1]

    def metric(self, requested: str) -> str:
        """Return the metric of this source's similarities; a ready matrix has its own."""
        return self.content.metric if isinstance(self.content, Similarity) else requested

    def matrix(self, words: Array, run: Run, metric: str = "correlation") -> tuple[Array, int]:
        """Return the similarities of some words, and the number of features left out."""
        check_word_count(len(words))
        if isinstance(self.content, Similarity):
            positions = self.positions(words)
            return self.content.values[np.ix_(positions, positions)], 0
        check_choice(metric, "metric", (*METRICS, "crossnobis"))
        responses, codes, runs = self.trials_of(words, "A similarity")
        if metric == "crossnobis":
            folds, every = run_codes(codes, runs, words), slice(0, responses.n_features)
            check_memory(56 * len(codes) * every.stop, "Crossnobis", "Use fewer voxels.")
            block = responses.read(every)
            block = block.compress(responses.usable(block, every), axis=1)
            with serial_blas:
                values, n_used = crossnobis(block, codes, folds)
            if not n_used:
                raise ValueError(f"No feature of {self.name} varies between repetitions of a word.")
            check_patterns(group_means(block, codes, len(words)), words, metric, self.name)
            return values, every.stop - n_used
        return similarity_matrix(responses, codes, words, metric, self.name, self.keep_flat, run)


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _frame_as_trials(frame: pd.DataFrame, name: str) -> Trials:
    text = [
        column for column, dtype in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)
    ]
    try:
        values = as_numbers(frame.to_numpy(na_value=np.nan) if text else frame.to_numpy(), name)
    except TypeError:
        raise TypeError(
            f"{_capital(name)} must hold numbers only, with the words as its index; look at "
            f"column {quote(text or frame.columns)}, and use set_index if it holds the words."
        ) from None
    if values.size == 0:
        raise ValueError(f"{_capital(name)} is empty: its shape is {values.shape}.")
    words = as_labels(frame.index, f"The index of {name}")
    check_distinct(words, _capital(name))
    if _is_similarity_matrix(frame, values):
        raise ValueError(
            f"{_capital(name)} is a words x words matrix, but a data frame is read as words x "
            "features. Pass nd.Similarity(matrix, words), or for distances "
            "nd.Similarity.from_distances(matrix, words, metric=...)."
        )
    return Trials(values, words)


def _is_similarity_matrix(frame: pd.DataFrame, values: Array) -> bool:
    if values.shape[0] != values.shape[1] or len(values) < 3:
        return False
    if frame.columns.is_unique and (order := frame.columns.get_indexer(frame.index)).min() >= 0:
        values = values[:, order]
    slack = 1e-4 * float(np.abs(values[np.isfinite(values)]).max(initial=0))
    return all(
        np.allclose(row, column, rtol=0, atol=slack, equal_nan=True)
        for row, column in zip(values, values.T, strict=True)
    )


def as_models(models: Any, name: str = "model") -> list[Source]:
    """Check one model, or a list of models to be fused."""
    if not isinstance(models, list | tuple):
        return [Source.create(models, f"the {name}")]
    if not models:
        raise ValueError("The list of models is empty.")
    return [Source.create(model, f"{name} {k + 1}") for k, model in enumerate(models)]


def shared_words(
    vocabularies: Mapping[str, Array], minimum: int = MIN_WORDS
) -> tuple[Array, Array]:
    """Return the words that all of some named lists hold, and those that not all do.

    The words are in canonical order, spelled as in the first list. One warning names the rest.
    """
    first = next(iter(vocabularies.values()))
    first = first[canonical_order(first)]
    positions = {name: match(first, words, name) for name, words in vocabularies.items()}
    kept = np.all([found >= 0 for found in positions.values()], axis=0)
    if kept.sum() < minimum:
        examples = "; ".join(
            f"{name} has {quote(words, 3)}" for name, words in vocabularies.items()
        )
        raise ValueError(
            f"At least {minimum} words are needed, but only {kept.sum()} are shared: {examples}."
        )
    others: dict[str, Any] = {}
    for name, words in vocabularies.items():
        for word in np.delete(words, positions[name][positions[name] >= 0]).tolist():
            others.setdefault(folded(word), word)
    left_out = np.array([*first[~kept].tolist(), *others.values()], dtype=np.object_)
    if left_out.size:
        reasons = [
            f"{name} lacks {quote(first[found < 0], 30)}"
            for name, found in positions.items()
            if (found < 0).any()
        ]
        if others:
            reasons.append(f"{next(iter(vocabularies))} lacks {quote(others.values(), 30)}")
        warn(f"{len(left_out)} word(s) left out of the analysis: {'; '.join(reasons)}.")
    return first[kept], left_out


def words_of(*sources: Source, minimum: int = MIN_WORDS) -> tuple[Array, Array]:
    """Return `shared_words` of some sources, if they are within the limit."""
    check_word_count(min(len(source.words) for source in sources))
    return shared_words({source.name: source.words for source in sources}, minimum)


def word_categories(categories: Any, brain: Source, words: Array) -> Array | None:
    """Return the category of each word, given by word, by trial or as a metadata column."""
    if categories is None:
        return None
    if isinstance(categories, str):
        if not isinstance(brain.content, Trials):
            raise ValueError(
                f"categories={categories!r} names a column, but {brain.name} has none."
            )
        categories = per_trial(brain.content, categories, "categories")
    if isinstance(categories, pd.Series) and isinstance(categories.index, pd.RangeIndex):
        categories = categories if not is_text(words) else categories.to_numpy()
    if isinstance(categories, Mapping | pd.Series):
        series = pd.Series(categories).dropna()
        labels, values = as_labels(series.index, "categories"), as_labels(series, "categories")
    else:
        labels = brain.words[brain.codes]
        values = as_labels(
            categories, f"categories, one for each row of {brain.name},", len(labels)
        )
    distinct, codes = factorize(labels)
    by_word = np.empty(len(distinct), dtype=values.dtype)
    by_word[codes] = values
    if (torn := np.unique(codes[by_word[codes] != values])).size:
        raise ValueError(f"categories puts {quote(distinct[torn])} in more than one category.")
    found = match(words, distinct, "categories")
    if (found < 0).any():
        raise ValueError(f"categories has no entry for {quote(words[found < 0])}.")
    return by_word[found]


def category_strata(categories: Array | None) -> Array | None:
    """Return a code for each word's category, if words can be permuted within those."""
    if categories is None:
        return None
    distinct, codes = factorize(categories)
    if len(distinct) == len(codes):
        raise ValueError("Every word has a category of its own, so none can be permuted.")
    return codes
