"""How often the tests reject a true null, and how well the intervals cover a true difference."""

import numpy as np
import pandas as pd

import neurodecode as nd

rng = np.random.default_rng(0)


def dual_coding(n_participants, n_words, weights, noise, two_kinds=False):
    """Draw new words and participants; each brain weighs two models' factors and a third set."""
    factors = rng.standard_normal((3, n_words, 10))
    models = {"A": pd.DataFrame(factors[0]), "B": pd.DataFrame(factors[1])}
    if two_kinds:  # each word follows one model alone, so the sample of words matters most
        kinds = rng.integers(0, 2, n_words)
        factors = factors * np.array([kinds, 1 - kinds, kinds**0])[..., None]
    brains = {}
    for participant in range(n_participants):
        own = np.hstack(factors * (weights * rng.lognormal(0, 0.3, 3))[:, None, None])
        patterns = own @ rng.standard_normal((30, 100)) + noise * rng.standard_normal(
            (n_words, 100)
        )
        brains[participant] = pd.DataFrame(patterns)
    return brains, models


def coverage(n_participants, n_words, weights, noise, two_kinds, repeats):
    rows = []
    for _ in range(repeats):
        brains, models = dual_coding(n_participants, n_words, np.array(weights), noise, two_kinds)
        study = nd.rsa.decode_study(brains, models, combinations=["A", "B"], n_jobs=1)
        rows.append(study.compare_models(n_jobs=1).pairs.iloc[0])
    table = pd.DataFrame(rows)
    truth, ideal = table["difference"].mean(), 2 * 1.96 * table["difference"].std()
    covered = ((table["two_way_low"] <= truth) & (truth <= table["two_way_high"])).mean()
    width = (table["two_way_high"] - table["two_way_low"]).mean() / ideal
    print(
        f"Intervals, {n_participants} participants, {n_words} words, weights {weights}, "
        f"noise {noise}{', two kinds' * two_kinds}: cover {covered:.1%}, "
        f"{width:.2f}x the ideal width",
        flush=True,
    )


def null_pvalues(seed):
    """Return the p-values of several tests, on data that hold nothing for them to find."""
    test = {"n_permutations": 399, "random_state": seed, "n_jobs": 1}
    data = nd.datasets.make_word_fmri(1, 20, 3, 100, signal=0, random_state=seed)
    trials, model = data.participants["P1"], data.models["Img"]
    halves = {"first": range(10), "second": range(10, 20)}
    study = nd.rsa.decode_study(*dual_coding(9, 20, np.array([0, 0, 1]), 3), subsets=halves, **test)
    words = np.tile(np.arange(18), 4)
    X = rng.standard_normal((18, 50))[words] + rng.standard_normal((72, 50))
    classes = nd.Trials(X, words % 3)
    return {
        "decode_pairs": nd.rsa.decode_pairs(trials, model, **test).pvalue,
        "with selection": nd.rsa.decode_pairs(trials, model, n_voxels=20, **test).pvalue,
        "a study's mean": study.summary()["pvalue"][0],
        "any of its summary": study.summary()["pvalue_corrected"].min(),
        "any place of a searchlight": nd.rsa.searchlight(
            trials, model, 6, "pearson", **test
        ).pvalues.min(),
        "decode_trials with groups": nd.naive_bayes.decode_trials(
            classes, groups=words, **test
        ).pvalue,
    }


def main(repeats=500):
    rates = (pd.DataFrame([null_pvalues(seed) for seed in range(2 * repeats)]) <= 0.05).mean()
    print("Nulls rejected at 5%:", ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items()))
    for design in [
        (9, 35, (0, 0, 1), 3, False),
        (9, 35, (0.3, 0.2, 1), 3, False),
        (9, 35, (1, 0.5, 1), 20, False),
        (9, 35, (1, 1, 0.3), 3, True),
        (9, 70, (0.3, 0.2, 1), 6, False),
        (9, 12, (1, 0.5, 1), 1, False),
        (30, 35, (0.3, 0.2, 1), 1, False),
    ]:
        coverage(*design, repeats)
