"""ShrinkageLDA against its definition, and its fast paths against refitting."""

import naive_nb
import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurodecode as nd
from neurodecode.decoding import ShrinkageLDA, decode_over_time, decode_trials, searchlight

SEEDED = {"n_permutations": 4, "random_state": 0}


class Refitted(ShrinkageLDA):
    """A subclass gets no fast path."""


@parametrize_with_checks([ShrinkageLDA()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shrinkage", ["auto", 0.2])
@pytest.mark.parametrize("n_features", [6, 70])
def test_the_weights_equal_the_definition(rng, n_features, shrinkage):
    trials = naive_nb.study(rng, shape=(n_features,))
    X, y = (trials.data.cumsum(axis=1) + 1e4) * np.geomspace(1e-13, 1, n_features), trials.labels
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    s = ledoit_wolf_shrinkage(Z) if shrinkage == "auto" else shrinkage
    means = np.array([Z[y == c].mean(axis=0) for c in "abc"])
    residuals = Z - means[np.unique(y, return_inverse=True)[1]]
    weights = means @ np.linalg.inv((1 - s) * residuals.T @ residuals / 30 + s * np.eye(n_features))
    padded = np.insert(X, [1, 1], [np.nan, 3.3], axis=1)
    fitted = ShrinkageLDA(shrinkage).fit(padded, y)
    assert fitted.shrinkage_ == pytest.approx(s)
    literal = Z @ weights.T - (weights * means).sum(axis=1) / 2
    assert_allclose(fitted.decision_function(padded), literal, atol=1e-7)
    assert_allclose(
        X @ np.delete(fitted.coef_, [1, 2], axis=1).T + fitted.intercept_, literal, atol=1e-6
    )


@pytest.mark.parametrize("shape", [(4, 5), (45, 3)])
@pytest.mark.parametrize(
    "options",
    [
        {"cv": 3},
        {"cv": 2, "average": 2, "scoring": "roc_auc"},
        {"cv": ms.ShuffleSplit(2, test_size=12, train_size=15, random_state=0)},
        {"groups": "word", "cv": "leave_one_out", "scoring": "accuracy"},
    ],
)
def test_the_fast_paths_equal_refitting(rng, shape, options):
    epochs = naive_nb.study(rng, (14, 12, 10), shape)
    epochs.data[:, 1], epochs.data[:, 2, 0] = np.nan, np.arange(36) == 4
    mask = nibabel.Nifti1Image(np.ones((*shape, 1), np.uint8), np.eye(4))
    volumes = nd.Trials(epochs.data.reshape(36, -1), epochs.labels, None, epochs.metadata, mask)
    jobs = [
        (decode_trials, {"trials": epochs}),
        (decode_over_time, {"trials": epochs}),
        (decode_over_time, {"trials": epochs, "generalize": True}),
    ]
    if shape == (4, 5):
        jobs.append((searchlight, {"trials": volumes, "radius": 1.5}))
    for analysis, arguments in jobs:
        fast, slow = (
            analysis(**arguments, **options, **SEEDED, estimator=e)
            for e in (ShrinkageLDA(), Refitted())
        )
        assert_allclose(fast.participant_scores, slow.participant_scores)
        assert_allclose(fast.null_distribution, slow.null_distribution)
        assert_array_equal(fast.n_features_left_out, slow.n_features_left_out)


@pytest.mark.parametrize("name", ["priming", "n170_clean"])
def test_it_is_about_as_accurate_as_scikit_learns_on_real_eeg(eeg, name):
    trials = eeg[name]
    fewer = nd.Trials(trials.data[..., ::4], trials.labels)
    peer = LinearDiscriminantAnalysis("lsqr", "auto", priors=[0.5, 0.5])
    cv = ms.RepeatedStratifiedKFold(n_repeats=2, random_state=0)
    ours, theirs = (decode_trials(fewer, estimator=e, cv=cv).score for e in (None, peer))
    assert ours > max(theirs - 0.015, 0.58)
