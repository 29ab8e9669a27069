"""The results file: whole, atomic, without pickles, and open to every later release."""

import dataclasses
import datetime
import json
from pathlib import Path

import h5py
import mne
import nibabel
import numpy as np
import pandas as pd
import pytest
import saved_examples
from numpy.testing import assert_array_equal

import neurodecode as nd
from neurodecode._core.saved import RECORDS, Saved
from neurodecode.io import read_result

NUMBERS = json.loads((saved_examples.FOLDER / "numbers.json").read_text())


@pytest.fixture(scope="module")
def examples():
    return saved_examples.examples()


def assert_same(found, given):
    if dataclasses.is_dataclass(given):
        assert type(found) is type(given)
        for field in dataclasses.fields(given):
            assert_same(getattr(found, field.name), getattr(given, field.name))
    elif isinstance(given, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(given), check_exact=True)
    elif isinstance(given, mne.Info):
        assert (found["ch_names"], found.get_channel_types()) == (
            given["ch_names"],
            given.get_channel_types(),
        )
        assert_array_equal(*([c["loc"] for c in info["chs"]] for info in (found, given)))
    elif isinstance(given, nibabel.Nifti1Image):
        assert_array_equal(found.affine, given.affine)
        assert_array_equal(found.dataobj, given.dataobj)
        assert found.header["sform_code"] == given.header["sform_code"]
    elif isinstance(given, dict):
        assert_same(list(found.items()), list(given.items()))
    elif isinstance(given, list | tuple):
        for pair in zip(found, given, strict=True):
            assert_same(*pair)
    else:
        assert_array_equal(found, given, strict=isinstance(given, np.ndarray))


def test_everything_comes_back_whole(examples, tmp_path):
    for name, example in examples.items():
        found = read_result(example.save(tmp_path / f"{name}.h5"))
        assert_same(found, example)
        assert repr(found) == repr(example)
    kinds = {
        kind for kind in RECORDS.values() if issubclass(kind, Saved) and not kind.__subclasses__()
    }
    assert kinds == set(map(type, examples.values()))
    assert {f"{name}-v1.h5" for name in examples} <= set(NUMBERS)


@pytest.mark.parametrize("name", NUMBERS)
def test_the_files_of_every_release_open(name):
    found, numbers = (
        saved_examples.numbers_of(read_result(saved_examples.FOLDER / name)),
        NUMBERS[name],
    )
    assert (
        {key: found[key] for key in numbers} if isinstance(found, dict) else found
    ) == pytest.approx(numbers)


def test_any_ordinary_metadata_and_labels(tmp_path):
    metadata = pd.DataFrame(
        {
            "text": ["NA", None, "é\0"],
            0: pd.array([1, None, 3], "Int64"),
            "a/b": pd.Categorical(["x", None, "y"], ["y", "x"], ordered=True),
            "when": pd.to_datetime(["2020-01-01", None, "2021-02-03"]).tz_localize("Europe/Rome"),
            "mixed": [1, "two", [3.0, None]],
            "other": [Path("a.png"), datetime.date(2020, 1, 1), b"\xff"],
            "bin": pd.cut([1, 5, 9], 2),
            "lag": pd.to_timedelta([1, 2, None], "ms"),
            "flag": [True, False, True],
        }
    )
    data = np.arange(6, dtype=">i2").reshape(3, 2)
    for labels in ["x" * 200, "b", "c"], [1.5, 2, 3], [True, False, True], [b"a", b"b", b"c"]:
        trials = nd.Trials(data, labels, metadata=metadata, left_out={"voxels": 2})
        assert_same(read_result(trials.save(tmp_path / "trials.h5")), trials)


def test_a_failed_save_leaves_the_old_file(examples, tmp_path):
    file = examples["pairs"].save(tmp_path / "result.h5")
    before = file.read_bytes()
    with pytest.raises(TypeError, match="cannot be saved, and there is one in metadata"):
        nd.Trials(np.ones((1, 1)), ["a"], metadata={"odd": [object()]}).save(file)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])
    with pytest.raises(FileNotFoundError, match="Create it first"):
        examples["pairs"].save(tmp_path / "absent" / "result.h5")


def test_a_damaged_file_is_refused_or_unharmed(examples, tmp_path, rng):
    file = examples["voxel_map"].save(tmp_path / "result.h5")
    whole, n_refused = file.read_bytes(), 0
    for position in rng.integers(len(whole), size=60):
        file.write_bytes(whole[:position] + bytes([whole[position] ^ 85]) + whole[position + 1 :])
        try:
            assert_same(read_result(file), examples["voxel_map"])
        except (OSError, ValueError):
            n_refused += 1
    assert n_refused > 30
    for content in whole[: len(whole) // 2], b"", b"word,value\n":
        file.write_bytes(content)
        with pytest.raises(OSError, match=r"result\.h5 cannot be read.*damaged"):
            read_result(file)


def test_a_newer_or_foreign_file_is_named(examples, tmp_path):
    file = examples["similarity"].save(tmp_path / "result.h5")
    with pytest.raises(ValueError, match="read_result"):
        nd.io.read_similarity(file)
    with h5py.File(file, "r+") as store:
        store.attrs["format_version"] = 99
    with pytest.raises(ValueError, match=r"version 99, which is newer.*Upgrade"):
        read_result(file)
    with h5py.File(file, "w") as store:
        store["matrix"] = np.eye(3)
    with pytest.raises(ValueError, match="did not save"):
        read_result(file)
