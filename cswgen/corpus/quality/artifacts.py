"""What spreadsheets, databases and wrong decoding leave in a corpus: missing values, headers, mojibake and entities."""

import importlib
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon import languages

_MISSING_VALUES = [
    *("#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#DIV/0!", "#ERROR!", "#SPILL!", "#CALC!"),
    *("#NV", "#WERT!", "#BEZUG!", "#VALEUR!", "#NOM?", "#N/D", "#¡VALOR!", "#¡REF!", "#Н/Д"),
    *("NULL", "(null)", "NaN", "<NA>", "\\N", "[object Object]"),
]
# These are also words, so they count as missing only opposite a sentence that is too long to be their translation.
_AMBIGUOUS_MISSING_VALUES = ["None", "null", "nan", "nil", "undefined", "N/A", "n/a", "NA", "Loading..."]
_MAX_SHORT_TRANSLATION_BYTES = 20
_MAX_HEADER_BYTES = 40
_SOURCE_HEADER_REGEX = "source|src|original|input"
_TARGET_HEADER_REGEX = "target|tgt|trg|translation|output|reference"
_HEADER_NOUN_REGEX = "(?:text|sentences?|query|segment)"
_HEADER_PREFIX_REGEX = f"(?:{_HEADER_NOUN_REGEX}[ _])?"
_HEADER_SUFFIX_REGEX = rf"(?:[ _]{_HEADER_NOUN_REGEX}|[-_]\w+| \(.*\))?"  # Like `_text`, `-CA` or ` (Canada)`.

_ENTITY_REGEX = "&(?:amp|lt|gt|quot|apos|nbsp|[A-Za-z](?:acute|grave|uml|circ|tilde|cedil)|#[0-9]+|#x[0-9A-Fa-f]+);"
# The first two bytes of a UTF-8 sequence, decoded as Latin-1 or Windows-1252. ftfy confirms each match.
_MOJIBAKE_REGEX = r"[\x{C2}-\x{F4}][\x{80}-\x{BF}€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"


def find_non_sentences(texts: Sequence[pa.StringArray], langs: Sequence[str]) -> np.ndarray:
    """Return a mask of the pairs of `texts` that have a missing value on a side, or are a header for `langs`."""
    byte_lengths = [pc.binary_length(side).to_numpy() for side in texts]
    rows = np.flatnonzero(np.minimum(*byte_lengths) <= _MAX_HEADER_BYTES)
    short_texts = [side.take(rows) for side in texts]
    is_match = _find_headers(short_texts, langs)
    for side, other_side in permutations((0, 1)):
        is_match |= _find_values(short_texts[side], _MISSING_VALUES)
        is_other_long = byte_lengths[other_side][rows] > _MAX_SHORT_TRANSLATION_BYTES
        is_match |= _find_values(short_texts[side], _AMBIGUOUS_MISSING_VALUES) & is_other_long
    is_non_sentence = np.zeros(len(texts[0]), bool)
    is_non_sentence[rows] = is_match
    return is_non_sentence


def find_entities(texts: pa.StringArray) -> np.ndarray:
    """Return a mask of the `texts` that have an HTML entity, like `&amp;`."""
    return _match_regex(texts, _ENTITY_REGEX)


def find_mojibake(texts: pa.StringArray) -> np.ndarray:
    """Return a mask of the `texts` that were decoded with a wrong encoding, like `prÃ¨s`, or have U+FFFD."""
    is_match = _match_regex(texts, f"{_MOJIBAKE_REGEX}|\ufffd")
    if not is_match.any():
        return is_match
    try:
        is_bad = importlib.import_module("ftfy.badness").is_bad
    except ImportError:  # As on some GPU images. The count is then a slight overestimate.
        return is_match
    is_match[is_match] = ["\ufffd" in text or is_bad(text) for text in texts.filter(is_match).to_pylist()]
    return is_match


def _find_headers(texts: Sequence[pa.StringArray], langs: Sequence[str]) -> np.ndarray:
    """Return a mask of the pairs that name both `langs`, like `English`, `French`, or both roles, like `src`, `tgt`."""
    language_regexes = list(map(_build_language_regex, langs))
    is_header = np.zeros(len(texts[0]), bool)
    for regexes in (language_regexes, *permutations((_SOURCE_HEADER_REGEX, _TARGET_HEADER_REGEX))):
        first, second = (
            _match_regex(side, f"(?i)^{_HEADER_PREFIX_REGEX}(?:{regex}){_HEADER_SUFFIX_REGEX}$")
            for side, regex in zip(texts, regexes, strict=True)
        )
        is_header |= first & second
    return is_header


def _build_language_regex(language: str) -> str:
    """Return alternatives for the code and the English name of `language`."""
    labels = [languages.get_base_language(language)]
    with suppress(ImportError):  # Some GPU images lack the library of names.
        labels.append(languages.get_english_name(language))
    return "|".join(map(re.escape, labels))


def _find_values(texts: pa.StringArray, values: Sequence[str]) -> np.ndarray:
    return pc.is_in(texts, pa.array(values)).to_numpy(zero_copy_only=False)


def _match_regex(texts: pa.StringArray, regex: str) -> np.ndarray:
    return pc.match_substring_regex(texts, regex).to_numpy(zero_copy_only=False, writable=True)
