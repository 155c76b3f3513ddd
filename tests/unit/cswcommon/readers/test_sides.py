import json
import zipfile

import pytest

from cswcommon.errors import UserError
from tests.unit.cswcommon.readers.support import PAIRS, format_pairs, read_pairs, write_file

SGML_TEMPLATE = '<srcset setid="x">\n<doc sysid="ref" docid="{}">\n<p>\n{}</p>\n</doc>\n</srcset>\n'


def write_sides(directory, suffix, first, second):
    return f"{write_file(directory, f'a{suffix}', first)},{write_file(directory, f'b{suffix}', second)}"


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        (
            suffix,
            SGML_TEMPLATE.format("news", format_pairs('<seg id="{number}">{en}</seg>\n')),
            SGML_TEMPLATE.format("news", format_pairs('<seg id="{number}">\n {fr} </seg>')),
        )
        for suffix in (".sgm", ".xml", ".txt")
    ]
    + [
        (".jsonl", "\n".join(json.dumps({"text": en}) for en, _ in PAIRS), format_pairs('"{fr}"\n')),
        (".csv", 'English\r\n"Hello, you"\r\n"He said ""no"""\r\n', format_pairs('"{fr}"\n')),
    ],
)
def test_markup_of_side_files_is_not_text(tmp_path, suffix, first, second):
    assert read_pairs(write_sides(tmp_path, suffix, first, second)) == PAIRS


def test_segments_keep_bare_ampersands_and_decode_entities_once(tmp_path):
    content = SGML_TEMPLATE.format("news", '<seg id="1">R&D &copy 1 < 2 &amp;lt; &#233;</seg>\n<seg id="2"/>\n')
    assert read_pairs(write_sides(tmp_path, ".sgm", content, content)) == [("R&D &copy 1 < 2 &lt; é",) * 2]


@pytest.mark.parametrize(
    ("suffix", "first", "second", "message"),
    [
        (".tsv", format_pairs("{en}\t{fr}\n"), format_pairs("{en}\t{fr}\n"), "a.tsv has several columns"),
        (".csv", "Hello,Salut\n", "Bye,Adieu\n", "a.csv has 2 fields"),
        (".jsonl", '{"en": "a", "fr": "b"}', '{"en": "c", "fr": "d"}', "has the fields en, fr"),
        (".tmx", "<tmx/>", "<tmx/>", "is a .tmx file"),
        (".xml", "<s>Hello</s>", "<s>Salut</s>", "no <seg>"),
        (
            ".sgm",
            SGML_TEMPLATE.format("news", '<seg id="1">a</seg>'),
            SGML_TEMPLATE.format("sport", '<seg id="1">b</seg>'),
            "document news where .* document sport",
        ),
    ],
)
def test_files_that_are_not_two_sides_are_rejected(tmp_path, suffix, first, second, message):
    with pytest.raises(UserError, match=message):
        read_pairs(write_sides(tmp_path, suffix, first, second))


def test_file_names_in_reverse_order_are_rejected(tmp_path):
    paths = [write_file(tmp_path, f"train.{language}.txt", "text\n") for language in ("fr", "en")]
    with pytest.raises(UserError, match="not in the order of --langs"):
        read_pairs(",".join(map(str, paths)))


def test_opus_archive_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "en-fr.txt.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("Books.en-fr.fr", format_pairs("{fr}\n"))
        archive.writestr("Books.en-fr.en", format_pairs("{en}\n"))
        for name in ("README", "Books.en-fr.ids", "Books.en-fr.xml", "__MACOSX/._Books.en-fr.en"):
            archive.writestr(name, "other")
    assert read_pairs(tmp_path / "en-fr.txt.zip") == PAIRS
    with pytest.raises(UserError, match=r"ends in \.de.*Books\.en-fr\.fr"):
        read_pairs(tmp_path / "en-fr.txt.zip", langs=["en", "de"])
    with pytest.raises(UserError, match="not a readable ZIP"):
        read_pairs(write_file(tmp_path, "a.zip", "text"))
