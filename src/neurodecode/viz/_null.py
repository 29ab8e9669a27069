"""The null distribution of a permutation test."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurodecode._engine.typing import Array
from neurodecode._maps.score_map import ScoreMap
from neurodecode.decoding._result import TrialDecoding
from neurodecode.rsa._compare import Comparison
from neurodecode.rsa._decode_pairs import PairDecoding
from neurodecode.stats._permutations import permutation_pvalue
from neurodecode.viz._style import BLACK, SKY, check_result, legend, open_frame, panel

_MOST_BINS = 40


def plot_null(
    result: PairDecoding | TrialDecoding | Comparison | ScoreMap, *, ax: Axes | None = None
) -> Figure:
    """Draw the observed score against the histogram of its permutations.

    Parameters
    ----------
    result : PairDecoding, TrialDecoding, Comparison or ScoreMap
        A result with permutations. Of a study, pass ``study.cell(participant, model)``. A map's
        score is its maximum.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    kinds = PairDecoding, TrialDecoding, Comparison, ScoreMap
    check_result(result, kinds, "decode_pairs, study.cell, decode_trials, compare or a searchlight")
    if (null := result.null_distribution) is None:
        raise ValueError("This result has no null distribution. Run it with n_permutations=1000.")
    if isinstance(result, PairDecoding):
        observed, name = result.accuracy, "Pairwise accuracy"
    elif isinstance(result, TrialDecoding):
        observed, name = result.balanced_accuracy, "Balanced accuracy"
    elif isinstance(result, Comparison):
        observed, name = result.statistic, f"Agreement with the model ({result.method})"
    else:
        observed, name = float(np.nanmax(result.scores)), f"Largest score ({result.statistic})"
    figure, ax = panel(ax, (7, 3.2))
    bars = ax.stairs(*np.histogram(null, _bins(null)), fill=True, color=SKY)
    line = ax.axvline(observed, color=BLACK, linewidth=2)
    found = f"Observed: {observed:.3f}\np = {permutation_pvalue(observed, null):.2g}"
    legend(ax, [(line, found), (bars, f"{len(null):,} permutations")])
    ax.set(xlabel=name, ylabel="Permutations")
    open_frame(ax)
    return figure


def _bins(null: Array) -> Array:
    """Return bins that each hold as many possible scores: others would comb a null of counts."""
    levels = np.unique(null.round(12))
    step = np.diff(levels).min() if len(levels) > 1 else 0.01
    span = np.ptp(levels) + step
    width = step * np.ceil(span / step / _MOST_BINS)
    return levels[0] - step / 2 + width * np.arange(np.ceil(span / width) + 1)
