"""Similarity matrices in files and in rsatoolbox."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.checks import as_numbers, check_choice
from neurodecode._core.labels import as_labels, check_distinct, match, quote
from neurodecode._core.similarity import ANGULAR, Similarity, check_word_count, square_form
from neurodecode._engine.optional import require
from neurodecode._engine.typing import Array, PathLike
from neurodecode.io._cells import Cells, is_number, is_value, read_cells
from neurodecode.io._files import existing_file, read_mat, reading
from neurodecode.io._tables import column_names, listed_words, words_in


def read_similarity(
    path: PathLike,
    labels: Any = None,
    *,
    kind: str | None = None,
    metric: str | None = None,
    key: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
) -> Similarity:
    """Read a matrix of similarities or distances between words.

    Parameters
    ----------
    path : path
        Delimited text, a workbook, ``.npy`` or ``.mat``. The matrix is square, with one triangle
        possibly empty, or condensed in the order of `scipy.spatial.distance.pdist`.
    labels : array-like or path, optional
        The word of each row, or a file with one a line. If the table names its own words, these
        choose among them by name.
    kind : {"similarity", "distance"}, optional
        What the file holds. Only a square matrix of similarities can do without.
    metric : str, optional
        What the values measure. Distances need it; similarities default to "correlation".
    key : str, optional
        Which matrix of a MATLAB file: a variable, or the ``name`` of an entry in a struct array.
        If there are several, the error lists them.
    decimal, sheet, encoding
        As in `read_table`.

    Returns
    -------
    Similarity
    """
    check_choice(kind, "kind", [None, "similarity", "distance"])
    file, labels = existing_file(path), listed_words(labels)
    matrix: Any
    if file.suffix.lower() == ".npy":
        with reading(file, "an array of numbers (pickled objects are never loaded)"):
            matrix = np.load(file, mmap_mode="r", allow_pickle=False).squeeze()
    elif file.suffix.lower() == ".mat":
        matrix = _mat_matrix(file, key)
    else:
        matrix = _text_matrix(read_cells(file, encoding=encoding, sheet=sheet, decimal=decimal))
    try:
        return _to_similarity(_choose_words(matrix, labels), labels, kind, metric)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _to_similarity(matrix: Any, labels: Any, kind: str | None, metric: str | None) -> Similarity:
    values = as_numbers(matrix, "The matrix")
    as_distances = "read_similarity(path, labels, kind='distance', metric='correlation')"
    if kind == "distance":
        if metric is None:
            raise ValueError(f"Distances need the name of their metric, as in {as_distances}.")
        return Similarity.from_distances(matrix, labels, metric=metric)
    if kind is None and values.ndim == 1:
        raise ValueError(
            "A condensed matrix does not show whether it holds distances or similarities. "
            f"Use {as_distances} or kind='similarity'."
        )
    if kind is None and values.ndim == 2 and not (np.abs(values.diagonal()) > 1e-4).any():
        raise ValueError(
            "The diagonal is 0 or empty, so these may be distances. If so, use "
            f"{as_distances} with their metric; if not, kind='similarity'."
        )
    if values.ndim == 1:
        matrix = values = square_form(values)
    metric = (metric or "correlation").strip().lower()
    if values.ndim == 2 and not np.nan_to_num(values.diagonal()).any():  # it was never filled in
        check_word_count(len(values))
        top = 1.0 if metric in ANGULAR else np.nanmax(values, initial=0.0)
        blank = np.eye(len(values), values.shape[1]) > 0
        is_table = isinstance(matrix, pd.DataFrame)
        matrix = matrix.mask(blank, top) if is_table else np.where(blank, top, values)
    return Similarity(matrix, labels, metric)


def _choose_words(matrix: Any, labels: Any) -> Any:
    """Cut a table that names its words down to the wanted ones."""
    if labels is None or not isinstance(matrix, pd.DataFrame):
        return matrix
    words = as_labels(labels, "labels")
    found = match(words, matrix.index.to_numpy(), "the table")
    if (found < 0).any():
        raise ValueError(
            f"The table names its own words ({quote(matrix.index, 3)}), and lacks "
            f"{quote(words[found < 0])}. Correct labels, or leave it out."
        )
    return matrix.iloc[found, found]


def _text_matrix(cells: Cells) -> Any:
    """Return a square frame if the table names its words, or else a bare array."""
    n_rows, n_columns = cells.text.shape
    if n_rows == 1 or n_columns == 1:
        if not is_value(cells.text[0, 0]):
            cells.pop_header()
        return np.concatenate([cells.numbers(k, k + 1) for k in range(n_columns)])
    # A square of numbers has no header, even if its first row counts 0, 1, 2.
    bare = n_rows == n_columns and is_number(cells.text[0, 0]) and all(map(is_value, cells.text[0]))
    names = list(range(n_columns)) if bare else column_names(cells)
    start = int(len(names) == len(cells.text) + 1)
    if len(names) - start != len(cells.text):
        raise ValueError(
            f"{cells.path} has {len(cells.text)} rows and {len(names)} columns, so it is no square "
            "matrix. For words x features use nd.rsa.similarity(nd.io.read_table(path))."
        )
    values = np.column_stack([cells.numbers(k, names[k]) for k in range(start, len(names))])
    names = names[start:]
    counted = [str(name) for name in names] == [str(k) for k in range(len(names))]
    words = words_in(cells, 0) if start else np.array(names)
    # R and MATLAB make up names for the columns of a bare matrix.
    made_up = any(names == [f"{stem}{k + 1}" for k in range(len(names))] for stem in ("V", "Var"))
    if made_up and not start:
        return _mirrored(values)
    counted = counted or made_up
    if counted and words.dtype.kind == "i":
        return _mirrored(values)
    check_distinct(as_labels(words, "The first column"), str(cells.path))
    if not counted:
        order = match(words, np.array(names), str(cells.path))
        if (order < 0).any():
            raise ValueError(
                f"{cells.path} has a row but no column for {quote(words[order < 0])}. "
                "Spell the words alike in the header and the first column."
            )
        values = values[:, order]
    return pd.DataFrame(_mirrored(values), index=words, columns=words)


def _mirrored(values: Array) -> Array:
    return np.where(np.isnan(values), values.T, values)


def _mat_matrix(file: Path, key: str | None) -> Array:
    import scipy.io

    with reading(file, "a MATLAB file"):
        # pymatreader keeps only the first column of a two-dimensional struct array.
        hdf5 = scipy.io.matlab.matfile_version(file)[0] == 2
        content = read_mat(file) if hdf5 else scipy.io.loadmat(file, simplify_cells=True)
    found = [item for name, value in content.items() for item in _matrices(value, name)]
    chosen = [matrix for name, matrix in found if key in (None, name)]
    if len(chosen) != 1:
        names = quote([name for name, _ in found], 50) or "none"
        raise ValueError(f"Choose one matrix of {file} with key=. It holds {names}.")
    return chosen[0]


def _matrices(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    """Yield each square or condensed matrix within a MATLAB value, with its name."""
    value = vars(value) if hasattr(value, "_fieldnames") else value
    if isinstance(value, dict) and "RDM" in value and "name" in value:
        several = not isinstance(value["name"], str)
        yield from zip(*(value[f] if several else [value[f]] for f in ("name", "RDM")), strict=True)
    elif isinstance(value, dict):
        for field, item in value.items():
            yield from _matrices(item, f"{name}.{field}")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        n_words = (1 + (1 + 8 * value.size) ** 0.5) / 2
        condensed = value.ndim == 1 and value.size > 1 and n_words.is_integer()
        if condensed or (value.ndim == 2 and value.shape[0] == value.shape[1]):
            yield name, value
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.kind == "O"):
        for position, item in enumerate(value):
            yield from _matrices(item, f"{name}[{position}]")


def to_rsatoolbox(similarities: Similarity | Sequence[Similarity]) -> Any:
    """Convert similarities to rsatoolbox's distances, all in the word order of the first.

    Parameters
    ----------
    similarities : Similarity or list of Similarity
        Matrices of the same words and metric.

    Returns
    -------
    rsatoolbox.rdm.RDMs
        The words are its pattern descriptor ``"label"``.
    """
    rdm = require("rsatoolbox.rdm", "to_rsatoolbox")
    items = [similarities] if isinstance(similarities, Similarity) else list(similarities)
    if not items or not all(isinstance(item, Similarity) for item in items):
        raise TypeError("similarities must be a Similarity or a list of them.")
    words, metric, distances = items[0].labels, items[0].metric, []
    for position, item in enumerate(items):
        order = match(words, item.labels, f"matrix {position}")
        if item.metric != metric or len(item) != len(words) or (order < 0).any():
            raise ValueError(
                f"Matrix {position}, {item!r}, differs in words or metric from the first, "
                f"{items[0]!r}. Convert them one at a time."
            )
        distances.append(item.to_distances()[np.ix_(order, order)])
    return rdm.RDMs(
        np.stack(distances),
        dissimilarity_measure=metric,
        pattern_descriptors={"label": words.tolist()},
    )


def from_rsatoolbox(
    rdms: Any, *, label: str | None = None, metric: str | None = None
) -> list[Similarity]:
    """Convert rsatoolbox's distances to similarities.

    Parameters
    ----------
    rdms : rsatoolbox.rdm.RDMs
        One or more distance matrices.
    label : str, optional
        The pattern descriptor that holds the words, if there are several besides ``"index"``.
    metric : str, optional
        What the distances measure. The default is their ``dissimilarity_measure``.

    Returns
    -------
    list of Similarity
    """
    if not hasattr(rdms, "pattern_descriptors"):
        raise TypeError(f"rdms must be rsatoolbox's RDMs, got {type(rdms).__name__}.")
    descriptors = rdms.pattern_descriptors
    names = [n for n in descriptors if (n != "index" if label is None else n == label)]
    if len(names) != 1:
        raise ValueError(f"Name the words' descriptor with label=: one of {quote(descriptors)}.")
    metric = metric or rdms.dissimilarity_measure
    if metric is None:
        raise ValueError("These RDMs have no dissimilarity_measure. Name it with metric=.")
    return [
        Similarity.from_distances(vector, descriptors[names[0]], metric=metric)
        for vector in rdms.get_vectors()
    ]
