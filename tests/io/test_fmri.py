import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from fmri_files import AFFINE, EVENTS, save
from nilearn.glm.first_level import make_first_level_design_matrix
from nilearn.maskers import NiftiMasker
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode.io import read_betas, read_fmri


def masked(bold, mask, confounds=None, **options):
    masker = NiftiMasker(mask, detrend=True, standardize="zscore_sample", **options).fit()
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
    model = nd.rsa.similarity(trials[trials.runs > 6], across_runs=False)
    result = nd.rsa.decode_pairs(trials[trials.runs <= 6], model, n_voxels=100, across_runs=False)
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


def test_complex_images_are_refused(tmp_path, values, events):
    with pytest.raises(ValueError, match="complex128"):
        read_fmri(save(tmp_path / "phase.nii", values * (1 + 1j)), events)


def test_start_time_of_the_sidecar(tmp_path, bold, events):
    shifted, plain = read_fmri(bold, events, delay=3).data, read_fmri(bold, events).data
    (tmp_path / "run-1_bold.json").write_text('{"StartTime": 1}')
    assert_array_equal(read_fmri(bold, events).data, shifted)
    assert_array_equal(read_fmri(bold, events, t_r=2).data, shifted)
    assert_array_equal(read_fmri(bold, events, start_time=0).data, plain)
    (tmp_path / "run-1_bold.json").write_text('{"StartTime": "1 s"}')
    with pytest.raises(ValueError, match="start_time="):
        read_fmri(bold, events)
    assert_array_equal(read_fmri(bold, events, start_time=1).data, shifted)


def test_uneven_volumes(tmp_path, rng):
    taken = np.flatnonzero(np.arange(120) % 6 < 4)  # four volumes a second apart, then a pause
    table = pd.DataFrame({"onset": [4.0, 11, 30, 61], "duration": 2.0, "trial_type": list("abcd")})
    design = make_first_level_design_matrix(np.arange(120.0), table, drift_model="polynomial")
    betas = rng.normal(size=(6, 8))
    signals = design.to_numpy()[taken] @ betas
    bold = save(tmp_path / "sparse.nii", signals.T.reshape(2, 2, 2, -1), step=1)
    (tmp_path / "sparse.json").write_text(json.dumps({"VolumeTiming": taken.tolist()}))
    trials = read_fmri(bold, table, detrend=False, standardize=False)
    means = [signals[(t + 4 <= taken) & (taken < t + 8)].mean(axis=0) for t in table.onset]
    assert_allclose(trials.data, means)
    assert_allclose(
        read_fmri(bold, table, method="glm", standardize=False).data, betas[:4], atol=0.03
    )


@pytest.mark.parametrize("times", [range(39), range(0, 80_000, 2000), range(40, 0, -1), "2" * 40])
def test_unsound_volume_timing(tmp_path, bold, events, times):
    clean = read_fmri(bold, events).data
    (tmp_path / "run-1_bold.json").write_text(json.dumps({"VolumeTiming": list(times)}))
    with pytest.raises(ValueError, match=r"VolumeTiming.*t_r="):
        read_fmri(bold, events)
    with pytest.warns(UserWarning, match="overrides"):
        assert_array_equal(read_fmri(bold, events, t_r=2).data, clean)


@pytest.mark.parametrize("method", ["window", "glm", "lss"])
def test_dummy_scans_take_no_part(tmp_path, bold, values, events, method):
    options = {"method": method, "high_pass": 0.02}
    truth = read_fmri(bold, events, dummy_scans=2, **options).data
    values[..., 0], values[..., 1] = np.nan, 1e4
    bright = save(tmp_path / "bright.nii", values)
    flags = pd.DataFrame(np.eye(40, 2)).add_prefix("non_steady_state_outlier0")
    for choice in {"dummy_scans": 2}, {"confounds": flags}:
        assert_allclose(read_fmri(bright, events, **options, **choice).data, truth, atol=1e-8)


def test_dummy_scans_keep_their_place_in_time(tmp_path, bold, values, events):
    cut = read_fmri(save(tmp_path / "cut.nii", values[..., 2:]), events, start_time=4)
    assert_allclose(read_fmri(bold, events, dummy_scans=2).data, cut.data)


def test_windows_use_steady_volumes_only(bold, values, events):
    raw = {"detrend": False, "standardize": False}
    assert_array_equal(
        read_fmri(bold, events, dummy_scans=3, **raw).data[1], values[..., 3].ravel()
    )
    spikes = np.eye(40)[:, 2:4]
    for choice in {"dummy_scans": 4}, {"confounds": spikes}:
        trials = read_fmri(bold, events, **choice)
        assert list(trials.labels) == list(trials.metadata.trial_type) == ["null", "NA"]
        assert trials.left_out["events in censored volumes"] == 1


