"""Matching a table's header to languages, and checking that the selected columns hold text."""

import re
from collections.abc import Sequence

from cswcommon import language_registry, languages
from cswcommon.errors import UserError

type Cells = Sequence[str]

MIXED_COLUMN = "mixed"  # Used in place of a language, for the column of code-switched text. It needs a header.
SAMPLE_ROW_COUNT = 1000  # The first rows of a table, from which its layout is detected.

_SOURCE_LABELS = ("source", "src")
_TARGET_LABELS = ("target", "tgt", "trg")
_GENERIC_WORDS = frozenset(["text", "sentence", "sentences", "translation", "words", "query", "segment", "string"])
_LANGUAGE_FIELD_WORDS = frozenset(["lang", "language", "locale"])
_HEADER_LABEL_PATTERN = re.compile(r"id|key|index|text|sentence ?\d?|translation|source|target|[a-z]+(_[a-z0-9]+)+")
_LABEL_CODE_PATTERN = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-\d{3})?")  # A language, script and region.
_QUALIFIED_LABEL_PATTERN = re.compile(r"(.*?)\s*[(\[](.+)[)\]]")  # Like `French (Canada)`.
_WORD_SEPARATOR_PATTERN = re.compile(r"[\s!-/:-@\[-`{-~]+")  # ASCII only, as `\W` matches combining vowel signs.
# A URL, or ASCII without spaces that has a digit or joins words as identifiers and paths do.
_IDENTIFIER_PATTERN = re.compile(r"\w+://\S+|(?=[!-~]+$).*(\d|\w[_./:#]\w|[a-z][A-Z]).*")
_SLUG_PATTERN = re.compile(r"[A-Za-z][A-Za-z-]*")
_MAX_INSPECTED_CHARACTERS = 500
_MAX_LABEL_WORDS = 4
_MAX_QUOTED_CHARACTERS = 40
_MAX_QUOTED_COLUMNS = 20
_MIN_NON_TEXT_FRACTION = 0.8  # A column is not text if this fraction of its nonblank cells is not.
_MIN_SENTENCE_CHARACTERS = 12
_MIN_CATEGORY_RATIO = 20  # A column of labels has this many times fewer distinct values than another column.
_MIN_CONSTANT_ROWS = 3


class MissingColumnsError(UserError):
    """The table is readable, but does not say which columns hold the languages."""

    def __init__(self, message: str, header_candidates: Sequence[Cells] = ()) -> None:
        super().__init__(message)
        self.header_candidates = header_candidates  # The field names, or the rows that could be the header.


def find_language_columns(
    header: Cells, langs: Sequence[str], columns: Sequence[str] | None, location: str, rows: Sequence[Cells] = ()
) -> list[int] | None:
    """Return the index in `header` of each of `langs`, or None if `header` does not name them all.

    `columns`, if given, are the names to look for. The sample `rows` decide between a language's column and an
    identifier column whose name is that language's code, like `id`. `location` is for error messages.
    """
    labels = [normalize_label(name) for name in header]
    if columns:
        expected_labels = [normalize_label(column) for column in columns]
        return [labels.index(label) for label in expected_labels] if set(expected_labels) <= set(labels) else None
    codes = list(map(parse_language_label, labels))
    candidates = [_match_language(language, codes) for language in langs]
    if not all(candidates):
        if len(langs) != 2 or MIXED_COLUMN in langs:
            return None
        return find_source_target_columns(header)
    non_text_columns = find_non_text_columns(rows)
    text_codes = [None if index in non_text_columns else code for index, code in enumerate(codes)]
    candidates = [
        _match_language(language, text_codes) or indices for language, indices in zip(langs, candidates, strict=True)
    ]
    indices = [index for language_indices in candidates for index in language_indices]
    if len(indices) != len(langs) or len(set(indices)) != len(langs):
        raise UserError(
            f"{location}: several columns could hold a language. The columns are {format_columns(header)}. "
            "Name them with --columns A,B."
        )
    return indices


