"""Cross-validation plans: which trials leave training, and which are averaged into test items."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import model_selection

from neurodecode._core.checks import check_count
from neurodecode._core.labels import factorize, quote
from neurodecode._core.trials import Trials, per_trial
from neurodecode._engine.typing import Array, RandomState
from neurodecode.stats._exchange import Exchange, crossed
from neurodecode.stats._permutations import short_seed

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


class Scheme(NamedTuple):
    """The arguments that say what is decoded, and how it is cross-validated."""

    label: Any = None
    cv: Any = None
    groups: Any = None
    average: int = 1
    same: Any = None


class Splits(NamedTuple):
    """Folds as parallel vectors, sorted by fold: trials that do not train, and those that test."""

    removed: Array
    removed_folds: Array
    tested: Array
    tested_folds: Array

    @classmethod
    def create(cls, pairs: Iterable[tuple[Any, Any]], n_trials: int) -> Self:
        removed, tested, every = [], [], np.arange(n_trials)
        for fold, (train, test) in enumerate(pairs):
            try:
                trains = np.bincount(every[train], minlength=n_trials)
                tested.append(np.sort(every[test]))
            except IndexError as error:
                raise ValueError(f"Fold {fold} of cv does not fit the trials: {error}") from None
            if trains.max() > 1 or trains[tested[-1]].any():
                raise ValueError(f"Fold {fold} of cv trains on a test trial, or on a trial twice.")
            removed.append(np.flatnonzero(trains == 0))
        if not tested:
            raise ValueError("cv has no folds. A generator of folds can be used only once.")
        removed_folds, tested_folds = (
            np.repeat(np.arange(len(rows)), [len(r) for r in rows]) for rows in (removed, tested)
        )
        return cls(np.concatenate(removed), removed_folds, np.concatenate(tested), tested_folds)


class Plan(NamedTuple):
    """One cross-validation under one labelling.

    Fold f trains on all but ``removed[removed_starts[f]:removed_starts[f + 1]]``, and tests the
    means of the rows ``blocks[block_starts[f]:block_starts[f + 1]]``.
    """

    labels: Array
    removed: Array
    removed_starts: Array
    blocks: Array  # items x average
    block_starts: Array
    counts: Array  # folds x classes, in training

    @property
    def truth(self) -> Array:
        """The class of each test item."""
        return self.labels[self.blocks[:, 0]]

    @property
    def item_folds(self) -> Array:
        """The fold of each test item."""
        return np.repeat(np.arange(len(self.counts)), np.diff(self.block_starts))

    @property
    def removed_folds(self) -> Array:
        """The fold of each entry of `removed`."""
        return np.repeat(np.arange(len(self.counts)), np.diff(self.removed_starts))

    @property
    def item_weights(self) -> Array:
        """What each correct item adds to the balanced accuracy."""
        sizes = np.bincount(self.truth)
        return 1 / (sizes[self.truth] * np.count_nonzero(sizes))

    def training(self, fold: int) -> Array:
        """Return the trials that a fold trains on."""
        removed = self.removed[self.removed_starts[fold] : self.removed_starts[fold + 1]]
        return np.delete(np.arange(len(self.labels)), removed)


def make_plan(labels: Array, n_classes: int, splits: Splits | None, cells: Array, k: int) -> Plan:
    """Form blocks of k consecutive trials within each cell of each fold's test trials.

    Without `splits`, each block is a fold of its own.
    """
    rows = np.arange(len(labels)) if splits is None else splits.tested
    folds = np.zeros_like(rows) if splits is None else splits.tested_folds
    if k > 1:
        keys = folds * (cells.max() + 1) + cells[rows]
        order = keys.argsort(kind="stable")
        keys = keys[order]
        first, last = keys.searchsorted(keys), keys.searchsorted(keys, side="right")
        order = order[np.arange(len(keys)) - first < (last - first) // k * k]
        rows, folds = rows[order], folds[order]
    blocks, block_folds = rows.reshape(-1, k), folds[::k]
    if splits is None:
        block_folds = np.arange(len(blocks))
        removed, removed_folds = rows, block_folds.repeat(k)
    else:
        removed, removed_folds = splits.removed, splits.removed_folds
    edges = np.arange(removed_folds.max(initial=-1) + 2)
    gone = np.bincount(removed_folds * n_classes + labels[removed], minlength=edges[-1] * n_classes)
    counts = np.bincount(labels, minlength=n_classes) - gone.reshape(-1, n_classes)
    starts = removed_folds.searchsorted(edges), block_folds.searchsorted(edges)
    return Plan(labels, removed, starts[0], blocks, starts[1], counts)


@dataclass(frozen=True, eq=False)
class Design:
    """The checked labels and cross-validation of an analysis, and how its labels may be permuted.

    Attributes
    ----------
    classes : ndarray
    plan : Plan
        Under the true labels.
    splits : Splits or None
        None if each block is a fold.
    splitter, groups
        What makes the splits anew for each labelling, if they depend on it.
    words, cells : ndarray of int or None
        Each trial's value of `same`, and its combination of that with the class.
    exchange : Exchange
    scheme : str
        The cross-validation, in words.
    """

    classes: Array
    plan: Plan
    splits: Splits | None
    splitter: Any
    groups: Array | None
    words: Array | None
    cells: Array | None
    exchange: Exchange
    scheme: str

    @classmethod
    def create(
        cls,
        trials: Trials,
        label: Any = None,
        cv: Any = None,
        groups: Any = None,
        average: int = 1,
        same: Any = None,
        random_state: RandomState = None,
    ) -> Self:
        k = check_count(average, "average")
        values = trials.labels if label is None else per_trial(trials, label, "label")
        classes, labels = factorize(values)
        _check_classes(classes, np.bincount(labels), k)
        named = None if same is None else per_trial(trials, same, "same")
        words = None if named is None else factorize(named)[1]
        cells = None if words is None else crossed(labels, words)
        if cells is not None and cells.max() < len(classes):  # the words are the classes
            named = cells = None
        groupings = [] if groups is None else [per_trial(trials, groups, "groups")]
        if trials.runs is not None and len(factorize(trials.runs)[0]) > 1:
            groupings.append(trials.runs)

        held_out = factorize(groupings[0])[1] if groupings else None
        unit = "run" if groups is None else groups if isinstance(groups, str) else "group"
        splitter, scheme = _splitter(cv, None if held_out is None else unit, random_state)
        if groups is None and not _takes_groups(splitter):
            held_out = None
        splits = None if splitter is None else _split(splitter, labels, held_out)
        plan = make_plan(labels, len(classes), splits, labels if cells is None else cells, k)
        _check_plan(plan, splits, classes, scheme)
        exchange = Exchange.create(labels, named, groupings)
        if splits is not None and (type(splitter) in _BLIND_SPLITTERS or isinstance(cv, Iterable)):
            splitter, exchange = None, exchange.within_folds(splits.tested, splits.tested_folds)
        return cls(classes, plan, splits, splitter, held_out, words, cells, exchange, scheme)

    def permuted(self, labels: Array) -> Plan:
        """Redo the plan, folds and blocks included, for other labels."""
        splits = (
            self.splits if self.splitter is None else _split(self.splitter, labels, self.groups)
        )
        cells = labels if self.cells is None else self.cells
        return make_plan(labels, len(self.classes), splits, cells, self.plan.blocks.shape[1])

    def shuffled(self, rng: np.random.Generator) -> Plan:
        """Return the same plan on trials in a random order: every count stays, and no structure."""
        order, plan = rng.permutation(len(self.plan.labels)), self.plan
        labels = plan.labels[order.argsort()]
        return plan._replace(labels=labels, removed=order[plan.removed], blocks=order[plan.blocks])

    def test_words_in_training(self) -> bool | None:
        """Tell whether any test item's value of `same` occurs in its training set."""
        if self.words is None:
            return None
        plan, size = self.plan, self.words.max() + 1
        keys, gone = np.unique(
            plan.removed_folds * size + self.words[plan.removed], return_counts=True
        )
        tested = self.words[plan.blocks[:, 0]]
        gone = gone[keys.searchsorted(plan.item_folds * size + tested)]
        return bool((gone < np.bincount(self.words)[tested]).any())

    def n_leftover(self) -> int:
        """Count the trials that could have been tested, but filled no block."""
        candidates = self.plan.labels if self.splits is None else np.unique(self.splits.tested)
        return len(candidates) - len(np.unique(self.plan.blocks))


