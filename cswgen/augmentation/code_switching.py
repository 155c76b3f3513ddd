"""Code-switching by replacing minimal alignment units with their translations (True Bilingual NMT)."""

from typing import NamedTuple

import numpy as np
from numba import njit

from cswcommon.ragged import Ragged
from cswgen.augmentation.edits import EDIT_FIELD_COUNT, MATRIX_END, MATRIX_START, SampledEdits, set_edit
from cswgen.augmentation.rng import draw_uniform
from cswgen.augmentation.token_features import (
    CASE_LOWER_FIRST,
    CASE_UNCHANGED,
    CASE_UPPER_FIRST,
    HAS_LETTER,
    HAS_POSITIONAL_CAPITAL,
    IS_CAPITALIZED,
    IS_CONTINUATION,
    IS_ELIDED,
    IS_IMMOVABLE,
    IS_SENTENCE_INITIAL,
    IS_WORD,
    SentenceFeatures,
)

_MIN_WORDS_FOR_BUDGET = 7  # As in the paper, a shorter sentence has exactly one unit replaced.


class SwitchingParameters(NamedTuple):
    """The distribution of code-switched sentences."""

    min_rate: float  # Each sentence's fraction of replaced words is uniform in [min_rate, max_rate].
    max_rate: float
    second_side_probability: float  # The probability that side 1 of the pair is the matrix sentence.
    cohesion: float  # The probability that a draw prefers a unit adjacent to a selected one; if negative, non-adjacent.


@njit(cache=True, nogil=True)
def sample_switch_edits(
    sentences: SentenceFeatures,
    units: Ragged,
    pair_indices: np.ndarray,
    rng_states: np.ndarray,
    parameters: SwitchingParameters,
) -> tuple[np.ndarray, SampledEdits]:
    """Sample a matrix sentence and the units to replace in it, for each of `pair_indices`.

    `units` has one row for each pair, of (start 0, end 0, start 1, end 1) token ranges. `pair_indices` and
    `rng_states`: (rows,). Returns the matrix sentence indices, (rows,), and the edits. Their insert ranges are token
    positions in `sentences`, and their INSERT_LANGUAGE is the embedded side, 0 or 1. A pair without a replaceable unit
    on either side has no edits.
    """
    row_count = len(pair_indices)
    pair_count = len(units.offsets) - 1
    sentence_offsets = sentences.token_ids.offsets
    unit_counts = units.offsets[pair_indices + 1] - units.offsets[pair_indices]
    matrix_indices = np.empty(row_count, np.int64)
    edits = np.empty((unit_counts.sum(), EDIT_FIELD_COUNT), np.int64)
    edit_offsets = np.zeros(row_count + 1, np.int64)
    changed_word_counts = np.zeros(row_count, np.int64)
    word_counts = np.zeros(row_count, np.int64)
    costs = np.empty(unit_counts.max() + 1, np.int64)
    order = np.empty(unit_counts.max() + 1, np.int64)
    for row, pair_index in enumerate(pair_indices):
        preferred_side = int(draw_uniform(rng_states, row) < parameters.second_side_probability)
        rate = parameters.min_rate + (parameters.max_rate - parameters.min_rate) * draw_uniform(rng_states, row)
        candidates = edits[edit_offsets[row] :]
        candidate_count = 0
        word_count = 0
        for side in (preferred_side, 1 - preferred_side):
            matrix_index = side * pair_count + pair_index
            matrix_indices[row] = matrix_index
            word_count = _count_words(
                sentences.token_flags, sentence_offsets[matrix_index], sentence_offsets[matrix_index + 1]
            )
            candidate_count = _collect_candidates(sentences, units, pair_index, side, word_count, candidates, costs)
            if candidate_count:
                break

        budget = 0
        if word_count >= _MIN_WORDS_FOR_BUDGET:
            # Stochastic rounding keeps the mean rate unbiased.
            budget = min(word_count - 1, int(rate * word_count + draw_uniform(rng_states, row)))
        edit_count, total_cost = _select_candidates(
            candidates[:candidate_count], costs, order, budget, parameters.cohesion, rng_states, row
        )
        _sort_selected_to_front(candidates, order, edit_count)
        edit_offsets[row + 1] = edit_offsets[row] + edit_count
        changed_word_counts[row] = total_cost
        word_counts[row] = word_count
    sampled = SampledEdits(Ragged(edits[: edit_offsets[-1]], edit_offsets), changed_word_counts, word_counts)
    return matrix_indices, sampled