def find_source_target_columns(header: Cells, for_languages: bool = False) -> list[int] | None:
    """Return the indices of the columns like `Source text` and `tgt`, or with `for_languages`, like `source_lang`."""
    indices = []
    for side_labels in (_SOURCE_LABELS, _TARGET_LABELS):
        matches = []
        for index, name in enumerate(header):
            words = set(_split_words(normalize_label(name))) - _GENERIC_WORDS
            other_words = words.difference(side_labels)
            is_language_field = bool(other_words) and other_words <= _LANGUAGE_FIELD_WORDS
            if words != other_words and (is_language_field if for_languages else not other_words):
                matches.append(index)
        exact_matches = [index for index in matches if normalize_label(header[index]) in side_labels]
        indices += exact_matches[:1] or matches
        if not matches:
            return None
    return indices if len(indices) == 2 else None


def normalize_label(name: str) -> str:
    return name.strip().casefold()


def parse_language_label(label: str) -> str | None:
    """Return the code that a normalized column `label` names, like `fra`, `text_fr`, `français` or `french (canada)`.

    A single unknown word is returned as it is, because it may be the user's own code.
    """
    if len(label) > _MAX_INSPECTED_CHARACTERS:
        return None
    qualified = _QUALIFIED_LABEL_PATTERN.fullmatch(label)
    if not qualified:
        return _parse_unqualified_label(label)
    code = _parse_unqualified_label(qualified[1])
    if code is None:  # Like `Source (French)`.
        return None if _get_specific_words(qualified[1]) else _parse_unqualified_label(qualified[2])
    subtags = [_parse_qualifier(qualifier.strip(), code) for qualifier in qualified[2].split(",")]
    return "-".join([code, *filter(None, subtags)])


def is_header_like(cells: Cells, langs: Sequence[str]) -> bool:
    """Return whether the row `cells` names one of `langs`, or consists of typical column names."""
    labels = [normalize_label(cell) for cell in cells if cell.strip()]
    codes = list(map(parse_language_label, labels))
    if any(_match_language(language, codes) for language in langs) or _mentions_languages(labels, langs):
        return True
    return all(
        _HEADER_LABEL_PATTERN.fullmatch(label) or _is_major_language(code)
        for label, code in zip(labels, codes, strict=True)
    )


def find_non_text_columns(rows: Sequence[Cells]) -> dict[int, str]:
    """Return the columns of the sample `rows` that do not look like sentences or words, with what each holds."""
    columns = [_get_nonblank_cells(rows, index) for index in range(max(map(len, rows), default=0))]
    max_distinct_count = max((len(set(cells)) for cells in columns), default=0)
    sentence_column_count = sum(_is_sentence_column(cells) for cells in columns)
    contents = {}
    for index, cells in enumerate(columns):
        if not cells:
            continue
        min_count = _MIN_NON_TEXT_FRACTION * len(cells)
        if sum(map(_is_identifier, cells)) >= min_count:
            contents[index] = "numbers, identifiers or URLs"
        elif len(columns) > 2 and _is_category_column(cells, max_distinct_count):
            contents[index] = "a few repeated labels"
        elif sentence_column_count > 1 and sum(bool(_SLUG_PATTERN.fullmatch(cell)) for cell in cells) >= min_count:
            contents[index] = "single words beside sentences"
    return contents


def check_text_columns(indices: Sequence[int], header: Cells | None, rows: Sequence[Cells], location: str) -> None:
    """Raise `UserError`, showing all columns, unless the columns `indices` of the sample `rows` look like text."""
    contents = find_non_text_columns(rows)
    rejected_indices = [index for index in indices if index in contents]
    if not rejected_indices:
        return
    first_row = max(rows, key=len) if len(rows[0]) <= max(indices) else rows[0]
    text_numbers = [str(index + 1) for index in range(len(first_row)) if index not in contents]
    example = ",".join(text_numbers[: len(indices)]) if not header and len(text_numbers) >= len(indices) else "A,B"
    raise UserError(
        f"{location}: column {rejected_indices[0] + 1} holds {contents[rejected_indices[0]]}, not sentences. "
        f"The columns are {format_columns(first_row, header)}. Name the text columns, like --columns {example}."
    )


def format_columns(cells: Cells, header: Cells | None = None) -> str:
    """Return the numbered `cells` of a row for a message, each after its name in `header`."""
    descriptions = []
    for index, cell in enumerate(cells[:_MAX_QUOTED_COLUMNS]):
        name = f" {header[index]}" if header and index < len(header) else ""
        ellipsis = "…" if len(cell) > _MAX_QUOTED_CHARACTERS else ""
        descriptions.append(f"{index + 1}{name}: {cell[:_MAX_QUOTED_CHARACTERS] + ellipsis!r}")
    return ", ".join(descriptions)


