"""The report of `decode_study`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from neurodecode.rsa._study import ALL, GROUP, Study
from neurodecode.viz._brain import plot_stability
from neurodecode.viz._null import plot_null
from neurodecode.viz._report import _models
from neurodecode.viz._report import _wording as wording
from neurodecode.viz._report._html import collapsed, element, picture, table
from neurodecode.viz._report._sections import words_left_out
from neurodecode.viz._report._wording import OWN_TESTS, PREVALENCE, counted, listed
from neurodecode.viz._study import plot_study
from neurodecode.viz._words import plot_similarity, plot_word_accuracy

# Pairs of models grow with the square of their number, and an atlas has hundreds of regions.
_MOST_COMPARED_MODELS, _MOST_SHOWN_REGIONS = 15, 12


def sections(study: Study) -> Iterator[str]:
    """Yield the tables of the whole study, and the figures and comparisons of each region."""
    sizes = {
        "participant": len(study.participants),
        "word": len(study.labels),
        "model": len(study.models),
        **({} if study.regions is None else {"region": len(study.regions)}),
        "permutation": study.settings["n_permutations"],
    }
    yield element("p", ", ".join(counted(n, noun) for noun, n in sizes.items()) + ".")
    regions = _shown_regions(study)
    yield element("h2", "Accuracy")
    if study.regions is not None and len(regions) < len(study.regions):
        yield element(
            "p",
            f"Figures and comparisons are those of {len(regions)} regions: the first that anyone "
            "has. The summary lists all, and plot_study(study, region=...) draws any other.",
        )
    for region in regions:
        caption = f"The share of word pairs that each model decodes{_within(region)}."
        yield picture(plot_study(study, region=region), caption)
    yield from _summary(study)
    for region in regions:
        yield element("h2", f"Model comparison{_within(region)}")
        yield from _comparison(study, region)
        yield from _words(study, region)
    if (stable := study.stability(study.participants[0])) is not None:
        yield element("h2", "Voxels")
        yield picture(plot_stability(stable), f"The stability of {study.participants[0]}'s voxels.")
    yield from words_left_out(study.words_left_out, "every participant or from some model")
    if len(gaps := _gaps(study)):
        yield element("p", "Some participants lack words or regions that were analysed for others.")
        yield table(gaps)


def _within(region: Any) -> str:
    return "" if region is None else f" in the region {region}"


def _shown_regions(study: Study) -> list[Any]:
    if study.regions is None:
        return [None]
    decoded = set(study.to_frame().dropna(subset="accuracy")["region"])
    return [region for region in study.regions if region in decoded][:_MOST_SHOWN_REGIONS]


def _summary(study: Study) -> Iterator[str]:
    several = len(study.participants) > 1
    yield element("h2", "Summary")
    if study.settings["n_permutations"] and several:
        yield element(
            "p",
            "The headline is pvalue, which tests the participants' mean accuracy under the shared "
            "permutations. It asks whether at least one participant has the effect; prevalence is "
            "a lower 95% bound on the share of people who do. The binomial and t-tests treat the "
            "words as fixed.",
        )
    summary = study.summary()
    summary = summary.set_index([name for name in ("region", "subset", "model") if name in summary])
    yield table(summary.loc[:, :"binomial_pvalue"].reset_index())
    if several:
        yield element("p", "The group, and a t-test of the participants' accuracies against it.")
        yield table(summary.loc[:, "group_accuracy":].reset_index())
    cells = study.to_frame()
    yield collapsed(f"Every participant's results ({len(cells):,} cells)", table(cells))


def _can_compare(study: Study, region: Any) -> bool:
    """Tell whether there are two models, and two participants with every subset in a region."""
    cells = study.to_frame()
    if region is not None:
        cells = cells[cells["region"] == region]
    lacking = set(cells.loc[cells["accuracy"].isna(), "participant"])
    return len(study.models) > 1 and len(set(study.participants) - lacking) > 1


def _comparison(study: Study, region: Any) -> Iterator[str]:
    if not _can_compare(study, region):
        yield element(
            "p", "Comparing models needs at least 2 of them and 2 participants with every subset."
        )
        return
    models = sorted(study.models, key=lambda name: name.count("&"))[:_MOST_COMPARED_MODELS]
    if len(models) < len(study.models):
        yield element(
            "p", f"The {len(models)} simplest are compared; study.compare_models takes any others."
        )
    yield from _models.of_subsets(
        [study.compare_models(subset, models, region=region) for subset in study.subsets]
    )


def _words(study: Study, region: Any) -> Iterator[str]:
    # The fullest combination is known beforehand; the best one would flatter its own null.
    model = max(study.models, key=lambda name: name.count("&"))
    cell = study.cell(GROUP, model, ALL, region)
    brain = "the group" if len(study.participants) > 1 else study.participants[0]
    who = f"{brain} with {model}, on all words"
    yield element("h2", f"Words{_within(region)}")
    yield picture(plot_word_accuracy(cell), f"Each word's accuracy for {who}.")
    yield picture(
        plot_similarity(study.similarity(region=region), cell.categories),
        "The brain's similarity between words, over all participants.",
    )
    if cell.null_distribution is not None:
        yield picture(plot_null(cell), f"The null distribution for {who}. Its p is uncorrected.")


def _gaps(study: Study) -> pd.DataFrame:
    """Return a row for each participant who lacks some of the study's words or regions."""
    rows = []
    for name, outcomes in zip(study.participants, study._outcomes, strict=False):
        own = {region: outcome for (region, subset), outcome in outcomes.items() if subset == 0}
        had = {int(word) for outcome in own.values() for word in outcome.words}
        words = [word for k, word in enumerate(study.labels) if own and k not in had]
        regions = [region for region in study.regions or () if region not in own]
        if words or regions:
            rows.append([name, *(listed(each) if each else None for each in (words, regions))])
    return pd.DataFrame(rows, columns=["participant", "words_lacking", "regions_lacking"])


