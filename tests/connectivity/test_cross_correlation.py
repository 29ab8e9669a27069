import importlib.util

import numba
import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

from neurodecode._engine.lanes import WIDTH
from neurodecode.connectivity import _fourier, _measures, correlation, cross_correlation, lag_curves

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
on_each_device = pytest.mark.parametrize("device", [None, pytest.param("cpu", marks=needs_torch)])
convolve = numba.njit(_fourier.convolve)


def unit(x):
    x = x - x.mean(axis=-1, keepdims=True, dtype=np.float64)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def literal_peaks(X, max_lag=None):
    n_trials, n_sensors, n_times = X.shape
    lags = np.arange(1 - n_times, n_times)
    allowed = abs(lags) <= (n_times if max_lag is None else max_lag)
    peak = np.empty((n_trials, n_sensors, n_sensors))
    lag = np.empty(peak.shape, int)
    for n, z in enumerate(unit(X)):
        for i, j in zip(*np.triu_indices(n_sensors), strict=True):
            curve = np.correlate(z[j], z[i], "full")
            tied = lags[allowed & (curve >= curve[allowed].max() - 1e-12)]
            best = min(tied, key=lambda candidate: (abs(candidate), -candidate))
            peak[n, i, j] = peak[n, j, i] = curve[n_times - 1 + best]
            lag[n, i, j], lag[n, j, i] = best, -best
    return peak, lag


def assert_literal(X, max_lag=None, **options):
    peak, lag = cross_correlation(X, max_lag, **options)
    expected_peak, expected_lag = literal_peaks(X, max_lag)
    assert_array_equal(lag, expected_lag)
    assert_allclose(peak, expected_peak, rtol=0, atol=1e-13)
    assert_array_equal(peak, peak.mT)


@on_each_device
@pytest.mark.parametrize("max_lag", [None, 0, 1, 2, 7, 5000])
@pytest.mark.parametrize(
    "shape",
    [(2, 1, 5), (2, 3, 2), (1, 5, 3), (3, 16, 16), (2, 17, 33), (1, 35, 100), (1, 3, 1025)],
)
def test_equals_numpy(rng, shape, max_lag, device):
    assert_literal(rng.normal(size=shape), max_lag, device=device)


def test_every_length_and_limit(rng):
    for n_times in range(2, 36):
        X = rng.normal(size=(1, 3, n_times))
        for max_lag in range(n_times):
            assert_literal(X, max_lag)


@on_each_device
def test_one_trial_cut_into_tiles(rng, device, monkeypatch):
    monkeypatch.setattr(_measures.Measure, "chunk_bytes", 5000)
    monkeypatch.setattr(_measures, "batch_size", lambda device, bytes_each: 1e5)
    assert_literal(rng.integers(3, size=(2, 41, 24)), device=device)


@on_each_device
@pytest.mark.parametrize("jitter", [0, 1e-14, 1e-10, 1e-8, 1e-6])
def test_ties_and_close_calls(rng, jitter, device):
    half = rng.normal(size=(2, 20, 25))
    palindromes = np.concatenate(
        [half, half[..., ::-1]], axis=2
    )  # every lag ties with its negative
    assert_literal(palindromes + jitter * rng.normal(size=palindromes.shape), device=device)


@on_each_device
def test_a_tie_goes_to_the_nearest_lag_then_the_positive_one(device):
    X = np.zeros((3, 30))
    X[0, 14:16] = X[1, 11:13] = X[1, 19:21] = X[2, 10:12] = X[2, 18:20] = 1, -1
    _, lag = cross_correlation(X, device=device)
    assert (lag[0, 1], lag[0, 2], lag[2, 0]) == (-3, 4, -4)


@on_each_device
def test_smooth_signals_with_many_lags_near_the_top(rng, device):
    assert_literal(rng.normal(size=(1, 6, 3000)).cumsum(axis=2).cumsum(axis=2), device=device)


def test_lag_is_positive_when_j_follows_i(rng):
    source = rng.normal(size=107)
    peak, lag = cross_correlation([source[7:], source[:-7]])
    assert lag.tolist() == [[0, 7], [-7, 0]]
    assert peak[0, 1] > 0.85


