"""Finding similarity matrices, and their words, in NumPy, MATLAB and HDF5 files."""

import fnmatch
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neurodecode._core.checks import warn
from neurodecode._core.labels import as_labels, is_text, match, quote
from neurodecode._core.similarity import square_form
from neurodecode._engine.memory import check_memory
from neurodecode._engine.typing import Array
from neurodecode.io._files import decoded, read_mat, read_npy, reading

_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf", ".pkl", ".pickle")
_HDF5_SIGNATURE = b"\x89HDF"
_WORD_LISTS = ("words", "word", "labels", "label", "stimuli", "conditions", "conds", "items")


class Stored(NamedTuple):
    """A square or condensed matrix, or a stack of them, with what its file says about it."""

    values: Array
    words: Array | None = None
    kind: str | None = None
    metric: str | None = None


def layouts(shape: tuple[int, ...]) -> list[tuple[int, tuple[int, ...]]]:
    """List how an array may hold matrices: the number of words, and their axes or that of pairs.

    Python stacks matrices along the first axes, and MATLAB along the last.
    """
    shape = tuple(size for size in shape if size != 1) or (1,)
    last = len(shape) - 1
    squares = dict.fromkeys([(last - 1, last), (0, 1)] if last else [])
    if found := [(shape[i], (i, j)) for i, j in squares if shape[i] == shape[j]]:
        return list(found)
    sizes = {axis: (1 + math.isqrt(1 + 8 * shape[axis])) // 2 for axis in (last, 0)}
    return [(n, (axis,)) for axis, n in sizes.items() if math.comb(n, 2) == shape[axis]]


def mirrored(values: Array) -> Array:
    """Fill the gaps of a square matrix from across its diagonal."""
    return np.where(np.isnan(values), values.T, values)


def find_words(labels: Array, words: Array, owner: Any) -> Array:
    """Return the position of each wanted word among those that a file names."""
    found = match(labels, words, str(owner))
    if (found < 0).any():
        raise ValueError(
            f"{owner} names its own words ({quote(words, 3)}), and lacks "
            f"{quote(labels[found < 0])}. Correct labels, or leave it out."
        )
    return found


def holds_arrays(file: Path) -> bool:
    """Tell a file of arrays from a table."""
    if file.suffix.lower() in _SUFFIXES:
        return True
    with file.open("rb") as stream:
        return stream.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def read_arrays(file: Path, labels: Array | None, key: str | None) -> Stored | dict[str, Stored]:
    """Return the matrix that a file holds or `key` names, or all that a pattern matches."""
    suffix = file.suffix.lower()
    if suffix in (".pkl", ".pickle"):
        raise ValueError(
            f"{file} is a pickle, which can run code and is never loaded. Save the matrix with "
            "numpy.save, or in rsatoolbox with file_type='hdf5'."
        )
    if suffix == ".npy":
        return Stored(read_npy(file))
    if suffix == ".npz":
        return _choose(_npz_arrays(file), file, labels, key)
    if suffix == ".mat":
        return _choose(_mat_arrays(file), file, labels, key)
    return _read_hdf5(file, labels, key)


def _choose(arrays: dict[str, Any], file: Path, labels: Array | None, key: str | None) -> Any:
    """Pick matrices among a file's arrays, and load those alone."""
    lists = {name: array for name, array in arrays.items() if _lists_words(name, array)}
    names = [
        name
        for name, array in arrays.items()
        if name not in lists and array.dtype.kind in "biuf" and array.size > 1 and _sizes(array)
    ]
    chosen = [key] if key in names else fnmatch.filter(names, "*" if key is None else key)
    # Times or pictures may have the shape of a matrix by chance, but hardly that of these words.
    counts = {array.size for array in lists.values()} | {0 if labels is None else len(labels)}
    misfits = [name for name in chosen if counts.isdisjoint(_sizes(arrays[name]))]
    if 0 < len(misfits) < len(chosen):
        chosen = [name for name in chosen if name not in misfits]
        if key is not None:
            warn(f"{quote(misfits)} in {file}: the shape does not fit the words, so left out.")
    if not chosen or (key is None and len(chosen) > 1):
        raise ValueError(
            f"Choose one matrix of {file} with key=, or several with a pattern such as key='*'. It "
            f"holds {quote(chosen or names, 50) or 'none, square or condensed (pickles aside)'}."
        )
    found = {}
    for name in chosen:
        check_memory(8.0 * arrays[name].size, f"Reading {name!r} of {file}", "Save fewer matrices.")
        with reading(file, "arrays"):
            values = arrays[name][()]
            fitting = {x: decoded(y[()]) for x, y in lists.items() if y.size in _sizes(values)}
        found[name] = Stored(values, _own_words(fitting, name, file, labels))
    return found[chosen[0]] if key is None or key in names else found


def _sizes(array: Any) -> set[int]:
    return {n_words for n_words, _ in layouts(array.shape)}


def _parts(name: str) -> list[str]:
    """Split the path to an array into its HDF5 groups or MATLAB fields."""
    return re.split(r"[./]", name)


def _is_named_words(name: str) -> bool:
    return _parts(name)[-1].lower() in _WORD_LISTS


def _lists_words(name: str, array: Any) -> bool:
    """Tell whether an array is a row or column of text, or of integers that are named as labels."""
    numbered = array.dtype.kind in "iu" and _is_named_words(name)
    return array.size in array.shape and (numbered or array.dtype.kind in "SUO")


def _own_words(lists: dict[str, list[Any]], matrix: str, file: Path, labels: Array | None) -> Any:
    """Return the words of a matrix, or None where `labels` must name its rows in their order.

    The list that lies nearest to the matrix wins, then the one most like `labels`.
    """
    wanted = np.array([]) if labels is None else labels
    ranks = {}
    for name, items in lists.items():
        words, named = as_labels(items, f"{name} in {file}"), _is_named_words(name)
        if not named and len(set(items)) < len(items):
            continue  # categories
        n_wanted = (match(wanted, words, str(file)) >= 0).sum()
        # MATLAB files often hold names for display, which are no reason to refuse other labels.
        binding = named and is_text(words) and file.suffix.lower() != ".mat"
        if labels is None or n_wanted or binding:
            home = _parts(name)[:-1]
            depth = len(home) if _parts(matrix)[: len(home)] == home else -1
            ranks[name] = (depth, n_wanted, named, items == wanted.tolist())
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if any(lists[name] != lists[best[0]] for name in best):
        raise ValueError(
            f"Any of {quote(best)} in {file} may list the words of {matrix!r}. "
            "Pass the right one's words, in its order, as labels=."
        )
    return as_labels(lists[best[0]], best[0]) if best else None


def _npz_arrays(file: Path) -> dict[str, Array]:
    arrays = {}
    with reading(file, "a NumPy archive"), np.load(file, allow_pickle=False) as archive:
        size = sum(entry.file_size for entry in archive.zip.infolist())
        check_memory(size, f"Reading {file}", "Save the matrices in a file of their own.")
        for name in archive:
            try:
                arrays[name] = np.asarray(archive[name])
            except ValueError as error:
                if "pickle" not in str(error):  # pickled objects are passed over
                    raise
    return arrays


def _mat_arrays(file: Path) -> dict[str, Array]:
    import scipy.io

    with reading(file, "a MATLAB file"):
        # pymatreader keeps only the first column of a two-dimensional struct array.
        hdf5 = scipy.io.matlab.matfile_version(file)[0] == 2
        content = read_mat(file) if hdf5 else scipy.io.loadmat(file, simplify_cells=True)
    arrays: dict[str, Array] = {}
    for variable, value in content.items():
        for name, array in _within(value, variable) if variable[:2] != "__" else []:
            arrays[f"{name} ({len(arrays) + 1})" if name in arrays else name] = array
    return arrays


def _within(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    """Yield each array within a MATLAB value. The RSA toolbox's structs name their matrices."""
    value = vars(value) if hasattr(value, "_fieldnames") else value
    is_cell = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)
    if isinstance(value, dict) and "RDM" in value and "name" in value:
        several = not isinstance(value["name"], str)
        titles, matrices = (value[x] if several else [value[x]] for x in ("name", "RDM"))
        yield from zip(map(str, titles), map(np.asarray, matrices), strict=True)
    elif isinstance(value, dict):
        for field, item in value.items():
            if not field.startswith("_"):
                yield from _within(item, f"{name}.{field}")
    elif is_cell and all(isinstance(item, str) for item in value):
        yield name, np.array(value, dtype=str)
    elif is_cell:
        for position, item in enumerate(value):
            yield from _within(item, f"{name}[{position}]")
    elif isinstance(value, np.ndarray):
        yield name, value


def _read_hdf5(file: Path, labels: Array | None, key: str | None) -> Stored | dict[str, Stored]:
    import h5py

    arrays: dict[str, Any] = {}

    def collect(name: str, item: Any) -> None:
        is_array = isinstance(item, h5py.Dataset) and item.shape
        if is_array and (item.dtype.kind in "biuf" or h5py.check_string_dtype(item.dtype)):
            arrays[name] = item
        for attribute in filter(_is_named_words, item.attrs):
            arrays[f"{name}/{attribute}".lstrip("/")] = np.asarray(item.attrs[attribute])

    with reading(file, "an HDF5 file"):
        root = h5py.File(file, "r")
    with root:
        if decoded(root.attrs.get("format", "")) == ["neurodecode"]:
            raise ValueError(f"{file} was saved by neurodecode. Read it with nd.io.read_result.")
        with reading(file, "an HDF5 file"):
            collect("", root)
            root.visititems(collect)
        if "dissimilarities" in arrays and "pattern_descriptors" in root:
            return _rsatoolbox(arrays, root.attrs.get("dissimilarity_measure"), file, labels)
        return _choose(arrays, file, labels, key)


def _rsatoolbox(arrays: dict[str, Any], metric: Any, file: Path, labels: Array | None) -> Stored:
    """Read rsatoolbox's RDMs. Any descriptor of their patterns but the index may be the words."""
    names = set(fnmatch.filter(arrays, "pattern_descriptors/*")) - {"pattern_descriptors/index"}
    lists = {name: decoded(arrays[name][()]) for name in sorted(names)}
    words = _own_words(lists, "dissimilarities", file, labels)
    # Square matrices stay unmistakable where there are as many participants as pairs.
    stack = np.stack([square_form(distances) for distances in arrays["dissimilarities"]])
    return Stored(stack, words, "distance", metric)
