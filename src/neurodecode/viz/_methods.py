"""The methods paragraph of a report: what was done, with which settings and versions."""

import importlib.metadata
import platform

import sklearn

from neurodecode._core.labels import quote
from neurodecode.decoding._result import TrialDecoding
from neurodecode.rsa._study import Study

_LIBRARIES = ("neurodecode", "numpy", "scipy", "numba", "scikit-learn", "pandas", "matplotlib")


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 word" or "70 words"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def study_methods(study: Study) -> str:
    """Describe a study."""
    settings = study.settings
    sentences = [
        f"We decoded {counted(len(study.labels), 'word')} in "
        f"{counted(len(study.participants), 'participant')} by leave-2-out similarity decoding "
        f"(Anderson et al. 2017), with the models {quote(study.models, 30)}.",
        f"Brain responses to words were compared by the {settings['metric']} metric.",
    ]
    if settings["n_voxels"] is None:
        sentences.append("No voxels were selected.")
    else:
        scope = "for each pair, without its two words"
        scope = scope if settings["selection"] == "pair" else "once, on all words"
        sentences.append(f"The {settings['n_voxels']:,} most stable voxels were selected {scope}.")
    sentences.append(
        "A pair was correct if the brain's similarities to the other words correlated better with "
        "the model's for the right assignment than for the swapped one; a tie counted as "
        f"{'half correct' if settings['ties'] == 'half' else 'wrong'}."
    )
    if any("&" in model for model in study.models):
        sentences.append("Models joined by & were fused by adding their evidence.")
    if parts := [f"{name} ({len(words)} words)" for name, words in study.subsets.items()][1:]:
        sentences.append(f"Each subset was analysed wholly within itself: {', '.join(parts)}.")
    if len(study.participants) > 1:
        sentences.append("The group result decodes the participants' averaged similarities.")
    within = " within categories" if settings["categories"] else ""
    sentences.append(
        _test(settings["n_permutations"], f"the models' words{within}", settings["random_state"])
    )
    if settings["n_permutations"]:
        sentences.append(
            "The same permutations served every participant, model and subset, and p-values were "
            "corrected over the rows of each table by the minimum p."
        )
    return " ".join([*sentences, _versions(*_LIBRARIES)])


def trial_methods(result: TrialDecoding) -> str:
    """Describe a classification of trials."""
    with sklearn.config_context(print_changed_only=False):
        estimator = " ".join(repr(result.settings["estimator"]).split())
    item = "a single trial" if result.average == 1 else f"the mean of {result.average} trials"
    sentences = [
        f"We told {len(result.labels)} classes apart with {estimator}.",
        f"Cross-validation: {result.settings['cv']}.",
        f"Each of the {counted(result.n_items, 'test item')} was {item}.",
    ]
    if result.average > 1:
        sentences.append("Forming those averages used the test labels.")
    if result.test_words_in_training is not None:
        sentences.append(
            "Test words also occurred in training, so the classifier may have learned words rather "
            "than classes."
            if result.test_words_in_training
            else "Test words were held out of training."
        )
    count = 0 if result.null_distribution is None else len(result.null_distribution)
    sentences.append(_test(count, "the labels", result.settings["random_state"]))
    if count:
        sentences.append("Each redid the cross-validation, and was scored by balanced accuracy.")
        if len(result.immovable_classes):
            sentences.append(
                f"The test says nothing of {quote(result.immovable_classes)}, which no permutation "
                "could relabel."
            )
    if result.contributions is not None:
        sentences.append(
            "A feature's contribution to a class is the share of that class's test items whose "
            "value there lay nearest its training mean (Gupta and Mitchell 2015); chance levels "
            "came from shuffled labels."
        )
    return " ".join([*sentences, _versions(*_LIBRARIES, *["mne"] * (result.info is not None))])


def _test(count: int, what: str, seed: int) -> str:
    if not count:
        return "No permutation test was run."
    return f"P-values came from {counted(count, 'permutation')} of {what} (seed {seed})."


def _versions(*libraries: str) -> str:
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries)
    return f"Software: Python {platform.python_version()}, {versions}."
