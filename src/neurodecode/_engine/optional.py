"""Imports of packages that come with an extra."""

import importlib
from typing import Any

_PACKAGES = {"transformers": "torch transformers"}


def require(module: str, purpose: str) -> Any:
    """Import a module, or say in one line what to install for `purpose`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if (error.name or "").partition(".")[0] != package:
            raise
        # The message names the packages themselves: our own name on PyPI is someone else's.
        command = f"pip install {_PACKAGES.get(package, package)}"
        raise ImportError(f"{purpose} needs {package}. Install it with: {command}") from None
