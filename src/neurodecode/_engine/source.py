"""Digests of the package's own code, so that nothing computed by other code is reused."""

import functools
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (neurodecode\.[\w.]+) import", re.MULTILINE)


def _digest(sources: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


@functools.cache
def package_digest() -> str:
    """Return a digest of every module."""
    return _digest(file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py")))


@functools.cache
def imports_digest(module: str) -> str:
    """Return a digest of a module and all that it imports from the package, even indirectly."""
    file = _PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")
    source = file.read_bytes() if file.is_file() else b""
    imported = [imports_digest(name.decode()).encode() for name in _IMPORT.findall(source)]
    return _digest([source, *imported])
