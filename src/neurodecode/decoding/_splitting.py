"""From the ``cv`` argument to folds, for the true labels or for others."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any, Protocol

import numpy as np
from scipy.ndimage import maximum_filter1d
from sklearn import model_selection

from neurodecode._core.checks import check_count
from neurodecode._engine.typing import Array
from neurodecode.decoding._dealing import MOST_FOLDS, deal_blocks, deal_units
from neurodecode.decoding._plan import Splits
from neurodecode.decoding._structure import Structure, Units
from neurodecode.stats._permutations import short_seed
from neurodecode.stats._sequences import crossed, units_per_class

PAPERS_FOLDS = "leave_one_out"

_GAP = 3  # trials
_MOSTLY = 0.75  # of a class's trials
_MOST_CROSSING_FOLDS = 4  # of runs or stretches, each of which is crossed with every fold of words

# Splitters that ignore the labels, so that their folds serve every permutation.
_BLIND_SPLITTERS = (
    model_selection.GroupKFold,
    model_selection.GroupShuffleSplit,
    model_selection.KFold,
    model_selection.LeaveOneGroupOut,
    model_selection.LeaveOneOut,
    model_selection.LeavePGroupsOut,
    model_selection.PredefinedSplit,
    model_selection.RepeatedKFold,
    model_selection.ShuffleSplit,
    model_selection.TimeSeriesSplit,
)


class Splitter(Protocol):
    """Makes folds."""

    @property
    def name(self) -> str:
        """The folds, in words."""

    @property
    def units(self) -> list[Units]:
        """What it is given to keep whole."""

    @property
    def follows_labels(self) -> bool:
        """Whether other labels would give other folds."""

    @property
    def is_given(self) -> bool:
        """Whether the folds are the user's own."""

    @property
    def heeds_structure(self) -> bool:
        """Whether it keeps whole all trials that depend on each other."""

    def split(self, labels: Array) -> Splits | None:
        """Return the folds, or None if each block of trials is one."""


def splitter_for(cv: Any, structure: Structure, average: int, seed: int) -> Splitter:
    """Check the argument `cv`."""
    named = structure.groups or structure.runs
    if isinstance(cv, str):
        if cv != PAPERS_FOLDS:
            raise ValueError(
                f"cv must be None, {PAPERS_FOLDS!r}, a number of folds, a splitter or a list of "
                f"(train, test); got {cv!r}."
            )
        return _EachAlone([named] if named else [])
    if cv is None or isinstance(cv, int | np.integer):
        n_folds = None if cv is None else check_count(cv, "cv", 2)
        return _Dealt(structure.held_out(), structure, average, n_folds)
    splitter = copy.deepcopy(model_selection.check_cv(cv))
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter.random_state = short_seed(seed)
    named = named or structure.implied or structure.stretches
    units = [named] if named and (structure.groups or takes_groups(splitter)) else []
    if isinstance(cv, Iterable):
        return _Given("the given folds", units, False, splitter)
    follows_labels = type(splitter) not in _BLIND_SPLITTERS
    return _Given(" ".join(repr(cv).split()), units, follows_labels, splitter)


def takes_groups(splitter: Any) -> bool:
    """Tell whether a splitter may make use of groups."""
    if not hasattr(splitter, "get_metadata_routing"):
        return True
    known = type(splitter).__module__.startswith("sklearn.")
    return not known or bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


def _pairs(splitter: Any, labels: Array, units: list[Units]) -> Splits:
    if isinstance(getattr(splitter, "random_state", None), np.random.RandomState):
        splitter = copy.deepcopy(splitter)
    groups = units[0].codes if units else None
    return Splits.create(splitter.split(np.empty((len(labels), 1)), labels, groups), len(labels))


def _with_gaps(folds: Array, labels: Array) -> Splits:
    """Keep a test stretch's nearest trials out of training, unless a class would lose most of its.

    They share its noise and are never of its class, which would push the score below chance.
    """
    tested = folds == np.arange(folds.max() + 1)[:, None]
    removed = maximum_filter1d(tested, 2 * _GAP + 1, axis=1)
    is_class = (labels[:, None] == np.arange(labels.max() + 1)).astype(np.intp)
    is_ruinous = (2 * (~removed @ is_class) < ~tested @ is_class).any(axis=1)
    return Splits.of_masks(np.where(is_ruinous[:, None], tested, removed), tested)


