import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode.viz import plot_null, plot_similarity, plot_study, plot_word_accuracy


def marks(ax):
    return {line.get_label(): line for line in ax.lines}


def names(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def test_each_panel_shows_its_subset(study):
    figure, summary = plot_study(study), study.summary()
    for ax, (subset, cells) in zip(
        figure.axes, study.to_frame().groupby("subset", sort=False), strict=True
    ):
        assert ax.get_title().startswith(subset)
        drawn, people = marks(ax), cells.query("participant != 'group'")
        for label, rows in [
            ("Participant, p ≤ 0.05", people.query("pvalue <= 0.05")),
            ("Participant, p > 0.05", people.query("pvalue > 0.05")),
            ("Group", cells.query("participant == 'group'")),
        ]:
            assert_array_equal(drawn[label].get_xdata(), rows["accuracy"])
            assert [study.models[round(y)] for y in drawn[label].get_ydata()] == list(rows["model"])
        assert_array_equal(drawn["p = 0.05"].get_xdata(), cells["threshold"])
        own = summary[summary["subset"] == subset]
        ends = np.array(ax.containers[0][2][0].get_segments())[..., 0]
        assert_allclose(ends.T, [own["mean"] - own["se"], own["mean"] + own["se"]])
    assert names(figure.axes[0].yaxis) == study.models


def test_subsets_stack_in_one_axes_or_fill_several(study):
    figure, ax = plt.subplots()
    assert plot_study(study, ["TXen"], ax=ax) is figure
    assert names(ax.yaxis) == ["TXen"] * 3
    assert [text.get_text().split()[0] for text in ax.texts] == list(study.subsets)
    figure, axes = plt.subplots(3, 1)
    assert plot_study(study, ax=axes) is figure
    with pytest.raises(ValueError, match="needs 3 Axes, but ax has 2"):
        plot_study(study, ax=axes[:2])
    with pytest.raises(TypeError, match="must be matplotlib Axes"):
        plot_study(study, ax=figure)
    with pytest.raises(TypeError, match="decode_study, not DataFrame"):
        plot_study(study.to_frame())


def test_one_participant_has_no_mean_and_no_group(fmri):
    study = nd.rsa.decode_study({"P1": fmri.participants["P1"]}, {"Img": fmri.models["Img"]})
    (legend,) = plot_study(study).legends
    assert [text.get_text() for text in legend.get_texts()] == ["Participant", "Chance"]


def test_text_stays_text(odd_study, odd_names):
    cell = odd_study.cell("group", odd_study.models[0])
    matrix = nd.Similarity(np.eye(5), odd_names)
    figures = [
        plot_study(odd_study),
        plot_word_accuracy(cell),
        plot_similarity(matrix, dict(zip(odd_names, odd_names, strict=True)), title=odd_names[1]),
    ]
    for figure in figures:
        figure.canvas.draw()
    assert names(figures[0].axes[0].yaxis) == odd_study.models
    assert set(odd_names) < set(names(figures[1].axes[0].yaxis))
    assert set(names(figures[2].axes[0].xaxis)) == set(odd_names)


def test_similarities_are_ordered_by_category(rng):
    frame = pd.DataFrame(rng.normal(size=(5, 9)), index=list("abcde"))
    ax = plot_similarity(frame, dict(zip("edcba", "yxyxy", strict=True))).axes[0]
    assert names(ax.yaxis) == list("bdace")
    assert (names(ax.xaxis), list(ax.get_xticks())) == (["x", "y"], [0.5, 3])
    expected = np.where(np.eye(5), np.nan, np.corrcoef(frame.loc[list("bdace")]))
    assert_allclose(ax.images[0].get_array().filled(np.nan), expected)
    with pytest.raises(ValueError, match="no entry for"):
        plot_similarity(frame, {"a": "x"})


def test_180_long_words_keep_their_accuracies_and_never_overlap(rng):
    words = [f"{k:03} " + "long " * 20 for k in range(180)]
    brain, model = (pd.DataFrame(x, index=words) for x in rng.normal(size=(2, 180, 6)))
    result = nd.rsa.decode_pairs(brain, model)
    figure, accuracy = plot_word_accuracy(result), result.to_frame()["accuracy"]
    rows = [int(name[:3]) for ax in figure.axes for name in names(ax.yaxis)]
    assert sorted(rows) == list(range(180))
    drawn = np.concatenate([ax.lines[0].get_xdata() for ax in figure.axes])
    assert_array_equal(drawn, accuracy[rows])
    assert (np.diff(drawn) <= 0).all()
    for each in figure, plot_word_accuracy(result, ax=plt.subplots()[1]), plot_similarity(brain):
        each.draw_without_rendering()
        middles = [t.get_window_extent().y0 for t in each.axes[0].get_yticklabels()]
        assert np.abs(np.diff(middles)).min() * 72 / each.dpi > 7


def test_categories_differ_without_colour(fmri):
    result = nd.rsa.decode_pairs(
        fmri.participants["P1"], fmri.models["TXen"], categories=fmri.categories
    )
    lines = plot_word_accuracy(result).axes[0].lines[:7]
    assert len({line.get_marker() for line in lines}) == 7
    assert sum(len(line.get_xdata()) for line in lines) == 16


def test_the_null_holds_every_permutation(study, decoding, fmri, meg):
    options = {"n_permutations": 19, "random_state": 0}
    cell = study.cell("P1", "Img")
    comparison = nd.rsa.compare(fmri.participants["P1"], fmri.models["Img"], **options)
    course = nd.naive_bayes.decode_over_time(meg.trials, cv=2, **options)
    for result, observed in [
        (cell, cell.accuracy),
        (decoding, decoding.balanced_accuracy),
        (comparison, comparison.statistic),
        (course, course.scores.max()),
    ]:
        ax = plot_null(result).axes[0]
        assert ax.patches[0].get_data().values.sum() == len(result.null_distribution)
        assert ax.lines[0].get_xdata()[0] == observed


def test_a_null_needs_permutations(odd_study):
    with pytest.raises(ValueError, match="n_permutations="):
        plot_null(odd_study.cell("group", "_a"))
    with pytest.raises(TypeError, match=r"study\.cell"):
        plot_null(odd_study)
    assert not plt.get_fignums()


def test_a_region_shows_those_who_have_it(ragged_study):
    with pytest.raises(ValueError, match="region="):
        plot_study(ragged_study)
    figure = plot_study(ragged_study, region="<b>right")
    figure.draw_without_rendering()
    ax, cells = figure.axes[0], ragged_study.to_frame()
    assert ax.get_title() == "<b>right\nall (16 words)\n1 of 3 participants"
    drawn = np.concatenate([x.get_xdata() for k, x in marks(ax).items() if "Participant" in k])
    own = cells.query("participant == 'P1' and region == '<b>right'")
    assert_array_equal(np.sort(drawn[~np.isnan(drawn)]), np.sort(own["accuracy"]))
