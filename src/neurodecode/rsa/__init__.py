"""Decoding and comparison by representational similarity (Anderson et al. 2017)."""

from neurodecode.rsa._decode_pairs import PairDecoding, decode_pairs
from neurodecode.rsa._decoder import LeavePairOut, SimilarityDecoder, pair_scorer
from neurodecode.rsa._similarities import group_similarity, similarity

__all__ = [
    "LeavePairOut",
    "PairDecoding",
    "SimilarityDecoder",
    "decode_pairs",
    "group_similarity",
    "pair_scorer",
    "similarity",
]