def test_no_lag_is_correlation(rng):
    X = rng.normal(size=(3, 5, 40))
    assert_allclose(cross_correlation(X, 0)[0], correlation(X), atol=1e-14)


@pytest.mark.parametrize("n_times", [4, 8, 100, 256, 5000])
def test_the_screen_convolves_within_its_bound(rng, n_times):
    signals = rng.normal(size=(WIDTH, n_times))
    signals[:4], signals[4] = signals[:4].cumsum(axis=1), (-1) ** np.arange(n_times)
    signals = unit(signals)
    m = _fourier.transform_length(2 * n_times - 1)
    spectra, buffer = np.empty((2, 2 * m * WIDTH), np.float32)
    _fourier.transform(signals, 0, np.False_, _fourier.roots(m), spectra)
    real, imag = spectra.reshape(2, m, WIDTH)[..., 0]
    convolve(spectra, (real + 1j * imag)[None], 0, _fourier.roots(m), buffer)
    expected = [np.convolve(signal, signals[0]) for signal in signals]
    found = buffer.reshape(-1, WIDTH)[: 2 * n_times - 1].T / m
    assert_allclose(found, expected, rtol=0, atol=_fourier.error_bound(m) / 4)


def test_curves_equal_scipy_and_hold_the_peak(rng):
    X = rng.normal(size=(3, 6, 50))
    curves, lags = lag_curves(X, 2, [5, 0, 2])
    assert_array_equal(lags, scipy.signal.correlation_lags(50, 50))
    for z, found in zip(unit(X), curves, strict=True):
        assert_allclose(found, [scipy.signal.correlate(z[j], z[2]) for j in (5, 0, 2)], atol=1e-14)
    curves, lags = lag_curves(X[0], 2, max_lag=9)
    peak, lag = cross_correlation(X[0], 9)
    assert_allclose(curves.max(axis=1), peak[2])
    assert_array_equal(lags[curves.argmax(axis=1)], lag[2])


def test_curves_of_a_flat_sensor_are_nan(rng):
    X = rng.normal(size=(3, 20))
    X[1] = 4
    with pytest.warns(UserWarning, match=r"1 of 3 sensors \(1\)"):
        curves, _ = lag_curves(X, 0)
    assert np.isnan(curves).all(axis=1).tolist() == [False, True, False]


def test_bad_arguments(rng):
    X = rng.normal(size=(2, 3, 200))
    with pytest.raises(ValueError, match="max_lag must be at least 0"):
        cross_correlation(X, -1)
    with pytest.raises(TypeError, match="max_lag must be an integer"):
        cross_correlation(X, 0.02)
    with pytest.raises(TypeError, match=r"out=\(peak, lag\)"):
        cross_correlation(X, out=np.empty((2, 3, 3)))
    with pytest.raises(ValueError, match="too small for a lag of 199"):
        cross_correlation(X, out=(np.empty((2, 3, 3)), np.empty((2, 3, 3), np.int8)))
    with pytest.raises(ValueError, match="others is 3, but the limit is 2"):
        lag_curves(X, 0, [1, 3])


@needs_torch
def test_an_absent_device_is_an_error(rng):
    with pytest.raises(ValueError, match="not available"):
        cross_correlation(rng.normal(size=(2, 9)), device="cuda:99")


@needs_torch
def test_a_device_leaves_out_the_same_sensors(rng):
    X = rng.normal(size=(2, 4, 30))
    X[0, 1], X[:, 3] = 2, np.nan
    with pytest.warns(UserWarning, match="2 of 4 sensors"):
        here, there = (cross_correlation(X, device=device) for device in (None, "cpu"))
    assert_allclose(here[0], there[0])
    assert_array_equal(here[1], there[1])


def test_real_eeg(data_dir):
    import mne

    epochs = mne.read_epochs(data_dir / "eeg" / "priming-epo.fif", verbose="error")
    assert_literal(epochs.get_data("eeg")[:3])
