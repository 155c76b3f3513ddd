"""Reading corpora whose words are tagged with their language, in CoNLL or JSON Lines."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from cswcommon.languages import find_matching_codes, is_code, normalize_code
from cswcommon.protected_spans import WORD_PATTERN
from cswcommon.ragged import Ragged
from cswcommon.readers.lines import read_lines, strip_compression_suffix
from cswgen.analysis.language_tags import TaggedSentences

type _TaggedWords = list[tuple[str, str]]  # The (word, tag) pairs of one sentence.

_EMPTY_TAG = "_"
# The tags that the code-switching shared tasks give to words of no language.
_NON_LANGUAGE_TAGS = frozenset(
    ["o", "x", _EMPTY_TAG, "univ", "other", "rest", "mixed", "ambiguous", "unk", "undef", "fw", "acro", "punct", "num"]
)
_NAMED_ENTITY_TAG = "ne"  # It is also the code of Nepali.
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORD_KEYS = ("words", "tokens")
_TAG_KEYS = ("lid", "langs", "languages", "tags", "labels")
_FORMAT_DETECTION_LINE_COUNT = 200


def read_tagged_corpus(path: Path, encoding: str, languages: Sequence[str] = ()) -> TaggedSentences | None:
    """Read the word tags of `path`, or return None if it is raw text.

    Only words whose tag matches one of `languages` are kept. By default, every tag that is a language code is.
    """
    suffix = strip_compression_suffix(path).suffix.lower()
    if suffix in _JSON_SUFFIXES:
        sentences = _read_json_lines(path, encoding)
    elif suffix == ".conll" or _detect_conll(path, suffix, encoding):
        sentences = _read_conll(path, encoding)
    else:
        return None
    tag_lists = [[_normalize_tag(tag) for word, tag in words if WORD_PATTERN.search(word)] for words in sentences]
    tag_counts = Counter(tag for tags in tag_lists for tag in tags)
    language_tags = _select_language_tags(tag_counts, languages, path)
    tag_indices = [[language_tags.index(tag) for tag in tags if tag in language_tags] for tags in tag_lists]
    return TaggedSentences(Ragged.from_lists(tag_indices), language_tags)


def _normalize_tag(tag: str) -> str:
    """Return `tag` in lowercase or, if it is a language code, as the normalized code."""
    tag = tag.strip().lower() or _EMPTY_TAG
    if tag not in _NON_LANGUAGE_TAGS and is_code(tag):
        return normalize_code(tag)
    return tag


def _select_language_tags(tags: Collection[str], languages: Sequence[str], path: Path) -> list[str]:
    """Return the sorted `tags` that match `languages` or, without any, that denote a language.

    Raises UserError, naming `path`, if there are too few.
    """
    if languages:
        language_tags = {tag for language in languages for tag in find_matching_codes(language, tags)}
    else:
        language_tags = set(tags) - _NON_LANGUAGE_TAGS
        if len(language_tags) > 2:
            language_tags.discard(_NAMED_ENTITY_TAG)
        for tag in sorted(language_tags):
            if not is_code(tag):
                raise UserError(
                    f"{path}: the tag {tag!r} is not a language code. Correct it, or name the languages with --langs."
                )
    min_tag_count = 2 if len(languages) > 1 else 1
    if tags and len(language_tags) < min_tag_count:
        expected = " and ".join(languages) or "a language"
        raise UserError(f"{path} has the tags {', '.join(tags)}, but words tagged with {expected} are required.")
    return sorted(language_tags)


def _is_comment(line: str) -> bool:
    return line.startswith("# ")


def _detect_conll(path: Path, suffix: str, encoding: str) -> bool:
    """Return whether most of the first lines of `path` have a tab. Raises UserError if it is a table of sentences."""
    first_lines = islice(read_lines(path, encoding), _FORMAT_DETECTION_LINE_COUNT)
    lines = [line.strip() for line in first_lines if line.strip() and not _is_comment(line)]
    second_fields = [line.split("\t")[1].strip() for line in lines if "\t" in line]
    is_tab_separated = 2 * len(second_fields) > len(lines)
    if suffix == ".csv" or (is_tab_separated and any(" " in field for field in second_fields)):
        raise UserError(
            f"{path} is a table of sentences. Name its mixed-text column with --column, or --like-column for generate."
        )
    return is_tab_separated


def _read_conll(path: Path, encoding: str) -> Iterator[_TaggedWords]:
    """Yield the sentences of a file with one word on each line. A blank line or a comment ends a sentence."""

    def is_separator(numbered_line: tuple[int, str]) -> bool:
        _, line = numbered_line
        return not line or _is_comment(line)

    numbered_lines = enumerate(map(str.strip, read_lines(path, encoding)), start=1)
    for are_separators, lines in groupby(numbered_lines, key=is_separator):
        if not are_separators:
            yield [_parse_conll_line(line, path, line_number) for line_number, line in lines]


def _parse_conll_line(line: str, path: Path, line_number: int) -> tuple[str, str]:
    """Return the first two fields of `line`: a word and its tag. `path` and `line_number` are for the error."""
    fields = line.split("\t") if "\t" in line else line.split()
    tag = fields[1] if len(fields) > 1 else ""
    is_valid_tag = _EMPTY_TAG in tag or any(map(str.isalpha, tag))
    is_header = tag.lower() in _TAG_KEYS
    if not is_valid_tag or is_header:
        raise UserError(
            f"{path}, line {line_number}: expected a word and its tag as the first two fields, separated by a tab, "
            "and no header."
        )
    return fields[0], tag


def _read_json_lines(path: Path, encoding: str) -> Iterator[_TaggedWords]:
    """Yield the sentences of a file with one JSON value on each non-blank line."""
    for line_number, line in enumerate(read_lines(path, encoding), start=1):
        if not line.strip():
            continue
        try:
            yield _parse_json_sentence(json.loads(line))
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise UserError(
                f'{path}, line {line_number}: expected a tagged sentence, such as {{"words": ["so", "bien"], '
                '"tags": ["en", "fr"]}, or one list of [word, tag] pairs. For raw text, pass --column.'
            ) from error


def _parse_json_sentence(record: Any) -> _TaggedWords:
    """Return the tagged words of a decoded JSON `record`. A malformed one raises a built-in exception.

    They come from a word list and a tag list under known keys, or else from the longest list of [word, ..., tag].
    """
    fields = {"": record} if isinstance(record, list) else record
    word_lists = [fields[key] for key in _WORD_KEYS if key in fields]
    tag_lists = [fields[key] for key in _TAG_KEYS if key in fields]
    if word_lists and tag_lists:
        pairs = list(zip(word_lists[0], tag_lists[0], strict=True))
    else:
        lists = [value for value in fields.values() if isinstance(value, list)]
        nested_lists = [items for items in lists if all(isinstance(item, list) for item in items)]
        longest_list = sorted(nested_lists, key=len)[-1]
        pairs = [(word, annotations[-1]) for word, *annotations in longest_list]
    if not all(isinstance(tag, str) for _, tag in pairs):
        raise TypeError("Tags must be strings.")
    return [(str(word), tag) for word, tag in pairs]
