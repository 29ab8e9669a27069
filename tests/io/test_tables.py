import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from neurodecode.io import read_table, split_by_rating

CLEAN = "word,rating,count,english\ncane,4.85,12,dog\nnull,1.125,7,NA\nlibertà,2.5,30,free will\n"
TABLE = pd.DataFrame(
    {"rating": [4.85, 1.125, 2.5], "count": [12, 7, 30], "english": ["dog", "NA", "free will"]},
    index=pd.Index(["cane", "null", "libertà"], name="word"),
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(saved_as))
        return read_table(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        "Ratings, second wave\n\n" + EUROPEAN,
        "Ratings,,,\nExported,today,,\n,,,\n" + CLEAN + ",,,\n",
        "# saved by a script, at noon, on Monday, in May\n" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "```csv\n" + CLEAN + "```\n",
        "Details,Values,,\n" + CLEAN,
        "Raters,24,,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("4.85", '"4,85"').replace("1.125", '"1,125"').replace("2.5", '"2,5"'),
        CLEAN.replace("null", "word,rating,count,english\nnull"),
        TABLE.reset_index().to_csv(),
        TABLE.reset_index()[["rating", "word", "count", "english"]].to_csv(index=False),
    ],
)
def test_tables_as_people_save_them(read, text):
    assert_frame_equal(read(text), TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CLEAN + "cane ,1,1,hound\n", "'cane' more than once, on lines 2, 5"),
        (CLEAN + "gatto,1,5,3,cat\n", "Line 5 .* 5 cells"),
        (CLEAN + "gatto,3,cat\n", "Line 5 .* 3 cells"),
        (CLEAN + "gatto,4..5,3,cat\n", r"'rating' .* line 5 .* '4\.\.5'"),
        (CLEAN + ",1,3,cat\n", "missing on line 5"),
        (CLEAN.replace("dog", '"dog'), "quotation mark"),
        (CLEAN.replace(",", "\t").replace("NA", '"NA'), "quotation mark"),
        ("word;n\na;1,200\nb;35\n", "'1,200' on line 2 .* thousands"),
        ("word;x;n\na;0,5;1.200\n", r"'1\.200' on line 2 .* thousands"),
        ("0.5,0.25\n0.1,0.2\n", "labels="),
        (CLEAN.replace("cane", ",1-5,n,\ncane"), "missing on line 2"),
        (CLEAN.replace("cane", "unit,1-5,n,\ncane"), "line 2 .* '1-5'"),
        ("dog,#DIV/0!,2\ncat,4,5\n", "line 1 .* header=False"),
        ("word,17,4,9\ndog,1,2,3\n", "line 1 .* header=True"),
        ("dog,1\ncat,1,2\nlaw,3,4\n", "Line 2 .* 3 cells"),
    ],
)
def test_doubtful_tables_are_refused_with_the_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert read("word;n\na;1,200\n", decimal=",").n["a"] == 1.2
    assert read("word;n\na;1,200\n", decimal=".").n["a"] == 1200
    assert read("cane,dog\ngatto,cat\n", header=False)[0]["cane"] == "dog"
    assert_frame_equal(
        read(CLEAN, label="English", columns=["COUNT"]), TABLE.set_index("english")[["count"]]
    )
    for encoding in "cp1252", "utf-16":
        with pytest.raises(ValueError, match="encoding="):
            read(CLEAN, encoding)
        assert_frame_equal(read(CLEAN, encoding, encoding=encoding), TABLE)


@pytest.mark.parametrize(
    "text",
    [
        "null,0.5,1,2\nNone,1,,3\n",
        ",0,1,2\nnull,0.5,1,2\nNone,1,n/a,3\n",
        '"V1" "V2" "V3"\n"null" 0.5 1 2\n"None" 1 NA 3\n',
        "word a b c\nnull  0,5 1 2\nNone  1 NaN 3\n",
    ],
)
def test_no_row_is_lost_to_the_header(read, text):
    frame = read(text)
    assert list(frame.index) == ["null", "None"]
    np.testing.assert_array_equal(frame, [[0.5, 1, 2], [1, np.nan, 3]])


def test_a_first_row_of_numbers_and_text_is_data(read):
    frame = read('"rating" "kind"\n"dog" 4.5 "noun"\n"run" 3 "verb"\n')
    assert frame.to_dict("list") == {"rating": [4.5, 3], "kind": ["noun", "verb"]}


def test_a_title_as_wide_as_the_table(read):
    frame = read("Ratings, second wave\nExported,today\n\nword,rating\ndog,4.5\nlaw,2\n")
    assert frame.to_dict() == {"rating": {"dog": 4.5, "law": 2}}


