"""The forms of `generate --mixed` and `--dictionary`."""

import pytest

import cswgen
from tests.integration.cswgen.support import invoke_cli
from tests.support import read_rows

MIXED = "The man sees a voiture."
ENGLISH = "The man sees a car."
FRENCH = "Un homme voit une voiture."


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    contents = {
        **dict.fromkeys(["a.txt", "chat.mixed"], MIXED),
        **dict.fromkeys(["b.txt", "chat.en"], ENGLISH),
        **dict.fromkeys(["c.txt", "chat.fra"], FRENCH),
        "first.csv": f"Sentence,English_Translation\n{MIXED},{ENGLISH}",
        "second.tsv": f"fr_query\tcs_query\n{FRENCH}\t{MIXED}",
        "third.tsv": f"mixed\tFrench\n{MIXED}\t{FRENCH}",
        "muse/en-fr.0-5000.txt": "man homme",
        "muse/en-en.txt": "man man",
        "muse/README.md": "Not a dictionary",
    }
    (tmp_path / "muse").mkdir()
    for name, content in contents.items():
        (tmp_path / name).write_text(content + "\n")


def generate_shards(aligned, **options):
    return cswgen.generate(aligned, out="out", variants=1, workers=1, **options)


@pytest.mark.parametrize(
    ("mixed", "mixed_columns"),
    [
        ("a.txt,c.txt,b.txt", None),
        (["a.txt,b.txt", "chat.fra,chat.mixed"], None),
        ("chat", None),
        ("c.txt,b.txt,a.txt", "mixed=3,English=2,fr=1"),
        (["first.csv", "second.tsv"], ["mixed=Sentence,en=English_Translation", "mixed=cs_query,fr=fr_query"]),
        (["first.csv", "third.tsv"], ["mixed=Sentence,en=English_Translation", "auto"]),
    ],
)
def test_mixed_takes_side_files_and_columns_for_each_file(aligned, tmp_path, mixed, mixed_columns):
    generate_shards(aligned, kinds="human", mixed=mixed, mixed_columns=mixed_columns)
    rows = [(row["source"], row["target_lang"], row["target"]) for row in read_rows(tmp_path / "out")]
    assert rows == [(MIXED, "en", ENGLISH), (MIXED, "fr", FRENCH)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mixed": "b.txt,a.txt"}, "a.txt is more mixed"),
        ({"mixed": "a.txt,missing.txt"}, "missing.txt is not a file"),
        ({"mixed": "first.csv"}, "1: 'Sentence', 2: 'English_Translation'.*--mixed-columns"),
        ({"mixed": "first.csv", "mixed_columns": ["auto", "auto"]}, "2 --mixed-columns for 1 --mixed"),
        ({"dictionary": "."}, "no file with a name like en-fr.txt"),
    ],
)
def test_unclear_input_is_rejected(aligned, options, message):
    with pytest.raises(cswgen.UserError, match=message):
        generate_shards(aligned, **options)


@pytest.mark.parametrize("dictionary", ["muse", ["en-en=muse/en-en.txt", "en-fr.0-5000=muse/en-fr.0-5000.txt"]])
def test_muse_directory_is_read(aligned, dictionary):
    manifest = generate_shards(aligned, kinds="substituted", dictionary=dictionary)
    assert [statistics["entries"] for statistics in manifest["dictionaries"]] == [0, 1]


def test_dictionary_language_may_be_another_spelling_of_corpus_language(aligned):
    manifest = generate_shards(aligned, kinds="substituted", dictionary="eng_Latn:fra_Latn=muse/en-fr.0-5000.txt")
    assert manifest["inputs"]["dictionaries"][0]["langs"] == ["en", "fr"]


def test_check_dictionaries_needs_no_aligned_corpus(tmp_path):
    arguments = ["generate", "aligned", "--out", "out", "--check-dictionaries", "--dictionary", "en-de=not-yet-written"]
    assert invoke_cli(*arguments, "--dictionary", "muse").exit_code == 0
    assert "no usable entry" in invoke_cli(*arguments, "--dictionary", "en-fr=a.txt").stderr
    assert not (tmp_path / "out").exists()
