"""The `align` stage: preprocess the corpora, hold out pairs, train an aligner, and write each chunk's aligned pairs."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cswcommon.errors import UserError
from cswcommon.files import hash_file
from cswcommon.ragged import Ragged
from cswcommon.shards import SPLITS
from cswgen.alignment.aligned_corpus import (
    COMPRESSION,
    FORMAT,
    FORMAT_VERSION,
    SCORES_SUBDIRECTORY,
    AlignedPairs,
    format_corpus_hash,
    format_file_name,
)
from cswgen.alignment.aligners import ChunkAligner, check_aligner_name, compute_sample_fraction, prepare_aligner
from cswgen.alignment.links import import_links
from cswgen.alignment.minimal_units import extract_minimal_units
from cswgen.alignment.pair_scores import compute_alignment_scores
from cswgen.alignment.symmetrization import grow_diag_final_and
from cswgen.corpus.arrow_io import get_text_columns, get_word_columns, write_arrow_file
from cswgen.corpus.chunks import Chunk, CorpusSource, count_filter_statuses, select_training_chunks
from cswgen.corpus.filters import HOLDOUT_STATUSES, FilterRules, FilterStatus, format_drop_counts, get_drop_counts
from cswgen.corpus.preprocessing import preprocess_sources
from cswgen.corpus.quality.checks import check_corpora
from cswgen.corpus.quality.inspection import Findings, inspect_chunks
from cswgen.corpus.quality.reference import build_reference
from cswgen.corpus.sampling import hold_out_records, sample_words
from cswgen.corpus.truecasing import count_words
from cswgen.execution.output_directory import OutputDirectory
from cswgen.execution.task_runner import Task, TaskRunner

log = logging.getLogger(__name__)

# `--holdout auto` takes one pair in 20 for each split, up to 1,000.
_AUTO_HOLDOUT_DIVISOR = 20
_MAX_AUTO_HOLDOUT_SIZE = 1000


@dataclass(frozen=True)
class AlignmentConfig:
    """The options of `cswgen align` that determine its output. The field names are stored in manifests."""

    langs: Sequence[str]
    aligner: str
    holdout: str  # A number of pairs, or "auto".
    pretokenized: bool
    encoding: str
    columns: Sequence[str] | None
    rules: FilterRules
    # These are None by default, which equals their absence from the manifests of earlier releases.
    min_score: float | None = None
    skip_checks: bool | None = None

    def __post_init__(self) -> None:
        if len(self.langs) != 2:
            raise UserError(f"--langs takes two languages, like en,fr, got {','.join(self.langs)}.")
        if self.columns and len(self.columns) != 2:
            raise UserError(f"--columns takes one column for each language, like 2,3, got {','.join(self.columns)}.")
        if self.holdout != "auto" and not self.holdout.isdecimal():
            raise UserError(f"--holdout takes a number of pairs, or auto, got {self.holdout}.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise UserError(f"--min-score must be in [0, 1], got {self.min_score}.")
        check_aligner_name(self.aligner)

    def get_holdout_size(self, pair_count: int) -> int:
        """Return the number of pairs to hold out for each missing split, of `pair_count` kept training pairs."""
        if self.holdout == "auto":
            return min(_MAX_AUTO_HOLDOUT_SIZE, pair_count // _AUTO_HOLDOUT_DIVISOR)
        return int(self.holdout)


def describe_job(sources: Sequence[CorpusSource], config: AlignmentConfig) -> dict[str, Any]:
    """Return the part of the manifest that identifies a job: the format, the settings, and the hashes of the inputs."""
    settings = asdict(config)
    settings.update(settings.pop("rules"))
    inputs = []
    for source in sources:
        hashes = [hash_file(path) for path in (*source.corpus.paths, source.links_path) if path]
        inputs.append({"split": source.split, "hashes": hashes})
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "settings": settings, "inputs": inputs}


def align_sources(
    sources: Sequence[CorpusSource], config: AlignmentConfig, output: OutputDirectory, runner: TaskRunner
) -> dict[str, Any]:
    """Write the aligned corpus of `sources` into the open `output`, and return the results for its manifest."""
    chunks = preprocess_sources(sources, output.scratch_directory / "words", config.rules, config.pretokenized, runner)
    training_chunks = select_training_chunks(chunks)
    _require_training_pairs(count_filter_statuses(training_chunks))
    warnings = []
    if config.skip_checks:  # The alignment scores still need the findings.
        reference, _ = build_reference(training_chunks, identify_languages=False)
        inspect_chunks(chunks, reference, runner)
    else:
        warnings = check_corpora(chunks, runner)
    for warning in warnings:
        log.warning("%s", warning)
    status_counts = count_filter_statuses(training_chunks)
    given_splits = {chunk.source.split for chunk in chunks}
    missing_splits = [split for split in HOLDOUT_STATUSES if split not in given_splits]
    hold_out_records(training_chunks, missing_splits, config.get_holdout_size(status_counts[FilterStatus.KEPT]))

    aligner_name, aligner = _train_on_sample(chunks, config.aligner, output, runner)
    tasks = [_create_chunk_task(chunk, aligner, config.min_score or 0, output) for chunk in chunks]
    counts = runner.run_tasks("Aligning", tasks)
    status_counts[FilterStatus.LOW_SCORE] = counts["low_score"]
    if not counts["train"]:
        raise UserError(f"No training pair has an alignment score of --min-score {config.min_score}. Lower it.")
    return {
        "corpora": [source.corpus.name for source in sources],
        "aligner": aligner_name,
        "pairs": {split: counts[split] for split in SPLITS},
        "dropped": get_drop_counts(status_counts),
        "warnings": warnings,
        "hash": format_corpus_hash(counts["hash"]),
    }


def _require_training_pairs(status_counts: Counter[FilterStatus]) -> None:
    """Raise `UserError` if the training records' `status_counts` have no kept pair."""
    if not status_counts[FilterStatus.KEPT]:
        drop_summary = format_drop_counts(get_drop_counts(status_counts))
        raise UserError(f"No training pair is left of {status_counts.total():,}: {drop_summary}. Check --train.")


