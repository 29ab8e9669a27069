"""What makes each model a scikit-learn transformer."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from neurodecode._core.labels import as_labels, factorize, folded
from neurodecode._engine.typing import Array


class Embedder(TransformerMixin, BaseEstimator):
    """A pretrained model, of which only the scale of the features is left to fit."""

    standardize: bool

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Learn each feature's mean and deviation if ``standardize=True``; otherwise do nothing."""
        if self.standardize:
            self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Do `fit` and `transform` in one pass."""
        vectors = self._vectors(X)
        if not self.standardize:
            return vectors
        self.scaler_ = _fit_scaler(vectors)
        return self.scaler_.transform(vectors)

    def transform(self, X: Any) -> Array:
        """Return an array with one row for each entry. An entry without a vector is an error.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            Words or phrases. For `ImageEmbedder`, each entry is a picture or several.
        """
        if not self.standardize:
            return self._vectors(X)
        check_is_fitted(self, msg="With standardize=True, call fit before transform, or use embed.")
        return self.scaler_.transform(self._vectors(X))

    def _vectors(self, X: Any) -> Array:
        """Return samples x features, not standardized."""
        raise NotImplementedError

    def _frame(self, vectors: Array, words: Any) -> pd.DataFrame:
        """Return the model of some words, standardized over them if that is asked for."""
        if self.standardize:
            vectors = _fit_scaler(vectors).transform(vectors)
        return pd.DataFrame(vectors, index=pd.Index(words, name="word"), copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = bool(self.standardize)
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags


def _fit_scaler(vectors: Array) -> StandardScaler:
    if len(vectors) < 2:
        raise ValueError(
            "standardize=True scales each feature across words, but there is only one. "
            "Give all the words in one call."
        )
    return StandardScaler().set_output(transform="default").fit(vectors)


def distinct_words(words: Any) -> tuple[Array, Array]:
    """Return the words of a list or a column in order of first use, and each entry's position."""
    if isinstance(words, Mapping):
        raise TypeError(
            "words must be a list, not a mapping: pass list(mapping). If it holds each word's "
            "sentences, use TextEmbedder(model).embed(list(mapping), contexts=mapping)."
        )
    if isinstance(words, pd.Series) and _holds_sentences(words):
        raise TypeError(
            "words is a Series of each word's sentences. Use TextEmbedder(model).embed("
            "series.index, contexts=series) or, to embed the whole sentences, pass list(series)."
        )
    if getattr(words, "shape", ())[1:] == (1,):
        words = np.asarray(words)[:, 0]
    labels = as_labels(words, "words")
    if not labels.size:
        raise ValueError("words is empty.")
    _, first, codes = np.unique(factorize(labels)[1], return_index=True, return_inverse=True)
    return labels[np.sort(first)], first.argsort().argsort()[codes]


def _holds_sentences(series: pd.Series) -> bool:
    """Tell whether most entries are longer texts that hold their own label."""

    def holds(word: Any, text: Any) -> bool:
        if not isinstance(word, str):
            return False
        own, others = (re.findall(r"[^\W_]+", folded(x)) for x in (word, text))
        return len(others) > len(own) > 0 and set(own) <= set(others)

    return 2 * sum(holds(word, text) for word, text in series.items()) > len(series)
