import pytest

from cswcommon.errors import UserError
from cswcommon.languages import Direction
from cswgen.augmentation.dictionary_files import DictionaryFile, read_dictionary


def read_entries(directory, content):
    """Return the sorted entries and the statistics of an English-French dictionary with `content`."""
    path = directory / "dictionary.txt"
    path.write_text(content)
    columns, statistics = read_dictionary(DictionaryFile(Direction("en", "fr"), path), "utf-8")
    assert statistics.pop("file") == str(path)
    return sorted(zip(*(column.to_pylist() for column in columns), strict=True)), statistics


def test_read_dictionary_skips_and_counts_identical_and_malformed_lines(tmp_path):
    content = "\ufeffDog chien\r\ncat\tchat\n\nsame same\nonly\ntoo many words\nice cream\tglace\n"
    entries, statistics = read_entries(tmp_path, content)
    assert entries == [("cat", "chat"), ("dog", "chien"), ("ice cream", "glace")]
    assert statistics == {"entries": 3, "identical": 1, "malformed": 2}


@pytest.mark.parametrize(
    "content",
    [
        "young man,jeune\ndog\tchien, cabot\n",
        'young man,jeune\r\ndog,"chien, cabot"\r\n,\r\n',
        "young man;jeune;\ndog;chien, cabot;\n",
        "young man ||| jeune\ndog ||| chien; cabot\n",
        '"young man"\t"jeune"\n"dog"\t"chien,cabot"\n',
        "Word list\nid,French,English\n1,jeune,young man\n2,chien,dog\n3,cabot,dog\n",
    ],
)
def test_delimiters_lists_and_header_give_same_entries(tmp_path, content):
    assert read_entries(tmp_path, content)[0] == [("dog", "cabot"), ("dog", "chien"), ("young man", "jeune")]


def test_comma_line_among_space_delimited_lines_is_malformed(tmp_path):
    content = (
        "cat chat\nyoung man,jeune\n1,000 mille\nsun, soleil,\nsky ciel\nsalt sel\nsea mer\nyes, please\toui, merci\n"
    )
    entries, statistics = read_entries(tmp_path, content)
    assert [source for source, _ in entries] == ["1,000", "cat", "salt", "sea", "sky", "sun,", "yes, please"]
    assert statistics["malformed"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [("same same\n", "no usable entry"), ("", "no usable entry"), ("the 120\nof 80\n", "column 2 holds numbers")],
)
def test_read_dictionary_rejects_file_without_translations(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_entries(tmp_path, content)
