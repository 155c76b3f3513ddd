"""Splitting corpora into chunks on disk, then normalizing, tokenizing and filtering each chunk."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from cswcommon.errors import UserError
from cswcommon.files import read_json, write_atomically, write_json
from cswcommon.normalization import normalize_text
from cswcommon.progress import create_progress_bar
from cswcommon.readers.lines import read_lines
from cswgen.corpus.arrow_io import get_text_columns, read_arrow_file, write_arrow_file
from cswgen.corpus.chunks import Chunk, CorpusSource, get_status_path, select_training_chunks
from cswgen.corpus.deduplication import mark_duplicates, write_hash_index
from cswgen.corpus.filters import FilterRules, FilterStatus
from cswgen.corpus.tokenization import tokenize_sentences
from cswgen.execution.task_runner import Task, TaskRunner

# A chunk ends with the batch of records that reaches either limit.
CHUNK_RECORD_COUNT = 25_000
_CHUNK_BYTE_COUNT = 24_000_000


def preprocess_sources(
    sources: Sequence[CorpusSource],
    directory: Path,
    rules: FilterRules,
    pretokenized: bool,
    runner: TaskRunner,
    other_record_count: int = 0,
) -> list[Chunk]:
    """Split `sources` into tokenized chunks in the scratch `directory`, and filter the training records by `rules`.

    With `pretokenized`, the words are the space-separated items. `other_record_count` is the number of records that
    the job has besides `sources`, for deciding whether `runner` starts a process pool.
    """
    chunks = _split_into_chunks(sources, directory, runner)
    runner.set_job_size(other_record_count + sum(chunk.record_count for chunk in chunks))
    tasks = [
        Task(
            f"{directory.name}/{chunk.index:05d}",
            partial(_preprocess_chunk, chunk, rules, pretokenized),
            [chunk.get_path("words"), chunk.get_path("hashes")],
        )
        for chunk in chunks
    ]
    runner.run_tasks("Tokenizing", tasks)
    _write_statuses(chunks, get_status_path(directory), rules.keep_duplicates)
    return chunks


def _split_into_chunks(sources: Sequence[CorpusSource], directory: Path, runner: TaskRunner) -> list[Chunk]:
    """Return the chunks of `sources`, writing their raw files unless an interrupted job has written them all."""
    index_path = directory / "chunks.json"
    if not index_path.exists():
        write_json(index_path, _write_raw_chunks(sources, directory, runner))
    return [
        Chunk(sources[source_index], directory, chunk_index, first_row, record_count)
        for source_index, chunk_index, first_row, record_count in read_json(index_path)
    ]


def _write_raw_chunks(sources: Sequence[CorpusSource], directory: Path, runner: TaskRunner) -> list[list[int]]:
    """Copy `sources` into chunk files, and return [source index, chunk index, first row, record count] for each.

    This reads all the input, so a malformed file is reported before the expensive steps.
    """
    index_entries: list[list[int]] = []
    row_count = 0
    with create_progress_bar("Reading", unit=" lines", unit_scale=True) as bar:
        for source_index, source in enumerate(sources):
            for table in _read_raw_tables(source):
                chunk = Chunk(source, directory, len(index_entries), row_count, len(table))
                write_arrow_file(chunk.get_path("raw"), table)
                index_entries.append([source_index, chunk.index, chunk.first_row, chunk.record_count])
                row_count += chunk.record_count
                bar.update(chunk.record_count)
                if chunk.first_row < 2 * CHUNK_RECORD_COUNT <= row_count:  # The job is now known to need the pool.
                    runner.warm_up_workers(_load_tokenizer)
    return index_entries


def _load_tokenizer() -> None:
    """Import the tokenizer's libraries, by tokenizing one sentence."""
    tokenize_sentences(pa.array(["A word."]), "en")


def _read_raw_tables(source: CorpusSource) -> Iterator[pa.Table]:
    """Yield the records of `source` as one table for each chunk."""
    pending: list[pa.RecordBatch] = []
    record_count = byte_count = 0
    batches = _read_record_batches(source)
    for batch in _append_links(batches, source, source.links_path) if source.links_path else batches:
        pending.append(batch)
        record_count += len(batch)
        byte_count += batch.get_total_buffer_size()
        if record_count >= CHUNK_RECORD_COUNT or byte_count >= _CHUNK_BYTE_COUNT:
            yield pa.Table.from_batches(pending)
            pending = []
            record_count = byte_count = 0
    if pending:
        yield pa.Table.from_batches(pending)


