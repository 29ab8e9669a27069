"""The report of `decode_trials`."""

from collections.abc import Iterator

import numpy as np

from neurodecode.decoding._result import TrialDecoding
from neurodecode.viz._classification import plot_confusion
from neurodecode.viz._contributions import (
    contribution_sites,
    plot_contribution_topographies,
    plot_contributions,
)
from neurodecode.viz._report import _wording as wording
from neurodecode.viz._report._html import collapsed, element, picture, summary, table
from neurodecode.viz._report._sections import permutation_test
from neurodecode.viz._report._wording import OWN_TESTS, PREVALENCE, counted, listed

_MOST_MAPPED_CLASSES = 12


def sections(result: TrialDecoding) -> Iterator[str]:
    """Yield the score, the classes, a group's participants, the test and any contributions."""
    is_group, (score, _) = result.n_participants > 1, result._tested()
    yield from _summary(result)
    yield element("h2", "Classes")
    whose = ", added over participants" if is_group else ""
    yield picture(plot_confusion(result), f"The confusion matrix of the test items{whose}.")
    yield table(result.to_frame().drop(columns="average"))
    counts = result.confusion.stack().rename("n_items").reset_index()
    yield collapsed("The cells that hold test items", table(counts[counts["n_items"] > 0]))
    if is_group:
        yield element("h2", "Participants")
        yield element("p", f"The score is the {score}. Any p-values are uncorrected.")
        yield table(result.to_frame(participants=True))
    yield from permutation_test(result, f"The null distribution of the {score}.")
    if np.ndim(np.asarray(result.contributions)) == 3:
        yield from _contributions(result)
    yield element("h2", "Left out")
    yield element(
        "p",
        f"Features that were flat or NaN throughout: {result.n_features_left_out:,}. "
        f"Trials that filled no test item, and so only trained: {result.n_leftover:,}.",
    )


def _summary(result: TrialDecoding) -> Iterator[str]:
    is_group, (score, _) = result.n_participants > 1, result._tested()
    yield element("h2", "Summary")
    text = f"The score is the {score}{', averaged over participants' * is_group}."
    text += " The column accuracy is the share of all test items that is correct."
    if is_group and result.pvalue is not None:
        text += (
            " The p-value asks whether at least one participant has the effect; prevalence is a "
            "lower 95% bound on the share of people who do."
        )
    yield element("p", text)
    yield summary(
        score=result.score,
        pvalue=result.pvalue,
        prevalence=result.prevalence if is_group else None,
        accuracy=result.accuracy,
        balanced_accuracy=result.balanced_accuracy,
        majority_baseline=result.majority_baseline,
        n_items=result.n_items,
        trials_in_an_item=result.average,
    )


def _contributions(result: TrialDecoding) -> Iterator[str]:
    labels = result.labels[:_MOST_MAPPED_CLASSES].tolist()
    which = "each class" if len(labels) == len(result.labels) else f"the first {len(labels)}"
    yield element("h2", "Contributions")
    caption = f"How well each sensor and time alone finds {which}."
    yield picture(plot_contributions(result, labels), caption)
    if contribution_sites(result):
        caption = "The same on the head, in the tenth of the trial where each class peaks."
        yield picture(plot_contribution_topographies(result, labels), caption)


def methods(result: TrialDecoding) -> Iterator[str]:
    """Describe a classification of trials."""
    is_group = result.n_participants > 1
    who = (
        f"each of {result.n_participants} participants separately"
        if is_group
        else "one participant"
    )
    yield (
        f"We classified held-out trials of {len(result.labels)} classes in {who} "
        f"({counted(result.n_items, 'test item')} in all)."
    )
    yield from wording.classifier(result.settings, is_group)
    if is_group:
        yield "The group's score was the mean of the participants' scores."
    if result.test_words_in_training:
        yield (
            "Test words also occurred in training, so the classifier may have learned words rather "
            "than classes."
        )
    elif result.test_words_in_training is not None:
        yield "Test words were held out of training."
    yield from wording.label_test(result.settings)
    if result.null_distribution is not None:
        if len(result.immovable_classes):
            yield (
                f"The test says nothing of {listed(result.immovable_classes)}, which no "
                "permutation could relabel."
            )
        if is_group:
            yield wording.MEAN_TEST
            yield f"{PREVALENCE} {OWN_TESTS}."
    if result.contributions is not None:
        yield (
            "A feature's contribution to a class is the share of that class's test items whose "
            "value there lay nearest its training mean (Gupta and Mitchell 2015); chance levels "
            "came from shuffled labels."
        )
