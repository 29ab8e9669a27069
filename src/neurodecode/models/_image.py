"""Word vectors from pictures, through a pretrained network."""

import contextlib
import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from neurodecode._core.checks import check_count
from neurodecode._core.labels import as_labels, check_distinct, quote
from neurodecode._engine.chunks import spans
from neurodecode._engine.device import check_device
from neurodecode._engine.optional import require
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.models._base import Embedder
from neurodecode.models._networks import evaluating, load_network, location
from neurodecode.models._pictures import list_pictures, load_picture, pictures_by_word

_BACKBONE_OUTPUTS = ("pooler_output", "last_hidden_state")
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageEmbedder(Embedder):
    """A network's response to pictures, averaged over each word's pictures.

    Parameters
    ----------
    model : str, path or torch.nn.Module
        A name on the Hugging Face hub, a folder that ``save_pretrained`` wrote, or a module that
        takes pictures x 3 x height x width. A module is not changed.
    layer : str, default="logits"
        "logits" is the layer before the softmax, or a plain module's output. Otherwise
        "pooler_output", "last_hidden_state" or the name of a submodule. The response is flattened.
    preprocess : callable, optional
        Turns an RGB Pillow image into an array of 3 x height x width. The default is a hub model's
        own processor, and for any other module ImageNet's: the central 224 pixels of 256,
        standardised.
    batch_size : int, default=8
        The most pictures in one pass through the network.
    device : str, optional
        A torch device, such as "cuda". The default is the CPU, or wherever a module already is.
    n_jobs : int, optional
        Threads that decode pictures. The default is every core that the process is allowed.
    allow_pickle : bool, default=False
        Also read weights that are not safetensors. Allow only those that you trust.
    """

    def __init__(
        self,
        model: Any,
        *,
        layer: str = "logits",
        preprocess: Callable[[Image.Image], Any] | None = None,
        batch_size: int = 8,
        device: str | None = None,
        n_jobs: int | None = None,
        allow_pickle: bool = False,
    ) -> None:
        self.model = model
        self.layer = layer
        self.preprocess = preprocess
        self.batch_size = batch_size
        self.device = device
        self.n_jobs = n_jobs
        self.allow_pickle = allow_pickle

    def embed(self, pictures: Any) -> pd.DataFrame:
        """Return words x features.

        Parameters
        ----------
        pictures : path or mapping
            A folder with a subfolder or a picture named after each word; other files are skipped.
            Or a mapping of each word to a path, folder, Pillow image or array, or a list of them.
        """
        found = pictures_by_word(pictures)
        words = as_labels(list(found), "The words")
        check_distinct(words, "pictures")
        return pd.DataFrame(self._means(found), index=pd.Index(words, name="word"))

    def transform(self, X: Any) -> Array:
        """Return an array with one row for each entry.

        Parameters
        ----------
        X : list of length n_samples
            Each entry is a picture or several, as in the mapping that `embed` takes.
        """
        if isinstance(X, str | Mapping) or not hasattr(X, "__len__") or not len(X):
            raise TypeError("X must be a list of pictures. For a folder or a mapping use embed.")
        entries = X.to_numpy() if isinstance(X, pd.DataFrame) else X
        return self._means({k: list_pictures(items) for k, items in enumerate(entries)})

    def _means(self, pictures: dict[Any, list[Any]]) -> Array:
        if empty := [word for word, items in pictures.items() if not items]:
            raise ValueError(
                f"There are no pictures of {quote(empty)}. Add one or remove the word."
            )
        items = [(item, word) for word, group in pictures.items() for item in group]
        counts = np.array([len(group) for group in pictures.values()])
        owners = np.repeat(np.arange(len(counts)), counts)
        batches = spans(len(items), check_count(self.batch_size, "batch_size"))
        network, preprocess = self._load()
        pixels = Run(self.n_jobs).map(
            _prepare,
            [items[batch] for batch in batches],
            preprocess,
            title="Pictures",
        )
        sums = None
        with evaluating(network), contextlib.closing(pixels):  # type: ignore[type-var]
            for batch, values in zip(batches, pixels, strict=True):
                responses = _respond(network, values, self.layer)
                if sums is None:
                    sums = np.zeros((len(counts), responses.shape[1]))
                for owner, response in zip(owners[batch], responses, strict=True):
                    sums[owner] += response
        assert sums is not None
        sums /= counts[:, None]
        return sums

    def _load(self) -> tuple[Any, Callable[[Image.Image], Any]]:
        pretrained = not callable(self.model)
        if pretrained:
            require("transformers", "ImageEmbedder")
        torch, device = require("torch", "ImageEmbedder"), check_device(self.device)
        if pretrained:
            name = location(self.model)
            network = _load_pretrained(name, self.layer, self.allow_pickle)
            # Convolutions run faster with the channels of a pixel side by side.
            network = network.to(device or "cpu", memory_format=torch.channels_last)
        elif isinstance(self.model, torch.nn.Module):
            name = getattr(self.model, "name_or_path", "")
            network = self.model if device is None else copy.deepcopy(self.model).to(device)
        else:
            raise TypeError(
                f"model must be a name, a folder or a torch module, got {self.model!r}."
            )
        if self.preprocess is not None or not name:
            return network, self.preprocess or _imagenet_pixels
        transformers = require("transformers", "ImageEmbedder")
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        return network, functools.partial(_processed_pixels, processor)


