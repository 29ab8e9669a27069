"""The stability of voxels without each pair of words: its value, and bounds that prune it.

Let z_r be run r of one voxel, centred and of unit norm over the words, and C_rs = z_r . z_s. When
words i and j leave and m words remain, the covariance of runs r and s falls by::

    e_rs = z_ri z_si + z_rj z_sj + (z_ri + z_rj) (z_si + z_sj) / m

so their correlation becomes a_r a_s (C_rs - e_rs), where a_r = 1 / sqrt(1 - e_rr). A pair of words
thus costs O(runs^2) for each voxel, however many words there are.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from neurodecode._chunks import run_chunks, spans
from neurodecode._jit import kernel
from neurodecode._responses import Responses
from neurodecode._typing import Array
from neurodecode.preprocessing._stability import EQUAL, RunDesign, standardize, top_k

# If less than this share of a run's variance remains, the subtraction has cancelled too much.
_LEAST_VARIANCE = {np.float32: 1 / 16, np.float64: 1e-3}
_WIDTH = 256  # voxels whose running sums stay in the first-level cache


@dataclass(frozen=True, eq=False)
class LeaveTwoOut:
    """Some voxels, prepared to give their stability without any pair of words."""

    design: RunDesign
    cells: Array
    panels: list[tuple[Array, Array, Array]]  # z, C, and the words present

    @classmethod
    def create(cls, design: RunDesign, block: Array, dtype: type = np.float64) -> Self:
        """Take trials x voxels, and the type in which to evaluate the identity."""
        cells = design.cells(block)
        panels: list[tuple[Array, Array, Array]] = []
        for runs, present in design.panels:
            z = standardize(cells, runs, present)
            products = np.zeros((len(runs), *z.shape[1:]))
            _correlate_runs(z, products)
            panels.append((z.astype(dtype, copy=False), products.astype(dtype), present))
        return cls(design, cells, panels)

    def estimate(self, first: Array, second: Array) -> Array:
        """Return pairs x voxels stabilities, NaN where the identity is ill-conditioned."""
        dtype = self.panels[0][0].dtype.type
        scores = np.zeros((len(first), self.cells.shape[2]), dtype)
        constants = np.array([1, _LEAST_VARIANCE[dtype], np.nan, 1 / self.design.n_correlations])
        for z, products, present in self.panels:
            remaining = present.sum() - present[first].astype(int) - present[second]
            shares = np.where(remaining > 1, 1 / np.maximum(remaining, 1), 0).astype(dtype)
            scratch = np.empty((len(products) + 3, _WIDTH), dtype)
            _add_pairs(z, products, first, second, shares, constants.astype(dtype), scratch, scores)
        return scores

    def exact(self, first: Array, second: Array) -> Array:
        """Return pairs x voxels stabilities, recomputing those that the identity cannot give."""
        scores = self.estimate(first, second)
        for pair in np.flatnonzero(np.isnan(scores.max(axis=1))):
            voxels = np.flatnonzero(np.isnan(scores[pair]))
            scores[pair, voxels] = self.design.stability(
                self.cells.take(voxels, axis=2), without=(first[pair], second[pair])
            )
        return scores

    def bounds(self) -> Array:
        """Return a lower and an upper bound on each voxel's stability, without visiting pairs."""
        bounds = np.zeros((2, self.cells.shape[2]))
        for z, products, present in self.panels:
            bounds += _panel_bounds(z, products, present.sum() - 2)
        return bounds / self.design.n_correlations


@kernel
def _correlate_runs(z: Array, products: Array) -> None:
    """Fill the upper triangle of runs x runs x voxels with C_rs."""
    for w in range(len(z)):
        for r in range(len(products)):
            for s in range(r + 1, len(products)):
                for v in range(z.shape[2]):
                    products[r, s, v] += z[w, r, v] * z[w, s, v]


