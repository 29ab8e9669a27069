import http.server
import subprocess
import sys
import threading

import pytest

import neurodecode as nd
from neurodecode.datasets import fetch_concepts180, fetch_nouns60


@pytest.fixture
def server(data_dir, monkeypatch):
    """A loopback mirror of the public files; `damage` changes what it sends of one of them."""
    rows = [line.split("\t") for line in (data_dir / "MANIFEST.tsv").read_text().splitlines()]
    files = {"/" + "/".join(row[1:4]): data_dir / row[0] for row in rows}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            mirror.requests.append(self.path)
            body = files[self.path].read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(mirror.damage(body) if self.path.endswith("b3.npy") else body)

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mirror:
        mirror.url = f"http://127.0.0.1:{mirror.server_port}"
        mirror.requests, mirror.damage = [], bytes
        thread = threading.Thread(target=mirror.serve_forever, args=(0.01,))
        thread.start()
        yield mirror
        mirror.shutdown()
        thread.join()


@pytest.mark.parametrize("damage", [lambda body: body[:999], lambda body: body[::-1]])
def test_a_bad_download_is_not_kept_and_the_next_call_goes_on(server, tmp_path, damage):
    server.damage = damage
    with pytest.raises(OSError, match=r"b3\.npy .* try again"):
        fetch_nouns60(tmp_path, mirror=server.url)
    assert sorted(file.name for file in tmp_path.glob("*/*/*")) == ["b1.npy", "b2.npy"]
    server.damage = bytes
    for _ in range(2):
        data = fetch_nouns60(tmp_path, mirror=server.url)
    assert len(server.requests) == 20 + 1
    assert (len(data.fmri), len(data.meg), list(data.models)) == (9, 9, ["glove"])
    (tmp_path / "nouns60" / "dictionary.txt").write_text("changed")
    with pytest.raises(OSError, match="wrong checksum"):
        fetch_nouns60(tmp_path, download=False)


def test_concepts180(server, tmp_path, expected):
    data, figures = fetch_concepts180(tmp_path, mirror=server.url), expected["concepts180"]
    counts = [nd.rsa.decode_pairs(x, data.models["glove"]).n_correct for x in data.fmri.values()]
    assert counts == figures["all"]["participants"]
    assert (data.concreteness > 3.5).sum() == figures["concrete"]["n_words"]


def test_nouns60_from_a_complete_folder(data_dir, expected):
    data = fetch_nouns60(data_dir, download=False)
    assert set(data.models) == {"glove", "word2vec", "verbs", "image"}
    for name, model in data.models.items():
        counts = [nd.rsa.decode_pairs(brain, model).n_correct for brain in data.fmri.values()]
        assert counts == expected["nouns60"]["fMRI"][name]["participants"]


def test_importing_readers_loads_no_heavy_package():
    code = (
        "import sys, neurodecode as nd; nd.io, nd.models, nd.datasets, nd.preprocessing;"
        "print(sorted({'nilearn', 'mne', 'torch', 'gensim', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
