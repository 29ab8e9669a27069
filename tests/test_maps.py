"""Searchlights and time courses of both methods, with their neighbourhoods."""

import mne
import mne_rsa
import naive_nb
import naive_rsa
import nibabel
import numpy as np
import pytest
from nilearn.datasets import load_fsaverage
from nilearn.decoding import SearchLight
from nilearn.masking import unmask
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist, pdist
from sklearn.model_selection import KFold, StratifiedKFold

import neurodecode as nd
from neurodecode import naive_bayes, rsa
from neurodecode._maps.surfaces import edge_lengths
from neurodecode.naive_bayes import PooledGaussianNB, decode_trials
from neurodecode.preprocessing import Neighbourhoods

OBLIQUE = np.array([[-2, 0.5, 0, 9], [0.3, 3, 0, -4], [0, 0.4, 4, 7], [0, 0, 0, 1]])
SEEDED = {"n_permutations": 7, "random_state": 0}


def make_mask(rng, n_voxels=60, affine=OBLIQUE):
    inside = rng.permutation(100) < n_voxels
    return nibabel.Nifti1Image(inside.reshape(5, 5, 4).astype(np.uint8), affine)


def placed(trials, data=None, **geometry):
    data = trials.data if data is None else data
    return nd.Trials(data, trials.labels, trials.runs, trials.metadata, **geometry)


def alone(trials, features):
    return placed(trials, trials.data.reshape(len(trials), -1)[:, features])


def eeg_info():
    info = mne.create_info(["Fz", "Cz", "Pz", "C3", "C4", "Oz"], 100, "eeg")
    return info.set_montage("biosemi32")


def test_spheres_are_in_millimetres(rng):
    mask = make_mask(rng)
    points = nibabel.affines.apply_affine(OBLIQUE, np.argwhere(mask.get_fdata()))
    for radius in 0, 5.5, 1000:
        for members, near in zip(
            Neighbourhoods.spheres(mask, radius), cdist(points, points) <= radius, strict=True
        ):
            assert_array_equal(members, np.flatnonzero(near))
    with pytest.raises(MemoryError, match="limit"):
        Neighbourhoods.spheres(nibabel.Nifti1Image(np.ones((60, 60, 60)), np.eye(4)), 50)


def test_patches_follow_the_surface(rng):
    mesh = load_fsaverage("fsaverage5")["pial"]
    kept = np.sort(rng.permutation(20484)[:15000])
    hoods = Neighbourhoods.patches(mesh, 8, kept)
    sample = rng.permutation(15000)[:50]
    for place, lengths in zip(
        sample, dijkstra(edge_lengths(mesh.parts), indices=kept[sample]), strict=True
    ):
        assert_array_equal(hoods[place], np.flatnonzero(lengths[kept] <= 8))
    result = naive_bayes.searchlight(
        naive_nb.study(rng, shape=(15000,)), neighbourhoods=hoods, cv=2
    )
    assert_array_equal(
        np.concatenate(list(result.to_surface().data.parts.values()))[kept], result.scores
    )


def test_regions(rng):
    mask, (trials, model) = make_mask(rng), naive_rsa.study(rng, n_voxels=60)
    atlas = np.repeat([0, 7, 7, 3, 3], 20).reshape(5, 5, 4).astype(np.int16)
    hoods = Neighbourhoods.regions(
        nibabel.Nifti1Image(atlas, OBLIQUE), mask, {3: "back", 7: "front"}
    )
    result = rsa.searchlight(trials, model, neighbourhoods=hoods)
    inside = mask.get_fdata() > 0
    front = rsa.decode_pairs(alone(trials, atlas[inside] == 7), model).accuracy
    assert result.to_frame().set_index("region")["score"]["front"] == pytest.approx(front)
    assert_allclose(result.to_nifti().get_fdata()[inside & (atlas == 7)], front)


@pytest.mark.parametrize(
    ("statistic", "metric", "device"),
    [
        ("pairwise", "correlation", None),
        ("pairwise", "euclidean", "cpu"),
        ("pearson", "cosine", None),
        ("pearson", "crossnobis", "cpu"),
        ("spearman", "correlation", None),
    ],
)
def test_an_rsa_score_is_that_of_its_voxels_alone(rng, statistic, metric, device):
    mask, group = make_mask(rng), [naive_rsa.study(rng, n_voxels=60) for _ in range(2)]
    group, model = [placed(trials, mask=mask) for trials, _ in group], group[0][1]
    group[0].data[:, 11] = np.nan
    result = rsa.searchlight(group, model, 7, statistic, metric=metric, device=device, **SEEDED)

    def analyse(trials):
        if statistic == "pairwise":
            found = rsa.decode_pairs(trials, model, metric=metric, **SEEDED)
            return [found.accuracy, *found.null_distribution]
        found = rsa.compare(trials, model, statistic, metric=metric, **SEEDED)
        return [found.statistic, *found.null_distribution]

    hoods = Neighbourhoods.spheres(mask, 7)
    literal = np.array([[analyse(alone(t, members)) for members in hoods] for t in group])
    assert_allclose(result.participant_scores, literal[..., 0], atol=1e-12)
    assert_allclose(result.null_distribution, literal.mean(axis=0).max(axis=0)[1:], atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": 2},
        {"average": 2, "same": "word"},
        {"estimator": PooledGaussianNB(priors="empirical")},
    ],
)
def test_a_naive_bayes_score_is_that_of_its_voxels_alone(rng, options):
    trials = placed(naive_nb.study(rng, (24, 18, 16), (60,)), mask=make_mask(rng))
    trials.data[:, 11], trials.data[:, 12] = np.nan, np.arange(58) == 4
    result = naive_bayes.searchlight(trials, 6, **options, **SEEDED)
    literal = [
        decode_trials(alone(trials, m), **options, **SEEDED)
        for m in Neighbourhoods.spheres(trials.mask, 6)
    ]
    assert_allclose(result.scores, [r.balanced_accuracy for r in literal])
    assert_allclose(
        result.null_distribution, np.max([r.null_distribution for r in literal], axis=0)
    )


