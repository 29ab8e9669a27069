"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from neurodecode._engine.typing import PathLike


def target_file(path: PathLike) -> Path:
    """Return the absolute path of a file that could be written."""
    file = Path(path).expanduser().resolve()
    if file.exists() and not file.is_file():
        raise OSError(f"{file} is not a file. Give the path of one, such as {file / 'name'}.")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"The folder {file.parent} does not exist. Create it first.")
    return file


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield the path of a draft, which takes the file's place once it is complete."""
    draft = file.with_name(f".{uuid.uuid4().hex}{file.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    except OSError as error:
        raise type(error)(
            f"{file} cannot be written ({error.strerror or error}). Check that its folder is "
            "writable and has room, or choose another."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
