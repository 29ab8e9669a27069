import bz2
import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, scale

import neurodecode as nd
from neurodecode.models import WordVectors, train_skipgram

TOKENS = [
    "1",
    "dog",
    "null",
    "Turkey",
    "turkey",
    "ice_cream",
    "police",
    "station",
    "libertà",
    "Rome",
]


@pytest.fixture
def table(rng):
    """Large enough that records straddle the blocks in which a file is read."""
    tokens = TOKENS + [f"w{k}" for k in range(3000)]
    return pd.DataFrame(rng.normal(size=(len(tokens), 100)).astype(np.float32), tokens)


def as_text(table, header=True):
    lines = [
        " ".join([token, *map(str, row)])
        for token, row in zip(table.index, table.values, strict=True)
    ]
    return "\n".join([f"{len(table)} {table.shape[1]}"] * header + lines + [""]).encode()


def as_binary(table, end=b"\n"):
    rows = zip(table.index, table.to_numpy(), strict=True)
    records = [token.encode() + b" " + row.tobytes() + end for token, row in rows]
    return b"%d %d\n" % table.shape + b"".join(records)


FORMATS = {
    "word2vec.txt": as_text,
    "glove.txt": lambda table: as_text(table, header=False),
    "windows.vec": lambda table: b"\xef\xbb\xbf" + as_text(table).replace(b"\n", b" \r\n"),
    "tabs.txt.gz": lambda table: gzip.compress(as_text(table).replace(b" ", b"\t"), 1),
    "word2vec.bin": as_binary,
    "packed.bin.bz2": lambda table: bz2.compress(as_binary(table, end=b""), 1),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(tmp_path, table, name):
    (tmp_path / name).write_bytes(FORMATS[name](table))
    words = table.index[::-1]
    frame = WordVectors(tmp_path / name).embed(words)
    assert list(frame.index) == list(words)
    assert_allclose(frame, table[::-1], rtol=1e-6)


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_file_is_refused(tmp_path, table, name):
    (tmp_path / name).write_bytes(FORMATS[name](table[:50])[:-150])
    with pytest.raises((ValueError, OSError), match=name):
        WordVectors(tmp_path / name).embed(["dog"])


def test_tokens_with_spaces(tmp_path):
    (path := tmp_path / "glove.txt").write_text("route 66 1 2\n. . . 3 4\nroute 5 6\ndog 7 8\n")
    assert WordVectors(path).transform(["route 66", ". . .", "route"]).tolist() == [
        [1, 2],
        [3, 4],
        [5, 6],
    ]


@pytest.mark.parametrize("end", [b"\n", b""])
@pytest.mark.parametrize("size", [4, 100])
def test_binary_tokens_with_spaces(tmp_path, table, end, size):
    phrases = [
        "new york",
        "vitamin c",
        "ice tea",
        "route 66",
        ". . .",
        "caf\u00e9 au lait",
        " ",
        "",
    ]
    phrases += [f"w{k} {'x' * (k % 9 + 3)}" for k in range(1000)]
    tokens = table.index.to_list()
    tokens[10::3] = phrases[: len(tokens[10::3])]
    table = table.iloc[:, :size].set_axis(tokens)
    (path := tmp_path / "vectors.bin").write_bytes(as_binary(table, end))
    words = [token for token in tokens if token.strip()]
    assert_array_equal(WordVectors(path).embed(words), table.loc[words])
    assert WordVectors(path).report(["new", "york"])["rule"].tolist() == ["missing"] * 2


def test_a_binary_vector_may_start_like_text(tmp_path, table):
    table.iloc[:, 0] = np.frombuffer(b"ab ?", "<f4")[0]
    table.iloc[0, 1:3] = 1e-30, np.nan
    (path := tmp_path / "vectors.bin").write_bytes(as_binary(table, end=b""))
    assert_array_equal(WordVectors(path).embed(table.index[1:]), table[1:])


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("blank", ["", " ", "\t", "\u00a0"])
def test_blank_tokens_in_text(tmp_path, header, blank):
    table = pd.DataFrame(np.arange(2, 10).reshape(4, 2), ["dog", blank, "4", blank])
    (path := tmp_path / "vectors.txt").write_bytes(as_text(table, header))
    assert WordVectors(path).transform(["dog", "4"]).tolist() == [[2, 3], [6, 7]]


def test_standardize(table):
    vectors = WordVectors(table, standardize=True)
    train, test = table.loc[TOKENS[:4]], table.loc[TOKENS[5:]]
    assert_allclose(vectors.embed(train.index), scale(train.astype(float)))
    with pytest.raises(ValueError, match="call fit before transform"):
        vectors.transform(test.index)
    truth = (test - train.mean()) / train.std(ddof=0)
    assert_allclose(vectors.fit(train.index).transform(test.index), truth, atol=1e-4)
    with pytest.raises(ValueError, match="only one"):
        vectors.embed(["dog"])


@pytest.mark.parametrize("name", ["glove.txt", "word2vec.bin"])
def test_matching_rules_are_reported(tmp_path, table, name):
    (tmp_path / name).write_bytes(FORMATS[name](table[:10]))
    truth = {
        "Turkey": ("Turkey", "exact"),
        "liberta\u0300": ("libertà", "exact"),
        "Dog ": ("dog", "case"),
        "rome": ("Rome", "case"),
        "liberta'": ("libertà", "spelling"),
        "Ice cream": ("ice_cream", "spelling"),
        "police-station": ("police + station", "parts"),
        "police car": ("", "missing"),
    }
    vectors = WordVectors(tmp_path / name)
    report = vectors.report(list(truth))
    assert list(zip(report.tokens, report.rule, strict=True)) == list(truth.values())
    with pytest.warns(UserWarning, match="'police car'"):
        frame = vectors.embed(list(truth))
    assert list(frame.index) == list(truth)[:-1]
    assert_allclose(frame.iloc[-1], table.loc[["police", "station"]].mean(), atol=1e-6)


def test_what_is_ambiguous_or_empty_is_refused(table):
    with pytest.raises(ValueError, match="'Turkey', 'turkey'"):
        WordVectors(table).embed(["TURKEY"])
    with pytest.raises(ValueError, match="'Dog', 'dog'"):
        WordVectors(table).embed(["Dog", "dog"])
    with pytest.raises(ValueError, match=r"'dog' .* more than once"):
        WordVectors(pd.concat([table, table[:2]])).embed(["dog"])
    with pytest.raises(ValueError, match=r"'dog' .* zeros"):
        WordVectors(table * 0).embed(["dog"])


def test_translations_keep_the_original_labels(table):
    english = pd.DataFrame({"english": ["dog", "null"]}, ["cane", "nullità"])
    with pytest.warns(UserWarning, match="'station'"):
        frame = WordVectors(table, translations=english).embed(["nullita'", "Cane", "station"])
    assert list(frame.index) == ["nullita'", "Cane"]
    assert_array_equal(frame, table.loc[["null", "dog"]])


def test_as_a_transformer(table):
    pipeline = clone(make_pipeline(WordVectors(table), Normalizer()))
    words = ["null", "dog", "null", "Rome"]
    assert_allclose(
        pipeline.fit_transform(np.c_[words]),
        Normalizer().fit_transform(table.loc[words]),
        rtol=1e-5,
    )
    with pytest.raises(ValueError, match="'unicorn'"):
        pipeline.transform(["dog", "unicorn"])


def test_gensim_objects_and_files(tmp_path, table):
    keyed = pytest.importorskip("gensim.models").KeyedVectors(100)
    keyed.add_vectors(list(table.index), table.to_numpy())
    keyed.save(native := str(tmp_path / "vectors.kv"))
    keyed.save_word2vec_format(binary := str(tmp_path / "vectors.bin"), binary=True)
    with pytest.raises(ValueError, match="allow_pickle=True"):
        WordVectors(native).embed(TOKENS)
    for vectors in WordVectors(keyed), WordVectors(binary), WordVectors(native, allow_pickle=True):
        assert_array_equal(vectors.embed(TOKENS), table[:10])


def test_skipgram_decodes_a_brain_with_its_topics(tmp_path, rng):
    pytest.importorskip("gensim")
    words = np.array([f"word{k}" for k in range(24)])
    topics = rng.dirichlet(np.full(6, 0.3), size=24)
    shares = (topics / topics.sum(axis=0)).T
    lines = [" ".join(rng.choice(words, 12, p=shares[k % 6])).title() + "." for k in range(6000)]
    (path := tmp_path / "corpus.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    vectors = train_skipgram(path, random_state=0)
    assert vectors.vectors.shape == (24, 300)
    assert_array_equal(train_skipgram(path, random_state=0, n_jobs=2).vectors, vectors.vectors)
    brain = topics @ rng.normal(size=(6, 200)) + 0.2 * rng.normal(size=(24, 200))
    result = nd.rsa.decode_pairs(nd.Trials(brain, words), WordVectors(vectors).embed(words))
    assert result.accuracy > 0.85


def test_skipgram_reads_all_of_a_corpus_on_one_line(tmp_path):
    pytest.importorskip("gensim")
    (path := tmp_path / "line.txt").write_text("Alpha, l'été x-ray " * 9000, encoding="utf-8")
    vectors = train_skipgram(path, n_dimensions=4, n_epochs=1, min_count=1)
    counts = {word: vectors.get_vecattr(word, "count") for word in vectors.index_to_key}
    assert counts == {"alpha": 9000, "l'été": 9000, "x-ray": 9000}


@pytest.mark.parametrize(
    ("module", "call", "command"),
    [
        ("gensim.models", lambda: train_skipgram("corpus.txt"), "gensim"),
        ("transformers", lambda: nd.models.TextEmbedder("x").embed(["a"]), "torch transformers"),
        (
            "transformers",
            lambda: nd.models.ImageEmbedder("x").transform([np.eye(2)]),
            "torch transformers",
        ),
    ],
)
def test_a_missing_extra_says_what_to_install(monkeypatch, module, call, command):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"^[^\n]*pip install {command}$"):
        call()


def test_a_token_with_a_no_break_space_yields_to_the_plain_one(tmp_path):
    (tmp_path / "vectors.txt").write_text("dog\u00a0 1 2\ndog 3 4\n", encoding="utf-8")
    assert_array_equal(WordVectors(tmp_path / "vectors.txt").embed(["dog"]), [[3, 4]])
