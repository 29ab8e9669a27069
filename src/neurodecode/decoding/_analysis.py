"""The checked arguments of a decoding analysis, for each participant."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from neurodecode._core.group import Participant, trials_of_each
from neurodecode._engine.run import Run
from neurodecode._engine.typing import RandomState
from neurodecode._maps.driver import Scores, map_scores
from neurodecode.decoding._folds import Design, Scheme
from neurodecode.decoding._scorer import Decoder, DecodingScorer, Task
from neurodecode.stats._exchange import Relabellings, shared_permutations
from neurodecode.stats._permutations import recordable_seed


class Analysis(NamedTuple):
    """Who is decoded, by what, and under which folds and permutations."""

    group: list[Participant]
    estimator: Any
    tasks: list[Task]
    relabellings: list[Relabellings]
    run: Run
    settings: dict[str, Any]

    @classmethod
    def create(
        cls,
        trials: Any,
        estimator: Any,
        scheme: Scheme,
        n_permutations: int,
        random_state: RandomState,
        run: Run,
    ) -> Self:
        group, seed = trials_of_each(trials), recordable_seed(random_state)
        tasks = [Task(p.data, Design.create(p.data, *scheme, seed), run) for p in group]
        relabellings = shared_permutations([t.design.exchange for t in tasks], n_permutations, seed)
        settings = {"estimator": estimator, "cv": tasks[0].design.scheme, "random_state": seed}
        return cls(group, estimator, tasks, relabellings, run, settings)

    def scores(self, decoders: Sequence[Decoder], n_places: int) -> Scores:
        """Run each participant's decoder through the map driver."""
        scorers = [DecodingScorer(d, t.design) for d, t in zip(decoders, self.tasks, strict=True)]
        return map_scores(scorers, self.relabellings, n_places, self.run)