def _n_filled(study: Study) -> int:
    """Count the pairs of words that had no trials from different runs, over participants."""
    own = study._outcomes[: len(study.participants)]
    return sum(max((o.n_filled for o in outcomes.values()), default=0) for outcomes in own)


def methods(study: Study) -> Iterator[str]:
    """Describe a study."""
    settings, several = study.settings, len(study.participants) > 1
    yield (
        f"We decoded {counted(len(study.labels), 'word')} in "
        f"{counted(len(study.participants), 'participant')} by leave-2-out similarity decoding "
        f"(Anderson et al. 2017), with the model{'s' * (len(study.models) > 1)} "
        f"{listed(study.models)}."
    )
    yield from wording.brain_similarity(settings, _n_filled(study))
    yield wording.voxel_selection(settings)
    yield wording.pair_rule(settings["ties"])
    yield from _models.fused(study.models)
    if parts := [f"{name} ({len(words)} words)" for name, words in study.subsets.items()][1:]:
        yield f"Each subset was analysed wholly within itself: {listed(parts)}."
    if study.regions is not None:
        names = f": {listed(study.regions)}" if len(study.regions) <= _MOST_SHOWN_REGIONS else ""
        yield f"We analysed {counted(len(study.regions), 'region')}, each on its own{names}."
    if n_lacking := len(_gaps(study)):
        yield (
            f"Since {counted(n_lacking, 'participant')} lacked some words or regions, everyone was "
            "decoded on what they had, and means were taken over those with a result."
        )
    if several:
        yield "The group result decodes the participants' averaged similarities."
    yield from wording.word_test(settings, "the models' words")
    if settings["n_permutations"]:
        yield (
            "The same permutations served every cell of the study, and p-values were corrected "
            "over the rows of each table by the minimum p."
        )
        if several:
            yield wording.MEAN_TEST
            yield f"{PREVALENCE} {OWN_TESTS}."
    if any(_can_compare(study, region) for region in _shown_regions(study)):
        yield from _models.tests(has_interaction=len(study.subsets) > 2)
