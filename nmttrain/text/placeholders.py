"""Masking the spans that are never translated: URLs, email addresses, handles, hashtags, emoji and emoticons.

The model sees a placeholder token for each span, and learns to copy it to the right position in its output.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import regex

from cswcommon.normalization import UNSPACED_SCRIPTS, normalize_text
from cswcommon.protected_spans import (
    EMOJI_REGEX,
    PROTECTED_SPAN_PATTERN,
    PROTECTED_SPAN_PREFILTER_REGEX,
    PROTECTED_SPAN_REGEX,
)

PLACEHOLDERS = "\x01\x02\x03\x04"  # Control characters, so each is one token of any byte-level vocabulary.

_EMOTICON_REGEX = r"[:;]-?[()DPp]|<3"
_EMOJI_PREFILTER_REGEX = "[©®\u203c-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_WORD_BOUNDARY_PATTERN = regex.compile(rf"^|$|(?= )|(?<=[{UNSPACED_SCRIPTS}]\p{{M}}*+)(?!\p{{M}})")
_JOINING_CHARACTER_PATTERN = regex.compile(r"[\w@#/]")  # Next to a span, it would be read as part of the span.
_LOOKAHEAD_CHARACTERS = 8  # How much of the following text is tested for continuing a restored span.
_SENTENCE_TERMINATORS = (".", "!", "?", "。")


def _build_placeholder_regex(placeholder_tokens: Sequence[str]) -> str:
    return "|".join(map(regex.escape, placeholder_tokens))


def _compile_span_pattern(placeholder_tokens: Sequence[str]) -> regex.Pattern:
    """Return the pattern of a masked span: one or more adjacent protected spans, emoji or emoticons.

    It also matches `placeholder_tokens`, so that those in the user's own text are preserved.
    """
    symbol = rf"{EMOJI_REGEX}|{_build_placeholder_regex(placeholder_tokens)}|(?<!\S)(?:{_EMOTICON_REGEX})(?!\S)"
    return regex.compile(rf"(?:{PROTECTED_SPAN_PATTERN.pattern}|{symbol})(?: ?(?:{PROTECTED_SPAN_REGEX}|{symbol}))*")


def _build_prefilter_regex(placeholder_tokens: Sequence[str]) -> str:
    """Return a cheap regex, also valid in Arrow's RE2, that finds a match in every text with a masked span."""
    placeholder_regex = _build_placeholder_regex(placeholder_tokens)
    return "|".join([PROTECTED_SPAN_PREFILTER_REGEX, _EMOTICON_REGEX, placeholder_regex, _EMOJI_PREFILTER_REGEX])


MASKED_SPAN_PATTERN = _compile_span_pattern(PLACEHOLDERS)
MASKED_SPAN_PREFILTER_REGEX = _build_prefilter_regex(PLACEHOLDERS)


class MaskedSpan(NamedTuple):
    text: str
    placeholder: str | None  # None if the span was removed without a placeholder.
    relative_position: float  # In [0, 1], within the source's other text. Used if the output has no placeholder.


class _Insertion(NamedTuple):
    """Text to insert in a translation, at a character offset."""

    offset: int
    text: str


