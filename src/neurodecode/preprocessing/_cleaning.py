"""From a run's time series to one response for each event."""

from typing import Any

import numpy as np
import scipy.linalg

from neurodecode._core.checks import as_numbers
from neurodecode._engine.chunks import spans
from neurodecode._engine.typing import Array

BLOCK_VALUES = 2**18  # samples cleaned at once: small enough to stay in the processor's cache

# What rounding leaves of a voxel that the nuisance terms explain entirely, relative to its range.
_RESIDUE = 1e-11


def clean_run(
    signals: Any, *, detrend: bool = True, standardize: bool = True, confounds: Any = None
) -> Array:
    """Remove a linear trend and confounds from one run, then z-score each voxel.

    Trend and confounds are regressed out together, in float64 whatever the input's type.

    Parameters
    ----------
    signals : array-like of shape (n_volumes, n_voxels)
        One run. It is not changed.
    detrend : bool, default=True
        Remove each voxel's mean and linear trend.
    standardize : bool, default=True
        Centre each voxel and divide it by its sample standard deviation.
    confounds : array-like of shape (n_volumes, n_confounds), optional
        Nuisance signals, such as head motion.

    Returns
    -------
    ndarray of shape (n_volumes, n_voxels)
        A flat voxel becomes 0, and one that holds a NaN becomes NaN throughout.
    """
    signals = _check_signals(signals)
    basis = nuisance_basis(len(signals), detrend, standardize, confounds)
    cleaned = np.empty(signals.shape)
    for block in spans(signals.shape[1], BLOCK_VALUES // len(signals)):
        cleaned[:, block] = clean_block(signals[:, block], basis, standardize)[0]
    return cleaned


def average_windows(
    signals: Any, onsets: Any, t_r: float, *, delay: float = 4.0, window: Any = 4.0
) -> Array:
    """Average the volumes in ``[onset + delay, onset + delay + window)`` for each event.

    Parameters
    ----------
    signals : array-like of shape (n_volumes, n_voxels)
        One run, in which volume i lies at ``i * t_r`` seconds.
    onsets : array-like of shape (n_events,)
        In seconds, in any order.
    t_r : float
        The repetition time, in seconds.
    delay : float, default=4.0
        Seconds from the onset to the start of the window.
    window : float or array-like of shape (n_events,), default=4.0
        The length of the window in seconds. It must lie within the run and hold a volume.

    Returns
    -------
    ndarray of shape (n_events, n_voxels)
    """
    signals = _check_signals(signals)
    onsets = np.atleast_1d(as_numbers(onsets, "onsets")).astype(np.float64)
    if onsets.ndim != 1 or not onsets.size:
        raise ValueError(f"onsets must be a list of seconds, got shape {onsets.shape}.")
    names = [f"Event {position}" for position in range(len(onsets))]
    bounds = window_bounds(onsets + delay, window, check_t_r(t_r), len(signals), names)
    return np.stack([signals[first:stop].mean(axis=0, dtype=np.float64) for first, stop in bounds])


def _check_signals(signals: Any) -> Array:
    array = as_numbers(signals, "signals")
    if array.ndim != 2 or not array.size:
        raise ValueError(f"signals must be volumes x voxels, got shape {array.shape}.")
    return array


def check_t_r(t_r: float) -> float:
    """Return a repetition time, if it is a positive number of seconds."""
    if not 0 < t_r < 100:
        raise ValueError(f"t_r must be in seconds, above 0 and below 100; got {t_r!r}.")
    return float(t_r)


def window_bounds(
    starts: Array, window: Any, t_r: float, n_volumes: int, names: list[str]
) -> Array:
    """Return each window's first volume and the one after its last, as events x 2."""
    seconds = np.column_stack([starts, starts + as_numbers(window, "window")])
    # A volume on a window's edge stays there although headers hold t_r in single precision.
    bounds = np.ceil(seconds / t_r * (1 - 1e-7) - 1e-9)
    for name, (start, end), (first, stop) in zip(names, seconds, bounds, strict=True):
        needs = f"{name} needs the volumes from {start:g} to {end:g} s"
        if not (first >= 0 and stop <= n_volumes):
            raise ValueError(
                f"{needs}, but the run lasts from 0 to {n_volumes * t_r:g} s. Check that onsets "
                "and t_r are in seconds; then remove that event, or change delay or window."
            )
        if stop <= first:
            raise ValueError(f"{needs}, but none lies there. Make window at least {t_r:g} s.")
    return bounds.astype(np.intp)


def nuisance_basis(n_volumes: int, detrend: bool, standardize: bool, confounds: Any) -> Array:
    """Return orthonormal columns that span all that cleaning removes, the mean first."""
    if not (detrend or standardize or confounds is not None):
        return np.empty((n_volumes, 0))
    if n_volumes < 3:
        raise ValueError(f"Cleaning needs at least 3 volumes, but the run has {n_volumes}.")
    terms = np.arange(n_volumes, dtype=np.float64)[:, None][:, : int(detrend)]
    if confounds is not None:
        terms = np.column_stack([terms, _check_confounds(confounds, n_volumes)])
    terms = terms[:, np.ptp(terms, axis=0) > 0]
    terms = terms - terms.mean(axis=0)
    terms = scipy.linalg.orth(terms / np.linalg.norm(terms, axis=0), rcond=1e-10)
    if terms.shape[1] > n_volumes / 2:
        raise ValueError(
            f"{terms.shape[1]} nuisance terms would remove most of a run of {n_volumes} volumes. "
            "Choose a few confounds, such as the six of head motion (confound_columns= in "
            "nd.io.read_fmri)."
        )
    return np.column_stack([np.full(n_volumes, n_volumes**-0.5), terms])


def _check_confounds(confounds: Any, n_volumes: int) -> Array:
    values = as_numbers(confounds, "confounds").astype(np.float64)
    if values.ndim not in (1, 2) or len(values) != n_volumes:
        raise ValueError(
            f"The confounds have shape {values.shape}, but the run has {n_volumes} volumes. "
            "Give one row for each volume."
        )
    values = values.reshape(n_volumes, -1)
    # A derivative has no first value; like nilearn, repeat the second.
    values[0] = np.where(np.isnan(values[0]), values[1], values[0])
    if (bad := np.argwhere(~np.isfinite(values[1:]))).size:
        raise ValueError(
            f"Confound {bad[0, 1] + 1} has no value for volume {bad[0, 0] + 2}, counting from 1. "
            "Only the first row may have gaps: fill this one, or leave that confound out."
        )
    return values


def clean_block(signals: Array, basis: Array, standardize: bool) -> tuple[Array, Array]:
    """Return some voxels' cleaned time series, and which of them still vary."""
    values = signals.astype(np.float64)
    with np.errstate(invalid="ignore"):
        spread = np.ptp(values, axis=0)
        if not basis.size:
            return values, spread > 0
        values -= values[0].copy()  # exact for a large offset, so a flat voxel becomes exactly 0
        values -= basis @ (basis.T @ values)
        deviation = np.sqrt(np.einsum("tv,tv->v", values, values) / (len(values) - 1))
        varies = deviation > _RESIDUE * spread
        values *= varies / np.where(varies & standardize, deviation, 1.0)
    return values, varies
