"""Confidence intervals and significance tests for BLEU, by bootstrap resampling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from nmttrain.evaluation.results import BleuEstimate, PairedTestScores

RESAMPLE_COUNT = 1000
_INTERVAL_QUANTILES = (0.025, 0.975)
_MAX_NGRAM_ORDER = 4


def run_paired_test(
    hypotheses: Sequence[str], other_hypotheses: Sequence[str], references: Sequence[str], bleu_metric: BLEU
) -> PairedTestScores:
    """Test the BLEU of `hypotheses` against that of `other_hypotheses`, with sacreBLEU's paired bootstrap."""
    systems = [("other", other_hypotheses), ("this", hypotheses)]
    paired_test = PairedTest(systems, {"BLEU": bleu_metric}, [references], test_type="bs", n_jobs=1)
    results_by_metric: Any = paired_test()[1]
    other_result, result = results_by_metric["BLEU"]
    # sacreBLEU reports a difference as significant if it is the same in all resamples, even if it is zero.
    has_no_evidence = math.isclose(result.score, other_result.score, abs_tol=1e-9) or len(references) == 1
    return PairedTestScores(
        bleu_interval=float(result.ci),
        other_bleu=other_result.score,
        other_interval=float(other_result.ci),
        p_value=1.0 if has_no_evidence else float(result.p_value),
    )


def compute_bootstrap_bleu(hypotheses: Sequence[str], references: Sequence[str], bleu_metric: BLEU) -> np.ndarray:
    """Return the BLEU of the whole set, followed by that of each resample: (1 + RESAMPLE_COUNT,).

    The resamples depend only on the number of sentences, so the differences between two systems' results are paired.
    """
    sentence_scores = [
        bleu_metric.corpus_score([hypothesis], [[reference]])
        for hypothesis, reference in zip(hypotheses, references, strict=True)
    ]
    statistics = np.array([[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in sentence_scores])
    sentence_count = len(statistics)
    rng = np.random.default_rng(sentence_count)
    scores = [_compute_bleu_from_statistics(statistics)]
    for _ in range(RESAMPLE_COUNT):
        sentence_indices = rng.integers(sentence_count, size=sentence_count)
        scores.append(_compute_bleu_from_statistics(statistics[sentence_indices]))
    return np.array(scores)


def _compute_bleu_from_statistics(statistics: np.ndarray) -> float:
    """Return corpus BLEU. A row of `statistics` has a sentence's two lengths, n-gram matches and n-gram totals."""
    hypothesis_length, reference_length, *ngram_counts = statistics.sum(0).tolist()
    matches = ngram_counts[:_MAX_NGRAM_ORDER]
    totals = ngram_counts[_MAX_NGRAM_ORDER:]
    return BLEU.compute_bleu(matches, totals, hypothesis_length, reference_length, smooth_method="exp").score


def summarize_bootstrap(scores: np.ndarray) -> BleuEstimate:
    """Return the BLEU and its 95% interval. `scores` has the layout that `compute_bootstrap_bleu` returns."""
    lower_bound, upper_bound = np.quantile(scores[1:], _INTERVAL_QUANTILES)
    return BleuEstimate(bleu=float(scores[0]), interval=float(upper_bound - lower_bound) / 2)
