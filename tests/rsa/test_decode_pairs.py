import itertools
import pickle

import naive_rsa as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neurodecode as nd
from neurodecode.rsa import decode_pairs
from neurodecode.stats._permutations import Permutations


def random_matrix(rng, n, kind):
    if kind == "categories":
        codes = rng.integers(0, 3, n)
        return (codes[:, None] == codes).astype(float)
    values = naive.noise(rng, kind, (n, n)) ** (3 if kind == "heavy" else 1)
    return -np.abs(values + values.T) * (1 - np.eye(n))


def wrap(matrix):
    return nd.Similarity(matrix, naive.words(len(matrix)), metric="other")


def literal_null(brain, models, count, seed, strata=None, tie=0.5):
    orders = Permutations.create(count, seed, len(models[0]), strata).draw(slice(0, count))
    return [
        naive.accuracy(naive.margins(brain, [m[np.ix_(order, order)] for m in models]), tie)
        for order in orders
    ]


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("n_models", [1, 3])
@pytest.mark.parametrize("n", [5, 11])
@pytest.mark.parametrize("kind", ["normal", "heavy", "ties", "categories"])
def test_margins_and_null_equal_the_definition(rng, kind, n, n_models, device):
    brain = random_matrix(rng, n, "normal" if kind == "categories" else kind)
    models = [random_matrix(rng, n, kind) for _ in range(n_models)]
    result = decode_pairs(
        wrap(brain), [wrap(m) for m in models], n_permutations=12, random_state=3, device=device
    )
    literal = naive.margins(brain, models)
    # arctanh magnifies rounding without limit as r nears 1, which rows of 3 entries reach
    assert_allclose(result.margins, literal, atol=1e-3 if kind == "heavy" else 1e-8)
    assert result.accuracy == naive.accuracy(literal)
    assert_array_equal(result.null_distribution, literal_null(brain, models, 12, 3))


def test_margins_too_close_for_float32_are_settled(rng):
    trials, model = naive.study(rng, n_words=12)
    model.iloc[1:6] = model.iloc[0].to_numpy() + 1e-6 * rng.standard_normal((5, 6))
    result = decode_pairs(trials, model, n_permutations=70, random_state=0)
    assert 0 < np.abs(result.margins.iloc[0, 1:6]).max() < 1e-5
    brain = naive.brain_similarity(trials)
    assert_array_equal(result.null_distribution, literal_null(brain, [np.corrcoef(model)], 70, 0))


@pytest.mark.parametrize(
    ("kind", "n_runs", "metric", "device"),
    [
        ("normal", 3, "correlation", None),
        ("normal", 3, "correlation", "cpu"),
        ("normal", 2, "cosine", None),
        ("heavy", 2, "correlation", None),
        ("heavy", 4, "euclidean", None),
        ("ties", 2, "correlation", None),
    ],
)
@pytest.mark.parametrize("across_runs", [True, False])
def test_selection_for_each_pair_equals_the_definition(
    rng, across_runs, kind, n_runs, metric, device
):
    trials, model = naive.study(rng, 9, n_runs, 50, kind)
    result = decode_pairs(
        trials,
        model,
        n_voxels=15,
        metric=metric,
        across_runs=across_runs,
        n_permutations=8,
        random_state=1,
        device=device,
    )
    brain, models = (
        naive.selected_similarities(trials, 15, metric, across_runs),
        [np.corrcoef(model)],
    )
    assert_allclose(result.margins, naive.margins(brain, models), atol=1e-8)
    assert_array_equal(result.null_distribution, literal_null(brain, models, 8, 1))


def test_an_outlier_does_not_reach_the_pairs_that_do_not_select_it(rng):
    trials, model = naive.study(rng, 12, 4, 200)
    trials.data[0, 0] = 1e12
    brains, margins = (
        naive.selected_similarities(trials, 20),
        decode_pairs(trials, model, n_voxels=20).margins,
    )
    spared = [
        pair
        for pair in brains
        if 0 not in naive.most_stable(naive.stability(naive.cells(trials), pair), 20)
    ]
    assert len(spared) > 40
    for pair in spared:
        assert margins.iloc[pair] == pytest.approx(
            naive.margin(brains[pair], np.corrcoef(model), *pair)
        )


