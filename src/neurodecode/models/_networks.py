"""Loading pretrained networks, and running them without changing them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from neurodecode._core.labels import quote


def location(model: Any) -> str:
    """Return a hub name or a folder as transformers takes it."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be a hub name or a folder, got {type(model).__name__}.")
    folder = Path(model).expanduser()
    if folder.is_file() or (isinstance(model, os.PathLike) and not folder.is_dir()):
        raise NotADirectoryError(f"{folder} is not a folder. Give one that save_pretrained wrote.")
    return str(folder) if folder.is_dir() else str(model)


def load_network(
    loader: Any, name: str, allow_pickle: bool, remedy: str, needs_pooler: bool = False
) -> Any:
    """Load a network in float32, refusing one that transformers would fill with random weights."""
    try:
        network, loaded = loader.from_pretrained(
            name,
            use_safetensors=None if allow_pickle else True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except OSError as error:
        if allow_pickle or "safetensors" not in str(error):
            raise
        raise OSError(
            f"{name} has no weights in safetensors ({error}). Other weights are pickles, which "
            "can run any code: if you trust these, pass allow_pickle=True."
        ) from None
    untrained = [key for key in loaded["missing_keys"] if needs_pooler or "pooler" not in key]
    if untrained:
        raise ValueError(
            f"{name} has no trained weights for {quote(sorted(untrained), 3)}. {remedy}"
        )
    return network.float()


@contextlib.contextmanager
def evaluating(network: Any) -> Iterator[None]:
    """Switch off dropout, batch statistics and gradients for a while."""
    import torch

    modes = {module: module.training for module in network.modules()}
    network.eval()
    try:
        with torch.inference_mode():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
