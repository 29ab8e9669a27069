import dataclasses

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode.naive_bayes import decode_over_time, decode_trials
from neurodecode.viz import (
    plot_accuracy_by_average,
    plot_confusion,
    plot_contribution_topographies,
    plot_contributions,
    plot_stability,
    plot_time_course,
)


def test_confusion_shows_counts_on_shares(decoding):
    figure, ax = plt.subplots()
    assert plot_confusion(decoding, ax=ax) is figure
    counts = decoding.confusion.to_numpy()
    assert_allclose(ax.images[0].get_array(), counts / counts.sum(axis=1, keepdims=True))
    assert len(ax.texts) == 25
    assert all(int(text.get_text()) == counts[text.get_position()[::-1]] for text in ax.texts)


def test_accuracies_are_sorted_by_average(meg):
    four, one = (decode_trials(meg.trials, average=k) for k in (4, 1))
    plain, _, baseline = plot_accuracy_by_average([four, one]).axes[0].lines
    assert_allclose(plain.get_xydata(), [[1, one.accuracy], [4, four.accuracy]])
    assert_allclose(baseline.get_ydata(), 1 / 3)
    for results in [], [one, one]:
        with pytest.raises(ValueError, match="one result for each value"):
            plot_accuracy_by_average(results)


def test_contributions_are_centred_on_each_class_chance(decoding):
    figure = plot_contributions(decoding)
    for k, ax in enumerate(figure.axes[:5]):
        image = ax.images[0]
        assert_allclose(image.get_array(), decoding.contributions[k] - decoding.chance.iloc[k])
        assert sum(image.get_clim()) == 0
        assert_allclose(image.get_extent(), [-1, 39, -0.5, 23.5])
    figure, ax = plt.subplots()
    assert plot_contributions(decoding, ["verb"], ax=ax) is figure
    assert ax.get_title().startswith("verb")


def test_topographies_choose_the_planted_times(meg, decoding):
    figure = plot_contribution_topographies(decoding)
    for ax, source in zip(figure.axes, meg.sources, strict=False):
        first, _, last, _ = ax.get_title().split("\n")[1].split()
        course = source.max(axis=0)
        assert course[int(first) // 2 : int(last) // 2 + 1].max() > course.max() / 2


def test_each_sensor_type_has_a_head_and_gradiometers_keep_their_sign(meg, decoding):
    info = mne.create_info(25, 500, ["mag", "grad", "grad"] * 8 + ["eeg"])
    for k, channel in enumerate(info["chs"][:24]):
        channel["loc"][:] = meg.trials.info["chs"][k - k % 3]["loc"]
    values = np.array([0.3, -0.1, -0.2] * 8 + [0.5])[None, :, None] * np.ones((5, 1, 20))
    values[:, 0] = np.nan
    maps = values + decoding.chance.to_numpy()[:, None, None]
    result = dataclasses.replace(decoding, info=info, contributions=maps)
    mag, grad, _ = plot_contribution_topographies(result, ["verb"], window=(0.01, 0.02)).axes
    assert (mag.get_title(), grad.get_title()) == (
        "verb\nmag, 10 to 20 ms",
        "verb\ngrad, 10 to 20 ms",
    )
    assert np.ma.median(mag.images[0].get_array()) == pytest.approx(0.3, abs=0.01)
    assert np.ma.median(grad.images[0].get_array()) == pytest.approx(-0.15, abs=0.01)
    assert info.get_channel_types()[1] == "grad"


def test_text_stays_text(meg, odd_names):
    labels = np.array(odd_names)[np.unique(meg.trials.labels, return_inverse=True)[1]]
    result = decode_trials(meg.trials, label=labels, contributions=True)
    for plot in plot_contributions, plot_contribution_topographies:
        figure = plot(result)
        figure.draw_without_rendering()
        assert {ax.get_title().split("\n")[0] for ax in figure.axes[:5]} == set(odd_names)
    figure = plot_confusion(result)
    figure.draw_without_rendering()
    assert {text.get_text() for text in figure.axes[0].get_xticklabels()} == set(odd_names)


def test_errors_name_the_remedy(meg, fmri, decoding):
    with pytest.raises(ValueError, match="contributions=True"):
        plot_contributions(decode_trials(meg.trials))
    with pytest.raises(ValueError, match="from_scores"):
        plot_contributions(decode_trials(fmri.participants["P1"], contributions=True))
    with pytest.raises(ValueError, match="must be among 'determiner'"):
        plot_contributions(decoding, ["noun"])
    with pytest.raises(ValueError, match="set_montage"):
        plot_contribution_topographies(dataclasses.replace(decoding, info=None))
    with pytest.raises(ValueError, match=r"run from 0 to 0\.038"):
        plot_contribution_topographies(decoding, window=(300, 500))
    with pytest.raises(ValueError, match="mask=mask"):
        plot_stability(meg.trials)
    with pytest.raises(ValueError, match="plot_map"):
        plot_time_course(nd.naive_bayes.searchlight(fmri.participants["P1"]))
    assert not plt.get_fignums()


def test_the_time_course_marks_significant_times(meg):
    result = decode_over_time(meg.trials, cv=2, n_permutations=19, random_state=0)
    curve, chance, marks = plot_time_course(result).axes[0].lines
    assert_allclose(curve.get_xydata().T, [1000 * result.times, result.scores])
    assert chance.get_ydata()[0] == pytest.approx(0.2)
    assert len(marks.get_xdata())
    assert_allclose(marks.get_xdata(), 1000 * result.times[result.pvalues <= 0.05])


def test_a_group_without_times_has_a_band_over_samples(meg):
    halves = [nd.Trials(half.data, half.labels) for half in (meg.trials[:192], meg.trials[192:])]
    result = decode_over_time(halves, cv=2)
    ax = plot_time_course(result).axes[0]
    assert ax.get_xlabel() == "Time (samples)"
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(result.participant_scores.max())


def test_generalisation_outlines_significant_cells(meg):
    result = decode_over_time(meg.trials, generalize=True, cv=2, n_permutations=19, random_state=0)
    ax = plot_time_course(result).axes[0]
    assert_array_equal(ax.images[0].get_array(), result.scores)
    assert np.mean(ax.images[0].get_clim()) == pytest.approx(result.chance)
    # A cell is inside the outline if an odd number of upright segments lie to its left.
    upright = np.array([s for s in ax.collections[0].get_segments() if s[0, 0] == s[1, 0]])
    x, y = upright.mean(axis=1).T
    ms = 1000 * result.times
    crossings = np.isclose(y, ms[:, None, None]) & (x < ms[:, None])
    assert_array_equal(crossings.sum(axis=-1) % 2, result.pvalues <= 0.05)


def test_stability_is_cut_where_it_is_high(fmri):
    trials = fmri.participants["P1"]
    figure, ax = plt.subplots()
    assert plot_stability(trials, ax=ax) is figure
    images = [image for each in figure.axes for image in each.images]
    stability = nd.preprocessing.stability(trials)
    assert len(images) == 3
    for image in images:
        assert_allclose(image.get_clim(), (stability.min(), stability.max()))
        assert image.get_array().max() > np.median(stability[fmri.informative])
    assert plt.get_fignums() == [figure.number]
