"""Evidence that each pair is a translation: do its sentences match each other better than they match nearby ones?

Nearby sentences share the topic, and in a sorted corpus the length, so neither can pass for a translation. A band is an
array of the shape (rows, BAND_WIDTH), whose entry (i, k) is for sentence i of one side and sentence
`i + k - BAND_RADIUS` of the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from cswcommon.ragged import Ragged
from cswgen.corpus.quality.stretches import compute_moving_average
from cswgen.corpus.quality.word_matching import BAND_RADIUS, BAND_WIDTH, score_bands, sum_stem_weights

_WORD_SCORE_WEIGHT = 0.9  # Tuned on damaged corpora, like the constants below.
_OUTLIER_SHARE = 0.06  # The share of a sound corpus's pairs that are assumed to match no better than unrelated ones.
# The log of a translation's length ratio follows Student's t, whose variance is a constant plus a term over the length.
_MIN_RATIO_VARIANCE = 0.015
_RATIO_VARIANCE_BYTES = 1.5
_RATIO_WINDOW_RADIUS = 100  # Rows. The mean ratio is local, as a corpus may join texts of several kinds.


class PairEvidence(NamedTuple):
    """Two log-likelihood ratios for each pair."""

    stretch: np.ndarray  # Of being in a sound stretch to being in a misaligned one. Bounded, so outliers weigh little.
    lexical: np.ndarray  # Of its words being a translation to being unrelated, summed over both directions.


def compute_pair_evidence(texts: Sequence[pa.StringArray], stems: Sequence[Ragged], stem_count: int) -> PairEvidence:
    """Return the evidence for each pair of consecutive `texts`.

    `stems` has each side's stem ids, which are below `stem_count`. It may continue with other pairs of the same
    languages, which improve the dictionary. The result is near 0 where neither words nor lengths are informative.
    """
    forward, reverse = score_bands(stems[0], stems[1], len(texts[0]), stem_count)
    is_candidate = _find_candidates([side.slice(0, len(texts[0])) for side in stems], stem_count)
    word_scores = _WORD_SCORE_WEIGHT * (forward + _transpose_band(reverse))
    length_likelihoods = _compute_length_likelihoods(texts) * is_candidate
    bands = (word_scores, length_likelihoods, is_candidate)
    posterior_ratios = (_compute_posterior_ratios(*bands), _compute_posterior_ratios(*map(_transpose_band, bands)))
    return PairEvidence(
        stretch=np.log(_OUTLIER_SHARE + (1 - _OUTLIER_SHARE) * np.sqrt(np.prod(posterior_ratios, axis=0))),
        lexical=forward[:, BAND_RADIUS] + reverse[:, BAND_RADIUS],
    )


def _gather_band(values: np.ndarray, fill_value: float) -> np.ndarray:
    """Return the band whose entries are the other side's `values`, or `fill_value` beyond its ends."""
    return sliding_window_view(np.pad(values, BAND_RADIUS, constant_values=fill_value), BAND_WIDTH)


def _transpose_band(band: np.ndarray) -> np.ndarray:
    """Return `band` with its two sides exchanged. Entries beyond the ends are zero."""
    padded = np.pad(band, ((BAND_RADIUS, BAND_RADIUS), (0, 0)))
    row_stride, column_stride = padded.strides
    return as_strided(padded[:, -1], band.shape, (row_stride, row_stride - column_stride)).copy()


def _find_candidates(stems: Sequence[Ragged], stem_count: int) -> np.ndarray:
    """Return the band of the pairings that compete with a row's own: those of rows with other `stems` on each side."""
    is_candidate = np.ones((stems[0].row_count, BAND_WIDTH), bool)
    stem_hashes = np.random.default_rng(0).integers(2**32, size=stem_count)
    for side in stems:
        hashes = sum_stem_weights(side, stem_hashes)
        other_hashes = _gather_band(hashes, -1)
        is_candidate &= (other_hashes >= 0) & (other_hashes != hashes[:, None])
    is_candidate[:, BAND_RADIUS] = True
    return is_candidate


def _compute_length_likelihoods(texts: Sequence[pa.StringArray]) -> np.ndarray:
    """Return the band of the likelihoods of the byte lengths, up to a constant factor (after Gale and Church 1993)."""
    first, second = (pc.binary_length(side).to_numpy().astype(np.float32) + 1 for side in texts)
    mean_log_ratios = compute_moving_average(np.log(second / first), _RATIO_WINDOW_RADIUS).astype(np.float32)
    # Both lengths are converted to the units of the more compact side.
    first *= np.exp(np.minimum(mean_log_ratios, 0))
    second *= np.exp(np.minimum(-mean_log_ratios, 0))
    log_ratios = _gather_band(np.log(second), 0) - np.log(first)[:, None]
    variances = _MIN_RATIO_VARIANCE + 2 * _RATIO_VARIANCE_BYTES / (first[:, None] + _gather_band(second, 1))
    degrees_of_freedom = 3
    return 1 / (np.sqrt(variances) * np.square(1 + np.square(log_ratios) / (degrees_of_freedom * variances)))


def _compute_posterior_ratios(
    word_scores: np.ndarray, length_likelihoods: np.ndarray, is_candidate: np.ndarray
) -> np.ndarray:
    """Return the posterior probability that each row's translation is its own candidate, over the uniform prior.

    Each candidate is normalized by its mean over the other rows, so that one that suits every row gains nothing.
    """
    candidate_counts = _transpose_band(is_candidate).sum(axis=1, dtype=np.float32)
    mean_scores = _transpose_band(word_scores * is_candidate).sum(axis=1) / candidate_counts
    mean_likelihoods = _transpose_band(length_likelihoods).sum(axis=1) / candidate_counts
    scores = np.where(is_candidate, word_scores - _gather_band(mean_scores, 0), -np.inf)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights *= length_likelihoods / _gather_band(mean_likelihoods, 1)
    return is_candidate.sum(axis=1) * weights[:, BAND_RADIUS] / weights.sum(axis=1)