@dataclass(frozen=True, eq=False)
class _Given:
    """The user's own splitter or list."""

    name: str
    units: list[Units]
    follows_labels: bool
    splitter: Any
    is_given = True
    heeds_structure = False

    def split(self, labels: Array) -> Splits:
        return _pairs(self.splitter, labels, self.units)


@dataclass(frozen=True, eq=False)
class _EachAlone:
    """The paper's folds: one group, run or block at a time."""

    units: list[Units]
    follows_labels = False
    is_given = False
    heeds_structure = False

    @property
    def name(self) -> str:
        return f"leaving out one {self.units[0].noun if self.units else 'block of trials'}"

    def split(self, labels: Array) -> Splits | None:
        return Splits.of_folds(self.units[0].codes) if self.units else None


@dataclass(frozen=True, eq=False)
class _Dealt:
    """Folds that each test every class: `n_folds` of them if that can be, or as many as suit."""

    units: list[Units]
    structure: Structure
    average: int
    n_folds: int | None
    follows_labels = True
    is_given = False
    heeds_structure = True

    @property
    def name(self) -> str:
        whole = " and each ".join(units.noun for units in self.units)
        return f"stratified folds that keep each {whole} whole" if whole else "stratified folds"

    def split(self, labels: Array) -> Splits | None:
        most, structure = self.n_folds, self.structure
        if len(self.units) == 2:
            return self._crossed(labels)
        if most is not None and (splits := self._as_scikit_learn(labels, most)) is not None:
            return splits
        if not self.units:
            return self._of_trials(labels)
        folds = self._deal(labels, self.units[0], self.average, most)
        if self.units[0] is structure.stretches and structure.noise.drifts:
            return _with_gaps(folds, labels)
        return Splits.of_folds(folds)

    def _of_trials(self, labels: Array) -> Splits | None:
        """Deal blocks of trials, or stretches if the classes tend to repeat while noise drifts."""
        most, structure = self.n_folds, self.structure
        if structure.repeats is not None:
            of_stretches = deal_units(labels, structure.repeats, self.average, most, together=True)
            return _with_gaps(of_stretches, labels)
        cells = structure.cells(labels)
        folds = deal_blocks(labels, cells, self.average, most, structure.noise.drifts)
        return None if folds is None else Splits.of_folds(folds)

    def _crossed(self, labels: Array) -> Splits:
        """Cross folds of groups and of runs or stretches, as many as leave trials to average.

        If no crossing does, the averages span the runs or stretches, and only groups are held out.
        """
        groups, blocks = self.units
        most, cells = self.n_folds or MOST_FOLDS, self.structure.cells(labels)
        for n_crossing, n_folds in product(range(_MOST_CROSSING_FOLDS, 1, -1), range(most, 1, -1)):
            of_groups = self._deal(labels, groups, self.average, n_folds)
            of_blocks = self._deal(labels, blocks, 1, n_crossing)
            averaged = crossed(crossed(cells, of_groups), of_blocks)
            fills_a_block = np.bincount(averaged)[averaged] >= self.average
            if (np.bincount(labels, fills_a_block) >= _MOSTLY * np.bincount(labels)).all():
                return Splits.of_crossed_folds(of_groups, of_blocks)
        return Splits.of_folds(self._deal(labels, groups, self.average, most))

    def _deal(self, labels: Array, units: Units, average: int, most: int | None) -> Array:
        in_time = units is not self.structure.groups and units is not self.structure.implied
        return deal_units(labels, units.codes, average, most, together=in_time)

    def _as_scikit_learn(self, labels: Array, n_folds: int) -> Splits | None:
        """Return the folds that scikit-learn makes of a number, if each tests every class."""
        units = self.units[0] if self.units else None
        splitter = model_selection.StratifiedKFold(n_folds)
        if units is None:
            sizes = np.bincount(labels)
        elif units is self.structure.groups or units is self.structure.runs:
            splitter = model_selection.StratifiedGroupKFold(n_folds)
            sizes = units_per_class(labels, units.codes)
        else:
            return None
        if sizes.min() < n_folds:
            return None
        splits = _pairs(splitter, labels, self.units)
        cells = np.unique(splits.tested_folds * len(sizes) + labels[splits.tested])
        return splits if len(cells) == n_folds * len(sizes) else None
