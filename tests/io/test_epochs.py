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
    eeglab = read_epochs(folder / "test_epochs_onefile.set")
    assert eeglab.data.shape[:2] == (4, 2)
    assert list(eeglab.labels) == ["S255", "S  8", "S255", "S  9"]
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


def test_a_bad_channel_that_is_named_loses_its_mark(epochs):
    trials = read_epochs(epochs, picks=["bad", "good"])
    assert (trials.info["ch_names"], trials.info["bads"]) == (["bad", "good"], [])
    assert epochs.info["bads"] == ["bad"]
    assert read_epochs(epochs, picks=["meg", "eeg"]).info["ch_names"] == ["good", "mag"]


@pytest.fixture
def eeg_epochs(rng):
    info = mne.create_info(["Fz", "Cz", "Pz", "Oz"], 100.0, "eeg")
    events = np.column_stack([np.arange(4), np.zeros(4, int), [1, 2, 1, 2]])
    return mne.EpochsArray(rng.normal(size=(4, 4, 9)), info, events, -0.02, {"dog": 1, "cat": 2})


def test_a_path_and_its_object_get_the_same_projection(eeg_epochs, tmp_path):
    before = eeg_epochs.get_data()
    eeg_epochs.set_eeg_reference(projection=True)
    eeg_epochs.save(path := tmp_path / "a-epo.fif", fmt="double")
    for source in eeg_epochs, path, mne.read_epochs(path, proj="delayed", preload=False):
        assert_allclose(
            read_epochs(source).data, before - before.mean(axis=1, keepdims=True), atol=1e-6
        )
    assert_array_equal(eeg_epochs.get_data(), before)
    assert_array_equal(read_epochs(eeg_epochs.del_proj()).data, before)


def test_averages_are_matched_by_channel_name(eeg_epochs, tmp_path):
    dog, cat = eeg_epochs.average(by_event_type=True)
    truth = np.stack([dog.data, cat.data])
    mne.write_evokeds(path := tmp_path / "a-ave.fif", [dog, cat, eeg_epochs.standard_error()])
    assert_allclose(read_epochs(path).data, truth, atol=1e-6)
    cat.pick(["Oz", "Cz", "Fz"]).info["bads"] = ["Cz"]
    trials = read_epochs([dog, cat])
    assert list(trials.labels) == ["dog", "cat"]
    assert (trials.info["ch_names"], trials.left_out["channels"]) == (["Fz", "Oz"], 2)
    assert_array_equal(trials.data, truth[:, [0, 3]])
    assert_array_equal(trials.times, dog.times)
    assert dog.info["bads"] == []
    with pytest.raises(ValueError, match="differ in their times"):
        read_epochs([dog, cat.copy().shift_time(0.01)])
    cat.comment = ""
    with pytest.raises(ValueError, match="position 1 has no comment"):
        read_epochs([dog, cat])


def cells(items):
    return np.fromiter(items, object)


def records(rows, *names):
    return np.array(rows, dtype=[(name, object) for name in names])


def save_eeglab(path, epochs, nested=True):
    """Write epochs, each a list of (type, latency in ms); a word is its type in capitals."""
    events, rows = [], []
    for k, own in enumerate(epochs):
        numbers = len(events) + 1.0 + np.arange(len(own))
        events += [(kind, 30 * k + 11 + ms / 10, k + 1.0, str(kind).upper()) for kind, ms in own]
        rows.append((numbers, cells(kind for kind, _ in own), cells(ms for _, ms in own)))
    fields = {"nbchan": 2.0, "trials": len(epochs), "pnts": 30.0, "srate": 100.0}
    fields |= {"xmin": -0.1, "xmax": 0.19, "data": np.ones((2, 30, 1)) * np.arange(len(epochs))}
    fields["chanlocs"] = records([("Cz",), ("Pz",)], "labels")
    fields["event"] = records(events, "type", "latency", "epoch", "word")
    fields["epoch"] = records(rows, "event", "eventtype", "eventlatency")
    scipy.io.savemat(path, {"EEG": fields} if nested else fields, appendmat=False)
    return path