def test_an_all_zero_corner_is_nan_there_only(rng):
    mask = make_mask(rng, 100, np.eye(4))
    trials, model = naive_rsa.study(rng, n_voxels=100)
    trials = placed(trials, np.where(np.arange(100) < 40, 0, trials.data), mask=mask)
    for result in (
        naive_bayes.searchlight(trials, 1.8),
        *(rsa.searchlight(trials, model, 1.8, s, **SEEDED) for s in ("pairwise", "spearman")),
    ):
        assert_array_equal(np.isnan(result.scores), np.arange(100) < 20)
        assert result.n_features_left_out == 40
    assert_array_equal(np.isnan(result.pvalues), np.isnan(result.scores))


def test_the_rsa_searchlight_equals_mne_rsa(rng):
    mask, (trials, model) = (
        make_mask(rng, 100, np.diag([3.0, 3, 3, 1])),
        naive_rsa.study(rng, n_runs=1, n_voxels=100),
    )
    peer = mne_rsa.rsa_nifti(
        unmask(trials.data, mask), pdist(model, "correlation"), spatial_radius=0.005
    )
    result = rsa.searchlight(placed(trials, mask=mask), model, 5, "spearman")
    assert_allclose(result.to_nifti().get_fdata(), peer.get_fdata(), atol=1e-9)


def test_the_naive_bayes_searchlight_equals_nilearn(rng):
    trials = placed(
        naive_nb.study(rng, (9, 9, 9), (60,)), mask=make_mask(rng, affine=np.diag([3.0, 3, 4, 1]))
    )
    peer = SearchLight(trials.mask, radius=6, estimator=PooledGaussianNB(), cv=StratifiedKFold(3))
    peer.fit(unmask(trials.data, trials.mask), trials.labels)
    assert_allclose(naive_bayes.searchlight(trials, 6, cv=3).to_nifti().get_fdata(), peer.scores_)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_time_courses_equal_mne(rng, n_classes, device):
    trials = naive_nb.study(rng, [12] * n_classes, (6, 9))
    X = (trials.data + 1e3) * np.geomspace(1e-13, 1, 6)[:, None]
    y, trials = np.unique(trials.labels, return_inverse=True)[1], placed(trials, X)
    decoder = mne.decoding.GeneralizingEstimator(PooledGaussianNB(), verbose=False)
    peer = mne.decoding.cross_val_multiscore(decoder, X, y, cv=3, verbose=False).mean(axis=0)
    assert_allclose(
        naive_bayes.decode_over_time(trials, cv=3, generalize=True, device=device).scores, peer
    )
    assert_allclose(naive_bayes.decode_over_time(trials, cv=3).scores, peer.diagonal())


@pytest.mark.parametrize("options", [{}, {"average": 2}, {"cv": KFold(2)}])
def test_each_time_is_decoded_as_if_alone(rng, options):
    trials = naive_nb.study(rng, (24, 18, 16), (300, 8), signal=0.1)
    trials.data[:, 2], trials.data[:, :, 7] = np.nan, np.where(np.arange(300) == 2, np.nan, 0)
    literal = [
        decode_trials(placed(trials, trials.data[..., t]), **options, **SEEDED) for t in range(7)
    ]
    course = naive_bayes.decode_over_time(trials, **options, **SEEDED)
    assert_allclose(course.scores, [*(r.balanced_accuracy for r in literal), np.nan])
    assert_allclose(
        course.null_distribution, np.max([r.null_distribution for r in literal], axis=0)
    )
    square = naive_bayes.decode_over_time(trials, generalize=True, **options)
    assert_allclose(square.scores.diagonal(), course.scores)


def test_generalisation_settles_what_float32_cannot(rng):
    trials = naive_nb.study(rng, (20, 20), (50, 1))
    X, y = trials.data, trials.labels
    theta = PooledGaussianNB().fit(X[:20], y[:20]).theta_
    X[20:] = (
        theta.mean(axis=0)
        + 1e-8 * (theta[1] - theta[0]) * np.where(y[20:] == "b", 1, -1)[:, None, None]
    )
    options = {
        "estimator": PooledGaussianNB(debias=False),
        "cv": [(np.arange(20), np.arange(20, 40))],
    }
    assert naive_bayes.decode_over_time(trials, generalize=True, **options).scores == pytest.approx(
        1
    )