def test_a_title_above_text(read):
    assert list(read("My stimuli\n\nword\ndog\ncat\n").index) == ["dog", "cat"]
    assert read("Nouns, wave 2\n\nword,english\ncane,dog\n").english.to_dict() == {"cane": "dog"}


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5"])
def test_thousands_marks_that_leave_no_doubt(read, number):
    assert read(f"word;n\na;{number}\nb;7\n").n.tolist() == [1234.5, 7]


def test_a_list_of_words(read):
    assert list(read("nan\ntrue\nice cream\nNA\n").index) == ["nan", "true", "ice cream", "NA"]


def test_excel(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.to_excel(book, sheet_name="ratings", startrow=2, startcol=1)
        book.sheets["ratings"]["A1"] = "A title"
    assert_frame_equal(read_table(path), TABLE)
    with pd.ExcelWriter(path, mode="a") as book:
        TABLE[:1].to_excel(book, sheet_name="pilot")
    with pytest.raises(ValueError, match="'ratings', 'pilot'"):
        read_table(path)
    assert_frame_equal(read_table(path, sheet="pilot"), TABLE[:1])


def test_real_norms(data_dir, expected):
    folder = data_dir / "concepts180"
    norms = read_table(folder / "Concreteness_ratings_Brysbaert_et_al_BRM.txt")
    assert norms.shape == (39_954, 8)
    assert "null" in norms.index
    words = read_table(folder / "stimuli_180concepts.txt").index
    for name, half in split_by_rating(norms["Conc.M"], words, threshold=3.5).items():
        assert len(half) == expected["concepts180"][name]["n_words"]


def test_split_is_at_the_median_of_the_given_words():
    ratings = pd.Series({"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": 6})
    with pytest.warns(UserWarning, match="'z'"):
        halves = split_by_rating(ratings, ["D", "a", "c", "b", "a", "z"])
    assert halves == {"abstract": ["a", "b"], "concrete": ["D", "c"]}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("dog,animal,4\ncat,animal,5\n", [["animal", 4], ["animal", 5]]),
        ("1,dog,4\n2,cat,5\n", [[1, 4], [2, 5]]),
        ('"word" "rating"\n"1" "dog" 4\n"2" "cat" 5\n', [[4], [5]]),
        ('"word" "italian"\n"1" "dog" "cane"\n"2" "cat" "gatto"\n', [["cane"], ["gatto"]]),
        ("#\tword\trating\n1\tdog\t4\n2\tcat\t5\n", [[1, 4], [2, 5]]),
        ("dog,NA\ncat,5.5\n", [[np.nan], [5.5]]),
        ("dog,1.5,,,\ncat,5.5,1,2,3\n", [[1.5, np.nan, np.nan, np.nan], [5.5, 1, 2, 3]]),
    ],
)
def test_the_first_word_is_kept(read, text, values):
    frame = read(text)
    assert list(frame.index) == ["dog", "cat"]
    np.testing.assert_equal(frame.to_numpy().tolist(), values)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (",word,size\n7,dog,4\n2,cat,5\n", None),
        (",size,word\n0,4,dog\n1,5,cat\n", None),
        (",Unnamed: 0,word,size\n0,3,dog,4\n1,8,cat,5\n", None),
        (",size\n7,4\n2,5\n", ["dog", "cat"]),
    ],
)
def test_saved_row_numbers_are_no_feature(read, text, labels):
    assert read(text, labels=labels).to_dict() == {"size": {"dog": 4, "cat": 5}}


def test_phrases_stay_whole(read, tmp_path):
    phrases = ["dog", "ice cream", "hot dog", "police station"]
    assert list(read("\n".join(phrases)).index) == phrases
    (tmp_path / "words.txt").write_text("ice cream\nhot dog\n")
    assert list(read("0.5,2\n0.1,3\n", labels=tmp_path / "words.txt").index) == phrases[1:3]


def test_words_that_look_like_a_comment_or_the_header(read):
    assert list(read("word\tn\ndog\t1\n#\t2\n").index) == ["dog", "#"]
    assert list(read("word\ndog\nword\n").index) == ["dog", "word"]


def test_a_repeated_point_marks_thousands(read):
    text = "word;n\na;1.234\nb;12.345.678\n"
    with pytest.raises(ValueError, match="decimal="):
        read(text)
    assert read(text, decimal=",").n.tolist() == [1234, 12_345_678]


