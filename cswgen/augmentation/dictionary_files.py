"""Reading bilingual dictionaries: MUSE's format, and two-column TSV or CSV."""

import csv
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.errors import UserError
from cswcommon.languages import Direction
from cswcommon.normalization import normalize_text
from cswcommon.readers.columns import find_language_columns, find_non_text_columns
from cswcommon.readers.lines import read_lines
from cswcommon.readers.tables import HEADER_SEARCH_ROWS

logger = logging.getLogger(__name__)

_SAMPLE_LINE_COUNT = 1000
_DELIMITERS = ("|||", ";", "|", "=", ",")  # Besides the tab and the space. The first wins a tie.
_SPECIAL_CHARACTER_REGEX = '[,;|="]'  # A line without one of these is split by Arrow alone.
_LIST_SEPARATOR_PATTERN = re.compile(r";|(?<!\d),|,(?!\d)")  # The comma in `1,000` is not one.
_WORD_LIST_REGEX = r"[\pL\pM.)] *[,;] *\pL"  # MUSE has entries like `and,`, which are not lists.
_JOINED_WORDS_PATTERN = re.compile(r"[^\s,;][,;][^\W\d]")
_QUOTED_FIELD_PATTERN = re.compile(r'"(.+)"')


class DictionaryFile(NamedTuple):
    """A dictionary whose columns are in the languages of `direction`, unless its header reverses them."""

    direction: Direction
    path: Path


class DictionaryStatistics(TypedDict):
    """The line counts of one dictionary file, as the manifest stores them."""

    file: str
    entries: int
    identical: int  # Lines that map a word to itself.
    malformed: int


def read_dictionary(dictionary: DictionaryFile, encoding: str) -> tuple[list[pa.StringArray], DictionaryStatistics]:
    """Return the lowercase source and target words of the entries of `dictionary`, and its line counts.

    Identity entries and lines that do not have two fields are skipped. Raises UserError if no entry remains, unless
    both languages are the same, as in MUSE's `en-en.txt`.
    """
    path = dictionary.path
    rows = _split_lines(_read_normalized_lines(path, encoding))
    column_indices, field_count, rows = _apply_header(rows, dictionary)
    entries = rows.filter(pc.equal(pc.list_value_length(rows), field_count))
    malformed_count = len(rows) - len(entries)
    columns = _expand_lists([pc.utf8_trim(pc.list_element(entries, index), " ") for index in column_indices])
    is_identical = pc.equal(*columns)
    is_blank = pc.or_(*(pc.equal(column, "") for column in columns))
    columns = [column.filter(pc.invert(pc.or_(is_identical, is_blank))) for column in columns]
    statistics = DictionaryStatistics(
        file=str(path),
        entries=len(columns[0]),
        identical=pc.and_not(is_identical, is_blank).true_count,
        malformed=malformed_count + is_blank.true_count,
    )
    if not statistics["entries"] and dictionary.direction.source != dictionary.direction.target:
        raise UserError(
            f"{path} has no usable entry ({statistics['malformed']:,} malformed, {statistics['identical']:,} identical "
            "in both languages). Each line needs a word, then a space, tab or comma, and its translation."
        )
    return columns, statistics


def check_dictionaries(dictionaries: Sequence[DictionaryFile], encoding: str) -> None:
    """Read `dictionaries` to raise any UserError early, and warn about their malformed lines."""
    for dictionary in dictionaries:
        _, statistics = read_dictionary(dictionary, encoding)
        if statistics["malformed"]:
            logger.warning("%s: skipped %d malformed lines.", dictionary.path, statistics["malformed"])


def _read_normalized_lines(path: Path, encoding: str) -> pa.StringArray:
    """Return the non-blank lines of `path`, normalized, trimmed and lowercased, with their tabs preserved."""
    # The file is normalized in one call, which would turn line feeds and tabs into spaces, so both are escaped.
    escaped_line_feed = "\0"
    escaped_tab = "\1"
    text = escaped_line_feed.join(read_lines(path, encoding)).replace("\t", escaped_tab)
    lines = pc.split_pattern(pa.array([normalize_text(text)]), escaped_line_feed).values
    lines = pc.utf8_trim(pc.replace_substring(lines, escaped_tab, "\t"), " \t")
    return pc.utf8_lower(lines.filter(pc.not_equal(lines, "")))


