"""Simulations of the papers' designs, and public recordings."""

from neurodecode.datasets._sentence_meg import make_sentence_meg
from neurodecode.datasets._word_fmri import make_word_fmri

__all__ = ["make_sentence_meg", "make_word_fmri"]
