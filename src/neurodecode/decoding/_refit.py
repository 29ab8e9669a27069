"""Any scikit-learn classifier, refitted in every fold of every place."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from neurodecode._core.responses import Responses
from neurodecode._engine.chunks import ENOUGH_CHUNKS, WORKING_SET, spans
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode._maps.driver import Grain, Observed
from neurodecode.decoding._plan import Plan
from neurodecode.decoding._refitter import Refitter
from neurodecode.decoding._scorer import Layout, Predicted, Task
from neurodecode.decoding._scoring import Predictions

_FITS_IN_CHUNK = 200


def _tested_folds(plan: Plan) -> list[int]:
    return np.flatnonzero(np.diff(plan.block_starts)).tolist()


def _blocks(plan: Plan, fold: int) -> Array:
    return plan.blocks[plan.block_starts[fold] : plan.block_starts[fold + 1]]


def _joined(parts: Sequence[Predictions], axis: int = 0) -> Predictions:
    classes = np.concatenate([part.classes for part in parts], axis=axis)
    evidence = [part.evidence for part in parts if part.evidence is not None]
    return Predictions(classes, np.concatenate(evidence, axis=axis) if evidence else None)


def _predict_fold(fold: int, refitter: Refitter, X: Array, plan: Plan) -> Predictions:
    blocks = _blocks(plan, fold)
    return refitter.predictions(refitter.fitted(X, plan, fold), X[blocks.ravel()], blocks.shape)


def _cross_validate(refitter: Refitter, X: Array, plan: Plan, run: Run) -> Predictions:
    parts = run.resumable(_predict_fold, _tested_folds(plan), refitter, X, plan, title="Folds")
    return _joined(list(parts))


class RefittedTrials(NamedTuple):
    """One participant's predictor."""

    refitter: Refitter
    X: Array

    @classmethod
    def create(cls, estimator: Any, task: Task) -> Self:
        every = np.arange(task.trials.data[0].size)
        refitter = Refitter.create(estimator, task).settled(every, task.folds.plan).at(every)
        X = refitter.read(every)
        return cls(replace(refitter, responses=Responses(X, task.trials.labels)), X)

    def batch_size(self, plan: Plan) -> int:
        return 1

    def predict(self, plans: Sequence[Plan], run: Run) -> Predicted:
        return Predicted(
            [_cross_validate(*self, plan, run) for plan in plans], self.refitter.n_flat
        )


class RefittedMap(NamedTuple):
    """One participant's decoder of maps."""

    refitter: Refitter
    layout: Layout
    n_folds: int

    @classmethod
    def create(cls, estimator: Any, task: Task, layout: Layout) -> Self:
        plan = task.folds.plan
        self = cls(Refitter.create(estimator, task), layout, len(plan.counts))
        places = map(self._features, range(self._n_fits))
        example = next((each for each in places if self.refitter.usable[each].any()), None)
        if example is None:
            return self
        return self._replace(refitter=self.refitter.settled(example, plan))

    @property
    def _n_times(self) -> int:
        return self.refitter.responses.data.shape[-1]

    @property
    def _n_fits(self) -> int:
        """The number of places, or of training times."""
        return self._n_times if self.layout.hoods is None else len(self.layout.hoods)

    @property
    def _places_of_fit(self) -> int:
        return self._n_times if self.layout.generalize else 1

    def _features(self, place: int) -> Array:
        if self.layout.hoods is not None:
            return self.layout.hoods[place]
        return np.arange(place, len(self.refitter.usable), self._n_times)

    def grain(self, n_participants: int, n_permutations: int) -> Grain:
        room = max(1, _FITS_IN_CHUNK // (n_participants * self.n_folds))
        n_places = min(
            room, math.ceil(self._n_fits * max(1, n_permutations) / ENOUGH_CHUNKS), self._n_fits
        )
        return Grain(n_places * self._places_of_fit, room // n_places, room // n_places)

    def score(self, places: slice, plans: Sequence[Plan]) -> Observed:
        each = self._places_of_fit
        scores = np.full((len(plans), (places.stop - places.start) // each, each), np.nan)
        for k, place in enumerate(range(places.start // each, places.stop // each)):
            if not self.refitter.usable[features := self._features(place)].any():
                continue
            here = self._replace(refitter=self.refitter.at(features))
            X = here.refitter.read(features)
            for number, plan in enumerate(plans):
                if self.layout.generalize:
                    found = _joined(
                        list(Run().map(_at_all_times, _tested_folds(plan), here, X, place, plan))
                    )
                else:
                    found = _cross_validate(here.refitter, X, plan, Run())
                scores[number, k] = self.refitter.scoring.score(plan, found)
        return Observed(scores.reshape(len(plans), -1), self.refitter.n_flat)


def _at_all_times(fold: int, decoder: RefittedMap, X: Array, time: int, plan: Plan) -> Predictions:
    """Fit at one time, and predict a fold's items at every time from the same sensors."""
    refitter, blocks, n_times = decoder.refitter, _blocks(plan, fold), decoder._n_times
    fitted, features = refitter.fitted(X, plan, fold), decoder._features(time)
    data, units = refitter.responses.data, refitter.responses.units
    live = refitter.usable[features].reshape(-1, X[0, 0].size)  # stacked, whole sensors are kept
    kept = live.any(axis=1).repeat(live.shape[1]) if X[0].size < len(features) else slice(None)
    scale = np.ones(len(features))
    if units is not None:
        scale = units.repeat(len(features) // len(units))
    parts = []
    for times in spans(n_times, WORKING_SET // (blocks.size * len(features))):
        tested = data[blocks.ravel(), ..., times].reshape(blocks.size, len(features), -1)
        tested = np.nan_to_num(tested[:, kept].swapaxes(1, 2) / scale[kept]).astype(X.dtype)
        shape = *blocks.shape, times.stop - times.start
        parts.append(refitter.predictions(fitted, tested.reshape(-1, *X.shape[1:]), shape))
    return _joined(parts, axis=-1)
