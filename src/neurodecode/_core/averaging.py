"""Means of the trials that share a word, or a word and a run."""

import numpy as np

from neurodecode._engine.jit import kernel
from neurodecode._engine.typing import Array


def group_means(block: Array, groups: Array, n_groups: int) -> Array:
    """Average the rows of a block by group code, in float64; an empty group's mean is 0."""
    block = np.ascontiguousarray(
        block, np.float32 if block.dtype == np.float32 else np.float64
    ).view()
    block.flags.writeable = False  # so that one compiled kernel serves every array
    means = np.zeros((n_groups, block.shape[1]))
    _add_shares(block, groups, np.bincount(groups, minlength=n_groups), means)
    return means


@kernel
def _add_shares(block: Array, groups: Array, counts: Array, means: Array) -> None:
    for row in range(len(block)):
        group, share = groups[row], 1.0 / counts[groups[row]]
        for column in range(block.shape[1]):
            means[group, column] += share * block[row, column]


def repetition_numbers(groups: Array) -> Array:
    """Number the trials of each group 0, 1, 2, ... in the order that they come."""
    order = groups.argsort(kind="stable")
    counts = np.bincount(groups)
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(groups)) - (counts.cumsum() - counts)[groups[order]]
    return numbers
