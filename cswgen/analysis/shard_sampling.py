"""Sampling rows from all over a split, without reading all of its shards."""

import random
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cswcommon.errors import UserError
from cswcommon.shards import SCHEMA, RowKind, list_shard_files, open_shard

type ShardRow = dict[str, Any]  # Column name -> value.

_SOURCE_SAMPLE_ROW_COUNT = 400_000  # No further row group is read after this many rows.
_MIN_SAMPLED_ROW_GROUPS = 10


def require_shard_files(shard_directory: Path, split: str) -> list[Path]:
    """Return the Parquet files of `split`. Raises UserError if there are none."""
    paths = list_shard_files(shard_directory, split)
    if not paths:
        raise UserError(f"{shard_directory} has no {split} shards. Check the path and --split.")
    return paths


def sample_sources_by_kind(shard_directory: Path, split: str) -> dict[str, pa.Table]:
    """Return each row kind's distinct sources, with the columns `source`, `source_lang`, `kind` and `spans`.

    A large split is sampled by row group.
    """
    tables = []
    row_count = 0
    for path, row_group_index in _list_shuffled_row_groups(shard_directory, split, seed=0):
        with open_shard(path) as shard:
            for column in ("kind", "spans"):
                if column not in shard.schema_arrow.names:
                    raise UserError(f"{path} has no {column} column. Pass its sources as raw text, with --aligned.")
            table = shard.read_row_group(row_group_index, ["source", "source_lang", "kind", "spans"])
        tables.append(_drop_repeated_sources(table))
        row_count += len(table)
        if row_count >= _SOURCE_SAMPLE_ROW_COUNT:
            break
    sample = pa.concat_tables(tables or [SCHEMA.empty_table()])
    kinds = sorted(sample["kind"].unique().to_pylist())
    return {kind: sample.filter(pc.equal(sample["kind"], kind)) for kind in kinds}


def sample_rows(shard_directory: Path, split: str, kind: str | None, row_count: int, seed: int) -> list[ShardRow]:
    """Return up to `row_count` random rows of `kind`, from different groups and several row groups.

    If `kind` is None, rows of any kind but parallel are preferred. Raises UserError if no row matches.
    """
    rng = random.Random(seed)
    samples: list[list[ShardRow]] = []  # One list for each row group that has matching rows.
    for path, row_group_index in _list_shuffled_row_groups(shard_directory, split, seed):
        with open_shard(path) as shard:
            row_indices = _sample_row_indices(shard, row_group_index, kind, rng)[:row_count]
            if row_indices:
                samples.append(shard.read_row_group(row_group_index).take(row_indices).to_pylist())
        if len(samples) >= min(row_count, _MIN_SAMPLED_ROW_GROUPS) and sum(map(len, samples)) >= row_count:
            break
    if not samples:
        raise UserError(f"{shard_directory} has no {kind or 'such'} rows in {split}. Check --kind and --split.")
    interleaved_rows = [row for rows in zip_longest(*samples) for row in rows if row is not None]
    return interleaved_rows[:row_count]


def _list_shuffled_row_groups(shard_directory: Path, split: str, seed: int) -> list[tuple[Path, int]]:
    """Return the (path, row group index) of every row group of `split`, in random order."""
    row_groups = []
    for path in require_shard_files(shard_directory, split):
        with open_shard(path) as shard:
            row_groups += [(path, index) for index in range(shard.num_row_groups)]
    random.Random(seed).shuffle(row_groups)
    return row_groups


def _drop_repeated_sources(table: pa.Table) -> pa.Table:
    """Drop each row whose source and kind equal the previous row's, as those of one mixed sentence's rows do."""
    repeats_source = pc.equal(table["source"][1:], table["source"][:-1])
    repeats_kind = pc.equal(table["kind"][1:], table["kind"][:-1])
    keep_mask = np.ones(len(table), bool)
    keep_mask[1:] = ~pc.and_(repeats_source, repeats_kind).to_numpy()
    return table.filter(keep_mask)


def _sample_row_indices(shard: pq.ParquetFile, row_group_index: int, kind: str | None, rng: random.Random) -> list[int]:
    """Return, in random order, the index of one random matching row from each group of a row group."""
    row_count = shard.metadata.row_group(row_group_index).num_rows
    columns = shard.read_row_group(row_group_index, ["kind", "group"]).to_pydict()  # Both are optional.
    row_kinds = columns.get("kind") or [RowKind.PARALLEL] * row_count
    groups = columns.get("group") or range(row_count)
    mixed_kinds = set(row_kinds) - {RowKind.PARALLEL}
    default_kinds = mixed_kinds or {RowKind.PARALLEL}
    selected_kinds = {kind} if kind else default_kinds
    row_indices = [index for index, row_kind in enumerate(row_kinds) if row_kind in selected_kinds]
    rng.shuffle(row_indices)
    index_by_group = {groups[index]: index for index in row_indices}
    return list(index_by_group.values())
