"""Loading pretrained networks, and running them without changing them."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from neurodecode._core.labels import quote

_SAFE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
_PICKLED_WEIGHTS = ("pytorch_model.bin", "pytorch_model.bin.index.json")


def location(model: Any) -> str:
    """Return a hub name or a folder as transformers takes it."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"model must be a hub name or a folder, got {type(model).__name__}.")
    folder = Path(model).expanduser()
    if folder.is_file() or (isinstance(model, os.PathLike) and not folder.is_dir()):
        raise NotADirectoryError(f"{folder} is not a folder. Give one that save_pretrained wrote.")
    return str(folder) if folder.is_dir() else str(model)


def torch_device(device: Any) -> Any:
    """Return a torch device that exists. A network, unlike an analysis, needs no float64 on it."""
    import torch

    try:
        probe = torch.ones(1, device="cpu" if device is None else device)
        probe.cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"There is no device={device!r} ({cause}). Leave device unset to use the CPU."
        ) from None
    return probe.device


def saved_class(config: Any, suffixes: tuple[str, ...]) -> Any:
    """Return the class that wrote a checkpoint if its name has such a suffix, else AutoModel."""
    import transformers

    for name in config.architectures or []:
        if name.endswith(suffixes) and hasattr(transformers, name):
            return getattr(transformers, name)
    return transformers.AutoModel


def load_network(loader: Any, name: str, config: Any, allow_pickle: bool) -> tuple[Any, bool]:
    """Return a network in float32, and whether its pooler, if it has one, is trained.

    Any other weight that transformers would fill with random numbers is an error.
    """
    weights = _fetch_weights(name, allow_pickle)
    network, loaded = loader.from_pretrained(
        weights.parent,
        config=config,
        use_safetensors=weights.name in _SAFE_WEIGHTS,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if untrained := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
        raise ValueError(
            f"{name} has no trained weights for {quote(untrained, 3)}. Choose another model."
        )
    return network.float(), not loaded["missing_keys"]


def _fetch_weights(name: str, allow_pickle: bool) -> Path:
    """Return the local file of a model's weights, or of the index of their shards.

    Given the name of a hub model that lacks safetensors, transformers asks a public service to
    convert it. Given a folder, it never does.
    """
    from transformers.utils import hub

    for filename in _SAFE_WEIGHTS + (_PICKLED_WEIGHTS if allow_pickle else ()):
        file = hub.cached_file(name, filename, _raise_exceptions_for_missing_entries=False)
        if file is None:
            continue
        if filename.endswith(".index.json"):
            hub.get_checkpoint_shard_files(name, file)
        return Path(file)
    if allow_pickle:
        raise OSError(f"{name} has no weights for PyTorch. Choose another model.")
    raise OSError(
        f"{name} has no weights in safetensors. Other weights are pickles, which can run any "
        "code: if you trust these, pass allow_pickle=True."
    )


def has_two_halves(network: Any) -> bool:
    """Tell whether a network projects both text and pictures into one space, as CLIP does."""
    parts = "text_model", "vision_model", "get_text_features", "get_image_features"
    return all(hasattr(network, part) for part in parts)


def run_half(half: Any, project: Any, inputs: dict[str, Any], hidden: bool) -> tuple[Any, Any]:
    """Return the outputs of one of two halves, and the embedding that `project` makes of them."""

    def ask_for_states(_module: Any, args: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        return args, options | {"output_hidden_states": hidden}

    with (
        half.register_forward_pre_hook(ask_for_states, with_kwargs=True),
        outputs_of(half) as outputs,
    ):
        projected = project(**inputs)
    # From version 5 on, transformers wraps the embedding.
    return outputs, getattr(projected, "pooler_output", projected)


@contextlib.contextmanager
def outputs_of(module: Any) -> Iterator[dict[str, Any]]:
    """Collect the named outputs that a part of a network gives meanwhile."""
    outputs: dict[str, Any] = {}

    def collect(_module: Any, _inputs: Any, output: Any) -> None:
        if isinstance(output, Mapping):
            outputs.update(output)

    with module.register_forward_hook(collect):
        yield outputs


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
