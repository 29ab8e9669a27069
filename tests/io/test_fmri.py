import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix
from nilearn.maskers import NiftiMasker
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode.io import read_betas, read_bids, read_fmri

AFFINE = np.diag([2.0, 3.0, 4.0, 1.0])
EVENTS = "onset\tduration\ttrial_type\n30.5\t2\tnull\n0\t2\tdog\n50\t2\tn/a\n72\t2\tNA\n"


def save(path, values, step=2.0, unit="sec"):
    image = nib.Nifti1Image(values, AFFINE)
    image.header.set_zooms((2, 3, 4, step)[: values.ndim])
    image.header.set_xyzt_units("mm", unit)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path


@pytest.fixture
def values(rng):
    return rng.integers(950, 1050, (3, 4, 5, 40)).astype(float)


@pytest.fixture
def mask(rng):
    return nib.Nifti1Image((rng.random((3, 4, 5)) < 0.6).astype(np.uint8), AFFINE)


@pytest.fixture
def bold(tmp_path, values):
    return save(tmp_path / "run-1_bold.nii.gz", values)


@pytest.fixture
def events(tmp_path):
    (path := tmp_path / "run-1_events.tsv").write_text(EVENTS)
    return path


def masked(bold, mask, confounds=None):
    masker = NiftiMasker(mask, detrend=True, standardize="zscore_sample").fit()
    return masker.transform(bold, confounds=confounds)


def windows(signals):
    return [signals[first : first + 2].mean(axis=0) for first in (18, 2, 38)]


def test_defaults_equal_nilearn(bold, events, mask):
    trials = read_fmri([bold, bold], [events, events], mask=mask)
    assert_allclose(trials.data, windows(masked(bold, mask)) * 2, atol=1e-10)
    assert list(trials.labels) == ["null", "dog", "NA"] * 2
    assert list(trials.runs) == [1, 1, 1, 2, 2, 2]
    assert list(trials.metadata.onset[:3]) == [30.5, 0, 72]
    assert trials.left_out["unlabelled events"] == 2


def test_a_long_compressed_run_is_read_in_pieces(tmp_path, events, rng):
    values = rng.integers(0, 4, (40, 40, 40, 40), dtype=np.int16)
    bold = save(tmp_path / "long.nii.gz", values)
    trials = read_fmri(bold, events, detrend=False, standardize=False)
    assert_array_equal(trials.data, windows(values.reshape(-1, 40).T))


