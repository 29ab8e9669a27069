import ast
import json
import re

import numpy as np
import pandas as pd
import pytest
from fmri_files import EVENTS, save
from numpy.testing import assert_allclose, assert_array_equal

from neurodecode.io import read_bids, read_fmri


@pytest.fixture
def add_run(tmp_path, values, rng):
    """Add a run of new values to a study, and return its path."""
    (tmp_path / "task-a_events.tsv").write_text(EVENTS)

    def add(folder, entities="desc-preproc", participant="sub-01"):
        name = f"{participant}_task-a_{entities}_bold.nii"
        return save(tmp_path / folder / participant / "func" / name, rng.permuted(values, axis=3))

    return add


def test_bids_with_fmriprep(tmp_path, values, events, mask, rng):
    root = tmp_path / "bids"
    func = root / "derivatives" / "fmriprep" / "sub-01" / "func"
    files, motion = [], rng.normal(size=(40, 1))
    for run in 2, 10:
        stem = f"sub-01_task-words_run-{run}"
        for space in "MNI", "T1w":
            name = f"{stem}_space-{space}_desc"
            file = save(func / f"{name}-preproc_bold.nii.gz", rng.permuted(values, axis=3), step=0)
            (func / f"{name}-preproc_bold.json").write_text('{"StartTime": 1.0}')
            mask.to_filename(func / f"{name}-brain_mask.nii.gz")
        files.append(file)
        np.savetxt(func / f"{stem}_desc-confounds_timeseries.tsv", motion, header="x", comments="")
    (root / "task-words_bold.json").write_text('{"RepetitionTime": 2}')
    (root / "task-words_events.tsv").write_text(EVENTS)
    with pytest.raises(ValueError, match="differ in 'space'"):
        read_bids(root, "01")
    with pytest.raises(FileNotFoundError, match="participant 2"):
        read_bids(root, "sub-02")
    trials = read_bids(root, 1, entities={"space": "T1w"}, confound_columns=["x"])
    truth = read_fmri(
        files, [events] * 2, mask, t_r=2, delay=3, start_time=0, confounds=[motion] * 2
    )
    assert_allclose(trials.data, truth.data)


def test_bids_ignores_copies_and_warns_of_raw_runs(tmp_path, values):
    func = tmp_path / "sub-01" / "func"
    save(func / "sub-01_task-a_bold.nii.gz", values)
    (func / "sub-01_task-a_bold.nii.gz.bak").touch()
    (func / "sub-01_task-a_events.tsv").write_text(EVENTS)
    (func / "sub-01_task-a_old_events.tsv").write_text(EVENTS.replace("dog", "cat"))
    (tmp_path / "derivatives" / "fmriprep" / "sub-02").mkdir(parents=True)
    with pytest.warns(UserWarning, match="raw runs"):
        assert list(read_bids(tmp_path, "01").labels) == ["null", "dog", "NA"]


def test_both_readers_inherit_the_volumes_times(tmp_path, add_run, events):
    run = add_run(".", "run-1")
    truth = read_fmri(run, events, t_r=2.5, start_time=1.5).data
    (tmp_path / "task-a_bold.json").write_text(
        json.dumps({"VolumeTiming": [2.5 * k + 1 for k in range(40)]})
    )
    run.with_suffix(".json").write_text('{"StartTime": 0.5}')
    assert_allclose(read_bids(tmp_path, 1).data, truth)
    assert_allclose(read_fmri(run, events).data, truth)


def test_both_readers_find_the_non_steady_volumes(tmp_path, add_run, events):
    run = add_run("derivatives/fmriprep", "space-T1w_desc-preproc")
    truth, untouched = (read_fmri(run, events, dummy_scans=n).data for n in (3, 0))
    table = run.with_name("sub-01_task-a_desc-confounds_timeseries.tsv")
    flags = pd.DataFrame(np.eye(40, 3)).add_prefix("non_steady_state_outlier0")
    flags.to_csv(table, sep="\t", index=False)
    assert_allclose(read_bids(tmp_path, 1).data, truth)
    assert_allclose(read_bids(tmp_path, 1, confound_columns=["non_steady*"]).data, truth)
    assert_allclose(read_fmri(run, events).data, truth)
    assert_allclose(read_fmri(run, events, confounds=np.ones((40, 1))).data, truth)
    for unfit in flags[:-1], flags[::-1]:
        unfit.to_csv(table, sep="\t", index=False)
        with pytest.raises(ValueError, match="dummy_scans="):
            read_bids(tmp_path, 1)
        assert_allclose(read_bids(tmp_path, 1, dummy_scans=0).data, untouched)


