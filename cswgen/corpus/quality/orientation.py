"""Finding pairs whose sides are exchanged, from the corpus's own vocabulary, so that it works in any language."""

from collections.abc import Sequence

import numpy as np

from cswcommon.ragged import Ragged
from cswgen.corpus.quality.stretches import compute_moving_average
from cswgen.corpus.quality.word_matching import sum_stem_weights

_MIN_PAIR_COUNT = 30
_POWER_ITERATION_COUNT = 10
_EM_ITERATION_COUNT = 3
_MIN_STEM_COUNT = 4  # A rarer stem would mostly confirm the orientation of its own pairs.
# The sides are distinguishable if this share of their tokens are stems with these log-odds for one side.
_MIN_DISTINCTIVE_SHARE = 0.1
_DISTINCTIVE_LOG_ODDS = 2.0
_EVIDENCE_WEIGHT = 0.5  # Words are not independent.
_MAX_EVIDENCE = 30.0  # Nats. Keeps the exponential finite.
_MAX_SAME_LANGUAGE_EVIDENCE = 3.0  # If both sides score as one language, their difference is mostly one of length.
_MIN_EXCHANGED_WORD_SHARE = 0.25  # Of the one-word pairs. Below it, they give no evidence, and follow their neighbors.
_MIN_PRIOR = 1e-4  # For an exchanged pair among sound ones, and the reverse.
_INITIAL_PRIOR = 0.01
_PRIOR_WINDOW_RADIUS = 15


def estimate_side_weights(stems: Sequence[Ragged], stem_count: int) -> np.ndarray:
    """Return each stem's log-odds of belonging to the language that most pairs of `stems` have on side 0.

    Any share of the pairs may be exchanged, so they are clustered: the leading singular vector of the differences
    between their sides starts a naive Bayes classifier. All weights are 0 if the sides' vocabularies are too alike.
    """
    if stems[0].row_count < _MIN_PAIR_COUNT:
        return np.zeros(stem_count)
    totals = np.bincount(Ragged.concat(stems).values, minlength=stem_count)
    orientations = np.random.default_rng(0).uniform(0, 1, stems[0].row_count)
    for _ in range(_POWER_ITERATION_COUNT):
        weights = _count_side_differences(stems, orientations, stem_count) / (totals + _MIN_STEM_COUNT)
        orientations = score_orientations(stems, weights)
        orientations /= np.abs(orientations).max() or 1
    for _ in range(_EM_ITERATION_COUNT):
        differences = _count_side_differences(stems, np.sign(orientations), stem_count)
        weights = np.log((totals + differences + 2) / (totals - differences + 2)) * (totals >= _MIN_STEM_COUNT)
        orientations = score_orientations(stems, weights)
    if totals[np.abs(weights) >= _DISTINCTIVE_LOG_ODDS].sum() < _MIN_DISTINCTIVE_SHARE * totals.sum():
        return np.zeros(stem_count)
    return weights if np.sign(orientations).sum() >= 0 else -weights


def score_orientations(stems: Sequence[Ragged], weights: np.ndarray) -> np.ndarray:
    """Return the sum of the stems' `weights` on side 0 of each pair, minus that on side 1."""
    return sum_stem_weights(stems[0], weights) - sum_stem_weights(stems[1], weights)


def find_exchanged_pairs(stems: Sequence[Ragged], weights: np.ndarray, row_mask: np.ndarray) -> np.ndarray:
    """Return whether each pair of `stems` that `row_mask` selects is exchanged, by the stems' side `weights`.

    A pair's prior is the share of exchanged pairs around it, so an isolated one needs much stronger evidence.
    """
    first_sums, second_sums = (sum_stem_weights(side, weights)[row_mask] for side in stems)
    limits = np.where(first_sums * second_sums > 0, _MAX_SAME_LANGUAGE_EVIDENCE, _MAX_EVIDENCE)
    # A sorted word list repeats a stem on consecutive lines, so one misleading stem would make a whole stretch.
    is_word_pair = np.maximum(stems[0].lengths, stems[1].lengths)[row_mask] == 1
    if np.sum(is_word_pair & (first_sums < second_sums)) < _MIN_EXCHANGED_WORD_SHARE * is_word_pair.sum():
        limits[is_word_pair] = 0
    likelihood_ratios = np.exp(np.clip(_EVIDENCE_WEIGHT * (first_sums - second_sums), -limits, limits))
    priors = np.full(len(likelihood_ratios), _INITIAL_PRIOR)
    for _ in range(_EM_ITERATION_COUNT):
        posteriors = priors / (priors + (1 - priors) * likelihood_ratios)
        priors = compute_moving_average(posteriors, _PRIOR_WINDOW_RADIUS).clip(_MIN_PRIOR, 1 - _MIN_PRIOR)
    return priors > (1 - priors) * likelihood_ratios


def _count_side_differences(stems: Sequence[Ragged], orientations: np.ndarray, stem_count: int) -> np.ndarray:
    """Return each stem's count on side 0 minus that on side 1, with each pair weighted by its `orientations`."""
    first, second = (np.bincount(side.values, np.repeat(orientations, side.lengths), stem_count) for side in stems)
    return first - second
