"""`generate --mixed`: human-written mixed sentences, with a translation into one language or both."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from cswcommon.files import write_atomically
from cswcommon.language_tagger import LanguageTagger, LocatedWords
from cswcommon.languages import Direction
from cswcommon.shards import SCHEMA, RowKind
from cswgen.analysis.language_tags import convert_tags_to_spans
from cswgen.generation.decontamination import find_contaminated_records
from cswgen.generation.mixed_files import HumanCorpus, Record, is_complete_record
from cswgen.generation.shard_writer import GROUPS_PER_ROW_GROUP, build_span_column, build_stream_metadata
from cswgen.generation.statistics import HELD_OUT_REASON, RowKey, SplitStatistics


def write_human_shard(path: Path, corpus: HumanCorpus, tagger: LanguageTagger, held_out_path: Path) -> SplitStatistics:
    """Write a row to `path` for each translation in `corpus`, and return the counts of rows and dropped records.

    `tagger` predicts the matrix languages and the spans. `held_out_path` is a file of `write_held_out_hashes`.
    No file is written if there are no rows.
    """
    statistics = SplitStatistics()
    words = LocatedWords.from_texts(corpus.texts[0])
    matrix_languages, tags = tagger.predict_languages(words)
    rows = []
    record_indices = []
    for record_index, record, group in _filter_records(corpus, held_out_path, statistics.drop_counts):
        source, *targets = record
        matrix_language = tagger.languages[matrix_languages[record_index]]
        for target_language, target in zip(corpus.target_languages, targets, strict=True):
            if not target:
                continue
            rows.append(
                {
                    "source": source,
                    "target": target,
                    "source_lang": matrix_language,
                    "target_lang": target_language,
                    "group": group,
                    "variant": None,
                    "kind": RowKind.HUMAN.value,
                }
            )
            record_indices.append(record_index)
            statistics.row_counts[RowKey(RowKind.HUMAN, Direction(matrix_language, target_language))] += 1
    if rows:
        spans = convert_tags_to_spans(words, matrix_languages, tags).take(np.array(record_indices))
        table = pa.Table.from_pylist(rows).append_column("spans", build_span_column(spans, pa.array(tagger.languages)))
        _write_table(path, table, corpus.language_pair)
    return statistics


def _filter_records(
    corpus: HumanCorpus, held_out_path: Path, drop_counts: Counter[str]
) -> Iterator[tuple[int, Record, int]]:
    """Yield the (index, record, group) of each record that is kept, and count the others in `drop_counts`.

    Incomplete records are dropped from any split, and held-out and duplicate ones from the training split only.
    """
    is_training = corpus.split == "train"
    is_contaminated = np.zeros(len(corpus.texts[0]), bool)
    if is_training:
        is_contaminated = find_contaminated_records(corpus.texts, held_out_path)
    occurrence_counts: Counter[Record] = Counter()
    for index, record in enumerate(zip(*(column.to_pylist() for column in corpus.texts), strict=True)):
        occurrence_counts[record] += 1
        if not is_complete_record(record):
            drop_counts["empty"] += 1
        elif is_contaminated[index]:
            drop_counts[HELD_OUT_REASON] += 1
        elif is_training and occurrence_counts[record] > 1:
            drop_counts["duplicate"] += 1
        else:
            key = "\n".join([*record, str(occurrence_counts[record])])
            yield index, record, xxhash.xxh3_64_intdigest(key.encode()) >> 1  # The shift makes it fit in an int64.


def _write_table(path: Path, table: pa.Table, language_pair: Sequence[str]) -> None:
    """Write `table` as a shard of the stream `language_pair`, starting row groups only at group boundaries."""
    schema = SCHEMA.with_metadata(build_stream_metadata(language_pair))
    group_starts = np.flatnonzero(np.diff(table["group"].to_numpy(), prepend=-1))
    row_group_bounds = [*group_starts[::GROUPS_PER_ROW_GROUP].tolist(), len(table)]
    with (
        write_atomically(path) as temporary_path,
        pq.ParquetWriter(temporary_path, schema, compression="zstd") as writer,
    ):
        for start, end in pairwise(row_group_bounds):
            writer.write_table(table[start:end].cast(schema))
