"""The three analyses of `neurodecode.decoding`, as Gupta and Mitchell (2015) ran them."""

from typing import Any

from neurodecode._core.group import Group
from neurodecode._core.trials import Trials
from neurodecode._engine.run import Run
from neurodecode._engine.typing import RandomState
from neurodecode._maps.neighbourhoods import Neighbourhoods
from neurodecode._maps.score_map import ScoreMap
from neurodecode.decoding._analysis import Analysis
from neurodecode.decoding._folds import Scheme
from neurodecode.decoding._maps import map_neighbourhoods, map_times
from neurodecode.decoding._result import TrialDecoding
from neurodecode.decoding._trials import classify
from neurodecode.naive_bayes._contributions import classify_with_contributions
from neurodecode.naive_bayes._pooled import PooledGaussianNB


def decode_trials(
    trials: Trials,
    *,
    estimator: Any = None,
    label: Any = None,
    cv: Any = None,
    groups: Any = None,
    average: int = 1,
    same: Any = None,
    contributions: bool = False,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    device: str | None = None,
) -> TrialDecoding:
    """Predict the class of held-out trials, or of averages of them.

    `label`, `groups` and `same` each take the name of a metadata column, or a value for each trial.

    Parameters
    ----------
    trials : Trials
    estimator : classifier, default=PooledGaussianNB()
        A `PooledGaussianNB` is cross-validated in closed form. Any other is refitted in each fold,
        on flattened trials unless it declares that it takes three axes.
    label : str or array-like, optional
        What to decode in place of ``trials.labels``, such as the word.
    cv : splitter, int or list of (train, test), optional
        By default, leave out one of `groups` if given; else one run if there are runs; else one
        block of `average` trials. An integer gives stratified folds that keep those whole.
    groups : str or array-like, optional
        Trials that leave training together, such as those of one word.
    average : int, default=1
        Test on the means of this many consecutive trials of one class.
    same : str or array-like, optional
        Average only trials that share this value, such as the word.
    contributions : bool, default=False
        Also map how well each feature alone finds each class.
    n_permutations : int, default=0
        Redo the whole cross-validation under this many permutations of the labels. Groups or runs
        that each hold one class, and the trials of one class and value of `same`, move as wholes;
        labels move only within other groups or runs.
    random_state : int or numpy.random.Generator, optional
        Seeds the permutations, and a shuffling `cv` that has no seed of its own.
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.
    device : str, optional
        A torch device for `PooledGaussianNB`, such as "cuda". The counts are the same.

    Returns
    -------
    TrialDecoding
    """
    scheme, run = Scheme(label, cv, groups, average, same), Run(n_jobs, None, device)
    analysis = Analysis.create(
        trials, _chosen(estimator), scheme, n_permutations, random_state, run
    )
    return classify_with_contributions(analysis) if contributions else classify(analysis)


def searchlight(
    trials: Group,
    radius: float | None = None,
    *,
    time_radius: float | None = None,
    neighbourhoods: Neighbourhoods | None = None,
    estimator: PooledGaussianNB | None = None,
    label: Any = None,
    cv: Any = None,
    groups: Any = None,
    average: int = 1,
    same: Any = None,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
) -> ScoreMap:
    """Classify trials from the neighbourhood of every voxel or sensor.

    A place's score is the balanced accuracy of `decode_trials` on its features alone, or NaN if
    they are all flat. Each permutation serves all places, and the map's maximum under it gives
    family-wise p-values.

    Parameters
    ----------
    trials, radius, time_radius, neighbourhoods, memory
        As in `neurodecode.rsa.searchlight`.
    estimator : PooledGaussianNB, optional
    label, cv, groups, average, same, n_permutations, random_state, n_jobs
        As in `decode_trials`.

    Returns
    -------
    ScoreMap
    """
    scheme, run = Scheme(label, cv, groups, average, same), Run(n_jobs, memory)
    analysis = Analysis.create(
        trials, _chosen(estimator), scheme, n_permutations, random_state, run
    )
    return map_neighbourhoods(analysis, radius, time_radius, neighbourhoods)


def decode_over_time(
    trials: Group,
    *,
    generalize: bool = False,
    estimator: PooledGaussianNB | None = None,
    label: Any = None,
    cv: Any = None,
    groups: Any = None,
    average: int = 1,
    same: Any = None,
    n_permutations: int = 0,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    memory: Any = None,
    device: str | None = None,
) -> ScoreMap:
    """Classify trials from all sensors at each time, by balanced accuracy.

    Parameters
    ----------
    trials : Trials of trials x sensors x times, or a list or dict of them
        Participants share their times, but may differ in their sensors.
    generalize : bool, default=False
        Test each time's classifier at every time; scores are then training time x test time.
    device : str, optional
        A torch device for `generalize`, such as "cuda". The counts are the same.
    estimator, label, cv, groups, average, same, n_permutations, random_state, n_jobs, memory
        As in `searchlight`.

    Returns
    -------
    ScoreMap
    """
    scheme, run = Scheme(label, cv, groups, average, same), Run(n_jobs, memory, device)
    analysis = Analysis.create(
        trials, _chosen(estimator), scheme, n_permutations, random_state, run
    )
    return map_times(analysis, generalize)


def _chosen(estimator: Any) -> Any:
    return PooledGaussianNB() if estimator is None else estimator
