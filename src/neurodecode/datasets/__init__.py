"""Simulations of the papers' designs, and public recordings."""

from neurodecode.datasets._fetch import fetch_concepts180, fetch_nouns60
from neurodecode.datasets._sentence_meg import make_sentence_meg
from neurodecode.datasets._word_fmri import make_word_fmri

__all__ = ["fetch_concepts180", "fetch_nouns60", "make_sentence_meg", "make_word_fmri"]
