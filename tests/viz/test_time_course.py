import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import neurodecode as nd
from neurodecode.preprocessing import ScoreMap
from neurodecode.viz import plot_null, plot_time_course

LATE = np.arange(20) >= 12


def explained(ax):
    return [" ".join(text.get_text().split()) for text in ax.get_legend().get_texts()]


def rows(ax):
    return [line for line in ax.lines if "p ≤" in line.get_label()]


def test_each_test_is_named_by_its_question(course):
    given = np.where(LATE, 0.01, 0.5)
    ax = plot_time_course(course, pvalues=given, question="cluster_pvalues").axes[0]
    assert explained(ax)[2:] == [
        "p ≤ 0.05: an effect in at least one participant",
        "p ≤ 0.05: a mean effect in the population",
    ]
    own, other = rows(ax)
    assert_allclose(own.get_xdata(), 1000 * course.times[course.pvalues <= 0.05])
    assert_allclose(other.get_xdata(), 1000 * course.times[LATE])
    assert "at least one participant" in explained(plot_null(course).axes[0])[0]


def test_given_pvalues_claim_only_what_the_caller_says(course):
    ax = plot_time_course(course, pvalues=np.ones(20)).axes[0]
    assert explained(ax)[-1] == "p ≤ 0.05: by the given test (nowhere)"
    ax = plot_time_course(course, pvalues=np.zeros(20), question="$FDR{$").axes[0]
    ax.figure.draw_without_rendering()
    assert explained(ax)[-1] == "p ≤ 0.05: $FDR{$"


def test_the_cluster_test_runs_by_name(course, planted):
    result = planted(course, LATE)
    (row,) = rows(plot_time_course(result, pvalues="cluster_pvalues").axes[0])
    assert_allclose(row.get_xdata(), 1000 * course.times[LATE])


def test_the_band_uses_those_who_have_each_time(course, rng):
    scores = rng.uniform(size=(6, 20))
    scores[:3, 5] = np.nan
    ax = plot_time_course(ScoreMap.from_scores(scores, like=course, chance=0.5)).axes[0]
    x, y = ax.collections[0].get_paths()[0].vertices.T
    for k, present in (5, scores[3:, 5]), (6, scores[:, 6]):
        ends = np.unique(y[np.isclose(x, 1000 * course.times[k])])
        assert_allclose(ends, present.mean() + stats.sem(present) * np.array([-1, 1]))
    assert explained(ax)[0] == "Mean of 3 to 6 ± SE"


@pytest.mark.parametrize("as_dict", [True, False])
def test_overlaid_curves_stay_apart(course, odd_names, as_dict):
    figure, ax = plt.subplots()
    if as_dict:
        assert plot_time_course(dict.fromkeys(odd_names, course), ax=ax) is figure
    else:
        for name in odd_names:
            plot_time_course(course, label=name, ax=ax)
    figure.draw_without_rendering()
    assert explained(ax)[:6] == [*(f"{name} Mean of 3 ± SE" for name in odd_names), "Chance"]
    curves = [line for line in ax.lines if "Mean" in line.get_label()]
    assert len({line.get_color() for line in curves}) == 5
    assert [row.get_color() for row in rows(ax)] == [line.get_color() for line in curves]
    heights = [row.get_transform().transform(row.get_xydata())[0, 1] for row in rows(ax)]
    lowest = ax.transData.transform([0, min(course.scores.min(), course.chance)])[1]
    assert -np.diff([lowest, *heights]).max() * 72 / figure.dpi > rows(ax)[0].get_markersize()


def test_overlaid_scores_keep_their_chance_and_their_pvalues(course, planted):
    maps = {"a": course, "b": planted(course, LATE)}
    ax = plot_time_course(maps, pvalues={"b": 1.0 - LATE}, question="mine").axes[0]
    assert explained(ax)[2:4] == ["Chance", "Chance for b"]
    assert explained(ax)[-1] == "b, p ≤ 0.05: mine"
    assert ax.get_ylabel() == "Balanced accuracy\n$a{$ <b>"


def test_sensors_by_times_are_a_matrix(meg, planted):
    result = planted(meg.trials, np.tile(LATE, (24, 1)))
    ax = plot_time_course(result).axes[0]
    assert_array_equal(ax.images[0].get_array(), result.scores)
    assert ax.get_yticklabels()[0].get_text() == meg.trials.info["ch_names"][0]


def test_errors_name_the_remedy(course, meg, planted):
    matrix = planted(meg.trials, np.eye(20))
    samples = planted(nd.Trials(meg.trials.data, meg.trials.labels), LATE, "time")
    two = {"a": course, "b": course}
    for result, options, message in [
        ({}, {}, "at least one map"),
        (two, {"label": "x"}, "keys replace label"),
        ({"a": course, "b": matrix}, {}, "one at a time"),
        ({"a": course, "b": samples}, {}, "times="),
        (two, {"pvalues": np.ones(20)}, "as a dict"),
        (two, {"pvalues": {"c": np.ones(20)}}, "pvalues has 'c'"),
        (course, {"pvalues": np.ones(3)}, r"shape \(3,\)"),
        (course, {"pvalues": LATE}, "not a mask"),
        (course, {"pvalues": "fdr"}, "'cluster_pvalues'"),
        (course, {"question": "mine"}, "pass those too"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot_time_course(result, **options)
    assert not plt.get_fignums()
