"""The alignment score of a sentence pair, from 0 to 1. Pairs that are not translations score low."""

from collections.abc import Sequence

import numpy as np

from cswcommon.ragged import Ragged

_EVIDENCE_SCALE = 5.0  # Nats. Words are not independent, so their summed evidence overstates the odds.


def compute_alignment_scores(links: Ragged, words: Sequence[Ragged], lexical_evidence: np.ndarray) -> np.ndarray:
    """Return the mean of each pair's link coverage and the probability that its `lexical_evidence` gives a translation.

    Coverage alone is a weak signal, because an aligner links the rare words of any pair that it was trained on.
    """
    probabilities = (1 + np.tanh(lexical_evidence / (2 * _EVIDENCE_SCALE))) / 2  # The logistic function.
    return ((_compute_link_coverage(links, words) + probabilities) / 2).astype(np.float32)


def _compute_link_coverage(links: Ragged, words: Sequence[Ragged]) -> np.ndarray:
    """Return, for each pair of the two sides' `words`, the share of all its words that have one of `links`."""
    pair_indices = links.row_indices
    linked_counts = np.zeros(links.row_count, np.int64)
    for side, sentences in enumerate(words):
        is_linked = np.zeros(len(sentences.values), bool)
        is_linked[sentences.offsets[pair_indices] + links.values[:, side]] = True
        linked_counts += sentences.lengths - np.diff(np.searchsorted(np.flatnonzero(~is_linked), sentences.offsets))
    return linked_counts / np.maximum(1, words[0].lengths + words[1].lengths)
