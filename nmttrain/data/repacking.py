"""Copying a user's Parquet file into the layout that the loader needs, if it has another.

The loader reads whole row groups, puts a whole group into one batch, and uses one variant of a group in an epoch.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cswcommon.files import hash_file, write_atomically
from cswcommon.shards import REQUIRED_COLUMNS, STREAM_KEY, RowKind, open_shard
from nmttrain.data.shard_index import LABEL_COLUMNS, TEXT_COLUMNS, compute_group_indices

logger = logging.getLogger(__name__)

_MAX_ROW_GROUP_ROWS = 20_000
_REPACKED_ROW_GROUP_ROWS = 2000
_MAX_GROUP_ROWS_PER_EPOCH = 32  # Enough for all the directions between six languages.
_MAX_UNLABELED_VARIANTS = 16
_READ_OPTIONS = {"buffer_size": 1 << 20, "pre_buffer": False}  # Otherwise a whole row group is read into memory.
_ARROW_SCHEMA_KEY = b"ARROW:schema"  # pyarrow and pandas add it when they rewrite one of cswgen's shards.


def repack_if_needed(path: Path, cache_directory: Path) -> Path:
    """Return the shard `path` if the loader can use it as it is, or else a copy of it under `cache_directory`."""
    with open_shard(path, **_READ_OPTIONS) as file:
        key_values = file.metadata.metadata or {}
        is_generated = STREAM_KEY in key_values and _ARROW_SCHEMA_KEY not in key_values
        column_names = file.schema_arrow.names
        if is_generated or not set(REQUIRED_COLUMNS) <= set(column_names):  # Indexing reports a missing column.
            return path
        reasons_by_column = _find_unusable_columns(file)
        max_row_count = max((file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)), default=0)
        if not reasons_by_column and max_row_count <= _MAX_ROW_GROUP_ROWS:
            return path
        for name, reason in reasons_by_column.items():
            logger.warning(f"{path}: ignoring the column {name}, because {reason}.")
        repacked_path = cache_directory / hash_file(path) / path.name
        if not repacked_path.exists():
            logger.info(f"{path}: training on a copy with row groups of {_REPACKED_ROW_GROUP_ROWS:,} rows.")
            usable_names = {*TEXT_COLUMNS, *LABEL_COLUMNS, "group", "variant"} - reasons_by_column.keys()
            _write_copy(file, [name for name in column_names if name in usable_names], repacked_path)
    return repacked_path


def _find_unusable_columns(file: pq.ParquetFile) -> dict[str, str]:
    """Return those of the columns `group` and `variant` of `file` that have another meaning, each with the reason."""
    names = [name for name in ("group", "variant", "kind") if name in file.schema_arrow.names]
    reasons = {}
    has_variants = "variant" in names
    if has_variants and not ("group" in names and all(map(_has_valid_variants, _read_whole_groups(file, names)))):
        reasons["variant"] = "it does not number each group's alternatives from 0"
        has_variants = False
    if "group" not in names:
        return reasons
    for table in _read_whole_groups(file, names):
        group_indices = compute_group_indices(table)
        if has_variants:
            group_indices = group_indices[_get_variants(table) <= 0]
        if np.bincount(group_indices).max(initial=0) > _MAX_GROUP_ROWS_PER_EPOCH:
            reason = f"over {_MAX_GROUP_ROWS_PER_EPOCH} consecutive rows have one group, and would share a batch"
            return {name: reason for name in ("group", "variant") if name in names} | reasons
    return reasons


def _get_variants(table: pa.Table) -> np.ndarray:
    """Return each row's variant, or -1 for a row that is used in every epoch."""
    return table["variant"].cast(pa.float64(), safe=False).fill_null(-1).to_numpy()


def _has_valid_variants(table: pa.Table) -> bool:
    """Return whether only cswgen's mixed kinds have a `variant` in `table`, or each group's variants count from 0."""
    variant_type = table["variant"].type
    if not (pa.types.is_integer(variant_type) or pa.types.is_floating(variant_type)):  # pandas has floats for nulls.
        return pa.types.is_null(variant_type)
    variants = _get_variants(table)
    has_variant = variants >= 0
    if (variants % 1 != 0).any():
        return False
    if "kind" in table.column_names:
        kinds = set(table["kind"].filter(has_variant).unique().to_pylist())
        if kinds <= set(RowKind) - {RowKind.PARALLEL, RowKind.HUMAN}:
            return True
    if variants.max() >= _MAX_UNLABELED_VARIANTS:
        return False
    keys = (compute_group_indices(table) * _MAX_UNLABELED_VARIANTS + variants)[has_variant]
    return bool(np.isin(keys[variants[has_variant] > 0] - 1, keys).all())


def _read_whole_groups(file: pq.ParquetFile, column_names: Sequence[str]) -> Iterator[pa.Table]:
    """Yield `column_names` of `file` in nonempty tables that end where a group does, unless it fills a whole table."""
    remainder: list[pa.Table] = []
    for batch in file.iter_batches(_REPACKED_ROW_GROUP_ROWS, columns=column_names, use_threads=False):
        table = pa.concat_tables([*remainder, pa.table(batch)]).combine_chunks()
        remainder = []
        if "group" in column_names and len(table):
            group_indices = compute_group_indices(table)
            if last_group_start := group_indices.searchsorted(group_indices[-1]):
                remainder = [table[last_group_start:]]
                table = table[:last_group_start]
        if len(table):
            yield table
    yield from remainder


def _write_copy(file: pq.ParquetFile, column_names: Sequence[str], path: Path) -> None:
    """Write `column_names` of `file` to `path`, in small row groups that hold whole groups."""
    # A categorical column would repeat its whole dictionary in each row group.
    fields = map(file.schema_arrow.field, column_names)
    schema = pa.schema([(field.name, getattr(field.type, "value_type", field.type)) for field in fields])
    with write_atomically(path) as partial_path, pq.ParquetWriter(partial_path, schema, compression="zstd") as writer:
        if stream_name := (file.metadata.metadata or {}).get(STREAM_KEY):
            writer.add_key_value_metadata({STREAM_KEY: stream_name})
        for table in _read_whole_groups(file, column_names):
            writer.write_table(table.cast(schema))
