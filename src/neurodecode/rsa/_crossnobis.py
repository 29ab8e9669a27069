"""Cross-validated Mahalanobis distances, with runs as folds."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from neurodecode._core.averaging import group_means, repetition_numbers
from neurodecode._core.labels import factorize, quote
from neurodecode._core.standardizing import ROUNDING
from neurodecode._engine.typing import Array


def run_codes(codes: Array, runs: Array | None, words: Array) -> Array:
    """Return each trial's fold, if every two words share a run and each recurs in another."""
    folds = repetition_numbers(codes) if runs is None else factorize(runs)[1]
    shown = np.zeros((len(words), folds.max() + 1))
    shown[codes, folds] = 1
    if (once := shown.sum(axis=1) < 2).any():
        raise ValueError(
            f"Crossnobis needs each word in 2 runs or more, unlike {quote(words[once])}."
        )
    if not (together := shown @ shown.T).all():
        pair = np.argwhere(together == 0)[0]
        raise ValueError(
            f"Crossnobis compares words within runs, but {quote(words[pair])} share none. "
            "Leave out runs to treat a word's nth trial as its nth repetition."
        )
    return folds


def crossnobis(block: Array, codes: Array, folds: Array) -> tuple[Array, int]:
    """Return negated distances between the words of trials x features, and the features used.

    In each run, the difference between two words is multiplied, through the noise precision, with
    their difference over the other runs. The mean over the runs that hold both words is divided
    by the number of features. A feature without noise is left out.
    """
    n_words, n_runs = codes.max() + 1, folds.max() + 1
    means = group_means(block, codes, n_words)
    residuals, dof = block - means[codes], len(block) - n_words
    spread = np.sqrt(np.einsum("nv,nv->v", residuals, residuals) / dof)
    noisy = spread > ROUNDING * np.abs(means).max(axis=0)
    if not noisy.any():
        return np.full((n_words, n_words), np.nan), 0
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=noisy)
    cells = folds * n_words + codes
    counts = np.bincount(cells, minlength=n_runs * n_words).reshape(n_runs, n_words, 1)
    residuals *= scale
    trials = (block - means.mean(axis=0)) * scale
    factors = _precision_factors(trials, residuals, codes, cells, counts.size, int(noisy.sum()))
    weighted, within = (factor.reshape(n_runs, n_words, -1) for factor in factors)
    totals, sizes = (counts * within).sum(axis=0), counts.sum(axis=0)

    distances = np.zeros((n_words, n_words))
    for own, left, count in zip(within, weighted, counts, strict=True):
        products = left @ ((totals - count * own) / (sizes - count)).T
        halves = products.diagonal()[:, None] - products
        distances += (halves + halves.T) * (count * count.T > 0)
    shown = (counts[..., 0] > 0).astype(np.float64)
    return -distances / (shown.T @ shown) / noisy.sum(), int(noisy.sum())


def _precision_factors(
    trials: Array, z: Array, codes: Array, cells: Array, n_cells: int, n_features: int
) -> tuple[Array, Array]:
    """Return A and B with A B' = M P M', for the cells' mean patterns M.

    P is the inverse of s I + (1 - s) z'z / dof, for standardised residuals z and the shrinkage s
    of Schaefer and Strimmer (2005), normalised as in rsatoolbox. With more features than trials,
    Woodbury's identity gives all of it from the trials' dot products.
    """
    n, n_words, wide = len(z), codes.max() + 1, z.shape[1] > len(z)

    def residual(rows: Array) -> Array:
        return rows - group_means(rows, codes, n_words)[codes]

    if wide:
        products = trials @ trials.T
        with_residuals = residual(products)
    gram, squares, dof = residual(with_residuals.T) if wide else z.T @ z, np.square(z), n - n_words
    of_means = (np.vdot(gram, gram) - n_features * dof**2) / (n - 1) ** 2
    of_squares = (np.square(squares.sum(axis=1)).sum() - np.vdot(squares, squares)) / (n - 1)
    shrinkage = np.clip(n / dof**2 * (of_squares / of_means - 1), 1e-10, 1) if of_means > 0 else 1
    gram = gram * (1 - shrinkage) / dof + shrinkage * np.eye(len(gram))
    means = group_means(with_residuals.T if wide else trials, cells, n_cells)
    root = cholesky(gram, lower=True, check_finite=False)
    solved = solve_triangular(root, means.T, lower=True, check_finite=False).T
    if not wide:
        return solved, solved
    plain = group_means(group_means(products, cells, n_cells).T, cells, n_cells)
    return (plain - (1 - shrinkage) / dof * (solved @ solved.T)) / shrinkage, np.eye(n_cells)