@pytest.mark.parametrize("nested", [True, False])
def test_eeglab_epochs_take_the_event_at_latency_0(tmp_path, nested):
    epochs = [
        [("dog", 0.0), ("press", 100.0)],
        [("fixation", -80.0), ("cat", 3.0), ("press", 9.0)],
        [("press", 150.0)],
        [],
        [("press", 0.0), ("dog", 0.0)],
        [(7.0, 0.0), (99.0, 50.0)],
    ]
    trials = read_epochs(path := save_eeglab(tmp_path / "a.set", epochs, nested))
    assert list(trials.labels) == ["dog", "cat", "dog", "7"]
    assert_allclose(trials.data[:, 0, 0] * 1e6, [0, 1, 4, 5])
    assert trials.left_out["unlabelled epochs"] == 2
    assert list(read_epochs(path, label="word").labels) == ["DOG", "CAT", "DOG", "7.0"]


def test_eeglab_epochs_without_one_event_at_latency_0(tmp_path):
    path = tmp_path / "a.set"
    exported = [[("dog", 0.0)], [("cat", 30.0)], [("dog", 60.0)]]
    assert list(read_epochs(save_eeglab(path, exported)).labels) == ["dog", "cat", "dog"]
    doubled = [[("dog", 0.0), ("on", 0.0)], [("on", 0.0), ("dog", 0.0)]]
    with pytest.warns(UserWarning, match="several events at latency 0"):
        assert list(read_epochs(save_eeglab(path, doubled)).labels) == ["dog/on"] * 2
    with pytest.raises(ValueError, match=r"No epoch .* at latency 0"):
        read_epochs(save_eeglab(path, [[("dog", 50.0), ("press", 90.0)]] * 2))


@pytest.mark.parametrize("triggers", [["trig"], ["trig", "diode"], [255.0]])
def test_eeglab_triggers_beside_every_stimulus_are_no_labels(tmp_path, triggers):
    marks = [(kind, 0.0) for kind in triggers]
    epochs = [[("dog", 0.0), *marks], marks, [*marks, ("cat", 0.0)], [("dog", 0.0), *marks]]
    trials = read_epochs(path := save_eeglab(tmp_path / "a.set", epochs))
    assert list(trials.labels) == ["dog", "cat", "dog"]
    assert_allclose(trials.data[:, 0, 0] * 1e6, [0, 2, 3])
    assert trials.left_out["unlabelled epochs"] == 1
    save_eeglab(path, [*epochs, [("cat", 0.0)]])
    assert list(read_epochs(path).labels) == ["dog", "cat", "dog", "cat"]


def save_fieldtrip(path, data, **fields):
    names = cells(f"S{k}" for k in range(data.shape[1]))
    times = cells([np.arange(-1, data.shape[2] - 1) / 250] * len(data))
    structure = {"label": names, "trial": cells(data), "time": times}
    structure["trialinfo"] = np.arange(len(data))[:, None] + 1.0
    scipy.io.savemat(path, {"data": structure | fields})
    return path


@pytest.mark.parametrize("shape", [(3, 2, 4), (3, 1, 4), (1, 2, 4), (4, 4, 4)])
def test_fieldtrip_raw_and_timelock_without_fsample(tmp_path, rng, shape):
    data, times = rng.normal(size=shape), np.arange(-1, 3) / 250
    layouts = [
        {},
        {"trial": data, "time": times, "dimord": "rpt_chan_time"},
        {"trial": data.transpose(1, 2, 0), "time": times, "dimord": "chan_time_rpt"},
    ]
    for layout in layouts:
        trials = read_epochs(save_fieldtrip(tmp_path / "a.mat", data, **layout), picks="misc")
        assert_array_equal(trials.data, data)
        assert_array_equal(trials.times, times)
        assert (trials.info["sfreq"], trials.labels[0]) == (250, "1")


ROWS = [("dog", 1.0), ("", 1.0), ("ice cream", 2.0)]