def test_confounds_by_pattern(bold, events, rng):
    motion = pd.DataFrame(
        rng.normal(size=(40, 3)), columns=["trans_x", "trans_y", "trans_x_power2"]
    )
    moved = motion.assign(motion_outlier00=np.eye(40)[9], motion_outlier01=np.eye(40)[25])

    def read(tables, columns=None):
        return read_fmri([bold] * 2, [events] * 2, confounds=tables, confound_columns=columns).data

    wanted = ["trans_?", "motion_outlier*"]
    by_hand = [table.drop(columns="trans_x_power2") for table in (motion, moved)]
    assert_allclose(read([motion, moved], wanted), read(by_hand), atol=1e-10)
    assert_allclose(read([motion] * 2, "motion_outlier*"), read(None), atol=1e-10)
    with pytest.raises(ValueError, match=r"run 1 has no columns.*'motion_outlier\*'"):
        read([motion, moved], ["motion_outlier00"])
    with pytest.raises(ValueError, match=r"run 2: Confound 'trans_y' has no value for volume 2"):
        read([motion, moved.assign(trans_y=np.nan)], wanted)
    with pytest.raises(ValueError, match=r"matches 'tarns_\*'"):
        read([motion, moved], ["tarns_*"])


@pytest.mark.parametrize("method", ["window", "glm", "lss"])
def test_events_past_the_end_can_be_dropped(bold, events, method):
    clean = read_fmri(bold, events, method=method)
    events.write_text(EVENTS + "78\t2\tlate\n500\t2\tlater\n")
    with pytest.raises(ValueError, match=r'late.*line 6.*on_outside="drop"'):
        read_fmri(bold, events, method=method)
    trials = read_fmri(bold, events, method=method, on_outside="drop")
    assert_allclose(trials.data, clean.data)
    assert list(trials.labels) == list(trials.metadata.trial_type) == list(clean.labels)
    assert trials.left_out["events outside their run"] == 2
    with pytest.raises(ValueError, match="No event lies within"):
        read_fmri(bold, clean.metadata.assign(onset=4000), method=method, on_outside="drop")


@pytest.mark.parametrize("method", ["glm", "lss"])
@pytest.mark.parametrize("duration", [0.5, 2.0])
def test_instants_give_betas_of_the_same_scale(tmp_path, method, duration):
    table = pd.DataFrame({"onset": [5.0, 45, 85, 125], "duration": duration, "trial_type": "a"})
    response = make_first_level_design_matrix(np.arange(160.0), table)["a"].to_numpy()
    bold = save(tmp_path / "equal.nii", np.tile(response, (1, 1, 2, 1)), step=1)
    table["duration"] = [duration, 0, duration, 0.01]
    tables = [table, table.assign(duration=0)]
    trials = read_fmri([bold] * 2, tables, method=method, standardize=False)
    assert_allclose(trials.data, 1, atol=0.1)


@pytest.mark.parametrize("option", [{"delay": 4.0}, {"window": 4.0}, {"window": None}])
def test_betas_have_no_window(bold, events, option):
    with pytest.raises(ValueError, match="method='window' only"):
        read_fmri(bold, events, method="glm", **option)


@pytest.mark.filterwarnings("ignore:.*null duration")
@pytest.mark.parametrize("duration", [0.0, 1.5])
def test_separate_betas_equal_nilearns_designs(bold, values, duration):
    table = pd.DataFrame({"onset": np.arange(3.0, 60, 4.5), "duration": duration})
    options = {"method": "lss", "high_pass": 0.02, "detrend": False, "standardize": False}
    trials = read_fmri(bold, table.assign(trial_type="word"), **options)
    for k, betas in enumerate(trials.data):
        split = table.assign(trial_type=np.where(table.index == k, "own", "rest"))
        design = make_first_level_design_matrix(2.0 * np.arange(40), split, high_pass=0.02)
        assert_allclose(betas, np.linalg.lstsq(design, values.reshape(-1, 40).T)[0][0], atol=1e-6)


def test_high_pass_equals_nilearn(bold, events, mask):
    cosine = {"t_r": 2.0, "high_pass": 0.03, "clean_args": {"filter": "cosine"}}
    truth = windows(masked(bold, mask, **cosine))
    assert_allclose(read_fmri(bold, events, mask, high_pass=0.03).data, truth, atol=1e-9)
    with pytest.raises(ValueError, match="in Hz"):
        read_fmri(bold, events, high_pass=128)


def test_smoothing_equals_nilearn(tmp_path, bold, values, events, mask):
    truth = windows(masked(bold, mask, smoothing_fwhm=5))
    integers = save(tmp_path / "int.nii", values.astype(np.int16))
    assert_allclose(read_fmri(integers, events, mask, smoothing_fwhm=5).data, truth, atol=1e-9)


