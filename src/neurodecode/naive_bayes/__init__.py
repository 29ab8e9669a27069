"""Classification of trials by pooled Gaussian naive Bayes (Gupta and Mitchell 2015)."""

from neurodecode.decoding._result import TrialDecoding
from neurodecode.naive_bayes._decode_trials import decode_trials
from neurodecode.naive_bayes._maps import decode_over_time, searchlight
from neurodecode.naive_bayes._pooled import PooledGaussianNB
from neurodecode.naive_bayes._selector import ContributionSelector
from neurodecode.naive_bayes._whitened import WhitenedGaussianNB

__all__ = [
    "ContributionSelector",
    "PooledGaussianNB",
    "TrialDecoding",
    "WhitenedGaussianNB",
    "decode_over_time",
    "decode_trials",
    "searchlight",
]