@pytest.mark.parametrize(
    ("trialinfo", "block"),
    [
        (np.array(ROWS, dtype=object), 1),
        (cells(np.array(ROWS, dtype=object).ravel("F")), 1),  # as version 7.3 is read
        (cells({"word": word, "block": block} for word, block in ROWS), "block"),
        (records(ROWS, "word", "block"), "block"),
    ],
)
def test_fieldtrip_text_in_trialinfo(tmp_path, rng, trialinfo, block):
    path = save_fieldtrip(tmp_path / "a.mat", rng.normal(size=(3, 2, 4)), trialinfo=trialinfo)
    trials = read_epochs(path, picks="all", runs=block)
    assert (list(trials.labels), list(trials.runs)) == (["dog", "ice cream"], [1, 2])


@pytest.mark.parametrize("trialinfo", [np.ones((5, 1)), np.uint32([0xDD000000, 2, 1, 1, 1, 1])])
def test_fieldtrip_trialinfo_must_fit(tmp_path, rng, trialinfo):
    path = save_fieldtrip(tmp_path / "a.mat", rng.normal(size=(6, 2, 4)), trialinfo=trialinfo)
    with pytest.raises(ValueError, match="each of its 6 trials"):
        read_epochs(path)


@pytest.mark.parametrize("unit", [{"unit": "cm"}, {}])
def test_fieldtrip_reference_sensors_are_not_brain_data(tmp_path, rng, unit):
    grad = {"label": cells(["S3", "S2", "S1", "S0"]), "coordsys": "ctf", **unit}
    grad["chantype"] = cells(["meggrad", "refgrad", "meggrad", "refmag"])
    grad["chanpos"] = np.array([[10.0, 0, 0], [0, 0, 25], [0, 10, 0], [0, 0, 20]])
    data = rng.normal(size=(3, 4, 4))
    trials = read_epochs(path := save_fieldtrip(tmp_path / "a.mat", data, grad=grad))
    assert_array_equal(trials.data, data[:, [1, 3]])
    left, front = (channel["loc"][:3] for channel in trials.info["chs"])
    assert_allclose([left, front], [[-0.1, 0, 0], [0, 0.1, 0]])
    assert read_epochs(path, picks="ref_meg").info["ch_names"] == ["S0", "S2"]


@pytest.mark.filterwarnings("ignore:Importing FieldTrip data")
def test_fieldtrip_sensors_equal_mnes(data_dir):
    path = data_dir / "formats" / "neuromag306_epoched_v7.mat"
    theirs, ours = mne.read_epochs_fieldtrip(path, None).pick("data"), read_epochs(path)
    assert_array_equal(ours.data, theirs.get_data())
    for one, other in zip(ours.info["chs"], theirs.info["chs"], strict=True):
        assert (one["ch_name"], one["coil_type"]) == (other["ch_name"], other["coil_type"])
        assert_allclose(one["loc"][:3], other["loc"][:3], atol=5e-4)


@pytest.mark.parametrize(
    "names",
    [
        ["MLC11", "BG1", "MRO22", "P11"],
        ["MLC11-4408", "BG1-4408", "MZF01-4408", "UPPT001"],
        ["A1", "MLzA", "A248", "GxxA"],
        ["MEG0112", "STI101", "MEG0111", "MISC001"],
    ],
)
def test_fieldtrip_sensors_without_types_are_known_by_name(tmp_path, rng, names):
    data = rng.normal(size=(3, 4, 4))
    grad = {"label": cells(names), "chanpos": rng.normal(size=(4, 3)), "unit": "dm"}
    path = save_fieldtrip(tmp_path / "a.mat", data, label=cells(names), grad=grad)
    assert_array_equal(read_epochs(path).data, data[:, [0, 2]])


def test_fieldtrip_channels_of_no_known_kind_are_asked_for(tmp_path, rng):
    path = save_fieldtrip(tmp_path / "a.mat", data := rng.normal(size=(3, 2, 4)))
    with pytest.raises(ValueError, match=r"'S0', 'S1'.* picks= the names"):
        read_epochs(path)
    assert_array_equal(read_epochs(path, picks=["S1"]).data, data[:, [1]])
