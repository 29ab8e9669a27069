"""Participants who differ in their voxels, channels and words; regions; parts of trials."""

import itertools

import mne
import naive_rsa as naive
import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode import naive_bayes, rsa
from neurodecode.preprocessing import Neighbourhoods
from neurodecode.stats._permutations import Permutations

GRID, SEEDED = np.diag([3.0, 3, 3, 1]), {"n_permutations": 9, "random_state": 0}
CHANNELS = ["Fz", "Cz", "Pz", "C3", "C4", "Oz"]


def mask(voxels, affine=GRID):
    return nibabel.Nifti1Image(
        np.isin(np.arange(36), voxels).reshape(4, 3, 3).astype(np.uint8), affine
    )


def in_mask(rng, voxels):
    trials = naive.study(rng, n_voxels=len(voxels))[0]
    return nd.Trials(trials.data, trials.labels, trials.runs, mask=mask(voxels))


def with_channels(rng, names=CHANNELS):
    trials, info = naive.study(rng, n_voxels=4 * len(names))[0], mne.create_info(names, 100, "eeg")
    data = trials.data.reshape(30, -1, 4)
    return nd.Trials(
        data,
        trials.labels,
        trials.runs,
        info=info.set_montage("biosemi32"),
        times=np.arange(4) / 100,
    )


@pytest.fixture
def model(rng):
    return naive.study(rng)[1]


@pytest.fixture(params=["pairwise", "pearson", "naive_bayes"])
def searchlight(request, model):
    if request.param == "naive_bayes":
        return naive_bayes.searchlight
    return lambda trials, radius=None, **options: rsa.searchlight(
        trials, model, radius, request.param, **options
    )


def test_each_place_is_the_mean_of_those_who_have_it(rng, searchlight):
    voxels = {"ann": np.arange(0, 30), "bo": np.arange(3, 33), "cy": np.r_[0:9, 12:35]}
    group = {name: in_mask(rng, own) for name, own in voxels.items()}
    result, literal = searchlight(group, 4.5, **SEEDED), np.full((3, 35), np.nan)
    for row, name in zip(literal, group, strict=True):
        row[voxels[name]] = searchlight(group[name], 4.5).scores
    assert_allclose(result.participant_scores, literal)
    assert_array_equal(result.n_participants, np.isfinite(literal).sum(axis=0))
    assert_allclose(result.scores, [*np.nanmean(literal, axis=0)[:33], np.nan, np.nan])
    assert np.isfinite(searchlight(group, 4.5, min_participants=1).scores).all()
    frame = result.to_frame(participants=True).set_index(["participant", "x", "y", "z"])
    assert frame["score"]["bo", 0, 3, 0] == literal[1, 3]


@pytest.mark.parametrize("statistic", ["pairwise", "pearson", "spearman"])
@pytest.mark.parametrize("lack_words", [False, True])
def test_one_permutation_of_all_words_serves_everyone(rng, model, statistic, lack_words):
    group = [in_mask(rng, np.arange(k, 30 + k)) for k in range(3)]
    if lack_words:
        group = [t[~np.isin(t.labels, naive.words(10)[k : 2 * k + 1])] for k, t in enumerate(group)]
    result = rsa.searchlight(group, model, 6, statistic, n_permutations=103, random_state=0)
    orders = Permutations.create(103, 0, 10).draw(slice(0, 103))
    for k in 0, 102:  # the first ones follow each participant, and the later ones need not
        moved = model.iloc[orders[k]].set_axis(model.index)
        assert result.null_distribution[k] == pytest.approx(
            np.nanmax(rsa.searchlight(group, moved, 6, statistic).scores)
        )


def test_channels_are_matched_by_name_and_bad_ones_left_out(rng, searchlight):
    first, whole = with_channels(rng, CHANNELS[:5]), with_channels(rng)
    second = whole.select(channels=["oz", "C3", "Pz", "Fz", "C4", "Cz"])
    second.info["bads"] = ["C3"]
    result = searchlight([first, second], 120, time_radius=0.01, min_participants=1)
    alone = searchlight(
        whole.select(channels=["Fz", "Cz", "Pz", "C4", "Oz"]), 120, time_radius=0.01
    )
    assert result.to_evoked().ch_names == list(result.axes["sensor"]) == CHANNELS
    assert_allclose(result.participant_scores[1], np.insert(alone.scores, 3, np.nan, axis=0))
    assert_array_equal(result.n_participants[:, 0], [2, 2, 2, 1, 2, 1])
    hoods = Neighbourhoods.sensors(whole, 120, 0.01)
    assert_allclose(
        searchlight([first, second], neighbourhoods=hoods).participant_scores,
        result.participant_scores,
    )