def test_headers_of_numbers(read):
    assert read("label,0,1,0\ncat,1,1,0\n").loc["label"].tolist() == [0, 1, 0]
    assert list(read("item,kind,0,1\ndog,pet,0.5,2\n").index) == ["dog"]
    doubtful = "dog,1,2,3\ncat,5,1,2\n"
    with pytest.raises(ValueError, match=r"line 1 .* header=False"):
        read(doubtful)
    assert list(read(doubtful, header=True).columns) == ["1", "2", "3"]
    assert read(doubtful, header=False).loc["dog"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "header",
    [
        "Words,Length,CNC,,IMAG,\n,,M,SD,M,SD\n",
        ",,CNC,,IMAG,\nWords,Length,M,SD,M,SD\n",
        "Norms,,,,,\nWords,Length,CNC,CNC,IMAG,IMAG\n,,M,SD,M,SD\n",
        ",Length,CNC,CNC,IMAG,IMAG\n,,M,SD,M,SD\nWords,,,,,\n",
    ],
)
def test_a_header_of_two_rows(read, header):
    frame = read(header + "dog,3,6.8,0.5,6.7,0.6\nlaw,3,3.1,1.9,3.4,1.8\nsaw,3,5.9,1.2,5.8,1.1\n")
    assert list(frame.columns) == ["Length", "CNC M", "CNC SD", "IMAG M", "IMAG SD"]
    assert frame.index.name == "Words"
    assert frame["IMAG M"].to_dict() == {"dog": 6.7, "law": 3.4, "saw": 5.8}


def test_the_first_row_of_a_table_of_text_is_never_guessed(read):
    rows = "cane,dog\ngatto,cat\n"
    for text in rows, "Translations\n" + rows, "parola,inglese\n" + rows:
        with pytest.raises(ValueError, match=r"line \d .* header=True or header=False"):
            read(text)
    for frame in (
        read(rows, header=False),
        read("parola,inglese\n" + rows, header=True),
        read("parola,inglese\n" + rows, label="parola"),
        read("word,inglese\n" + rows),
        read("italian,english\n" + rows),
    ):
        assert frame.iloc[:, 0].to_dict() == {"cane": "dog", "gatto": "cat"}


def test_a_first_word_without_values_is_not_taken_for_a_title(read):
    rows = "cat,1.5,2\nlaw,2.5,4\n"
    with pytest.raises(ValueError, match=r"Line 1 .* title"):
        read("dog,,\n" + rows)
    assert list(read("dog,n/a,\n" + rows).index) == ["dog", "cat", "law"]
    assert list(read("Ratings,,\n\n" + rows).index) == ["cat", "law"]


@pytest.mark.parametrize(
    "totals", ["Total,6.9", "total,6.9", "TOTAL:,70", "mean,3.45", "mean,3.45\nsd,1.91"]
)
def test_totals_are_no_words(read, totals):
    text = f"word,rating\ndog,4.8\nlaw,2.1\n{totals}\n"
    with pytest.raises(ValueError, match=r"line 4 .* words="):
        read(text)
    assert read(text, words=["dog", "law"]).rating.tolist() == [4.8, 2.1]


def test_total_may_be_a_word(read):
    rows = "word,rating\ndog,4.8\nlaw,2.1\n"
    assert read(rows + "total,2.4\n").rating["total"] == 2.4
    assert read(rows + "total,6.9\n", words=["total"]).rating["total"] == 6.9
    with pytest.raises(ValueError, match="line 4"):
        read(rows + "Total,6.9\n", words=["total"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("bat,4.9,2\nbat ,4.6,3", "'bat' more than once, on lines 3, 4"),
        ("bat,unknown,2", "line 3 .* 'unknown'"),
        ("bat,4,9,2", "Line 3 .* 4 cells"),
        ("bat", "Line 3 .* 1 cells"),
        ('bat,4.9,"1,200"', "line 3 .* thousands"),
    ],
)
def test_only_the_wanted_rows_need_be_sound(read, row, message):
    text = f"word,rating,n\ndog,4.8,30\n{row}\nlaw,2.1,29\n,6.9,59\n"
    frame = read(text, words=["Law", "dog", "dog"])
    expected = pd.DataFrame({"rating": [2.1, 4.8], "n": [29, 30]}, ["Law", "dog"])
    assert_frame_equal(frame, expected.rename_axis("word"))
    with pytest.raises(ValueError, match=message):
        read(text, words=["bat"])


def test_words_that_the_table_lacks(read):
    with pytest.warns(UserWarning, match="'lupo': not in"):
        assert_frame_equal(read(CLEAN, words=["lupo", "cane"]), TABLE[:1])
    with pytest.raises(ValueError, match="none of 'lupo'"):
        read(CLEAN, words=["lupo"])


def test_other_rows_settle_the_decimal_mark(read):
    assert read(EUROPEAN, words=["null"]).rating["null"] == 1.125


