import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurodecode.connectivity import correlation, lag_curves
from neurodecode.viz import plot_connectivity, plot_lag_curves

NAMES = ["$x$", r"$\nonsense{$", "_a", "<b>"]


def legend_of(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_the_matrix_is_drawn_on_the_scale_of_its_pairs(rng):
    matrix = correlation(rng.normal(size=(6, 30)))
    matrix[2] = matrix[:, 2] = np.nan
    figure, ax = plt.subplots()
    assert plot_connectivity(matrix, ax=ax) is figure
    assert_array_equal(ax.images[0].get_array().filled(np.nan), matrix)
    assert ax.images[0].get_clim() == (np.nanmin(matrix), np.nanmax(matrix - np.eye(6)))


def test_many_names_are_thinned():
    ax = plot_connectivity(np.eye(306), [f"s{k}" for k in range(306)]).axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == [
        f"s{k:d}" for k in ax.get_yticks()
    ]
    assert len(ax.get_yticks()) <= 40


def test_curves_above_the_threshold_are_drawn_highest_first():
    curves = [[0, 0.6, 0.1], [0.2, 0, 0], [0, 0, 0.9], [np.nan] * 3]
    figure = plot_lag_curves(curves, [-1, 0, 1], threshold=0.5, sfreq=500)
    assert legend_of(figure) == ["2: 0.90 at 2 ms", "0: 0.60 at 0 ms", "Threshold: 0.5"]
    assert_allclose(figure.axes[0].lines[2].get_xydata(), [[-2, 0], [0, 0], [2, 0.9]])


def test_named_curves_differ_without_colour(rng):
    figure = plt.figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    assert plot_lag_curves(*lag_curves(rng.normal(size=(10, 30)), 0), ax=ax) is figure
    assert legend_of(figure)[6:] == ["4 more"]
    assert len({str(line._unscaled_dash_pattern) for line in ax.lines[2:8]}) == 6


def test_text_stays_text(rng):
    trial = rng.normal(size=(4, 30))
    plot_connectivity(correlation(trial), NAMES, label=NAMES[1], title=NAMES[1]).canvas.draw()
    figure = plot_lag_curves(*lag_curves(trial, 0), NAMES, title=NAMES[1])
    figure.canvas.draw()
    assert {text.partition(":")[0] for text in legend_of(figure)} == set(NAMES)


def test_bad_shapes():
    with pytest.raises(ValueError, match="Choose a trial"):
        plot_connectivity(np.zeros((2, 3, 3)))
    with pytest.raises(ValueError, match="names has 4 entries"):
        plot_connectivity(np.eye(3), NAMES)
    with pytest.raises(ValueError, match="curves x lags"):
        plot_lag_curves(np.zeros((2, 5)), np.arange(4))