def _load_pretrained(name: str, layer: str, allow_pickle: bool) -> Any:
    import transformers

    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    classifies = any("ForImageClassification" in kind for kind in config.architectures or [])
    remedy = f"Choose another layer=, such as {quote(set(_BACKBONE_OUTPUTS) - {layer})}."
    if layer == "logits" and config.architectures and not classifies:
        raise ValueError(f"{name} was not trained to classify, so it has no logits. {remedy}")
    head = layer == "logits" or (classifies and layer not in _BACKBONE_OUTPUTS)
    loader = transformers.AutoModelForImageClassification if head else transformers.AutoModel
    network = load_network(loader, name, allow_pickle, remedy, needs_pooler="pooler" in layer)
    return getattr(network, "vision_model", network)  # the picture half of a model such as CLIP


def _processed_pixels(processor: Any, picture: Image.Image) -> Any:
    return processor(images=picture)["pixel_values"][0]


def _imagenet_pixels(picture: Image.Image) -> Array:
    square = ImageOps.fit(picture, (256, 256), Image.Resampling.BILINEAR)
    pixels = np.asarray(ImageOps.crop(square, 16)) / 255
    return ((pixels - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).transpose(2, 0, 1)


def _prepare(items: list[tuple[Any, Any]], preprocess: Callable[[Image.Image], Any]) -> Array:
    arrays = [np.asarray(preprocess(load_picture(*item)), dtype=np.float32) for item in items]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise ValueError(f"preprocess gave the shapes {quote(shapes)}. Make it resize to one.")
    return np.stack(arrays)


def _respond(network: Any, pixels: Array, layer: str) -> Array:
    """Return pictures x features for one batch."""
    import torch

    batch = torch.from_numpy(pixels).to(next(network.parameters(), torch.empty(0)))
    modules, seen = dict(network.named_modules()), []
    if layer in modules:
        # Copied at once, since a later layer may work in place.
        with modules[layer].register_forward_hook(lambda _, __, out: seen.append(_flat(out))):
            network(batch)
    elif isinstance(output := network(batch), Mapping):
        seen = [_flat(output[layer])] if layer in output else []
    elif layer == "logits":
        seen = [_flat(output)]
    if len(seen) != 1:
        names = sorted(filter(None, modules), key=lambda name: name.count("."))
        raise ValueError(
            f"layer={layer!r} must name an output of the model or a submodule that runs once, but "
            f"it gave {len(seen)} responses. The submodules are {quote(names, 20)}."
        )
    if layer == "logits" and (seen[0] >= 0).all() and np.allclose(seen[0].sum(axis=1), 1):
        raise ValueError("This module ends in a softmax. Name the submodule before it with layer=.")
    return seen[0]


def _flat(output: Any) -> Array:
    tensor = output if hasattr(output, "shape") else output[0]
    return tensor.reshape(len(tensor), -1).cpu().double().numpy().copy()
