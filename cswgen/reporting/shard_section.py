"""The report's content about shards: row counts, mixing metrics, charts and sample rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cswcommon.html_report import Charts
from cswcommon.shards import SPLITS, RowKind
from cswgen.analysis.formatting import format_calibration, format_metrics_table
from cswgen.analysis.language_tags import TaggedSentences, find_language_runs
from cswgen.analysis.mixed_text import read_shard_text
from cswgen.analysis.mixing_metrics import compute_metrics_by_subset, compute_sentence_cmi
from cswgen.analysis.shard_sampling import ShardRow, sample_rows
from cswgen.reporting.row_display import split_source_by_spans

_SAMPLE_ROW_COUNT = 8  # For each kind.
_CMI_BIN_WIDTH = 10
_MAX_CHARTED_SPAN_LENGTH = 12  # Words.


class ShardSection(NamedTuple):
    """The template's `shards`. A table is a list of rows of cells, the first of which is its header."""

    row_count_table: list[list[str]]
    metrics_table: list[list[str]]
    calibration_lines: list[str]
    charts: Charts
    samples_by_kind: dict[str, list[ShardRow]]  # Each row also has its source's `segments`.
    languages: list[str]  # Their order assigns the colors.


def build_shard_section(shard_directory: Path, manifest: Mapping[str, Any]) -> ShardSection:
    """Summarize the training rows in `shard_directory`, whose manifest is `manifest`."""
    sentences_by_kind = read_shard_text(shard_directory, "train").sentences_by_kind
    samples_by_kind: dict[str, list[ShardRow]] = {}
    for kind in sorted(manifest["rows"]["train"], key=_get_display_rank):
        rows = sample_rows(shard_directory, "train", kind, _SAMPLE_ROW_COUNT, seed=0)
        samples_by_kind[kind] = [row | {"segments": split_source_by_spans(row)} for row in rows]
    languages = {language for sentences in sentences_by_kind.values() for language in sentences.languages}
    languages |= {span["lang"] for rows in samples_by_kind.values() for row in rows for span in row["spans"]}
    return ShardSection(
        row_count_table=_build_row_count_table(manifest["rows"]),
        metrics_table=format_metrics_table(compute_metrics_by_subset(sentences_by_kind)),
        calibration_lines=format_calibration(manifest["like"]) if "like" in manifest else [],
        charts=_draw_charts(sentences_by_kind),
        samples_by_kind=samples_by_kind,
        languages=sorted(languages),
    )


def _get_display_rank(kind: str) -> tuple[bool, bool]:
    """Return a sort key that puts switched rows first and parallel rows last."""
    return kind != RowKind.SWITCHED, kind == RowKind.PARALLEL


def _build_row_count_table(row_counts: Mapping[str, Mapping[str, Mapping[str, int]]]) -> list[list[str]]:
    """Return a table of rows by kind and split, from the manifest's counts by split, kind and direction."""
    table = [["kind", *SPLITS]]
    for kind in dict.fromkeys(kind for split in SPLITS for kind in row_counts[split]):
        totals = [sum(row_counts[split].get(kind, {}).values()) for split in SPLITS]
        table.append([kind, *(f"{total:,}" for total in totals)])
    return table


def _draw_charts(sentences_by_kind: Mapping[str, TaggedSentences]) -> Charts:
    """Plot the distributions of CMI and of span length in each kind's mixed sentences, if there are any."""
    charts = Charts()
    mixed_by_kind = {kind: sentences.select_mixed() for kind, sentences in sentences_by_kind.items()}
    mixed_by_kind = {kind: sentences for kind, sentences in mixed_by_kind.items() if sentences.word_count}
    if not mixed_by_kind:
        return charts
    with charts.draw("CMI of the mixed sentences", "CMI", "% of sentences") as axes:
        for kind, sentences in mixed_by_kind.items():
            cmi = compute_sentence_cmi(sentences.word_counts_by_language)
            bin_edges = range(0, int(cmi.max()) + _CMI_BIN_WIDTH + 1, _CMI_BIN_WIDTH)
            axes.hist(cmi, bin_edges, weights=np.full(len(cmi), 100 / len(cmi)), histtype="step", label=kind)
    with charts.draw("Length of their single-language spans", "words", "% of spans") as axes:
        charted_lengths = np.arange(1, _MAX_CHARTED_SPAN_LENGTH + 1)
        for kind, sentences in mixed_by_kind.items():
            _, span_lengths = find_language_runs(sentences.tags)
            histogram = np.bincount(span_lengths, minlength=_MAX_CHARTED_SPAN_LENGTH + 1)
            axes.plot(charted_lengths, 100 * histogram[charted_lengths] / len(span_lengths), label=kind)
    return charts
