import json
import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cswcommon.errors import UserError
from tests.unit.cswcommon.readers.support import PAIRS, format_pairs, read_pairs, write_file


@pytest.mark.parametrize(
    "header",
    [
        "French (Canada)\tEnglish (UK)",
        "Français\tAnglais",
        "Französisch\tEnglisch",
        "Source (French)\tTarget (English)",
        "fra_Latn\teng_Latn",
        "Canadian French\tEnglish text",
        "French [fr-CA]\tEnglish (en)",
        "Target text\tSource text",
    ],
)
def test_header_names_languages_in_any_spelling(tmp_path, header):
    assert read_pairs(write_file(tmp_path, "a.tsv", header + format_pairs("\n{fr}\t{en}"))) == PAIRS


@pytest.mark.parametrize(
    ("header", "language"),
    [("Greek", "el"), ("sw", "Swahili"), ("arb_Arab", "ar"), ("es-419", "es"), ("zh-Hans-CN", "zh"), ("हिन्दी", "hi")],
)
def test_header_matches_other_tag_of_language(tmp_path, header, language):
    path = write_file(tmp_path, "a.tsv", f"{header}\ten" + format_pairs("\n{fr}\t{en}"))
    assert read_pairs(path, langs=["en", language]) == PAIRS


def test_script_in_header_selects_column(tmp_path):
    path = write_file(tmp_path, "a.tsv", "en\tChinese (Simplified)\tChinese (Traditional)\nbook\t书\t書\n")
    assert read_pairs(path, langs=["en", "zh-TW"]) == [("book", "書")]
    with pytest.raises(UserError, match="several columns"):
        read_pairs(path, langs=["en", "zh"])


def test_key_column_is_skipped_and_selected_columns_are_logged(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("cswcommon"), "propagate", True)
    caplog.set_level(logging.INFO, "cswcommon")
    path = write_file(tmp_path, "a.csv", "Key;Source text;Target text" + format_pairs("\nmenu.{number};{en};{fr}"))
    assert read_pairs(path) == PAIRS
    assert "en from column 2 (Source text), fr from column 3 (Target text)" in caplog.text


@pytest.mark.parametrize("header", ["Texte français\tTexte anglais", "FR (final)\tDraft", "Phrase FR\tPhrase EN"])
def test_unrecognized_header_that_mentions_languages_is_rejected(tmp_path, header):
    with pytest.raises(UserError, match="cannot tell which of the columns"):
        read_pairs(write_file(tmp_path, "a.tsv", header + format_pairs("\n{fr}\t{en}")))


def test_first_pair_that_mentions_a_language_is_data(tmp_path):
    path = write_file(tmp_path, "a.tsv", "Speak English\tParle en anglais" + format_pairs("\n{en}\t{fr}"))
    assert read_pairs(path) == [("Speak English", "Parle en anglais"), *PAIRS]


@pytest.mark.parametrize("header", ["id\tEnglish\tIndonesia", "id\teng_Latn\tind_Latn"])
def test_id_column_is_not_read_as_indonesian(tmp_path, header):
    rows = format_pairs("\n{number}\t{en}\t{fr}")
    assert read_pairs(write_file(tmp_path, "a.tsv", header + rows), langs=["en", "id"]) == PAIRS
    with pytest.raises(UserError, match=r"column 1 holds numbers.*3 Meaning: 'Salut, toi'"):
        read_pairs(write_file(tmp_path, "b.tsv", "id\tEnglish\tMeaning" + rows), langs=["en", "id"])


@pytest.mark.parametrize(
    ("prefix", "columns"),
    [
        ("550e8400-e29b-41d4-a716-44665544000{number}", "2,3"),
        ("https://a.example/{word}\thttps://b.example/{word}", "3,4"),
        ("menu.{word}", "2,3"),
        ("{word}", "2,3"),
        ("Daily news", "2,3"),
    ],
)
def test_headerless_metadata_columns_are_rejected_and_shown(tmp_path, prefix, columns):
    template = prefix + "\tWe {word} the door.\tNous {word} la porte.\n"
    lines = [template.format(number=number, word=word) for number, word in enumerate(["open", "close", "paint"])]
    path = write_file(tmp_path, "a.tsv", "".join(lines))
    with pytest.raises(UserError, match=f"not sentences.*'We open the door.'.*--columns {columns}"):
        read_pairs(path)
    assert read_pairs(path, columns.split(","))[0] == ("We open the door.", "Nous open la porte.")


@pytest.mark.parametrize("columns", [None, ["1", "2"]])
@pytest.mark.parametrize("delimiter", ["\t", " ||| "])
def test_delimiter_inside_headerless_sentence_is_rejected_by_line(tmp_path, delimiter, columns):
    content = "Hello you\tSalut toi\nWait\tfor me\tAttends-moi\nBye now\tAu revoir\n".replace("\t", delimiter)
    with pytest.raises(UserError, match="line 2: 3 fields where 2"):
        read_pairs(write_file(tmp_path, "a.txt", content), columns)


def test_triple_bar_lines_are_read(tmp_path):
    assert read_pairs(write_file(tmp_path, "a.en-fr", format_pairs("{en} ||| {fr}\n"))) == PAIRS


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "parquet"])
def test_language_fields_decide_direction_of_each_row(tmp_path, suffix):
    header = ["source", "target", "source_lang", "target_lang", "kind"]
    rows = [
        [*PAIRS[0], "en", "fr", "parallel"],
        ["Hello, toi", "Salut, toi", "en", "fr", "switched"],
        ["Hello, you", "Hallo, du", "en", "de", "parallel"],
        [*PAIRS[1][::-1], "fra", "eng", "parallel"],
    ]
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    path = tmp_path / f"a.{suffix}"
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(objects), path)
    else:
        path.write_text("\n".join(map("\t".join, [header, *rows]) if suffix == "tsv" else map(json.dumps, objects)))
    assert read_pairs(path) == PAIRS
    with pytest.raises(UserError, match="no parallel row in en and es"):
        read_pairs(path, langs=["en", "es"])


def test_table_with_mixed_column_is_read_for_any_number_of_languages(tmp_path):
    path = write_file(tmp_path, "a.tsv", "German\tmixed\tfr\ten\nder Hund\tle dog\tle chien\tthe dog\n")
    assert read_pairs(path, langs=["mixed", "en", "fr", "de"]) == [("le dog", "the dog", "le chien", "der Hund")]
    assert read_pairs(path, ["mixed"], langs=["mixed"]) == [("le dog",)]


def test_row_of_language_fields_is_not_taken_as_header(tmp_path):
    rows = [f"Sentence {index}\t" + ("en\tfr" if index % 2 else "fr\ten") for index in range(20)]
    with pytest.raises(UserError, match="a few repeated labels"):
        read_pairs(write_file(tmp_path, "a.tsv", "\n".join(["text\tsource_lang\ttarget_lang", *rows])))
