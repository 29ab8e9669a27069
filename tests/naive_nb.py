"""A slow, literal twin of pooled Gaussian naive Bayes and its cross-validation."""

import numpy as np

import neurodecode as nd


def log_scores(X, y, items, priors="uniform", debias=True, feature_weights=None, total=None):
    """Fit on X and y, and return items x classes scores; total is over all trials of a study."""
    X, items = (np.asarray(a, dtype=float).reshape(len(a), -1) for a in (X, items))
    classes = np.unique(y)
    weights = np.ones(X.shape[1]) if feature_weights is None else np.ravel(feature_weights)
    floor = 1e-10 * (len(X) * X.var(axis=0) if total is None else total)
    squares = sum((y == c).sum() * X[y == c].var(axis=0) for c in classes)
    used, dof = np.ptp(X, axis=0) > 0, len(X) - len(classes)
    variance = np.maximum(squares, floor)[used] / dof
    scores = np.empty((len(items), len(classes)))
    for k, c in enumerate(classes):
        n = (y == c).sum()
        terms = -((items - X[y == c].mean(axis=0))[:, used] ** 2) / (2 * variance)
        terms += dof / (dof - 2) / (2 * n) if debias else 0
        prior = n / len(X) if priors == "empirical" else 1 / len(classes)
        scores[:, k] = terms @ weights[used] + np.log(prior)
    return scores


def blocks(rows, y, k, same=None):
    cells = {}
    for row in sorted(rows):
        cells.setdefault((y[row], None if same is None else same[row]), []).append(row)
    return [cell[i : i + k] for cell in cells.values() for i in range(0, len(cell) - k + 1, k)]


def cross_validate(X, y, k=1, same=None, splits=None, **rule):
    """Return the confusion matrix and the contributions, by refitting."""
    X, every, classes = np.asarray(X, dtype=float), np.arange(len(y)), np.unique(y)
    if splits is None:
        splits = [(np.delete(every, block), block) for block in blocks(every, y, k, same)]
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    hits, total = np.zeros((len(classes), *X.shape[1:])), len(X) * X.var(axis=0).ravel()
    for train, test in splits:
        means = np.array([X[train][y[train] == c].mean(axis=0) for c in classes])
        for block in blocks(test, y, k, same):
            item, own = X[block].mean(axis=0), classes.searchsorted(y[block[0]])
            scores = log_scores(X[train], y[train], item[None], total=total, **rule)
            confusion[own, scores.argmax()] += 1
            hits[own] += np.abs(item - means).argmin(axis=0) == own
    return confusion, (hits.T / confusion.sum(axis=1)).T


def balanced(confusion):
    return np.mean(confusion.diagonal() / confusion.sum(axis=1))


def study(rng, sizes=(14, 9, 7), shape=(4, 5), signal=0.3, n_runs=None):
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = signal * rng.standard_normal((len(sizes), *shape))[y] + rng.standard_normal(
        (len(y), *shape)
    )
    words = {"word": 2 * y + rng.integers(0, 2, len(y))}
    runs = None if n_runs is None else np.arange(len(y)) % n_runs
    return nd.Trials(X, np.array(list("abcdefghijk"))[y], runs, metadata=words)
