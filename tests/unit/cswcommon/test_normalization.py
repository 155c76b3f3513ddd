import pytest

from cswcommon.normalization import normalize_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" a \t b\r", "a b"),
        ("a\u2028b\x85c\fd\re", "a b c d e"),
        ("e\u0301te\u0301", "été"),
        ("10\xa0000 « oui\u202f»", "10\xa0000 « oui\u202f»"),
    ],
)
def test_normalize_text_applies_nfc_and_collapses_ordinary_whitespace(text, expected):
    assert normalize_text(text) == expected
