import itertools
import tracemalloc

import joblib
import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mutual_info_score

import neurodecode as nd
from neurodecode.connectivity import (
    _measures,
    coherence,
    correlation,
    cross_correlation,
    lag_curves,
    mutual_information,
)


def peak(X, **options):
    return cross_correlation(X, **options)[0]


def lag(X, **options):
    return cross_correlation(X, **options)[1]


def curves(X, **options):
    return lag_curves(X, 1, **options)[0]


MATRICES = [correlation, peak, coherence, mutual_information]
each_matrix = pytest.mark.parametrize("function", MATRICES)
each_result = pytest.mark.parametrize("function", [*MATRICES, lag, curves])


@pytest.fixture
def X(rng):
    return rng.integers(-300, 300, size=(4, 5, 64)).astype(np.float64)


def test_correlation_equals_numpy(X):
    assert_allclose(correlation(X), [np.corrcoef(trial) for trial in X], atol=1e-14)


@pytest.mark.parametrize("band", [None, (50, 125), (0, 250)])
@pytest.mark.parametrize("length", [None, 7, 20])
def test_coherence_equals_scipy(X, band, length):
    f, values = scipy.signal.coherence(X[:, :, None], X[:, None], 500, nperseg=length or 16)
    chosen = f > 0 if band is None else (f >= band[0]) & (f <= band[1])
    found = coherence(X, band, sfreq=500, segment_samples=length)
    assert_allclose(found, values[..., chosen].mean(axis=-1), atol=1e-13)


def test_coherence_takes_the_rate_from_trials(X):
    trials = nd.Trials(X, list("abab"), times=np.arange(64) / 500)
    assert_array_equal(coherence(trials, (62.5, 125)), coherence(X, (62.5, 125), sfreq=500))


@pytest.mark.parametrize(("n_bins", "step"), [(None, 1), (8, 1), (5, 200)])
def test_mutual_information_equals_scikit_learn(X, n_bins, step):
    X = X[0] // step
    bins = (X[:, None, :] < X[:, :, None]).sum(axis=2) * (n_bins or 3) // 64
    expected = [mutual_info_score(x, y) for x, y in itertools.product(bins, bins)]
    assert_allclose(mutual_information(X, n_bins).ravel(), expected, atol=1e-14)


@each_result
@pytest.mark.parametrize(
    "change",
    [
        lambda X: (X + 1000).astype(np.int16),
        lambda X: (X + 1e6).astype(np.float32),
        lambda X: X + 1e14,
        lambda X: X * 1e-13,
        lambda X: X * 1e-200,
        lambda X: X.astype(np.float16),
        lambda X: X.astype(">f4"),
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=2)[..., ::2],
        np.copy,
    ],
)
def test_storage_and_units_change_nothing(X, function, change):
    changed = change(X)
    before = changed.copy()
    changed.flags.writeable = False
    found = function(changed)
    assert_allclose(found, function(X), rtol=0, atol=6e-8 if found.dtype == np.float32 else 1e-13)
    assert_array_equal(changed, before)


@each_result
def test_trials_lists_and_a_single_trial(X, function):
    expected = function(X)
    assert_array_equal(function(nd.Trials(X, list("abab"))), expected)
    assert_array_equal(function(X.tolist()), expected)
    assert_array_equal(function(X[2]), expected[2])


@each_matrix
def test_float32_stays_float32(X, function):
    assert function(X.astype(np.float32)).dtype == np.float32
    assert function(X.astype(np.int16)).dtype == np.float64


@each_matrix
def test_flat_and_nan_sensors_are_left_out_and_counted(X, function):
    expected = function(X)
    X[:, 1], X[2, 4] = np.nan, 0.1
    expected[:, 1] = expected[:, :, 1] = expected[2, 4] = expected[2, :, 4] = np.nan
    with pytest.warns(UserWarning, match=r"2 of 5 sensors \(1, 4\).*4 of 4 trials"):
        assert_allclose(function(X), expected, atol=1e-14)


