"""Inputs that break other tools."""

import unicodedata

import mne
import naive_rsa as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode.rsa import decode_pairs, group_similarity, similarity

both_ways = pytest.mark.parametrize("n_voxels", [None, 12])


def decode(trials, model, n_voxels=None):
    return decode_pairs(trials, model, n_voxels=n_voxels, n_permutations=20, random_state=0)


def assert_same(one, other, atol=1e-9):
    assert_allclose(one.margins, other.margins, atol=atol)
    assert_array_equal(one.null_distribution, other.null_distribution)


def with_data(trials, data):
    return nd.Trials(data, trials.labels, trials.runs)


@both_ways
def test_order_does_not_matter(rng, n_voxels):
    trials, model = naive.study(rng)
    shuffled = decode(trials[rng.permutation(30)], model.sample(frac=1, random_state=0), n_voxels)
    assert_same(shuffled, decode(trials, model, n_voxels))


@pytest.mark.parametrize(
    "names",
    [
        [f"w{k}" for k in range(2, 12)],
        list(range(5, 15)),
        ["x" * 1000, *"abcdefghi"],
        ["null", "None", "nan", "NA", "true", "<b>", "$x$", "=1+1", "Turkey", "turkey"],
    ],
)
def test_any_labels_are_carried(rng, names):
    trials, model = naive.study(rng)
    result = decode(nd.Trials(trials.data, names * 3, trials.runs), model.set_axis(names), 12)
    assert_allclose(result.margins.loc[names, names], decode(trials, model, 12).margins)


def test_case_spaces_and_accents_match(rng):
    trials, model = naive.study(rng, 6)
    names = ["ant", "bee", "café", "dog", "eel", "fox"]
    typed = ["ant", "bee", unicodedata.normalize("NFD", "café"), "Dog ", "eel", " FOX"]
    labels = typed * 2 + ["ant ", *typed[1:]]
    assert_same(
        decode(nd.Trials(trials.data, labels, trials.runs), model.set_axis(names)),
        decode(trials, model),
    )


def test_ambiguous_case_is_refused(rng):
    trials, model = naive.study(rng, 6)
    brain = nd.Trials(trials.data, ["a", "b", "c", "d", "e", "TURKEY"] * 3)
    with pytest.raises(ValueError, match="'TURKEY' to 'Turkey', 'turkey'"):
        decode_pairs(brain, model.set_axis(["a", "b", "c", "d", "Turkey", "turkey"]))


@both_ways
def test_unshared_words_leave_before_anything_is_computed(rng, n_voxels):
    trials, model = naive.study(rng)
    with pytest.warns(UserWarning, match="model lacks 'w003'.*brain lacks 'w007'") as caught:
        result = decode(trials[trials.labels != "w007"], model.drop("w003"), n_voxels)
    assert [w.filename for w in caught] == [__file__]
    assert list(result.words_left_out) == ["w003", "w007"]
    kept = ~np.isin(trials.labels, result.words_left_out)
    assert_same(result, decode(trials[kept], model.drop(["w003", "w007"]), n_voxels))


def test_wrong_kinds_of_input_show_the_right_call(rng):
    trials, model = naive.study(rng)
    matrix, words = np.corrcoef(model), naive.words(10)
    with pytest.raises(ValueError, match="from_distances"):
        nd.Similarity(1 - matrix, words)
    for rdm in (0.5 - matrix) * (1 - np.eye(10)), np.where(np.eye(10), np.nan, 0.5):
        with pytest.raises(ValueError, match="from_distances"):
            nd.Similarity(rdm, words, metric="crossnobis")
    with pytest.raises(ValueError, match="too large or too small"):
        decode_pairs(with_data(trials, trials.data * 1e160), model)
    with pytest.raises(ValueError, match=r"Similarity\(matrix, labels\)"):
        nd.Similarity.from_distances(matrix, words, metric="euclidean")
    with pytest.raises(ValueError, match=r"nd\.Similarity\(matrix, words\)"):
        decode_pairs(trials, pd.DataFrame(matrix, index=words))
    with pytest.raises(TypeError, match="index=words"):
        decode_pairs(trials, model.to_numpy())
    with pytest.raises(TypeError, match="column 'index'"):
        decode_pairs(trials, model.reset_index())
    with pytest.raises(ValueError, match="'w000' more than once"):
        decode_pairs(trials, pd.concat([model, model[:1]]))
    with pytest.raises(ValueError, match="'w000' more than once"):
        nd.Similarity(matrix, ["w000", *words[:9]])
    with pytest.raises(ValueError, match="At least 5 words"):
        decode_pairs(trials, model[:4])
    with pytest.raises(ValueError, match="n_voxels needs Trials"):
        decode_pairs(similarity(trials), model, n_voxels=5)
    with pytest.raises(ValueError, match="at least 2 runs"):
        decode_pairs(trials[:10], model, n_voxels=5)
    with pytest.raises(ValueError, match="only 40 of the 40"):
        decode_pairs(trials, model, n_voxels=41)


