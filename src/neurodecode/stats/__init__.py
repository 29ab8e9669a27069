"""Permutations, p-values, corrections and the comparison of models."""

from neurodecode.stats._comparison import (
    Interval,
    binomial_pvalue,
    paired_comparisons,
    repeated_measures_anova,
    two_way_interval,
)
from neurodecode.stats._permutations import (
    max_statistic_correction,
    min_p_correction,
    permutation_pvalue,
)
from neurodecode.stats._prevalence import prevalence_bound

__all__ = [
    "Interval",
    "binomial_pvalue",
    "max_statistic_correction",
    "min_p_correction",
    "paired_comparisons",
    "permutation_pvalue",
    "prevalence_bound",
    "repeated_measures_anova",
    "two_way_interval",
]