@each_result
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("sample", [0, 17])
def test_a_gap_is_named(X, function, value, sample):
    X[3, 2, sample] = value
    with pytest.raises(ValueError, match=f"trial 3, sensor 2, sample {sample}"):
        function(X)


@each_result
def test_tiles_and_workers_change_nothing(rng, function, monkeypatch):
    X = rng.normal(size=(3, 37, 30))
    expected = function(X, n_jobs=1)
    monkeypatch.setattr(_measures.Measure, "chunk_bytes", 5000)
    assert_allclose(function(X, n_jobs=1), expected, atol=1e-14)
    assert_array_equal(function(X, n_jobs=3), function(X, n_jobs=1))


def test_worker_processes_change_nothing(rng):
    X = rng.normal(size=(8, 100, 100))
    with joblib.parallel_config(backend="loky", n_jobs=2):
        found = cross_correlation(X)
    assert_array_equal(found, cross_correlation(X, n_jobs=1))


def test_memory_maps_are_streamed(rng, tmp_path):
    def create(name, dtype, shape):
        return np.lib.format.open_memmap(tmp_path / name, "w+", dtype, shape)

    X = create("x.npy", np.float32, (4000, 64, 64))
    X[:] = rng.standard_normal(X.shape, np.float32)
    out = create("peak.npy", np.float32, X.shape), create("lag.npy", np.int8, X.shape)
    expected = cross_correlation(X[-3:])
    tracemalloc.start()
    found = cross_correlation(np.load(tmp_path / "x.npy", "r"), out=out, n_jobs=1)
    held = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < X.nbytes / 4
    assert found[0] is out[0]
    assert_array_equal(np.load(tmp_path / "peak.npy", "r")[-3:], expected[0])
    assert_array_equal(np.load(tmp_path / "lag.npy", "r")[-3:], expected[1])


@pytest.mark.parametrize("function", [correlation, coherence, mutual_information, curves])
def test_out_is_filled(X, function):
    for signals in X, X[0]:
        expected = function(signals)
        out = np.zeros(expected.shape, order="F")
        assert function(signals, out=out) is out
        assert_array_equal(out, expected)


@each_result
def test_a_request_that_cannot_fit_is_refused(function):
    with pytest.raises(MemoryError, match=r"100,000.*GB.*limit.*out="):
        function(np.broadcast_to(np.float32(0), (100_000, 100_000, 50)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: correlation(X[0, 0]), ValueError, "trials x sensors x times"),
        (lambda X: correlation(X[:0]), ValueError, "not empty"),
        (lambda X: correlation(X[..., :1]), ValueError, "at least 2 times"),
        (lambda X: correlation(nd.Trials(X[:, 0], list("abab"))), ValueError, "sensors x times"),
        (lambda X: correlation(X + 0j), TypeError, "real numbers"),
        (lambda X: correlation(X, n_jobs=0), ValueError, "n_jobs"),
        (lambda X: correlation(X, out=np.empty((5, 5))), ValueError, r"shape \(4, 5, 5\)"),
        (lambda X: correlation(X, out=np.empty((4, 5, 5), int)), TypeError, "float64"),
        (lambda X: correlation(X, out=X[..., :5]), ValueError, "shares memory"),
        (lambda X: correlation(X, out=np.broadcast_to(0.0, (4, 5, 5))), ValueError, "read-only"),
        (lambda X: coherence(X, (8, 12)), ValueError, "sfreq"),
        (lambda X: coherence(X, (8, 12), sfreq=500), ValueError, "every 31.25 Hz"),
        (lambda X: coherence(X, segment_samples=50), ValueError, "single segment"),
        (lambda X: mutual_information(X, 1), ValueError, "n_bins"),
    ],
)
def test_bad_input(X, call, error, message):
    with pytest.raises(error, match=message):
        call(X)
