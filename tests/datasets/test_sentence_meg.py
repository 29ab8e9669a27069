import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurodecode.connectivity import correlation, cross_correlation
from neurodecode.datasets import make_sentence_meg


def small(**options):
    return make_sentence_meg(**{"n_sensors": 32, "n_times": 40, "n_repetitions": 2, **options})


def left_out_accuracy(gram, y, k):
    """Score the paper's classifier on blocks of k, from dot products in units of the noise."""
    members = np.eye(5)[y]
    with_sums = gram @ members
    between_sums = (members * with_sums).sum(axis=0)
    correct = []
    for c, own in enumerate(np.eye(5)):
        for block in np.flatnonzero(y == c).reshape(-1, k):
            inner, n = gram[np.ix_(block, block)].sum(), members.sum(axis=0) - k * own
            products = with_sums[block].sum(axis=0) - own * inner
            squares = between_sums - own * (2 * products + inner)
            correct.append(np.argmax(products / k / n - squares / n**2 / 2 + np.log(n)) == c)
    return np.mean(correct)


def test_the_default_is_as_large_and_as_hard_as_the_paper():
    trials = make_sentence_meg().trials
    assert (trials.data.shape, trials.data.dtype) == ((2880, 306, 268), np.float32)
    X = trials.data.reshape(2880, -1)
    X *= 1e13
    gram, y = X @ X.T, np.unique(trials.labels, return_inverse=True)[1]
    assert left_out_accuracy(gram, y, 1) == pytest.approx(0.50, abs=0.05)
    assert left_out_accuracy(gram, y, 12) == pytest.approx(0.90, abs=0.05)


def test_design():
    trials = small(n_repetitions=15).trials
    counts = dict(zip(*np.unique(trials.labels, return_counts=True), strict=True))
    assert counts == {
        "determiner": 960,
        "verb": 720,
        "subject": 480,
        "object": 480,
        "preposition": 240,
    }
    table = trials.metadata
    assert list(table) == ["word", "voice", "sentence", "position", "repetition"]
    assert table["word"].nunique() == 16
    assert (table["word"].value_counts() % 12 == 0).all()
    readings = table.groupby(["voice", "sentence", "repetition"])["word"].agg(" ".join)
    assert readings.value_counts().tolist() == [15] * 32
    assert readings["active", 0, 0] == "a dog found the peach"
    assert readings["passive", 16, 0] == "the peach was found by a dog"
    assert trials.runs is None
    assert_allclose(trials.times, np.arange(40) * 0.002)


@pytest.mark.parametrize(("varied", "fewest"), [(False, 1), (True, 2)])
def test_words_in_a_class(varied, fewest):
    trials = small(varied_words=varied).trials
    assert trials.metadata.groupby(trials.labels)["word"].nunique().min() == fewest


def test_trials_are_noise_plus_sources():
    planted, noise = small(signal=2), small(signal=0)
    assert not noise.sources.any()
    expected = planted.sources[np.searchsorted(planted.classes, planted.trials.labels)]
    assert_allclose(planted.trials.data - noise.trials.data, expected, atol=1e-19)
    assert_allclose(noise.trials.data.astype(float).std(axis=(0, 2)), 1e-13, rtol=0.1)


def test_words_have_their_own_responses():
    trials = small(signal=0, word_signal=1).trials
    responses = (trials.data - small(signal=0).trials.data) * 1e13
    same_word = np.flatnonzero(trials.metadata["word"] == "dog")
    other_word = np.flatnonzero(trials.metadata["word"] == "monkey")
    assert np.ptp(responses[same_word], axis=0).max() < 1e-5
    assert abs(responses[same_word[0]] - responses[other_word[0]]).max() > 0.3


@pytest.mark.parametrize("share", [0, 0.4, 0.9])
def test_the_closest_sensors_share_that_much_noise(share):
    data = small(n_sensors=100, n_times=100, signal=0, shared_noise=share).trials.data
    r = correlation(data).mean(axis=0) - np.eye(100)
    assert np.median(r.max(axis=1)) == pytest.approx(share, abs=0.04)


def test_lagged_pairs_are_found():
    simulation = small(n_sensors=96, n_times=130, n_repetitions=1)
    _, lag = cross_correlation(simulation.trials)
    assert len(simulation.lagged_pairs) == 3
    for leader, follower, planted in simulation.lagged_pairs.itertuples(index=False):
        assert np.median(lag[:, leader, follower]) == planted


def test_info_gives_neighbours_and_topographies():
    import matplotlib.pyplot as plt

    simulation = small()
    adjacency, _ = mne.channels.find_ch_adjacency(simulation.trials.info, "mag")
    assert 3 < adjacency.sum(axis=1).mean() < 8
    image, _ = mne.viz.plot_topomap(
        simulation.sources[0, :, 18], simulation.trials.info, show=False
    )
    assert np.nanmax(image.get_array()) > 0
    plt.close("all")


def test_the_seed_alone_decides():
    first = small(n_times=200, n_jobs=1).trials.data
    assert_array_equal(first, small(n_times=200, n_jobs=2).trials.data)
    assert not np.array_equal(first, small(n_times=200, random_state=1).trials.data)
    smallest = small(n_sensors=2, n_times=2, random_state=np.random.RandomState(0))
    assert np.isfinite(smallest.trials.data).all()


def test_bad_arguments():
    with pytest.raises(ValueError, match="shared_noise must be a number from 0 to 1"):
        small(shared_noise=1.5)
    with pytest.raises(ValueError, match="n_repetitions"):
        small(n_repetitions=0)
    with pytest.raises(MemoryError, match="Lower n_repetitions"):
        make_sentence_meg(n_repetitions=10**7)
