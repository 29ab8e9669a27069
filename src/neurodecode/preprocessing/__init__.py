"""Cleaning of runs, stability of voxels, and neighbourhoods."""

from neurodecode._maps.neighbourhoods import Neighbourhoods
from neurodecode._maps.score_map import ScoreMap
from neurodecode.preprocessing._cleaning import average_windows, clean_run
from neurodecode.preprocessing._stability import StabilitySelector, stability

__all__ = [
    "Neighbourhoods",
    "ScoreMap",
    "StabilitySelector",
    "average_windows",
    "clean_run",
    "stability",
]
