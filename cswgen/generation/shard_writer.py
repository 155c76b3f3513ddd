"""Writing generated rows as one Parquet shard."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cswcommon.files import write_atomically
from cswcommon.languages import Direction
from cswcommon.ragged import Ragged
from cswcommon.shards import REQUIRED_COLUMNS, SCHEMA, SPAN_TYPE, STREAM_KEY
from cswgen.augmentation.edits import SPAN_FIELD_COUNT, MixedTexts
from cswgen.generation.row_generators import generate_rows
from cswgen.generation.shard_context import NO_VARIANT, GeneratedRows, ShardContext
from cswgen.generation.statistics import RowKey

GROUPS_PER_ROW_GROUP = 1000  # The trainer reads and shuffles one row group at a time.

# Text is passed to the writer as dictionary arrays, which is fast. Without Arrow's schema, it is read back as strings.
_WRITER_OPTIONS = {
    "compression": "zstd",
    "compression_level": 1,
    "write_statistics": False,
    "store_schema": False,
    "use_dictionary": [*REQUIRED_COLUMNS, "kind", *(f"spans.list.element.{name}" for name in SPAN_TYPE.names)],
    "dictionary_pagesize_limit": 1 << 30,  # Bytes. Large enough that the writer never falls back to plain encoding.
}


def write_shard(path: Path, shard: ShardContext, record_indices: np.ndarray) -> None:
    """Generate the rows of the sorted `record_indices`, write them to `path`, and count them in `shard.statistics`.

    No file is written if there are no rows.
    """
    tables = _generate_row_groups(shard, record_indices)
    table = next(tables, None)
    if table is None:
        return
    with (
        write_atomically(path) as temporary_path,
        pq.ParquetWriter(temporary_path, table.schema, **_WRITER_OPTIONS) as writer,
    ):
        writer.add_key_value_metadata(build_stream_metadata(shard.side_languages))
        while table is not None:
            writer.write_table(table, row_group_size=len(table))
            table = next(tables, None)


def build_stream_metadata(languages: Iterable[str]) -> dict[bytes, str]:
    """Return the Parquet metadata that assigns a shard to the stream of `languages`."""
    return {STREAM_KEY: "-".join(sorted(languages))}


def build_span_column(spans: Ragged, languages: pa.Array) -> pa.ListArray:
    """Convert rows of (start, end, index into `languages`) to the `spans` column."""
    starts, ends, language_indices = np.ascontiguousarray(spans.values.T)
    structs = pa.StructArray.from_arrays([starts, ends, _take_encoded(languages, language_indices)], SPAN_TYPE.names)
    return pa.ListArray.from_arrays(spans.offsets.astype(np.int32), structs)


def _generate_row_groups(shard: ShardContext, record_indices: np.ndarray) -> Iterator[pa.Table]:
    """Yield a table for every GROUPS_PER_ROW_GROUP records that have any rows."""
    for start in range(0, len(record_indices), GROUPS_PER_ROW_GROUP):
        row_group_records = record_indices[start : start + GROUPS_PER_ROW_GROUP]
        parts = [rows for rows in generate_rows(shard, row_group_records) if len(rows.target_indices)]
        for rows in parts:
            _count_rows(shard, rows)
        if parts:
            yield _build_table(shard, row_group_records, parts)


def _count_rows(shard: ShardContext, rows: GeneratedRows) -> None:
    """Add `rows` to `shard.statistics`, by direction."""
    language_count = len(shard.languages)
    counts = np.bincount(rows.source_languages * language_count + shard.get_language_indices(rows.target_indices))
    for direction_index in np.flatnonzero(counts).tolist():
        source_index, target_index = divmod(direction_index, language_count)
        direction = Direction(shard.languages[source_index], shard.languages[target_index])
        shard.statistics.row_counts[RowKey(rows.kind, direction)] += int(counts[direction_index])


def _build_table(shard: ShardContext, record_indices: np.ndarray, parts: Sequence[GeneratedRows]) -> pa.Table:
    """Merge `parts`, the rows of `record_indices`, into one table, in which each group's rows are adjacent."""
    sentence_indices = shard.get_sentence_indices(record_indices)
    original_texts = shard.texts.take(sentence_indices)
    sources, source_indices = _concatenate_sources(original_texts, sentence_indices, parts)
    kinds = list(dict.fromkeys(str(rows.kind) for rows in parts))
    kind_indices = np.concatenate([np.full(len(rows.target_indices), kinds.index(rows.kind)) for rows in parts])
    source_languages = np.concatenate([rows.source_languages for rows in parts])
    target_indices = np.concatenate([rows.target_indices for rows in parts])
    variants = np.concatenate([rows.variants for rows in parts])

    row_records = shard.get_record_indices(target_indices)
    order = np.argsort(row_records, kind="stable")
    source_indices = source_indices[order]
    target_indices = target_indices[order]
    variants = variants[order]
    languages = pa.array(shard.languages)
    columns = {
        "source": _take_encoded(sources.texts, source_indices),
        "target": _take_encoded(original_texts, sentence_indices.searchsorted(target_indices)),
        "source_lang": _take_encoded(languages, source_languages[order]),
        "target_lang": _take_encoded(languages, shard.get_language_indices(target_indices)),
        "group": shard.records.groups[row_records[order]],
        "variant": pa.array(variants, pa.int16(), mask=variants == NO_VARIANT),
        "kind": _take_encoded(pa.array(kinds), kind_indices[order]),
        "spans": build_span_column(sources.spans.take(source_indices), languages),
    }
    return pa.table(columns).select(SCHEMA.names)


def _concatenate_sources(
    original_texts: pa.StringArray, sentence_indices: np.ndarray, parts: Sequence[GeneratedRows]
) -> tuple[MixedTexts, np.ndarray]:
    """Return `original_texts` followed by the mixed sources of `parts`, and the index of each row's source in them.

    `sentence_indices` are the sorted sentence indices of `original_texts`.
    """
    texts = [original_texts]
    spans = [Ragged(np.empty((0, SPAN_FIELD_COUNT), np.int32), np.zeros(len(original_texts) + 1, np.int64))]
    source_indices = []
    for rows in parts:
        if rows.mixed_sources is None:
            source_indices.append(sentence_indices.searchsorted(rows.source_indices))
        else:
            source_indices.append(rows.source_indices + sum(map(len, texts)))
            texts.append(rows.mixed_sources.texts)
            spans.append(rows.mixed_sources.spans)
    return MixedTexts(pa.concat_arrays(texts), Ragged.concat(spans)), np.concatenate(source_indices)


def _take_encoded(values: pa.Array, indices: np.ndarray) -> pa.DictionaryArray:
    """Return `values[indices]` as a dictionary array whose dictionary has no duplicates.

    Given duplicates, the Parquet writer leaves uninitialized bytes in the file, which is then not reproducible.
    """
    encoded = values.dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices.to_numpy()[indices], encoded.dictionary, safe=False)
