"""Splitting CSV, TSV and `a ||| b` files into rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cswcommon.errors import UserError
from cswcommon.readers.lines import MAX_LINE_CHARACTERS, get_format_suffix, read_lines

type Row = tuple[int, list[str]]  # A line or row number, and the cells.

TRIPLE_BAR = "|||"  # The separator of fast_align, eflomal and awesome-align.
_TRIPLE_BAR_PATTERN = re.compile(r"(?<!\|)\|\|\|(?!\|)")
_DELIMITER_SAMPLE_LINES = 200


def read_delimited_rows(path: Path, encoding: str) -> tuple[str, Iterator[Row]]:
    """Return the delimiter of `path` and its nonblank rows. It is CSV if its suffix says so, and otherwise TSV."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    if _has_triple_bars(path, encoding):
        numbered_lines = enumerate(read_lines(path, encoding), 1)
        rows = ((number, _TRIPLE_BAR_PATTERN.split(line)) for number, line in numbered_lines if line.strip())
        return TRIPLE_BAR, rows
    delimiter = _detect_delimiter(path, encoding) if get_format_suffix(path) == ".csv" else "\t"
    return delimiter, read_rows(
        path, encoding, delimiter, is_quoted=delimiter != "\t" or _is_quoted_tsv(path, encoding)
    )


def _has_triple_bars(path: Path, encoding: str) -> bool:
    """Return whether most of the first lines of `path` have `|||` between spaces, and no tab."""
    lines = [line for line in islice(read_lines(path, encoding), _DELIMITER_SAMPLE_LINES) if line.strip()]
    separator = f" {TRIPLE_BAR} " if get_format_suffix(path) == ".csv" else TRIPLE_BAR
    return 2 * sum(separator in line and "\t" not in line for line in lines) > len(lines)


def read_csv_lines(path: Path, encoding: str) -> Iterator[str]:
    """Return the lines of `path` for `csv.reader`, with LF and without CR, at which it would end a record."""
    return (line.removesuffix("\r").replace("\r", " ") + "\n" for line in read_lines(path, encoding))


def read_rows(path: Path, encoding: str, delimiter: str, is_quoted: bool) -> Iterator[Row]:
    """Yield the nonblank rows of `path`. Without `is_quoted`, quotation marks are ordinary text."""
    reader = csv.reader(
        read_csv_lines(path, encoding),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line_number = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f'{path}, line {line_number}: bad quoting ({error}). Inside quotes, write " as "".') from error


def _detect_delimiter(path: Path, encoding: str) -> str:
    """Return the delimiter that gives the most rows the same number of fields. The comma loses ties."""
    lines = list(islice(read_csv_lines(path, encoding), _DELIMITER_SAMPLE_LINES))

    def count_consistent_rows(delimiter: str) -> int:
        row_counts = Counter(map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
        return max((row_count for field_count, row_count in row_counts.items() if field_count > 1), default=0)

    return max("\t;|,", key=count_consistent_rows)


def _is_quoted_tsv(path: Path, encoding: str) -> bool:
    """Return whether the quotation marks in the TSV `path` are CSV syntax, and not text.

    They are if no cell has an unescaped one, and either every cell is quoted or some quoted cell needs to be.
    """
    row_lines: list[str] = []

    def record_lines() -> Iterator[str]:
        for line in read_csv_lines(path, encoding):
            row_lines.append(line)
            yield line

    has_required_quotes = False
    is_always_quoted = True
    try:
        for cells in csv.reader(record_lines(), delimiter="\t", strict=True):
            row_text = "".join(row_lines)
            row_lines.clear()
            for cell in filter(None, cells):
                is_quoted = '"' in row_text and '"' + cell.replace('"', '""') + '"' in row_text
                spans_rows = "\n" in cell and "\t" in cell  # Two literal quotation marks have joined several rows.
                if spans_rows or ('"' in cell and not is_quoted):
                    return False
                if not is_quoted:
                    is_always_quoted = False
                elif any(character in cell for character in '"\n\t'):
                    has_required_quotes = True
    except csv.Error:
        return False
    return has_required_quotes or is_always_quoted