@pytest.mark.parametrize("n_runs", [3, 6])
@pytest.mark.parametrize("across_runs", [True, False])
def test_a_word_missing_from_a_run_or_shown_twice(rng, across_runs, n_runs):
    trials, model = naive.study(rng, 9, n_runs)
    trials = trials[np.r_[1:11, 12:22, 23 : 9 * n_runs]]
    labels = trials.labels.copy()
    labels[-1] = labels[-2]
    trials = nd.Trials(trials.data, labels, trials.runs)
    literal = naive.margins(
        naive.selected_similarities(trials, 12, across_runs=across_runs), [np.corrcoef(model)]
    )
    assert_allclose(
        decode_pairs(trials, model, n_voxels=12, across_runs=across_runs).margins,
        literal,
        atol=1e-9,
    )


def test_selection_on_all_words_and_of_all_voxels(rng):
    trials, model = naive.study(rng)
    kept = naive.most_stable(naive.stability(naive.cells(trials)), 10)
    once = decode_pairs(trials, model, n_voxels=10, selection="all")
    assert_allclose(
        once.margins,
        decode_pairs(nd.Trials(trials.data[:, kept], trials.labels, trials.runs), model).margins,
    )
    every = decode_pairs(trials, model, n_voxels=40)
    assert_allclose(every.margins, decode_pairs(trials, model).margins)


@pytest.mark.parametrize("n_voxels", [None, 15])
def test_pvalues_are_calibrated_on_noise(rng, n_voxels):
    results = [
        decode_pairs(
            *naive.study(rng, 12, signal=0), n_voxels=n_voxels, n_permutations=99, random_state=k
        )
        for k in range(500)
    ]
    assert 0.02 < np.mean([r.pvalue <= 0.05 for r in results]) < 0.075
    assert np.mean([r.accuracy for r in results]) == pytest.approx(0.5, abs=0.02)