def test_a_study_uses_the_words_that_each_has(rng, model):
    lacking = {"ann": [0, 1], "bo": [1, 7], "cy": [9]}
    brains = {
        n: (t := naive.study(rng)[0])[~np.isin(t.labels, np.array(naive.words(10))[k])]
        for n, k in lacking.items()
    }
    study = rsa.decode_study(brains, {"text": model}, n_voxels=15, **SEEDED)
    assert (len(study.labels), len(study.words_left_out)) == (10, 0)
    orders, nulls = Permutations.create(9, 0, 10).draw(slice(0, 9)), []
    for name, trials in brains.items():
        own = np.unique(trials.labels)
        moved = [model.iloc[order].set_axis(model.index).loc[own] for order in [range(10), *orders]]
        literal = [rsa.decode_pairs(trials, each, n_voxels=15).accuracy for each in moved]
        cell = study.cell(name, "text")
        assert [cell.accuracy, *cell.null_distribution] == literal
        nulls.append(literal)
    means = np.mean(nulls, axis=0)
    assert study.summary()[["mean", "pvalue"]].iloc[0].tolist() == pytest.approx(
        [means[0], np.mean(means >= means[0])]
    )


def test_a_groups_matrix_and_ceiling_use_the_words_that_each_has(rng):
    brains = [
        rsa.similarity(pd.DataFrame(rng.random((9, 20)), range(k, k + 9)), "euclidean")
        for k in range(3)
    ]
    group, frames = rsa.group_similarity(brains).to_frame(), [brain.to_frame() for brain in brains]
    levels = [brain.values[np.triu_indices(9, 1)].mean() for brain in brains]
    for i, j in itertools.combinations(range(11), 2):
        terms = [
            f.loc[i, j] - level for f, level in zip(frames, levels, strict=True) if {i, j} <= set(f)
        ]
        assert group.loc[i, j] == pytest.approx(np.mean(terms or [0]) + np.mean(levels))
    truth = pd.DataFrame(rng.standard_normal((12, 20)))
    for method in "spearman", "pearson", "pairwise":
        ceiling = rsa.noise_ceiling([truth.drop(k) for k in range(4)], method)
        assert 0.97 < ceiling.lower <= ceiling.upper + 1e-12


def test_decode_trials_of_a_group(rng):
    group = {"ann": with_channels(rng), "bo": with_channels(rng, CHANNELS[:0:-1])}
    result = naive_bayes.decode_trials(group, contributions=True, **SEEDED)
    each = [
        naive_bayes.decode_trials(trials, contributions=True, **SEEDED) for trials in group.values()
    ]
    frame = result.to_frame(participants=True)
    assert frame[["participant", "score", "pvalue"]].values.tolist() == [
        [name, own.score, own.pvalue] for name, own in zip(group, each, strict=True)
    ]
    assert_allclose(
        result.null_distribution, np.mean([own.null_distribution for own in each], axis=0)
    )
    assert_array_equal(result.confusion, each[0].confusion + each[1].confusion)
    assert_allclose(result.contributions[:, 0], each[0].contributions[:, 0])
    assert_allclose(
        result.contributions[:, 1], (each[0].contributions[:, 1] + each[1].contributions[:, -1]) / 2
    )
    with pytest.raises(ValueError, match="For participant bo: Class 'w000' has only 1"):
        naive_bayes.decode_trials(group | {"bo": group["bo"][np.r_[0, 1:10, 11:20, 21:30]]})


def test_participants_with_other_classes_have_their_own_chance(rng):
    group = [with_channels(rng), (trials := with_channels(rng))[trials.labels < "w005"]]
    assert naive_bayes.decode_over_time(group).chance == pytest.approx((1 / 10 + 1 / 5) / 2)