def _read_record_batches(source: CorpusSource) -> Iterator[pa.RecordBatch]:
    """Yield batches of `source` with the columns `line`, and `text_0`, `text_1`... for its languages."""
    for line_numbers, sides in source.corpus.read_batches():
        columns = {"line": pa.array(line_numbers, pa.int64())}
        try:
            for side, texts in enumerate(sides):
                columns[f"text_{side}"] = pa.array(texts, pa.string())
        except UnicodeError as error:
            raise UserError(f"{source.corpus.name}, after line {line_numbers[0]}: {error}. Fix that text.") from error
        yield pa.record_batch(columns)


def _append_links(
    batches: Iterator[pa.RecordBatch], source: CorpusSource, links_path: Path
) -> Iterator[pa.RecordBatch]:
    """Add each record's line of `links_path` and its line number, as the columns `imported` and `imported_line`."""
    link_lines = read_lines(links_path)
    pair_count = 0
    for batch in batches:
        lines = list(islice(link_lines, len(batch)))
        if len(lines) < len(batch):
            total_pair_count = pair_count + len(batch) + sum(map(len, batches))
            raise _build_line_count_error(source, pair_count + len(lines), total_pair_count)
        line_numbers = np.arange(pair_count, pair_count + len(batch)) + 1
        batch = batch.append_column("imported", pa.array(lines, pa.string()))
        yield batch.append_column("imported_line", pa.array(line_numbers))
        pair_count += len(batch)
    extra_line_count = max((count for count, line in enumerate(link_lines, 1) if line.strip()), default=0)
    if extra_line_count:
        raise _build_line_count_error(source, pair_count + extra_line_count, pair_count)


def _build_line_count_error(source: CorpusSource, line_count: int, pair_count: int) -> UserError:
    return UserError(
        f"{source.links_path} has {line_count:,} lines but {source.corpus.name} has {pair_count:,} pairs. "
        "Give one line of links for each pair, before cleaning."
    )


def _preprocess_chunk(chunk: Chunk, rules: FilterRules, pretokenized: bool) -> dict[str, int]:
    """Normalize, tokenize, hash and filter the raw records of `chunk`, and write its `words` and `hashes` files."""
    raw_table = read_arrow_file(chunk.get_path("raw"))
    langs = chunk.source.corpus.langs
    sentences = [list(map(normalize_text, side.to_pylist())) for side in get_text_columns(raw_table)]
    texts = [pa.array(side, pa.string()) for side in sentences]
    words = [tokenize_sentences(side, language, pretokenized) for side, language in zip(texts, langs, strict=True)]
    encoded_records = ("\n".join(record).encode() for record in zip(*sentences, strict=True))
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, encoded_records), np.uint64, len(raw_table))
    if chunk.source.split == "train":
        statuses = rules.classify_records(texts, words)
    else:
        statuses = np.full(len(raw_table), FilterStatus.KEPT, np.uint8)

    columns = {name: raw_table[name] for name in raw_table.column_names}
    columns |= {"group": hashes.view(np.int64), "fate": statuses}
    for side in range(len(langs)):
        columns |= {f"text_{side}": texts[side], f"words_{side}": words[side].to_arrow()}
    write_arrow_file(chunk.get_path("words"), pa.table(columns))
    write_hash_index(chunk.get_path("hashes"), hashes, statuses, chunk.first_row)
    return {}


def _write_statuses(chunks: Sequence[Chunk], status_path: Path, keep_duplicates: bool) -> None:
    """Concatenate the statuses of `chunks` into `status_path`, and mark duplicates among the training records."""
    with write_atomically(status_path) as partial_path:
        with partial_path.open("wb") as file:
            for chunk in chunks:
                file.write(chunk.read_table()["fate"].to_numpy().tobytes())
        if not keep_duplicates:
            training_chunks = select_training_chunks(chunks)
            index_paths = [chunk.get_path("hashes") for chunk in training_chunks]
            mark_duplicates(index_paths, partial_path, sum(chunk.record_count for chunk in training_chunks))