class PlaceholderTransform:
    """The `TextTransform` that copies masked spans from a source to its translation, each exactly once.

    Without `model_copies_placeholders`, spans are only removed, and then restored at the same relative position.
    """

    def __init__(self, placeholder_tokens: Sequence[str], model_copies_placeholders: bool = True) -> None:
        self._placeholder_tokens = tuple(placeholder_tokens)
        self._model_copies_placeholders = model_copies_placeholders
        self._placeholder_pattern = regex.compile(_build_placeholder_regex(placeholder_tokens))
        self._prefilter_pattern = regex.compile(_build_prefilter_regex(placeholder_tokens))
        self._span_pattern = _compile_span_pattern(placeholder_tokens)

    def apply(self, text: str) -> tuple[str, list[MaskedSpan]]:
        """Return `text` with its spans masked, and those spans. A text without any other word is masked whole."""
        if not self._prefilter_pattern.search(text):
            return text, []
        text = normalize_text(text)
        span_texts = self._span_pattern.findall(text)
        if not span_texts:
            return text, []
        unmasked_parts = self._span_pattern.split(text)
        unmasked_text = "".join(unmasked_parts)
        if not any(map(str.isalnum, unmasked_text)):
            return "", [MaskedSpan(text, None, 0.0)]

        masked_text = unmasked_parts[0]
        spans = []
        offset = 0  # In `unmasked_text`.
        for index, span_text in enumerate(span_texts):
            offset += len(unmasked_parts[index])
            is_trailing = offset == len(unmasked_text) and _is_trailing_annotation(unmasked_parts[index], span_text)
            # A placeholder outside the sentence, for an opening handle or a closing hashtag, could displace a word.
            is_inside_sentence = offset > 0 and not is_trailing
            placeholder = None
            if self._model_copies_placeholders and is_inside_sentence:
                placeholder = self._placeholder_tokens[index % len(self._placeholder_tokens)]
            spans.append(MaskedSpan(span_text, placeholder, offset / len(unmasked_text)))
            masked_text += (placeholder or " ") + unmasked_parts[index + 1]
        return masked_text, spans

    def apply_reverse(self, translation: str, spans: list[MaskedSpan]) -> str:
        """Return `translation` with each of `spans` exactly once and no placeholder, whatever the model generated."""
        if not spans and not self._placeholder_pattern.search(translation):
            return translation
        parts = []
        start = 0
        for insertion in sorted(self._locate_spans(translation, spans), key=attrgetter("offset")):
            parts += [self._placeholder_pattern.sub("", translation[start : insertion.offset]), insertion.text]
            start = insertion.offset
        parts.append(self._placeholder_pattern.sub("", translation[start:]))
        return normalize_text("".join(parts))

    def _locate_spans(self, translation: str, spans: list[MaskedSpan]) -> list[_Insertion]:
        """Put each span at the next unused copy of its placeholder, or else at the nearest word boundary."""
        unused_matches: dict[str | None, deque[regex.Match]] = defaultdict(deque)
        for match in self._placeholder_pattern.finditer(translation):
            unused_matches[match[0]].append(match)
        boundaries = np.array([match.start() for match in _WORD_BOUNDARY_PATTERN.finditer(translation)])
        midpoints = (boundaries[1:] + boundaries[:-1]) / 2
        insertions = []
        for span in spans:
            if unused_matches[span.placeholder]:
                match = unused_matches[span.placeholder].popleft()
                insertions.append(_Insertion(match.start(), self._pad_span(span.text, translation, *match.span())))
            else:
                boundary = boundaries[midpoints.searchsorted(span.relative_position * len(translation))]
                insertions.append(_Insertion(int(boundary), f" {span.text} "))
        return insertions

    def _pad_span(self, span_text: str, translation: str, start: int, end: int) -> str:
        """Return `span_text`, which replaces `translation[start:end]`, with a space on each side that would join it."""
        joins_previous = start > 0 and (
            _JOINING_CHARACTER_PATTERN.match(translation, start - 1)
            or translation.endswith(self._placeholder_tokens, 0, start)
        )
        joins_next = (
            _JOINING_CHARACTER_PATTERN.match(translation, end)
            or translation.startswith(self._placeholder_tokens, end)
            or self._is_continued_by(span_text, translation[end : end + _LOOKAHEAD_CHARACTERS])
        )
        prefix = " " if joins_previous else ""
        suffix = " " if joins_next else ""
        return prefix + span_text + suffix

    def _is_continued_by(self, span_text: str, following_text: str) -> bool:
        """Return whether `span_text` would no longer match as a span of its own if `following_text` came after it."""
        match = self._span_pattern.match(span_text + following_text)
        return match is None or match[0] != span_text


def _is_trailing_annotation(preceding_text: str, span_text: str) -> bool:
    """Return whether a text's final span follows a complete sentence, or is a symbol such as an emoji or hashtag."""
    can_be_word = span_text[0].isalnum() or span_text[0] == "@"
    return preceding_text.rstrip().endswith(_SENTENCE_TERMINATORS) or not can_be_word
