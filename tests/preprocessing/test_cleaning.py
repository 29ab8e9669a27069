import numpy as np
import pytest
import scipy.signal
import scipy.stats
from nilearn import signal
from numpy.testing import assert_allclose, assert_array_equal

from neurodecode.preprocessing import average_windows, clean_run


@pytest.fixture
def run(rng):
    return rng.integers(-20, 20, (60, 7)).astype(float)


def test_equals_scipy(run):
    assert_allclose(clean_run(run), scipy.stats.zscore(scipy.signal.detrend(run, 0), ddof=1))
    assert_allclose(clean_run(run, detrend=False), scipy.stats.zscore(run, ddof=1), atol=1e-12)
    assert_allclose(clean_run(run, standardize=False), scipy.signal.detrend(run, 0))
    assert_array_equal(clean_run(run, detrend=False, standardize=False), run)


def test_confounds_equal_nilearn_whatever_their_units_or_repeats(run, rng):
    motion = rng.normal(size=(60, 3))
    theirs = signal.clean(run, confounds=motion, standardize="zscore_sample")
    untidy = np.column_stack([motion * [1e-9, 1, 1e9], motion[:, 0], np.full(60, 0.1)])
    assert_allclose(clean_run(run, confounds=untidy), theirs, atol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: (x + 1000).astype(np.int16),
        lambda x: (x + 1e6).astype(np.float32),
        lambda x: x * 1e-13,
        lambda x: np.asfortranarray(x.astype(">f8")),
    ],
)
def test_storage_changes_nothing(run, change):
    stored = change(run)
    stored.flags.writeable = False
    assert_allclose(clean_run(stored), clean_run(run), atol=1e-10)


def test_flat_voxels_become_zero_and_nan_stays_in_its_voxel(run):
    run[:, 0], run[:, 1], run[5, 2] = 0.1, 0.3 * np.arange(60), np.nan
    cleaned = clean_run(run)
    assert not cleaned[:, :2].any()
    assert np.isnan(cleaned[:, 2]).all()
    assert_allclose(cleaned[:, 3:], clean_run(run[:, 3:]))


@pytest.mark.parametrize("t_r", [0.1, 0.72, float(np.float32(0.7)), 2 / 3, 2.0])
def test_a_window_holds_its_start_but_not_its_end(t_r):
    firsts, step = np.arange(900), round(t_r, 7)
    volumes = np.arange(1000.0)[:, None]
    means = average_windows(volumes, firsts * step, t_r, delay=2 * step, window=4 * step)
    assert_array_equal(means[:, 0], firsts + 3.5)


@pytest.mark.parametrize(
    ("onset", "window", "message"),
    [(113, 4, "Event 1 .* 120 s"), (-7, 4, "Event 1"), (np.nan, 4, "Event 1"), (1, 0.5, "none")],
)
def test_impossible_windows_are_named(run, onset, window, message):
    with pytest.raises(ValueError, match=message):
        average_windows(run, [0, onset], 2.0, window=window)


def test_bad_confounds(run, rng):
    with pytest.raises(ValueError, match="60 volumes"):
        clean_run(run, confounds=np.ones((59, 2)))
    with pytest.raises(ValueError, match="Choose a few"):
        clean_run(run, confounds=rng.normal(size=(60, 45)))
    with pytest.raises(ValueError, match="Confound 1 has no value for volume 4"):
        clean_run(run, confounds=np.where(np.arange(60) == 3, np.nan, run[:, 0]))