def test_regions_from_masks_for_all_and_for_each(rng, model, searchlight):
    group = {"ann": in_mask(rng, np.arange(27)), "bo": in_mask(rng, np.arange(12, 36))}
    masks = {"front": mask(range(9)), "middle": mask(range(6, 30)), "none": mask([])}
    result = searchlight(group, neighbourhoods=Neighbourhoods.regions(masks, group["ann"].mask))
    assert result.n_participants.tolist() == [1, 2, 0]
    whole = Neighbourhoods.regions({"middle": mask(range(36))}, mask(range(36)))
    for trials, scores in zip(group.values(), result.participant_scores, strict=True):
        assert scores[1] == pytest.approx(
            searchlight(trials.select(mask=masks["middle"]), neighbourhoods=whole).scores[0]
        )
    moved = nd.Trials(
        group["bo"].data,
        group["bo"].labels,
        group["bo"].runs,
        mask=mask(range(12, 36), 2 * GRID - np.diag([0, 0, 0, 1])),
    )
    own = {
        "bo": Neighbourhoods.regions({"middle": mask(range(30), moved.mask.affine)}, moved.mask),
        "ann": Neighbourhoods.regions(masks, group["ann"].mask),
    }
    assert_allclose(
        searchlight(group | {"bo": moved}, neighbourhoods=own).participant_scores,
        result.participant_scores,
    )


def test_a_number_among_the_names_of_regions_stays_a_number(rng, model, tmp_path):
    group = {"ann": in_mask(rng, np.arange(36)), "bo": in_mask(rng, np.arange(36))}
    masks = {"V1": mask(range(18)), 2: mask(range(18, 36))}
    study = rsa.decode_study(group, {"text": model}, regions=masks, n_voxels=6, **SEEDED)
    literal = rsa.decode_pairs(group["bo"].select(mask=masks[2]), model, n_voxels=6, **SEEDED)
    for each in study, nd.io.read_result(study.save(tmp_path / "study.h5")):
        assert_allclose(each.cell("bo", "text", region=2).margins, literal.margins)

    whole = group["ann"].mask
    one_each = [Neighbourhoods.regions({name: masks[name]}, whole) for name in masks]
    for hoods, count in (Neighbourhoods.regions(masks, whole), 2), (one_each, 1):
        result = naive_bayes.searchlight(group, neighbourhoods=hoods)
        frame = nd.io.read_result(result.save(tmp_path / "map.h5")).to_frame()
        assert frame[["region", "n_participants"]].values.tolist() == [["V1", count], [2, count]]


def test_a_searchlight_without_places_names_the_patches_of_a_surface(rng):
    trials = nd.Trials(rng.standard_normal((20, 3)), np.arange(20) % 2)
    with pytest.raises(ValueError, match=r"Neighbourhoods\.patches\(mesh, radius\)"):
        naive_bayes.searchlight(trials, cv=2)
    patches = Neighbourhoods.patches((np.eye(3), np.array([[0, 1, 2]])), 2)
    assert naive_bayes.searchlight(trials, neighbourhoods=patches, cv=2).scores.shape == (3,)


def test_an_atlas_names_its_regions_by_list_even_outside_the_mask():
    atlas = nibabel.Nifti1Image(np.repeat([0, 2, 5, 7], 9).reshape(4, 3, 3).astype(np.int16), GRID)
    for names in ["Background", *"abc"], list("abc"), {2: "a", 5: "b", 7: "c"}:
        hoods = Neighbourhoods.regions(atlas, mask(range(20)), names)
        assert [list(own) for own in hoods] == [list(range(9, 18)), [18, 19], []]
        assert list(hoods._space.axes["region"]) == list("abc")


