"""The checked arguments of a decoding analysis, for each participant."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from neurodecode._core.checks import check_count
from neurodecode._core.group import Participant, naming, trials_of_each
from neurodecode._core.labels import common_spelling, quote
from neurodecode._core.trials import per_trial
from neurodecode._engine.run import Run
from neurodecode._engine.typing import RandomState
from neurodecode._maps.driver import Scores, map_scores
from neurodecode.decoding._estimators import check_classifier, describe
from neurodecode.decoding._folds import Folds, Scheme
from neurodecode.decoding._scorer import Decoder, DecodingScorer, Task
from neurodecode.decoding._scoring import Scoring
from neurodecode.decoding._splitting import PAPERS_FOLDS
from neurodecode.stats._exchange import Relabellings, pooled, shared_permutations, warn_if_few
from neurodecode.stats._permutations import MAX_PERMUTATIONS, recordable_seed

# Where chance must be measured for a group's test, at least this many permutations are run.
_CHANCE_PERMUTATIONS = 5


class Analysis(NamedTuple):
    """Who is decoded, by what, and under which folds and permutations."""

    group: list[Participant]
    estimator: Any
    scheme: Scheme
    tasks: list[Task]
    n_permutations: int

    @classmethod
    def create(
        cls,
        trials: Any,
        estimator: Any,
        scoring: str,
        scheme: Scheme,
        n_permutations: int,
        random_state: RandomState,
        run: Run,
    ) -> Self:
        group, seed = trials_of_each(trials), recordable_seed(random_state)
        count = check_count(n_permutations, "n_permutations", 0, MAX_PERMUTATIONS)
        check_classifier(estimator)
        score = Scoring.create(scoring, isinstance(scheme.cv, str) and scheme.cv == PAPERS_FOLDS)
        if len(group) > 1 and hasattr(scheme.cv, "__next__"):  # everyone needs a generator's folds
            scheme = scheme._replace(cv=list(scheme.cv))
        targets, tasks = [], []
        is_permuted = count > 0 or len(group) > 1  # a group's chance may have to be measured
        for participant in group:
            with naming(participant, group):
                given = participant.data.labels if scheme.label is None else scheme.label
                targets.append(per_trial(participant.data, given, "label"))
        for participant, target in zip(group, common_spelling(targets), strict=True):
            with naming(participant, group):
                folds = Folds.create(participant.data, target, scheme, seed, is_permuted)
                score.check(folds.plan)
            if is_permuted:
                folds = folds.permutable(scheme, alone=len(group) == 1)
            tasks.append(Task(participant.data, folds, score, seed, run))
        return cls(group, estimator, scheme, tasks, count)

    def settings(self, analysis: str) -> dict[str, Any]:
        """Describe the analysis, for its result."""
        _, folds, scoring, seed, _ = self.tasks[0]
        columns = {name: getattr(self.scheme, name) for name in ("label", "groups", "same")}
        return {
            "analysis": analysis,
            "estimator": describe(self.estimator),
            "scoring": scoring.kind,
            "by_fold": not scoring.pooled,
            "cv": folds.splitter.name,
            "n_folds": len(folds.plan.counts),
            "n_classes": len(folds.classes),
            "average": folds.plan.blocks.shape[1],
            **{k: v if v is None or isinstance(v, str) else "given" for k, v in columns.items()},
            "stretches": any(task.folds.structure.repeats is not None for task in self.tasks),
            "permuted_two_ways": any(len(task.folds.exchanges) > 1 for task in self.tasks),
            "n_permutations": self.n_permutations,
            "random_state": seed,
        }

    def scores(
        self,
        decoders: Sequence[Decoder],
        n_places: int,
        min_participants: int | None = None,
        with_chance: bool = False,
    ) -> Scores:
        """Run each participant's decoder through the map driver; measure chance too, if asked."""
        count = max(self.n_permutations, _CHANCE_PERMUTATIONS if with_chance else 0)
        draws = self._relabellings(count)
        scorers = [DecodingScorer(d, t.folds) for d, t in zip(decoders, self.tasks, strict=True)]
        _, folds, scoring, _, run = self.tasks[0]
        n_ways = len(draws[0].ways) if with_chance else 0
        found = map_scores(scorers, draws, n_places, run, min_participants, n_ways)

        chance = None if folds.splitter.heeds_structure else scoring.chance(folds.plan)
        strictest = partial(draws[0].strictest, chance=chance)
        return found._replace(
            null=strictest(found.null)[: self.n_permutations],
            own_null=strictest(found.own_null)[:, : self.n_permutations],
            own_chance=None if found.own_chance is None else strictest(found.own_chance)[..., 0],
        )

    def _relabellings(self, count: int) -> list[Relabellings]:
        if not count:
            return [Relabellings([])] * len(self.tasks)
        own = [task.folds.exchanges for task in self.tasks]
        if all(exchanges[0].words is not None for exchanges in own):
            self._check_same_classes()
        ways = [[exchanges[0] for exchanges in own]]
        if any(len(exchanges) > 1 for exchanges in own):
            ways.append([exchanges[-1] for exchanges in own])
        if self.n_permutations:
            warn_if_few(ways)
        return shared_permutations([pooled(ways[0]), *ways[1:]], count, self.tasks[0].seed)

    def _check_same_classes(self) -> None:
        first = self.tasks[0].folds.classes
        for participant, task in zip(self.group, self.tasks, strict=True):
            if not np.array_equal(task.folds.classes, first):
                raise ValueError(
                    "To give each word one permuted class, a group needs the same classes, but "
                    f"{participant.title} has {quote(task.folds.classes)} and the first "
                    f"{quote(first)}. Keep the trials of the classes that all have."
                )
