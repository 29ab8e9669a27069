"""Plots of scores over the brain and over time."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy import ndimage, stats

from neurodecode._core.trials import Trials
from neurodecode._engine.typing import Array
from neurodecode._maps.score_map import ScoreMap
from neurodecode._maps.space import Space
from neurodecode.preprocessing._stability import stability
from neurodecode.stats._permutations import ALPHA
from neurodecode.viz._style import (
    BLACK,
    BLUE,
    CHANCE,
    SCALE,
    centred,
    check_result,
    edges,
    hatch,
    legend,
    open_frame,
    panel,
    plotted_times,
)

_SIGNIFICANT = f"Family-wise p ≤ {ALPHA}"


def plot_stability(
    data: Any, *, n_jobs: int | None = None, ax: Axes | None = None, **options: Any
) -> Figure:
    """Map each voxel's `neurodecode.preprocessing.stability` through nilearn.

    By default three slices meet in the most stable region, and a mask of one slice shows that one.

    Parameters
    ----------
    data : Trials or NIfTI image
        Trials with a ``mask`` and repeated words, or the image from ``study.stability``.
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.
    **options
        For `nilearn.plotting.plot_img`, such as ``bg_img``, ``cut_coords`` or ``display_mode``.

    Returns
    -------
    matplotlib.figure.Figure
    """
    import nibabel

    # On its first import, nilearn selects matplotlib's backend anew.
    backend = matplotlib.get_backend()
    with matplotlib.rc_context():
        from nilearn.plotting import plot_img
    matplotlib.rcParams["backend"] = backend

    if isinstance(data, Trials):
        if data.mask is None:
            raise ValueError("A map needs the voxels' places: nd.Trials(data, labels, mask=mask).")
        data = Space.of_mask(data.mask).to_nifti(np.nan_to_num(stability(data, n_jobs=n_jobs)), 0.0)
    if not isinstance(data, nibabel.Nifti1Image):
        raise TypeError(f"Pass one participant's Trials or image, not {type(data).__name__}.")
    volume, affine = data.get_fdata(), data.affine
    inside = volume != 0
    voxels = np.argwhere(inside)
    peak = affine @ [*voxels[ndimage.gaussian_filter(volume, 1.5)[inside].argmax()], 1]
    view: dict[str, Any] = {"display_mode": "ortho", "cut_coords": peak[:3], "draw_cross": False}
    if (flat := np.flatnonzero(np.ptp(voxels, axis=0) == 0)).size:
        normal = np.abs(affine[:3, flat[0]]).argmax()
        view = {"display_mode": "xyz"[normal], "cut_coords": [peak[normal]]}
    if "display_mode" in options:
        view = {}
    scale = {"cmap": SCALE, "vmin": volume.min(), "vmax": volume.max(), "threshold": 1e-12}
    bar = {"colorbar": False, "black_bg": False}
    figure, ax = panel(ax, (6, 3.6) if flat.size else (9, 3.2))
    settings: dict[str, Any] = view | scale | bar | options
    colours = ScalarMappable(Normalize(settings["vmin"], settings["vmax"]), settings["cmap"])
    ax.figure.colorbar(colours, ax=ax, shrink=0.8, label="Stability (mean r between runs)")
    ax.set_axis_off()
    figure.draw_without_rendering()  # settle the layout: nilearn reads the axes' place only once
    plot_img(data, axes=ax, **settings)
    return figure


def plot_time_course(result: ScoreMap, *, ax: Axes | None = None) -> Figure:
    """Draw scores over time against chance, or their matrix of training time x test time.

    A group's mean has a band of one standard error. With permutations, the times with a
    family-wise p <= 0.05 are marked below the curve, or outlined in the matrix.

    Parameters
    ----------
    result : ScoreMap
        The result of `neurodecode.naive_bayes.decode_over_time` or
        `neurodecode.rsa.decode_over_time`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    check_result(result, ScoreMap, "decode_over_time")
    if list(result.axes) not in (["time"], ["train_time", "test_time"]):
        raise ValueError(
            f"This map lies over {' x '.join(result.axes)}, not over time alone. Plot its "
            "to_nifti() or to_surface() with nilearn, or its to_evoked() with MNE."
        )
    times, unit = plotted_times(result.times, len(result.scores))
    significant = None if (pvalues := result.pvalues) is None else pvalues <= ALPHA
    is_curve = result.scores.ndim == 1
    figure, ax = panel(ax, (8.5, 3.6) if is_curve else (6, 5.2))
    (_draw_curve if is_curve else _draw_generalisation)(ax, result, times, unit, significant)
    return figure


def _score_name(result: ScoreMap) -> str:
    return result.statistic.replace("_", " ").capitalize()


def _test_name(significant: Array) -> str:
    return _SIGNIFICANT if significant.any() else f"{_SIGNIFICANT}: none"


def _draw_curve(
    ax: Axes, result: ScoreMap, times: Array, unit: str, significant: Array | None
) -> None:
    scores, n = result.scores, len(result.participant_scores)
    (curve,) = ax.plot(times, scores, color=BLUE, marker="o" if len(times) < 10 else "")
    entries: list[tuple[Any, str]] = [(curve, "Observed")]
    if n > 1:
        error = stats.sem(result.participant_scores)
        band = ax.fill_between(times, scores - error, scores + error, color=BLUE, alpha=0.25, lw=0)
        entries = [((band, curve), f"Mean of {n} ± SE")]
    entries.append((ax.axhline(result.chance, **CHANCE), "Chance"))
    if times[0] < 0 < times[-1]:
        ax.axvline(0, color="0.8", linewidth=0.8, zorder=0)
    if significant is not None:
        ax.margins(y=0.12)
        marked, place = times[significant], ax.get_xaxis_transform()
        (marks,) = ax.plot(marked, np.full(len(marked), 0.03), "s", c=BLACK, ms=4, transform=place)
        entries.append((marks, _test_name(significant)))
    legend(ax, entries)
    ax.set(xlabel=f"Time ({unit})", ylabel=_score_name(result), xlim=edges(times)[[0, -1]])
    open_frame(ax)


def _draw_generalisation(
    ax: Axes, result: ScoreMap, times: Array, unit: str, significant: Array | None
) -> None:
    borders, (low, high) = edges(times), centred(result.scores, result.chance)
    hatch(ax)
    image = ax.pcolorfast(borders, borders, result.scores, cmap=SCALE, vmin=low, vmax=high)
    label = f"{_score_name(result)} (chance {result.chance:.2g})"
    ax.figure.colorbar(image, ax=ax, label=label)
    ax.plot(borders[[0, -1]], borders[[0, -1]], color="white", linewidth=0.6, linestyle="dashed")
    if significant is not None:
        outline = LineCollection(_outline(significant, borders), colors=BLACK, linewidths=1)
        ax.add_collection(outline)
        entries = [(outline, _test_name(significant))]
        legend(ax, entries, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    ax.set(xlabel=f"Test time ({unit})", ylabel=f"Training time ({unit})", aspect="equal")


def _outline(cells: Array, borders: Array) -> list[Array]:
    """Return the segments that part the marked cells of a square matrix from the others."""
    across = np.argwhere(np.diff(cells, axis=0, prepend=False, append=False))
    upright = np.argwhere(np.diff(cells, axis=1, prepend=False, append=False))
    return [
        *(borders[np.array([[j, i], [j + 1, i]])] for i, j in across),
        *(borders[np.array([[j, i], [j, i + 1]])] for i, j in upright),
    ]
