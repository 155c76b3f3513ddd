"""The steps of `cswgen generate`: prepare what the shards share, run a task for each shard, and write the manifest."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from cswcommon import shards
from cswcommon.errors import UserError
from cswcommon.shards import SPLITS, RowKind
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.tagger import train_tagger
from cswgen.augmentation.dictionary_files import DictionaryStatistics, check_dictionaries
from cswgen.corpus.chunks import Chunk, CorpusSource, count_filter_statuses
from cswgen.corpus.filters import FilterRules, FilterStatus, format_drop_counts, get_drop_counts
from cswgen.corpus.preprocessing import preprocess_sources
from cswgen.execution.output_directory import OutputDirectory
from cswgen.execution.task_runner import Task, TaskRunner
from cswgen.generation.calibration import calibrate_config
from cswgen.generation.config import GenerationConfig, choose_variant_count
from cswgen.generation.decontamination import find_contaminated_records, write_held_out_hashes
from cswgen.generation.human_rows import write_human_shard
from cswgen.generation.inputs import GenerationInputs
from cswgen.generation.lexicons import write_lexicons
from cswgen.generation.mixed_files import HumanCorpus, read_human_corpus
from cswgen.generation.records import ShardRecords, load_aligned_records, load_monolingual_records
from cswgen.generation.row_generators import ROW_GENERATORS, find_missing_kind
from cswgen.generation.shard_context import ShardContext
from cswgen.generation.shard_writer import write_shard
from cswgen.generation.statistics import (
    HELD_OUT_REASON,
    SplitStatistics,
    deserialize_statistics,
    serialize_statistics,
)

logger = logging.getLogger(__name__)


class GenerationResults(TypedDict):
    """The manifest entries that describe the generated rows."""

    records: int  # Aligned and monolingual training records, after filtering and decontamination.
    dropped: dict[str, int]  # Records, by reason.
    variants: int
    dictionaries: list[DictionaryStatistics]
    rows: dict[str, dict[str, dict[str, int]]]  # By split, kind and direction.
    words_changed: dict[str, dict[str, float]]  # The fraction in the training rows, by kind and matrix language.


class _JobContext(NamedTuple):
    """What all shard tasks share. It is pickled for each task."""

    config: GenerationConfig
    languages: list[str]
    held_out_path: Path
    lexicon_directory: Path


def run_generation(
    inputs: GenerationInputs,
    config: GenerationConfig,
    output_directory: Path,
    *,
    requested_kinds: Collection[RowKind],
    workers: int | None,
    scheduler: str | None,
    overwrite: bool,
    overwrite_unused: str | Path | None,
) -> dict[str, Any]:
    """Write the shards that `output_directory` lacks for `inputs` and `config`, and return their manifest.

    It is an error if one of `requested_kinds` yields no training row. The other keywords are those of `generate`.
    """
    output = OutputDirectory(output_directory, _build_plan(inputs, config))
    manifest = output.read_finished_manifest()
    if manifest:
        logger.info("%s is up to date.", output_directory)
        return manifest
    with (
        output.open_for_writing(overwrite, overwrite_unused),
        TaskRunner(output.marker_directory, workers, scheduler) as runner,
    ):
        check_dictionaries(inputs.dictionaries, inputs.encoding)
        human_corpora = [read_human_corpus(file, inputs.corpora, inputs.encoding) for file in inputs.mixed_files]
        calibration_entry = {}
        if inputs.like_path:
            config, calibration_entry["like"] = calibrate_config(
                config, inputs.like_path, inputs.like_column, inputs.corpora, inputs.encoding
            )
        results = _write_shards(inputs, human_corpora, config, output, runner)
        _check_results(results, config.kinds, requested_kinds)
        aligned_paths = [
            os.path.relpath(corpus.directory.resolve(), output.directory.resolve()) for corpus in inputs.corpora
        ]
        return output.commit({**calibration_entry, **results, "aligned_paths": aligned_paths})


def _build_plan(inputs: GenerationInputs, config: GenerationConfig) -> dict[str, Any]:
    """Return the manifest entries that identify the job. Output with equal entries is reused."""
    reading_options = {
        "encoding": inputs.encoding,
        "mixed_columns": inputs.mixed_columns,
        "like_column": inputs.like_column,
    }
    return {
        "format": shards.FORMAT,
        "format_version": shards.FORMAT_VERSION,
        "settings": asdict(config) | reading_options,
        "inputs": inputs.compute_hashes(),
    }


def _write_shards(
    inputs: GenerationInputs,
    human_corpora: Sequence[HumanCorpus],
    config: GenerationConfig,
    output: OutputDirectory,
    runner: TaskRunner,
) -> GenerationResults:
    """Preprocess the monolingual text, write the shared files to the scratch directory, and write every shard."""
    scratch_directory = output.scratch_directory
    pair_count = sum(corpus.manifest["pairs"]["train"] for corpus in inputs.corpora)
    sources = [CorpusSource("train", corpus) for corpus in inputs.monolingual_corpora]
    pretokenized = False
    chunks = preprocess_sources(
        sources, scratch_directory / "monolingual", FilterRules(), pretokenized, runner, pair_count
    )
    status_counts = count_filter_statuses(chunks)
    record_count = pair_count + status_counts[FilterStatus.KEPT]
    variant_count = config.variants or choose_variant_count(record_count)

    job = _JobContext(
        config=replace(config, variants=variant_count),
        languages=inputs.languages,
        held_out_path=scratch_directory / "held-out.npy",
        lexicon_directory=scratch_directory,
    )
    held_out_texts = [texts for corpus in human_corpora if corpus.split != "train" for texts in corpus.texts]
    write_held_out_hashes(job.held_out_path, inputs.corpora, held_out_texts)
    dictionary_statistics = []
    if inputs.dictionaries:
        dictionary_statistics = write_lexicons(job.lexicon_directory, inputs, chunks, RowKind.GLOSSED in config.kinds)

    counters = runner.run_tasks("Generating", _build_tasks(inputs.corpora, chunks, job, output))
    statistics = deserialize_statistics(counters, job.languages)
    record_count -= statistics["train"].drop_counts[HELD_OUT_REASON]
    if human_corpora:
        _write_human_shards(human_corpora, inputs.corpora, job, output, statistics)
    return GenerationResults(
        records=record_count,
        dropped=_sum_drop_counts(status_counts, inputs.corpora, statistics),
        variants=variant_count,
        dictionaries=dictionary_statistics,
        rows={split: statistics[split].summarize_rows() for split in SPLITS},
        words_changed=statistics["train"].summarize_changed_words(),
    )


def _build_tasks(
    corpora: Sequence[AlignedCorpus], monolingual_chunks: Sequence[Chunk], job: _JobContext, output: OutputDirectory
) -> list[Task]:
    """Return a task for each file of `corpora`, and for each of `monolingual_chunks` that has a kept sentence."""
    tasks = []
    for split in SPLITS:
        loaders: list[tuple[Sequence[str], Callable[[], ShardRecords]]] = [
            (corpus.langs, partial(load_aligned_records, corpus, path, job.languages))
            for corpus in corpora
            for path in corpus.list_files(split)
        ]
        if split == "train":
            loaders += [
                (chunk.source.corpus.langs, partial(load_monolingual_records, chunk, job.languages))
                for chunk in monolingual_chunks
                if (chunk.read_statuses() == FilterStatus.KEPT).any()
            ]
        for shard_index, (languages, load_records) in enumerate(loaders):
            name = f"{split}/{'-'.join(languages)}.part-{shard_index:05d}"
            path = output.claim_path(f"{name}.parquet")
            tasks.append(Task(name, partial(_generate_shard, load_records, job, split, path), [path]))
    return tasks


def _generate_shard(
    load_records: Callable[[], ShardRecords], job: _JobContext, split: str, path: Path
) -> dict[str, int]:
    """Write the shard `path` of `split` from the records of `load_records`, and return its serialized statistics."""
    records = load_records()
    shard = ShardContext(records, job.languages, job.config.resolve_for_split(split), job.lexicon_directory)
    record_indices = np.arange(shard.record_count)
    if split == "train":
        record_indices = record_indices[~find_contaminated_records(records.texts, job.held_out_path)]
    shard.statistics.drop_counts[HELD_OUT_REASON] = shard.record_count - len(record_indices)
    write_shard(path, shard, record_indices)
    return serialize_statistics(split, shard.statistics)


def _write_human_shards(
    human_corpora: Sequence[HumanCorpus],
    aligned_corpora: Sequence[AlignedCorpus],
    job: _JobContext,
    output: OutputDirectory,
    statistics: Mapping[str, SplitStatistics],
) -> None:
    """Write a shard for each of `human_corpora` in this process, and merge its counts into its split's `statistics`."""
    tagger = train_tagger(aligned_corpora)
    for shard_index, corpus in enumerate(human_corpora):
        if corpus.split == "train" and RowKind.HUMAN not in job.config.kinds:
            continue
        name = f"{corpus.split}/{'-'.join(corpus.language_pair)}.human.part-{shard_index:05d}.parquet"
        statistics[corpus.split].merge(write_human_shard(output.claim_path(name), corpus, tagger, job.held_out_path))


