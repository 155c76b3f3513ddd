"""An index of the shards: their streams, row groups and row counts. It stores nothing for each row.

A group is the set of rows that come from one sentence pair or one monolingual sentence. It is the unit of sampling.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cswcommon.errors import UserError
from cswcommon.files import hash_file
from cswcommon.languages import Direction, normalize_code
from cswcommon.shards import REQUIRED_COLUMNS, STREAM_KEY, RowKind, list_shard_files, open_shard
from nmttrain.config import DataConfig

TEXT_COLUMNS = ("source", "target")
LABEL_COLUMNS = ("kind", "source_lang", "target_lang")
_INTEGER_COLUMNS = ("group", "variant")
_FOOTER_CACHE_SIZE = 32


class Dataset(NamedTuple):
    """Shards, and a multiplier for their sampling probability."""

    path: Path
    weight: float = 1.0

    @classmethod
    def parse(cls, argument: str | Path) -> Self:
        """Parse `PATH` or `PATH:WEIGHT`. An existing path that contains a colon is taken whole."""
        path, _, weight = str(argument).rpartition(":")
        if Path(argument).exists() or not path or not Path(path).exists():
            return cls(Path(argument))
        if not weight.replace(".", "", 1).isdecimal() or not float(weight):
            raise UserError(f"--data {argument}: the weight must be a positive number, like {path}:2, got {weight!r}.")
        return cls(Path(path), float(weight))


class RowLabel(NamedTuple):
    """A row's values in `LABEL_COLUMNS`, with normalized language codes."""

    kind: str
    source: str
    target: str

    @property
    def direction(self) -> Direction:
        return Direction(self.source, self.target)


class RowGroup(NamedTuple):
    """A Parquet row group, the unit of reading."""

    path: Path
    row_group_index: int
    group_count: int


@dataclass
class Stream:
    """A dataset's rows for one language pair, or for one monolingual language."""

    name: str
    weight: float
    row_groups: list[RowGroup] = field(default_factory=list)
    row_counts: Counter[RowLabel] = field(default_factory=Counter)

    @property
    def group_count(self) -> int:
        return count_groups(self.row_groups)


class RowGroupData(NamedTuple):
    """The content of a row group."""

    table: pa.Table
    labels: list[RowLabel]  # Distinct.
    label_indices: np.ndarray  # (rows,): indices into `labels`.
    group_indices: np.ndarray  # (rows,): counted from 0 within the row group.


def count_groups(row_groups: Sequence[RowGroup]) -> int:
    return sum(row_group.group_count for row_group in row_groups)


def read_row_group(path: Path, row_group_index: int, include_text: bool = True) -> RowGroupData:
    """Read and validate one row group. String columns stay dictionary-encoded."""
    footer = _read_footer(path)
    column_names = footer.schema.to_arrow_schema().names
    for name in REQUIRED_COLUMNS:
        if name not in column_names:
            raise UserError(f"{path} lacks the column {name}. Shards need {', '.join(REQUIRED_COLUMNS)}.")
    requested_strings = LABEL_COLUMNS + TEXT_COLUMNS if include_text else LABEL_COLUMNS
    string_columns = [name for name in requested_strings if name in column_names]
    integer_columns = [name for name in _INTEGER_COLUMNS if name in column_names]
    with open_shard(path, metadata=footer, read_dictionary=string_columns) as file:
        table = file.read_row_group(row_group_index, string_columns + integer_columns, use_threads=False)
        table = table.combine_chunks()
        for name in string_columns:
            has_forbidden_nulls = table[name].null_count and name != "kind"
            if not pa.types.is_dictionary(table[name].type) or has_forbidden_nulls:
                raise UserError(f"{path}: the column {name} must hold text in every row. Fix or drop the other rows.")
        return RowGroupData(table, *_encode_labels(table), compute_group_indices(table))


def _read_footer(path: Path) -> pq.FileMetaData:
    """Return a shard's Parquet footer. It is cached, as parsing it for each row group would take quadratic time."""
    status = path.stat()
    return _read_footer_version(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=_FOOTER_CACHE_SIZE)
def _read_footer_version(path: Path, modification_time_ns: int, byte_count: int) -> pq.FileMetaData:
    """Parse the footer of `path`. The other arguments are only part of the cache key."""
    with open_shard(path) as file:
        return file.metadata


