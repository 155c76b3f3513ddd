"""Language codes: `FR`, `fra`, `French` and `fr` are one language.

`normalize_code` gives the spelling that is stored. It must never change, as models have a token for each stored code.
Different spellings of one language, like `ar` and `arb-Arab`, are related by `find_matching_codes`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from cswcommon import language_registry
from cswcommon.errors import UserError

_CODE_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
# Tried in order. The last is a hyphen before a lowercase language code, as opposed to a region or script.
_DIRECTION_SEPARATOR_REGEXES = (":", "-", r"-(?=[a-z]{2,3}(?:[-_]|$))")
_SCRIPT_SUBTAG_LENGTH = 4  # Like Latn, which is title case. Regions are uppercase.


class Direction(NamedTuple):
    """A translation direction, as normalized language codes."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"


def is_code(text: str) -> bool:
    """Return whether `text` has the syntax of a language code. The language need not exist."""
    return _CODE_PATTERN.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def normalize_code(code: str) -> str:
    """Return the shortest ISO 639 code for `code`, which may be a name. Subtags are recased. Unknown codes stay."""
    if not is_code(code.strip()):
        named_code = language_registry.find_code_by_name(code)
        if named_code is None:
            raise UserError(f"{code!r} is not a language code. Use one like fr, wol or pt-BR.")
        return named_code
    language, *subtags = re.split("[-_]", code.strip().lower())
    subtags = [subtag.title() if len(subtag) == _SCRIPT_SUBTAG_LENGTH else subtag.upper() for subtag in subtags]
    return "-".join([language_registry.get_shortest_code(language), *subtags])


def get_base_language(code: str) -> str:
    """Return the language of `code` without its region or script: `ar` for `arb_Arab`, and `el` for `Greek`."""
    language = normalize_code(code).partition("-")[0]
    return language if len(language) <= 2 else language_registry.parse_tag(language).language


def get_english_name(code: str) -> str:
    """Return the English name of the language `code`, or its base code if it is unknown."""
    language = get_base_language(code)
    return language_registry.get_english_name(language) or language


def find_matching_codes(language: str, labels: Iterable[str]) -> list[str]:
    """Return the `labels` that are the closest codes for `language`. More than one means that it is ambiguous.

    In order of preference, they are: the same code, another spelling of it, a code that adds or omits all subtags, and
    a code whose script and region do not conflict.
    """
    expected_code = normalize_code(language)
    codes = [label for label in labels if is_code(label.strip())]
    exact_matches = [code for code in codes if normalize_code(code) == expected_code]
    if exact_matches or not codes:
        return exact_matches
    expected = language_registry.parse_tag(expected_code)
    tags = [(code, language_registry.parse_tag(normalize_code(code))) for code in codes]
    tags = [(code, tag) for code, tag in tags if tag.language == expected.language]
    return (
        [code for code, tag in tags if tag == expected]
        or [code for code, tag in tags if not tag.has_subtags or not expected.has_subtags]
        or [code for code, tag in tags if not tag.conflicts_with(expected)]
    )


def find_equivalent_code(language: str, codes: Iterable[str]) -> str:
    """Return the one of the normalized `codes` that is `language` in another spelling, or else `language` itself."""
    matches = find_matching_codes(language, codes)
    if len(matches) != 1 or matches[0] == language:
        return language
    is_equivalent = (
        language_registry.parse_tag(language).maximize() == language_registry.parse_tag(matches[0]).maximize()
    )
    return matches[0] if is_equivalent else language


def parse_codes(codes: str | Iterable[str]) -> list[str]:
    """Return the normalized languages in `codes`, a string like `en,fr` or a list. They must be distinct."""
    if isinstance(codes, str):
        codes = codes.split(",")
    languages = [normalize_code(code) for code in codes]
    if len(set(languages)) < len(languages):
        raise UserError(f"The languages must differ, but they are {', '.join(languages)}.")
    return languages


def parse_direction(direction: str) -> Direction:
    """Parse a `direction` like `en-fr` or, where a code has a region, `en-pt-BR` or `en:pt-BR`."""
    for separator in _DIRECTION_SEPARATOR_REGEXES:
        codes = re.split(separator, direction.strip())
        if len(codes) == 2:
            return Direction(normalize_code(codes[0]), normalize_code(codes[1]))
    raise UserError(f"{direction!r} is not a pair of languages. Write it like en-fr or en:pt-BR.")
