"""Training the HMM aligner by expectation-maximization. The result does not depend on the number of threads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

from cswcommon.ragged import Ragged
from cswgen.alignment.hmm import initialization
from cswgen.alignment.hmm.agreement import COUNT_SCALE, ExpectedCounts, HmmParameters, accumulate_counts
from cswgen.alignment.hmm.model import HmmModel
from cswgen.alignment.hmm.pair_table import KEY_MASK, KEY_SHIFT, MISSING_SLOT, PairTable
from cswgen.alignment.hmm.posteriors import JUMP_OFFSET
from cswgen.alignment.links import MAX_ALIGNED_WORDS
from cswgen.corpus.stemming import choose_stem_length, encode_stems
from cswgen.corpus.tokenization import TokenizedSentences

_USE_HMM_BY_ITERATION = (False, False, True, True)  # The first iterations use the diagonal prior.
_NULL_PROBABILITY = 0.08  # The prior probability that a word has no link.
_UNIGRAM_PSEUDOCOUNT = 0.5
_TOTAL_PSEUDOCOUNT = 2  # Added to each stem's total count, so that a rare stem does not attract links.
_DISCOUNT = 0.1  # Counts well below this shrink toward zero.
_SPELLING_PSEUDOCOUNT = 10  # Added to the count of two stems, times their spelling similarity to the power below.
_SPELLING_EXPONENT = 4
_JUMP_PSEUDOCOUNT = 20_000  # The total weight of the prior over jumps, which matters only for a small corpus.
_JUMP_WEIGHT_FLOOR = 1e-5
_MIN_PAIR_PROBABILITY = 1e-4  # Less probable pairs of stems are pruned.
_MAX_PAIR_COUNT = 6_000_000  # Bounds memory. Beyond it, the least probable pairs of stems are pruned.
_MAX_THREADS = 4  # Each has its own array of counts.
_INITIALIZATION_TASK_COUNT = 16


def train_hmm(sides: Sequence[TokenizedSentences], thread_count: int = 1) -> HmmModel:
    """Train an aligner on the two `sides` of some sentence pairs, with up to `thread_count` threads."""
    thread_count = min(thread_count, _MAX_THREADS)
    with ThreadPoolExecutor(thread_count) as pool:
        return _HmmTrainer(sides, pool, thread_count).train()


def count_grid_cells(first: Ragged, second: Ragged) -> np.ndarray:
    """Return each pair's number of possible links, which is proportional to the cost of aligning it."""
    first_lengths, second_lengths = first.lengths, second.lengths
    is_aligned = np.maximum(first_lengths, second_lengths) <= MAX_ALIGNED_WORDS
    return np.where(is_aligned, first_lengths * second_lengths, 0)


