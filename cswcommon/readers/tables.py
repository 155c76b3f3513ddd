"""Tables: finding the header and the column of each language, and turning rows into records."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from cswcommon.errors import UserError
from cswcommon.readers.columns import (
    MIXED_COLUMN,
    SAMPLE_ROW_COUNT,
    Cells,
    MissingColumnsError,
    check_text_columns,
    find_language_columns,
    find_source_target_columns,
    format_columns,
    is_header_like,
    normalize_label,
)
from cswcommon.readers.delimited import TRIPLE_BAR, Row, read_delimited_rows
from cswcommon.shards import SWEEP_KIND_PREFIX, RowKind

logger = logging.getLogger(__name__)

type Record = tuple[int, tuple[str, ...]]  # A line or row number, and a text for each language.

HEADER_SEARCH_ROWS = 6  # A title may come before the header.
_MIN_OPTIONAL_FIELD_FRACTION = 0.1  # With numbered columns, a field that this fraction of rows has is not an error.
_KIND_LABEL = "kind"  # In `cswgen export --format jsonl`, rows of these kinds have a source in several languages.
_MIXED_KINDS = frozenset(RowKind) - {RowKind.PARALLEL}


class Layout(NamedTuple):
    """Where a table has its texts."""

    column_indices: list[int]  # For each language.
    header: Cells | None = None
    first_data_row: int = 0  # The number of nonblank rows before the data: a title and the header.

    def get_language_fields(self) -> list[int] | None:
        """Return the columns like `source_lang` and `target_lang`, if the texts are in `source` and `target`."""
        if not self.header or self.column_indices != find_source_target_columns(self.header):
            return None
        return find_source_target_columns(self.header, for_languages=True)

    def get_kind_field(self) -> int | None:
        labels = list(map(normalize_label, self.header or ()))
        return labels.index(_KIND_LABEL) if _KIND_LABEL in labels else None

    def get_used_columns(self) -> list[int]:
        """Return the indices of all columns that `select_records` reads."""
        kind_field = self.get_kind_field()
        return [
            *self.column_indices,
            *(self.get_language_fields() or ()),
            *([] if kind_field is None else [kind_field]),
        ]


def read_delimited_records(
    path: Path, langs: Sequence[str], columns: Sequence[str] | None, encoding: str
) -> Iterator[Record]:
    """Yield the texts in `langs` of each row of the CSV, TSV or `a ||| b` file `path`.

    `columns`, if given, has the name or 1-based number of each language's column.
    """
    delimiter, rows = read_delimited_rows(path, encoding)
    yield from read_table_records(str(path), rows, langs, columns, delimiter)


def read_table_records(
    name: str, rows: Iterator[Row], langs: Sequence[str], columns: Sequence[str] | None, delimiter: str | None = None
) -> Iterator[Record]:
    """Detect the layout of the table `name` from its nonblank `rows`, and yield its records, without repeated headers.

    If the rows were split at a `delimiter`, one with surplus fields is an error, as its text contains the delimiter.
    """
    first_rows = list(islice(rows, SAMPLE_ROW_COUNT))
    if not first_rows:
        return
    layout = _detect_layout(name, first_rows, langs, columns)
    data_rows: Iterable[Row] = chain(first_rows[layout.first_data_row :], rows)
    if delimiter:
        field_count = len(layout.header) if layout.header else _count_fields(first_rows, delimiter, bool(columns))
        data_rows = _reject_surplus_fields(name, data_rows, field_count, delimiter)
    yield from select_records(name, (row for row in data_rows if row[1] != layout.header), layout, langs)


def detect_named_layout(
    location: str, header: Cells, rows: Sequence[Cells], langs: Sequence[str], columns: Sequence[str] | None
) -> Layout | None:
    """Return the layout that `header` gives, or None. Columns that `columns` does not name must hold text in `rows`."""
    column_indices = find_language_columns(header, langs, columns, location, rows)
    if column_indices is None:
        return None
    if not columns:
        check_text_columns(column_indices, header, [row for row in rows if row != header], location)
    return Layout(column_indices, header)


def select_records(name: str, rows: Iterable[Row], layout: Layout, langs: Sequence[str]) -> Iterator[Record]:
    """Log the columns that `layout` selects in the table `name`, and yield their cells in each of `rows`."""
    header = layout.header
    language_fields = layout.get_language_fields()
    if header and language_fields:
        labels = [header[index] for index in (*layout.column_indices, *language_fields)]
        logger.info("%s: reading the columns %r and %r, in the languages of %r and %r.", name, *labels)
        yield from _orient_records(name, rows, layout, language_fields, tuple(langs))
        return
    descriptions = [
        f"{language} from column {index + 1}" + (f" ({header[index].strip()})" if header else "")
        for language, index in zip(langs, layout.column_indices, strict=True)
    ]
    logger.info("%s: reading %s%s.", name, ", ".join(descriptions), "" if header else ", with no header")
    for row_number, cells in rows:
        yield row_number, _get_cells(cells, layout.column_indices)


def _get_cells(cells: Cells, indices: Sequence[int]) -> tuple[str, ...]:
    return tuple([cells[index] if index < len(cells) else "" for index in indices])


def _orient_records(
    name: str, rows: Iterable[Row], layout: Layout, language_fields: list[int], langs: tuple[str, ...]
) -> Iterator[Record]:
    """Yield each row's source and target in the order of `langs`. Rows in other languages, or mixed, are skipped."""
    kind_field = layout.get_kind_field()
    skip_counts: Counter[str] = Counter()
    has_records = False
    for row_number, cells in rows:
        codes = _get_cells(cells, language_fields)
        order = _find_side_order(codes, langs)
        kind = "" if kind_field is None else _get_cells(cells, [kind_field])[0]
        if kind in _MIXED_KINDS or kind.startswith(SWEEP_KIND_PREFIX):
            skip_counts[kind] += 1
        elif order is None:
            skip_counts["-".join(codes)[:40] if all(codes) else "unlabeled"] += 1
        else:
            has_records = True
            yield row_number, _get_cells(cells, [layout.column_indices[side] for side in order])
    summary = ", ".join(f"{count:,} {label}" for label, count in skip_counts.most_common(10))
    if skip_counts and not has_records:
        raise UserError(f"{name} has no parallel row in {' and '.join(langs)}, only: {summary}. Check --langs.")
    if skip_counts:
        logger.warning("%s: skipped rows that are not parallel %s text: %s.", name, "-".join(langs), summary)


