"""The rows at a table's top or bottom that sum up the others, and so hold no word."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from neurodecode._core.labels import folded, quote
from neurodecode._engine.typing import Array
from neurodecode.io._cells import Cells, rough_numbers

Statistic = Callable[[Array], Any]

_TOTAL = r"(sub)?total[es]?|sum|summe|gesamt|all|overall"
_MEAN = r"means?|average|avg|mittelwert|media|moyenne"
# The statistics that a row may hold, by a word of its name.
_STATISTICS: dict[str, list[Statistic]] = {
    _TOTAL: [np.sum, np.mean],
    f"{_MEAN}|m": [np.mean],
    "median|mdn": [np.median],
    "sd|std|stdev|deviation": [np.std, functools.partial(np.std, ddof=1)],
    "min|minimum": [np.min],
    "max|maximum": [np.max],
    "n|count": [len],
}
_PLAIN_NAME = re.compile(rf"(grand )?({_TOTAL}|{_MEAN}|median)[:.]?")
_FOOTER_ROWS = 10  # how far from the table's end to look
_ROUNDING = 0.005  # relative, of a total whose parts were printed with few digits
_FEWEST_UNNAMED = 3  # the rows that it takes to know a total by its numbers alone


def check_no_totals(cells: Cells, words: Array, rows: Array) -> None:
    """Refuse a row such as Total or SD among `rows`, if its numbers or capitals give it away."""
    if found := list(_summaries(cells, words, rows)):
        raise ValueError(
            f"{quote(words[found])} on {cells.place(found[0])} seems to sum up the other rows. "
            f"Delete each such line ({quote(cells.lines[row] for row in found)}), or list the "
            "words that you need: words= in nd.io.read_table, labels= in nd.io.read_similarity."
        )


def _summaries(cells: Cells, words: Array, rows: Array) -> Iterator[int]:
    """Yield those of `rows` that sum up the table's body."""
    n_rows = len(words)
    if n_rows < 3:
        return
    column = functools.cache(lambda k: rough_numbers(cells.text[:, k]))
    top = next((row for row in range(n_rows) if not _named(words[row])), 0)
    last = range(max(n_rows - _FOOTER_ROWS, top + 1), n_rows)
    footer = [row for row in last if _named(words[row])]
    # A row with such a name may also be a word, so the body may end at any of them.
    stops = sorted({*footer, n_rows - 1, n_rows})
    bodies = [range(start, stop) for start in {0, 1, top} for stop in stops if stop - start > 1]

    def agreement(row: int, body: range, statistics: list[Statistic]) -> Iterator[bool]:
        """Tell, for each column that can show it, whether a row holds one of the statistics."""
        for k in np.flatnonzero(np.isfinite(rough_numbers(cells.text[row]))):
            value, others = column(k)[row], column(k)[body.start : body.stop]
            others = others[np.isfinite(others)]
            if len(others) > 1 and (others != value).any():
                expected = [statistic(others) for statistic in statistics]
                atol = _last_digit(cells.text[row, k]) / 2 if _named(words[row]) else 0
                yield bool(np.isclose(value, expected, rtol=_ROUNDING, atol=atol).any())

    def holds_its_statistic(row: int, body: range) -> bool:
        votes = list(agreement(row, body, _named(words[row])))
        return 2 * sum(votes) > len(votes)

    def holds_totals(row: int) -> bool:
        """Judge the first or last row by its numbers alone, as its name may be in any language."""
        body = range(1, n_rows) if row == 0 else range(n_rows - 1)
        if len(body) < _FEWEST_UNNAMED or set(cells.text[row]) & {"0", "1"}:  # as in binary codes
            return False
        return any(_unanimous(agreement(row, body, [x])) for x in (np.sum, np.mean))

    for row in sorted({0, *range(top), *footer, n_rows - 1}):
        if row not in rows:
            continue
        if not _named(words[row]):
            is_summary = holds_totals(row)
        else:
            is_summary = _has_the_only_capital(words[row], words[top : stops[0]]) or any(
                holds_its_statistic(row, body) for body in bodies if row not in body
            )
        if is_summary:
            yield row


def _named(word: Any) -> list[Statistic]:
    """Return the statistics that a row's name suggests."""
    parts = re.findall(r"[^\W_]+", folded(word))
    return [
        statistic
        for names, statistics in _STATISTICS.items()
        if any(re.fullmatch(names, part) for part in parts)
        for statistic in statistics
    ]


def _has_the_only_capital(name: str, body: Array) -> bool:
    is_title = name[0].isupper() and _PLAIN_NAME.fullmatch(folded(name))
    return bool(is_title) and len(body) > 1 and all(str(word)[:1].islower() for word in body)


def _unanimous(votes: Iterator[bool]) -> bool:
    """Tell whether there are two votes or more, and all agree. Stop at the first that does not."""
    return next(votes, False) and next(votes, False) and all(votes)


def _last_digit(cell: str) -> float:
    """Return the unit of a number's last decimal. A whole number is taken as exact."""
    decimals = re.search(r"[.,](\d+)$", cell)
    return 10.0 ** -len(decimals[1]) if decimals else 0.0