@both_ways
@pytest.mark.parametrize("value", [0.1, np.nan, np.inf])
def test_a_bad_pattern_names_its_word(rng, value, n_voxels):
    trials, model = naive.study(rng)
    data = np.where((trials.labels == "w004")[:, None], value, trials.data)
    with pytest.raises(ValueError, match="w004"):
        decode(with_data(trials, data), model, n_voxels)
    model.loc["w006"] = value
    with pytest.raises(ValueError, match="w006"):
        decode(trials, model, n_voxels)


@both_ways
def test_flat_and_nan_voxels_are_left_out_and_counted(rng, n_voxels):
    trials, model = naive.study(rng)
    data = np.insert(trials.data, [0, 7, 7], [np.nan, 3.3, 0], axis=1)
    result = decode(with_data(trials, data), model, n_voxels)
    assert result.n_voxels_left_out == 3
    assert_same(result, decode(trials, model, n_voxels))


def read_only(data):
    data = data.copy()
    data.flags.writeable = False
    return data


@both_ways
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: (x + 1000).astype(np.int16),
        lambda x: (x + 1e6).astype(np.float32),
        lambda x: x * 1e-13,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.asfortranarray(x.reshape(30, 4, 10)),
        np.asfortranarray,
        read_only,
    ],
)
def test_type_and_layout_do_not_matter(rng, convert, n_voxels):
    trials, model = naive.study(rng)
    clean = (trials.data * 20).round()
    data = convert(clean)
    before = data.copy()
    wrapped = with_data(trials, data)
    assert wrapped.data is data
    assert_same(decode(wrapped, model, n_voxels), decode(with_data(trials, clean), model, n_voxels))
    assert_array_equal(data, before)


def test_units_of_sensor_types_do_not_matter(rng):
    info = mne.create_info(6, 100, ["mag", "mag", "grad", "grad", "eeg", "eeg"])
    data = rng.standard_normal((8, 6, 20))
    scaled = np.hstack([part / part.std() for part in np.split(data, 3, axis=1)])
    units = np.repeat([1e-13, 1e-11, 1e-5], 2)[:, None]
    result = similarity(nd.Trials(data * units, naive.words(8), info=info))
    assert_allclose(result.values, np.corrcoef(scaled.reshape(8, -1)))
    padded = np.insert(data * units, 0, np.nan, axis=2)
    assert_allclose(similarity(nd.Trials(padded, naive.words(8), info=info)).values, result.values)


def test_requests_past_the_limits_are_refused(rng):
    frame = pd.DataFrame(rng.standard_normal((50_000, 3)))
    with pytest.raises(ValueError, match=r"50,000 words.*10,000"):
        decode_pairs(frame, frame)
    with pytest.raises(ValueError, match=r"50,000 words.*10,000"):
        similarity(frame)
    with pytest.raises(ValueError, match="limit is 10,000,000"):
        decode_pairs(frame[:9], frame[:9], n_permutations=10**12)


@pytest.mark.parametrize("metric", ["correlation", "cosine", "euclidean"])
@pytest.mark.parametrize("n_voxels", [40, 20_000])
@pytest.mark.parametrize("across_runs", [True, False])
def test_similarity_equals_scipy(rng, across_runs, metric, n_voxels):
    trials, _ = naive.study(rng, n_voxels=n_voxels)
    trials = with_data(trials, trials.data + np.linspace(0, 50, n_voxels))
    result = similarity(trials, metric, across_runs=across_runs)
    assert_allclose(result.values, naive.brain_similarity(trials, metric, across_runs), atol=1e-11)
    again = nd.Similarity.from_distances(
        result.to_distances()[np.triu_indices(10, 1)], result.labels, metric=metric
    )
    assert_allclose(again.values, result.values, atol=1e-15)


def test_group_similarity_matches_words_and_averages_by_metric(rng):
    one, other = (naive.study(rng)[1] for _ in range(2))
    group = group_similarity([similarity(one), similarity(other[::-1])])
    z = np.mean([np.arctanh(np.corrcoef(f)[0, 1:]) for f in (one, other)], axis=0)
    assert_allclose(group.values[0], [1, *np.tanh(z)])
    distances = np.mean([naive.similarity(f, "euclidean") for f in (one, other)], axis=0)
    assert_allclose(group_similarity([one, other[::-1]], "euclidean").values, distances)
    with pytest.raises(ValueError, match="different metrics"):
        group_similarity([similarity(one), similarity(other, "cosine")])


def test_a_table_of_similarities_is_read_by_its_own_labels(rng):
    table = similarity(naive.study(rng)[1]).to_frame()
    assert_allclose(nd.Similarity(table.iloc[:, ::-1]).values, table)
    assert_allclose(nd.Similarity(table, table.index[::-1]).values, table.iloc[::-1, ::-1])
