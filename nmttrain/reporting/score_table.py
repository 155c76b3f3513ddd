"""An evaluation's scores as rows of text, for the terminal and for the HTML report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cswcommon.terminal_table import format_table_rows
from nmttrain.evaluation.evaluator import is_below_copy
from nmttrain.evaluation.results import Evaluation, SetScores
from nmttrain.evaluation.set_keys import EvaluationSetKey


class _Column(NamedTuple):
    heading: str
    key: str  # In `SetScores`, or `warning`.
    format_spec: str = ""

    def format_cell(self, scores: Mapping[str, Any]) -> str:
        return format(scores[self.key], self.format_spec) if self.key in scores else ""


_COLUMNS = (
    _Column("input", "input"),
    _Column("status", "status"),
    _Column("lines", "sentences", ","),
    _Column("trained on", "trained_on", ","),
    _Column("BLEU", "bleu", ".1f"),
    _Column("±", "bleu_interval", ".1f"),
    _Column("other", "other_bleu", ".1f"),
    _Column("p", "p_value", ".3f"),
    _Column("pivot", "pivot_bleu", ".1f"),
    _Column("copy", "copy_bleu", ".1f"),
    _Column("warning", "warning"),
    _Column("chrF", "chrf", ".1f"),
    _Column("kept", "kept", ".1%"),
    _Column("untranslated", "untranslated", ".1%"),
    _Column("retrieval", "retrieval", ".1%"),
    _Column("wrong language", "wrong_language", ".1%"),
    _Column("set", "hash"),
)


def format_evaluation(evaluation: Evaluation) -> str:
    """Return `evaluation` as an aligned table for the terminal, followed by its notes."""
    table = format_table_rows(format_score_rows(evaluation["scores"]))
    return "\n".join([table, "", *format_warnings(evaluation), *format_notes(evaluation), _format_location(evaluation)])


def format_score_rows(set_scores: Sequence[SetScores]) -> list[list[str]]:
    """Return a header, and a row of cells for each of `set_scores`. Columns that no set has are omitted."""
    values_by_set = [{**scores, **_get_warning_cell(scores)} for scores in set_scores]
    columns = [column for column in _COLUMNS if any(column.key in values for values in values_by_set)]
    rows = [["direction", *(column.heading for column in columns)]]
    for scores, values in zip(set_scores, values_by_set, strict=True):
        rows.append([format_direction(scores), *(column.format_cell(values) for column in columns)])
    return rows


def _get_warning_cell(scores: SetScores) -> dict[str, str]:
    """Return the value of the warning column by its key, or nothing if no system in `scores` is below copying."""
    key = EvaluationSetKey.from_scores(scores)
    copy_bleu = scores["copy_bleu"]
    warnings = []
    if is_below_copy(key, scores["bleu"], copy_bleu):
        warnings.append("below copying")
    if is_below_copy(key, scores.get("other_bleu", copy_bleu), copy_bleu):
        warnings.append("other below copying")
    return {"warning": ", ".join(warnings)} if warnings else {}


def format_warnings(evaluation: Evaluation) -> list[str]:
    """Return a line on each reason to distrust `evaluation`: scores below copying, and overlap with training data."""
    set_scores = evaluation["scores"]
    lines = []
    if below_copy_count := sum(bool(_get_warning_cell(scores)) for scores in set_scores):
        lines.append(
            f"Warning: BLEU is below copying on {below_copy_count} of {len(set_scores)} sets. "
            "Returning the input unchanged scores higher there."
        )
    scored_counts = {scores["name"]: scores["sentences"] for scores in set_scores}
    names_by_counts: dict[tuple[int, int], list[str]] = defaultdict(list)
    for name, trained_count in evaluation["job"].get("trained_on", {}).items():
        names_by_counts[trained_count, trained_count + scored_counts.get(name, 0)].append(name)
    for (trained_count, row_count), names in names_by_counts.items():
        lines.append(
            f"Warning: {trained_count:,} of {row_count:,} test rows were trained on, and are left out of "
            f"{', '.join(names)}."
        )
    for model in evaluation.get("unchecked_models", []):
        lines.append(
            f"Warning: {model} has no complete record of its training data, so these test rows may be part of that. "
            "Rerunning the `nmttrain train` command of a run adds its record."
        )
    return lines


def format_direction(scores: SetScores) -> str:
    return f"{scores['source']} → {scores['target']}"


def format_notes(evaluation: Evaluation) -> list[str]:
    """Return lines that give the metrics' signatures by target language, the other system and the beam size."""
    languages_by_signatures: dict[tuple[str, str], list[str]] = defaultdict(list)
    for scores in evaluation["scores"]:
        languages_by_signatures[scores["bleu_signature"], scores["chrf_signature"]].append(scores["target"])
    lines = []
    for (bleu_signature, chrf_signature), languages in languages_by_signatures.items():
        lines += [f"Into {', '.join(dict.fromkeys(languages))}:", f"BLEU {bleu_signature}", f"chrF {chrf_signature}"]
    job = evaluation["job"]
    if not job["models"]:
        return [*lines, "The scores are those of --hypotheses, and “other” is copying the input."]
    if "hypotheses" in job:
        lines.append("“other” is the BLEU of --hypotheses.")
    return [*lines, f"Beam {job['beam']}."]


def _format_location(evaluation: Evaluation) -> str:
    directory = evaluation["outputs"]
    return (
        f"Outputs are in {directory}" if directory else "Nothing was saved. Give --out DIRECTORY to keep the outputs."
    )
