import numpy as np
import pandas as pd
import pytest
from scipy import special

import neurodecode as nd
from neurodecode.rsa._model_comparison import difference_interval

LIMITS = ["two_way_low", "two_way_high"]


def draw(rng, n_participants, n_words, weights=(1, 0.7, 0.3)):
    """Return brains that weigh two models' factors and a third set, and the models."""
    factors = rng.standard_normal((3, n_words, 10))
    brains = {}
    for participant in range(n_participants):
        own = np.hstack(factors * (weights * rng.lognormal(0, 0.3, 3))[:, None, None])
        noise = 3 * rng.standard_normal((n_words, 100))
        brains[participant] = pd.DataFrame(own @ rng.standard_normal((30, 100)) + noise)
    return brains, {"A": pd.DataFrame(factors[0]), "B": pd.DataFrame(factors[1])}


def compare(brains, models, **options):
    study = nd.rsa.decode_study(brains, models, combinations=list(models), n_jobs=1, **options)
    return study.compare_models(n_jobs=1)


def symmetric_interval(brains, models):
    """Return the interval of A less B from decoding anew without each word."""

    def gap(brain):
        a, b = (nd.rsa.decode_pairs(brain, models[name].loc[brain.index]) for name in "AB")
        return a.accuracy - b.accuracy

    words = models["A"].index
    without = [[gap(b.drop(word, errors="ignore")) for word in words] for b in brains.values()]
    return nd.stats.two_way_interval([gap(brain) for brain in brains.values()], [without])


def test_intervals_cover_near_the_ceiling(rng):
    table = pd.DataFrame([compare(*draw(rng, 4, 45)).pairs.iloc[0] for _ in range(200)])
    low, high, difference = table["two_way_low"], table["two_way_high"], table["difference"]
    assert np.mean((low <= difference.mean()) & (difference.mean() <= high)) >= 0.93
    assert np.mean(high - low) < 2.3 * 2 * 1.96 * difference.std()
    assert ((table["two_way_pvalue"] < 0.05) == ((low > 0) | (high < 0))).all()


def test_equally_good_models_do_not_differ_near_the_ceiling(rng):
    pvalues = [
        compare(*draw(rng, 5, 20, (1, 1, 0.3))).pairs["two_way_pvalue"].item() for _ in range(100)
    ]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.065


def test_the_far_limit_is_taken_on_the_logit_scale_though_words_are_lacking(rng):
    brains, models = draw(rng, 6, 24, (1, 0.6, 0.3))
    brains = {name: brain.drop([name, name + 10]) for name, brain in brains.items()}
    symmetric = symmetric_interval(brains, models)
    scores = [nd.rsa.decode_pairs(b, models["B"].loc[b.index]).accuracy for b in brains.values()]
    rate, half = 1 - np.mean(scores), symmetric.high - symmetric.estimate
    risen = special.expit(special.logit(rate) + half / (rate * (1 - rate)))
    found = compare(brains, models).pairs.iloc[0]
    assert found["two_way_high"] == pytest.approx(symmetric.estimate + risen - rate)
    assert found["two_way_high"] > symmetric.high
    assert found["two_way_low"] == pytest.approx(symmetric.low)
    assert found["two_way_pvalue"] == pytest.approx(symmetric.pvalue)


def test_below_chance_the_interval_is_symmetric(rng):
    accuracies = rng.normal(0.4, 0.05, (1, 5, 2))
    jackknife = accuracies[0, :, None] + rng.normal(0, 0.01, (30, 2))
    symmetric = nd.stats.two_way_interval(accuracies[0] @ [1, -1], [jackknife @ [1, -1]])
    assert difference_interval(accuracies, [jackknife], 435) == pytest.approx(symmetric)


def test_two_perfect_models_may_still_differ(rng):
    features = pd.DataFrame(rng.standard_normal((20, 30)))
    found = compare({"P1": features, "P2": features}, {"A": features, "B": features}).pairs.iloc[0]
    assert found[["difference", "two_way_pvalue"]].tolist() == [0, 1]
    assert found["two_way_low"] == -found["two_way_high"]
    assert (1 - found["two_way_high"]) ** 190 == pytest.approx(0.025)


def test_swapping_the_models_mirrors_every_interval(rng):
    brains, models = draw(rng, 5, 30)
    subsets = {"first": range(12), "second": range(12, 30)}
    one = compare(brains, models, subsets=subsets)
    other = compare(brains, {"B": models["B"], "A": models["A"]}, subsets=subsets)
    for table in "pairs", "interaction_pairs":
        low, high = getattr(one, table).loc[0, LIMITS]
        assert getattr(other, table).loc[0, LIMITS].tolist() == pytest.approx([-high, -low])


def test_an_interaction_takes_its_pvalue_from_both_subsets_words(rng):
    accuracies = rng.uniform(0.9, 1, (2, 6, 2))
    jackknives = [each[:, None] + rng.normal(0, 0.005, (20, 2)) for each in accuracies]
    symmetric = nd.stats.two_way_interval(
        accuracies.sum(axis=0) @ [1, -1], [left_out @ [1, -1] for left_out in jackknives]
    )
    found = difference_interval(accuracies, jackknives, 380)
    assert (found.estimate, found.pvalue) == pytest.approx((symmetric.estimate, symmetric.pvalue))
    assert found.low < symmetric.low < symmetric.high < found.high


def test_a_participant_with_too_few_words_for_a_jackknife_spoils_nothing(rng):
    brains, models = draw(rng, 4, 20)
    brains[0] = brains[0][:5]
    found = compare(brains, models).pairs.iloc[0]
    assert -1 <= found["two_way_low"] < found["difference"] < found["two_way_high"] <= 1
    few = {name: brain[:5] for name, brain in brains.items()}
    pairs = compare(few, {name: model[:5] for name, model in models.items()}).pairs
    assert pairs[[*LIMITS, "two_way_pvalue"]].isna().all(axis=None)
