"""Tables with typed fields: JSON Lines, JSON arrays, Parquet and spreadsheets."""

__lazy_modules__ = ["pyarrow", "pyarrow.parquet"]

import json
import logging
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cswcommon.errors import UserError
from cswcommon.readers.columns import SAMPLE_ROW_COUNT, Cells, MissingColumnsError, find_language_columns
from cswcommon.readers.delimited import Row
from cswcommon.readers.lines import open_bytes, read_lines, read_text_blocks
from cswcommon.readers.tables import (
    HEADER_SEARCH_ROWS,
    Layout,
    Record,
    detect_named_layout,
    read_table_records,
    select_records,
)

logger = logging.getLogger(__name__)

type _JsonValue = tuple[int, Any]  # A line or item number, and the decoded value.

_NESTED_FIELD = "translation"  # Hugging Face's translation datasets keep the texts in this struct.
_PARQUET_BATCH_SIZE = 4096


def read_json_records(
    path: Path, langs: Sequence[str], columns: Sequence[str] | None, encoding: str
) -> Iterator[Record]:
    """Yield a record for each object or list in `path`, which is JSON Lines or one JSON array."""
    values = read_json_values(path, encoding)
    first_values = list(islice(values, 1))
    values = chain(first_values, values)
    if first_values and isinstance(first_values[0][1], list):
        yield from read_table_records(str(path), _convert_lists(path, values), langs, columns)
        return
    objects = ((number, _get_object_fields(path, number, value)) for number, value in values)
    pending = list(islice(objects, SAMPLE_ROW_COUNT))
    while pending:
        layout = _detect_object_layout(path, pending, langs, columns)
        next_pending: list[_JsonValue] = []
        remaining = iter(pending)
        rows = _convert_objects(path, chain(remaining, objects), layout, next_pending)
        yield from select_records(str(path), rows, layout, langs)
        pending = [*next_pending, *remaining]


def read_json_values(path: Path, encoding: str) -> Iterator[_JsonValue]:
    """Yield the items of `path` if it is one JSON array, and otherwise the value on each nonblank line."""
    if _is_json_array(path, encoding):
        ijson = import_module("ijson")
        stream = ijson.from_iter(block.encode() for block in read_text_blocks(path, encoding))
        try:
            yield from enumerate(ijson.items(stream, "item", use_float=True), 1)
        except (ijson.JSONError, UnicodeError) as error:
            raise UserError(f"{path} is not a valid JSON array: {str(error).splitlines()[0]}") from error
        return
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                yield line_number, json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f"{path}, line {line_number}: not JSON ({error}). Put one JSON object on each line, or all of "
                    "them in one top-level array."
                ) from error


def _is_json_array(path: Path, encoding: str) -> bool:
    """Return whether `path` starts with a bracket that is not the start of JSON Lines with a list on each line."""
    text = next(read_text_blocks(path, encoding), "").lstrip()
    if not text.startswith("["):
        return False
    first_line, _, other_lines = text.partition("\n")
    return not (first_line.rstrip().endswith("]") and other_lines.lstrip().startswith("["))


def _convert_lists(path: Path, values: Iterator[_JsonValue]) -> Iterator[Row]:
    for number, value in values:
        if not isinstance(value, list):
            raise UserError(f"{path}, record {number}: not a JSON list, unlike the first record.")
        yield number, [_convert_to_text(item, path, number) for item in value]


def _get_object_fields(path: Path, number: int, value: Any) -> dict[str, Any]:
    """Return the fields of the JSON object `value`, or those of its `_NESTED_FIELD`."""
    if not isinstance(value, dict):
        raise UserError(f"{path}, record {number}: not a JSON object. Give an object with a field for each language.")
    return value[_NESTED_FIELD] if isinstance(value.get(_NESTED_FIELD), dict) else value


def _detect_object_layout(
    path: Path, objects: Sequence[_JsonValue], langs: Sequence[str], columns: Sequence[str] | None
) -> Layout:
    """Return the layout of the first of `objects`, or else of all their keys, as an object may omit a blank field."""
    first_number, first_fields = objects[0]
    location = f"{path}, record {first_number}"
    header = list(first_fields)
    if not find_language_columns(header, langs, columns, location, _get_sample_rows(objects, header)):
        header = list(dict.fromkeys(key for _, fields in objects for key in fields))
    layout = _require_layout(location, header, _get_sample_rows(objects, header), langs, columns)
    if not any(header[index] in first_fields for index in layout.column_indices):
        raise _create_missing_fields_error(location, list(first_fields), langs)
    return layout


def _get_sample_rows(objects: Sequence[_JsonValue], header: Cells) -> list[Cells]:
    return [[_format_scalar(fields.get(key)) for key in header] for _, fields in objects]


def _convert_objects(
    path: Path, objects: Iterator[_JsonValue], layout: Layout, unmatched: list[_JsonValue]
) -> Iterator[Row]:
    """Yield `objects` as rows of `layout`. The first that has none of its text keys is moved to `unmatched`."""
    header = layout.header or ()
    text_keys = [header[index] for index in layout.column_indices]
    used_columns = layout.get_used_columns()
    for number, fields in objects:
        if not any(key in fields for key in text_keys):
            unmatched.append((number, fields))
            return
        yield number, _convert_fields(fields, header, used_columns, path, number)