def _sum_drop_counts(
    monolingual_status_counts: Mapping[FilterStatus, int],
    corpora: Sequence[AlignedCorpus],
    statistics: Mapping[str, SplitStatistics],
) -> dict[str, int]:
    """Sum, by reason, the records dropped from the monolingual text, by `align`, and while writing the shards."""
    drop_counts = Counter(get_drop_counts(monolingual_status_counts))
    for corpus in corpora:
        drop_counts.update(corpus.manifest["dropped"])
    drop_counts[HELD_OUT_REASON] = 0
    for split_statistics in statistics.values():
        drop_counts.update(split_statistics.drop_counts)
    return dict(drop_counts)


def _check_results(
    results: GenerationResults, enabled_kinds: Sequence[RowKind], requested_kinds: Collection[RowKind]
) -> None:
    """Raise UserError if no training record remains, or if a kind that must have training rows has none."""
    drop_summary = format_drop_counts(results["dropped"])
    if not results["records"]:
        raise UserError(f"No training record remains: {drop_summary}. Check the input.")
    kind = find_missing_kind(enabled_kinds, requested_kinds, results["rows"]["train"])
    if kind:
        raise UserError(
            f"No {kind} row could be generated: {results['records']:,} records {ROW_GENERATORS[kind].failure_reason} "
            f"({drop_summary}). Check the input, or omit {kind} from --kinds."
        )
