import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import AnovaRM
from statsmodels.stats.libqsturng import psturng

from neurodecode.stats import (
    binomial_pvalue,
    paired_comparisons,
    repeated_measures_anova,
    two_way_interval,
)


def test_the_papers_binomial_probabilities():
    assert binomial_pvalue(2, 9) == pytest.approx(0.0712, abs=5e-5)
    assert binomial_pvalue(7, 9) == pytest.approx(2.6e-8, rel=0.02)


def test_the_papers_f_value(rng):
    scores = rng.standard_normal((9, 4))
    effect = scores.mean(axis=0)
    scores += effect * (np.sqrt(5.06 / repeated_measures_anova(scores)["F"].item()) - 1)
    result = repeated_measures_anova(scores).iloc[0]
    assert result[:3].tolist() == pytest.approx([5.06, 3, 24])
    assert 0.005 < result["pvalue"] < 0.01


def test_the_papers_table_3(rng):
    t = np.array([5.6, 5.2, 3.0, 4.2, 3.6, 3.4, 4.4, 3.9, 3.4])
    published = [0.004, 0.004, 0.02, 0.007, 0.010, 0.01, 0.007, 0.008, 0.01]
    noise = stats.zscore(rng.standard_normal((9, 1)), ddof=1)
    scores = np.hstack([np.zeros((9, 1)), noise + t / np.sqrt(9)])
    against_first = paired_comparisons(scores).query("first == 0")
    assert_allclose(against_first["t"], -t)
    assert_allclose(stats.false_discovery_control(against_first["t_pvalue"]), published, rtol=0.16)


def test_a_table_worked_by_hand():
    # The conditions' sum of squares is 24 and the residuals' 4, on 2 and 4 degrees of freedom.
    scores = pd.DataFrame({"a": [2, 1, 3], "b": [2, 5, 5], "c": [5, 6, 7]})
    anova = repeated_measures_anova(scores).loc["condition"]
    assert anova.tolist() == pytest.approx([12, 2, 4, (1 + 12 / 2) ** -2])
    pairs = paired_comparisons(scores)
    assert (pairs["first"] + pairs["second"]).tolist() == ["ab", "ac", "bc"]
    assert_allclose(pairs["difference"], [-2, -4, -2])
    assert_allclose(pairs["t"], np.sqrt(3) * np.array([-1, -4, -2]))
    assert_allclose(pairs["q"], np.sqrt(3) * np.array([2, 4, 2]))


@pytest.mark.parametrize("test", [repeated_measures_anova, paired_comparisons])
def test_unusable_scores_are_refused(test):
    with pytest.raises(ValueError, match="got 1 and 3"):
        test([[1, 2, 3]])
    with pytest.raises(ValueError, match="finite score"):
        test([[1, 2], [3, np.nan]])


def long_form(scores):
    return scores.melt(value_name="score", ignore_index=False).reset_index(names="who")


def test_anova_equals_statsmodels(rng):
    columns = pd.MultiIndex.from_product([["y", "x"], ["c", "a", "b"]], names=["subset", "model"])
    scores = pd.DataFrame(rng.random((7, 6)), columns=columns).iloc[:, rng.permutation(6)]
    peer = AnovaRM(long_form(scores), "score", "who", ["subset", "model"]).fit().anova_table
    assert_allclose(repeated_measures_anova(scores), peer)


def test_tukey_uses_the_anovas_error_term(rng):
    scores = pd.DataFrame(rng.random((9, 4)) + np.array([0, 0.3, 0.3, 0.1]), columns=list("abcd"))
    result = paired_comparisons(scores)
    fit = ols("score ~ C(who) + C(variable)", long_form(scores)).fit()
    q = np.abs(fit.tvalues.filter(like="variable")) * np.sqrt(2)
    assert_allclose(result["q"][:3], q)
    assert_allclose(result["tukey_pvalue"][:3].clip(0.001, 0.9), psturng(q, 4, 24), atol=0.01)
    assert result["t_pvalue"][0] == pytest.approx(stats.ttest_rel(scores["a"], scores["b"]).pvalue)


def test_identical_conditions_do_not_differ(rng):
    scores = np.tile(rng.random((5, 1)), 3)
    assert repeated_measures_anova(scores)["pvalue"].item() == 1
    assert (paired_comparisons(scores)[["t_pvalue", "tukey_pvalue"]] == 1).all(axis=None)


@pytest.mark.parametrize("spreads", [(1, 3, 3), (1, 0, 3), (0, 3, 10)])
def test_intervals_cover_a_crossed_design(rng, spreads):
    intervals = []
    for _ in range(1000):
        shapes = (9, 1), (1, 30), (9, 30)
        table = sum(rng.normal(0, sd, shape) for sd, shape in zip(spreads, shapes, strict=True))
        without = (table.sum(axis=1, keepdims=True) - table) / 29
        intervals.append(two_way_interval(table.mean(axis=1), [without]))
    estimate, low, high, _ = np.transpose(intervals)
    assert np.mean((low < 0) & (high > 0)) > 0.93
    assert np.mean(high - low) < 1.3 * 2 * 1.96 * estimate.std()


def test_an_interval_worked_by_hand():
    # The participants' variance is 1/3 on 2 degrees of freedom, and the items' 4/3 on 2.
    values = np.array([1.0, 2.0, 3.0])
    interval = two_way_interval(values, [values[:, None] + [-1, 0, 1]], confidence=0.9)
    error, t = np.sqrt(5 / 3), stats.t(df=50 / 17)
    half = error * t.ppf(0.95)
    assert interval == pytest.approx((2, 2 - half, 2 + half, 2 * t.sf(2 / error)))


def test_items_that_move_one_participant_alone_add_nothing():
    values = np.array([1.0, 2.0, 4.0])
    jackknife = values[:, None] + np.array([[-5, 0, 5], [0, 0, 0], [0, 0, 0]])
    test = stats.ttest_1samp(values, 0)
    expected = values.mean(), *test.confidence_interval(), test.pvalue
    assert two_way_interval(values, [jackknife]) == pytest.approx(expected)


def test_a_limit_touches_zero_at_the_confidence_of_the_pvalue(rng):
    values, jackknives = 1 + rng.random(6), [rng.random(8) + rng.random((6, 8))]
    pvalue = two_way_interval(values, jackknives).pvalue
    assert two_way_interval(values, jackknives, 1 - pvalue).low == pytest.approx(0, abs=1e-8)


def test_the_covariance_comes_from_participants_who_have_a_jackknife():
    values = np.array([1.0, 2.0, 3.0])
    jackknife = values[:, None] + [-1, 0, 1]
    complete = two_way_interval(values, [jackknife])
    jackknife[0, 1] = np.nan
    assert two_way_interval(values, [jackknife]) == pytest.approx(complete)
    jackknife[1, 1] = np.nan
    assert_allclose(two_way_interval(values, [jackknife]), [2, np.nan, np.nan, np.nan])


def test_unusable_intervals_are_refused():
    with pytest.raises(ValueError, match="2 participants or more"):
        two_way_interval([1], [])
    with pytest.raises(ValueError, match=r"confidence in \(0, 1\)"):
        two_way_interval([1, 2], [], confidence=95)
    with pytest.raises(ValueError, match=r"2 participants x groups, got \(5, 2\)"):
        two_way_interval([1, 2], [np.ones((5, 2))])