def test_categories_remove_the_evidence_of_domains(rng):
    domain = np.repeat([0, 1], 10)
    categories = dict(zip(naive.words(20), domain, strict=True))

    def frame():
        values = rng.standard_normal((2, 50))[domain] + rng.standard_normal((20, 50))
        return pd.DataFrame(values, index=naive.words(20))

    results = [
        decode_pairs(frame(), frame(), categories=categories, n_permutations=99, random_state=k)
        for k in range(200)
    ]
    assert np.mean([r.accuracy_between for r in results]) > 0.99
    assert np.mean([r.accuracy_within for r in results]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([r.pvalue <= 0.05 for r in results]) < 0.09
    first = results[0]
    assert first.accuracy == pytest.approx(
        (90 * first.accuracy_within + 100 * first.accuracy_between) / 190
    )


def test_categories_in_every_form(rng):
    trials, model = naive.study(rng)
    by_word = pd.Series(list("aabbbcccca"), index=naive.words(10))
    by_trial = by_word[trials.labels].to_numpy()
    trials = nd.Trials(trials.data, trials.labels, metadata={"kind": by_trial})
    brain, models = naive.similarity(naive.word_means(trials)), [np.corrcoef(model)]
    literal = literal_null(brain, models, 9, 0, np.unique(by_word, return_inverse=True)[1])
    for categories in by_word[::-1], by_word.to_dict(), by_trial, "kind":
        result = decode_pairs(
            trials, model, categories=categories, n_permutations=9, random_state=0
        )
        assert_array_equal(result.null_distribution, literal)
    with pytest.raises(ValueError, match="no entry for 'w000'"):
        decode_pairs(trials, model, categories=by_word[1:])


def test_a_category_model_ties_and_keeps_chance_at_half(rng):
    trials, _ = naive.study(rng, 20, signal=0)
    model = pd.DataFrame(np.eye(2)[np.arange(20) % 2], index=naive.words(20))
    options = {"n_permutations": 500, "random_state": 0}
    half, fail = (decode_pairs(trials, model, ties=rule, **options) for rule in ("half", "fail"))
    assert half.n_ties == fail.n_ties == 90
    assert half.accuracy == (half.n_correct + 45) / 190
    assert fail.accuracy == fail.n_correct / 190
    assert half.null_distribution.mean() == pytest.approx(0.5, abs=0.02)
    assert fail.null_distribution.mean() == pytest.approx(50 / 190, abs=0.02)


def test_identical_vectors_tie(rng):
    trials, model = naive.study(rng)
    model.iloc[7] = model.iloc[2]
    result = decode_pairs(trials, model)
    assert result.n_ties == 1
    assert result.margins.loc["w002", "w007"] == 0


def test_extreme_pvalues(rng):
    _, model = naive.study(rng, 15)
    perfect = decode_pairs(model, model, n_permutations=99, random_state=0)
    assert (perfect.accuracy, perfect.pvalue) == (1, 0.01)
    assert np.isfinite(perfect.margins.to_numpy()).all()
    constant = decode_pairs(model, wrap(np.eye(15)), n_permutations=99, random_state=0)
    assert (constant.accuracy, constant.pvalue) == (0.5, 1)


def test_fishers_z_decides_as_in_the_papers_example():
    """Correlations of .89 and .91 beat .9 and .9, though their sums are equal."""
    gram = np.array(
        [[1, 0.9, 0.89, 0.9], [0.9, 1, 0.9, 0.91], [0.89, 0.9, 1, 0.9], [0.9, 0.91, 0.9, 1]]
    )
    basis = np.linalg.svd(np.ones((1, 5)))[2][1:]  # four centred, orthonormal vectors
    brain, model = np.eye(7), np.eye(7)
    brain[:2, 2:], model[:2, 2:] = (np.linalg.cholesky(gram) @ basis).reshape(2, 2, 5)
    result = decode_pairs(wrap(brain + brain.T), wrap(model + model.T))
    expected = np.arctanh([0.89, 0.91]).sum() - 2 * np.arctanh(0.9)
    assert result.margins.iloc[0, 1] == pytest.approx(expected)
    assert expected > 0


def test_the_result(rng):
    result = decode_pairs(*naive.study(rng))
    assert result.pvalue is result.null_distribution is result.accuracy_within is None
    frame = result.to_frame()
    assert list(frame["word"]) == list(result.labels) == naive.words(10)
    assert frame["accuracy"].mean() == pytest.approx(result.accuracy)
    assert frame["n_correct"].sum() == 2 * result.n_correct
    assert f"{result.n_correct} of 45 pairs" in repr(pickle.loads(pickle.dumps(result)))
    with pytest.raises(AttributeError):
        result.accuracy = 1


@pytest.mark.parametrize("recording", ["fMRI", "MEG"])
def test_nouns60(data_dir, expected, recording):
    folder = data_dir / "nouns60"
    words = (folder / "dictionary.txt").read_text().split()
    files = {
        "verbs": "mitchell_verbs25",
        "glove": "df_noun_glove",
        "word2vec": "word2vec300",
        "image": "resnet50_logits",
    }
    models = {
        name: pd.read_csv(folder / f"{file}.csv", index_col=0) for name, file in files.items()
    }
    brains = [
        nd.Similarity(np.load(path), words) for path in sorted((folder / recording).iterdir())
    ]
    brains.append(nd.rsa.group_similarity(brains))
    for name, counts in expected["nouns60"][recording].items():
        fused = [models[part] for part in name.split("+")]
        found = [decode_pairs(brain, fused).n_correct for brain in brains]
        assert found == [*counts["participants"], counts["group"]]


def test_all_pairs_of_a_larger_problem_match_the_definition(rng):
    """Many voxels, so that both stages of pruning and several tiles take part."""
    trials, model = naive.study(rng, 30, 3, 3000, signal=0.05)
    result = decode_pairs(trials, model, n_voxels=100, across_runs=False)
    runs, means = trials.data.reshape(3, 30, -1), naive.word_means(trials)
    for i, j in itertools.combinations(range(30), 2):
        z = np.delete(runs, [i, j], axis=1)
        z = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, keepdims=True)
        scores = (z[0] * z[1] + z[0] * z[2] + z[1] * z[2]).sum(axis=0)
        brain = np.corrcoef(means[:, naive.most_stable(scores, 100)])
        assert result.margins.iloc[i, j] == pytest.approx(
            naive.margin(brain, np.corrcoef(model), i, j), abs=1e-10
        )