@pytest.mark.parametrize("nesting", ["shared", "by participant", "by region"])
def test_regions_in_a_study(rng, model, nesting):
    group = {"ann": in_mask(rng, np.arange(27)), "bo": in_mask(rng, np.arange(12, 36))}
    masks = {"front": mask(range(9)), "middle": mask(range(6, 30))}
    regions = {
        "shared": masks,
        "by participant": dict.fromkeys(group, masks),
        "by region": {
            "front": {"ann": masks["front"]},
            "middle": dict.fromkeys(group, masks["middle"]),
        },
    }[nesting]
    study = rsa.decode_study(group, {"text": model}, regions=regions, n_voxels=6, **SEEDED)
    literal = rsa.decode_pairs(
        group["bo"].select(mask=masks["middle"]), model, n_voxels=6, **SEEDED
    )
    cells = study.to_frame().set_index(["participant", "region"])
    assert cells.loc["bo", "middle"][["accuracy", "pvalue"]].tolist() == [
        literal.accuracy,
        literal.pvalue,
    ]
    assert np.isnan(cells["accuracy"]["bo", "front"])
    assert study.summary()[["region", "n_participants"]].values.tolist() == [
        ["front", 1],
        ["middle", 2],
    ]
    assert_allclose(study.cell("bo", "text", region="middle").margins, literal.margins)
    with pytest.raises(ValueError, match="region=: 'front', 'middle'"):
        study.cell("bo", "text")


def test_select(rng, tmp_path):
    trials = in_mask(rng, np.arange(3, 30))
    fine = np.repeat(mask(range(9, 18)).get_fdata(), 3, axis=0)  # the same region on a finer grid
    nibabel.Nifti1Image(fine, np.array([[1, 0, 0, -1], *GRID[1:]])).to_filename(
        tmp_path / "roi.nii"
    )
    assert_array_equal(trials.select(mask=tmp_path / "roi.nii").data, trials.data[:, 6:15])
    epochs = with_channels(rng)
    part = epochs.select(channels=["Pz", "Cz"], times=(0.01, 0.02))
    assert_array_equal(part.data, epochs.data[:, [2, 1], 1:3])
    assert (part.info["ch_names"], list(part.times)) == (["Pz", "Cz"], [0.01, 0.02])
    for arguments, message in (
        ({"times": (0, 300)}, "in seconds"),
        ({"channels": ["T7"]}, "no channel 'T7'"),
        ({"mask": trials.mask}, "mask="),
    ):
        with pytest.raises(ValueError, match=message):
            epochs.select(**arguments)


def test_concatenate(rng):
    first, second = in_mask(rng, np.arange(20)), in_mask(rng, np.arange(5, 30))
    both = nd.Trials.concatenate([first, second])
    assert_array_equal(both.data, np.vstack([first.data[:, 5:], second.data[:, :15]]))
    assert_array_equal(both.runs, np.repeat(range(6), 10))
    epochs = with_channels(rng)
    twice = nd.Trials.concatenate([epochs, epochs.select(channels=CHANNELS[::-1])])
    assert_array_equal(twice.data, np.vstack([epochs.data] * 2))
    with pytest.raises(ValueError, match="Only one of parts 1 and 2 has mask="):
        nd.Trials.concatenate([first, epochs])


def test_the_fingers_hemispheres_as_a_group(data_dir):
    file, group = np.load(data_dir / "fingers" / "two_hands.npz"), {}
    for name, size in zip(np.unique(file["hemisphere"]), file["n_voxels"], strict=True):
        rows = file["hemisphere"] == name
        group[name] = nd.Trials(file["X"][rows, :size], file["condition"][rows], file["run"][rows])
    result = naive_bayes.decode_trials(group, n_permutations=99, random_state=0)
    assert (result.n_participants, result.pvalue) == (12, 0.01)
    assert result.score > 0.3
    assert result.prevalence > 0.5


def test_haxby_with_another_voxel_missing_in_each_member(data_dir):
    bolds, events = (sorted((data_dir / "haxby").glob(p)) for p in ("*_bold*", "*_events*"))
    trials = nd.io.read_fmri(
        bolds, events, mask=data_dir / "haxby" / "mask.nii.gz", delay=0, window=22.5
    )
    group = []
    for k in range(4):
        inside = trials.mask.get_fdata().copy()
        inside[tuple(np.argwhere(inside)[100 * k])] = 0
        group.append(
            trials[(trials.runs - 1) // 3 == k].select(
                mask=nibabel.Nifti1Image(inside, trials.mask.affine)
            )
        )
    result = naive_bayes.searchlight(group, 9, n_permutations=19, random_state=0)
    assert_array_equal(np.flatnonzero(result.n_participants == 3), [0, 100, 200, 300])
    assert np.isfinite(result.scores).all()
    assert result.clusters()["score"][0] == result.scores.max() > 0.25