@kernel
def _add_pairs(
    z: Array,
    products: Array,
    first: Array,
    second: Array,
    shares: Array,
    constants: Array,
    scratch: Array,
    scores: Array,
) -> None:
    """Add the sum of a_r a_s (C_rs - e_rs) over r != s to `scores`; `shares` holds 1 / m.

    With p_i = sum of a_r z_ri, the sum of a_r a_s e_rs over all r and s is
    p_i^2 + p_j^2 + (p_i + p_j)^2 / m, and its diagonal is the sum of a_r^2 e_rr.
    """
    one, least, undecided, weight = constants[0], constants[1], constants[2], constants[3]
    p_i, p_j, total, a = scratch[0], scratch[1], scratch[2], scratch[3:]
    for start in range(0, z.shape[2], _WIDTH):
        width = min(_WIDTH, z.shape[2] - start)
        for pair in range(len(first)):
            share = shares[pair]
            if share == 0:  # too few words remain for a correlation
                continue
            for v in range(width):
                p_i[v] = p_j[v] = total[v] = 0
            for r in range(len(products)):
                z_i, z_j = z[first[pair], r, start:], z[second[pair], r, start:]
                for v in range(width):
                    x, y = z_i[v], z_j[v]
                    lost = x * x + y * y + (x + y) * (x + y) * share
                    scale = one / math.sqrt(one - lost) if one - lost > least else undecided
                    a[r, v] = scale
                    p_i[v] += scale * x
                    p_j[v] += scale * y
                    total[v] += scale * scale * lost
                for s in range(r):
                    product = products[s, r, start:]
                    for v in range(width):
                        total[v] += (a[r, v] + a[r, v]) * a[s, v] * product[v]
            out = scores[pair, start:]
            for v in range(width):
                x, y = p_i[v], p_j[v]
                out[v] += weight * (total[v] - x * x - y * y - (x + y) * (x + y) * share)


def _panel_bounds(z: Array, products: Array, m: int) -> Array:
    """Bound N, the sum of a_r a_s (C_rs - e_rs) over r != s, for every pair of words at once.

    N = sum(C) - sum(e) + sum((a_r a_s - 1) (C_rs - e_rs)), and each part is bounded by a term of
    word i plus the same term of word j. For a word let t = sum(z_r), p = sum(z_r^2) and
    f = sum(z_r^4) over the R runs; let k = 1 + 2 / m.

    1. A word's share of -sum(e) lies in p - t^2 + [-2 t^2 / m, 2 p / m].
    2. e_rr <= k (z_ri^2 + z_rj^2) <= H, so 0 <= a_r a_s - 1 <= L (e_rr + e_ss) / 2, where
       L = 1 / (1 - H). A word's share of sum((a_r a_s - 1) C_rs) is thus at most
       L k sum(z_r^2 C+_r), where C+_r adds up the positive C_rs; likewise for the negative ones.
    3. e is positive semi-definite, so |e_rs| <= (e_rr + e_ss) / 2, and a word's share of
       |sum((a_r a_s - 1) e_rs)| is at most L k^2 ((R - 2) f + p^2).

    The two largest terms over the words give the upper bound, and the two smallest the lower. A
    term of 0 is among them, for a test word that the panel lacks.
    """
    n_runs, width = z.shape[1:]
    limit = n_runs * (n_runs - 1.0)
    if m < 2:
        return np.array([[-limit], [limit]])
    both = products + products.swapaxes(0, 1)
    signed = np.stack([both.clip(max=0).sum(axis=1), both.clip(min=0).sum(axis=1)])
    extremes = np.zeros((2, 2, width))
    _extreme_terms(z, signed, m, np.zeros((7, width)), extremes)
    bounds = both.sum(axis=(0, 1)) + extremes.sum(axis=1) * [[-1], [1]]
    return bounds.clip(-limit, limit)


@kernel
def _extreme_terms(z: Array, signed: Array, m: int, scratch: Array, extremes: Array) -> None:
    """Keep the two furthest terms of `_panel_bounds`, downward and upward, as magnitudes."""
    n_words, n_runs, width = z.shape
    t, p, f, down, up = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    largest, next_largest, k = scratch[5], scratch[6], 1 + 2 / m
    for w in range(n_words):
        for r in range(n_runs):
            for v in range(width):
                square = z[w, r, v] * z[w, r, v]
                next_largest[v] = max(next_largest[v], min(largest[v], square))
                largest[v] = max(largest[v], square)
    gain = largest
    for v in range(width):  # k L; where H reaches 1, large enough to make the bounds trivial
        gain[v] = k / max(1 - k * (largest[v] + next_largest[v]), 1e-100)
    for w in range(n_words):
        for v in range(width):
            t[v] = p[v] = f[v] = down[v] = up[v] = 0.0
        for r in range(n_runs):
            for v in range(width):
                square = z[w, r, v] * z[w, r, v]
                t[v] += z[w, r, v]
                p[v] += square
                f[v] += square * square
            for v in range(width):
                square = z[w, r, v] * z[w, r, v]
                down[v] -= square * signed[0, r, v]
                up[v] += square * signed[1, r, v]
        for v in range(width):
            rest = k * ((n_runs - 2) * f[v] + p[v] * p[v])
            down[v] = k * t[v] * t[v] - p[v] + gain[v] * (down[v] + rest)
            up[v] = k * p[v] - t[v] * t[v] + gain[v] * (up[v] + rest)
        for side in range(2):
            terms, furthest, second = scratch[3 + side], extremes[side, 0], extremes[side, 1]
            for v in range(width):
                second[v] = max(second[v], min(furthest[v], terms[v]))
                furthest[v] = max(furthest[v], terms[v])


