"""Clusters, latencies, differences and prevalence; the outputs of a map; which places touch."""

import mne
import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist

import neurodecode as nd
from neurodecode._maps.adjacency import adjacency
from neurodecode._maps.space import Space
from neurodecode.preprocessing import Neighbourhoods, ScoreMap

TIMES = np.arange(40) / 100


def blank(*shape, **geometry):
    return nd.Trials(np.zeros((2, *shape)), [0, 1], **geometry)


def course(scores, **options):
    return ScoreMap.from_scores(scores, like=blank(3, 40, times=TIMES), chance=0.5, **options)


def rising(rng, n=14):
    return (
        0.5 + 0.1 * np.exp(-np.square((TIMES - 0.2) / 0.05)) + 0.02 * rng.standard_normal((n, 40))
    )


def test_clusters_of_a_volume(rng):
    mask = nibabel.Nifti1Image(np.ones((6, 6, 6), np.uint8), np.diag([2.0, 2, 2, 1]))
    effect = np.zeros((6, 6, 6))
    effect[:2, :2, :2], effect[5, 4:, 5], effect[5, 5, 5] = 1, 2, 3
    images = [
        nibabel.Nifti1Image(effect + 0.1 * rng.standard_normal((6, 6, 6)), mask.affine)
        for _ in range(10)
    ]
    result = ScoreMap.from_scores(images, like=blank(216, mask=mask), chance=0)
    table = result.clusters(result.cluster_pvalues(6, random_state=0), alpha=0.005)
    assert table[["cluster", "size", "volume_mm3"]].round().values.tolist() == [
        [1, 2, 16],
        [2, 8, 64],
    ]
    assert table.loc[0, ["x", "y", "z", "n_participants"]].tolist() == [10, 10, 10, 10]
    assert result.clusters(np.ones(216)).empty


def test_the_cluster_test_equals_mne_and_uses_those_who_have_a_place(rng):
    scores = rising(rng, 8)
    _, clusters, pvalues, _ = mne.stats.permutation_cluster_1samp_test(
        scores - 0.5, 2.0, tail=1, verbose=False
    )
    found = course(scores).cluster_pvalues(2.0)
    assert [found[cluster][0] for cluster in clusters] == pytest.approx(list(pvalues))
    scores[:2, 20], scores[:5, 3] = np.nan, np.nan
    found = course(scores).cluster_pvalues(2.0)
    assert found[20] < 0.05
    assert np.flatnonzero(np.isnan(found)).tolist() == [3]


def test_onset_and_peak_with_their_intervals(rng):
    result = course(rising(rng))
    onset, peak, table = result.onset(), result.peak(), result.clusters()
    assert onset.estimate == table["first_time"].min() == pytest.approx(0.14, abs=0.021)
    assert 0.09 < onset.low <= onset.estimate <= onset.high < 0.18
    assert peak.estimate == table["time"][0] == TIMES[result.scores.argmax()]
    assert 0.16 < peak.low <= 0.2 <= peak.high < 0.24
    assert table["test"][0] == "cluster_pvalues"
    assert np.isnan(result.onset(np.ones(40))).all()


def test_the_interval_of_a_peak_covers_the_truth(rng):
    peaks = [course(rising(rng)).peak(n_bootstrap=100) for _ in range(60)]
    assert np.mean([peak.low <= 0.2 <= peak.high for peak in peaks]) > 0.9


def test_a_difference_matches_participants_by_name(rng):
    one, other = rising(rng, 8), 0.5 + 0.02 * rng.standard_normal((8, 40))
    names = list("abcdefgh")
    difference = course(dict(zip(names, one, strict=True))) - course(
        dict(zip(names[::-1], other[::-1], strict=True))
    )
    assert_allclose(difference.participant_scores, one - other)
    assert (difference.chance, difference.participants) == (0, names)
    assert difference.cluster_pvalues()[20] < 0.05 < difference.cluster_pvalues()[0]
    with pytest.raises(ValueError, match="same participants"):
        course(one) - course(other[:7])


@pytest.mark.parametrize("n_with_effect", [1, 6, 12])
def test_prevalence_says_what_pvalues_do_not(rng, n_with_effect):
    labels, group = np.arange(60) % 2, []
    for k in range(12):
        X = rng.standard_normal((60, 5, 4))
        X[..., 2] += 3 * labels[:, None] * (k < n_with_effect)
        group.append(nd.Trials(X, labels))
    result = nd.naive_bayes.decode_over_time(group, cv=2, n_permutations=39, random_state=0)
    lowest = stats.binomtest(n_with_effect, 12, alternative="greater").proportion_ci().low
    assert_allclose(result.prevalence, [0, 0, max(0, (lowest - 0.05) / 0.95), 0], atol=0.09)
    assert result.prevalence[2] <= n_with_effect / 12
    assert "at least one participant" in repr(result)
    if n_with_effect > 1:
        assert result.onset() == (2, 2, 2)


def test_the_prevalence_bound_holds(rng):
    has_effect = rng.random((4000, 15)) < 0.6
    significant = (has_effect | (rng.random((4000, 15)) < 0.05)).sum(axis=1)
    assert 0.01 < np.mean(nd.stats.prevalence_bound(significant, 15) > 0.6) <= 0.05


def test_prevalence_without_permutations_counts_signs(rng):
    prevalence = course(rising(rng)).prevalence
    assert prevalence[20] == pytest.approx(2 * 0.05 ** (1 / 14) - 1)
    assert not prevalence[:8].any()


