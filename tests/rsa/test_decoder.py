import pickle

import naive_rsa as naive
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurodecode as nd
from neurodecode.preprocessing import StabilitySelector
from neurodecode.rsa import LeavePairOut, SimilarityDecoder, decode_pairs, pair_scorer

PAIRS = {"cv": LeavePairOut(), "scoring": pair_scorer}


@pytest.mark.parametrize("metric", ["correlation", "cosine", "euclidean"])
@pytest.mark.parametrize("kind", ["normal", "heavy", "ties"])
def test_the_pipeline_equals_decode_pairs(rng, kind, metric):
    trials, text = naive.study(rng, 8, kind=kind, signal=0.15)
    models = [text, nd.rsa.similarity(naive.study(rng, 8)[1], "euclidean")]
    pipe = make_pipeline(StabilitySelector(k=12), SimilarityDecoder(models, metric=metric))
    scores = cross_val_score(pipe, trials.data, trials.labels, **PAIRS)
    margins = decode_pairs(
        trials, models, n_voxels=12, metric=metric, across_runs=False
    ).margins.to_numpy()
    assert_array_equal(scores, (np.sign(margins[np.triu_indices(8, 1)]) + 1) / 2)


def test_runs_ties_and_voxels_outside_the_brain_pass_through_a_pipeline(rng):
    trials, model = naive.study(rng, 8, signal=0.15)
    model.iloc[1] = model.iloc[0]
    data = np.insert(trials.data, [0, 5], [np.nan, 1], axis=1)
    trials = nd.Trials(data, trials.labels, trials.runs)[rng.permutation(24)[:23]]
    pipe = make_pipeline(StabilitySelector(k=12), SimilarityDecoder(model))
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            pipe, trials.data, trials.labels, params={"runs": trials.runs}, **PAIRS
        )
    assert scores[0] == 0.5
    assert scores.mean() == decode_pairs(trials, model, n_voxels=12, across_runs=False).accuracy
    alone = cross_val_score(pipe[-1], pd.DataFrame(trials.data), trials.labels, **PAIRS)
    assert alone.mean() == decode_pairs(trials, model, across_runs=False).accuracy


def test_grid_search(rng):
    trials, model = naive.study(rng, 7)
    pipe = make_pipeline(StabilitySelector(), SimilarityDecoder(model))
    search = GridSearchCV(pipe, {"stabilityselector__k": [5, 20]}, **PAIRS)
    search.fit(trials.data, trials.labels)
    accuracies = [
        decode_pairs(trials, model, n_voxels=k, across_runs=False).accuracy for k in (5, 20)
    ]
    assert list(search.cv_results_["mean_test_score"]) == accuracies


def test_names_and_ranks_words_that_were_never_in_training(rng):
    trials, model = naive.study(rng, 30, n_voxels=400, signal=3)
    new = np.isin(trials.labels, ["w003", "w017"])
    decoder = SimilarityDecoder(model).fit(trials.data[~new], trials.labels[~new])
    assert_array_equal(decoder.predict(trials.data[new]), trials.labels[new])
    ranked = decoder.rank(trials.data[new])
    assert_array_equal(ranked[:, 0], trials.labels[new])
    assert sorted(ranked[0]) == naive.words(30)
    decoder.set_params(candidates=["w020", "w021"]).fit(trials.data, trials.labels)
    assert set(decoder.predict(trials.data)) == {"w020", "w021"}


TWO_CLASSES = [
    "check_classifier_data_not_an_array",
    "check_classifiers_classes",
    "check_classifiers_train",
    "check_estimators_dtypes",
    "check_estimators_nan_inf",
    "check_estimators_pickle",
    "check_fit2d_1feature",
    "check_fit_check_is_fitted",
    "check_fit_idempotent",
    "check_n_features_in",
    "check_pipeline_consistency",
]
if sklearn.__version__.startswith("1.6."):
    TWO_CLASSES.append("check_n_features_in_after_fitting")


def inapplicable(_):
    return dict.fromkeys(TWO_CLASSES, "trains on two words, which no correlation can describe")


def test_pickle_and_bad_input(rng):
    trials, model = naive.study(rng)
    decoder = SimilarityDecoder(model).fit(trials.data, trials.labels)
    copy = pickle.loads(pickle.dumps(decoder))
    assert_array_equal(copy.decision_function(trials.data), decoder.decision_function(trials.data))
    trials.data[4, 2] = np.nan
    for call in decoder.predict, lambda X: decoder.fit(X, trials.labels):
        with pytest.raises(ValueError, match=r"Trial 4.*NaN.*voxel 2"):
            call(trials.data)


@parametrize_with_checks(
    [
        SimilarityDecoder(
            pd.DataFrame(np.random.default_rng(0).random((12, 20))), metric="euclidean"
        )
    ],
    expected_failed_checks=inapplicable,
)
def test_estimator_checks(estimator, check):
    check(estimator)
