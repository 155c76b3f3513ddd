"""Aligned augmentation (mRASP2): words are replaced by their dictionary translations, in any language."""

import numpy as np
from numba import njit

from cswcommon.ragged import Ragged
from cswgen.augmentation.dictionary import MAX_HOPS, TranslationCandidates
from cswgen.augmentation.edits import EDIT_FIELD_COUNT, SampledEdits, set_edit
from cswgen.augmentation.rng import draw_uniform
from cswgen.augmentation.token_features import (
    CASE_UNCHANGED,
    CASE_UPPER,
    CASE_UPPER_FIRST,
    HAS_LETTER,
    IS_CAPITALIZED,
    IS_CONTINUATION,
    IS_IMMOVABLE,
    IS_UPPERCASE,
    IS_WORD,
    SentenceFeatures,
)

# Each hop after the first halves a candidate's weight. A three-hop candidate has weight 1.
_ONE_HOP_WEIGHT = 4
_TWO_HOP_WEIGHT = 2


@njit(cache=True, nogil=True)
def sample_substitution_edits(
    sentences: SentenceFeatures,
    matrix_indices: np.ndarray,
    rng_states: np.ndarray,
    candidates: TranslationCandidates,
    node_languages: np.ndarray,
    probability: float,
) -> SampledEdits:
    """Sample edits that replace each word that has `candidates` with `probability`, preserving its case.

    `matrix_indices` and `rng_states`: (rows,). `candidates` has one row for each token id of `sentences`.
    `node_languages`: (graph nodes,). The insert ranges index `candidates.nodes.values`.
    """
    token_ids, sentence_offsets = sentences.token_ids
    token_flags = sentences.token_flags
    edits, edit_offsets = allocate_token_edits(sentences, matrix_indices)
    word_counts = np.zeros(len(matrix_indices), np.int64)
    edit_count = 0
    for row, matrix_index in enumerate(matrix_indices):
        for position in range(sentence_offsets[matrix_index], sentence_offsets[matrix_index + 1]):
            token_id = token_ids[position]
            word_counts[row] += token_flags[position] & IS_WORD != 0
            has_candidates = candidates.cumulative_counts[token_id, MAX_HOPS - 1] > 0
            if not has_candidates or not is_replaceable_word(token_flags, position):
                continue
            uniform = draw_uniform(rng_states, row)
            if uniform < probability:
                # Given that it is below `probability`, the rescaled draw is uniform in [0, 1) again.
                rank = _choose_candidate(candidates.cumulative_counts, token_id, uniform / probability)
                insert = candidates.nodes.offsets[token_id] + rank
                case = _get_matching_case(token_flags[position])
                language = node_languages[candidates.nodes.values[insert]]
                set_edit(edits, edit_count, position, position + 1, insert, insert + 1, case, language)
                edit_count += 1
        edit_offsets[row + 1] = edit_count
    changed_word_counts = edit_offsets[1:] - edit_offsets[:-1]
    return SampledEdits(Ragged(edits[:edit_count], edit_offsets), changed_word_counts, word_counts)


@njit(cache=True, nogil=True)
def allocate_token_edits(sentences: SentenceFeatures, matrix_indices: np.ndarray) -> Ragged:
    """Allocate one uninitialized edit for each token of the sentences `matrix_indices`. The caller sets the offsets."""
    sentence_offsets = sentences.token_ids.offsets
    token_count = (sentence_offsets[matrix_indices + 1] - sentence_offsets[matrix_indices]).sum()
    return Ragged(np.empty((token_count, EDIT_FIELD_COUNT), np.int64), np.zeros(len(matrix_indices) + 1, np.int64))


@njit(cache=True, nogil=True, inline="always")
def is_replaceable_word(token_flags: np.ndarray, position: int) -> bool:
    """Return whether the token at `position` has a letter, is movable, and is a whole word."""
    if token_flags[position] & (HAS_LETTER | IS_IMMOVABLE | IS_CONTINUATION) != HAS_LETTER:
        return False
    return position + 1 == len(token_flags) or not token_flags[position + 1] & IS_CONTINUATION


@njit(cache=True, nogil=True, inline="always")
def _get_matching_case(replaced_flags: int) -> int:
    """Return the CASE_* that gives a lowercase dictionary word the case of the token that it replaces."""
    if replaced_flags & IS_UPPERCASE:
        return CASE_UPPER
    if replaced_flags & IS_CAPITALIZED:
        return CASE_UPPER_FIRST
    return CASE_UNCHANGED


@njit(cache=True, nogil=True, inline="always")
def _choose_candidate(cumulative_counts: np.ndarray, token_id: int, uniform: float) -> int:
    """Map `uniform` in [0, 1) to the index of one of the token's candidates, weighted by their hop counts."""
    within_one_hop = cumulative_counts[token_id, 0]
    within_two_hops = cumulative_counts[token_id, 1]
    within_three_hops = cumulative_counts[token_id, 2]
    weight_within_one_hop = _ONE_HOP_WEIGHT * within_one_hop
    weight_within_two_hops = weight_within_one_hop + _TWO_HOP_WEIGHT * (within_two_hops - within_one_hop)
    total_weight = weight_within_two_hops + within_three_hops - within_two_hops
    weight = int(uniform * total_weight)
    if weight < weight_within_one_hop:
        return weight // _ONE_HOP_WEIGHT
    if weight < weight_within_two_hops:
        return within_one_hop + (weight - weight_within_one_hop) // _TWO_HOP_WEIGHT
    return within_two_hops + weight - weight_within_two_hops
