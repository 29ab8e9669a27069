"""Connectivity between sensors, and transformers that turn it into features."""

from neurodecode.connectivity._averager import SensorAverager
from neurodecode.connectivity._features import ConnectivityFeatures
from neurodecode.connectivity._functions import (
    coherence,
    correlation,
    cross_correlation,
    lag_curves,
    mutual_information,
)

__all__ = [
    "ConnectivityFeatures",
    "SensorAverager",
    "coherence",
    "correlation",
    "cross_correlation",
    "lag_curves",
    "mutual_information",
]
