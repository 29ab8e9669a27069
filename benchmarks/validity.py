"""How often the tests reject a true null, and how well the intervals cover a true difference."""

import numpy as np
import pandas as pd

import neurodecode as nd

rng = np.random.default_rng(0)


def dual_coding(n_participants, n_words, weights, noise):
    """Draw new words and participants; each brain weighs two models' factors and a third set."""
    factors = rng.standard_normal((3, n_words, 10))
    models = {"A": pd.DataFrame(factors[0]), "B": pd.DataFrame(factors[1])}
    brains = {}
    for participant in range(n_participants):
        own = np.hstack(factors * (weights * rng.lognormal(0, 0.3, 3))[:, None, None])
        patterns = own @ rng.standard_normal((30, 100)) + noise * rng.standard_normal(
            (n_words, 100)
        )
        brains[participant] = pd.DataFrame(patterns)
    return brains, models


def coverage(n_participants, n_words, weights, noise, repeats):
    rows = []
    for _ in range(repeats):
        brains, models = dual_coding(n_participants, n_words, np.array(weights), noise)
        study = nd.rsa.decode_study(brains, models, combinations=["A", "B"], n_jobs=1)
        rows.append(study.compare_models(n_jobs=1).pairs.iloc[0])
    table = pd.DataFrame(rows)
    truth, ideal = table["difference"].mean(), 2 * 1.96 * table["difference"].std()
    covered = ((table["two_way_low"] <= truth) & (truth <= table["two_way_high"])).mean()
    width = (table["two_way_high"] - table["two_way_low"]).mean() / ideal
    print(
        f"Intervals, {n_participants} participants, {n_words} words, weights {weights}, "
        f"noise {noise}: cover {covered:.1%}, {width:.2f}x the ideal width",
        flush=True,
    )


def main(repeats=500):
    for design in [
        (9, 35, (0, 0, 1), 3),
        (9, 35, (0.3, 0.2, 1), 3),
        (9, 35, (1, 0.5, 1), 20),
        (9, 70, (0.3, 0.2, 1), 6),
        (9, 20, (1, 0.5, 1), 6),
        (20, 35, (0.5, 0.3, 1), 6),
        (30, 35, (0.3, 0.2, 1), 1),
        (9, 12, (1, 0.5, 1), 1),
    ]:
        coverage(*design, repeats)
