import pytest

from cswcommon import languages
from cswcommon.errors import UserError


@pytest.mark.parametrize(
    ("code", "expected"),
    [("FR", "fr"), ("fra", "fr"), ("French", "fr"), ("fr_ca", "fr-CA"), ("wol", "wo"), ("hinglish", "hinglish")],
)
def test_normalize_code_returns_shortest_code(code, expected):
    assert languages.normalize_code(code) == expected


def test_parse_direction_keeps_regions():
    assert languages.parse_direction("en-pt-BR") == languages.parse_direction("EN:pt-br") == ("en", "pt-BR")
    assert languages.parse_direction("pt-BR-en") == ("pt-BR", "en")
    assert languages.parse_direction("es-419-zh-Hans-CN") == ("es-419", "zh-Hans-CN")


@pytest.mark.parametrize(
    ("code", "stored_code"),
    [
        ("Swahili", "swahili"),
        ("Greek", "greek"),
        ("arb_Arab", "arb-Arab"),
        ("tgl", "tl"),
        ("ger", "de"),
        ("iw", "iw"),
        ("hbs", "sh"),
        ("prs", "prs"),
        ("Chichewa", "ny"),
    ],
)
def test_stored_spelling_equals_that_of_earlier_releases(code, stored_code):
    assert languages.normalize_code(code) == languages.normalize_code(stored_code) == stored_code


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Swahili", "sw"),
        ("Greek", "el"),
        ("Punjabi", "pan_Guru"),
        ("arb_Arab", "ar"),
        ("swh_Latn", "Swahili"),
        ("es-419", "spa"),
        ("zh-Hans-CN", "zh-CN"),
        ("cmn_Hant", "zh-TW"),
        ("iw", "he"),
        ("Deutsch", "de-AT"),
    ],
)
def test_names_and_tags_of_one_language_match(first, second):
    assert languages.find_matching_codes(first, ["en", second]) == [second]
    assert languages.find_matching_codes(second, ["en", first]) == [first]


@pytest.mark.parametrize(
    ("first", "second"),
    [("hi-Latn", "hi-Deva"), ("zh-Hans", "zh-TW"), ("pt-BR", "pt-PT"), ("ar", "arz_Arab"), ("hi", "hinglish")],
)
def test_other_script_region_or_language_does_not_match(first, second):
    assert languages.find_matching_codes(first, [second]) == languages.find_matching_codes(second, [first]) == []


def test_closest_code_is_preferred_and_ties_are_all_returned():
    assert languages.find_matching_codes("Swahili", ["sw-KE", "swh"]) == ["swh"]
    assert languages.find_matching_codes("zh", ["zh-TW", "cmn_Hans"]) == ["zh-TW", "cmn_Hans"]


def test_equivalent_code_requires_same_likely_script():
    assert languages.find_equivalent_code("ar", ["en", "arb-Arab"]) == "arb-Arab"
    assert languages.find_equivalent_code("hi", ["en", "hi-Latn"]) == "hi"


def test_base_language_resolves_names_and_macrolanguages():
    assert list(map(languages.get_base_language, ["Greek", "cmn_Hans", "Français", "tl"])) == ["el", "zh", "fr", "tl"]


def test_sentence_that_starts_with_language_name_is_not_a_code():
    with pytest.raises(UserError, match="not a language code"):
        languages.normalize_code("English is fun")
