"""A comparison table as Markdown."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from nmttrain.evaluation.results import BleuEstimate, CellScores, ComparisonRow, ComparisonTable, TuningResult

# Characters that start Markdown markup. An underscore inside a word does not.
_MARKUP_PATTERN = re.compile(r"[\\|*`~\[\]$]|(?<![^\W_])_|_(?![^\W_])")


def format_comparison_markdown(table: ComparisonTable) -> str:
    """Return the scores of `table`, a note on how they were computed, and the trials of each tuned system."""
    paragraphs = [_format_scores(table), _format_method_note(table)]
    for row in table["rows"]:
        if "tuned" in row:
            paragraphs.append(_format_tuning(row["name"], row["tuned"]))
    return "\n\n".join(paragraphs)


def _format_scores(table: ComparisonTable) -> str:
    """Return a Markdown table with a row for each system, and one for the last system's difference from the best."""
    header = ["BLEU", *(column["name"] for column in table["columns"]), "target tokens"]
    rows = [
        [row["name"], *map(_format_cell, row["scores"].values()), _format_training_length(row)] for row in table["rows"]
    ]
    differences = [_format_estimate(column["lead"], show_sign=True) for column in table["columns"]]
    rows.append([f"{table['rows'][-1]['name']} minus the best other", *differences, ""])
    return _format_pipe_table(header, rows)


def _format_method_note(table: ComparisonTable) -> str:
    signatures = {f"`{test_set['signature']}`" for column in table["columns"] for test_set in column["sets"]}
    return (
        f"± is a 95% interval from {table['resamples']:,} resamples of the test sentences, paired in the last row. "
        f"{_format_trained_on_note(table)}"
        f"Beam {table['beam']}. {', '.join(sorted(signatures))}"
    )


def _format_trained_on_note(table: ComparisonTable) -> str:
    """Return a sentence, and a space, for each column of `table` from which training rows were left out."""
    sentences = []
    for column in table["columns"]:
        if row_count := sum(test_set.get("trained_on", 0) for test_set in column["sets"]):
            name = _escape_markup(column["name"])
            sentences.append(f"{row_count:,} test rows of {name} were trained on by a system, and are left out. ")
    return "".join(sentences)


def _format_tuning(system_name: str, tuning: TuningResult) -> str:
    """Return a sentence that gives the selected value, followed by a Markdown table of the trials."""
    rows = []
    for trial in tuning["trials"]:
        retrieval = f"{trial['valid_retrieval']:.1%}" if "valid_retrieval" in trial else ""
        rows.append([f"{trial['value']:g}", f"{trial['valid_bleu']:.1f}", retrieval, _format_training_length(trial)])
    trials = _format_pipe_table([tuning["setting"], "validation BLEU", "retrieval", "target tokens"], rows)
    assignment = f"{tuning['setting']}={tuning['value']:g}"
    return f"{_escape_markup(system_name)} uses `{assignment}`, the best of these trials:\n\n{trials}"


def _format_cell(cell: CellScores) -> str:
    return _format_estimate(cell) + (" (below copying)" if cell.get("below_copy") else "")


def _format_estimate(estimate: BleuEstimate, show_sign: bool = False) -> str:
    sign_option = "+" if show_sign else ""
    return f"{estimate['bleu']:{sign_option}.1f} ± {estimate['interval']:.1f}"


def _format_training_length(run: ComparisonRow | Mapping[str, Any]) -> str:
    """Return the target tokens that `run`, a system or a trial, was trained on. The copy baseline has none."""
    if "target_tokens" not in run:
        return ""
    suffix = " (stopped early)" if run.get("stopped_early") else ""
    return f"{run['target_tokens']:,}{suffix}"


def _escape_markup(text: str) -> str:
    """Return `text` on one line, escaped so that it renders as neither HTML nor Markdown."""
    return _MARKUP_PATTERN.sub(r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def _format_pipe_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table whose columns after the first are right-aligned. Cells are not parsed as numbers."""
    escaped_rows = [list(map(_escape_markup, row)) for row in (header, *rows)]
    alignments = ["left"] + ["right"] * (len(header) - 1)
    return tabulate(escaped_rows, headers="firstrow", tablefmt="pipe", colalign=alignments, disable_numparse=True)