def _convert_fields(fields: dict[str, Any], header: Cells, indices: list[int], path: Path, number: int) -> list[str]:
    """Return a cell for each key of `header`: the text of that field for the columns `indices`, and otherwise blank."""
    cells = [""] * len(header)
    for index in indices:
        cells[index] = _convert_to_text(fields.get(header[index]), path, number)
    return cells


def read_parquet_records(path: Path, langs: Sequence[str], columns: Sequence[str] | None, _: str) -> Iterator[Record]:
    """Yield a record for each row of `path`, from top-level columns or from the struct `_NESTED_FIELD`."""
    try:
        with open_bytes(path) as stream, pq.ParquetFile(stream) as file:
            schema = file.schema_arrow
            is_nested = _NESTED_FIELD in schema.names and pa.types.is_struct(schema.field(_NESTED_FIELD).type)
            header = [field.name for field in (schema.field(_NESTED_FIELD).type if is_nested else schema)]

            def read_objects(keys: list[str]) -> Iterator[_JsonValue]:
                batches = file.iter_batches(_PARQUET_BATCH_SIZE, columns=[_NESTED_FIELD] if is_nested else keys)
                rows = (row for batch in batches for row in (batch[0] if is_nested else batch).to_pylist())
                return enumerate((row or {} for row in rows), 1)

            flat_keys = [field.name for field in schema if _is_scalar_type(field.type)]
            sample = _get_sample_rows(list(islice(read_objects(flat_keys), SAMPLE_ROW_COUNT)), header)
            layout = _require_layout(str(path), header, sample, langs, columns)
            indices = layout.get_used_columns()
            objects = read_objects([header[index] for index in sorted(set(indices))])
            rows = ((number, _convert_fields(fields, header, indices, path, number)) for number, fields in objects)
            yield from select_records(str(path), rows, layout, langs)
    except pa.ArrowException as error:
        raise UserError(f"{path} is not a readable Parquet file: {error}") from error


def _is_scalar_type(data_type: Any) -> bool:
    """Return whether a column of the Arrow `data_type` is cheap to sample: text or integers, unlike audio."""
    checks = (pa.types.is_string, pa.types.is_large_string, pa.types.is_integer, pa.types.is_dictionary)
    return any(check(data_type) for check in checks)


def read_spreadsheet_records(
    path: Path, langs: Sequence[str], columns: Sequence[str] | None, _: str
) -> Iterator[Record]:
    """Yield the records of the only nonempty sheet of `path`, or else of each sheet whose header names `langs`."""
    sheets = _read_sheets(path)
    selected_names = list(sheets)
    if len(sheets) > 1:
        selected_names = [name for name, rows in sheets.items() if _has_header(path, rows, langs, columns)]
        if not selected_names:
            raise MissingColumnsError(
                f"{path} has the sheets {', '.join(sheets)}, and none has a header that names {' and '.join(langs)}. "
                "Add a header, name its columns with --columns A,B, or keep one sheet.",
                [cells for rows in sheets.values() for _, cells in rows[:HEADER_SEARCH_ROWS]],
            )
    for name, rows in sheets.items():
        if name in selected_names:
            yield from read_table_records(f"{path}, sheet {name}", iter(rows), langs, columns)
        else:
            logger.warning("%s: skipped the sheet %s, whose header does not name %s.", path, name, " and ".join(langs))


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    """Return the nonblank rows of each nonempty sheet of `path`, by name. A formula gives its stored value."""
    calamine = import_module("python_calamine")
    sheets = {}
    try:
        with open_bytes(path) as stream, calamine.CalamineWorkbook.from_filelike(stream) as workbook:
            for name in workbook.sheet_names:
                values = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                rows = [(number, list(map(_format_scalar, row))) for number, row in enumerate(values, 1)]
                if nonblank_rows := [row for row in rows if any(cell.strip() for cell in row[1])]:
                    sheets[name] = nonblank_rows
    except calamine.CalamineError as error:
        raise UserError(f"{path} is not a readable spreadsheet: {error}.") from error
    return sheets


def _has_header(path: Path, rows: list[Row], langs: Sequence[str], columns: Sequence[str] | None) -> bool:
    sample = [cells for _, cells in rows[:SAMPLE_ROW_COUNT]]
    return any(
        find_language_columns(cells, langs, columns, str(path), sample[index + 1 :])
        for index, cells in enumerate(sample[:HEADER_SEARCH_ROWS])
    )


def _require_layout(
    location: str, header: Cells, rows: Sequence[Cells], langs: Sequence[str], columns: Sequence[str] | None
) -> Layout:
    """Return the result of `detect_named_layout`, or raise `MissingColumnsError`."""
    layout = detect_named_layout(location, header, rows, langs, columns)
    if layout is None:
        raise _create_missing_fields_error(location, header, langs)
    return layout


def _create_missing_fields_error(location: str, header: Cells, langs: Sequence[str]) -> MissingColumnsError:
    return MissingColumnsError(
        f"{location}: cannot tell which of the fields {', '.join(header)} hold {' and '.join(langs)}. "
        "Name them with --columns A,B.",
        [header],
    )


def _format_scalar(value: Any) -> str:
    """Return `value` as text. A missing value is blank, and a whole number has no decimal point."""
    if value is None or value != value:  # pandas writes a missing text as NaN.
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _convert_to_text(value: Any, path: Path, number: int) -> str:
    """Return a scalar field of the record `number` of `path` as text. Raise `UserError` for any other field."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise UserError(f"{path}, record {number}: a field holds {type(value).__name__}, not text. Check --columns.")
    return _format_scalar(value)