def _split_lines(lines: pa.StringArray) -> pa.ListArray:
    """Split each of `lines` into fields: at tabs if it has any, and otherwise at the file's delimiter."""
    delimiter = _detect_delimiter(lines[:_SAMPLE_LINE_COUNT].to_pylist())
    tabbed_lines = lines
    if delimiter == " ":
        tabbed_lines = pc.if_else(pc.match_substring(lines, "\t"), lines, pc.replace_substring(lines, " ", "\t"))
    is_special = pc.match_substring_regex(lines, _SPECIAL_CHARACTER_REGEX)
    replacements = ["\t".join(_split_line(line, delimiter)) for line in lines.filter(is_special).to_pylist()]
    tabbed_lines = pc.replace_with_mask(tabbed_lines, is_special, pa.array(replacements, pa.string()))
    return pc.split_pattern(tabbed_lines, "\t")


def _detect_delimiter(lines: Sequence[str]) -> str:
    """Return the one of `_DELIMITERS` that at least half of the `lines` without a tab have, or else a space."""
    untabbed_lines = [line for line in lines if "\t" not in line]
    for delimiter in _DELIMITERS:
        line_count = sum(delimiter in line for line in untabbed_lines)
        if line_count and 2 * line_count >= len(untabbed_lines):
            return delimiter
    return " "


def _split_line(line: str, delimiter: str) -> list[str]:
    """Return the fields of `line` without their quotes. An ambiguous line gives one field, which is malformed."""
    if "\t" in line:
        fields = line.split("\t")
    elif delimiter == " ":
        # `young man,jeune` and `dog chien,cabot` cannot be told apart.
        fields = [line] if _JOINED_WORDS_PATTERN.search(line) else line.split(" ")
    elif len(delimiter) > 1:
        fields = line.split(delimiter)
    else:
        fields = next(csv.reader([line.strip(delimiter)], delimiter=delimiter, skipinitialspace=True))
    return [match[1] if (match := _QUOTED_FIELD_PATTERN.fullmatch(field.strip())) else field for field in fields]


def _apply_header(rows: pa.ListArray, dictionary: DictionaryFile) -> tuple[list[int], int, pa.ListArray]:
    """Return the source and target column, the number of fields, and the `rows` after any title and header."""
    sample = rows[:_SAMPLE_LINE_COUNT].to_pylist()
    if dictionary.direction.source != dictionary.direction.target:
        for index, cells in enumerate(sample[:HEADER_SEARCH_ROWS]):
            if indices := find_language_columns(cells, dictionary.direction, None, str(dictionary.path), sample):
                return indices, len(cells), rows[index + 1 :]
    non_text_columns = find_non_text_columns([cells for cells in sample if len(cells) == 2])
    if len(non_text_columns) == 1:  # Like a frequency list. A sorted dictionary may start with numbers in both.
        ((index, contents),) = non_text_columns.items()
        raise UserError(f"{dictionary.path}: column {index + 1} holds {contents}. Give a word and its translation.")
    return [0, 1], 2, rows


def _expand_lists(columns: Sequence[pa.StringArray]) -> list[pa.StringArray]:
    """Return the two `columns` with an entry for each item of a cell like `chien, cabot`."""
    has_list = pc.or_(*(pc.match_substring_regex(column, _WORD_LIST_REGEX) for column in columns))
    entries = [
        (source, target)
        for cells in zip(*(column.filter(has_list).to_pylist() for column in columns), strict=True)
        for source, target in _pair_list_items(*cells)
    ]
    return [
        pa.concat_arrays([column.filter(pc.invert(has_list)), pa.array([pair[side] for pair in entries], pa.string())])
        for side, column in enumerate(columns)
    ]


def _pair_list_items(source: str, target: str) -> list[tuple[str, str]]:
    """Pair one cell with each item of the other. If both have commas, they are phrases, like `yes, please`."""
    sources, targets = (
        [item.strip() for item in _LIST_SEPARATOR_PATTERN.split(cell) if item.strip()] for cell in (source, target)
    )
    if min(len(sources), len(targets)) != 1:
        return [(source, target)]
    return [(source_item, target_item) for source_item in sources for target_item in targets]
