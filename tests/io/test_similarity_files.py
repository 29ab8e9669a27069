import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose
from scipy.spatial.distance import squareform

from neurodecode import Similarity
from neurodecode.io import from_rsatoolbox, read_similarity, to_rsatoolbox

WORDS = ["dog", "null", "cat", "w10", "w2"]


@pytest.fixture
def truth(rng):
    return Similarity(np.corrcoef(rng.normal(size=(5, 9))), WORDS)


WRITERS = {
    "a.npy": lambda path, s: np.save(path, s.values),
    "a.mat": lambda path, s: scipy.io.savemat(path, {"r": s.values, "n": 5}),
    "a.txt": lambda path, s: np.savetxt(path, s.values, header="my matrix"),
    "a.xlsx": lambda path, s: s.to_frame().to_excel(path),
    "european.csv": lambda path, s: s.to_frame().to_csv(path, sep=";", decimal=","),
    "shuffled.csv": lambda path, s: s.to_frame().iloc[::-1, [1, 0, 2, 4, 3]].to_csv(path),
    "header.tsv": lambda path, s: s.to_frame().to_csv(path, sep="\t", index=False),
    "lower.csv": lambda path, s: s.to_frame().where(np.tri(5, dtype=bool)).to_csv(path),
    "upper.csv": lambda path, s: s.to_frame().where(np.tri(5, dtype=bool).T).to_csv(path),
    "bare.csv": lambda path, s: (
        s.to_frame().where(np.tri(5, dtype=bool)).to_csv(path, header=False, index=False)
    ),
    "numbered.csv": lambda path, s: (
        s.to_frame().set_axis(range(5)).set_axis(range(5), axis=1).to_csv(path)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_square_matrices(tmp_path, truth, name):
    WRITERS[name](tmp_path / name, truth)
    result = read_similarity(tmp_path / name, labels=WORDS)
    assert list(result.labels) == WORDS
    assert_allclose(result.values, truth.values)


@pytest.mark.parametrize("shape", [np.asarray, squareform, lambda d: squareform(d)[None]])
def test_distances_are_never_taken_for_similarities(tmp_path, truth, shape):
    np.savetxt(path := tmp_path / "d.txt", shape(truth.to_distances()))
    with pytest.raises(ValueError, match="kind='distance'"):
        read_similarity(path, WORDS)
    result = read_similarity(path, WORDS, kind="distance", metric="correlation")
    assert_allclose(result.values, truth.values)


@pytest.mark.parametrize("shape", [np.asarray, squareform])
def test_similarities_without_a_diagonal(tmp_path, truth, shape):
    values = np.abs(truth.values)
    np.save(path := tmp_path / "s.npy", shape(values - np.eye(5)))
    assert_allclose(read_similarity(path, WORDS, kind="similarity").values, values)


def test_a_labelled_table_is_matched_by_word(tmp_path, truth):
    truth.to_frame().to_csv(path := tmp_path / "s.csv")
    assert read_similarity(path, ["Cat", "dog"]).values[0, 1] == truth.values[2, 0]
    with pytest.raises(ValueError, match="lacks 'cow'"):
        read_similarity(path, ["cow", *WORDS[1:]])


def test_pickles_are_not_loaded(tmp_path):
    np.save(path := tmp_path / "s.npy", np.eye(5).astype(object))
    with pytest.raises(ValueError, match="pickled"):
        read_similarity(path, WORDS)


def test_every_matrix_of_a_struct_array_can_be_chosen(data_dir):
    path = data_dir / "images92" / "92_brainRDMs.mat"
    with pytest.raises(ValueError, match=r"key=.*TI \| Session: 2"):
        read_similarity(path, range(92))
    entry = scipy.io.loadmat(path)["RDMs"][0, 3, 1]
    result = read_similarity(
        path, range(92), key=entry["name"][0], kind="distance", metric="correlation"
    )
    assert_allclose(result.to_distances(), entry["RDM"], atol=1e-6)


def test_rsatoolbox_round_trip_aligns_words(truth):
    pytest.importorskip("rsatoolbox")
    rdms = to_rsatoolbox([truth, Similarity(truth.to_frame().iloc[::-1, ::-1])])
    assert_allclose(rdms.get_matrices(), [truth.to_distances()] * 2)
    back = from_rsatoolbox(rdms)[1]
    assert (list(back.labels), back.metric) == (WORDS, "correlation")
    assert_allclose(back.values, truth.values)


def test_a_first_row_that_counts_is_no_header(tmp_path):
    ranks = np.abs(np.subtract.outer(range(5), range(5)))
    np.savetxt(tmp_path / "ranks.csv", ranks, fmt="%d", delimiter=",")
    read = read_similarity(tmp_path / "ranks.csv", WORDS, kind="distance", metric="euclidean")
    assert_allclose(read.to_distances(), ranks)


@pytest.mark.parametrize(
    "text",
    [
        '"","V1","V2","V3"\n"1",1,.1,.2\n"2",.1,1,.3\n"3",.2,.3,1\n',
        "Var1,Var2,Var3\n1,.1,.2\n.1,1,.3\n.2,.3,1\n",
        "a,1,,\nb,.1,1,\nc,.2,.3,1\n",
    ],
)
def test_columns_without_words(tmp_path, text):
    (tmp_path / "r.csv").write_text(text)
    read = read_similarity(tmp_path / "r.csv", list("abc"))
    assert_allclose(read.values, [[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]])
