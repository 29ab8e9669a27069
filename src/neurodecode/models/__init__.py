"""Semantic models: from words and pictures to vectors."""

from neurodecode.models._image import ImageEmbedder
from neurodecode.models._skipgram import train_skipgram
from neurodecode.models._text import TextEmbedder
from neurodecode.models._word_vectors import WordVectors

__all__ = ["ImageEmbedder", "TextEmbedder", "WordVectors", "train_skipgram"]