def _bounds_of_tile(features: slice, responses: Responses, design: RunDesign) -> Array:
    block = responses.read(features)
    usable = responses.usable(block, features)
    return np.where(usable, LeaveTwoOut.create(design, block).bounds(), np.nan)


def _range_of_tile(features: Array, responses: Responses, design: RunDesign) -> Array:
    """Bound some voxels by visiting every pair in float32; NaN where that tells nothing."""
    voxels = LeaveTwoOut.create(design, responses.read(features), np.float32)
    first, second = np.triu_indices(design.n_words, 1)
    low, high = np.full(len(features), np.inf), np.full(len(features), -np.inf)
    for span in spans(len(first), 512):
        scores = voxels.estimate(first[span], second[span])
        low, high = np.minimum(low, scores.min(axis=0)), np.maximum(high, scores.max(axis=0))
    # No term exceeds 1 / least variance, and a score has been through at most this many roundings.
    roundings = (design.n_runs + 8) ** 2
    slack = roundings * float(np.finfo(np.float32).eps) / _LEAST_VARIANCE[np.float32]
    return np.stack([low - slack, high + slack])


def _split(bounds: Array, k: int) -> tuple[Array, Array]:
    """Mark the voxels that must be among the top k, and those that may be, given their bounds."""
    low, high = bounds[0] - 2 * EQUAL, bounds[1] + 2 * EQUAL
    if k in (0, len(low)):
        return np.full(len(low), k > 0), np.zeros(len(low), dtype=bool)
    always = low > np.partition(high, -k - 1)[-k - 1]
    return always, ~always & (high >= np.partition(low, -k)[-k])


def check_voxel_count(k: int, n_usable: int, n_features: int) -> None:
    """Refuse to select more voxels than there are."""
    if k > n_usable:
        raise ValueError(
            f"n_voxels is {k}, but only {n_usable} of the {n_features} voxels are neither flat nor "
            "NaN. Ask for fewer, or use all with n_voxels=None."
        )


@dataclass(frozen=True, eq=False)
class PairSelection:
    """The k most stable voxels without each pair of words.

    Attributes
    ----------
    always, contested : ndarray of int
        Voxels that every pair selects, and those that some pair may select.
    places : int
        How many contested voxels each pair selects.
    n_unusable : int
        The number of voxels that are flat or NaN throughout.
    """

    always: Array
    contested: Array
    places: int
    n_unusable: int
    voxels: LeaveTwoOut

    @classmethod
    def create(cls, responses: Responses, design: RunDesign, k: int, **runner: Any) -> Self:
        """Narrow the voxels by proven bounds: first in closed form, then pair by pair."""
        runner["description"] = "Selecting voxels"
        tiles = run_chunks(_bounds_of_tile, responses.tiles(), responses, design, **runner)
        bounds = np.concatenate(list(tiles), axis=1)
        usable = np.flatnonzero(~np.isnan(bounds[0]))
        check_voxel_count(k, len(usable), responses.n_features)
        certain, open_ = _split(bounds[:, usable], k)
        always, contested = usable[certain], usable[open_]
        if contested.size:
            width = int(np.clip(2**28 // (design.n_words * design.n_runs) ** 2, 16, _WIDTH))
            chunks = np.split(contested, range(width, len(contested), width))
            tiles = run_chunks(_range_of_tile, chunks, responses, design, **runner)
            low, high = np.concatenate(list(tiles), axis=1)
            low, high = np.fmax(low, bounds[0, contested]), np.fmin(high, bounds[1, contested])
            certain, open_ = _split(np.stack([low, high]), k - len(always))
            always, contested = np.append(always, contested[certain]), contested[open_]
        voxels = LeaveTwoOut.create(design, responses.read(contested))
        return cls(always, contested, k - len(always), responses.n_features - len(usable), voxels)

    def choose(self, first: Array, second: Array) -> Array:
        """Mark the contested voxels that each of some pairs selects."""
        if self.places == 0:
            return np.zeros((len(first), len(self.contested)), dtype=bool)
        return top_k(self.voxels.exact(first, second), self.places)
