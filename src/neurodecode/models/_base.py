"""What makes each model a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from neurodecode._core.labels import as_labels, factorize
from neurodecode._engine.typing import Array


class Embedder(TransformerMixin, BaseEstimator):
    """A pretrained model, which has nothing left to fit."""

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Do nothing: the model is already trained."""
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags


def distinct_words(words: Any) -> tuple[Array, Array]:
    """Return the words of a list or a column in order of first use, and each entry's position."""
    if getattr(words, "shape", ())[1:] == (1,):
        words = np.asarray(words)[:, 0]
    labels = as_labels(words, "words")
    if not labels.size:
        raise ValueError("words is empty.")
    _, first, codes = np.unique(factorize(labels)[1], return_index=True, return_inverse=True)
    return labels[np.sort(first)], first.argsort().argsort()[codes]