@njit(cache=True, nogil=True)
def _collect_candidates(
    sentences: SentenceFeatures,
    units: Ragged,
    pair_index: int,
    matrix_side: int,
    word_count: int,
    candidates: np.ndarray,
    costs: np.ndarray,
) -> int:
    """Write an edit to `candidates` for each replaceable unit of a pair, and return their count.

    `costs` receives the number of matrix words that each edit replaces. `word_count` is that of the matrix sentence.
    """
    pair_count = len(units.offsets) - 1
    token_flags = sentences.token_flags
    embedded_side = 1 - matrix_side
    matrix_offset = sentences.token_ids.offsets[matrix_side * pair_count + pair_index]
    embedded_offset = sentences.token_ids.offsets[embedded_side * pair_count + pair_index]
    candidate_count = 0
    for unit in range(units.offsets[pair_index], units.offsets[pair_index + 1]):
        start, end = _trim_punctuation(
            token_flags,
            matrix_offset + units.values[unit, 2 * matrix_side],
            matrix_offset + units.values[unit, 2 * matrix_side + 1],
        )
        insert_start, insert_end = _trim_punctuation(
            token_flags,
            embedded_offset + units.values[unit, 2 * embedded_side],
            embedded_offset + units.values[unit, 2 * embedded_side + 1],
        )
        if not _is_movable(token_flags, start, end) or not _is_movable(token_flags, insert_start, insert_end):
            continue
        if token_flags[insert_end - 1] & IS_ELIDED:
            continue
        cost = _count_words(token_flags, start, end)
        if cost >= word_count:
            continue
        if _are_spans_equal(sentences.token_ids.values, sentences.caseless_ids, start, end, insert_start, insert_end):
            continue
        case = _choose_insert_case(token_flags[start], token_flags[insert_start])
        set_edit(candidates, candidate_count, start, end, insert_start, insert_end, case, embedded_side)
        costs[candidate_count] = cost
        candidate_count += 1
    return candidate_count


@njit(cache=True, nogil=True)
def _select_candidates(
    candidates: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    budget: int,
    cohesion: float,
    rng_states: np.ndarray,
    row: int,
) -> tuple[int, int]:
    """Draw `candidates` without replacement, and select each one whose cost fits in the rest of `budget`.

    If none fits, the cheapest is selected. Writes the selected indices to the front of `order`, and returns their
    count and total cost.
    """
    candidate_count = len(candidates)
    selected_count = 0
    total_cost = 0
    cheapest = 0
    for index in range(candidate_count):
        order[index] = index
    # A Fisher-Yates shuffle: order[:drawn_count] has been drawn, and order[drawn_count:] has not.
    for drawn_count in range(candidate_count):
        slot = drawn_count + int(draw_uniform(rng_states, row) * (candidate_count - drawn_count))
        if cohesion and draw_uniform(rng_states, row) < abs(cohesion):
            prefer_adjacent = cohesion > 0
            max_cost = budget - total_cost if prefer_adjacent else 1
            slot = _find_slot_by_adjacency(
                candidates, costs, order, drawn_count, selected_count, slot, max_cost, prefer_adjacent
            )
        order[drawn_count], order[slot] = order[slot], order[drawn_count]
        candidate = order[drawn_count]
        if drawn_count == 0 or costs[candidate] < costs[cheapest]:
            cheapest = candidate
        if total_cost + costs[candidate] <= budget:
            total_cost += costs[candidate]
            order[selected_count] = candidate
            selected_count += 1
        if budget > 0 and total_cost == budget:
            break
    if candidate_count and not selected_count:
        order[0] = cheapest
        return 1, costs[cheapest]
    return selected_count, total_cost