def _train_on_sample(
    chunks: Sequence[Chunk], aligner_name: str, output: OutputDirectory, runner: TaskRunner
) -> tuple[str, ChunkAligner]:
    """Draw a sample of `chunks`, write each side's word counts, and return the result of `prepare_aligner`."""
    sample = sample_words(chunks, compute_sample_fraction(select_training_chunks(chunks)))
    for side, sentences in enumerate(sample):
        write_arrow_file(output.claim_path(format_file_name("words", side)), count_words(sentences), COMPRESSION)
    return prepare_aligner(aligner_name, chunks, sample, output.scratch_directory, runner)


def _create_chunk_task(chunk: Chunk, aligner: ChunkAligner, min_score: float, output: OutputDirectory) -> Task:
    subdirectories = (*SPLITS, "dropped", SCORES_SUBDIRECTORY)
    paths = {name: output.claim_path(format_file_name(name, chunk.index)) for name in subdirectories}
    function = partial(_align_chunk, chunk, aligner, min_score, paths)
    return Task(f"aligned/{chunk.index:05d}", function, list(paths.values()))


def _align_chunk(chunk: Chunk, aligner: ChunkAligner, min_score: float, paths: Mapping[str, Path]) -> Counter[str]:
    """Align `chunk`, and write its pairs, their scores and its dropped records to `paths`, keyed by subdirectory.

    Return the number of pairs of each split, under `low_score` that of the training pairs below `min_score`, and under
    `hash` the sum of the hashes of the splits' files.
    """
    for path in paths.values():
        path.unlink(missing_ok=True)  # An earlier release may have written a file that now has no rows.
    table = chunk.read_table()
    statuses = chunk.read_statuses()
    keep_mask = chunk.read_keep_mask()
    counts: Counter[str] = Counter()
    if keep_mask.any():
        kept_table = table if keep_mask.all() else table.filter(pa.array(keep_mask))
        links = _compute_links(chunk, kept_table, aligner)
        word_ids = [side.ids for side in get_word_columns(kept_table)]
        scores = compute_alignment_scores(links, word_ids, Findings.load(chunk).lexical_evidence[keep_mask])
        if chunk.source.split == "train":
            is_low = (scores < np.float32(min_score)) & (statuses[keep_mask] == FilterStatus.KEPT)
            statuses[np.flatnonzero(keep_mask)[is_low]] = FilterStatus.LOW_SCORE
            counts["low_score"] = int(is_low.sum())
        counts += _write_splits(chunk, kept_table, links, scores, statuses[keep_mask], paths)
        keep_mask &= statuses != FilterStatus.LOW_SCORE
    if not keep_mask.all():
        dropped = table.select(["line", "text_0", "text_1"]).filter(pa.array(~keep_mask))
        _write_dropped_records(dropped, statuses[~keep_mask], chunk.source.corpus.name, paths["dropped"])
    return counts


