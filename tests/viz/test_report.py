import base64
import errno
import io
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import neurodecode as nd
from neurodecode.viz import write_report


class Page(HTMLParser):
    """The tags, pictures, tables and text that a browser would find in a file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.pictures, self.tables, self.text = [], [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag == "img":
            data = dict(attrs)["src"].removeprefix("data:image/png;base64,")
            self.pictures.append(Image.open(io.BytesIO(base64.b64decode(data))))
        elif tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] in (["td"], ["th"]) and data.strip():
            self.tables[-1][-1].append(data)

    def column(self, table, name):
        head, *rows = self.tables[table]
        return [row[head.index(name)] for row in rows]


def test_a_study(study, tmp_path):
    own = plt.figure()
    page = Page(write_report(study, tmp_path / "report.html"))
    assert plt.get_fignums() == [own.number]
    assert [file.name for file in tmp_path.iterdir()] == ["report.html"]
    assert len(page.pictures) == 4
    assert not {"script", "link", "a"} & set(page.tags)
    assert page.column(0, "mean") == [f"{x:.3f}" for x in study.summary()["mean"]]
    assert page.column(2, "accuracy") == [f"{x:.3f}" for x in study.to_frame()["accuracy"]]
    assert page.column(3, "F")[2] == f"{study.compare_models('abstract').anova['F']:.3f}"
    for fact in "99 permutations of the models' words (seed 7)", f"numpy {np.__version__}":
        assert fact in page.text


def test_text_stays_text(odd_study, tmp_path):
    page = Page(write_report(odd_study, tmp_path / "report.html"))
    assert not {"script", "b"} & set(page.tags)
    assert set(page.column(2, "participant")) == {"<b>", "=1+1", "group"}
    for fact in "model: <script>.", "No permutation test", "a tie counted as wrong":
        assert fact in page.text
    assert "pvalue" not in page.tables[0][0]


def test_one_participant_and_one_model(fmri, tmp_path):
    study = nd.rsa.decode_study(
        {"P1": fmri.participants["P1"]}, {"Img": fmri.models["Img"]}, n_voxels=50
    )
    page = Page(write_report(study, str(tmp_path / "report.html")))
    assert len(page.tables) == 2
    assert "Comparing models needs" in page.text
    assert "The 50 most stable voxels were selected for each pair" in page.text


def test_trials(decoding, tmp_path):
    page = Page(write_report(decoding, tmp_path / "report.html"))
    assert not plt.get_fignums()
    assert len(page.pictures) == 4
    assert page.column(0, "accuracy") == [f"{decoding.accuracy:.3f}"]
    assert page.column(1, "label") == list(decoding.labels)
    for fact in "priors='uniform'", "19 permutations of the labels (seed 3)":
        assert fact in page.text


@pytest.fixture(scope="module")
def of_voxels(fmri):
    return nd.naive_bayes.decode_trials(fmri.participants["P1"], contributions=True)


@pytest.mark.parametrize(("owner", "step"), [(Figure, "savefig"), (Path, "replace")])
def test_a_failure_keeps_the_old_file(of_voxels, tmp_path, monkeypatch, owner, step):
    def fail(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left")

    (file := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(owner, step, fail)
    with pytest.raises(OSError, match="No space left"):
        write_report(of_voxels, file)
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_text() == "old"
    assert not plt.get_fignums()
    assert nd.viz.plot_confusion(of_voxels).number in plt.get_fignums()


def test_bad_arguments(study, tmp_path):
    with pytest.raises(TypeError, match="decode_study or decode_trials, not PairDecoding"):
        write_report(study.cell("P1", "Img"), tmp_path / "report.html")
    with pytest.raises(FileNotFoundError, match="Create it first"):
        write_report(study, tmp_path / "absent" / "report.html")
    with pytest.raises(OSError, match="is not a file"):
        write_report(study, tmp_path)
