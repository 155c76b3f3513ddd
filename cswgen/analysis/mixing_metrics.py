"""The standard code-mixing metrics, which docs/mixing.md defines. A span is a maximal run of words in one language."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np

from cswgen.analysis.language_tags import TaggedSentences, find_language_runs


class MixingMetrics(TypedDict):
    """The metrics of a set of sentences, as `cswgen stats --json` prints them."""

    sentences: int
    words: int
    mixed_sentences: float  # The fraction of sentences with at least one switch.
    cmi: float
    cmi_deviation: float
    m_index: float
    i_index: float
    burstiness: float
    span_entropy: float
    span_lengths: dict[str, int]  # Span length in words -> number of spans.
    word_shares: dict[str, float]  # Language -> fraction of words.
    matrix_shares: dict[str, float]  # Language -> fraction of sentences in which it has the most words.


def compute_mixing_metrics(sentences: TaggedSentences) -> MixingMetrics:
    """Compute the metrics of `sentences`, which must have at least one word. Sentences without words are ignored.

    CMI, M-index and I-index are means over sentences. Burstiness and span entropy pool the spans of all sentences.
    """
    span_starts, span_lengths = find_language_runs(sentences.tags)
    span_counts = np.bincount(sentences.tags.row_indices[span_starts], minlength=sentences.tags.row_count)
    has_words = span_counts > 0
    switch_counts = span_counts[has_words] - 1
    counts_by_language = sentences.word_counts_by_language[has_words]
    word_counts = counts_by_language.sum(axis=1)
    language_shares = counts_by_language / word_counts[:, None]
    cmi = compute_sentence_cmi(counts_by_language)
    length_histogram = np.bincount(span_lengths)
    word_shares = counts_by_language.sum(axis=0) / word_counts.sum()
    return MixingMetrics(
        sentences=len(word_counts),
        words=int(word_counts.sum()),
        mixed_sentences=float((switch_counts > 0).mean()),
        cmi=float(cmi.mean()),
        cmi_deviation=float(cmi.std()),
        m_index=float(_compute_sentence_m_index(language_shares).mean()),
        i_index=float((switch_counts / (word_counts - 1).clip(1)).mean()),
        burstiness=_compute_burstiness(span_lengths),
        span_entropy=_compute_entropy(length_histogram),
        span_lengths={str(length): int(length_histogram[length]) for length in np.flatnonzero(length_histogram)},
        word_shares=dict(zip(sentences.languages, word_shares.tolist(), strict=True)),
        matrix_shares=dict(zip(sentences.languages, _compute_matrix_shares(language_shares).tolist(), strict=True)),
    )


def compute_metrics_by_subset(subsets: Mapping[str, TaggedSentences]) -> dict[str, MixingMetrics]:
    """Compute the metrics of each of the named `subsets` that has any word."""
    return {name: compute_mixing_metrics(sentences) for name, sentences in subsets.items() if sentences.word_count}


def compute_sentence_cmi(counts_by_language: np.ndarray) -> np.ndarray:
    """Return each sentence's Code-Mixing Index, in [0, 100), from word counts of shape (sentences, languages)."""
    return 100 * (1 - counts_by_language.max(axis=1) / counts_by_language.sum(axis=1))


def _compute_sentence_m_index(language_shares: np.ndarray) -> np.ndarray:
    """Return each sentence's M-index, in [0, 1], from word shares of shape (sentences, languages)."""
    squared_share_sums = (language_shares**2).sum(axis=1)
    language_counts = (language_shares > 0).sum(axis=1)
    return (1 - squared_share_sums) / ((language_counts - 1).clip(1) * squared_share_sums)


def _compute_matrix_shares(language_shares: np.ndarray) -> np.ndarray:
    """Return the fraction of sentences in which each language has the largest share. Ties are divided equally."""
    is_largest = language_shares == language_shares.max(axis=1, keepdims=True)
    return (is_largest / is_largest.sum(axis=1, keepdims=True)).mean(axis=0)


def _compute_burstiness(span_lengths: np.ndarray) -> float:
    """Return (σ - μ) / (σ + μ) of `span_lengths`, with the sample standard deviation."""
    deviation = span_lengths.std(ddof=1) if len(span_lengths) > 1 else 0.0
    mean = span_lengths.mean()
    return float((deviation - mean) / (deviation + mean))


def _compute_entropy(histogram: np.ndarray) -> float:
    """Return the entropy, in bits, of the distribution whose counts are `histogram`."""
    probabilities = histogram[histogram > 0] / histogram.sum()
    return float((probabilities * np.log2(1 / probabilities)).sum())
