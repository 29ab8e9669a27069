"""Trials and maps over frequencies and sources, against their literal twins and against MNE."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
from mne.decoding import Scaler, Vectorizer
from nilearn.datasets import load_fsaverage
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import neurodecode as nd
from neurodecode._maps.adjacency import adjacency
from neurodecode.io import read_epochs, read_result
from neurodecode.preprocessing import Neighbourhoods, ScoreMap

CHANNELS = ["Fz", "Cz", "Pz", "Oz", "C3", "C4"]
FREQS = [10.0, 20.0, 30.0]
NAMES = ["cat", "dog", "car", "bus", "pen", "cup"]
WORDS = np.tile(NAMES, 4)
RUNS = np.repeat([1, 2, 3, 4], 6)
MODEL = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 5)), index=NAMES)
KINDS = ["surface", "volume", "mixed"]


@pytest.fixture(autouse=True, scope="module")
def _quiet():
    with mne.use_log_level("error"):
        yield


@pytest.fixture(scope="module")
def epochs():
    info = mne.create_info(CHANNELS, 100.0, "eeg").set_montage("standard_1020")
    data = 1e-6 * np.random.default_rng(0).normal(size=(24, 6, 60))
    events = np.c_[100 * np.arange(24), np.zeros(24, int), np.arange(24) % 6]
    metadata = pd.DataFrame({"word": np.char.upper(WORDS), "block": RUNS})
    codes = {name: code for code, name in enumerate(NAMES)}
    return mne.EpochsArray(data, info, events, -0.1, codes, metadata=metadata)


def power_of(epochs, method="morlet", freqs=FREQS, **options):
    return epochs.compute_tfr(method, freqs, n_cycles=2, decim=15, **options)


@pytest.fixture(scope="module")
def power(epochs):
    return read_epochs(power_of(epochs), runs="block")


@pytest.fixture(scope="module")
def subjects_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subjects")
    (folder / "fs5" / "surf").mkdir(parents=True)
    for surface, name in ("white_matter", "white"), ("sphere", "sphere"):
        for side, mesh in load_fsaverage()[surface].parts.items():
            file = folder / "fs5" / "surf" / f"{side[0]}h.{name}"
            mne.write_surface(file, mesh.coordinates, mesh.faces)
    return folder


def cortex(subjects_dir, spacing):
    return mne.setup_source_space("fs5", spacing, subjects_dir=subjects_dir, add_dist=False)


def grid(spacing):
    return mne.setup_volume_source_space(pos=spacing, sphere=(0, 0, 0.04, 0.05))


@pytest.fixture(scope="module")
def spaces(subjects_dir):
    surface, volume = cortex(subjects_dir, "oct3"), grid(20.0)
    return {"surface": surface, "volume": volume, "mixed": surface + volume}


def estimates(src, seed=0, vertices=None, subject="fs5"):
    types = [mne.SourceEstimate, mne.VolSourceEstimate, mne.MixedSourceEstimate]
    vertices = vertices or [part["vertno"] for part in src]
    data = 1e-10 * np.random.default_rng(seed).normal(size=(24, sum(map(len, vertices)), 3))
    return [
        types[KINDS.index(src.kind.replace("discrete", "volume"))](
            one, vertices, -0.05, 0.05, subject
        )
        for one in data
    ]


def source_trials(src, *args, **options):
    return read_epochs(estimates(src, *args, **options), WORDS, runs=RUNS, src=src)


def alone(trials, features):
    """Return trials of just the features that an index into one trial picks."""
    data = np.array([trial[features].ravel() for trial in trials.data])
    return nd.Trials(data, trials.labels, trials.runs)


def with_effect(trials, place, seed):
    data = np.random.default_rng(seed).normal(size=trials.data.shape)
    for code, word in enumerate(NAMES):
        for row in np.flatnonzero(trials.labels == word):
            data[row][place] += 10 * code
    return replace(trials, data=data)


def rsa_score(trials):
    return nd.rsa.decode_pairs(trials, MODEL).accuracy


# Reading time-frequency data


def test_power_is_read_with_its_axes(epochs):
    tfr = power_of(epochs)
    tfr.info["bads"] = ["Cz"]
    trials = read_epochs(tfr, "word", runs="block")
    assert_array_equal(trials.data, np.delete(tfr.data, 1, axis=1))
    assert_array_equal(trials.freqs, FREQS)
    assert_array_equal(trials.times, tfr.times)
    assert_array_equal(trials.labels, np.char.upper(WORDS))
    assert_array_equal(trials.runs, RUNS)
    assert "5 sensors x 3 frequencies x 4 times" in repr(trials)
    assert not np.shares_memory(read_epochs(tfr, picks="Fz").data, tfr.data)
    assert_array_equal(read_epochs(tfr["dog", "bus", "cup"]).labels, WORDS[1::2])


def test_frequencies_are_put_in_order(epochs, power):
    trials = read_epochs(power_of(epochs, freqs=FREQS[::-1]))
    assert_array_equal(trials.freqs, FREQS)
    assert_allclose(trials.data, power.data)


def test_files_of_power(epochs, power, tmp_path):
    pytest.importorskip("h5io")
    power_of(epochs).save(tmp_path / "a-tfr.h5")
    trials = read_epochs(tmp_path / "a-tfr.h5", runs="block")
    for name in "data", "labels", "runs", "freqs", "times":
        assert_array_equal(getattr(trials, name), getattr(power, name))
    averages = [power_of(evoked) for evoked in epochs.average(by_event_type=True)]
    mne.time_frequency.write_tfrs(tmp_path / "b-tfr.h5", averages)
    assert_array_equal(read_epochs(tmp_path / "b-tfr.h5").labels, NAMES)
    with pytest.raises(ValueError, match="cannot be read as MNE's time-frequency data"):
        read_epochs(power.save(tmp_path / "c-tfr.h5"))


def test_averages_of_power(epochs):
    averages = [power_of(epochs[word]).average() for word in NAMES]
    averages[1].drop_channels(["Fz"])
    with pytest.raises(ValueError, match="no comment that names"):  # only "mean of 4 EpochsTFRs"
        read_epochs(averages)
    trials = read_epochs(averages, NAMES)
    assert_array_equal(trials.data[1], averages[1].data)
    assert_array_equal(trials.data[2], averages[2].data[1:])
    for average, word in zip(averages, WORDS, strict=False):
        average.comment = word
    assert_array_equal(read_epochs(iter(averages)).labels, NAMES)
    with pytest.raises(ValueError, match="differ in their frequencies"):
        read_epochs([averages[0], averages[1].copy().crop(fmin=15)])


def test_coefficients_are_refused_with_remedies_that_work(epochs, power):
    with pytest.raises(ValueError, match=r"each taper.*output='power'"):
        read_epochs(power_of(epochs, "multitaper", output="complex"))
    assert read_epochs(power_of(epochs, "multitaper")).data.shape == power.data.shape
    tfr = power_of(epochs, output="complex")
    with pytest.raises(ValueError, match="complex coefficients"):
        read_epochs(tfr)
    tfr.data = abs(tfr.data) ** 2
    assert_allclose(read_epochs(tfr).data, power.data)


def test_power_is_selected_and_joined(power):
    band = power.select(freqs=(15, None), times=(0, 0.2), channels=["Pz", "Fz"])
    assert_array_equal(band.data, power.data[:, [2, 0], 1:, 1:3])
    assert_array_equal(band.freqs, [20, 30])
    with pytest.raises(ValueError, match=r"holds none.*10.0, 20.0, 30.0 Hz"):
        power.select(freqs=(11, 12))
    parts = [power, power.select(freqs=(20, 30), channels=CHANNELS[1:])]
    with pytest.raises(ValueError, match=r"select\(freqs=\)"):
        nd.Trials.concatenate(parts)
    with pytest.raises(ValueError, match=r"select\(freqs=\.\.\.\)"):
        nd.naive_bayes.searchlight(parts)
    joined = nd.Trials.concatenate([part.select(freqs=(20, 30)) for part in parts])
    assert_array_equal(joined.data, np.tile(power.data[:, 1:, 1:], (2, 1, 1, 1)))


def test_axes_must_fit_the_data(power, spaces):
    with pytest.raises(ValueError, match="freqs has shape"):
        replace(power, freqs=[1, 2])
    with pytest.raises(ValueError, match="freqs must increase"):
        replace(power, freqs=[3, 2, 1])
    with pytest.raises(ValueError, match="sources, but data has shape"):
        nd.Trials(np.ones((24, 5, 2)), WORDS, sources=spaces["volume"])
    spectra = nd.Trials(power.data.mean(axis=-1)[..., None], WORDS, info=power.info, freqs=FREQS)
    assert nd.naive_bayes.searchlight(spectra).scores.shape == (6, 3)


# Analyses of time-frequency data


@pytest.mark.parametrize("package", [nd.decoding, nd.naive_bayes])
def test_decoding_power_equals_decoding_its_features(power, package):
    def twin(features):
        return package.decode_trials(alone(power, features)).score

    assert package.decode_trials(power).score == pytest.approx(twin(...))
    course = package.decode_over_time(power)
    assert_allclose(course.scores, [twin(np.s_[..., t]) for t in range(4)])
    windows = package.decode_over_time(power, time_radius=0.15)
    assert windows.scores[1] == pytest.approx(twin(np.s_[..., :3]))
    by_frequency = package.searchlight(power, 0)
    assert list(by_frequency.axes) == ["sensor", "frequency"]
    assert_allclose(by_frequency.scores[4], [twin(np.s_[4, f]) for f in range(3)])
    whole = package.searchlight(power, 85, time_radius=0.15)
    positions = np.array([channel["loc"][:3] for channel in power.info["chs"]])
    near = cdist(positions, positions)[1] <= 0.085
    assert 1 < near.sum() < 6
    assert_allclose(whole.scores[1, :, 0], [twin(np.s_[near, f, :2]) for f in range(3)])
    plane = package.searchlight(power, neighbourhoods=Neighbourhoods.sensors(power, None, 0, 10))
    assert list(plane.axes) == ["frequency", "time"]
    assert_allclose(plane.scores[0], [twin(np.s_[:, :2, t]) for t in range(4)])


@pytest.mark.parametrize("estimator", [None, RidgeClassifier(), "bayes"])
@pytest.mark.parametrize("scoring", ["balanced_accuracy", "roc_auc"])
def test_generalizing_power_equals_generalizing_over_more_sensors(power, estimator, scoring):
    data = power.data.copy()
    data[:, 0] = data[:, 1, 0, 0] = np.nan  # a dead sensor, and the edge of a long wavelet
    if estimator == "bayes":
        estimator = nd.naive_bayes.PooledGaussianNB()
    found, expected = (
        nd.decoding.decode_over_time(
            nd.Trials(each, WORDS, RUNS), generalize=True, estimator=estimator, scoring=scoring
        )
        for each in (data, data.reshape(24, -1, 4))
    )
    assert_allclose(found.scores, expected.scores)


def test_similarity_of_power_equals_that_of_its_features(power):
    assert rsa_score(power) == pytest.approx(rsa_score(alone(power, ...)))
    course = nd.rsa.decode_over_time(power, MODEL)
    assert_allclose(course.scores, [rsa_score(alone(power, np.s_[..., t])) for t in range(4)])
    found = nd.rsa.searchlight(power, MODEL, 0)
    assert_allclose(found.scores[2], [rsa_score(alone(power, np.s_[2, f])) for f in range(3)])


@pytest.mark.parametrize(
    "estimator",
    [
        nd.naive_bayes.WhitenedGaussianNB(sensor_shrinkage=0.5, time_shrinkage=0.5),
        make_pipeline(nd.connectivity.ConnectivityFeatures(), RidgeClassifier()),
        make_pipeline(Scaler(scalings="mean"), Vectorizer(), RidgeClassifier()),
    ],
)
def test_estimators_of_signals_take_one_frequency(power, estimator):
    for analysis in nd.decoding.decode_trials, nd.decoding.decode_over_time:
        with pytest.raises(ValueError, match=r"also have frequencies.*select\(freqs="):
            analysis(power, estimator=estimator)
    signals = nd.Trials(power.data[:, :, 1], WORDS, RUNS)
    expected = nd.decoding.decode_trials(signals, estimator=estimator).score
    one = power.select(freqs=(20, 20))
    assert nd.decoding.decode_trials(one, estimator=estimator).score == expected
    hoods = Neighbourhoods.sensors(power, None)
    found = nd.decoding.searchlight(power, neighbourhoods=hoods, estimator=estimator)
    assert found.scores[1] == pytest.approx(expected)


def test_messages_name_the_frequencies(power):
    with pytest.raises(ValueError, match="these trials have frequencies"):
        nd.connectivity.correlation(power)
    data = power.data.copy()
    data[5, 1, 2, 3] = np.nan
    with pytest.raises(ValueError, match=r"Trial 5.*sensor 1, frequency 2, time 3"):
        nd.naive_bayes.decode_over_time(replace(power, data=data))


def test_a_group_finds_an_effect_in_power(power, tmp_path):
    group = [with_effect(power, np.s_[1, 1:, 2], seed) for seed in range(3)]
    group[0] = group[0].select(channels=CHANNELS[:0:-1])
    result = nd.naive_bayes.searchlight(group, 0, time_radius=0, n_permutations=39, random_state=0)
    result = read_result(result.save(tmp_path / "map.h5"))
    best = result.clusters().iloc[0]
    assert list(best[["size", "sensors", "first_frequency", "last_frequency"]]) == [2, "Cz", 20, 30]
    assert result.onset(n_bootstrap=9).estimate == power.times[2]
    assert result.peak(n_bootstrap=9).estimate == power.times[2]
    assert result.cluster_pvalues(2.0, n_permutations=4).shape == (6, 3, 4)

    tfr = result.to_tfr()
    assert_array_equal(tfr.data, result.scores)
    assert tfr.ch_names == list(result.axes["sensor"])
    assert tfr.info["sfreq"] == pytest.approx(100 / 15)
    assert_allclose(tfr.copy().pick("Cz").crop(0.2, 0.2, 20, 30).data, 1, atol=0.05)
    with pytest.raises(ValueError, match="to_tfr"):
        result.to_evoked()


@pytest.mark.parametrize(
    ("axes", "shape", "in_mne"),
    [
        (("frequency", "time"), (3, 4), (1, 3, 4)),
        (("sensor", "frequency"), (6, 3), (6, 3, 1)),
        (("frequency",), (3,), (1, 3, 1)),
    ],
)
def test_scores_over_some_axes_go_back_to_mne(power, axes, shape, in_mne):
    scores = np.random.default_rng(0).random((4, *shape))
    result = ScoreMap.from_scores(scores, like=power, chance=0.5)
    assert tuple(result.axes) == axes
    assert_array_equal(result.freqs, FREQS)
    assert_array_equal(result.to_tfr().data, result.scores.reshape(in_mne))
    assert_array_equal(result.to_tfr().freqs, FREQS)
    assert len(result.clusters(np.zeros(shape))) == 1


# Reading source estimates


def test_estimates_of_a_real_inverse_operator(epochs, spaces):
    epochs = epochs.copy().set_eeg_reference(projection=True).crop(0, 0.02).drop([3])
    sphere = mne.make_sphere_model((0, 0, 0.041), 0.09)
    forward = mne.make_forward_solution(epochs.info, None, spaces["volume"], sphere)
    noise = mne.make_ad_hoc_cov(epochs.info)
    inverse = mne.minimum_norm.make_inverse_operator(epochs.info, forward, noise)

    def apply(**options):
        return mne.minimum_norm.apply_inverse_epochs(epochs, inverse, 1 / 9, **options)

    generator = apply(return_generator=True)
    trials = read_epochs(generator, epochs, runs="block", src=inverse)
    assert_array_equal(trials.data, [stc.data for stc in apply()])
    assert_array_equal(trials.labels, np.delete(WORDS, 3))
    assert_array_equal(trials.runs, np.delete(RUNS, 3))
    assert_allclose(trials.times, epochs.times)
    assert_array_equal(trials.sources.vertices[0], inverse["src"][0]["vertno"])
    assert "sources x 3 times" in repr(trials)
    with pytest.raises(TypeError, match="used up"):
        read_epochs(generator, epochs)
    vectors = apply(pick_ori="vector")
    with pytest.raises(TypeError, match=r"VolVectorSourceEstimate.*magnitude\(\)"):
        read_epochs(vectors, epochs)
    assert_allclose(read_epochs([stc.magnitude() for stc in vectors], epochs).data, trials.data)


def test_labels_of_estimates(epochs, spaces):
    stcs = estimates(spaces["surface"])
    words = epochs.metadata["word"].where(np.arange(24) > 0)
    trials = read_epochs(stcs, words, runs=epochs.metadata["block"])
    assert_array_equal(trials.data, [stc.data for stc in stcs[1:]])
    assert_array_equal(trials.runs, RUNS[1:])
    assert trials.left_out["unlabelled epochs"] == 1
    with pytest.raises(ValueError, match="no labels of their own"):
        read_epochs(stcs)
    with pytest.raises(ValueError, match="there are 24 trials"):
        read_epochs(stcs, WORDS[1:])
    with pytest.raises(ValueError, match="23 epochs, but there are 24"):
        read_epochs(stcs, epochs[1:])
    with pytest.raises(TypeError, match="runs= cannot be EpochsArray"):
        read_epochs(stcs, epochs, runs=epochs)


def test_estimates_that_do_not_belong_together(spaces, subjects_dir):
    src = spaces["surface"]
    first, second = estimates(src)[:2]
    sparse = estimates(src, vertices=[part["vertno"][:5] for part in src])[0]
    with pytest.raises(ValueError, match="vertices of the estimates at positions 0 and 1"):
        read_epochs([first, sparse], ["a", "b"])
    assert len(read_epochs([first, sparse.expand(first.vertices)], ["a", "b"])) == 2
    with pytest.raises(ValueError, match="times of the estimates"):
        read_epochs([first, second.copy().crop(0)], ["a", "b"])
    second.data = 1j * first.data
    with pytest.raises(ValueError, match="complex"):
        read_epochs([first, second], ["a", "b"])
    assert_allclose(read_epochs([abs(second)], ["a"]).data[0], abs(first.data))
    with pytest.raises(ValueError, match="different brains"):
        read_epochs(estimates(src, subject="other"), WORDS, src=src)
    with pytest.raises(ValueError, match="src lacks"):
        read_epochs([first], ["a"], src=cortex(subjects_dir, "oct2"))
    with pytest.raises(ValueError, match="source spaces of the estimates and src differ"):
        read_epochs([first], ["a"], src=spaces["volume"])


# Maps of sources


def test_neighbourhoods_follow_mnes_distances_along_the_cortex(spaces, tmp_path):
    src = mne.add_source_space_distances(spaces["surface"].copy())
    src.save(tmp_path / "a-src.fif")
    trials = read_epochs(estimates(src), WORDS, src=tmp_path / "a-src.fif")
    hoods, first = Neighbourhoods.sources(trials, 45), 0
    for part in src:
        distances = part["dist"][part["vertno"]][:, part["vertno"]].toarray()
        for k, row in enumerate(distances):
            assert_array_equal(hoods[first + k][::3] // 3, first + np.flatnonzero(row <= 0.045))
        first += part["nuse"]
    with pytest.raises(ValueError, match="radius is in mm"):
        Neighbourhoods.sources(trials, 0.045)


@pytest.mark.parametrize("package", [nd.decoding, nd.naive_bayes, nd.rsa])
def test_a_searchlight_of_a_volume_equals_decoding_each_sphere(spaces, package):
    src = spaces["volume"]
    trials, points = source_trials(src), src[0]["rr"][src[0]["vertno"]]
    is_rsa = package is nd.rsa
    found = package.searchlight(trials, *[MODEL] * is_rsa, radius=25, time_radius=0.05)
    for source in 0, 17:
        part = alone(trials, np.s_[cdist(points, points)[source] <= 0.025, 1:])
        expected = rsa_score(part) if is_rsa else package.decode_trials(part).score
        assert found.scores[source, 2] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["surface", "volume"])
def test_sources_touch_as_in_mne(spaces, kind):
    space = Neighbourhoods.sources(source_trials(spaces[kind]), 0)._space
    src = spaces[kind].copy()
    if kind == "volume":
        src[0]["type"] = "vol"  # MNE calls a grid without an MRI "discrete", and will not link it
    expected = mne.spatial_src_adjacency(src)
    assert_array_equal(adjacency(space).toarray() != 0, expected.toarray() != 0)


def test_clusters_on_a_surface_without_triangles_of_sources(subjects_dir):
    src = cortex(subjects_dir, 6)
    assert src[0]["use_tris"] is None
    trials = source_trials(src)
    n_sources = trials.data.shape[1]
    result = ScoreMap.from_scores(np.ones(n_sources), like=trials, chance=0)
    clusters = result.clusters(np.zeros(n_sources))
    assert list(clusters["size"]) == [part["nuse"] for part in src]


@pytest.mark.parametrize("kind", KINDS)
def test_a_group_with_different_vertices_goes_back_to_mne(spaces, kind, tmp_path):
    src = spaces[kind]
    vertices = [part["vertno"] for part in src]
    early, late = [own[:-2] for own in vertices], [own[2:] for own in vertices]
    group = [
        with_effect(source_trials(src, vertices=early), np.s_[-3, 1], 0),
        with_effect(source_trials(src, vertices=late), np.s_[-5, 1], 1),
    ]
    group[0] = read_result(group[0].save(tmp_path / "trials.h5"))
    result = nd.naive_bayes.searchlight(group, 0, time_radius=0, n_permutations=19, random_state=0)
    result = read_result(result.save(tmp_path / "map.h5"))
    stc, like = result.to_stc(), estimates(src)[0]
    assert (type(stc), stc.subject) == (type(like), "fs5")
    assert_array_equal(stc.data, result.scores)
    assert_allclose(stc.times, like.times)
    for found, expected in zip(stc.vertices, vertices, strict=True):
        assert_array_equal(found, expected)
    assert list(result.n_participants[[0, 2, -1], 0]) == [1, 2, 1]
    best = result.clusters().iloc[0]
    assert list(best[["part", "vertex", "time"]]) == [
        "right" if kind == "surface" else "volume",
        vertices[-1][-5],
        0,
    ]
    assert_allclose(best[["x", "y", "z"]].astype(float), 1e3 * src[-1]["rr"][best["vertex"]])
    assert result.peak(n_bootstrap=9).estimate == 0

    joined = nd.Trials.concatenate(group)
    assert_array_equal(joined.sources.vertices[-1], vertices[-1][2:-2])
    assert_array_equal(joined.data[:24, -1], group[0].data[:, -1])
    assert_array_equal(joined.data[24:, -1], group[1].data[:, -3])


def test_neighbourhoods_serve_trials_with_fewer_sources(spaces):
    src = spaces["surface"]
    hoods = Neighbourhoods.sources(source_trials(src), 40)
    trials = source_trials(src, vertices=[src[0]["vertno"][:0], src[1]["vertno"][::2]])
    found = nd.naive_bayes.searchlight(trials, neighbourhoods=hoods).scores
    own = nd.naive_bayes.searchlight(trials, 40)
    assert_allclose(found[~np.isnan(found)], own.scores)
    assert_array_equal(own.to_stc().rh_data[:, 0], own.scores)


def test_different_brains_share_times_but_no_sources(spaces):
    group = [read_epochs(estimates(spaces["surface"], subject=name), WORDS) for name in "ab"]
    assert nd.naive_bayes.decode_over_time(group).scores.shape == (3,)
    with pytest.raises(ValueError, match="src="):
        nd.naive_bayes.searchlight(group)
    with pytest.raises(ValueError, match=r"different brains.*compute_source_morph"):
        nd.Trials.concatenate(group)
    with pytest.raises(ValueError, match="different meshes or grids"):
        nd.naive_bayes.searchlight([source_trials(grid(mm)) for mm in (20.0, 19.0)], 0)
