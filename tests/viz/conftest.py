import matplotlib.pyplot as plt
import pytest

import neurodecode as nd


@pytest.fixture(autouse=True)
def leave_matplotlib_as_it_was():
    plt.get_backend()
    before = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == before


@pytest.fixture(scope="session")
def odd_names():
    return ["$x$", r"$\nonsense{$", "_a", "<b>", "=1+1"]


@pytest.fixture(scope="session")
def fmri():
    return nd.datasets.make_word_fmri(3, 16, 3, 600, signal=2.5)


@pytest.fixture(scope="session")
def study(fmri):
    models = {name: fmri.models[name] for name in ("Img", "TXen")}
    return nd.rsa.decode_study(
        fmri.participants, models, subsets=fmri.subsets, n_permutations=99, random_state=7
    )


@pytest.fixture(scope="session")
def odd_study(fmri, odd_names):
    """No permutations; every name is markup of some kind, and the models lack one word."""
    words = dict(zip(fmri.concreteness.index, [*odd_names, "<script>"], strict=False))
    brains = {
        name: nd.Trials(trials.data, [words.get(word, word) for word in trials.labels])
        for name, trials in zip(odd_names[3:], fmri.participants.values(), strict=False)
    }
    models = {
        name: model.rename(index=words).drop("<script>")
        for name, model in zip(odd_names[1:3], fmri.models.values(), strict=False)
    }
    with pytest.warns(UserWarning, match="script"):
        return nd.rsa.decode_study(brains, models, subsets={"$<b>{$": odd_names}, ties="fail")


@pytest.fixture(scope="session")
def meg():
    return nd.datasets.make_sentence_meg(n_sensors=24, n_times=20, n_repetitions=2, signal=8)


@pytest.fixture(scope="session")
def decoding(meg):
    return nd.naive_bayes.decode_trials(
        meg.trials, contributions=True, n_permutations=19, random_state=3
    )
