"""The charts of a run's HTML report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from cswcommon.arithmetic import ceil_divide
from cswcommon.html_report import Charts
from nmttrain.evaluation.results import SetScores
from nmttrain.evaluation.set_keys import EvaluationSetKey, InputKind

type MetricsRecord = Mapping[str, float]  # A line of metrics.jsonl.

# By chart title: the metrics that it shows, with their legend labels.
_LEARNING_CURVES = {
    "Cross-entropy": {"cross_entropy": "training", "valid_cross_entropy": "validation"},
    "Validation BLEU": {"valid_bleu": ""},
    "Alignment loss": {"alignment": ""},
    "Validation retrieval": {"valid_retrieval": ""},
}
_MAX_CURVE_POINTS = 500
_MAX_MIXING_RATE_CHARTS = 4
_BLEU_AXIS_LIMITS = (-2, 102)  # With margins, so that markers at 0 and 100 are whole.


def draw_learning_curves(charts: Charts, records: Sequence[MetricsRecord]) -> None:
    """Append a chart to `charts` for each group of metrics that has a nonzero value in `records`."""
    for title, labels_by_metric in _LEARNING_CURVES.items():
        metric_names = [name for name in labels_by_metric if any(record.get(name) for record in records)]
        if not metric_names:
            continue
        with charts.draw(title, "million target tokens", "") as axes:
            for name in metric_names:
                _plot_metric(axes, records, name, labels_by_metric[name])
            axes.set_xlim(left=0)
            if "valid_retrieval" in metric_names:
                axes.yaxis.set_major_formatter("{x:.1%}")


def _plot_metric(axes: Axes, records: Sequence[MetricsRecord], metric_name: str, label: str) -> None:
    """Plot `metric_name` against millions of target tokens, subsampled to at most `_MAX_CURVE_POINTS`."""
    records = [record for record in records if metric_name in record]
    records = records[:: ceil_divide(len(records), _MAX_CURVE_POINTS)]
    million_tokens = [record["target_tokens"] / 1e6 for record in records]
    values = [record[metric_name] for record in records]
    has_markers = metric_name.startswith("valid") or len(records) == 1
    axes.plot(million_tokens, values, marker="o" if has_markers else "", label=label)


def draw_mixing_rate_charts(charts: Charts, set_scores: Sequence[SetScores]) -> None:
    """Append to `charts` a chart of BLEU against the mixing rate, for each mixed language pair and target language.

    A curve runs from same-language input, through the mixed sets by matrix language, to plain translation.
    """
    scores_by_key = {EvaluationSetKey.from_scores(scores): scores for scores in set_scores}
    keys_by_curve: dict[EvaluationSetKey, list[EvaluationSetKey]] = {}
    for key in scores_by_key:
        if key.kind == InputKind.MIXED and key.matrix_is_target is not None:
            keys_by_curve.setdefault(key._replace(rate_percent=None, matrix_is_target=None), []).append(key)
    for curve_key, mixed_keys in list(keys_by_curve.items())[:_MAX_MIXING_RATE_CHARTS]:
        endpoint_keys = [
            key
            for key in scores_by_key
            if key.is_monolingual
            and key.source_languages[0] in curve_key.source_languages
            and key.target_language == curve_key.target_language
        ]
        _draw_mixing_rate_chart(charts, curve_key, [scores_by_key[key] for key in endpoint_keys + mixed_keys])


def _draw_mixing_rate_chart(charts: Charts, curve_key: EvaluationSetKey, set_scores: Sequence[SetScores]) -> None:
    """Append one chart, for the languages of `curve_key`, with a point for each of `set_scores` whose rate is known."""
    points = sorted(
        (100 * scores["other_language"], scores["bleu"], scores["copy_bleu"])
        for scores in set_scores
        if "other_language" in scores
    )
    other_language_percent, model_bleu, copy_bleu = np.array(points).reshape(-1, 3).T
    title = f"Score against mixing rate, {curve_key.source_label} → {curve_key.target_language}"
    with charts.draw(title, f"% of words not in {curve_key.target_language}", "BLEU") as axes:
        axes.plot(other_language_percent, model_bleu, "o-", label="the model")
        axes.plot(other_language_percent, copy_bleu, "o--", color="gray", label="copying the input")
        axes.set_ylim(*_BLEU_AXIS_LIMITS)


def draw_embedding_chart(charts: Charts, embeddings: Mapping[str, np.ndarray]) -> None:
    """Append to `charts` a scatter plot of `embeddings` on their first two principal components.

    `embeddings` maps each legend label to (sentences, hidden_size). With an aligned encoder, the labels overlap.
    """
    if sum(map(len, embeddings.values())) < 2:
        return
    all_vectors = np.concatenate(list(embeddings.values()))
    mean = all_vectors.mean(0)
    components = np.linalg.svd(all_vectors - mean, full_matrices=False).Vh[:2]
    with charts.draw("How the languages' encodings overlap", "first principal component", "second") as axes:
        for label, vectors in embeddings.items():
            x, y = components @ (vectors - mean).T
            axes.scatter(x, y, s=12, alpha=0.6, linewidths=0, label=label)
        axes.set(xticks=[], yticks=[])
