import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cswcommon.errors import UserError
from tests.unit.cswcommon.readers.support import PAIRS, read_pairs


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", 'Hello, you\tSalut, toi\nHe said "no"\tIl a dit non\n'),
        ("a.txt", 'Hello, you\tSalut, toi\tCC-BY\nHe said "no"\tIl a dit non\tCC-BY'),
        ("a.tsv", 'id\tFR\tEN\n1\tSalut, toi\tHello, you\n\n\t\t\n2\tIl a dit non\tHe said "no"\n'),
        ("a.tsv", 'fra\teng\nSalut, toi\tHello, you\nIl a dit non\t"He said ""no"""\n'),
        ("a.csv", '\ufeffEnglish,French\r\n"Hello,\nyou","Salut, toi"\r\n"He said ""no""",Il a dit non\r\n'),
        ("a.csv", 'My corpus\n\nen;fr\nHello, you;Salut, toi\n"He said ""no""";Il a dit non\n'),
        ("a.CSV", '"Hello, you","Salut, toi"\n"He said ""no""",Il a dit non\n'),
        ("a.jsonl", "\n".join(json.dumps({"id": 1, "FR": fr, "en": en}) + "\n" for en, fr in PAIRS)),
        ("a.jsonl", "\n".join(json.dumps({"translation": {"fra": fr, "eng": en}}) for en, fr in PAIRS)),
        (
            "a.tmx",
            '<tmx><body><tu><tuv xml:lang="FR-ca"><seg>Salut, <hi>toi</hi></seg></tuv><tuv xml:lang="en-US">'
            "<seg>Hello, <bpt>&lt;b&gt;</bpt>you<ept>&lt;/b&gt;</ept></seg></tuv></tu>"
            '<tu><tuv lang="en"><seg>He said "no"</seg></tuv><tuv lang="fr"><seg>Il a dit non</seg></tuv></tu>'
            "</body></tmx>",
        ),
    ],
)
def test_table_formats_give_same_pairs(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_pairs(tmp_path / name) == PAIRS


@pytest.mark.parametrize("is_nested", [False, True])
def test_flat_and_nested_parquet_give_same_pairs(tmp_path, is_nested):
    rows = [{"fr": fr, "en": en} for en, fr in PAIRS]
    if is_nested:
        rows = [{"translation": row} for row in rows]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert read_pairs(tmp_path / "a.parquet") == PAIRS


def test_literal_quotes_in_tsv_do_not_join_lines(tmp_path):
    (tmp_path / "a.tsv").write_text('"Go on\tVas-y\nStop it\tArrête"\n"Yes"\t"Oui"\n')
    assert read_pairs(tmp_path / "a.tsv") == [('"Go on', "Vas-y"), ("Stop it", 'Arrête"'), ('"Yes"', '"Oui"')]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "en_query\tcs_query\nHello you\tSalut toi\n", "--columns"),
        ("a.tsv", "de\tes\nHallo du\tHola tú\n", "--columns"),
        ("a.tsv", "1\tHello\tSalut\n2\tBye\tAdieu\n", "--columns 2,3"),
        ("a.csv", "en,fr\nHello, you,Salut\n", "line 2: 3 fields"),
        ("a.csv", 'en,fr\n"Hello,Salut\n', "line 2: bad quoting"),
        ("a.txt", "Hello\nBye\n", "one column"),
        ("a.tsv", "a\tb\rc\td\re\tf\r", "CR alone"),
        ("a.jsonl", '{"en": "a", "fr": "b"}\n{"en": \n', "line 2"),
        ("a.tmx", '<tmx><body><tu><tuv lang="de"><seg>a</seg></tuv></tu></body></tmx>', "no en text, only: de"),
        ("a.parquet", "not Parquet", "not a readable Parquet"),
    ],
)
def test_ambiguous_or_malformed_table_is_rejected_with_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_pairs(tmp_path / name)


def test_short_first_pair_is_not_treated_as_header(tmp_path):
    (tmp_path / "a.tsv").write_text("yes\toui\nHello you\tSalut toi\n")
    assert read_pairs(tmp_path / "a.tsv")[0] == ("yes", "oui")


def test_columns_are_selected_by_name_or_number(tmp_path):
    (tmp_path / "a.tsv").write_text("cs_query\ten_query\nSalut\tHello\n")
    assert read_pairs(tmp_path / "a.tsv", ["en_query", "cs_query"]) == [("Hello", "Salut")]
    assert read_pairs(tmp_path / "a.tsv", ["2", "1"]) == [("en_query", "cs_query"), ("Hello", "Salut")]
