"""Scoring the current weights on a fixed sample of the validation rows."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from cswcommon.shards import RowKind
from nmttrain.config import Config
from nmttrain.data.collator import Collator
from nmttrain.data.examples import TokenizedExamples
from nmttrain.data.row_selection import read_text_rows
from nmttrain.data.shard_index import LABEL_COLUMNS, Dataset, RowLabel, Stream, collect_labels, index_streams
from nmttrain.evaluation.metrics import compute_retrieval_accuracy, create_bleu_metric
from nmttrain.inference.torch_engine import TorchEngine
from nmttrain.inference.translator import Translator
from nmttrain.losses.objective import LOSS_TERMS, Objective
from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.metadata import ModelMetadata
from nmttrain.models.training_record import TrainingRecord
from nmttrain.runtime.device import DeviceContext
from nmttrain.runtime.distributed import DistributedContext
from nmttrain.training.state import ValidationScores

logger = logging.getLogger(__name__)
_CHUNK_ROWS = {"cpu": 128, "cuda": 1024}
_MAX_ROW_GROUPS_PER_STREAM = 10


def sample_validation_rows(
    datasets: Sequence[Dataset], training_streams: Sequence[Stream], max_rows: int
) -> pa.Table | None:
    """Return up to `max_rows` rows in the trained directions, evenly from each stream, or None if there are none.

    Rows of a trained kind and rows mixed by people are preferred. Other kinds are used only if there are no such rows.
    """
    trained_labels = collect_labels(training_streams)
    trained_directions = {label.direction for label in trained_labels}
    streams = index_streams(datasets, "valid", trained_directions.__contains__)
    if not streams:
        return None
    available_labels = collect_labels(streams)
    preferred_labels = {label for label in available_labels if label in trained_labels or label.kind == RowKind.HUMAN}
    labels = preferred_labels or available_labels
    rng = np.random.default_rng(0)
    tables = []
    for stream in streams:
        row_group_indices = sorted(rng.permutation(len(stream.row_groups))[:_MAX_ROW_GROUPS_PER_STREAM])
        table = read_text_rows([stream.row_groups[index] for index in row_group_indices])
        row_labels = map(RowLabel, *(table[name].to_pylist() for name in LABEL_COLUMNS))
        row_indices = np.flatnonzero([label in labels for label in row_labels])
        sampled_indices = rng.permutation(row_indices)[: max(1, max_rows // len(streams))]
        tables.append(table.take(np.sort(sampled_indices)))
    return pa.concat_tables(tables)


def remove_trained_rows(rows: pa.Table, record: TrainingRecord, only_warn: bool) -> pa.Table:
    """Return the validation `rows` of which neither side is in `record`, or all of them if `only_warn`."""
    is_trained = record.find_sentences(rows["source"].to_pylist() + rows["target"].to_pylist()).reshape(2, -1).any(0)
    if not is_trained.any():
        return rows
    if only_warn:
        consequence = "A run of an earlier release keeps them, so its validation scores are too high."
    elif is_trained.all():
        consequence = "So there is no validation, and the model directory holds the last weights."
    else:
        consequence = "They are left out."
    logger.warning(f"{is_trained.sum():,} of the {len(rows):,} validation rows were trained on. {consequence}")
    return rows if only_warn else rows.filter(~is_trained)


def format_scores(scores: ValidationScores) -> str:
    text = f"validation BLEU {scores['valid_bleu']:.1f}, cross-entropy {scores['valid_cross_entropy']:.3f}"
    if "valid_retrieval" in scores:
        text += f", retrieval {scores['valid_retrieval']:.1%}"
    return text


class _ChunkResult(NamedTuple):
    cross_entropy_sum: float
    target_token_count: int
    hypotheses: list[str]


class Validator:
    """Divides chunks of `rows` among the ranks. Neither the chunks nor the scores depend on the world size."""

    def __init__(
        self,
        rows: pa.Table,
        metadata: ModelMetadata,
        config: Config,
        device_context: DeviceContext,
        distributed: DistributedContext,
    ) -> None:
        self._rows = rows.take(np.argsort(pc.binary_length(rows["source"]).to_numpy(), kind="stable"))
        chunk_rows = _CHUNK_ROWS[device_context.device.type]
        self._chunks = [self._rows[start : start + chunk_rows] for start in range(0, len(rows), chunk_rows)]
        self._metadata = metadata
        self._data_config = config.data
        self._loss_config = config.loss.model_copy(update={"alignment": "none"})
        self._device_context = device_context
        self._distributed = distributed

    @torch.no_grad()
    def score_model(self, model: Seq2SeqModel) -> ValidationScores:
        """Return greedy BLEU averaged over target languages, cross-entropy, and retrieval on the parallel rows."""
        translator = Translator(self._metadata, TorchEngine(model, self._metadata.tokenizer, self._device_context))
        world_size = self._distributed.world_size
        local_chunks = self._chunks[self._distributed.rank :: world_size]
        rank_results = self._distributed.all_gather(
            [self._run_chunk(model, translator, chunk) for chunk in local_chunks]
        )
        results = [rank_results[index % world_size][index // world_size] for index in range(len(self._chunks))]
        hypotheses = [hypothesis for result in results for hypothesis in result.hypotheses]
        target_token_count = sum(result.target_token_count for result in results)
        scores = ValidationScores(
            valid_bleu=_compute_mean_bleu(self._rows, hypotheses),
            valid_cross_entropy=sum(result.cross_entropy_sum for result in results) / max(1, target_token_count),
        )
        parallel_rows = self._rows.filter(pc.equal(self._rows["kind"], RowKind.PARALLEL.value))
        if len(parallel_rows):
            scores["valid_retrieval"] = _compute_mean_retrieval(translator, parallel_rows)
        return scores

    def _run_chunk(self, model: Seq2SeqModel, translator: Translator, chunk: pa.Table) -> _ChunkResult:
        """Translate every row of `chunk`, and sum the cross-entropy of those whose length is usable in training."""
        columns = chunk.to_pydict()
        hypotheses = translator.translate(
            columns["source"], columns["target_lang"], source=columns["source_lang"], beam=1
        )
        examples = TokenizedExamples.from_table(chunk, self._metadata.tokenizer)
        usable_rows = np.flatnonzero(examples.get_usable_mask(self._data_config))
        if not len(usable_rows):
            return _ChunkResult(0.0, 0, hypotheses)
        step_batches = Collator(self._metadata.tokenizer, self._loss_config).collate_step(
            examples.take_rows(usable_rows)
        )
        context = self._device_context
        batch = step_batches.micro_batches[0].to(context.device, context.token_multiple)
        with context.autocast():
            loss_terms = Objective(model, self._loss_config)(batch)
        cross_entropy_sum = float(loss_terms[LOSS_TERMS.index("cross_entropy")])
        return _ChunkResult(cross_entropy_sum, step_batches.target_token_count, hypotheses)


def _compute_mean_bleu(rows: pa.Table, hypotheses: list[str]) -> float:
    """Return the mean, over the target languages of `rows`, of the BLEU of `hypotheses` (one for each row)."""
    grouped = rows.append_column("hypothesis", pa.array(hypotheses)).group_by("target_lang", use_threads=False)
    scores = [
        create_bleu_metric(language["target_lang"], language["target_list"])
        .corpus_score(language["hypothesis_list"], [language["target_list"]])
        .score
        for language in grouped.aggregate([("hypothesis", "list"), ("target", "list")]).to_pylist()
    ]
    return float(np.mean(scores))


def _compute_mean_retrieval(translator: Translator, rows: pa.Table) -> float:
    """Return the top-1 translation retrieval accuracy, averaged over the directions of `rows`."""
    grouped = rows.group_by(["source_lang", "target_lang"], use_threads=False)
    accuracies = [
        compute_retrieval_accuracy(
            translator, group["source_list"], group["target_list"], group["source_lang"], group["target_lang"]
        )
        for group in grouped.aggregate([("source", "list"), ("target", "list")]).to_pylist()
    ]
    return float(np.mean(accuracies))
