import itertools
import pickle

import naive_rsa as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import neurodecode as nd
from neurodecode.rsa import decode_pairs, decode_study

SUBSETS = {"first": naive.words(12)[:6], "second": naive.words(12)[6:]}


@pytest.fixture
def problem(rng):
    drawn = [naive.study(rng, 12, n_voxels=n_voxels) for n_voxels in (30, 40, 50)]
    participants = {f"P{k}": trials for k, (trials, _) in enumerate(drawn)}
    return participants, dict(zip("ABC", (model for _, model in drawn), strict=True))


@pytest.mark.parametrize("n_voxels", [None, 10])
def test_every_cell_equals_decode_pairs(problem, n_voxels):
    participants, models = problem
    options = {"n_voxels": n_voxels, "n_permutations": 30, "random_state": 0}
    study = decode_study(participants, models, subsets=SUBSETS, **options)
    frame = study.to_frame()
    assert len(frame) == 4 * 7 * 3
    assert study.models == ["A", "B", "C", "A&B", "A&C", "B&C", "A&B&C"]
    for row in frame.query("participant != 'group'").itertuples():
        words, trials = study.subsets[row.subset], participants[row.participant]
        fused = [models[name].loc[words] for name in row.model.split("&")]
        alone = decode_pairs(trials[np.isin(trials.labels, words)], fused, **options)
        cell = study.cell(row.participant, row.model, row.subset)
        assert (row.accuracy, row.n_correct, row.pvalue) == (
            alone.accuracy,
            alone.n_correct,
            cell.pvalue,
        )
        assert_allclose(cell.margins, alone.margins)
        if row.subset == "all":
            assert_array_equal(cell.null_distribution, alone.null_distribution)
    assert (frame["pvalue_corrected"] >= frame["pvalue"]).all()
    assert_array_equal(frame["accuracy"] > frame["threshold"], frame["pvalue"] <= 0.05)


def test_the_group_averages_each_pairs_own_selection(problem):
    participants, models = problem
    each = [naive.selected_similarities(trials, 10) for trials in participants.values()]
    group = {
        pair: np.tanh(np.mean([np.arctanh(own[pair] * (1 - np.eye(12))) for own in each], axis=0))
        for pair in each[0]
    }
    found = decode_study(participants, models, n_voxels=10).cell("group", "B")
    assert_allclose(found.margins, naive.margins(group, [np.corrcoef(models["B"])]), atol=1e-9)


def test_what_a_study_keeps_beside_its_cells():
    data = nd.datasets.make_word_fmri(2, 12, 3, 80)
    study = decode_study(
        data.participants, data.models, n_voxels=80, selection="all", n_permutations=9
    )
    group, trials = nd.rsa.group_similarity(data.participants), data.participants["P2"]
    assert_allclose(study.similarity().values, group.values)
    stable = study.stability("P2").get_fdata()[trials.mask.get_fdata() > 0]
    assert_allclose(stable, nd.preprocessing.stability(trials), atol=1e-6)
    again = decode_study(
        data.participants,
        data.models,
        n_permutations=9,
        random_state=study.settings["random_state"],
    )
    pd.testing.assert_frame_equal(again.to_frame(), study.to_frame())


def test_summary(problem):
    study = decode_study(*problem, subsets=SUBSETS, n_permutations=99, random_state=0)
    summary = study.summary(["A", "C&B"])
    assert list(summary["model"]) == ["A", "B&C"] * 3
    for row in summary.itertuples():
        *cells, group = (
            study.cell(p, row.model, row.subset) for p in [*study.participants, "group"]
        )
        accuracies = [cell.accuracy for cell in cells]
        null = np.mean([cell.null_distribution for cell in cells], axis=0)
        n_significant = sum(cell.pvalue <= 0.05 for cell in cells)
        test = stats.ttest_1samp(accuracies, group.accuracy)
        assert (row.mean, row.se) == pytest.approx((np.mean(accuracies), stats.sem(accuracies)))
        assert row.pvalue == (1 + np.sum(null >= row.mean - 1e-12)) / 100
        assert row.binomial_pvalue == pytest.approx(stats.binom.sf(n_significant - 1, 3, 0.05))
        assert (row.versus_group_t, row.versus_group_pvalue) == pytest.approx(test[:2])
    assert_allclose(
        summary["versus_group_fdr"], stats.false_discovery_control(summary["versus_group_pvalue"])
    )
    assert "A&B&C" in repr(pickle.loads(pickle.dumps(study)))


