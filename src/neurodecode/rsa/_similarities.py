"""Similarity matrices of one participant or model, and of a group."""

from collections.abc import Mapping, Sequence

import pandas as pd

from neurodecode._core.group import participants_of
from neurodecode._core.similarity import Similarity
from neurodecode._core.trials import Trials
from neurodecode._engine.run import Run
from neurodecode.rsa._inputs import Brain, Source, words_of
from neurodecode.rsa._metrics import GroupMean


def similarity(
    data: Trials | pd.DataFrame, metric: str = "correlation", *, n_jobs: int | None = None
) -> Similarity:
    """Compute the similarity between every two words.

    Parameters
    ----------
    data : Trials or pandas.DataFrame of words x features
        The repetitions of a word are averaged. Features that are NaN throughout are left out, and
        so are the flat voxels or sensors of `Trials`. Where ``info`` shows several types of
        sensor, each type is first divided by its pooled standard deviation.
    metric : {"correlation", "cosine", "euclidean", "crossnobis"}, default="correlation"
        Distances are negated. Crossnobis needs trials in at least two runs.
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.

    Returns
    -------
    Similarity
        In the order of a frame's rows, or of the trials' sorted labels.
    """
    if isinstance(data, Similarity):
        raise TypeError("This is a Similarity already; pass it to the analysis as it is.")
    source = Source.create(data, "the data")
    if len(source.words) < 2:
        raise ValueError("A similarity needs at least 2 words.")
    values, _ = source.matrix(source.words, Run(n_jobs), metric)
    return Similarity._trusted(values, source.words, metric)


def as_participants(brains: Sequence[Brain] | Mapping[str, Brain]) -> list[Source]:
    """Check a list of brains, or a mapping of names to brains."""
    return [Source.create(p.data, p.title, is_brain=True) for p in participants_of(brains)]


def group_similarity(
    brains: Sequence[Brain] | Mapping[str, Brain],
    metric: str = "correlation",
    *,
    n_jobs: int | None = None,
) -> Similarity:
    """Average participants' similarities (Anderson et al. 2017, section 5.6).

    Correlations and cosines are averaged as arctanh r and taken back by tanh; negated distances
    take a plain mean. Words that any participant lacks are left out, with a warning.

    Parameters
    ----------
    brains : list or dict of Similarity, Trials or pandas.DataFrame
    metric : str, default="correlation"
        As in `similarity`, for brains that are not similarities yet.
    n_jobs : int, optional
        Workers. The default is every core that this process is allowed.
    """
    sources = as_participants(brains)
    words, _ = words_of(*sources, minimum=2)
    words = words[sources[0].positions(words).argsort()]  # the first participant's order
    group = GroupMean()
    for source in sources:
        group.add(source.matrix(words, Run(n_jobs), metric)[0], source.metric(metric))
    return Similarity._trusted(group.result(), words, group.metrics[0])