@pytest.mark.parametrize(
    ("sound", "others"),
    [
        ("desc-preproc", ["echo-1_desc-preproc", "echo-2_desc-preproc"]),
        ("part-mag", ["part-phase"]),
        ("rec-magnitude", ["rec-phase"]),
        ("desc-preproc", ["space-MNI152NLin6Asym_desc-smoothAROMAnonaggr"]),
        ("space-MNI_desc-preproc", ["space-MNI_desc-sm6", "desc-preproc", "echo-3_desc-preproc"]),
    ],
)
def test_the_hint_leads_to_sound_runs(tmp_path, add_run, events, sound, others):
    run, *_ = (add_run("derivatives/fmriprep", entities) for entities in [sound, *others])
    with pytest.raises(ValueError, match="entities=") as error:
        read_bids(tmp_path, 1, entities={"task": "a"})
    hint = ast.literal_eval(re.search(r"entities=(\{.*\})", str(error.value))[1])
    assert_array_equal(read_bids(tmp_path, 1, entities=hint).data, read_fmri(run, events).data)


def test_no_hint_chooses_one_echo(tmp_path, add_run):
    add_run(".", "echo-1"), add_run(".", "echo-2")
    with pytest.raises(ValueError, match="Combine echoes") as error:
        read_bids(tmp_path, 1)
    assert "entities=" not in str(error.value)


@pytest.mark.parametrize(
    "folder", ["fMRIPrep", "FMRIPREP-24.1", "out/fmriprep", "fmriprep/23", "."]
)
def test_preprocessed_runs_precede_raw_ones(tmp_path, add_run, events, folder):
    add_run(".", "run-1")
    run = add_run(f"derivatives/{folder}")
    assert_array_equal(read_bids(tmp_path, 1).data, read_fmri(run, events).data)


def test_no_version_or_pipeline_is_passed_over_in_silence(tmp_path, add_run, events):
    add_run(".", "run-1"), add_run("derivatives/spm", "desc-realigned")
    with pytest.warns(UserWarning, match="spm.*raw runs"):
        read_bids(tmp_path, 1)
    add_run("derivatives/fmriprep-20.2"), add_run("derivatives/fMRIPrep-24.1", participant="sub-02")
    with pytest.warns(UserWarning, match="another version"):
        read_bids(tmp_path, 1)
    run = add_run("derivatives/fMRIPrep-24.1")
    with pytest.raises(ValueError, match=r"24\.1.*20\.2.*derivatives="):
        read_bids(tmp_path, 1)
    trials = read_bids(tmp_path, 1, derivatives=run.parents[2])
    assert_array_equal(trials.data, read_fmri(run, events).data)


@pytest.mark.parametrize("other", ["fmriprep/v24", "fmriprep/fmriprep", "preproc_v24", "."])
def test_among_preprocessed_runs_the_caller_chooses(tmp_path, add_run, events, other):
    add_run("derivatives/fmriprep")
    run = add_run(f"derivatives/{other}")
    with pytest.raises(ValueError, match=r"several folders.*derivatives="):
        read_bids(tmp_path, 1)
    trials = read_bids(tmp_path, 1, derivatives=run.parents[2])
    assert_array_equal(trials.data, read_fmri(run, events).data)


@pytest.mark.parametrize("folder", ["fmriprep", "derivatives/preproc/fmriprep/v1"])
def test_fmriprep_is_found_anywhere_in_the_study(tmp_path, add_run, events, folder):
    add_run(".", "run-1"), add_run(f"{folder}/sourcedata/raw", "run-1")
    run = add_run(folder)
    assert_array_equal(read_bids(tmp_path, 1).data, read_fmri(run, events).data)


def test_runs_under_spms_names_are_pointed_out(tmp_path, add_run):
    add_run(".", "run-1")
    run = add_run("derivatives/spm", "run-1")
    run.rename(run.with_name(f"wr{run.name}"))
    with pytest.warns(UserWarning, match="wrsub-01.*read_fmri.*raw runs"):
        read_bids(tmp_path, 1)


@pytest.mark.parametrize("folder", ["derivatives/fmriprep/v24", "derivatives", "fmriprep"])
def test_both_readers_inherit_times_from_the_raw_run(tmp_path, add_run, events, folder):
    raw, run = add_run(".", "run-1"), add_run(folder, "run-1_desc-preproc")
    truth = read_fmri(run, events, t_r=2.5, start_time=1).data
    times = [2.5 * k + 1 for k in range(40)]
    raw.with_suffix(".json").write_text(json.dumps({"VolumeTiming": times}))
    assert_allclose(read_bids(tmp_path, 1).data, truth)
    assert_allclose(read_fmri(run, events).data, truth)


def test_an_empty_folder_of_fmriprep(tmp_path, add_run, events):
    add_run(".", "run-1")
    (tmp_path / "derivatives" / "fmriprep").mkdir(parents=True)
    with pytest.warns(UserWarning, match="fmriprep has no NIfTI runs.*raw runs"):
        read_bids(tmp_path, 1)
    run = add_run("derivatives/fmriprep/v24")
    assert_array_equal(read_bids(tmp_path, 1).data, read_fmri(run, events).data)
