"""Permutations, p-values, corrections and the comparison of models."""

from neurodecode.stats._permutations import (
    max_statistic_correction,
    min_p_correction,
    permutation_pvalue,
)

__all__ = ["max_statistic_correction", "min_p_correction", "permutation_pvalue"]
