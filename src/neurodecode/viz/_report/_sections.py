"""Sections that the reports of several kinds of result share."""

from collections.abc import Iterator

from neurodecode._engine.typing import Array
from neurodecode._maps.score_map import ScoreMap
from neurodecode.stats._permutations import Tested
from neurodecode.viz._null import plot_null
from neurodecode.viz._report._html import element, picture
from neurodecode.viz._report._wording import listed


def permutation_test(result: Tested | ScoreMap, caption: str) -> Iterator[str]:
    """Yield the null distribution, if there is one."""
    if result.null_distribution is not None:
        yield element("h2", "Permutation test")
        yield picture(plot_null(result), caption)


def words_left_out(words: Array, missing_from: str) -> Iterator[str]:
    """Yield the words that were not analysed."""
    yield element("h2", "Left out")
    text = f"Words missing from {missing_from}: {listed(words)}." if len(words) else "No words."
    yield element("p", text)
