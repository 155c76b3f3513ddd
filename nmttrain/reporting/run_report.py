"""The HTML report of a run: learning curves, scores, embeddings, and the worst translations."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import CHRF

from cswcommon.html_report import Charts, write_page
from cswcommon.readers.lines import read_lines
from nmttrain.evaluation.output_directory import TextFile
from nmttrain.evaluation.results import Evaluation, SetScores
from nmttrain.evaluation.set_keys import EvaluationSetKey, InputKind
from nmttrain.inference.translator import Translator
from nmttrain.reporting.charts import MetricsRecord, draw_embedding_chart, draw_learning_curves, draw_mixing_rate_charts
from nmttrain.reporting.score_table import format_direction, format_notes, format_score_rows, format_warnings

PROGRAM_NAME = "nmttrain"
# For each test set.
_WORST_TRANSLATION_COUNT = 5
_MAX_RANKED_TRANSLATIONS = 1000
_MAX_EMBEDDED_SOURCES = 150

type TableRows = list[list[str]]  # The first is the header.


class _EvaluationSection(NamedTuple):
    """What the template shows of one evaluation."""

    name: str
    score_rows: TableRows
    warnings: list[str]
    notes: list[str]
    charts: Charts
    worst_translations: dict[str, TableRows]  # By test set heading.


def write_run_report(
    output_path: Path, model_name: str, translator: Translator, metrics_path: Path, evaluations: Sequence[Evaluation]
) -> None:
    """Write the report on `translator` to `output_path`. The training log `metrics_path` need not exist."""
    records = _read_metrics(metrics_path)
    learning_curves = Charts()
    draw_learning_curves(learning_curves, records)
    write_page(
        output_path,
        PROGRAM_NAME,
        title=f"{PROGRAM_NAME}: {model_name}",
        summary=_format_summary(translator, records),
        learning_curves=learning_curves,
        sections=[_build_section(evaluation, translator) for evaluation in evaluations],
    )


def _read_metrics(path: Path) -> list[MetricsRecord]:
    """Return the complete records of the log `path`. A run that is still training may have written half a line."""
    if not path.exists():
        return []
    return [json.loads(line) for line in read_lines(path) if line.endswith("}")]


def _format_summary(translator: Translator, records: Sequence[MetricsRecord]) -> str:
    """Return a sentence on the model's architecture and languages, and one on its training if there are `records`."""
    config = translator.metadata.model_config
    summary = (
        f"{config.encoder_layers}+{config.decoder_layers} layers of width {config.width}, "
        f"translating into {', '.join(translator.languages)}."
    )
    if records:
        last_record = records[-1]
        summary += (
            f" {last_record['step']:,} steps, {last_record['target_tokens']:,} target tokens,"
            f" {last_record['train_seconds'] / 60:.1f} minutes of training."
        )
    return summary


def _build_section(evaluation: Evaluation, translator: Translator) -> _EvaluationSection:
    """Return the tables and charts of `evaluation`. Sweep rates and matrix subsets get no embeddings or examples."""
    directory = Path(str(evaluation["outputs"]))
    embeddings: dict[str, np.ndarray] = {}
    worst_translations = {}
    for scores in evaluation["scores"]:
        key = EvaluationSetKey.from_scores(scores)
        if key.rate_percent is not None or key.matrix_is_target is not None:
            continue
        if key.kind in (InputKind.PLAIN, InputKind.MIXED) and key.source_label not in embeddings:
            embeddings[key.source_label] = _embed_sources(directory, key, translator)
        if key.kind != InputKind.SAME_LANGUAGE:
            heading = f"{format_direction(scores)}, {key.input_label}"
            worst_translations[heading] = _format_worst_translations(directory, scores)
    charts = Charts()
    draw_mixing_rate_charts(charts, evaluation["scores"])
    draw_embedding_chart(charts, embeddings)
    return _EvaluationSection(
        name=evaluation["name"],
        score_rows=format_score_rows(evaluation["scores"]),
        warnings=format_warnings(evaluation),
        notes=format_notes(evaluation),
        charts=charts,
        worst_translations=worst_translations,
    )


def _embed_sources(directory: Path, key: EvaluationSetKey, translator: Translator) -> np.ndarray:
    """Return the embeddings of the first sources of the set `key`, as saved in `directory`."""
    sources = _read_saved_text(directory, key.name, TextFile.SOURCE)[:_MAX_EMBEDDED_SOURCES]
    source_language = key.source_languages[0] if key.is_monolingual else None
    return translator.embed(sources, source=source_language, to=key.target_language)


def _format_worst_translations(directory: Path, scores: SetScores) -> TableRows:
    """Return a table of the distinct translations with the lowest chrF, from a set's texts saved in `directory`."""
    sources, hypotheses, references = (
        _read_saved_text(directory, scores["name"], text_file)[:_MAX_RANKED_TRANSLATIONS]
        for text_file in (TextFile.SOURCE, TextFile.OUTPUT, TextFile.REFERENCE)
    )
    chrf_metric = CHRF()
    ranked_translations = sorted(
        (chrf_metric.sentence_score(hypothesis, [reference]).score, source, hypothesis, reference)
        for source, hypothesis, reference in set(zip(sources, hypotheses, references, strict=True))
    )
    rows = [[f"{chrf:.1f}", *texts] for chrf, *texts in ranked_translations[:_WORST_TRANSLATION_COUNT]]
    return [["chrF", "input", "output", "reference"], *rows]


def _read_saved_text(directory: Path, set_name: str, text_file: TextFile) -> list[str]:
    return list(read_lines(directory / text_file.get_file_name(set_name)))
