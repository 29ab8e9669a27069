import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode.preprocessing import Neighbourhoods, ScoreMap
from neurodecode.viz import plot_map


def images(figure):
    return [image for ax in figure.axes for image in ax.images]


def test_slices_meet_in_the_effect_and_centre_on_chance(fmri, planted):
    where = np.zeros(600, dtype=bool)
    where[fmri.informative] = True
    result = planted(fmri.participants["P1"], where)
    figure, ax = plt.subplots()
    assert plot_map(result, pvalues=1.0 - where, ax=ax) is figure
    assert len(images(figure)) == 3
    for image in images(figure):
        assert np.mean(image.get_clim()) == pytest.approx(0.25)
        assert image.get_array().max() > 0.5
        assert image.axes.collections  # the outline
    assert plt.get_fignums() == [figure.number]


def test_a_score_of_zero_is_drawn_and_a_missing_one_is_not(fmri):
    def n_drawn(scores):
        result = ScoreMap.from_scores(scores, like=fmri.participants["P1"], chance=0.0)
        figure = plot_map(result, display_mode="z", cut_coords=[0])
        return images(figure)[0].get_array().count()

    assert n_drawn(np.zeros(600)) == n_drawn(np.ones(600))
    assert 0 < n_drawn(np.tile([1, np.nan], 300)) < n_drawn(np.ones(600))


def test_a_surface_has_a_second_row_for_what_is_significant(patches, planted):
    where = np.arange(120) < 30
    figure = plot_map(planted(patches, where), pvalues=1.0 - where)
    figure.draw_without_rendering()
    assert len(figure.axes[0].child_axes) == 8
    assert plt.get_fignums() == [figure.number]
    assert len(plot_map(planted(patches, where), view="dorsal").axes[0].child_axes) == 2


def test_regions_show_each_participant_and_the_mean(fmri, halves):
    regions = Neighbourhoods.regions(halves, fmri.participants["P1"].mask)
    scores = np.array([[0.6, 0.5], [0.7, np.nan], [0.8, 0.6]])
    result = ScoreMap.from_scores(scores, like=regions, chance=0.5)
    figure = plot_map(result, pvalues=[0.5, 0.01])
    figure.draw_without_rendering()
    ax = figure.axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == list(halves)
    assert_array_equal(ax.lines[0].get_xdata(), scores.ravel())
    assert_array_equal(ax.lines[0].get_ydata().round(), [0, 1] * 3)
    ends = np.array(ax.containers[0][2][0].get_segments())[..., 0]
    assert_allclose(ends[1], [0.5, 0.6])
    assert_array_equal(ax.lines[-1].get_ydata(), [1])


def test_a_head_centres_on_chance_and_marks_its_sensors(meg, planted):
    where = np.arange(24) < 3
    figure = plot_map(planted(meg.trials, where), pvalues=1.0 - where)
    (image,) = images(figure)
    assert np.mean(image.get_clim()) == pytest.approx(0.25)
    (marks,) = [line for line in figure.axes[0].lines if line.get_marker() == "o"]
    assert len(marks.get_xdata()) == 3
    assert figure.axes[-1].get_ylim()[0] == 0  # no negative accuracies on the colour bar


def test_heads_along_time_include_the_peak(meg, planted):
    where = np.zeros((24, 20))
    where[2, 7] = 1
    scores = planted(meg.trials, where).participant_scores.copy()
    scores[:, 0, 10:] = np.nan
    result = ScoreMap.from_scores(scores, like=meg.trials, chance=0.25)
    assert "14 ms" in [ax.get_title() for ax in plot_map(result).axes]
    figure, axes = plt.subplots(1, 2)
    assert plot_map(result, times=[0.0041, 0.03], ax=axes) is figure
    assert [ax.get_title() for ax in axes] == ["4 ms", "30 ms"]
    assert axes[1].images[0].get_array().min() > 0.2  # the missing sensor is no hole
    with pytest.raises(ValueError, match=r"from 0 to 0\.038"):
        plot_map(result, times=300)


def test_other_values_have_their_own_scales(meg, planted):
    result = planted(meg.trials, np.arange(24) < 3)
    assert images(plot_map(result, "prevalence"))[0].get_clim() == (0, 1)
    assert images(plot_map(result, "n_participants"))[0].get_clim() == (0, 8)


def test_sensors_without_positions_are_still_drawn(meg, planted):
    bare = nd.Trials(meg.trials.data, meg.trials.labels)
    assert len(plot_map(planted(bare, np.zeros(24))).axes[0].lines[0].get_xdata()) == 8 * 24
    assert images(plot_map(planted(bare, np.zeros((24, 20)))))[0].get_array().shape == (24, 20)


def test_a_time_course_is_a_curve(course):
    assert_array_equal(plot_map(course).axes[0].lines[0].get_ydata(), course.scores)
    with pytest.raises(ValueError, match="to_frame"):
        plot_map(course, "prevalence")
    with pytest.raises(ValueError, match="times= chooses heads"):
        plot_map(course, times=0.01)
    with pytest.raises(TypeError, match="not ndarray"):
        plot_map(course.scores)