def test_sensors_and_windows_of_time(rng):
    trials, model = naive_rsa.study(rng, n_voxels=60)
    trials = placed(
        trials, trials.data.reshape(30, 6, 10), info=eeg_info(), times=np.arange(10) / 100 - 0.02
    )
    course = rsa.decode_over_time(trials, model, time_radius=0.01)
    assert course.scores[4] == pytest.approx(
        rsa.decode_pairs(placed(trials, trials.data[..., 3:6]), model).accuracy
    )
    result = rsa.searchlight(trials, model, 80, "pearson", time_radius=0.02)
    near_fz = placed(trials, trials.data[:, :2, :3])
    assert result.scores[0, 0] == pytest.approx(rsa.compare(near_fz, model, "pearson").statistic)
    evoked = result.to_evoked()
    assert_allclose(evoked.times, trials.times, atol=1e-12)
    assert_array_equal(evoked.data, result.scores)
    assert rsa.searchlight(
        [trials, trials], model, 80, time_radius=0.02
    ).cluster_pvalues().shape == (6, 10)
    with pytest.raises(ValueError, match="in mm"):
        rsa.searchlight(trials, model, 0.04)


def test_sensor_positions_stored_in_millimetres(eeg):
    sizes = [len(members) / 60 for members in Neighbourhoods.sensors(eeg["priming"], 60)]
    assert 3 < np.mean(sizes) < 10


def test_a_planted_region_is_found_by_every_test():
    data = nd.datasets.make_word_fmri(8, 20, n_voxels=1500, signal=6)
    hoods = Neighbourhoods.spheres(data.participants["P1"].mask, 6)
    shares = np.array([data.informative[members].mean() for members in hoods])
    options = {"n_permutations": 99, "random_state": 0}
    group = rsa.searchlight(data.participants, data.models["TXen"], 6, "pearson", **options)
    single = naive_bayes.searchlight(data.participants["P1"], 6, **options)
    for pvalues in (
        group.pvalues,
        group.cluster_pvalues(**options),
        group.cluster_pvalues(4, **options),
        single.pvalues,
    ):
        assert (pvalues[shares > 0.8] <= 0.05).mean() > 0.95
        assert (pvalues[shares == 0] <= 0.05).mean() < 0.02


def test_a_planted_window_is_found(rng):
    trials, model = naive_rsa.study(rng, 20, n_voxels=30, signal=1)
    X = rng.standard_normal((60, 30, 12))
    X[..., 4:7] += trials.data[..., None]
    options = {"n_permutations": 199, "random_state": 0}
    for result in (
        rsa.decode_over_time(placed(trials, X), model, **options),
        naive_bayes.decode_over_time(placed(trials, X), **options),
    ):
        assert list(result.times[result.pvalues <= 0.01]) == [4, 5, 6]


@pytest.mark.parametrize("method", ["pearson", "pairwise", "naive_bayes"])
def test_the_family_wise_error_on_noise(rng, method):
    mask, rejected = make_mask(rng, 30), []
    for seed in range(300):
        trials, model = naive_rsa.study(rng, 10, n_voxels=30, signal=0)
        options = {"n_permutations": 19, "random_state": seed, "n_jobs": 1}
        if method == "naive_bayes":
            result = naive_bayes.searchlight(placed(trials, mask=mask), 7, **options)
        else:
            result = rsa.searchlight(placed(trials, mask=mask), model, 7, method, **options)
        rejected.append(np.nanmin(result.pvalues) <= 0.05)
    assert 0.01 <= np.mean(rejected) <= 0.085


def test_a_group_shares_its_permutations_by_word(rng):
    rejected = 0
    for seed in range(100):
        shared, group = rng.standard_normal((12, 10, 1)), []
        for participant in range(6):  # each in an order of their own, and lacking another word
            words = rng.permutation(np.repeat(np.delete(np.arange(12), participant), 2))
            X = shared[words] + 0.5 * rng.standard_normal((22, 10, 1))
            group.append(nd.Trials(X, words % 2, metadata={"word": words}))
        options = {"groups": "word", "n_permutations": 19, "random_state": seed, "n_jobs": 1}
        rejected += naive_bayes.decode_over_time(group, **options).pvalues[0] <= 0.05
    assert rejected <= 11


def test_a_group_must_share_its_grid(rng):
    (trials, model), mask = naive_rsa.study(rng, n_voxels=60), make_mask(rng)
    flipped = nibabel.Nifti1Image(mask.get_fdata(), OBLIQUE * [-1, 1, 1, 1])
    with pytest.raises(ValueError, match="affine"):
        rsa.searchlight([placed(trials, mask=mask), placed(trials, mask=flipped)], model)
    with pytest.raises(ValueError, match="mask="):
        rsa.searchlight(trials, model)
    with pytest.raises(ValueError, match="Threshold a probability map"):
        placed(trials, mask=nibabel.Nifti1Image(rng.random((5, 4, 3)), OBLIQUE))
