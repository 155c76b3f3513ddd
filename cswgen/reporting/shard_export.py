"""A split of shards as plain-text or JSON Lines files."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.files import write_atomically
from cswcommon.shards import REQUIRED_COLUMNS, RowKind, open_shard
from cswgen.analysis.shard_sampling import require_shard_files

_TEXT_COLUMNS = (*REQUIRED_COLUMNS, "kind")
_BATCH_SIZE = 16_384  # Rows.
_LINE_BREAK_REGEX = r"\r\n|[\n\v\f\r\x1c-\x1e\x{85}\x{2028}\x{2029}]"  # Whatever `str.splitlines` splits at.
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False)


def export_text_files(shard_directory: Path, split: str, output_directory: Path, overwrite: bool) -> list[Path]:
    """Write a file `SPLIT.COLUMN` for each text column, with a line for each row, and return their paths."""
    batches = _read_batches(require_shard_files(shard_directory, split), _TEXT_COLUMNS)
    paths = [output_directory / f"{split}.{column}" for column in _TEXT_COLUMNS]
    _write_line_files(paths, map(_get_text_columns, batches), overwrite)
    return paths


def export_json_lines(shard_directory: Path, split: str, output_directory: Path, overwrite: bool) -> list[Path]:
    """Write `SPLIT.jsonl`, with an object of all columns for each row, and return a list of its path."""
    batches = _read_batches(require_shard_files(shard_directory, split), columns=None)
    paths = [output_directory / f"{split}.jsonl"]
    _write_line_files(paths, ([_encode_json(batch.to_struct_array())] for batch in batches), overwrite)
    return paths


def _read_batches(shard_paths: Sequence[Path], columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
    """Yield the rows of all `shard_paths`, with those of `columns` that they have, or with all columns."""
    for path in shard_paths:
        with open_shard(path) as shard:
            yield from shard.iter_batches(_BATCH_SIZE, columns=columns)


def _write_line_files(paths: Sequence[Path], batches: Iterable[Sequence[pa.Array]], overwrite: bool) -> None:
    """Write `paths` atomically. Each of `batches` has an array of lines for each path; a null is an empty line."""
    with ExitStack() as stack:
        files = []
        for path in paths:
            temporary_path = stack.enter_context(write_atomically(path, overwrite))
            files.append(stack.enter_context(temporary_path.open("wb")))
        for columns in batches:
            for file, lines in zip(files, columns, strict=True):
                single_list = pa.ListArray.from_arrays([0, len(lines)], lines.cast(pa.string()).fill_null(""))
                file.writelines([pc.binary_join(single_list, "\n")[0].as_buffer(), b"\n"])


def _get_text_columns(batch: pa.RecordBatch) -> list[pa.Array]:
    """Return the _TEXT_COLUMNS of `batch`, with spaces for line breaks. Rows without a `kind` are parallel."""
    kinds = batch["kind"] if "kind" in batch.column_names else pa.repeat(RowKind.PARALLEL.value, len(batch))
    columns = [*batch.select(REQUIRED_COLUMNS).columns, kinds]
    return [pc.replace_substring_regex(column.cast(pa.string()), _LINE_BREAK_REGEX, " ") for column in columns]


def _encode_json(values: pa.Array) -> pa.StringArray:
    """Return `json.dumps` of each value, with Arrow operations and one Python call for each distinct string."""
    if pa.types.is_struct(values.type):
        pieces = []
        for index, (field, column) in enumerate(zip(values.type, values.flatten(), strict=True)):
            prefix = ", " if index else "{"
            pieces += [f"{prefix}{_JSON_ENCODER.encode(field.name)}: ", _encode_json(column)]
        texts = pc.if_else(values.is_valid(), pc.binary_join_element_wise(*pieces, "}", ""), None)
    elif pa.types.is_list(values.type):
        items = pc.binary_join(pa.ListArray.from_arrays(values.offsets, _encode_json(values.values)), ", ")
        texts = pc.if_else(values.is_valid(), pc.binary_join_element_wise("[", items, "]", ""), None)
    elif pa.types.is_integer(values.type):
        texts = values.cast(pa.string())
    else:
        encoded = values.dictionary_encode()
        distinct_texts = pa.array(map(_JSON_ENCODER.encode, encoded.dictionary.to_pylist()), pa.string())
        texts = distinct_texts.take(encoded.indices)
    return texts.fill_null("null")
