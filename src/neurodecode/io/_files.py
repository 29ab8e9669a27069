"""Opening files, with errors that name them."""

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neurodecode._engine.typing import PathLike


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