def test_compare_models(problem):
    participants, models = problem
    study = decode_study(participants, models, subsets=SUBSETS)
    result = study.compare_models(models=["A", "B&A", "C"])
    table = study.to_frame().query("participant != 'group'")
    table = table.pivot(index="participant", columns=["subset", "model"], values="accuracy")
    scores = table["all"][["A", "A&B", "C"]]
    assert result.bartlett["pvalue"] == pytest.approx(stats.bartlett(*scores.T.to_numpy()).pvalue)
    assert result.anova["F"] == pytest.approx(nd.stats.repeated_measures_anova(scores)["F"].item())
    assert result.interaction[["df_effect", "df_error"]].tolist() == [2, 4]
    gaps = table.xs("A", axis=1, level=1) - table.xs("C", axis=1, level=1)
    assert result.interaction_pairs["difference"][1] == pytest.approx(
        (gaps["first"] - gaps["second"]).mean()
    )

    def gap_without(trials, word):
        brain = trials[trials.labels != word]
        one, other = (decode_pairs(brain, models[name].drop(word)).accuracy for name in "AC")
        return one - other

    jackknife = [[gap_without(t, word) for word in naive.words(12)] for t in participants.values()]
    literal = nd.stats.two_way_interval(gaps["all"], [np.array(jackknife)])
    assert result.pairs.loc[
        1, ["difference", "two_way_low", "two_way_high", "two_way_pvalue"]
    ].tolist() == pytest.approx(literal)
    assert "Model x subset" in repr(result)


def test_a_shared_geometry_unrelated_to_the_models_is_not_significant(rng):
    def frame(values):
        return pd.DataFrame(values, index=naive.words(12))

    headline, family = [], []
    for seed in range(400):
        shared = rng.standard_normal((12, 30))
        brains = {p: frame(shared + 0.5 * rng.standard_normal((12, 30))) for p in range(4)}
        models = {name: frame(rng.standard_normal((12, 8))) for name in "AB"}
        study = decode_study(
            brains, models, subsets=SUBSETS, n_permutations=399, random_state=seed, n_jobs=1
        )
        headline.append(study.summary()["pvalue"][0] <= 0.05)
        family.append(study.to_frame()["pvalue_corrected"].min() <= 0.05)
    assert 0.02 < np.mean(headline) < 0.08
    assert 0.01 < np.mean(family) < 0.08


def test_small_and_incomplete_studies(problem):
    participants, models = problem
    one = decode_study({"P0": participants["P0"]}, {"A": models["A"]})
    assert (
        one.to_frame()["accuracy"].tolist()
        == [decode_pairs(participants["P0"], models["A"]).accuracy] * 2
    )
    assert one.summary()[["se", "pvalue", "versus_group_t"]].isna().all(axis=None)
    with pytest.raises(ValueError, match=r"1 model\(s\) and 1 participant"):
        one.compare_models()
    two = dict(itertools.islice(participants.items(), 2))
    assert np.isfinite(decode_study(two, models).compare_models().pairs["two_way_low"]).all()
    with pytest.raises(ValueError, match="Subset 'few' has 4"):
        decode_study(two, models, subsets={"few": naive.words(4)})
    with pytest.raises(ValueError, match="'group' is added"):
        decode_study({"group": two["P0"]}, models)
    with pytest.raises(ValueError, match="no combination"):
        decode_study(two, models, combinations=["A&D"])
    two["P1"] = two["P1"][two["P1"].labels != "w003"]
    study = decode_study(two, models, subsets=SUBSETS, combinations=["C&A"])
    assert (list(study.words_left_out), study.models) == ([], ["A&C"])
    assert study.to_frame()["n_pairs"].tolist() == [66, 15, 15, 55, 10, 15, 66, 15, 15]


def test_participants_can_be_loaded_on_demand(problem):
    participants, models = problem
    loaders = {name: lambda trials=trials: trials for name, trials in participants.items()}
    pd.testing.assert_frame_equal(
        decode_study(loaders, models).to_frame(), decode_study(*problem).to_frame()
    )


def test_concepts180(data_dir, expected):
    data = nd.datasets.fetch_concepts180(data_dir, download=False)
    subsets = nd.io.split_by_rating(data.concreteness, threshold=3.5)
    frame = decode_study(data.fmri, data.models, subsets=subsets).to_frame()
    for subset, counts in expected["concepts180"].items():
        found = frame[frame["subset"] == subset]
        assert found["n_correct"].tolist() == [*counts["participants"], counts["group"]]
        assert set(found["n_pairs"]) == {counts["n_pairs"]}
