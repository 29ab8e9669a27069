import functools
import hashlib
import http.server
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

from neurodecode.models import ImageEmbedder

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PICTURE = np.zeros((8, 8, 3), np.uint8)
embedder = functools.partial(ImageEmbedder, preprocess=lambda _: np.ones((3, 8, 8)))


@pytest.fixture
def network():
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    return transformers.ResNetForImageClassification(config).eval()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on this machine. Yields the folder that it serves for any model."""
    folder = tmp_path / "served"

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = folder / self.path.rpartition("/")[2]
            body = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if body else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", len(body))
            if not body:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        yield folder
        server.shutdown()


LOAD_FROM_THE_HUB = """
import numpy as np, pytest, transformers.modeling_utils
from neurodecode.models import ImageEmbedder

transformers.modeling_utils.auto_conversion = lambda *_, **__: print("conversion")
embedder = ImageEmbedder("lab/net", preprocess=lambda _: np.ones((3, 8, 8)))
with pytest.raises(OSError, match="allow_pickle=True"):
    embedder.transform([np.eye(2)])
print(embedder.set_params(allow_pickle=True).transform([np.eye(2)]).shape)
"""


def test_a_hub_model_without_safetensors_is_not_sent_for_conversion(hub, network, monkeypatch):
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    network.config.save_pretrained(hub)
    torch.save(network.state_dict(), hub / "pytorch_model.bin")
    # The hub's client reads its address once, on import.
    printed = subprocess.check_output([sys.executable, "-c", LOAD_FROM_THE_HUB], text=True)
    assert printed.strip() == "(1, 2)"


def test_weights_in_shards(tmp_path, network):
    network.save_pretrained(tmp_path, max_shard_size=1000)
    vector = embedder(tmp_path).transform([PICTURE])
    assert_allclose(vector, embedder(network).transform([PICTURE]), atol=1e-6)


@pytest.mark.parametrize("device", ["cpu", torch.device("cpu"), "mps", 0])
def test_a_device_is_used_or_refused(network, device):
    exists = {"mps": torch.backends.mps.is_available(), 0: torch.accelerator.is_available()}
    if exists.get(device, True):
        vector = embedder(network, device=device).transform([PICTURE])
        assert_allclose(vector, embedder(network).transform([PICTURE]), atol=1e-2)
    else:
        with pytest.raises(ValueError, match=f"no device={device!r}.*Leave device unset"):
            embedder(network, device=device).transform([PICTURE])
