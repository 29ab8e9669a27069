"""One HTML file with the figures, tables and methods of a result."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from neurodecode._core.writing import replacing, target_file
from neurodecode._engine.typing import PathLike
from neurodecode.decoding._result import TrialDecoding
from neurodecode.rsa._study import ALL, GROUP, Study
from neurodecode.viz._classification import plot_confusion
from neurodecode.viz._contributions import (
    plot_contribution_topographies,
    plot_contributions,
    sensor_sites,
)
from neurodecode.viz._html import collapsed, element, page, picture, table
from neurodecode.viz._maps import plot_stability
from neurodecode.viz._methods import counted, study_methods, trial_methods
from neurodecode.viz._null import plot_null
from neurodecode.viz._study import plot_study
from neurodecode.viz._style import check_result, without_pyplot
from neurodecode.viz._words import plot_similarity, plot_word_accuracy

# Pairs of models grow with the square of their number, and maps with the classes.
_MOST_COMPARED_MODELS, _MOST_MAPPED_CLASSES = 15, 12


def write_report(result: Study | TrialDecoding, path: PathLike) -> Path:
    """Write a result's figures, tables and methods as one HTML file.

    The file needs no network and no scripts. It replaces an existing one only once it is complete.

    Parameters
    ----------
    result : Study or TrialDecoding
        The result of `neurodecode.rsa.decode_study` or `neurodecode.naive_bayes.decode_trials`.
    path : path
        The file, in a folder that exists.

    Returns
    -------
    pathlib.Path
        The file's absolute path.
    """
    check_result(result, (Study, TrialDecoding), "decode_study or decode_trials")
    file = target_file(path)
    with without_pyplot():
        if isinstance(result, Study):
            text = page("Similarity decoding", _study(result))
        else:
            text = page("Classification of trials", _trials(result))
    with replacing(file) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
    return file


def _study(study: Study) -> Iterator[str]:
    n_permutations, several = study.settings["n_permutations"], len(study.participants) > 1
    sizes = {
        "participant": len(study.participants),
        "word": len(study.labels),
        "model": len(study.models),
        "permutation": n_permutations,
    }
    yield element("p", ", ".join(counted(n, noun) for noun, n in sizes.items()) + ".")
    yield element("h2", "Accuracy")
    yield picture(plot_study(study), "The share of word pairs that each model decodes.")
    yield element("h2", "Summary")
    if n_permutations:
        yield element(
            "p",
            "The headline is pvalue, which tests the participants' mean accuracy under the shared "
            "permutations. The binomial and t-tests treat the words as fixed.",
        )
    summary = study.summary().set_index(["subset", "model"])
    yield table(summary.loc[:, :"binomial_pvalue"].reset_index())
    if several:
        yield element("p", "The group, and a t-test of the participants' accuracies against it.")
        yield table(summary.loc[:, "group_accuracy":].reset_index())
    cells = study.to_frame()
    yield collapsed(f"Every participant, model and subset ({len(cells):,} cells)", table(cells))
    yield element("h2", "Model comparison")
    if several and len(study.models) > 1:
        yield from _comparison(study)
    else:
        yield element("p", "Comparing models needs at least 2 of them and 2 participants.")

    # The fullest combination is known beforehand; the best one would flatter its own null.
    model = max(study.models, key=lambda name: name.count("&"))
    cell = study.cell(GROUP, model, ALL)
    who = f"{'the group' if several else study.participants[0]} with {model}, on all words"
    yield element("h2", "Words")
    yield picture(plot_word_accuracy(cell), f"Each word's accuracy for {who}.")
    yield picture(
        plot_similarity(study.similarity(), cell.categories),
        "The brain's similarity between words, over all participants.",
    )
    if (stable := study.stability(study.participants[0])) is not None:
        yield element("h2", "Voxels")
        yield picture(plot_stability(stable), f"The stability of {study.participants[0]}'s voxels.")
    if n_permutations:
        yield element("h2", "Permutation test")
        yield picture(plot_null(cell), f"The null distribution for {who}.")
    yield element("h2", "Words left out")
    if words := ", ".join(map(str, study.words_left_out)):
        yield element("p", f"Missing from some participant or model: {words}.")
    else:
        yield element("p", "None.")
    yield element("h2", "Methods")
    yield element("p", study_methods(study))


def _comparison(study: Study) -> Iterator[str]:
    models = sorted(study.models, key=lambda name: name.count("&"))[:_MOST_COMPARED_MODELS]
    if len(models) < len(study.models):
        yield element(
            "p", f"The {len(models)} simplest are compared; study.compare_models takes any others."
        )
    yield element(
        "p",
        "The repeated-measures ANOVA, Bartlett's test of equal variances, the paired t-tests and "
        "Tukey's test treat the words as fixed. Only the two way columns, a 95% interval with its "
        "uncorrected p-value, generalise over both participants and words.",
    )
    results = [study.compare_models(subset, models) for subset in study.subsets]
    tests = [
        {"effect": "model", "subset": r.subset, **r.anova, "Bartlett_pvalue": r.bartlett["pvalue"]}
        for r in results
    ]
    if (interaction := results[0].interaction) is not None:
        subsets = ", ".join(map(str, list(study.subsets)[1:]))
        tests.append({"effect": "model x subset", "subset": subsets, **interaction})
    yield table(pd.DataFrame(tests))
    for result in results:
        yield collapsed(f"Pairs of models: {result.subset}", table(result.pairs))
    if (contrasts := results[0].interaction_pairs) is not None and len(contrasts):
        meaning = "The difference between two models in the first subset, less that in the second."
        yield collapsed("Pairs of models by subset", element("p", meaning), table(contrasts))


def _trials(result: TrialDecoding) -> Iterator[str]:
    names = "accuracy", "balanced_accuracy", "majority_baseline", "pvalue", "n_items", "average"
    yield element("h2", "Summary")
    yield table(pd.DataFrame([{name: getattr(result, name) for name in names}]))
    yield element("h2", "Classes")
    yield picture(plot_confusion(result), "The confusion matrix of the test items.")
    yield table(result.to_frame().drop(columns="average"))
    counts = result.confusion.stack().rename("n_items").reset_index()
    yield collapsed("The cells that hold test items", table(counts[counts["n_items"] > 0]))
    if result.null_distribution is not None:
        yield element("h2", "Permutation test")
        yield picture(plot_null(result), "The null distribution of balanced accuracy.")
    if np.ndim(np.asarray(result.contributions)) == 3:
        labels = result.labels[:_MOST_MAPPED_CLASSES].tolist()
        which = "each class" if len(labels) == len(result.labels) else f"the first {len(labels)}"
        yield element("h2", "Contributions")
        caption = f"How well each sensor and time alone finds {which}."
        yield picture(plot_contributions(result, labels), caption)
        if sensor_sites(result):
            caption = "The same on the head, in the tenth of the trial where each class peaks."
            yield picture(plot_contribution_topographies(result, labels), caption)
    yield element("h2", "Left out")
    yield element(
        "p",
        f"Features that were flat or NaN throughout: {result.n_features_left_out:,}. "
        f"Trials that filled no test item, and so only trained: {result.n_leftover:,}.",
    )
    yield element("h2", "Methods")
    yield element("p", trial_methods(result))
