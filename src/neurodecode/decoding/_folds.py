"""One participant's classes and folds, and how they change under a permutation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from neurodecode._core.checks import check_count
from neurodecode._core.labels import factorize, quote
from neurodecode._core.responses import Responses
from neurodecode._core.trials import Trials, per_trial
from neurodecode._engine.typing import Array
from neurodecode.decoding._plan import Plan, Splits, make_plan
from neurodecode.decoding._splitting import Splitter, splitter_for
from neurodecode.decoding._structure import Columns, Structure
from neurodecode.stats._exchange import Exchange
from neurodecode.stats._sequences import nested

# Folds that could be made anew for each permutation stay, if they leave this many labellings.
_PLENTY = 1e6


class Scheme(NamedTuple):
    """The arguments that say what is decoded, and how it is cross-validated."""

    label: Any = None
    cv: Any = None
    groups: Any = None
    average: int = 1
    same: Any = None


@dataclass(frozen=True, eq=False)
class Folds:
    """The checked classes and cross-validation of one participant. They know no classifier.

    Attributes
    ----------
    classes : ndarray
    plan : Plan
        Under the true labels.
    splits : Splits or None
        None if each block is a fold.
    splitter : Splitter
    structure : Structure
    exchanges : list of Exchange
        The ways in which labels are permuted.
    on_permutation : {"keep", "split", "recast"}
        Folds are usually balanced for the true labels. A permutation that unbalanced them would
        score too low, and so make noise significant. So labels move within the folds, which are
        kept; or the trials are split anew; or a list of folds follows the labels.
    """

    classes: Array
    plan: Plan
    splits: Splits | None
    splitter: Splitter
    structure: Structure
    exchanges: list[Exchange]
    on_permutation: str = "keep"

    @classmethod
    def create(
        cls, trials: Trials, target: Array, scheme: Scheme, seed: int, is_permuted: bool = False
    ) -> Self:
        """Take the trials with the class of each, and prepare no permutations yet."""
        average = check_count(scheme.average, "average")
        classes, labels = factorize(target)
        _check_classes(classes, np.bincount(labels), average)
        groups = None if scheme.groups is None else per_trial(trials, scheme.groups, "groups")
        same = None if scheme.same is None else per_trial(trials, scheme.same, "same")
        noun = scheme.groups if isinstance(scheme.groups, str) else "group"
        items = None if scheme.label is None else trials.labels
        noise_matters = is_permuted or scheme.cv is None or isinstance(scheme.cv, int | np.integer)
        responses = Responses(trials.data, trials.labels) if noise_matters else None
        structure = Structure.create(
            labels, Columns(trials.runs, groups, same, items, noun), responses
        )
        splitter = splitter_for(scheme.cv, structure, average, seed)
        splits = splitter.split(labels)
        plan = make_plan(labels, len(classes), splits, structure.cells(labels), average)
        _check_plan(plan, splits, classes, splitter.name)
        return cls(classes, plan, splits, splitter, structure, [])

    def permutable(self, scheme: Scheme, alone: bool) -> Self:
        """Settle what permutations may exchange; `alone` is false for the member of a group."""
        exchanges = self.structure.exchanges(alone)
        first, follows_labels = exchanges[0], self.splitter.follows_labels
        may_stay = len(exchanges) == 1 and (alone or first.words is None)
        if (
            self.splits is not None
            and may_stay
            and (first.moves_single_trials or not follows_labels)
        ):
            within = first.within(self.splits.signatures(first.units))
            if within and (within.log_labellings() > math.log(_PLENTY) or not follows_labels):
                return replace(self, exchanges=[within])
        is_list = self.splitter.is_given and isinstance(scheme.cv, Iterable)
        otherwise = "split" if follows_labels else "recast" if is_list else "keep"
        return replace(self, exchanges=exchanges, on_permutation=otherwise)

    def permuted(self, labels: Array) -> Plan:
        """Redo the plan, blocks included, for other labels."""
        splits = self.splits
        if self.on_permutation == "split":
            splits = self.splitter.split(labels)
        elif self.on_permutation == "recast" and splits is not None:
            splits = splits.recast(self._roles(splits, labels))
        cells = self.structure.cells(labels)
        return make_plan(labels, len(self.classes), splits, cells, self.plan.blocks.shape[1])

    def _roles(self, splits: Splits, labels: Array) -> Array:
        """Let the nth unit of each class stand in for the one that truly is its nth."""
        exchange, every = self.exchanges[0], np.arange(len(labels))
        units = exchange.units if nested(exchange.units, splits.signatures(every)) else every
        first = np.unique(units, return_index=True)[1]
        strata = exchange.strata[exchange.units[first]]
        roles = np.empty_like(first)
        roles[np.lexsort((labels[first], strata))] = first[
            np.lexsort((self.plan.labels[first], strata))
        ]
        return roles[units]

    @property
    def may_leak(self) -> bool:
        """Whether trials that depend on each other may lie on both sides of a split."""
        structure = self.structure
        is_dependent = structure.words is not None or structure.confound is not None
        is_dependent |= structure.noise.drifts
        return is_dependent and not self.splitter.heeds_structure

    def immovable_classes(self) -> Array:
        """Return the classes that some way of permuting never relabels."""
        codes = [code for exchange in self.exchanges for code in exchange.immovable()]
        return self.classes[sorted(set(codes))]

    def shuffled(self, rng: np.random.Generator) -> Plan:
        """Return the same plan on trials in a random order: every count stays, and no structure."""
        order, plan = rng.permutation(len(self.plan.labels)), self.plan
        labels = plan.labels[order.argsort()]
        return plan._replace(labels=labels, removed=order[plan.removed], blocks=order[plan.blocks])

    def test_words_in_training(self) -> bool | None:
        """Tell whether any test item's value of `same` occurs in its training set."""
        words = self.structure.same
        if words is None:
            return None
        plan, size = self.plan, words.max() + 1
        keys, gone = np.unique(plan.removed_folds * size + words[plan.removed], return_counts=True)
        tested = words[plan.blocks[:, 0]]
        gone = gone[keys.searchsorted(plan.item_folds * size + tested)]
        return bool((gone < np.bincount(words)[tested]).any())

    def n_leftover(self) -> int:
        """Count the trials that could have been tested, but filled no block."""
        n_candidates = len(self.plan.labels)
        if self.splits is not None and self.splitter.is_given:
            n_candidates = len(np.unique(self.splits.tested))
        return n_candidates - len(np.unique(self.plan.blocks))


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
