"""Tables with one row for each word."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.checks import as_numbers, warn
from neurodecode._core.labels import as_labels, check_distinct, folded, match, quote
from neurodecode._engine.typing import Array, PathLike
from neurodecode.io._cells import Cells, find_column, is_number, is_value, read_cells

_WORD_HEADINGS = ("word", "words", "noun", "concept", "stimulus", "label", "labels")
_SAMPLE_ROWS = 20


def read_table(
    path: PathLike,
    *,
    label: str | None = None,
    labels: Any = None,
    columns: Sequence[str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a table of words x columns: vectors, ratings or translations.

    The separator, decimal commas, a title above the header and empty rows are recognised. Words
    such as ``null`` and ``NA`` stay words.

    Parameters
    ----------
    path : path
        Delimited text or an Excel workbook.
    label : str, optional
        The column of words. The default is the one named "word", or else the first with text.
    labels : array-like or path, optional
        The word of each row, or a file with one a line, for a table that holds no words.
    columns : list of str, optional
        The columns to read. The default is all.
    header : bool, optional
        Whether the first row names the columns. By default it does, unless it holds numbers that
        do not count the columns.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only where the table leaves a number such as 1,234 open.
    sheet : str or int, optional
        The sheet, in a workbook that has several.
    encoding : str, default="utf-8"
        The encoding of a text file.

    Returns
    -------
    pandas.DataFrame
        Indexed by word.
    """
    cells = read_cells(path, encoding=encoding, sheet=sheet, decimal=decimal)
    names = column_names(cells, header)
    if header is None and _may_be_data(cells, names):
        warn(
            f"The first row of {cells.path} ({quote(names, 4)}) is taken as a header that counts "
            "the columns. Pass header=False if it is a word with its values, or else header=True."
        )
    kept = list(range(len(names)))
    if numbering := [k for k in kept if _numbers_the_rows(cells, names, k)]:
        others = [k for k in kept if k not in numbering]
        if labels is not None or not all(map(cells.holds_numbers, others)):
            kept = others
    if labels is not None:
        if label is not None:
            raise ValueError("Give label (a column of the table) or labels (a list), not both.")
        index = pd.Index(as_labels(listed_words(labels), "labels", len(cells.text)))
    else:
        column = _word_column(cells, names, kept, label)
        kept = [k for k in kept if k != column]
        index = pd.Index(words_in(cells, column), name=names[column] or None)
    check_distinct(index.to_numpy(dtype=str), str(cells.path))
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else columns
        kept = [find_column(names, name, cells.path, "Correct columns=.") for name in columns]
    frame = pd.DataFrame({k: cells.typed(k, names[k]) for k in kept}, index=index)
    return frame.set_axis([names[k] for k in kept], axis="columns")


def listed_words(labels: Any) -> Any:
    """Return the words of a file with one a line, repeats too, or else the argument itself."""
    if not isinstance(labels, str | os.PathLike):
        return labels
    cells = read_cells(labels, phrases=True)
    names = column_names(cells)
    if len(names) == 1:
        return words_in(cells, 0)
    return words_in(cells, _word_column(cells, names, list(range(len(names))), None))


def _numbers_the_rows(cells: Cells, names: list[Any], column: int) -> bool:
    """Tell whether a column is the index that pandas or R saved, in any order and with gaps."""
    unnamed = (column == 0 and names[0] == "") or str(names[column]).startswith("Unnamed: 0")
    return unnamed and all(map(str.isdecimal, cells.text[:, column]))


def words_in(cells: Cells, column: int) -> Array:
    """Return a column of labels: integers if all are plain integers, else text."""
    words = cells.text[:, column]
    if (empty := np.flatnonzero(words == "")).size:
        raise ValueError(f"The word is missing on {cells.place(empty[0])}. Add it or drop the row.")
    plain = all(word.isdecimal() and len(word) < 16 and word == str(int(word)) for word in words)
    return words.astype(np.int64) if plain else words


def _counts(cells: list[str]) -> bool:
    """Tell whether some cells count up from 0 or 1."""
    return any(cells == [str(k + first) for k in range(len(cells))] for first in (0, 1))


def column_names(cells: Cells, header: bool | None = None) -> list[Any]:
    """Take the header off a table, or number its columns if it has none."""
    width = cells.text.shape[1]
    if header is None:
        header = _is_header(cells.text[0].tolist()) and not _continues_below(cells)
    if header:
        return cells.pop_header()
    if cells.titles and len(cells.titles[-1]) == width - 1 > 0:  # R names no column of row names
        return ["", *cells.titles[-1]]
    start = int(not cells.holds_numbers(0))
    return [""] * start + list(range(width - start))