def _encode_labels(table: pa.Table) -> tuple[list[RowLabel], np.ndarray]:
    """Return the distinct labels of `table`, and each row's index into them. A missing kind counts as parallel."""
    combined_indices = np.zeros(len(table), np.int64)
    column_values = []
    for name in LABEL_COLUMNS:
        if name in table.column_names:
            column = table[name].chunk(0)
        else:
            column = pa.nulls(len(table), pa.string()).dictionary_encode()
        values = [*column.dictionary.to_pylist(), RowKind.PARALLEL.value]
        combined_indices = combined_indices * len(values) + column.indices.fill_null(len(values) - 1).to_numpy()
        column_values.append(values)
    encoded = pa.array(combined_indices).dictionary_encode()
    value_indices = np.unravel_index(encoded.dictionary.to_numpy(), [len(values) for values in column_values])
    kinds, sources, targets = column_values
    labels = [
        RowLabel(kinds[kind_index], normalize_code(sources[source_index]), normalize_code(targets[target_index]))
        for kind_index, source_index, target_index in zip(*value_indices, strict=True)
    ]
    return labels, encoded.indices.to_numpy()


def compute_group_indices(table: pa.Table) -> np.ndarray:
    """Number the runs of equal `group` values from 0. Without that column, each row is its own group."""
    if "group" not in table.column_names:
        return np.arange(len(table))
    starts_group = pc.not_equal(table["group"][1:], table["group"][:-1]).fill_null(True).to_numpy()
    return np.concatenate([[0], np.cumsum(starts_group)])


def index_streams(
    datasets: Sequence[Dataset],
    split: str,
    includes_direction: Callable[[Direction], bool] = lambda _: True,
    resolve_path: Callable[[Path], Path] = Path,
) -> list[Stream]:
    """Return the streams of `split` that have rows in a direction for which `includes_direction` is true.

    `resolve_path` returns the file to read for a shard.
    """
    streams: dict[tuple[int, str], Stream] = {}
    for dataset_index, dataset in enumerate(datasets):
        for path in map(resolve_path, list_shard_files(dataset.path, split)):
            row_groups, all_counts = _index_file(path)
            row_counts = {label: count for label, count in all_counts.items() if includes_direction(label.direction)}
            if not row_counts:
                continue
            stored_name = (_read_footer(path).metadata or {}).get(STREAM_KEY, b"").decode()
            name = stored_name or "-".join(sorted({language for label in row_counts for language in label.direction}))
            display_name = f"{dataset.path} {name}" if len(datasets) > 1 else name
            stream = streams.setdefault((dataset_index, name), Stream(display_name, dataset.weight))
            stream.row_groups += row_groups
            stream.row_counts.update(row_counts)
    return list(streams.values())


def _index_file(path: Path) -> tuple[list[RowGroup], Counter[RowLabel]]:
    """Return a shard's non-empty row groups, and its row count for each label."""
    footer = _read_footer(path)
    row_groups = []
    row_counts: Counter[RowLabel] = Counter()
    for row_group_index in range(footer.num_row_groups):
        if not footer.row_group(row_group_index).num_rows:
            continue
        data = read_row_group(path, row_group_index, include_text=False)
        row_groups.append(RowGroup(path, row_group_index, int(data.group_indices[-1]) + 1))
        for label, count in zip(data.labels, np.bincount(data.label_indices).tolist(), strict=True):
            row_counts[label] += count
    return row_groups, row_counts


def index_training_streams(
    datasets: Sequence[Dataset], config: DataConfig, resolve_path: Callable[[Path], Path] = Path
) -> list[Stream]:
    """Return the training streams. Raise `UserError` if a dataset or one of `config.directions` has no rows."""
    for dataset in datasets:
        if not list_shard_files(dataset.path, "train"):
            raise UserError(f"{dataset.path} has no training shards (train/*.parquet). Check --data.")
    streams = index_streams(datasets, "train", config.includes_direction, resolve_path)
    available = {label.direction for label in collect_labels(streams)}
    for direction in config.parsed_directions:
        if direction not in available:
            raise UserError(f"The shards have no {direction} rows. Check --directions.")
    if not streams:
        raise UserError("The training shards have no rows. Check --data.")
    return streams


def collect_labels(streams: Sequence[Stream]) -> set[RowLabel]:
    return {label for stream in streams for label in stream.row_counts}


def compute_fingerprint(datasets: Sequence[Dataset]) -> list[list[float | str]]:
    """Return each dataset's weight followed by the hashes of its train and valid shards, independent of their paths."""
    fingerprint: list[list[float | str]] = []
    for dataset in datasets:
        paths = list_shard_files(dataset.path, "train") + list_shard_files(dataset.path, "valid")
        fingerprint.append([dataset.weight, *map(hash_file, paths)])
    return fingerprint


def compute_sampling_probabilities(streams: Sequence[Stream], temperature: float) -> np.ndarray:
    """Return each stream's share of the sampled groups: proportional to weight * group_count ** (1 / temperature)."""
    group_counts = np.array([stream.group_count for stream in streams])
    weights = (group_counts / group_counts.max()) ** (1 / temperature) * [stream.weight for stream in streams]
    return weights / weights.sum()