def _write_splits(
    chunk: Chunk, table: pa.Table, links: Ragged, scores: np.ndarray, statuses: np.ndarray, paths: Mapping[str, Path]
) -> Counter[str]:
    """Write the pairs of `table` to the splits that their `statuses` select. Return the splits' counts and `hash`."""
    counts: Counter[str] = Counter()
    score_tables = []
    for split, status in [(chunk.source.split, FilterStatus.KEPT), *HOLDOUT_STATUSES.items()]:
        rows = np.flatnonzero(statuses == status)
        if len(rows):
            _select_pairs(table, links, rows).write(paths[split])
            counts[split] += len(rows)
            counts["hash"] += int(hash_file(paths[split]), 16)
            columns = {
                "split": pa.repeat(split, len(rows)),
                "corpus": pa.repeat(chunk.source.corpus.name, len(rows)),
                "line": table["line"].take(rows),
                "score": scores[rows],
            }
            score_tables.append(pa.table(columns))
    if score_tables:
        write_arrow_file(paths[SCORES_SUBDIRECTORY], pa.concat_tables(score_tables), COMPRESSION)
    return counts


def _write_dropped_records(records: pa.Table, statuses: np.ndarray, corpus_name: str, path: Path) -> None:
    """Write `records` to `path`, with the columns `reason`, from their `statuses`, and `corpus`."""
    records = records.append_column("reason", pa.array([FilterStatus(status).name.lower() for status in statuses]))
    records = records.append_column("corpus", pa.repeat(corpus_name, len(records)))
    write_arrow_file(path, records, COMPRESSION)


def _compute_links(chunk: Chunk, table: pa.Table, aligner: ChunkAligner) -> Ragged:
    """Return the links of `table`, the kept pairs of `chunk`: the user's if there are any, otherwise `aligner`'s."""
    sides = get_word_columns(table)
    links_path = chunk.source.links_path
    if links_path is None:
        return grow_diag_final_and(aligner(chunk, sides))
    sentence_lengths = np.stack([side.ids.lengths for side in sides], axis=1)
    return import_links(table["imported"].to_pylist(), table["imported_line"].to_pylist(), sentence_lengths, links_path)


def _select_pairs(table: pa.Table, links: Ragged, rows: np.ndarray) -> AlignedPairs:
    """Return the pairs at the ascending indices `rows` of `table`, with their `links` and minimal units."""
    if len(rows) < len(table):
        table = table.take(rows)
        links = links.take(rows)
    words = [side.compact() for side in get_word_columns(table)]
    return AlignedPairs(table["group"].to_numpy(), get_text_columns(table), words, links, extract_minimal_units(links))
