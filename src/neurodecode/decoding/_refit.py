"""Any scikit-learn classifier, refitted in every fold of every place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.dummy import DummyClassifier

from neurodecode._core.checks import check_any_feature
from neurodecode._core.responses import Responses
from neurodecode._engine.chunks import ENOUGH_CHUNKS, WORKING_SET, spans
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode._maps.driver import Grain, Observed
from neurodecode.decoding._estimators import (
    axes_taken,
    fit,
    knows_the_sensors,
    own_source,
    predict,
    seeded,
    shape_of_sensor,
)
from neurodecode.decoding._plan import Plan
from neurodecode.decoding._scorer import Layout, Predicted, Task
from neurodecode.decoding._scoring import Predictions, Scoring
from neurodecode.stats._permutations import short_seed

_FITS_IN_CHUNK = 200
_SMALLEST_SPREAD = 0.1  # data that vary less are converted to a smaller unit, as volts to µV
_SAMPLED_FEATURES = 1000  # from which that spread is judged


@dataclass(frozen=True, eq=False)
class _Refitter:
    """An estimator, with one participant's trials as it takes them."""

    estimator: Any
    source: list[str]
    responses: Responses  # on the scale on which flattened trials are given
    usable: Array
    axes: set[int]
    classes: Array
    groups: Array | None
    scoring: Scoring

    @classmethod
    def create(cls, estimator: Any, task: Task) -> Self:
        trials, folds, scoring, seed, run = task
        if run.device is not None:
            raise ValueError("This estimator and score have no path for device=; leave it unset.")
        responses = Responses.on_common_scale(trials)
        usable = responses.all_usable(run)
        check_any_feature(usable.any())
        units = folds.splitter.units or [
            u for u in (folds.structure.groups, folds.structure.runs) if u
        ]
        return cls(
            seeded(estimator, short_seed(seed)),
            own_source(estimator) if run.memory is not None else [],
            _in_usual_units(responses, usable),
            usable,
            axes_taken(estimator) if trials.data.ndim > 2 else {2},
            folds.classes,
            units[0].codes if units else None,
            scoring,
        )

    def settled(self, features: Array, plan: Plan) -> Self:
        """Learn by one fit whether an unknown estimator takes flattened trials, or three axes."""
        if self.axes:
            return self
        flat, stacked = replace(self, axes={2}), replace(self, axes={3})
        fold = int(plan.item_folds[0])
        try:
            flat.fitted(flat.read(features), plan, fold)
        except (ValueError, IndexError, TypeError, AssertionError) as error:
            try:
                stacked.fitted(stacked.read(features), plan, fold)
            except Exception as other:
                raise other from error
            return stacked
        return flat

    def read(self, features: Array) -> Array:
        """Return some features, which are some sensors at some times if there are three axes.

        Flattened trials lose their flat features. Those of three axes keep their own units, which
        such estimators expect, and lose the sensors that are flat throughout.
        """
        data = self.responses.data
        dtype = np.float32 if np.can_cast(data.dtype, np.float32) else np.float64
        n_inner = math.prod(data.shape[2:])
        n_sensors = len(np.unique(features // n_inner)) if 3 in self.axes else 0
        if 3 not in self.axes or (2 in self.axes and n_sensors == len(features) < len(self.usable)):
            kept = (
                features if knows_the_sensors(self.estimator) else features[self.usable[features]]
            )
            return self._values(self.responses, kept, dtype)
        by_sensor = features.reshape(n_sensors, -1)
        if not knows_the_sensors(self.estimator):
            by_sensor = by_sensor[self.usable[by_sensor].any(axis=1)]
        values = self._values(replace(self.responses, units=None), by_sensor.ravel(), dtype)
        inner = data.shape[2:] if by_sensor.shape[1] == n_inner else by_sensor.shape[1:]
        if data.ndim == 4:
            n_freqs = len(np.unique(by_sensor[0] // data.shape[-1]))
            inner = shape_of_sensor(self.estimator, n_freqs, by_sensor.shape[1] // n_freqs)
        return values.reshape(len(data), len(by_sensor), *inner)

    def _values(self, responses: Responses, features: Array, dtype: type) -> Array:
        every = len(features) == responses.n_features
        values = responses.read(slice(0, len(features)) if every else features, dtype)
        values = values.astype(dtype, copy=False)
        return values if self.usable[features].all() else np.nan_to_num(values)

    def fitted(self, X: Array, plan: Plan, fold: int) -> Any:
        train = plan.training(fold)
        estimator = self.estimator
        if np.count_nonzero(plan.counts[fold]) < 2:  # a permutation left one class to learn
            estimator = DummyClassifier()
        groups = None if self.groups is None else self.groups[train]
        return fit(estimator, X[train], self.classes[plan.labels[train]], groups)

    def predictions(self, fitted: Any, X: Array, shape: tuple[int, ...]) -> Predictions:
        return predict(fitted, X, shape, self.classes, not self.scoring.counts_hits)

    @property
    def n_flat(self) -> int:
        return int((~self.usable).sum())


def _in_usual_units(responses: Responses, usable: Array) -> Responses:
    """Multiply tiny data by a power of 1,000, lest a classifier's penalty outweigh them."""
    if responses.units is not None:
        return responses
    features = np.flatnonzero(usable)
    sample = responses.read(features[:: math.ceil(len(features) / _SAMPLED_FEATURES)])
    steps = math.ceil(math.log(_SMALLEST_SPREAD / np.median(sample.std(axis=0)), 1000))
    if steps <= 0:
        return responses
    return replace(responses, units=np.full(responses.data.shape[1], 1000.0**-steps))


def _tested_folds(plan: Plan) -> list[int]:
    return np.flatnonzero(np.diff(plan.block_starts)).tolist()


def _blocks(plan: Plan, fold: int) -> Array:
    return plan.blocks[plan.block_starts[fold] : plan.block_starts[fold + 1]]


def _joined(parts: Sequence[Predictions], axis: int = 0) -> Predictions:
    classes = np.concatenate([part.classes for part in parts], axis=axis)
    evidence = [part.evidence for part in parts if part.evidence is not None]
    return Predictions(classes, np.concatenate(evidence, axis=axis) if evidence else None)


def _predict_fold(fold: int, refitter: _Refitter, X: Array, plan: Plan) -> Predictions:
    blocks = _blocks(plan, fold)
    return refitter.predictions(refitter.fitted(X, plan, fold), X[blocks.ravel()], blocks.shape)


def _cross_validate(refitter: _Refitter, X: Array, plan: Plan, run: Run) -> Predictions:
    parts = run.resumable(_predict_fold, _tested_folds(plan), refitter, X, plan, title="Folds")
    return _joined(list(parts))


class RefittedTrials(NamedTuple):
    """One participant's predictor."""

    refitter: _Refitter
    X: Array

    @classmethod
    def create(cls, estimator: Any, task: Task) -> Self:
        every = np.arange(task.trials.data[0].size)
        refitter = _Refitter.create(estimator, task).settled(every, task.folds.plan)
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

    refitter: _Refitter
    layout: Layout
    n_folds: int

    @classmethod
    def create(cls, estimator: Any, task: Task, layout: Layout) -> Self:
        plan = task.folds.plan
        self = cls(_Refitter.create(estimator, task), layout, len(plan.counts))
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
            X = self.refitter.read(features)
            for number, plan in enumerate(plans):
                if self.layout.generalize:
                    found = _joined(
                        list(Run().map(_at_all_times, _tested_folds(plan), self, X, place, plan))
                    )
                else:
                    found = _cross_validate(self.refitter, X, plan, Run())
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
    if units is not None and X.ndim == 2:
        scale = units.repeat(len(features) // len(units))
    parts = []
    for times in spans(n_times, WORKING_SET // (blocks.size * len(features))):
        tested = data[blocks.ravel(), ..., times].reshape(blocks.size, len(features), -1)
        tested = np.nan_to_num(tested[:, kept].swapaxes(1, 2) / scale[kept]).astype(X.dtype)
        shape = *blocks.shape, times.stop - times.start
        parts.append(refitter.predictions(fitted, tested.reshape(-1, *X.shape[1:]), shape))
    return _joined(parts, axis=-1)