@lru_cache(maxsize=1024)
def _find_side_order(codes: tuple[str, ...], langs: tuple[str, ...]) -> list[int] | None:
    """Return the index in a row's language `codes` of each of `langs`, or None if they are not those languages."""
    return find_language_columns(codes, langs, None, "") if len(set(map(normalize_label, codes))) == 2 else None


def _detect_layout(name: str, first_rows: list[Row], langs: Sequence[str], columns: Sequence[str] | None) -> Layout:
    """Return the layout of the table `name`: from numbered `columns`, from a header, or else its first columns."""
    if columns and all(column.isdecimal() and int(column) > 0 for column in columns):
        widest_row = max((cells for _, cells in first_rows), key=len)
        if max(map(int, columns)) > len(widest_row):
            raise MissingColumnsError(
                f"{name} has no column {max(map(int, columns))}. The columns are {format_columns(widest_row)}."
            )
        return Layout([int(column) - 1 for column in columns])
    sample = [cells for _, cells in first_rows]
    for row_index, (line_number, cells) in enumerate(first_rows[:HEADER_SEARCH_ROWS]):
        if layout := detect_named_layout(f"{name}, line {line_number}", cells, sample[row_index + 1 :], langs, columns):
            return layout._replace(first_data_row=row_index + 1)
    _check_headerless(name, first_rows, langs, columns)
    return Layout(list(range(len(langs))))


def _check_headerless(name: str, first_rows: list[Row], langs: Sequence[str], columns: Sequence[str] | None) -> None:
    """Raise `UserError` unless the table `name` can be read as having no header, with `langs` in its first columns."""
    multicolumn_rows = [row for row in first_rows if sum(bool(cell.strip()) for cell in row[1]) > 1]
    if not multicolumn_rows:
        raise MissingColumnsError(
            f"{name} has one column. Give a table with a column for each language (tabs between them, "
            "unless its name ends in .csv), or two files joined by a comma."
        )
    line_number, first_cells = multicolumn_rows[0]
    sample = [cells for _, cells in multicolumn_rows]
    has_enough_columns = max(map(len, sample)) >= len(langs)
    if columns or MIXED_COLUMN in langs or not has_enough_columns or is_header_like(first_cells, langs):
        raise MissingColumnsError(
            f"{name}, line {line_number}: cannot tell which of the columns {format_columns(first_cells)} hold "
            f"{' and '.join(langs)}. Name them with --columns A,B, or with --columns 1,2 if there is no header.",
            sample[:HEADER_SEARCH_ROWS],
        )
    check_text_columns(range(len(langs)), None, sample, name)


def _count_fields(first_rows: list[Row], delimiter: str, has_numbered_columns: bool) -> int:
    """Return the number of fields that a row of a headerless table may have: the most frequent one, by default."""
    row_counts = Counter(len(cells) for _, cells in first_rows if len(cells) > 1) or Counter([1])
    if has_numbered_columns and delimiter == "\t":
        min_row_count = max(2, _MIN_OPTIONAL_FIELD_FRACTION * len(first_rows))
        if frequent_counts := [count for count, row_count in row_counts.items() if row_count >= min_row_count]:
            return max(frequent_counts)
    return max(sorted(row_counts), key=row_counts.__getitem__)


def _reject_surplus_fields(name: str, rows: Iterable[Row], field_count: int, delimiter: str) -> Iterator[Row]:
    """Yield `rows`. Raise `UserError` for one that has text after its first `field_count` cells."""
    for row in rows:
        line_number, cells = row
        if len(cells) > field_count and any(cell.strip() for cell in cells[field_count:]):
            is_unquoted = delimiter in ("\t", TRIPLE_BAR)
            hint = "Remove {!r} from its text." if is_unquoted else "Put text that holds {!r} in double quotes."
            raise UserError(
                f"{name}, line {line_number}: {len(cells)} fields where {field_count} were expected: "
                f"{format_columns(cells)}. {hint.format(delimiter)}"
            )
        yield row
