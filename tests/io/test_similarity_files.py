import pickle

import h5py
import numpy as np
import pandas as pd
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


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array


def pairs(similarity, name="similarity"):
    first, second = np.triu_indices(len(similarity), 1)
    words, values = similarity.labels, similarity.values[first, second]
    return pd.DataFrame({"word1": words[first], "word2": words[second], name: values})


CONTAINERS = {
    "a.npz": np.savez,
    "a.h5": save_hdf5,
    "a.mat": lambda path, **arrays: scipy.io.savemat(path, arrays),
}

WRITERS = {
    "a.npz": lambda path, s: np.savez(path, s.values, times=np.arange(6.0)),
    "a.hdf5": lambda path, s: save_hdf5(path, **{"group/r": s.values, "n": 5}),
    "hdf5.dat": lambda path, s: save_hdf5(path, r=s.values),
    "lower.npy": lambda path, s: np.save(path, np.where(np.tri(5), s.values, np.nan)),
    "pairs.csv": lambda path, s: pairs(s).iloc[::-1].to_csv(path),
    "pairs.xlsx": lambda path, s: pairs(s).assign(pos="N").iloc[:, ::-1].to_excel(path),
    "melted.csv": lambda path, s: s.to_frame().stack().to_csv(path, header=False),
    "reversed.csv": lambda path, s: (
        s.to_frame().reset_index().iloc[:, ::-1].to_csv(path, index=False)
    ),
    "remarks.csv": lambda path, s: s.to_frame().assign(remark="checked").to_csv(path),
    "counted.csv": lambda path, s: s.to_frame().reset_index(drop=True).to_csv(path),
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
    np.savez(path := tmp_path / "s.npz", r=np.eye(5), words=np.array(WORDS, object))
    with pytest.raises(ValueError, match="labels="):
        read_similarity(path)
    np.save(words := tmp_path / "words.npy", np.array(WORDS, object))
    with pytest.raises(ValueError, match="dtype=str"):
        read_similarity(path, words)
    np.save(words, np.array(WORDS, dtype=str))
    assert list(read_similarity(path, words).labels) == WORDS
    (path := tmp_path / "s.pkl").write_bytes(pickle.dumps(np.eye(5)))
    with pytest.raises(ValueError, match="is a pickle"):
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


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_file_of_arrays_names_its_words(tmp_path, truth, name):
    text = np.array(WORDS, "S" if name.endswith("h5") else "U")
    CONTAINERS[name](path := tmp_path / name, r=truth.values, nouns=text, kinds=text[[0] * 5])
    assert list(read_similarity(path).labels) == WORDS
    assert_allclose(read_similarity(path, WORDS[::-1]).values, truth.values[::-1, ::-1])
    assert_allclose(read_similarity(path, range(5)).values, truth.values)
    with pytest.raises(ValueError, match="lacks 'cow'"):
        read_similarity(path, ["cow", *WORDS[1:]])


def test_which_list_holds_the_words(tmp_path, truth):
    np.savez(path := tmp_path / "a.npz", r=truth.values, english=WORDS, codes=list("abcde"))
    with pytest.raises(ValueError, match=r"'english', 'codes' .* labels="):
        read_similarity(path)
    assert_allclose(read_similarity(path, WORDS[::-1]).values, truth.values[::-1, ::-1])
    np.savez(path, r=truth.values, words=WORDS, codes=list("abcde"))
    assert list(read_similarity(path).labels) == WORDS
    with pytest.raises(ValueError, match="names its own words"):
        read_similarity(path, list("vwxyz"))


def test_a_pattern_names_what_it_leaves_out(tmp_path, truth):
    np.savez(path := tmp_path / "a.npz", P1=truth.values, P2=truth.values[1:, 1:], P3=truth.values)
    with pytest.warns(UserWarning, match="'P2' .* left out"):
        assert list(read_similarity(path, WORDS, key="P*")) == ["P1", "P3"]


def test_each_group_of_an_hdf5_file_has_its_own_words(tmp_path, truth):
    path = tmp_path / "a.h5"
    save_hdf5(path, **{"P1/r": truth.values, "P1/words": WORDS, "P2/r": truth.values[::-1, ::-1]})
    with h5py.File(path, "a") as file:
        file["P2/r"].attrs["labels"] = WORDS[::-1]
    with pytest.raises(ValueError, match=r"key='\*'.*'P1/r', 'P2/r'"):
        read_similarity(path)
    assert list(read_similarity(path, key="P2/r").labels) == WORDS[::-1]
    people = read_similarity(path, WORDS, key="*")
    assert_allclose([people["P1/r"].values, people["P2/r"].values], [truth.values] * 2)


@pytest.mark.parametrize("n_people", [2, 5])
@pytest.mark.parametrize(
    "layout",
    [
        np.stack,
        np.dstack,
        lambda matrices: np.stack([squareform(matrix) for matrix in matrices]),
        lambda matrices: np.column_stack([squareform(matrix) for matrix in matrices]),
    ],
)
def test_a_stack_of_participants(tmp_path, rng, layout, n_people):
    matrices = [squareform(rng.random(10)) for _ in range(n_people)]
    np.save(path := tmp_path / "d.npy", layout(matrices))
    people = read_similarity(path, WORDS, kind="distance", metric="euclidean")
    assert_allclose([person.to_distances() for person in people], matrices)
    with pytest.raises(ValueError, match=r"shape .* 4 words"):
        read_similarity(path, WORDS[:4], kind="distance", metric="euclidean")


def test_a_fault_in_a_stack_names_the_matrix(tmp_path, truth):
    stack = np.stack([truth.values] * 3)
    stack[1, 2] = stack[1, :, 2] = np.nan
    np.save(path := tmp_path / "r.npy", stack)
    with pytest.raises(ValueError, match=r"matrix \[1\].*'cat'"):
        read_similarity(path, WORDS)


def test_real_stacks(data_dir):
    people = read_similarity(path := data_dir / "nouns50" / "meg_words.npz")
    with np.load(path) as stored:
        assert_allclose([[x.values for x in person] for person in people], stored["r"])
        assert list(people[23][7].labels) == list(stored["words"])
    path = data_dir / "images92" / "92_brainRDMs.mat"
    visits = read_similarity(path, range(92), key="*: 2", kind="distance", metric="correlation")
    assert list(visits) == [f"hIT | {name} | Session: 2" for name in ("BE", "KO", "SN", "TI")]


def test_files_of_rsatoolbox(tmp_path, truth):
    pytest.importorskip("rsatoolbox")
    other = Similarity(truth.values**2, WORDS)
    to_rsatoolbox([truth, other] * 5).save(str(path := tmp_path / "rdms.hdf5"))  # 10 x 10 pairs
    people = read_similarity(path)
    assert (list(people[1].labels), people[1].metric) == (WORDS, "correlation")
    assert_allclose([person.values for person in people], [truth.values, other.values] * 5)
    assert_allclose(read_similarity(path, WORDS[::-1])[0].values, truth.values[::-1, ::-1])


def test_a_saved_result_is_refused(tmp_path, truth):
    save_hdf5(path := tmp_path / "result.h5", values=truth.values)
    with h5py.File(path, "a") as file:
        file.attrs["format"] = "neurodecode"
    with pytest.raises(ValueError, match=r"nd\.io\.read_result"):
        read_similarity(path, WORDS)


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_file_that_is_cut_short_is_named(tmp_path, truth, name):
    CONTAINERS[name](path := tmp_path / name, r=truth.values)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises((OSError, ValueError), match=f"{name} cannot be read"):
        read_similarity(path, WORDS)


def test_the_column_of_a_pair_list_and_its_kind(tmp_path, truth):
    table = pairs(truth, "score").assign(dissimilarity=lambda x: 1 - x.score)
    table.to_csv(path := tmp_path / "p.csv", index=False)
    with pytest.raises(ValueError, match=r"'score', 'dissimilarity'.*key="):
        read_similarity(path)
    with pytest.raises(ValueError, match="kind='similarity'"):
        read_similarity(path, key="score")
    with pytest.raises(ValueError, match="name of their metric"):
        read_similarity(path, key="dissimilarity")
    assert_allclose(read_similarity(path, key="score", kind="similarity").values, truth.values)
    read = read_similarity(path, key="dissimilarity", metric="correlation")
    assert_allclose(read.values, truth.values)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "lacks 1 of the pairs .* 'cat', 'law'"),
        ("cat,law,n/a\n", "lacks 1 of the pairs"),
        ("cat,law,0.2\nlaw,cat,0.3\n", "'cat', 'law' different values on lines 4, 5"),
    ],
)
def test_each_pair_needs_one_value(tmp_path, rows, message):
    (path := tmp_path / "p.csv").write_text("a,b,similarity\ndog,cat,0.8\ndog,law,0.1\n" + rows)
    with pytest.raises(ValueError, match=message):
        read_similarity(path)
    assert read_similarity(path, ["cat", "dog"]).values[0, 1] == 0.8


@pytest.mark.parametrize("words", [WORDS, [3, 1, 4, 15, 9]])
@pytest.mark.parametrize("names", [["2", "1"], ["P2", "P1"]])
def test_pairs_of_several_participants(tmp_path, truth, words, names):
    matrices = dict(zip(names, [truth.values, truth.values**2], strict=True))
    tables = {name: pairs(Similarity(matrix, words)) for name, matrix in matrices.items()}
    pd.concat(tables, names=["subject"]).droplevel(1).to_csv(path := tmp_path / "p.csv")
    people = read_similarity(path, words)
    assert list(people) == names
    assert_allclose([person.values for person in people.values()], list(matrices.values()))


@pytest.mark.parametrize("with_column", [False, True])
def test_a_row_of_means_is_no_word(tmp_path, truth, with_column):
    frame = truth.to_frame()
    frame.loc["mean"] = frame.mean()
    if with_column:
        frame["mean"] = frame.mean(axis=1)
    frame.to_csv(path := tmp_path / "r.csv")
    with pytest.raises(ValueError, match=r"'mean' on line 7 .* labels="):
        read_similarity(path)
    assert_allclose(read_similarity(path, WORDS).values, truth.values)
