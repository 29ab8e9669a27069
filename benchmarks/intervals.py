"""How well the two-way intervals of `Study.compare_models` cover a true difference."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import neurodecode as nd

N_VOXELS = 100


class Design(NamedTuple):
    """A population of brains that weigh the factors of model A, of model B, and a third set."""

    participants: int
    words: int
    weights: tuple[float, float, float]
    noise: float
    spread: float = 0.3  # of the logarithms of participants' weights
    spread_of_a: float = 0.0  # a further spread of model A's weight alone
    lacking: float = 0.0  # the share of the words that each participant lacks
    two_kinds: bool = False  # each word follows one model alone
    overlap: float = 0.0  # the correlation between the two models' factors
    factors: int = 10
    uneven: float = 0.0  # the spread of the logarithms of words' strengths
    categories: int = 0  # words cluster round this many centres
    halves: bool = False  # take the model x subset contrast between two halves of the words

    def __str__(self):
        changed = [
            f"{name} {getattr(self, name)}"
            for name, default in self._field_defaults.items()
            if getattr(self, name) != default
        ]
        size = f"{self.participants} x {self.words}"
        return ", ".join([size, f"weights {self.weights}", f"noise {self.noise}", *changed])


# The rule was chosen with these in view.
DEVELOPMENT = [
    Design(9, 35, (0, 0, 1), 3),
    Design(9, 35, (0.3, 0.2, 1), 3),
    Design(9, 35, (1, 0.5, 1), 20),
    Design(9, 35, (1, 1, 0.3), 3, two_kinds=True),
    Design(9, 70, (0.3, 0.2, 1), 6),
    Design(9, 12, (1, 0.5, 1), 1),
    Design(30, 35, (0.3, 0.2, 1), 1),
    Design(9, 35, (1, 0.7, 0.3), 3),
    Design(9, 35, (1, 1, 0.3), 3),
    Design(4, 35, (1, 0.6, 0.3), 3),
    Design(9, 12, (1, 0.7, 0), 1),
    Design(30, 20, (1, 0.8, 0), 1, spread=0.1),
    Design(5, 60, (1, 0.7, 0.3), 3),
    Design(9, 60, (1, 0.8, 0), 1, spread=0.1),
    Design(9, 35, (1, 0.7, 0.3), 3, lacking=0.25),
    Design(9, 25, (1, 0.3, 1), 3, overlap=0.9),
    Design(9, 40, (1, 0.7, 0.3), 3, halves=True),
    Design(6, 50, (1, 0.8, 0.3), 2, spread=0.45),
    Design(3, 70, (1, 0.7, 0.3), 3),
    Design(12, 50, (1, 0.75, 0.2), 2),
    Design(9, 35, (1, 0.9, 0.2), 2),
    Design(5, 30, (1, 0.9, 0), 1, spread=0.1),
    Design(5, 45, (1, 0.6, 0.5), 2, overlap=0.8),
]

# These were fixed beforehand, and first run once the rule was.
HELD_OUT = [
    Design(3, 16, (1, 0.8, 0.2), 2),
    Design(2, 30, (1, 0.7, 0.2), 2),
    Design(6, 8, (1, 0.4, 0), 1),
    Design(20, 45, (1, 0.6, 0.4), 2),
    Design(40, 14, (1, 0.7, 0.1), 2, spread=0.15),
    Design(4, 110, (1, 0.5, 0.5), 4),
    Design(7, 40, (1, 0.8, 0.2), 2, spread=0.5),
    Design(12, 30, (1, 0.25, 0.2), 2),
    Design(12, 30, (1, 0.7, 0.2), 2, lacking=0.5),
    Design(6, 18, (1, 1, 0.2), 2, lacking=0.2),
    Design(10, 30, (1, 0.8, 0.2), 3, uneven=0.7),
    Design(10, 30, (1, 0.7, 0.2), 2, categories=5),
    Design(8, 24, (1, 0.6, 0.1), 1, factors=3),
    Design(8, 30, (1, 0.7, 0.3), 5, factors=30),
    Design(15, 24, (1, 1, 0.8), 3, overlap=0.7),
    Design(20, 40, (1, 1, 0), 1, spread=0.05, two_kinds=True),
    Design(5, 50, (1, 1, 0.1), 1, spread=0.1),
    Design(6, 48, (1, 0.8, 0.2), 2, lacking=0.15, halves=True),
]

# The models are equally accurate to within about 0.005, but A varies more by participant.
LOPSIDED = [
    Design(9, 70, (1, 0.93, 1.2), 1, spread=0.02, spread_of_a=0.3),
    Design(5, 70, (1, 0.898, 1), 5, spread=0.02, spread_of_a=0.5),
    Design(4, 60, (1, 0.93, 0.8), 2, spread=0.02, spread_of_a=0.3),
    Design(9, 70, (1, 0.898, 1), 4, spread=0.02, spread_of_a=0.6),
    Design(6, 90, (1, 0.843, 1.2), 2, spread=0.02, spread_of_a=0.5),
]


def draw(design, rng):
    """Return the patterns of new participants for new words, and the two models."""
    shape = 3, design.words, design.factors
    factors = rng.standard_normal(shape)
    if design.categories:
        centres = rng.standard_normal((3, design.categories, design.factors))
        factors += centres[:, rng.integers(design.categories, size=design.words)]
    factors[1] = design.overlap * factors[0] + np.sqrt(1 - design.overlap**2) * factors[1]
    models = {"A": pd.DataFrame(factors[0]), "B": pd.DataFrame(factors[1])}
    factors = factors * rng.lognormal(0, design.uneven, (design.words, 1))
    if design.two_kinds:
        follows_a = rng.random(design.words) < 0.5
        factors[0, ~follows_a] = factors[1, follows_a] = 0
    n_kept = round(design.words * (1 - design.lacking))
    brains = {}
    for participant in range(design.participants):
        weights = design.weights * rng.lognormal(0, design.spread, 3)
        if design.spread_of_a:
            weights[0] *= rng.lognormal(0, design.spread_of_a)
        own = np.hstack(factors * weights[:, None, None])
        patterns = own @ rng.standard_normal((own.shape[1], N_VOXELS))
        patterns += design.noise * rng.standard_normal(patterns.shape)
        kept = np.sort(rng.permutation(design.words)[:n_kept])
        brains[participant] = pd.DataFrame(patterns[kept], index=kept)
    return brains, models


def compare(design, rng):
    """Return the difference between the models in one new study, with its interval."""
    middle = design.words // 2
    halves = {"first": range(middle), "second": range(middle, design.words)}
    study = nd.rsa.decode_study(
        *draw(design, rng),
        combinations=["A", "B"],
        subsets=halves if design.halves else None,
        n_jobs=1,
    )
    comparison = study.compare_models(n_jobs=1)
    return (comparison.interaction_pairs if design.halves else comparison.pairs).iloc[0]


def report(design, repeats, rng):
    """Print the coverage, the width against 1.96 true standard deviations, and the rejections."""
    table = pd.DataFrame([compare(design, rng) for _ in range(repeats)])
    low, high = table["two_way_low"], table["two_way_high"]
    is_null = design.halves or design.weights[0] == design.weights[1]
    truth = 0.0 if is_null else table["difference"].mean()
    covered = ((low <= truth) & (truth <= high)).mean()
    width = (high - low).mean() / (2 * 1.96 * table["difference"].std())
    rejected = (table["two_way_pvalue"] < 0.05).mean()
    print(
        f"{design}: cover {covered:.1%}, {width:.2f}x the ideal width, "
        f"reject {rejected:.1%}{' of true nulls' * is_null}",
        flush=True,
    )


def main(repeats=500):
    families = {"Development": DEVELOPMENT, "Held-out": HELD_OUT, "Lopsided": LOPSIDED}
    for title, designs in families.items():
        print(f"{title} designs, participants x words", flush=True)
        for design in designs:
            report(design, repeats, np.random.default_rng(0))
