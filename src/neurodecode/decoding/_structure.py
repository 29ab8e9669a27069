"""Which trials are not independent: those of one word, group, run or stretch of time."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from neurodecode._core.labels import factorize, folded, spelling
from neurodecode._engine.typing import Array
from neurodecode.stats._exchange import Exchange
from neurodecode.stats._sequences import (
    crossed,
    depends_on,
    linked,
    nested,
    stretches,
    units_per_class,
)


class Units(NamedTuple):
    """A code for each trial, and what the sets of trials with one code are called."""

    codes: Array
    noun: str


@dataclass(frozen=True, eq=False)
class Structure:
    """The dependence between one participant's trials. All arrays have an entry for each trial.

    Attributes
    ----------
    labels : ndarray of int
    groups, implied, runs, stretches : Units or None
        Those that were asked for; the words, if they lie within the classes; two runs or more;
        and blocks of one class.
    same : ndarray of int or None
        Codes for the values within which trials are averaged.
    words : ndarray of str or None
        The names of whichever of `same`, `groups` and `implied` keep to one class.
    """

    labels: Array
    groups: Units | None
    implied: Units | None
    runs: Units | None
    stretches: Units | None
    same: Array | None
    words: Array | None

    @classmethod
    def create(
        cls,
        labels: Array,
        runs: Array | None,
        groups: Array | None,
        group_noun: str,
        same: Array | None,
        items: Array | None,
    ) -> Self:
        """Take class codes and, where given, the trials' runs, groups, `same` and own labels."""
        by_run, by_group = _units(runs, "run"), _units(groups, group_noun)
        by_item = _units(items, "word") if groups is None else None
        if by_item and not _divides_the_classes(by_item.codes, labels):
            by_item = None
        same_codes = None if same is None else factorize(same)[1]
        names = None
        if by_item or (by_group and nested(by_group.codes, labels)):
            names = items if by_item else groups
        elif same_codes is not None and crossed(labels, same_codes).max() > labels.max():
            names = same
        words = None if names is None else _keys(names)
        by_run = by_run if by_run and by_run.codes.any() else None

        segments = 0 * labels if by_run is None else by_run.codes
        in_time = segments.argsort(kind="stable")
        if by_group and not nested(by_group.codes, labels):
            segments = crossed(segments, by_group.codes)
        shown = None if words is None else words[in_time]
        found = stretches(labels[in_time], segments[in_time], shown)
        by_stretch = None if found is None else Units(found[in_time.argsort()], "stretch")
        return cls(labels, by_group, by_item, by_run, by_stretch, same_codes, words)

    def cells(self, labels: Array) -> Array:
        """Return codes for the sets within which trials are averaged, under some labels."""
        return labels if self.same is None else crossed(labels, self.same)

    @property
    def confound(self) -> Units | None:
        """The runs or stretches that go with the classes, if any do."""
        if self.runs and (self.stretches or depends_on(self.labels, self.runs.codes)):
            return self.runs
        return self.stretches

    def held_out(self) -> list[Units]:
        """Return what must leave training whole: no kind of unit, one kind, or two that cross."""
        groups = self.groups or self.implied
        if groups is None:
            return [units] if (units := self.runs or self.stretches) else []
        if self.runs and self.groups is None and nested(groups.codes, self.runs.codes):
            return [self.runs]
        if (confound := self.confound) is None or nested(confound.codes, groups.codes):
            return [groups]
        both = linked(groups.codes, confound.codes)
        if units_per_class(self.labels, both).min() > 1:
            return [Units(both, f"{confound.noun} with its {groups.noun}s")]
        return [groups, confound]

    def exchanges(self, alone: bool) -> list[Exchange]:
        """Return the ways to permute: one that respects all dependence if there is one, else two.

        Words cannot move as wholes together with stretches or runs that they cross, nor with those
        of other participants. Each permutation is then drawn both ways, the words' first.
        """
        wholes = []
        if self.words is not None:
            wholes.append(crossed(self.labels, np.unique(self.words, return_inverse=True)[1]))
            if self.same is not None and self.cells(self.labels).max() > self.labels.max():
                wholes.append(self.cells(self.labels))
        groups, runs, blocks = (
            [u.codes] if u else [] for u in (self.groups, self.runs, self.stretches)
        )
        if self.words is None:
            return [Exchange.create(self.labels, blocks + groups + runs)]
        mixed_groups, mixed_runs = (
            [c for c in codes if not nested(c, self.labels)] for codes in (groups, runs)
        )
        by_word = Exchange.create(self.labels, wholes + mixed_groups + mixed_runs, self.words)
        if self.confound is None:
            return [by_word]
        joint = Exchange.create(self.labels, wholes + blocks + mixed_groups + runs)
        keeps_runs = not mixed_runs or nested(joint.units, mixed_runs[0])
        if keeps_runs and len(joint.immovable()) <= len(by_word.immovable()):
            return [joint] if alone else [by_word, joint]
        return [by_word, Exchange.create(self.labels, blocks + mixed_groups + runs)]


def _units(values: Array | None, noun: str) -> Units | None:
    return None if values is None else Units(factorize(values)[1], noun)


def _divides_the_classes(words: Array, labels: Array) -> bool:
    return nested(words, labels) and bool(units_per_class(labels, words).min() > 1)


def _keys(names: Array) -> Array:
    """Return each trial's word as any participant may spell it."""
    distinct, codes = factorize(names)
    keys = [folded(name) for name in distinct]
    return np.array(keys if len(set(keys)) == len(keys) else [*map(spelling, distinct)])[codes]
