"""Cross-validated decoding with any scikit-learn classifier: of trials, times and places."""

from neurodecode.decoding._analyses import decode_over_time, decode_trials, searchlight
from neurodecode.decoding._lda import ShrinkageLDA
from neurodecode.decoding._result import TrialDecoding

__all__ = ["ShrinkageLDA", "TrialDecoding", "decode_over_time", "decode_trials", "searchlight"]
