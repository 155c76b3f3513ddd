import pytest

from cswcommon.errors import UserError
from tests.unit.cswcommon.readers.support import PAIRS, format_pairs, read_pairs, write_file

PO_CATALOG = r"""msgid ""
msgstr "Language: en_GB\n"

msgid "Salut, toi"
msgstr "Hello, "
"you"

#, fuzzy
msgid "Oui"
msgstr "No"

msgid "Merci"
msgstr ""

msgctxt "story"
msgid "Il a dit non"
msgstr "He said \"no\""
"""


def format_tmx(*units, prolog=""):
    variants = ["".join(f'<tuv xml:lang="{code}"><seg>{unit[code]}</seg></tuv>' for code in unit) for unit in units]
    return f"{prolog}<tmx><header/><body>{''.join(f'<tu>{unit}</tu>' for unit in variants)}</body></tmx>"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.xlf",
            '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="fr" target-language="en-US">'
            "<body><trans-unit><source>Merci</source></trans-unit><group>"
            + format_pairs(
                "<trans-unit><source><g>{fr}</g></source><target>{en}<x/></target>"
                "<alt-trans><target>Wrong</target></alt-trans></trans-unit>"
            )
            + "</group></body></file></xliff>",
        ),
        (
            "a.xliff",
            '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="fr"><file>'
            + format_pairs("<unit><segment><source>{fr}</source><target><pc>{en}</pc></target></segment></unit>")
            + "</file></xliff>",
        ),
        (
            "a.xml",
            '<dataset><doc><src lang="fr"><p>'
            + format_pairs('<seg id="{number}">{fr}</seg>')
            + '</p></src><hyp lang="en"><seg id="1">Wrong</seg></hyp><ref lang="en"><p>'
            + format_pairs('<seg id="{number}">{en}</seg>')
            + '</p></ref><ref lang="en"><seg id="1">Second</seg></ref></doc></dataset>',
        ),
        ("a.po", PO_CATALOG),
    ],
    ids=["XLIFF 1.2", "XLIFF 2.0", "WMT", "PO"],
)
def test_declared_languages_decide_sides(tmp_path, name, content):
    path = write_file(tmp_path, name, content)
    assert read_pairs(path) == PAIRS
    with pytest.raises(UserError, match=r"has no (de|es) text"):
        read_pairs(path, langs=["de", "es"])


@pytest.mark.parametrize("encoding", ["GB2312", "Shift_JIS", "UTF-16"])
def test_tmx_is_read_in_declared_encoding(tmp_path, encoding):
    content = format_tmx({"en": "Japan", "zh": "日本"}, prolog=f'<?xml version="1.0" encoding="{encoding}"?>')
    assert read_pairs(write_file(tmp_path, "a.tmx", content.encode(encoding)), langs=["en", "zh"]) == [
        ("Japan", "日本")
    ]


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("What<ph>&lt;br/&gt;</ph>will", "What will"),
        ("Stop.<ph/><ph/>Go<ph/>!", "Stop. Go!"),
        ("<bpt>&lt;b&gt;</bpt>W<ept>&lt;/b&gt;</ept>ord", "Word"),
        ("日<ph/>本", "日本"),
    ],
)
def test_standalone_markup_between_words_becomes_space(tmp_path, segment, expected):
    assert read_pairs(write_file(tmp_path, "a.tmx", format_tmx({"en": segment, "fr": "x"}))) == [(expected, "x")]


def test_tmx_with_two_scripts_of_language_is_ambiguous(tmp_path):
    path = write_file(tmp_path, "a.tmx", format_tmx({"en-US": "book", "zh-CN": "书"}, {"en-GB": "car", "zh-TW": "車"}))
    with pytest.raises(UserError, match="zh is ambiguous between zh-CN and zh-TW"):
        read_pairs(path, langs=["en", "zh"])
    assert read_pairs(path, langs=["en", "zh-Hant"]) == [("book", ""), ("car", "車")]
    assert read_pairs(path, ["en-US", "zh-CN"], langs=["en", "zh"]) == [("book", "书")]


@pytest.mark.parametrize("definition", ['"text"', 'SYSTEM "{path}"'])
def test_xml_entities_are_not_expanded(tmp_path, definition):
    definition = definition.format(path=write_file(tmp_path, "entity.txt", "text"))
    content = format_tmx({"en": "A &word;", "fr": "x"}, prolog=f"<!DOCTYPE tmx [<!ENTITY word {definition}>]>")
    with pytest.raises(UserError, match="&word; is not expanded"):
        read_pairs(write_file(tmp_path, "a.tmx", content))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tmx", "", "not well-formed"),
        ("a.tmx", format_tmx({"en": "a", "fr": "b"})[:-8], "not well-formed"),
        ("a.xml", "<mteval><srcset/></mteval>", "two such files"),
        ("a.po", "Hello\tSalut\n", "not a valid PO"),
    ],
)
def test_malformed_file_is_rejected_with_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_pairs(write_file(tmp_path, name, content))