@pytest.mark.parametrize("dtype", ["U", "S"])
def test_words_and_labels_from_numpy_files(read, tmp_path, dtype):
    np.save(labels := tmp_path / "labels.npy", np.array([["dog"], ["cat"]], dtype))
    np.save(words := tmp_path / "words.npy", np.array(["cat"], dtype))
    frame = read("0.5,2\n0.1,3\n", labels=labels, words=words)
    assert frame.to_dict("index") == {"cat": {0: 0.1, 1: 3}}


def test_a_study_takes_its_words_from_real_norms(data_dir):
    path = data_dir / "concepts180" / "Concreteness_ratings_Brysbaert_et_al_BRM.txt"
    words = ["null", "total", "mean", "dog"]
    published = pd.read_csv(path, sep="\t", index_col=0, keep_default_na=False)
    assert_frame_equal(read_table(path, words=words), published.loc[words])


@pytest.mark.parametrize("first", ["dog,0,1", "dog,1,2", "name,0.1,0.5", "item,7,3"])
def test_two_numbers_do_not_make_a_header(read, first):
    word, *values = first.split(",")
    frame = read(first + "\ncat,0.5,0.25\nlaw,0.2,0.1\n")
    assert list(frame.index) == [word, "cat", "law"]
    assert frame.loc[word].tolist() == list(map(float, values))


RATED = "\ncat,0.4,3.8,0.1\nlaw,0.2,0.1,0.5\n"


@pytest.mark.parametrize(
    "first", ["item,100,200,300", "name,100,200,400", "word,0.1,0.2,0.3", "item,1,2,3"]
)
def test_times_name_the_columns(read, first):
    frame = read(first + RATED)
    assert (list(frame.index), list(frame)) == (["cat", "law"], first.split(",")[1:])


@pytest.mark.parametrize("first", ["label,0.1,0.4,0.9", "dog,1,2,3", "parola,100,200,300"])
def test_rising_numbers_may_be_either(read, first):
    with pytest.raises(ValueError, match=r"line 1 .* header=False"):
        read(first + RATED)
    assert len(read(first + RATED, header=False)) == 3
    assert len(read(first + RATED, header=True)) == 2


def test_one_group_above_the_names(read):
    frame = read("word,Valence,\n,M,SD\ndog,4.8,1.1\nlaw,2.1,1.5\n")
    assert (frame.index.name, list(frame)) == ("word", ["Valence M", "Valence SD"])


BODY = "Dog,4.8,1.1\nLaw,2.1,1.5\nSaw,3.3,0.7\n"


@pytest.mark.parametrize(
    "summary",
    [
        "Total (n=3),10.2,3.3",
        "Column total,10.2,3.3",
        "All,10.2,3.3",
        "Mean rating,3.4,1.1",
        "Yhteensä,10.2,3.3",
        "M,3.4,1.1\nSD,1.35,0.4",
        "Mean,3.4,1.1\nSD,1.4,.4\nMin,2.1,.7\nMax,4.8,1.5\nN,3,3",
    ],
)
@pytest.mark.parametrize("line", [2, 5])
def test_statistics_are_no_words(read, summary, line):
    text = "word,a,b\n" + (f"{summary}\n{BODY}" if line == 2 else f"{BODY}{summary}\n")
    lines = ", ".join(str(line + k) for k in range(summary.count("\n") + 1))
    with pytest.raises(ValueError, match=rf"line {line} .* \({lines}\).* words="):
        read(text)
    assert read(text, words=["Dog", "Law", "Saw"]).a.tolist() == [4.8, 2.1, 3.3]


@pytest.mark.parametrize("word", ["All", "Mean", "Total", "Max", "N"])
def test_the_name_of_a_statistic_may_be_a_word(read, word):
    assert read(f"word,a,b\n{BODY}{word},2.4,1.2\n").a[word] == 2.4
    assert read(f"word,a,b\n{word},2.4,1.2\n{BODY}").a[word] == 2.4


def test_a_lone_quotation_mark_between_tabs_is_a_word(read):
    frame = read('word\tn\ndog\t4\n"\t3\nlaw\t2\n"cat"\t1\n')
    assert frame.n.to_dict() == {"dog": 4, '"': 3, "law": 2, "cat": 1}


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("row", ['"bat,3', 'bat,"3'])
def test_an_unmatched_quotation_mark_spoils_only_its_row(read, separator, row):
    text = f"word,n\ndog,4\n{row}\nlaw,2\n{row}\ncat,1\n".replace(",", separator)
    with pytest.raises(ValueError, match=r"Line 3 .* quotation mark.* words="):
        read(text)
    assert read(text, words=["dog", "law", "cat"]).n.tolist() == [4, 2, 1]
