"""Opening files, with errors that name them."""

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from neurodecode._core.labels import spelling
from neurodecode._engine.typing import Array, PathLike


def existing_file(path: PathLike) -> Path:
    """Return the path of a file that exists."""
    file = Path(path).expanduser()
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder. Give the path of a file.")
    if not file.exists():
        raise FileNotFoundError(f"{file} does not exist. Check the path.")
    return file


@contextlib.contextmanager
def reading(path: Any, kind: str) -> Iterator[None]:
    """Name the file when another library fails on it, as each has exceptions of its own."""
    try:
        yield
    except (MemoryError, PermissionError, ImportError):
        raise
    except Exception as error:
        failure = OSError if isinstance(error, OSError | EOFError | zlib.error) else ValueError
        raise failure(
            f"{path} cannot be read as {kind} ({error}). Check that it is whole and of that format."
        ) from error


def read_mat(path: Path) -> dict[str, Any]:
    """Return the variables of a MATLAB file of any version."""
    import pymatreader

    with reading(path, "a MATLAB file"):
        content = pymatreader.read_mat(path, ignore_fields=["previous"])
    return {name: value for name, value in content.items() if not name.startswith("__")}


def read_npy(file: Path) -> Array:
    """Return the array of a NumPy file, mapped into memory."""
    kind = "an array of numbers, or of words saved with dtype=str; pickled objects are never loaded"
    with reading(file, kind):
        return np.asarray(np.load(file, mmap_mode="r", allow_pickle=False))


def decoded(words: Any) -> list[Any]:
    """Return a stored row or column of labels, with its bytes as text."""
    items = np.atleast_1d(np.squeeze(words)).tolist()
    return [spelling(item) if isinstance(item, str | bytes) else item for item in items]
