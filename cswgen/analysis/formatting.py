"""Mixing metrics as text, for the terminal and for the HTML report."""

from collections.abc import Mapping
from typing import Any

from cswgen.analysis.mixing_metrics import MixingMetrics
from cswgen.analysis.tagger import TaggerEvaluation

_CELL_TEMPLATES = {
    "sentences": "{sentences:,}",
    "mixed": "{mixed_sentences:.1%}",
    "CMI": "{cmi:.2f}",
    "M-index": "{m_index:.4f}",
    "I-index": "{i_index:.4f}",
    "burstiness": "{burstiness:.4f}",
    "span entropy": "{span_entropy:.3f}",
}


def format_metrics_table(metrics_by_name: Mapping[str, MixingMetrics]) -> list[list[str]]:
    """Return the cells of a table with a header row, and one row for each entry of `metrics_by_name`."""
    rows = [["", *_CELL_TEMPLATES, "words"]]
    for name, metrics in metrics_by_name.items():
        cells = [template.format_map(metrics) for template in _CELL_TEMPLATES.values()]
        rows.append([name, *cells, format_language_shares(metrics["word_shares"])])
    return rows


def format_language_shares(shares: Mapping[str, float]) -> str:
    """Format fractions by language, as in `en 60.0%, fr 40.0%`."""
    return ", ".join(f"{language} {share:.1%}" for language, share in shares.items())


def format_tagger_evaluation(evaluation: TaggerEvaluation) -> str:
    """Describe the tagger's accuracy and, if it tagged raw text, that text's fraction of unknown words."""
    text = (
        f"The tagger is right about {evaluation['accuracy']:.1%} of the {evaluation['words']:,} words in mixtures of "
        f"the {evaluation['split']} pairs, and about {evaluation['embedded_accuracy']:.1%} of the embedded ones."
    )
    if "unknown_words" in evaluation:
        text += f" It has never seen {evaluation['unknown_words']:.1%} of this text's words."
    return text


def format_calibration(calibration: Mapping[str, Any]) -> list[str]:
    """Return lines with the options that `--like` chose and the metrics they reach, from a manifest's `like` entry."""
    min_rate, max_rate = calibration["rate"]
    matrix_language, matrix_share = calibration["matrix"]
    lines = [
        f"--like chose --rate {min_rate:g}:{max_rate:g} --cohesion {calibration['cohesion']:g} "
        f"--matrix {matrix_language}={matrix_share:g}"
    ]
    for name in ("sample", "fitted"):
        metrics = calibration[name]
        matrix_shares = format_language_shares(metrics["matrix_shares"])
        lines.append(f"  {name}: CMI {metrics['cmi']:.1f}, I-index {metrics['i_index']:.3f}, matrix {matrix_shares}")
    return lines
