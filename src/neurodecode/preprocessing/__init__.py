"""Cleaning of runs, stability of voxels, and neighbourhoods."""

from neurodecode.preprocessing._cleaning import average_windows, clean_run
from neurodecode.preprocessing._stability import StabilitySelector, stability

__all__ = ["StabilitySelector", "average_windows", "clean_run", "stability"]
