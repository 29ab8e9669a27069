"""The shrunk scatter of standardised training trials, which no labelling changes.

For n trials Z and a shrinkage s, it is A = (1 - s) Z'Z / n + s I. With more features than trials
all work is done on the trials' dot products, since inv(A) Z' = Z' inv((1 - s) ZZ' / n + s I).

Arrays have a first axis of places, which are factorised together. A feature that is constant in
training has the scale 0, and so has no effect.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np

from neurodecode._engine.typing import Array

_LEAST_SHRINKAGE = 1e-6  # keeps the scatter of rank-deficient data invertible
_RESIDUE = 1e-12  # a variance below this share of the mean square is rounding

# Yields places x trials x some features, until all features have come. They are centred over all
# trials, which spares the digits that an offset would cost.
Blocks = Callable[[], Iterator[Array]]


class Scatter(Protocol):
    """Some training trials. Trials and directions have coordinates whose dot product is theirs."""

    @property
    def shrinkage(self) -> Array:
        """The value of each place."""

    def solved(self, shares: Array) -> tuple[Array, Array]:
        """Return some weighted means m of the trials, and the directions inv(A) m.

        `shares` is means x all trials, and 0 outside training.
        """

    def trials(self, rows: Array) -> Array:
        """Return the coordinates of some trials."""

    def in_features(self, directions: Array) -> tuple[Array, Array]:
        """Return directions as weights on the blocks' features, and the training trials' mean."""


def _scale(variance: Array, mean_square: Array) -> Array:
    varies = variance > _RESIDUE * mean_square
    return varies / np.sqrt(np.where(varies, variance, 1.0))


def _shrunk(scatter: Array, norms: Array, given: float | None) -> tuple[Array, Array]:
    """Shrink Z'Z / n or ZZ' / n in place, given each trial's squared norm; also return s.

    Ledoit and Wolf's s is the scatter's estimated error over its distance from the identity.
    """
    if given is None:
        size = np.einsum("pij,pij->p", scatter, scatter)
        distance = size - norms.mean(axis=1)
        error = (np.square(norms).mean(axis=1) - size) / norms.shape[1]
        is_identity = distance <= _RESIDUE * size
        s = np.where(is_identity, 1.0, error / np.where(is_identity, 1.0, distance))
        s = s.clip(_LEAST_SHRINKAGE, 1.0)
    else:
        s = np.full(len(scatter), given)
    diagonal = np.arange(scatter.shape[1])
    scatter *= (1 - s)[:, None, None]
    scatter[:, diagonal, diagonal] += s[:, None]
    return scatter, s


def _divided(rows: Array, matrix: Array) -> Array:
    """Return ``rows @ inv(matrix)`` for a symmetric matrix."""
    if rows.shape[-2] > matrix.shape[-1]:
        return rows @ np.linalg.inv(matrix)
    return np.linalg.solve(matrix, np.broadcast_to(rows, (len(matrix), *rows.shape[-2:])).mT).mT


class FewFeatures(NamedTuple):
    """All trials with their products, from which a fold takes those of the trials that leave."""

    X: Array
    squares: Array
    products: Array

    @classmethod
    def create(cls, blocks: Blocks) -> Self:
        X = parts[0] if len(parts := list(blocks())) == 1 else np.concatenate(parts, axis=2)
        return cls(X, np.square(X), X.mT @ X)

    def without(self, removed: Array, shrinkage: float | None) -> Scatter:
        X, gone = self.X, self.X[:, removed]
        n = X.shape[1] - len(removed)
        centre = -gone.sum(axis=1, keepdims=True) / n
        scatter = self.products - gone.mT @ gone
        scatter /= n
        scatter -= centre.mT * centre
        variance, whole = (m.diagonal(axis1=1, axis2=2)[:, None] for m in (scatter, self.products))
        scale = _scale(variance, whole / n)
        scatter *= scale.mT * scale
        precision = np.square(scale).mT
        norms = self.squares @ precision - (
            2 * (X @ (centre.mT * precision)) - np.square(centre) @ precision
        )
        norms = np.delete(norms[..., 0], removed, axis=1)
        return _OverFeatures(X, centre, scale, *_shrunk(scatter, norms, shrinkage))


class _OverFeatures(NamedTuple):
    X: Array
    centre: Array
    scale: Array
    shrunk: Array
    shrinkage: Array

    def solved(self, shares: Array) -> tuple[Array, Array]:
        means = shares @ self.X
        means -= self.centre
        means *= self.scale
        return means, _divided(means, self.shrunk)

    def trials(self, rows: Array) -> Array:
        return (self.X[:, rows] - self.centre) * self.scale

    def in_features(self, directions: Array) -> tuple[Array, Array]:
        return directions * self.scale, self.centre


class ManyFeatures(NamedTuple):
    """Trials that are read anew for each fold, a block of features at a time."""

    blocks: Blocks
    n_trials: int

    def without(self, removed: Array, shrinkage: float | None) -> Scatter:
        train = np.delete(np.arange(self.n_trials), removed)
        products = sum(Z @ Z.mT for Z, _, _ in _standardized(self.blocks, train))
        products = np.take(products, train, axis=2)
        scatter = products[:, train]
        norms = scatter.diagonal(axis1=1, axis2=2).copy()
        return _OverTrials(
            self.blocks, train, products, *_shrunk(scatter / len(train), norms, shrinkage)
        )


def _standardized(blocks: Blocks, train: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each block on the training trials' scale, with their mean and that scale."""
    for X in blocks():
        shares = np.bincount(train, minlength=X.shape[1])[None] / len(train)
        centre = shares @ X
        Z = X - centre
        variance = shares @ np.square(Z)
        scale = _scale(variance, variance + np.square(centre))
        Z *= scale
        yield Z, centre, scale


class _OverTrials(NamedTuple):
    """A trial is its products with the training trials, and a direction a sum of those trials."""

    blocks: Blocks
    train: Array
    products: Array  # places x all trials x training trials
    shrunk: Array
    shrinkage: Array

    def solved(self, shares: Array) -> tuple[Array, Array]:
        return shares @ self.products, _divided(shares[:, self.train], self.shrunk)

    def trials(self, rows: Array) -> Array:
        return self.products[:, rows]

    def in_features(self, directions: Array) -> tuple[Array, Array]:
        weights, centres = [], []
        for Z, centre, scale in _standardized(self.blocks, self.train):
            weights.append(directions @ Z[:, self.train] * scale)
            centres.append(centre)
        return np.concatenate(weights, axis=2), np.concatenate(centres, axis=2)


def all_trials(blocks: Blocks, n_trials: int, n_features: int) -> FewFeatures | ManyFeatures:
    """Prepare some places' trials for any number of folds."""
    return ManyFeatures(blocks, n_trials) if n_features > n_trials else FewFeatures.create(blocks)