def _splitter(cv: Any, unit: str | None, random_state: RandomState) -> tuple[Any, str]:
    """Return a splitter that splits alike each time, or None to leave out blocks; and its name.

    `unit` names the groups or runs, if there are any.
    """
    if cv is None and unit:
        return model_selection.LeaveOneGroupOut(), f"leaving out one {unit}"
    if cv is None:
        return None, "leaving out one block of trials"
    if isinstance(cv, int | np.integer):
        kind = model_selection.StratifiedGroupKFold if unit else model_selection.StratifiedKFold
        cv = kind(cv)
    splitter = copy.deepcopy(model_selection.check_cv(cv))
    scheme = " ".join(repr(cv).split()) if hasattr(cv, "split") else "the given folds"
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter.random_state = short_seed(random_state)
    return splitter, scheme


def _takes_groups(splitter: Any) -> bool:
    if not hasattr(splitter, "get_metadata_routing"):
        return True
    known = type(splitter).__module__.startswith("sklearn.")
    return not known or bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


def _split(splitter: Any, labels: Array, groups: Array | None) -> Splits:
    if isinstance(getattr(splitter, "random_state", None), np.random.RandomState):
        splitter = copy.deepcopy(splitter)
    return Splits.create(splitter.split(np.empty((len(labels), 1)), labels, groups), len(labels))


def _check_classes(classes: Array, sizes: Array, k: int) -> None:
    if len(classes) < 2:
        raise ValueError(f"At least 2 classes are needed, but every trial is {quote(classes)}.")
    if (small := sizes <= k).any():
        raise ValueError(
            f"Class {quote(classes[small])} has only {quote(sizes[small])} trial(s): too few to "
            f"test {k} and train on the rest. Remove the class{' or lower average' * (k > 1)}."
        )


def _check_plan(plan: Plan, splits: Splits | None, classes: Array, scheme: str) -> None:
    tested = plan.labels if splits is None else plan.labels[splits.tested]
    if (unblocked := np.setdiff1d(tested, plan.truth)).size:
        raise ValueError(
            f"With {scheme}, class {quote(classes[unblocked])} never has {plan.blocks.shape[1]} "
            "test trials to average (of one value of same=, if given). Lower average."
        )
    if not plan.truth.size:
        raise ValueError("cv has no test trials.")
    if (untrained := np.unique(plan.truth[plan.counts[plan.item_folds, plan.truth] == 0])).size:
        raise ValueError(
            f"With {scheme}, class {quote(classes[untrained])} is tested with none of its trials "
            "in training, as happens when it lies in a single group or run. Remove the class, or "
            "choose other groups= or cv=."
        )
