"""Plots of results. Each takes ``ax`` and returns the figure."""

from neurodecode.viz._connectivity import plot_connectivity, plot_lag_curves

__all__ = [
    "plot_connectivity",
    "plot_lag_curves",
]
