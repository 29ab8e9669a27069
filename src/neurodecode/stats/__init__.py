"""Permutations, p-values, corrections and the comparison of models."""
