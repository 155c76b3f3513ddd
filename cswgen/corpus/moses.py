"""Splitting a space-separated chunk of text into words by Moses's rules, without changing a character.

sacremoses is given only a chunk's shape, in which each character is replaced by one of its class: `L’été,` becomes
`a'aaa,`. Its rules depend on little else, and there are few shapes, so the results can be cached. The input that it
mishandles (combining marks, joiners, its own placeholders) never reaches it.
"""

__lazy_modules__ = ["sacremoses"]

import unicodedata
from functools import cache, lru_cache
from itertools import pairwise

import regex
import sacremoses

from cswcommon.normalization import UNSPACED_SCRIPTS
from cswcommon.protected_spans import EMOJI_REGEX, PROTECTED_SPAN_PREFILTER_REGEX, PROTECTED_SPAN_REGEX

# Shapes of the first character of the next chunk, which decides whether a period ends a sentence.
NEXT_LOWERCASE = "a"
NEXT_DIGIT = "0"
NEXT_OTHER = "A"

PROTECTED_TOKEN_REGEX = rf"{PROTECTED_SPAN_REGEX}|[0-9]{{1,2}}(?::[0-9]{{2}})+"  # Also times, like 3:30.
_THAI_SYLLABLE_REGEX = r"[เ-ไ]?(?=\p{Thai})\X[ะาำๅ]*(?:[ก-ฮ](?![\p{M}ะาำๅ]))?"
# Text that is always exactly one word.
_ATOMIC_TOKEN_PATTERN = regex.compile(
    rf"({PROTECTED_TOKEN_REGEX}|{_THAI_SYLLABLE_REGEX}|[\p{{Katakana}}ー]+\p{{M}}*|(?=[{UNSPACED_SCRIPTS}])\X"
    rf"|{EMOJI_REGEX}|(?=[\p{{P}}\p{{S}}]\p{{M}})\X)"
)
# A cheap test that every chunk with an atomic token passes.
_ATOMIC_TOKEN_PREFILTER = regex.compile(rf"[^\x00-\u02ff’]|[:©®]|{PROTECTED_SPAN_PREFILTER_REGEX}")
_WORD_BEFORE_PERIOD_PATTERN = regex.compile(r"[^\W\d]+(?=\.)")
_THOUSANDS_SEPARATOR_PATTERN = regex.compile(r"(?<=0) (?=000)")  # In a shape.
_SHAPE_CACHE_SIZE = 1 << 16
_CHUNK_CACHE_SIZE = 1 << 18


class _ShapeTable(dict[int, str]):
    """A `str.translate` table from code points to their shapes, filled on demand."""

    def __missing__(self, code_point: int) -> str:
        self[code_point] = _get_character_shape(chr(code_point))
        return self[code_point]


def _get_character_shape(character: str) -> str:
    """Return the character that represents the class of `character` in a shape."""
    if character in "s.,'`-":  # Moses has rules for each of these. The s is for "1990's".
        return character
    if character == "’":
        return "'"
    category = unicodedata.category(character)
    if category[0] in "LM" or character in "\u200c\u200d\xad":  # Letters, marks, joiners and the soft hyphen.
        return "a"
    return {"Nd": "0", "Zs": " "}.get(category, "!")


class MosesSplitter:
    """Splits chunks of text in `language` into words. `split_chunk` is `_split_chunk` with a cache."""

    def __init__(self, language: str) -> None:
        self._tokenizer = sacremoses.MosesTokenizer(language)
        self._tokenizer.islower = str.islower  # The original builds a set of all letters at each call.
        self._abbreviations = {prefix.partition(" ")[0] for prefix in self._tokenizer.NONBREAKING_PREFIXES}
        self._shape_table = _ShapeTable()
        self._find_word_ends = lru_cache(maxsize=_SHAPE_CACHE_SIZE)(self._tokenize_shape)
        self.split_chunk = lru_cache(maxsize=_CHUNK_CACHE_SIZE)(self._split_chunk)

    def _split_chunk(self, chunk: str, next_shape: str = NEXT_OTHER) -> tuple[str, ...]:
        """Return the words of `chunk`, each with the whitespace before it, so that they join into `" " + chunk`.

        `next_shape` is one of the `NEXT_*` constants.
        """
        if not chunk:
            return ()
        spaced_chunk = " " + chunk
        if _ATOMIC_TOKEN_PREFILTER.search(chunk):
            word_ends = self._find_word_ends_around_atomic_tokens(chunk, next_shape)
        elif chunk.isalpha():
            return (spaced_chunk,)
        else:
            word_ends = self._find_word_ends(self._compute_shape(chunk), next_shape)
        boundaries = [0, *(end + 1 for end in word_ends[:-1]), len(spaced_chunk)]
        return tuple([spaced_chunk[start:end] for start, end in pairwise(boundaries)])

    def _find_word_ends_around_atomic_tokens(self, chunk: str, next_shape: str) -> list[int]:
        """Return the end offset of each word of `chunk`, applying Moses's rules only between atomic tokens."""
        word_ends = []
        start = 0
        for index, segment in enumerate(_ATOMIC_TOKEN_PATTERN.split(chunk)):
            if index % 2:  # `split` puts the matches at the odd indices.
                word_ends.append(start + len(segment))
            else:
                word_ends += [start + end for end in self._find_word_ends(self._compute_shape(segment), next_shape)]
            start += len(segment)
        return word_ends

    def _compute_shape(self, text: str) -> str:
        """Return the shape of `text`, which has the same length. Known abbreviations keep their spelling."""
        shape = text.translate(self._shape_table)
        if " " in shape:
            shape = _THOUSANDS_SEPARATOR_PATTERN.sub("0", shape)
        if "." in shape:
            for match in _WORD_BEFORE_PERIOD_PATTERN.finditer(text):
                if match[0] in self._abbreviations:
                    shape = shape[: match.start()] + match[0] + shape[match.end() :]
        return shape

    def _tokenize_shape(self, shape: str, next_shape: str) -> list[int]:
        """Return the end offset of each Moses token of `shape`, inside a sentence and before `next_shape`."""
        word_ends = []
        position = 0
        for token in self._tokenizer.tokenize(f"A {shape} {next_shape}", escape=False)[1:-1]:
            position = shape.index(token, position) + len(token)
            word_ends.append(position)
        return word_ends


@cache
def get_splitter(language: str) -> MosesSplitter:
    """Return this process's splitter for `language`, a code without a region."""
    return MosesSplitter(language)
