"""Naive Bayes after the noise that sensors and times share has been whitened."""

import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from neurodecode._core.averaging import repetition_numbers
from neurodecode._core.responses import Responses, check_new_trials
from neurodecode._engine.chunks import BATCH, spans
from neurodecode._engine.run import Run, serial_blas
from neurodecode._engine.typing import Array
from neurodecode.decoding._base import ScoringClassifier
from neurodecode.naive_bayes._pooled import precisions
from neurodecode.naive_bayes._rule import Rule
from neurodecode.naive_bayes._sweep import all_moments

SHRINKAGES = (1.0, 0.5, 0.1, 0.01, 0.001)
MAX_AXIS = 5_000

_N_FOLDS = 5

# The search estimates noise from at most about this many values; class means use every trial.
_SEARCH_VALUES = 2 * BATCH


class WhitenedGaussianNB(ScoringClassifier):
    """Pooled naive Bayes that models the correlations between sensors, and between times.

    Each sensor is standardised. The within-class residuals are whitened over sensors and then over
    time, each by the inverse square root of a covariance that is shrunk toward the identity.
    `PooledGaussianNB` classifies the result. `X` is trials x sensors x times, with at most 5,000
    of either; trials x sensors counts as a single time.

    Parameters
    ----------
    sensor_shrinkage, time_shrinkage : float or list of float, default=(1, 0.5, 0.1, 0.01, 0.001)
        In (0, 1], where 1 leaves the axis unwhitened. Among several, cross-validation within the
        training trials chooses, keeping the largest unless another is better by a standard error.
    priors, debias
        As in `PooledGaussianNB`.
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    sensor_shrinkage_, time_shrinkage_ : float
        The values in use.
    coef_ : ndarray of shape (n_classes, ...)
        Each class's weights on a raw trial. They cancel noise, and are no map of the sources.
    """

    def __init__(
        self,
        *,
        sensor_shrinkage: float | Sequence[float] = SHRINKAGES,
        time_shrinkage: float | Sequence[float] = SHRINKAGES,
        priors: Any = "uniform",
        debias: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.sensor_shrinkage = sensor_shrinkage
        self.time_shrinkage = time_shrinkage
        self.priors = priors
        self.debias = debias
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes `y` of the trials `X`, and their noise."""
        grids = _grid(self.sensor_shrinkage, "sensor"), _grid(self.time_shrinkage, "time")
        trials = self._training_trials(X, y)
        if len(self._shape) > 2 and self._shape[1] > 1:
            raise ValueError(
                "WhitenedGaussianNB whitens sensors and times, but these trials also have "
                "frequencies. Keep one with trials.select(freqs=(f, f)), or use PooledGaussianNB."
            )
        if max(self._shape) > MAX_AXIS:
            raise ValueError(
                f"Trials of shape {self._shape} are too large to whiten: the limit is {MAX_AXIS:,} "
                "sensors or times. Pass trials x sensors x times, unflattened."
            )
        self.classes_, labels = np.unique(trials.labels, return_inverse=True)
        rule = Rule.create(self.priors, self.debias, None, len(self.classes_), self._shape)
        means, squares, sizes = all_moments(trials, labels, len(self.classes_), Run(self.n_jobs))
        rule.offsets(sizes[None])  # refuses too few trials
        data = _Standardized.create(trials.data, labels, means, squares, sizes)
        with serial_blas:
            chosen = _search(data, rule, grids, self.n_jobs)
            every = np.arange(len(labels))
            model = next(_fit(data, rule, every, every, [chosen[0]], [chosen[1]], self.n_jobs))
        self.sensor_shrinkage_, self.time_shrinkage_ = chosen
        self.coef_ = (model.coef / data.scale).reshape(-1, *self._shape)
        self._centre, self._intercept = data.centre.ravel(), model.intercept
        return self

    def _log_scores(self, trials: Responses) -> Array:
        check_new_trials(trials.data, self._absent)
        shared = trials.data, self._centre, self.coef_.reshape(len(self.coef_), -1)
        chunks = spans(len(trials.data), max(8, BATCH // trials.n_features))
        parts = Run(self.n_jobs).map(_linear_scores, chunks, *shared)
        return np.concatenate(list(parts)) + self._intercept


def _grid(values: Any, axis: str) -> list[float]:
    grid = [values] if isinstance(values, numbers.Real | str) else list(values)
    if not grid or not all(isinstance(v, numbers.Real) and 0 < float(v) <= 1 for v in grid):
        raise ValueError(f"{axis}_shrinkage must lie in (0, 1], got {values!r}.")
    return sorted(map(float, grid), reverse=True)


def _centred(trials: Array, centre: Array) -> Array:
    """Return float64 trials less the centre, with 0 for features that are NaN throughout."""
    centred = np.subtract(trials.reshape(-1, *centre.shape), centre, dtype=np.float64)
    centred[:, np.isnan(centred[0])] = 0.0
    return centred


def _linear_scores(rows: slice, X: Array, centre: Array, coef: Array) -> Array:
    return _centred(X[rows], centre) @ coef.T


class _Standardized(NamedTuple):
    """Training trials, read on demand with each feature centred and each sensor at unit noise."""

    X: Array
    labels: Array
    centre: Array  # sensors x times
    scale: Array  # sensors x 1
    means: Array  # classes x sensors x times, standardised
    flat: Array

    @classmethod
    def create(cls, X: Array, labels: Array, means: Array, squares: Array, sizes: Array) -> Self:
        shape = X.shape[1], -1
        flat = (precisions(means, squares, sizes, np.ones_like(squares))[0] == 0).reshape(shape)
        centre = np.where(flat.ravel(), means[0], sizes @ means / len(X))
        noise = squares.clip(min=0).reshape(shape).mean(axis=1, keepdims=True) / len(X)
        scale = np.sqrt(np.where(noise > 0, noise, 1.0))
        standardized = (means - centre).reshape(len(means), *shape) / scale
        return cls(X, labels, centre.reshape(shape), scale, standardized, flat)

    def read(self, rows: Array) -> Array:
        trials = _centred(self.X[rows], self.centre)
        trials /= self.scale
        return trials

    def batches(self, rows: Array) -> list[Array]:
        return [rows[span] for span in spans(len(rows), max(1, BATCH // self.centre.size))]


class _Linear(NamedTuple):
    coef: Array  # classes x sensors x times, on standardised trials
    intercept: Array


def _whiteners(scatter: Array, shrinkages: Sequence[float]) -> list[Array]:
    """Return the symmetric inverse square root of each shrunk version of a scatter matrix."""
    values, vectors = np.linalg.eigh(scatter)
    live = np.count_nonzero(scatter.diagonal())
    values = values.clip(min=0) / (values.sum() / live if live else 1.0)
    return [(vectors / np.sqrt((1 - s) * values + s)) @ vectors.T for s in shrinkages]


def _noise_moment(
    rows: Array, data: _Standardized, means: Array, sensors: Array | None, times: Array | None
) -> Array:
    """Return what the next step needs of some trials' residuals, given the whiteners so far.

    That is their scatter over sensors; then their scatter over times; then, for each of several
    whiteners of time, every feature's sum of squares.
    """
    residuals = data.read(rows) - means[data.labels[rows]]
    by_sensor = residuals.swapaxes(0, 1).reshape(len(data.centre), -1)
    if sensors is None:
        return by_sensor @ by_sensor.T
    by_time = (sensors @ by_sensor).reshape(-1, residuals.shape[2])
    if times is None:
        return by_time.T @ by_time
    whitened = ((by_time @ whitener).reshape(len(sensors), len(rows), -1) for whitener in times)
    return np.stack([np.einsum("snt,snt->st", values, values) for values in whitened])


def _fit(
    data: _Standardized,
    rule: Rule,
    train: Array,
    noise_rows: Array,
    sensor_grid: Sequence[float],
    time_grid: Sequence[float],
    n_jobs: int | None = None,
) -> Iterator[_Linear]:
    """Yield the classifier for each sensor shrinkage and, within it, each time shrinkage."""
    sizes = np.bincount(data.labels[train], minlength=len(data.means))
    totals = data.means * np.bincount(data.labels)[:, None, None]
    for rows in data.batches(np.delete(np.arange(len(data.labels)), train)):
        totals -= np.tensordot(
            data.labels[rows] == np.arange(len(sizes))[:, None], data.read(rows), 1
        )
    means = totals / sizes.clip(1)[:, None, None]
    offsets = rule.offsets(sizes[None])

    def moment(sensors: Array | None = None, times: Array | None = None) -> Any:
        shared = data, means, sensors, times
        return sum(Run(n_jobs).map(_noise_moment, data.batches(noise_rows), *shared))

    weights = 1.0 - data.flat.ravel()
    for sensors in _whiteners(moment(), sensor_grid):
        whiteners = np.stack(_whiteners(moment(sensors), time_grid))
        all_squares = moment(sensors, whiteners) * len(train) / len(noise_rows)
        for times, squares in zip(whiteners, all_squares, strict=True):
            centres = (sensors @ means @ times).reshape(len(means), -1)
            precision, used = precisions(
                centres, squares.ravel(), sizes, weights, offsets.over_all[0]
            )
            coef, intercept = offsets.linear_form(0, used, centres, precision)
            yield _Linear(sensors @ coef.reshape(means.shape) @ times * ~data.flat, intercept)


def _search(
    data: _Standardized, rule: Rule, grids: tuple[list[float], ...], n_jobs: int | None
) -> tuple[float, float]:
    """Choose both shrinkages on consecutive, stratified folds; a tie goes to more shrinkage."""
    grids = tuple(g if n > 1 else g[:1] for g, n in zip(grids, data.centre.shape, strict=True))
    sizes = np.bincount(data.labels)
    folds = (
        repetition_numbers(data.labels) * _N_FOLDS // sizes[data.labels] + data.labels
    ) % _N_FOLDS
    folds[sizes[data.labels] == 1] = -1  # a lone trial only trains
    too_few = len(folds) - np.bincount(folds + 1).max() - len(sizes) <= 2
    if len(grids[0]) * len(grids[1]) == 1 or too_few or len(sizes) == 1:
        return grids[0][0], grids[1][0]
    chunks = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])]
    leads = np.concatenate(
        list(Run(n_jobs).map(_held_out_leads, chunks, data, rule, grids, title="Shrinkage"))
    )
    merit = _merit(leads, 1 / sizes[data.labels[np.concatenate(chunks)]])
    best = divmod(int(merit.round(12).argmax()), len(grids[1]))
    return grids[0][best[0]], grids[1][best[1]]


def _merit(leads: Array, weights: Array) -> Array:
    """Return each candidate's gain over the first, less the standard error of that gain.

    A trial earns its lead in units of the leads' spread, capped against outliers. That is far
    less noisy than right or wrong, and still tells candidates apart that make no errors.
    """
    spread = np.median(np.abs(leads - np.median(leads, axis=0)), axis=0)
    earned = np.tanh(leads / (3 * np.maximum(spread, 1e-100)))
    gains = weights[:, None] * (earned - earned[:, :1])
    return gains.sum(axis=0) - gains.std(axis=0) * np.sqrt(len(gains))


def _held_out_leads(
    test: Array, data: _Standardized, rule: Rule, grids: tuple[list[float], ...]
) -> Array:
    """Return test trials x candidates: how far the true class's score leads every other's."""
    train = np.delete(np.arange(len(data.labels)), test)
    n_noise = min(len(train), max(64, _SEARCH_VALUES // data.centre.size))
    noise_rows = train[np.arange(n_noise) * len(train) // n_noise]
    models = list(_fit(data, rule, train, noise_rows, grids[0], grids[1]))
    coef = np.stack([model.coef for model in models]).reshape(-1, data.centre.size)
    scores = np.vstack(
        [data.read(rows).reshape(len(rows), -1) @ coef.T for rows in data.batches(test)]
    )
    scores = scores.reshape(len(test), len(models), -1) + [m.intercept for m in models]
    own = np.arange(len(test)), slice(None), data.labels[test]
    leads, scores[own] = scores[own], -np.inf
    return leads - scores.max(axis=2)