class _HmmTrainer:
    """The state of one training. Arrays over pairs of stems are parallel to an array of `PairTable` keys."""

    def __init__(self, sides: Sequence[TokenizedSentences], pool: ThreadPoolExecutor, thread_count: int) -> None:
        self._pool = pool
        self._thread_count = thread_count
        self._stem_length = choose_stem_length(sides)
        (self._first, self._second), self._stems = encode_stems(sides, self._stem_length)
        # (2, stems + 1): the counts of the side that each direction generates. The last entry is for unknown stems.
        self._stem_counts = np.stack(
            [np.bincount(side.values, minlength=len(self._stems) + 1) for side in (self._second, self._first)]
        )

    def train(self) -> HmmModel:
        keys, pair_counts, pseudocounts = self._initialize_counts()
        jump_counts = np.zeros((2, 2 * JUMP_OFFSET + 1), np.int64)
        null_weights = _compute_null_weights(self._stem_counts)
        for iteration, use_hmm in enumerate([*_USE_HMM_BY_ITERATION, True]):  # The extra M step gives the final model.
            probabilities = _estimate_probabilities(keys, pair_counts + pseudocounts)
            keep_mask = _select_probable_pairs(np.maximum(probabilities[:, 0], probabilities[:, 1]))
            keys = keys[keep_mask]
            pseudocounts = pseudocounts[keep_mask]
            table, slots = PairTable.build(keys, probabilities[keep_mask])
            parameters = HmmParameters(table, null_weights, _estimate_jump_weights(jump_counts), use_hmm)
            if iteration < len(_USE_HMM_BY_ITERATION):
                pair_counts, jump_counts = self._run_e_step(parameters, slots)
        return HmmModel(self._stem_length, self._stems, parameters)

    def _initialize_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the keys of the co-occurring stems, their initial counts, and their pseudocounts for spelling."""
        occurrences = initialization.build_inverted_index(self._first, len(self._stems))
        spellings = initialization.transliterate_stems(self._stems.to_pylist())

        def count_stem_range(bounds: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            keys, counts = initialization.count_cooccurrences(
                occurrences, self._first, self._second, self._stem_counts[0], np.arange(*bounds), _MIN_PAIR_PROBABILITY
            )
            similarities = initialization.compute_spelling_similarities(keys, spellings)
            return keys, counts, _SPELLING_PSEUDOCOUNT * similarities**_SPELLING_EXPONENT

        stem_ranges = _partition_evenly(occurrences.lengths, _INITIALIZATION_TASK_COUNT)
        keys, counts, pseudocounts = zip(*self._pool.map(count_stem_range, stem_ranges), strict=True)
        return np.concatenate(keys), np.concatenate(counts), np.concatenate(pseudocounts)

    def _run_e_step(self, parameters: HmmParameters, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected counts of the pairs of stems in the table's `slots`, and the counts of the jumps."""
        sentence_ranges = _partition_evenly(count_grid_cells(self._first, self._second), self._thread_count)
        results = self._pool.map(partial(self._count_sentence_range, parameters, slots), sentence_ranges)
        pair_counts, jump_counts = zip(*results, strict=True)
        return (np.sum(pair_counts, axis=0) / COUNT_SCALE).astype(np.float32), np.sum(jump_counts, axis=0)

    def _count_sentence_range(
        self, parameters: HmmParameters, slots: np.ndarray, bounds: tuple[int, int]
    ) -> ExpectedCounts:
        """Return the fixed-point counts for `slots` from the sentence pairs in `range(*bounds)`."""
        counts = ExpectedCounts(
            pairs=np.zeros(len(parameters.table.keys), np.int64),
            jumps=np.zeros(parameters.jump_weights.shape, np.int64),
        )
        accumulate_counts(parameters, self._first.slice(*bounds), self._second.slice(*bounds), counts)
        counts.pairs[MISSING_SLOT] = 0
        return ExpectedCounts(counts.pairs[slots], counts.jumps)


def _partition_evenly(costs: np.ndarray, range_count: int) -> list[tuple[int, int]]:
    """Split the indices of `costs` into `range_count` consecutive (start, stop) ranges of similar total cost."""
    boundaries = np.searchsorted(np.cumsum(costs), costs.sum() * np.arange(1, range_count) / range_count)
    return list(pairwise([0, *boundaries.tolist(), len(costs)]))


def _compute_null_weights(stem_counts: np.ndarray) -> np.ndarray:
    """Return `HmmParameters.null_weights`. An unaligned word is drawn from the unigram distribution of its side."""
    smoothed_counts = stem_counts + _UNIGRAM_PSEUDOCOUNT
    unigram_probabilities = smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True)
    return (_NULL_PROBABILITY / (1 - _NULL_PROBABILITY) * unigram_probabilities).astype(np.float32)


def _estimate_probabilities(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return p(second | first) and p(first | second), shape (keys, 2), from each key's count. This is the M step."""
    discounted_counts = counts * counts / (counts + _DISCOUNT)
    probabilities = []
    for conditioning_stems in (keys >> KEY_SHIFT, keys & KEY_MASK):
        stem_totals = (np.bincount(conditioning_stems, counts) + _TOTAL_PSEUDOCOUNT).astype(np.float32)
        probabilities.append(discounted_counts / stem_totals[conditioning_stems])
    return np.stack(probabilities, axis=1)


def _select_probable_pairs(probabilities: np.ndarray) -> np.ndarray:
    """Return a mask of the `probabilities` that survive pruning."""
    threshold = _MIN_PAIR_PROBABILITY
    excess_count = len(probabilities) - _MAX_PAIR_COUNT
    if excess_count > 0:
        threshold = max(threshold, np.partition(probabilities, excess_count)[excess_count])
    return probabilities >= threshold


def _estimate_jump_weights(jump_counts: np.ndarray) -> np.ndarray:
    """Return `HmmParameters.jump_weights` from `jump_counts`, smoothed by a prior that peaks at a jump of +1."""
    jumps = np.arange(-JUMP_OFFSET, JUMP_OFFSET + 1)
    prior = 1 / (1 + np.abs(jumps - 1.0)) ** 2
    weights = jump_counts + _JUMP_PSEUDOCOUNT * prior / prior.sum()
    return (weights / weights.sum(axis=1, keepdims=True) + _JUMP_WEIGHT_FLOOR).astype(np.float32)
