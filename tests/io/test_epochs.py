import mne
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from neurodecode.io import read_epochs


@pytest.fixture
def epochs():
    """Five epochs, not yet loaded; the second has an artefact, and epoch k has the value k."""
    kinds = ["eeg", "eeg", "mag", "eog", "stim", "ref_meg"]
    info = mne.create_info(["good", "bad", "mag", "eye", "trigger", "reference"], 100.0, kinds)
    info["bads"] = ["bad"]
    signals = np.tile(np.arange(500) // 100 * 1.0, (6, 1))
    signals[0, 155] = 50
    events = np.column_stack([np.arange(50, 500, 100), np.zeros(5, int), [7, 7, 2, 7, 2]])
    metadata = pd.DataFrame({"word": ["null", "a", "NA", None, "true"], "block": [1, 1, 1, 2, 2]})
    raw = mne.io.RawArray(signals, info)
    options = {"baseline": None, "reject": {"eeg": 10}, "metadata": metadata}
    return mne.Epochs(raw, events, {"noun": 7, "verb": 2}, -0.1, 0.2, **options)


def test_labels_stay_with_their_trials_when_epochs_drop(epochs):
    trials = read_epochs(epochs)
    assert list(trials.labels) == ["noun", "verb", "noun", "verb"]
    assert_array_equal(trials.data[:, 0, 0], [0, 2, 3, 4])
    assert trials.info["ch_names"] == ["good", "mag"]
    assert_array_equal(trials.times, epochs.times)
    assert trials.left_out == {"dropped epochs": 1, "unlabelled epochs": 0, "channels": 4}
    assert (len(epochs.events), epochs.preload) == (5, False)


def test_metadata_labels_from_a_file(epochs, tmp_path):
    epochs.save(path := tmp_path / "words-epo.fif")
    trials = read_epochs(path, label="word", runs="block", picks="eeg")
    assert list(trials.labels) == ["null", "NA", "true"]
    assert list(trials.runs) == list(trials.metadata.block) == [1, 1, 2]
    assert_array_equal(trials.data[:, :, 0], [[0], [2], [4]])
    with pytest.raises(ValueError, match="'word', 'block'"):
        read_epochs(path, label="stimulus")
    with pytest.raises(ValueError, match="picks="):
        read_epochs(path, picks="grad")


def test_fieldtrip_codes_are_not_rounded_and_times_must_agree(tmp_path, rng):
    data, times = rng.normal(size=(3, 2, 4)), np.tile(np.arange(4) / 100, (3, 1, 1))

    def read():
        cells = np.empty((2, 3), dtype=object)
        for k in range(3):
            cells[0, k], cells[1, k] = data[k], times[k]
        structure = {"trial": cells[0], "time": cells[1], "fsample": 100.0}
        structure |= {"label": np.array(["a", "b"], object), "trialinfo": np.c_[[0.5, 0.25, 0.5]]}
        scipy.io.savemat(tmp_path / "ft.mat", {"cleaned": structure})
        return read_epochs(tmp_path / "ft.mat", picks="misc")

    assert list(read().labels) == ["0.5", "0.25", "0.5"]
    assert_array_equal(read().data, data)
    times[1] += 0.1
    with pytest.raises(ValueError, match="differ in their times"):
        read()


def test_real_files(data_dir):
    priming = read_epochs(data_dir / "eeg" / "priming-epo.fif")
    assert priming.data.shape == (200, 32, 60)
    assert (priming.labels == "related").sum() == 100
    folder = data_dir / "formats"
    assert read_epochs(folder / "test_epochs_onefile.set").data.shape[:2] == (4, 2)
    old, new = (read_epochs(folder / f"neuromag306_epoched_{v}.mat") for v in ("v7", "v73"))
    assert list(old.labels) == list(new.labels) == ["2", "3", "1"]
    assert set(old.info.get_channel_types()) == {"mag", "grad", "eeg"}
    assert_allclose(old.data, new.data)
    with pytest.raises(ValueError, match="raw data, not trials"):
        read_epochs(folder / "sample_audvis_trunc_raw_sss.fif")
    with pytest.raises(ValueError, match="one FieldTrip structure"):
        read_epochs(data_dir / "images92" / "92_modelRDMs.mat")


def test_blank_labels_are_left_out(epochs):
    epochs.metadata = epochs.metadata.assign(word=["a", "a", " ", "N/A", "b"])
    assert list(read_epochs(epochs, label="word").labels) == ["a", "b"]
