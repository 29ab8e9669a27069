"""Which labels a permutation may exchange."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln

from neurodecode._core.checks import warn
from neurodecode._core.labels import factorize, spelling
from neurodecode._engine.typing import Array, RandomState
from neurodecode.stats._permutations import Permutations


def crossed(one: Array, other: Array) -> Array:
    """Return a code for each combination of two codes."""
    return np.unique(one * (other.max() + 1) + other, return_inverse=True)[1]


def _is_constant_within(values: Array, groups: Array) -> Array:
    """Tell, for each group code, whether all of its members have one value."""
    example = np.empty(groups.max() + 1, dtype=values.dtype)
    example[groups] = values
    return np.bincount(groups, weights=example[groups] != values) == 0


@dataclass(frozen=True, eq=False)
class Exchange:
    """Trials of one unit keep a common label, and units exchange labels within their stratum.

    Attributes
    ----------
    units : ndarray of int
        Each trial's unit.
    labels, strata : ndarray of int
        Each unit's class and stratum.
    names : ndarray
        What identifies each unit in any participant: its word or group, or else its position.
    """

    units: Array
    labels: Array
    strata: Array
    names: Array

    @classmethod
    def create(cls, labels: Array, words: Array | None, groupings: list[Array]) -> Self:
        """Take each trial's class code, its value of `same`, and its group and run.

        The trials of one class and word, and groups or runs that each hold one class, move as
        wholes. They move within the first of the other groupings that does not cut through them.
        """
        units, naming, mixed = np.arange(len(labels)), words, []
        if words is not None:
            units = crossed(labels, factorize(words)[1])
        for grouping in groupings:
            groups = factorize(grouping)[1]
            if not _is_constant_within(labels, groups).all():
                mixed.append(groups)
                continue
            size, ends = units.max() + groups.max() + 2, (units, units.max() + 1 + groups)
            links = coo_array((np.ones(len(units)), ends), (size, size))
            units = connected_components(links, directed=False)[1][units].astype(np.intp)
            naming = grouping if naming is None else naming
        first = np.unique(units, return_index=True)[1]
        names = first
        if naming is not None:
            distinct, codes = factorize(naming)
            least = np.full(len(first), len(distinct))
            np.minimum.at(least, units, codes)
            pairs = zip(distinct[least], labels[first], strict=True)
            names = np.array([f"{spelling(name)} {label}" for name, label in pairs])
        within = next((g for g in mixed if _is_constant_within(g, units).all()), 0 * labels)
        return cls(units, labels[first], within[first], names)

    def within_folds(self, tested: Array, folds: Array) -> Self:
        """Let whole words or groups exchange labels only if the same folds test them.

        Fixed folds are usually balanced for the true labels. A permutation that unbalanced them
        would score too low, and so make noise significant.
        """
        if len(self.labels) == len(self.units):
            return self
        marks = np.random.default_rng(0).integers(2**40, size=folds.max() + 1)
        units, folds = np.unique([self.units[tested], folds], axis=1)
        signatures = np.unique(
            np.bincount(units, marks[folds], len(self.labels)), return_inverse=True
        )[1]
        narrowed = replace(self, strata=crossed(self.strata, signatures))
        return narrowed if len(narrowed.immovable()) == len(self.immovable()) else self

    def immovable(self) -> Array:
        """Return the classes that no permutation mixes with another."""
        classes = np.unique(self.labels)
        if len(self.labels) == len(classes):
            return classes
        mixed = ~_is_constant_within(self.labels, self.strata)
        return np.setdiff1d(classes, self.labels[mixed[self.strata]])

    def relabelled(self, order: Array) -> Array:
        """Deal each stratum's sorted labels to its units in the given order.

        Participants who lack a few units thus get nearly the same labels for the rest.
        """
        labels = np.empty_like(self.labels)
        labels[order[self.strata.argsort(kind="stable")]] = self.labels[
            np.lexsort((self.labels, self.strata))
        ]
        return labels[self.units]

    def log_labellings(self) -> float:
        """Return the logarithm of the number of distinct labellings."""
        sizes, cells = np.bincount(self.strata), np.bincount(crossed(self.strata, self.labels))
        return float(gammaln(sizes + 1).sum() - gammaln(cells + 1).sum())


def _pooled(exchanges: list[Exchange]) -> list[Exchange]:
    """Give participants whose words or groups move freely the units of them all.

    A word then gets exactly the same label in everyone who has it.
    """
    if any(e.names.dtype.kind != "U" or np.ptp(e.strata) for e in exchanges):
        return exchanges
    names, first = np.unique(np.concatenate([e.names for e in exchanges]), return_index=True)
    labels = np.concatenate([e.labels for e in exchanges])[first]
    return [
        Exchange(names.searchsorted(e.names)[e.units], labels, 0 * labels, names) for e in exchanges
    ]


class Relabellings(NamedTuple):
    """One participant's side of a group's permutations."""

    exchange: Exchange
    permutations: Permutations

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.permutations.count

    def draw(self, span: slice) -> Array:
        """Return each trial's class under each of some permutations."""
        return np.array([self.exchange.relabelled(order) for order in self.permutations.draw(span)])


def shared_permutations(
    exchanges: list[Exchange], count: int, random_state: RandomState
) -> list[Relabellings]:
    """Return permutations for each participant, which order the same words or groups alike."""
    exchanges = _pooled(exchanges)
    keys = [exchange.names.astype(str) for exchange in exchanges]
    every = np.unique(np.concatenate(keys))
    shared = Permutations.create(count, random_state, len(every))
    if shared.count and (log := sum(e.log_labellings() for e in exchanges)) < math.log(19.5):
        warn(
            f"The labels can be permuted in only {round(math.exp(log))} way(s), so no result can "
            "reach p <= 0.05. They move only within groups or runs that hold several classes."
        )
    return [
        Relabellings(
            exchange, replace(shared, members=every.searchsorted(key), strata=exchange.strata)
        )
        for key, exchange in zip(keys, exchanges, strict=True)
    ]