def _may_be_data(cells: Cells, names: list[Any]) -> bool:
    """Tell whether a header such as dog,1,2,3 could as well be one of the rows of integers."""
    if folded(names[0]) in ("", *_WORD_HEADINGS) or len(names) < 2 or not _counts(names[1:]):
        return False
    return all(map(str.isdecimal, cells.text[:_SAMPLE_ROWS, 1:].flat))


def _continues_below(cells: Cells) -> bool:
    """Tell whether the first row is like the others: a number or a gap wherever they have one."""
    first = cells.text[0].tolist()
    if len(cells.text) < 2 or not first[0] or any(folded(x) in _WORD_HEADINGS for x in first):
        return False
    below = cells.text[1:_SAMPLE_ROWS].T
    numeric = [k for k, x in enumerate(below) if any(map(is_number, x)) and all(map(is_value, x))]
    tops = [first[k] for k in numeric]
    fractions = any("." in cell for k in numeric for cell in below[k])
    if _counts(first) or (len(tops) > (1 if fractions else 2) and _counts(tops)):
        return False
    return any(tops) and all(map(is_value, tops))


def _is_header(row: list[str]) -> bool:
    corner = folded(row[0]) in ("", *_WORD_HEADINGS)
    if len(row) == 1:
        return corner
    if (len(row) > 3 and _counts(row[1:])) or _counts(row):
        return True
    values = pd.to_numeric(pd.Series(row[1:]), errors="coerce")
    orderly = values.is_monotonic_increasing or all(map(str.isdecimal, row[1:]))
    if corner and orderly and values.is_unique:
        return True  # columns named by number, such as times
    if not corner and any(is_number(cell) and not cell.isdecimal() for cell in row):
        return False
    return not (all(map(is_value, row[1:])) and any(map(is_number, row)))


def _word_column(cells: Cells, names: list[Any], kept: list[int], label: str | None) -> int:
    if label is not None:
        return find_column(names, label, cells.path, "Name the column of words with label=.")
    named = [k for k in kept if folded(names[k]) in ("word", "words")]
    if named or not cells.holds_numbers(kept[0]):
        return (named or kept)[0]
    if texts := [k for k in kept if not cells.holds_numbers(k)]:
        return texts[0]
    if not is_number(str(names[0])) and all(map(str.isdecimal, cells.text[:, 0])):
        return 0
    raise ValueError(
        f"{cells.path} has no column of words. Pass the word of each row with labels=."
    )


def split_by_rating(
    ratings: pd.Series,
    words: Any = None,
    *,
    threshold: float | None = None,
    names: tuple[str, str] = ("abstract", "concrete"),
) -> dict[str, list[Any]]:
    """Split words into those rated low and those rated high.

    Parameters
    ----------
    ratings : pandas.Series
        A rating for each word, such as a column of `read_table`.
    words : array-like, optional
        The words to split; repeats count once. The default is all that are rated. A warning names
        any that have no rating, and they are in neither half.
    threshold : float, optional
        Words above it are high, the others low. The default is the median of these words.
    names : pair of str, default=("abstract", "concrete")
        The names of the low and the high half.

    Returns
    -------
    dict of str to list
        The two halves, ready for ``subsets=`` in `neurodecode.rsa.decode_study`.
    """
    if not isinstance(ratings, pd.Series):
        raise TypeError("ratings must be one column of a table, such as table['concreteness'].")
    rated = as_labels(ratings.index, "The index of ratings")
    check_distinct(rated, "ratings")
    wanted = rated if words is None else pd.unique(as_labels(words, "words"))
    found = match(wanted, rated, "the ratings")
    values = np.where(found >= 0, as_numbers(ratings, "ratings")[found], np.nan)
    if (unrated := np.isnan(values)).all():
        raise ValueError(f"None of {quote(wanted)} has a rating. The rated are {quote(rated)}.")
    if unrated.any():
        warn(f"{quote(wanted[unrated])}: no rating, so in neither half.")
    cut = np.nanmedian(values) if threshold is None else threshold
    low, high = wanted[values <= cut].tolist(), wanted[values > cut].tolist()
    if not low or not high:
        raise ValueError(f"All ratings lie on one side of {cut:g}. Choose another threshold.")
    return dict(zip(names, (low, high), strict=True))
