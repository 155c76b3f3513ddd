"""Scoring several trained systems on the same test sets, as one table with bootstrap intervals."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cswcommon.errors import UserError
from nmttrain.evaluation.comparison_config import ColumnConfig
from nmttrain.evaluation.decontamination import remove_trained_examples
from nmttrain.evaluation.metrics import create_bleu_metric, get_bleu_signature
from nmttrain.evaluation.results import CellScores, ComparisonColumn, ComparisonRow, ComparisonTable, SetDescription
from nmttrain.evaluation.set_keys import InputKind
from nmttrain.evaluation.significance import RESAMPLE_COUNT, compute_bootstrap_bleu, summarize_bootstrap
from nmttrain.evaluation.test_sets import EvaluationSet
from nmttrain.evaluation.translation_cache import RunOutputCache

logger = logging.getLogger(__name__)
_COPY_BASELINE_NAME = "copy the input"

# Returns the hypotheses for a test set, given the language to translate through, if any.
type SetTranslator = Callable[[EvaluationSet, str | None], list[str]]


class LoadedColumn(NamedTuple):
    config: ColumnConfig
    test_sets: list[EvaluationSet]
    trained_counts: Mapping[str, int] = {}  # The rows that were left out, by set name.


def score_systems(
    system_rows: Sequence[ComparisonRow],
    columns: Sequence[LoadedColumn],
    output_directory: Path,
    beam_size: int,
    device: str,
) -> ComparisonTable:
    """Return the table of the copy baseline and `system_rows`, whose runs are relative to `output_directory`."""
    run_directories = [output_directory / row["run"] for row in system_rows]
    columns = [_remove_trained_rows(column, run_directories) for column in columns]
    rows = [ComparisonRow(name=_COPY_BASELINE_NAME), *(row.copy() for row in system_rows)]
    scores_by_row = [_score_columns(columns, _copy_sources)]
    for row in system_rows:
        logger.info(f"Scoring {row['name']}.")
        output_cache = RunOutputCache(output_directory / row["run"], beam_size, device)
        scores_by_row.append(_score_columns(columns, output_cache.translate_set))

    for row, row_scores in zip(rows, scores_by_row, strict=True):
        row["scores"] = {
            column.config.name: _summarize_cell(column, cell_scores)
            for column, cell_scores in zip(columns, row_scores, strict=True)
        }
    _flag_scores_below_copy(rows, columns)
    row_names = [row["name"] for row in rows]
    column_summaries = [
        _summarize_column(column, row_names, column_scores)
        for column, column_scores in zip(columns, zip(*scores_by_row, strict=True), strict=True)
    ]
    return ComparisonTable(columns=column_summaries, rows=rows, resamples=RESAMPLE_COUNT, beam=beam_size)


def _remove_trained_rows(column: LoadedColumn, run_directories: Sequence[Path]) -> LoadedColumn:
    """Return `column` without the rows that any of `run_directories` was trained on. No set may become empty."""
    unseen = remove_trained_examples(column.test_sets, run_directories)
    for key, examples in column.test_sets:
        if unseen.trained_counts.get(key.name) == len(examples):
            raise UserError(
                f"The column {column.config.name!r}: all {len(examples):,} rows of {key.name} were trained on. "
                "Give it other test data, and rerun; the trained systems are kept."
            )
    return LoadedColumn(column.config, unseen.test_sets, unseen.trained_counts)


def _flag_scores_below_copy(rows: Sequence[ComparisonRow], columns: Sequence[LoadedColumn]) -> None:
    """Set `below_copy` in the cells of `rows` that are below the first row's, unless copying is the right output."""
    for column in columns:
        if all(test_set.key.kind == InputKind.SAME_LANGUAGE for test_set in column.test_sets):
            continue
        copy_cell, *cells = (row["scores"][column.config.name] for row in rows)
        for cell in cells:
            if cell["bleu"] < copy_cell["bleu"]:
                cell["below_copy"] = True


def _copy_sources(test_set: EvaluationSet, pivot_language: str | None) -> list[str]:
    """Return the sources unchanged. This is the `SetTranslator` of the copy baseline."""
    return test_set.sources


def _score_columns(columns: Sequence[LoadedColumn], translate_set: SetTranslator) -> list[np.ndarray]:
    """Return one system's bootstrap BLEU in each of `columns`: (test sets, 1 + RESAMPLE_COUNT)."""
    scores_by_column = []
    for column in columns:
        scores_by_set = []
        for test_set in column.test_sets:
            hypotheses = translate_set(test_set, column.config.pivot)
            bleu_metric = create_bleu_metric(test_set.key.target_language, test_set.references)
            scores_by_set.append(compute_bootstrap_bleu(hypotheses, test_set.references, bleu_metric))
        scores_by_column.append(np.array(scores_by_set))
    return scores_by_column


def _summarize_cell(column: LoadedColumn, scores: np.ndarray) -> CellScores:
    """Average a system's bootstrap `scores` (test sets, 1 + RESAMPLE_COUNT) over the test sets of `column`."""
    set_names = [test_set.key.name for test_set in column.test_sets]
    bleu_by_set = dict(zip(set_names, scores[:, 0].tolist(), strict=True))
    return {**summarize_bootstrap(scores.mean(0)), "sets": bleu_by_set}


def _summarize_column(
    column: LoadedColumn, row_names: Sequence[str], scores_by_row: Sequence[np.ndarray]
) -> ComparisonColumn:
    """Describe the test sets of `column`, and the last row's BLEU difference from the best other row.

    Each of `scores_by_row` is (test sets, 1 + RESAMPLE_COUNT).
    """
    *baseline_scores, last_scores = (scores.mean(0) for scores in scores_by_row)
    best_baseline_index = int(np.argmax([scores[0] for scores in baseline_scores]))
    difference = summarize_bootstrap(last_scores - baseline_scores[best_baseline_index])
    set_descriptions = []
    for test_set in column.test_sets:
        signature = get_bleu_signature(create_bleu_metric(test_set.key.target_language, test_set.references))
        description = SetDescription(name=test_set.key.name, hash=test_set.content_hash, signature=signature)
        if test_set.key.name in column.trained_counts:
            description["trained_on"] = column.trained_counts[test_set.key.name]
        set_descriptions.append(description)
    return ComparisonColumn(
        name=column.config.name,
        pivot=column.config.pivot,
        sets=set_descriptions,
        lead={**difference, "over": row_names[best_baseline_index]},
    )
