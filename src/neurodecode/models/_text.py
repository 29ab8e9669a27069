"""Word vectors from transformer text models."""

from typing import Any

import numpy as np
import pandas as pd

from neurodecode._core.checks import check_choice, check_count
from neurodecode._core.labels import spelling
from neurodecode._engine.chunks import spans
from neurodecode._engine.device import check_device
from neurodecode._engine.optional import require
from neurodecode._engine.run import Run
from neurodecode._engine.typing import Array
from neurodecode.models._base import Embedder, distinct_words
from neurodecode.models._networks import evaluating, load_network, location


class TextEmbedder(Embedder):
    """A transformer's hidden states for each word or phrase, read on its own.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face hub, or a folder that ``save_pretrained`` wrote.
    layer : int, default=-1
        Which hidden states: 0 is the input embedding, -1 the last layer.
    pooling : {"mean", "first", "last"}, default="mean"
        Which tokens make the vector. The mean includes special tokens, as in
        sentence-transformers.
    batch_size : int, default=64
        The most words in one pass through the network. It does not change the result.
    device : str, optional
        A torch device, such as "cuda". The default is the CPU.
    allow_pickle : bool, default=False
        Also read weights that are not safetensors. Allow only those that you trust.
    """

    def __init__(
        self,
        model: Any,
        *,
        layer: int = -1,
        pooling: str = "mean",
        batch_size: int = 64,
        device: str | None = None,
        allow_pickle: bool = False,
    ) -> None:
        self.model = model
        self.layer = layer
        self.pooling = pooling
        self.batch_size = batch_size
        self.device = device
        self.allow_pickle = allow_pickle

    def embed(self, words: Any) -> pd.DataFrame:
        """Return words x dimensions, with one row for each distinct word.

        Parameters
        ----------
        words : array-like of shape (n_words,)
            Words or phrases, which may repeat.
        """
        check_choice(self.pooling, "pooling", ["mean", "first", "last"])
        batch_size = check_count(self.batch_size, "batch_size")
        words = distinct_words(words)[0]
        transformers = require("transformers", "TextEmbedder")
        torch = require("torch", "TextEmbedder")
        name, device = location(self.model), check_device(self.device) or "cpu"
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        network = load_network(transformers.AutoModel, name, self.allow_pickle, "Choose another.")
        n_layers = network.config.num_hidden_layers
        layer = check_count(self.layer, "layer", -n_layers - 1, n_layers)
        limit = getattr(network.config, "max_position_embeddings", tokenizer.model_max_length)
        tokens = _tokenize(tokenizer, words, min(limit, tokenizer.model_max_length))
        network = (network.get_encoder() if network.config.is_encoder_decoder else network).to(
            device
        )

        # Words of equal length share a batch, so that no model ever sees padding.
        lengths = np.array([len(ids) for ids in tokens])
        groups = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        batches = [rows[span] for rows in groups for span in spans(len(rows), batch_size)]
        pooled = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}[self.pooling]
        chunks = [torch.tensor([tokens[row] for row in rows], device=device) for rows in batches]
        with evaluating(network):  # torch has threads of its own
            vectors = list(Run(1).map(_pool, chunks, network, layer, pooled, title="Words"))
        values = np.concatenate(vectors, dtype=np.float64)[np.concatenate(batches).argsort()]
        return pd.DataFrame(values, index=pd.Index(words, name="word"))

    def transform(self, X: Any) -> Array:
        """Return an array with one row for each entry.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            Words or phrases.
        """
        words, codes = distinct_words(X)
        return self.embed(words).to_numpy()[codes]


def _pool(ids: Any, network: Any, layer: int, pooled: slice) -> Array:
    output = network(ids, attention_mask=ids.new_ones(ids.shape), output_hidden_states=True)
    return output.hidden_states[layer][:, pooled].mean(dim=1).cpu().numpy()


def _tokenize(tokenizer: Any, words: Array, limit: int) -> list[list[int]]:
    texts = [spelling(word) for word in words]
    tokens: list[list[int]] = tokenizer(texts, verbose=False)["input_ids"]
    for text, ids in zip(texts, tokens, strict=True):
        if set(ids) <= set(tokenizer.all_special_ids):
            raise ValueError(f"The model knows no part of {text!r}. Respell or remove that word.")
        if len(ids) > limit:
            raise ValueError(
                f"{text[:40]!r}... has {len(ids)} tokens, but the model's limit is {limit}. "
                "Shorten it."
            )
    return tokens
