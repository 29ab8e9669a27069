"""What the transformers share: three-dimensional input in which sensors may be NaN."""

from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from neurodecode._engine.typing import Array
from neurodecode.connectivity._signals import as_signals


class SignalTransformer(TransformerMixin, BaseEstimator):
    """A transformer of trials x sensors x times, whose ``n_features_in_`` counts sensors."""

    def _signals(self, X: Any, *, reset: bool) -> Array:
        if not reset:
            check_is_fitted(self)
        data, _ = as_signals(X)
        validate_data(self, data, reset=reset, skip_check_array=True)
        return data

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