@njit(cache=True, nogil=True)
def _find_slot_by_adjacency(
    candidates: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    drawn_count: int,
    selected_count: int,
    start_slot: int,
    max_cost: int,
    prefer_adjacent: bool,
) -> int:
    """Search `order[drawn_count:]` cyclically from `start_slot`, and return the first matching slot or `start_slot`.

    A candidate matches if it costs at most `max_cost`, and its adjacency to the selected candidates,
    `order[:selected_count]`, equals `prefer_adjacent`.
    """
    undrawn_count = len(candidates) - drawn_count
    for step in range(undrawn_count):
        slot = drawn_count + (start_slot - drawn_count + step) % undrawn_count
        candidate = order[slot]
        is_adjacent = False
        for selected_slot in range(selected_count):
            selected = order[selected_slot]
            is_adjacent |= candidates[candidate, MATRIX_START] == candidates[selected, MATRIX_END]
            is_adjacent |= candidates[candidate, MATRIX_END] == candidates[selected, MATRIX_START]
        if is_adjacent == prefer_adjacent and costs[candidate] <= max_cost:
            return slot
    return start_slot


@njit(cache=True, nogil=True)
def _sort_selected_to_front(candidates: np.ndarray, order: np.ndarray, selected_count: int) -> None:
    """Move the rows `order[:selected_count]` to the front of `candidates`, by selection sort on MATRIX_START."""
    for destination in range(selected_count):
        first_slot = destination
        for slot in range(destination + 1, selected_count):
            if candidates[order[slot], MATRIX_START] < candidates[order[first_slot], MATRIX_START]:
                first_slot = slot
        order[destination], order[first_slot] = order[first_slot], order[destination]
        source = order[destination]
        for field in range(EDIT_FIELD_COUNT):
            displaced = candidates[destination, field]
            candidates[destination, field] = candidates[source, field]
            candidates[source, field] = displaced
        # The displaced row may itself be selected.
        for slot in range(destination + 1, selected_count):
            if order[slot] == destination:
                order[slot] = source


@njit(cache=True, nogil=True, inline="always")
def _count_words(token_flags: np.ndarray, start: int, end: int) -> int:
    """Count the tokens at positions `start:end` that are not punctuation."""
    word_count = 0
    for position in range(start, end):
        word_count += token_flags[position] & IS_WORD != 0
    return word_count


@njit(cache=True, nogil=True, inline="always")
def _trim_punctuation(token_flags: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """Return the range `start:end` without its leading and trailing punctuation."""
    while start < end and not token_flags[start] & IS_WORD:
        start += 1
    while start < end and not token_flags[end - 1] & IS_WORD:
        end -= 1
    return start, end


@njit(cache=True, nogil=True, inline="always")
def _is_movable(token_flags: np.ndarray, start: int, end: int) -> bool:
    """Return whether the range `start:end` has a letter, has no immovable token, and splits no word."""
    combined_flags = 0
    for position in range(start, end):
        combined_flags |= token_flags[position]
    if combined_flags & (HAS_LETTER | IS_IMMOVABLE) != HAS_LETTER:
        return False
    if token_flags[start] & IS_CONTINUATION:
        return False
    return end == len(token_flags) or not token_flags[end] & IS_CONTINUATION


@njit(cache=True, nogil=True, inline="always")
def _are_spans_equal(
    token_ids: np.ndarray, caseless_ids: np.ndarray, start: int, end: int, other_start: int, other_end: int
) -> bool:
    """Return whether the ranges `start:end` and `other_start:other_end` have the same tokens, ignoring case."""
    are_equal = end - start == other_end - other_start
    if are_equal:
        for offset in range(end - start):
            are_equal &= caseless_ids[token_ids[start + offset]] == caseless_ids[token_ids[other_start + offset]]
    return are_equal


@njit(cache=True, nogil=True, inline="always")
def _choose_insert_case(replaced_flags: int, inserted_flags: int) -> int:
    """Return the CASE_* of an edit's first token, so that sentence-initial capitalization stays sentence-initial."""
    if replaced_flags & IS_SENTENCE_INITIAL and replaced_flags & IS_CAPITALIZED:
        return CASE_UPPER_FIRST
    are_both_title_case = replaced_flags & IS_CAPITALIZED and not inserted_flags & IS_SENTENCE_INITIAL
    if inserted_flags & HAS_POSITIONAL_CAPITAL and not are_both_title_case:
        return CASE_LOWER_FIRST
    return CASE_UNCHANGED
