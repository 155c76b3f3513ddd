"""Segmenting a corpus into sound and damaged stretches of consecutive records."""

from collections.abc import Iterable, Sequence

import numpy as np
from numba import njit

# In nats. A stretch must have twice this much evidence against it, or 1.5 times at an end of the corpus.
_SWITCH_PENALTY = 10.0
_END_PENALTY = 5.0
_MIN_BOUNDARY_EVIDENCE = 1.5  # A clearly sound pair has about 2.6.
_MAX_MARGIN_RECORDS = 5


def compute_moving_average(values: np.ndarray, radius: int) -> np.ndarray:
    """Return the mean of `values` within `radius` indices of each index."""
    sums = np.concatenate([[0], np.cumsum(values, dtype=np.float64)])
    indices = np.arange(len(values))
    starts = np.maximum(indices - radius, 0)
    stops = np.minimum(indices + radius + 1, len(values))
    return (sums[stops] - sums[starts]) / (stops - starts)


def find_damaged_stretches(evidence_batches: Iterable[np.ndarray]) -> list[tuple[int, int]]:
    """Return the (start, stop) indices of the damaged stretches on the Viterbi path of a two-state HMM.

    `evidence_batches` has each record's log-likelihood ratio of sound to damaged. One batch is in memory at a time:
    wherever the forward score exceeds the switch penalty, the state of all the records up to there is decided.
    """
    stretches: list[tuple[int, int]] = []
    log_odds = _END_PENALTY
    decided_count = record_count = 0

    def add_stretch(start: int, stop: int) -> None:
        if stretches and stretches[-1][1] == start:
            start = stretches.pop()[0]
        stretches.append((start, stop))

    for evidence in evidence_batches:
        decisions, log_odds = _run_forward_pass(evidence, log_odds)
        indices = np.flatnonzero(decisions)
        bounds = np.concatenate([[decided_count], record_count + indices + 1])
        for index in np.flatnonzero(decisions[indices] < 0).tolist():
            add_stretch(int(bounds[index]), int(bounds[index + 1]))
        decided_count = int(bounds[-1])
        record_count += len(evidence)
    if decided_count < record_count and log_odds + _END_PENALTY < 0:
        add_stretch(decided_count, record_count)
    return stretches


def build_stretch_mask(stretches: Sequence[tuple[int, int]], offset: int, evidence: np.ndarray) -> np.ndarray:
    """Return a mask of the records in `stretches`, for the batch that starts at index `offset` and has `evidence`.

    A boundary is uncertain, so it moves outward until the records next to it have `_MIN_BOUNDARY_EVIDENCE`.
    """
    is_damaged = np.zeros(len(evidence), bool)
    for corpus_start, corpus_stop in stretches:
        start = max(0, corpus_start - offset)
        stop = corpus_stop - offset
        if stop > 0 and start < len(evidence):
            is_damaged[start - _measure_margin(evidence[:start][::-1]) : stop + _measure_margin(evidence[stop:])] = True
    return is_damaged


def _measure_margin(outward_evidence: np.ndarray) -> int:
    """Return the number of records beyond a boundary that are not clearly sound."""
    sums = np.cumsum(outward_evidence[:_MAX_MARGIN_RECORDS])
    return int(np.argmax(np.append(sums >= _MIN_BOUNDARY_EVIDENCE, True)))


@njit(cache=True, nogil=True)
def _run_forward_pass(evidence: np.ndarray, log_odds: float) -> tuple[np.ndarray, float]:
    """Continue from `log_odds`. Return each record's decision (1 sound, -1 damaged, 0 open) and the last log-odds."""
    decisions = np.zeros(len(evidence), np.int8)
    for index in range(len(evidence)):
        log_odds += evidence[index]
        if abs(log_odds) >= _SWITCH_PENALTY:
            decisions[index] = np.sign(log_odds)
            log_odds = decisions[index] * _SWITCH_PENALTY
    return decisions, log_odds