def test_slope_and_intercept(tmp_path, values, events):
    image = nib.Nifti1Image(values.astype(">i2"), AFFINE)
    image.header.set_slope_inter(-0.5, 1e6)
    image.to_filename(path := tmp_path / "scaled.nii")
    trials = read_fmri(path, events, t_r=2, detrend=False, standardize=False)
    assert_array_equal(trials.data, windows(1e6 - 0.5 * values.reshape(-1, 40).T))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + EVENTS.replace("\n", "\r\n"),
        "Session 1\n\n" + EVENTS.replace("\t", ";").replace(".", ",") + ";;\n",
        EVENTS.replace("onset", "Onset ").replace("trial_type", "TRIAL_TYPE").replace("\t", ","),
    ],
)
def test_events_as_people_save_them(bold, events, text):
    clean = read_fmri(bold, events)
    events.write_bytes(text.encode())
    trials = read_fmri(bold, events)
    assert_array_equal(trials.data, clean.data)
    assert_array_equal(trials.labels, clean.labels)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trial_type", "word", "'onset', 'duration', 'word'.*label="),
        ("72", "73", "'NA' at 73 s .line 5"),
        ("72", "n/a", "no onset on line 5"),
        ("72", "1:12", "line 5 .* '1:12'"),
    ],
)
def test_bad_events_are_named(bold, events, old, new, message):
    events.write_text(EVENTS.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_fmri(bold, events)


def test_runs_and_events_must_pair_up(tmp_path, values, bold, events):
    with pytest.raises(ValueError, match="2 runs, but events_files has 1"):
        read_fmri([bold, bold], [events])
    second = save(tmp_path / "run-10_bold.nii", values)
    with pytest.raises(ValueError, match="another run"):
        read_fmri([bold, second], [tmp_path / "run-10_events.tsv", events])


@pytest.mark.parametrize(
    ("step", "unit", "sidecar", "valid"),
    [
        (2000, "msec", None, True),
        (2, "unknown", None, True),
        (0, "sec", 2, True),
        (2000, "msec", 2, True),
        (0, "sec", None, False),
        (1, "unknown", None, False),
        (2000, "sec", None, False),
        (2, "msec", None, False),
        (2.5, "sec", 2, False),
    ],
)
def test_repetition_time(tmp_path, values, bold, events, step, unit, sidecar, valid):
    other = save(tmp_path / "other.nii.gz", values, step, unit)
    if sidecar:
        (tmp_path / "other.json").write_text(json.dumps({"RepetitionTime": sidecar}))
    if not valid:
        with pytest.raises(ValueError, match="t_r="):
            read_fmri(other, events)
    trials = read_fmri(other, events, t_r=None if valid else 2)
    assert_array_equal(trials.data, read_fmri(bold, events).data)


def test_masks(bold, events, mask):
    inside, clean = mask.get_fdata(), read_fmri(bold, events, mask).data
    assert_array_equal(
        read_fmri(bold, events, nib.Nifti1Image(inside, AFFINE + np.eye(4, k=3) * 1e-6)).data, clean
    )
    with pytest.raises(ValueError, match=r"(?s)\[\[2\..*\[\[-2\."):
        read_fmri(bold, events, nib.Nifti1Image(inside, AFFINE * [-1, 1, 1, 1]))
    probability = nib.Nifti1Image(0.1 + 0.8 * inside, AFFINE)
    with pytest.raises(ValueError, match="mask_threshold"):
        read_fmri(bold, events, probability)
    assert_array_equal(read_fmri(bold, events, probability, mask_threshold=0.5).data, clean)


def test_dead_voxels_leave_data_and_mask(tmp_path, values, bold, events):
    values[0, 0, 0], values[0, 0, 1] = 0.1, np.nan
    trials = read_fmri([bold, save(tmp_path / "dead.nii", values)], [events] * 2)
    assert_allclose(trials.data[3:], read_fmri(bold, events).data[:, 2:])
    assert list(trials.mask.get_fdata()[0, 0]) == [0, 0, 1, 1, 1]
    assert trials.left_out["flat or NaN voxels"] == 2
    values[1, 2, 3, 7] = np.nan
    with pytest.raises(ValueError, match=r"\(1, 2, 3\) .* volume 7"):
        read_fmri(save(tmp_path / "gap.nii", values), events)


def test_a_cut_file_is_named(bold, events):
    bold.write_bytes(bold.read_bytes()[:-500])
    with pytest.raises(OSError, match="run-1_bold"):
        read_fmri(bold, events)


def test_confounds(tmp_path, bold, events, mask, rng):
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=["x", "fd", "other"])
    table.loc[0, "fd"] = np.nan
    table.to_csv(named := tmp_path / "c.tsv", sep="\t", na_rep="n/a", index=False)
    used = table[["x", "fd"]].bfill().to_numpy()
    np.savetxt(bare := tmp_path / "motion.txt", used)
    truth = windows(masked(bold, mask, used))
    for source, columns in (named, ["x", "fd"]), (table, ["x", "fd"]), (bare, None), (used, None):
        trials = read_fmri(bold, events, mask, confounds=source, confound_columns=columns)
        assert_allclose(trials.data, truth, atol=1e-9)


def test_glm_recovers_overlapping_responses(tmp_path, rng):
    table = pd.DataFrame({"onset": [4.0, 9, 15, 40], "duration": 2.0, "trial_type": list("abcd")})
    design = make_first_level_design_matrix(2.0 * np.arange(40), table, drift_model="polynomial")
    betas = rng.normal(size=(6, 8))
    bold = save(tmp_path / "glm.nii", (design.to_numpy() @ betas).T.reshape(2, 2, 2, 40))
    table.loc[1, "trial_type"] = "n/a"
    trials = read_fmri(bold, table, method="glm", standardize=False)
    assert_allclose(trials.data, betas[[0, 2, 3]], atol=1e-8)
    with pytest.raises(ValueError, match="told apart"):
        read_fmri(bold, pd.concat([table, table[:1]]), method="glm")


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
    truth = read_fmri(files, [events] * 2, mask, t_r=2, delay=3, confounds=[motion] * 2)
    assert_allclose(trials.data, truth.data)


def test_nifti_betas(values, bold, mask):
    inside = mask.get_fdata() > 0
    assert_array_equal(read_betas(bold, range(40), mask).data, values[inside].T)
    volumes = [nib.Nifti1Image(values[..., k], AFFINE) for k in range(9)]
    assert_array_equal(read_betas(volumes, range(9), mask).data, values[inside].T[:9])


