"""Splitting input into single sentences of limited length. A model that was trained on those would drop the rest."""

from collections.abc import Callable, Sequence

import numpy as np
import regex

from cswcommon.normalization import UNSPACED_SCRIPTS, normalize_text
from nmttrain.text.placeholders import PLACEHOLDERS

# A period ends no sentence after a number, an initial, or a possible abbreviation such as Mr, Prof or etc.
_SENTENCE_END_REGEXES = (
    r"[!?।؟።]",
    r"\p{L}{5} ?\.",  # A long word.
    r"(?<![\w.])(?!etc)\p{Ll}{3,4} ?\.",  # A short lowercase word.
    r"(?<![\w.])(?!vs|cf)\p{Ll}{2} ?\.(?= \p{Lu})",  # A two-letter word, before a capital.
    r"\p{Lo}\p{M}*\.",  # A script without case.
    rf"[{PLACEHOLDERS}]\.",
)
_SENTENCE_BOUNDARY_PATTERN = regex.compile(
    rf"(?<=(?:{'|'.join(_SENTENCE_END_REGEXES)}) )(?=[\p{{L}}{PLACEHOLDERS}¿¡])|(?<=[。！？])(?=\p{{L}})"
)
_SENTENCE_BOUNDARY_PREFILTER_PATTERN = regex.compile(r"[.!?।؟።] |[。！？].")

# Where an overlong sentence is split, from the coarsest level to the finest.
_FALLBACK_BOUNDARY_PATTERNS = (
    # After any sentence terminator, with its closing quotes and brackets.
    regex.compile(
        r"(?<=[.!?…।؟።](?: ?[\p{Pf}\p{Pe}]|[\"']){0,2} )(?![\p{Pf}\p{Pe}])"
        r"|(?<=[。！？][\p{Pf}\p{Pe}]{0,2})(?![。！？\p{Pf}\p{Pe}])"
    ),
    regex.compile(r"(?<=[,;:،] |[，；、])"),  # After a clause.
    regex.compile(r"(?<= )"),  # After a word.
    regex.compile(r"(?<=.)"),  # After a character.
)
# A newline between two segments that needs no space: after full-width punctuation, or inside Chinese or Japanese.
_UNSPACED_JOINT_PATTERN = regex.compile(
    rf"(?<=[。！？，；、])\n|(?<=[\p{{Han}}\p{{Hiragana}}])\n(?=[{UNSPACED_SCRIPTS}])"
)


def split_sentences(text: str) -> list[str]:
    """Split `text` at its unambiguous sentence boundaries. The parts concatenate to `text`."""
    if not _SENTENCE_BOUNDARY_PREFILTER_PATTERN.search(text):
        return [text]
    return _SENTENCE_BOUNDARY_PATTERN.split(text)


def split_overlong_sentence(
    text: str, count_tokens: Callable[[Sequence[str]], np.ndarray], max_length: int, level: int = 0
) -> list[str]:
    """Split `text` into segments of at most `max_length` tokens, at the coarsest boundaries that achieve that.

    `count_tokens` returns the length of each of its texts. `level` indexes the first kind of boundary to use.
    Possible sentences (level 0) stay apart, while consecutive smaller pieces are merged as far as they fit.
    """
    pieces = [piece for piece in _FALLBACK_BOUNDARY_PATTERNS[level].split(text) if piece.strip()]
    has_finer_level = level + 1 < len(_FALLBACK_BOUNDARY_PATTERNS)
    segments: list[str] = []
    remaining_length = 0  # How many more tokens the last segment can take.
    for piece, length in zip(pieces, count_tokens(pieces).tolist(), strict=True):
        if length > max_length and has_finer_level:
            segments += split_overlong_sentence(piece, count_tokens, max_length, level + 1)
            remaining_length = 0
        elif level > 0 and length <= remaining_length:
            segments[-1] += piece
            remaining_length -= length
        else:
            segments.append(piece)
            remaining_length = max_length - length
    return segments


def join_segments(segments: Sequence[str]) -> str:
    """Join translated `segments`, none of which has a newline, with a space wherever their script uses one."""
    joined = "\n".join(segments).lstrip("\n")
    if "\n" not in joined:
        return joined
    return normalize_text(_UNSPACED_JOINT_PATTERN.sub("", joined))