def test_prevalence_by_signs_is_for_these_words_and_not_in_our_tables(rng):
    group = [nd.Trials(rng.standard_normal((20, 3, 4)), np.arange(20) % 2) for _ in range(3)]
    plain = nd.naive_bayes.decode_over_time(group, cv=2)
    permuted = nd.naive_bayes.decode_over_time(group, cv=2, n_permutations=19, random_state=0)
    theirs = ScoreMap.from_scores(plain.participant_scores, like=plain, chance=0.5)
    for result in plain, permuted - plain, theirs - plain:
        assert "prevalence" not in result.to_frame()
        assert "for these words" in result.questions["prevalence"]
    for result in permuted, theirs, theirs - theirs:
        assert_array_equal(result.to_frame()["prevalence"], result.prevalence)
    assert "for these words" in theirs.questions["prevalence"]
    assert "for these words" not in permuted.questions["prevalence"]


def test_foreign_scores_must_fit_one_layout(rng):
    like = blank(4, 4)
    with pytest.raises(ValueError, match=r"several layouts.*axes=\('time',\)"):
        ScoreMap.from_scores(rng.random((3, 4)), like=like, chance=0)
    assert list(
        ScoreMap.from_scores(rng.random((3, 4)), like=like, chance=0, axes="time").axes
    ) == ["time"]
    with pytest.raises(ValueError, match="fit no layout"):
        ScoreMap.from_scores(rng.random((3, 5)), like=like, chance=0)


def test_zeros_outside_a_participants_mask_are_no_scores(rng):
    like = blank(27, mask=nibabel.Nifti1Image(np.ones((3, 3, 3), np.uint8), np.eye(4)))
    volumes = rng.normal(0.5, 0.03, (4, 3, 3, 3))
    volumes[0, 0] = 0
    images = [nibabel.Nifti1Image(volume, np.eye(4)) for volume in volumes]
    result = ScoreMap.from_scores(images, like=like, chance=0.5)
    assert result.n_participants.tolist() == [3] * 9 + [4] * 18
    assert_allclose(result.scores[:9], volumes[1:, 0].mean(axis=0).ravel())
    arrays = ScoreMap.from_scores(volumes.reshape(4, 27), like=like, chance=0.5)
    assert (arrays.n_participants == 4).all()


def test_a_tables_index_names_the_participants(rng):
    table = pd.DataFrame(rising(rng, 3), index=["ann", "bo", "cy"])
    assert course(table).participants == ["ann", "bo", "cy"]
    assert not (course(table) - course(table[::-1])).participant_scores.any()
    assert course(table.reset_index(drop=True)).participants == [1, 2, 3]
    with pytest.raises(ValueError, match="'ann' more than once"):
        course(table.rename(index={"bo": "ann"}))


def test_an_image_keeps_the_masks_space_and_metres_are_honoured(rng):
    mask = nibabel.Nifti1Image(np.ones((3, 3, 3), np.uint8), np.diag([0.003, 0.003, 0.003, 1]))
    mask.set_sform(mask.affine, "mni")
    mask.set_qform(mask.affine, "scanner")
    mask.header.set_xyzt_units("meter")
    assert len(Neighbourhoods.spheres(mask, 3)[13]) == 7
    result = ScoreMap.from_scores(rng.random(27), like=blank(27, mask=mask), chance=0)
    header = result.to_nifti().header
    assert (header["sform_code"], header["qform_code"], header.get_xyzt_units()[0]) == (
        4,
        1,
        "meter",
    )
    assert result.to_frame()["x"].max() == pytest.approx(6)
    trials = nd.Trials(rng.random((8, 27)), np.arange(8) % 2, mask=mask)
    for radius in 2, 0.009:
        with pytest.raises(ValueError, match=r"radius is in mm.*Try 9"):
            nd.naive_bayes.searchlight(trials, radius)
    with pytest.raises(ValueError, match=r"in seconds, not ms.*Try 0.05"):
        Neighbourhoods.sensors(blank(3, 40, times=TIMES), None, 50)


def test_an_evoked_has_the_maps_own_times(rng):
    like = blank(2, 5, info=mne.create_info(2, 250, "eeg"), times=0.013 + np.arange(5) * 0.04)
    result = ScoreMap.from_scores(rng.random((1, 2, 5)), like=like, chance=0)
    assert_allclose(result.to_evoked().times, like.times)


def links_of(info):
    return adjacency(Space({"sensor": np.array(info["ch_names"])}, info=info)).toarray() > 0


@pytest.mark.parametrize("rename", [lambda name: f"{name}-2622", lambda name: f"MEG {name[::-1]}"])
def test_ctf_sensors_have_their_true_neighbours_in_any_order(rng, rename):
    info = mne.channels.read_meg_canonical_info("ctf275")
    info = mne.pick_info(info, rng.permutation(info["nchan"]))
    template, names = mne.channels.read_ch_adjacency("ctf275")
    rows = [list(names).index(name.partition("-")[0]) for name in info["ch_names"]]
    literal = template.toarray()[np.ix_(rows, rows)] > 0
    mne.rename_channels(info, lambda name: rename(name.partition("-")[0]))
    links = links_of(info)
    assert 5 < links.sum(axis=1).mean() < 10
    assert (links & literal).sum() / links.sum() > 0.9
    if info["ch_names"][0].endswith("2622"):
        assert_array_equal(links, literal | literal.T)


def test_each_type_of_sensor_has_neighbours_of_its_own():
    info = mne.channels.read_meg_canonical_info("neuromag")
    links, types = links_of(info), np.array(info.get_channel_types())
    positions = np.array([channel["loc"][:3] for channel in info["chs"]])
    assert not links[types[:, None] != types].any()
    assert links.sum(axis=1).min() > 2
    assert cdist(positions, positions)[links].max() < 0.09