def test_surface_betas_keep_vertex_order(tmp_path, rng):
    maps = rng.normal(size=(3, 7)).astype(np.float32)
    pair = tmp_path / "left.func.gii", tmp_path / "right.func.gii"
    for path, half in zip(pair, (maps[:, :4], maps[:, 4:]), strict=True):
        nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in half]).to_filename(path)
    assert_array_equal(read_betas([pair], list("abc")).data, maps)

    surface = nib.cifti2.BrainModelAxis.from_surface
    models = surface([3, 0, 1], 4, "cortex_left") + surface([0, 1, 2], 3, "cortex_right")
    axes = nib.cifti2.ScalarAxis(list("abc")), models
    nib.Cifti2Image(maps[:, [3, 0, 1, 4, 5, 6]], axes).to_filename(
        path := tmp_path / "b.dscalar.nii"
    )
    maps[:, 2] = np.nan
    assert_array_equal(read_betas(path, list("abc")).data, maps)
    assert_array_equal(read_betas(path, list("abc"), structures=["cortex_right"]).data, maps[:, 4:])


def test_real_events_files(data_dir, rng):
    bold = nib.Nifti1Image(rng.normal(size=(1, 1, 2, 2500)), AFFINE)
    files = sorted((data_dir / "formats" / "events").iterdir())
    with pytest.raises(ValueError, match="'stim_file'"):
        read_fmri(bold, files[0], t_r=2)
    with pytest.raises(ValueError, match="no onset on line 2"):
        read_fmri(bold, files[0], t_r=2, label="stim_file")
    for file in files[1:]:
        labels = pd.read_csv(file, sep="\t").trial_type.dropna().str.strip()
        assert list(read_fmri(bold, file, t_r=2).labels) == list(labels)


def test_haxby(data_dir, expected):
    folder, figures = data_dir / "haxby", expected["haxby"]
    bolds, events = (sorted(folder.glob(pattern)) for pattern in ("*_bold*", "*_events*"))
    trials = read_fmri(bolds, events, mask=folder / "mask.nii.gz", delay=0, window=22.5)
    assert trials.data.shape == (figures["n_trials"], figures["n_voxels"])
    assert np.abs(trials.data).mean() == pytest.approx(figures["mean_abs_value"], abs=1e-5)
    stability = np.max(nd.preprocessing.stability(trials))
    assert stability == pytest.approx(figures["max_stability"], abs=1e-5)
    model = nd.rsa.similarity(trials[trials.runs > 6])
    result = nd.rsa.decode_pairs(trials[trials.runs <= 6], model, n_voxels=100)
    nested = figures["nested_100_voxels_runs_1to6_against_runs_7to12"]
    assert (result.n_correct, result.n_pairs) == (nested["n_correct"], nested["n_pairs"])
    accuracy = nd.naive_bayes.decode_trials(trials).accuracy
    assert round(accuracy * len(trials)) == figures["naive_bayes_leave_one_run_out_correct"]


def test_metadata_loses_nothing(bold, events):
    events.write_text(
        "onset\ttrial_type\titem\tkeys\tprime\trt\n0\ta\t007\t1,234\tnull\t0.5\n"
        "9\tb\t07\t2\tnull\tn/a\n"
    )
    metadata = read_fmri(bold, events).metadata
    assert metadata[["item", "keys", "prime"]].to_numpy().tolist() == [
        ["007", "1,234", "null"],
        ["07", "2", "null"],
    ]
    assert_array_equal(metadata["rt"], [0.5, np.nan])


def test_bids_ignores_copies_and_warns_of_raw_runs(tmp_path, values):
    func = tmp_path / "sub-01" / "func"
    save(func / "sub-01_task-a_bold.nii.gz", values)
    (func / "sub-01_task-a_bold.nii.gz.bak").touch()
    (func / "sub-01_task-a_events.tsv").write_text(EVENTS)
    (func / "sub-01_task-a_old_events.tsv").write_text(EVENTS.replace("dog", "cat"))
    (tmp_path / "derivatives" / "fmriprep" / "sub-02").mkdir(parents=True)
    with pytest.warns(UserWarning, match="raw runs"):
        assert list(read_bids(tmp_path, "01").labels) == ["null", "dog", "NA"]


def test_afni_betas_with_a_file_of_repeated_labels(tmp_path, values):
    nib.Nifti1Image(values[:, :, :, None, :3], AFFINE).to_filename(tmp_path / "betas.nii.gz")
    (tmp_path / "words.txt").write_text("hot dog\nice cream\nhot dog\n")
    trials = read_betas(tmp_path / "betas.nii.gz", tmp_path / "words.txt")
    assert list(trials.labels) == ["hot dog", "ice cream", "hot dog"]
    assert_array_equal(trials.data, values[..., :3].reshape(-1, 3).T)


def test_complex_images_are_refused(tmp_path, values, events):
    with pytest.raises(ValueError, match="complex128"):
        read_fmri(save(tmp_path / "phase.nii", values * (1 + 1j)), events)