def _split_words(label: str) -> list[str]:
    return [word for word in _WORD_SEPARATOR_PATTERN.split(label) if word]


def _get_specific_words(label: str) -> list[str]:
    """Return the words of `label` that could be part of a language's name or code."""
    return [word for word in _split_words(label) if word not in {*_GENERIC_WORDS, "source", "target"}]


def _parse_unqualified_label(label: str) -> str | None:
    """Implement `parse_language_label` for a `label` without parentheses."""
    words = _get_specific_words(label)
    if len(words) > 1:  # Alone, `src` and `tgt` may be the user's own codes.
        words = [word for word in words if word not in _SOURCE_LABELS + _TARGET_LABELS]
    code = "-".join(words)
    if not words or _LABEL_CODE_PATTERN.fullmatch(code):
        return code or None
    named_code = language_registry.find_code_by_name(" ".join(words))
    if languages.is_code(code) and len(words) == 1 and (not named_code or "-" in named_code):
        return code
    return named_code or (code if code == label.replace("_", "-") and languages.is_code(code) else None)


def _parse_qualifier(qualifier: str, code: str) -> str | None:
    """Return the script or region subtag that `qualifier` names in a label of the language `code`, if any."""
    if languages.is_code(qualifier) and languages.get_base_language(qualifier) == languages.get_base_language(code):
        return languages.normalize_code(qualifier).partition("-")[2]  # Like `French (fr-CA)`.
    return (
        language_registry.find_code_by_name(qualifier, "territory")
        or language_registry.find_code_by_name(qualifier, "script")
        or (qualifier if len(qualifier) == 2 and languages.is_code(qualifier) else None)
    )


def _match_language(language: str, codes: Sequence[str | None]) -> list[int]:
    """Return the indices of the column `codes` that denote `language`. `fr_comment` is a code, but not one for `fr`."""
    expected = languages.normalize_code(language).casefold()
    plausible_codes = [
        code
        for code in codes
        if code and (code == expected or "-" not in code or _LABEL_CODE_PATTERN.fullmatch(code.lower()))
    ]
    matches = languages.find_matching_codes(language, plausible_codes)
    return [index for index, code in enumerate(codes) if code in matches]


def _mentions_languages(labels: Sequence[str], langs: Sequence[str]) -> bool:
    """Return whether each of `langs` is a word of a short label that mentions no other, like `Texte français`."""
    mentions = []
    for words in map(_split_words, labels):
        codes = list(map(_parse_unqualified_label, words)) if len(words) <= _MAX_LABEL_WORDS else []
        mentions.append([language for language in langs if _match_language(language, codes)])
    return len(langs) > 1 and all([language] in mentions for language in langs)


def _is_major_language(code: str | None) -> bool:
    """Return whether `code` is a language with an ISO 639-1 code. Even `yes` and `oui` are ISO 639-3 codes."""
    if code is None:
        return False
    language = languages.normalize_code(code).partition("-")[0]
    return len(language) == 2 and language_registry.get_english_name(language) is not None


def _get_nonblank_cells(rows: Sequence[Cells], index: int) -> list[str]:
    cells = (row[index].strip()[:_MAX_INSPECTED_CHARACTERS] for row in rows if index < len(row))
    return [cell for cell in cells if cell]


def _is_identifier(cell: str) -> bool:
    return not any(map(str.isalpha, cell)) or _IDENTIFIER_PATTERN.fullmatch(cell) is not None


def _is_sentence_column(cells: Sequence[str]) -> bool:
    """Return whether most of `cells` are too long, or have too many words, to be the translation of one word."""
    return 2 * sum(" " in cell and len(cell) >= _MIN_SENTENCE_CHARACTERS for cell in set(cells)) > len(cells)


def _is_category_column(cells: Sequence[str], max_distinct_count: int) -> bool:
    """Return whether `cells` repeat a few values, while another column has `max_distinct_count` distinct ones."""
    distinct_count = len(set(cells))
    is_constant = distinct_count == 1 and min(len(cells), max_distinct_count) >= _MIN_CONSTANT_ROWS
    has_codes = distinct_count * _MIN_CONSTANT_ROWS <= len(cells) and all(map(_LABEL_CODE_PATTERN.fullmatch, cells))
    return is_constant or has_codes or distinct_count * _MIN_CATEGORY_RATIO <= min(len(cells), max_distinct_count)