def test_smoothing_revives_no_voxel(tmp_path, values, events):
    values[0, 0, 0], values[0, 0, 1] = 0, np.nan
    bold = save(tmp_path / "dead.nii", values)
    assert read_fmri(bold, events, smoothing_fwhm=6).left_out["flat or NaN voxels"] == 2
    with pytest.raises(ValueError, match="smoothing_fwhm"):
        read_fmri(bold, events, smoothing_fwhm=-6)
    with pytest.raises(ValueError, match=r"smoothing_fwhm=0\.006 .* width in mm"):
        read_fmri(bold, events, smoothing_fwhm=0.006)


def test_a_file_for_each_volume_and_a_mask_of_nan(tmp_path, values, events, mask):
    values[..., 1:] += 0.25  # so the first file alone holds integers
    clean = read_fmri(save(tmp_path / "whole.nii", values), events, mask).data
    files = [tmp_path / f"f{k}.img" for k in range(40)]
    for k, file in enumerate(files):
        nib.save(nib.Nifti1Pair(values[..., k].astype("f4" if k else "i2"), AFFINE), file)
    spm_mask = nib.Nifti1Image(np.where(mask.get_fdata(), 1, np.nan), AFFINE)
    assert_array_equal(read_fmri(files, events, spm_mask, t_r=2).data, clean)
    assert_array_equal(read_fmri([files] * 2, [events] * 2, mask, t_r=2).data[3:], clean)
    with pytest.raises(ValueError, match="t_r="):
        read_fmri(files, events)
    with pytest.raises(ValueError, match="a list for each"):
        read_fmri(files[:1] * 80, [events] * 2, t_r=2)
    with pytest.raises(ValueError, match="out of order"):
        read_fmri(sorted(files), events, t_r=2)
    in_order = sorted(sorted(files), key=lambda file: (len(str(file)), str(file)))
    assert_array_equal(read_fmri(in_order, events, mask, t_r=2).data, clean)


def test_a_run_on_a_surface(events, rng):
    signals = rng.normal(size=(642, 40)).astype(np.float32)
    signals[5] = 0
    image = nib.MGHImage(signals.reshape(107, 1, 6, 40, order="F"), np.eye(4))
    image.header["tr"] = 2000
    trials = read_fmri(image, events, detrend=False, standardize=False)
    signals[5] = np.nan
    assert_allclose(trials.data, windows(signals.T), atol=1e-6)
    assert trials.mask is None


@pytest.mark.parametrize(("unit", "size"), [("mm", 1), ("meter", 1e-3), ("micron", 1e3)])
@pytest.mark.parametrize("mask_affine", [None, "copied", "mm"])
def test_the_mask_keeps_the_space_in_mm(tmp_path, values, bold, events, unit, size, mask_affine):
    in_mm = nib.affines.from_matvec(AFFINE[:3, :3], [-10, 20, 30])
    affine = np.diag([size, size, size, 1]) @ in_mm
    image = nib.Nifti1Image(values, affine)
    image.set_sform(affine, "mni"), image.set_qform(affine, "scanner")
    image.header.set_xyzt_units(unit)
    mask = mask_affine and nib.Nifti1Image(
        np.ones((3, 4, 5)), in_mm if mask_affine == "mm" else affine
    )
    trials = read_fmri(image, events, mask, t_r=2, smoothing_fwhm=4)
    assert_allclose(trials.data, read_fmri(bold, events, smoothing_fwhm=4).data, atol=1e-6)
    for found in trials.mask, read_betas(image, range(40), mask).mask:
        found.to_filename(tmp_path / "mask.nii")
        header = nib.load(tmp_path / "mask.nii").header
        assert (header["sform_code"], header["qform_code"]) == (4, 1)
        assert header.get_xyzt_units()[0] == "mm"
        assert_allclose(
            [found.affine, header.get_sform(), header.get_qform()], [in_mm] * 3, atol=1e-4
        )


def test_the_space_may_come_from_the_mask(bold, events, mask):
    mask.set_sform(AFFINE, "mni")
    assert read_fmri(bold, events, mask).mask.header["sform_code"] == 4


def test_a_unit_that_cannot_be_true(bold, events):
    image = nib.load(bold)
    image.header.set_xyzt_units("meter", "sec")
    with pytest.raises(ValueError, match=r"4000 mm.*set_xyzt_units\('mm', 'sec'\)"):
        read_fmri(image, events)
    image.header.set_xyzt_units("mm", "sec")
    assert_array_equal(read_fmri(image, events).mask.affine, AFFINE)
