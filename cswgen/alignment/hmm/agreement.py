"""Alignment by agreement (Liang et al. 2006): a link's score is the product of its posteriors in the two directions.

Direction 0, forward, generates the second sentence from the first, and direction 1 is the reverse. Sentences are arrays
of stem ids. `i` is a position in the first sentence, and `j` in the second. Indices are cast to uint64 in inner loops,
so that numba omits its check for negative ones.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from cswcommon.ragged import Ragged
from cswcommon.simd import LANES, compare_lanes_greater, kernel, load, round_up_to_lanes, store
from cswgen.alignment.hmm.pair_table import KEY_SHIFT, PairTable, find_slot
from cswgen.alignment.hmm.posteriors import (
    JUMP_OFFSET,
    Grid,
    Workspace,
    allocate_workspace,
    compute_diagonal_posteriors,
    compute_hmm_posteriors,
)
from cswgen.alignment.links import MAX_ALIGNED_WORDS, DirectionalAlignments

COUNT_SCALE = 1 << 20  # Expected counts are fixed-point integers, so their sum does not depend on the order.
_MIN_COUNTED_SCORE = 1e-4
_MIN_JUMP_POSTERIOR = 0.5
_EMISSION_FLOOR = np.float32(1e-7)
_UNKNOWN_MATCH_EMISSION = np.float32(0.3)  # For a stem that is in both sentences but was not seen in training.


class HmmParameters(NamedTuple):
    """The parameters of both directions."""

    table: PairTable
    null_weights: np.ndarray  # (2, stems + 1): odds of no link * p(stem | no link). The last is for unknown stems.
    jump_weights: np.ndarray  # (2, 2 * JUMP_OFFSET + 1): the weight of each jump between consecutive words' links.
    use_hmm: bool  # If False, the diagonal prior is used in place of the jumps.


class ExpectedCounts(NamedTuple):
    pairs: np.ndarray  # (table slots,), in units of 1 / COUNT_SCALE.
    jumps: np.ndarray  # Shaped like `HmmParameters.jump_weights`.


class _Buffers(NamedTuple):
    """Memory that is reused for each sentence pair."""

    slots: np.ndarray  # At i * second length + j: the table slot of that pair of words.
    grid_cells: np.ndarray  # (2, cells): `Grid.cells` of each direction.
    null_weights: np.ndarray  # (2, JUMP_OFFSET): `Grid.null_weights` of each direction.
    workspace: Workspace
    links: np.ndarray  # (cells, 2): the links (i, j) that `_score_links` found.
    scores: np.ndarray  # (cells,): their scores.


@njit(cache=True, nogil=True)
def accumulate_counts(parameters: HmmParameters, first: Ragged, second: Ragged, counts: ExpectedCounts) -> None:
    """Add the link scores and the jumps of the sentence pairs (`first`, `second`) to `counts`. This is the E step."""
    buffers = _allocate_buffers(first, second)
    for pair in range(len(first.offsets) - 1):
        first_stems = _get_sentence(first, pair)
        second_stems = _get_sentence(second, pair)
        link_count = _score_links(parameters, first_stems, second_stems, buffers, _MIN_COUNTED_SCORE)
        for link in range(link_count):
            slot = buffers.slots[buffers.links[link, 0] * len(second_stems) + buffers.links[link, 1]]
            counts.pairs[slot] += np.int64(buffers.scores[link] * COUNT_SCALE)
        if parameters.use_hmm and link_count:
            _count_jumps(buffers.grid_cells[0], len(second_stems), len(first_stems), counts.jumps[0])
            _count_jumps(buffers.grid_cells[1], len(first_stems), len(second_stems), counts.jumps[1])


@njit(cache=True, nogil=True)
def decode_alignments(
    parameters: HmmParameters, first: Ragged, second: Ragged, min_score: float, alignments: DirectionalAlignments
) -> None:
    """Store each word's best link in the initially unaligned `alignments`, if that link scores above `min_score`."""
    buffers = _allocate_buffers(first, second)
    best_scores = np.zeros((2, JUMP_OFFSET), np.float32)
    for pair in range(len(first.offsets) - 1):
        first_to_second = _get_sentence(alignments.first, pair)
        second_to_first = _get_sentence(alignments.second, pair)
        first_stems = _get_sentence(first, pair)
        second_stems = _get_sentence(second, pair)
        for link in range(_score_links(parameters, first_stems, second_stems, buffers, min_score)):
            i, j = buffers.links[link, 0], buffers.links[link, 1]
            score = buffers.scores[link]
            if first_to_second[i] < 0 or score > best_scores[0, i]:
                first_to_second[i] = j
                best_scores[0, i] = score
            if second_to_first[j] < 0 or score > best_scores[1, j]:
                second_to_first[j] = i
                best_scores[1, j] = score


@njit(inline="always")
def _get_sentence(side: Ragged, pair: int) -> np.ndarray:
    return side.values[side.offsets[pair] : side.offsets[pair + 1]]


@njit(cache=True, nogil=True)
def _allocate_buffers(first: Ragged, second: Ragged) -> _Buffers:
    """Return buffers that are large enough for every pair of `first` and `second` that can be aligned."""
    cell_count = LANES
    for pair in range(len(first.offsets) - 1):
        first_length = first.offsets[pair + 1] - first.offsets[pair]
        second_length = second.offsets[pair + 1] - second.offsets[pair]
        if max(first_length, second_length) <= MAX_ALIGNED_WORDS:
            cell_count = max(cell_count, round_up_to_lanes(first_length) * round_up_to_lanes(second_length))
    return _Buffers(
        slots=np.zeros(cell_count, np.uint32),
        grid_cells=np.zeros((2, cell_count), np.float32),
        null_weights=np.zeros((2, JUMP_OFFSET), np.float32),
        workspace=allocate_workspace(cell_count),
        links=np.zeros((cell_count, 2), np.int32),
        scores=np.zeros(cell_count, np.float32),
    )


@kernel
def _score_links(
    parameters: HmmParameters, first: np.ndarray, second: np.ndarray, buffers: _Buffers, min_score: float
) -> int:
    """Put the links of one sentence pair that score above `min_score` in `buffers`, and return their number."""
    if min(len(first), len(second)) == 0 or max(len(first), len(second)) > MAX_ALIGNED_WORDS:
        return 0
    forward = Grid(buffers.grid_cells[0], len(second), len(first), buffers.null_weights[0])
    reverse = Grid(buffers.grid_cells[1], len(first), len(second), buffers.null_weights[1])
    _fill_emissions(parameters, first, second, buffers.slots, forward, reverse)
    for direction, grid in enumerate((forward, reverse)):
        if parameters.use_hmm:
            compute_hmm_posteriors(grid, parameters.jump_weights[direction], buffers.workspace)
        else:
            compute_diagonal_posteriors(grid)

    forward_stride = round_up_to_lanes(len(first))
    reverse_stride = round_up_to_lanes(len(second))
    link_count = 0
    for i in range(len(first)):
        for start in range(0, len(second), LANES):
            # A product of posteriors can exceed `min_score` only if each of them does.
            lane_mask = compare_lanes_greater(load(reverse.cells, i * reverse_stride + start), min_score)
            while lane_mask:
                j = start + trailing_zeros(lane_mask)
                lane_mask &= lane_mask - 1
                score = reverse.cells[i * reverse_stride + j] * forward.cells[j * forward_stride + i]
                buffers.links[link_count, 0] = i
                buffers.links[link_count, 1] = j
                buffers.scores[link_count] = score
                link_count += score > min_score  # Otherwise the next link overwrites this one.
    return link_count


@kernel
def _fill_emissions(
    parameters: HmmParameters, first: np.ndarray, second: np.ndarray, slots: np.ndarray, forward: Grid, reverse: Grid
) -> None:
    """Fill both grids with the emission probabilities of one sentence pair, and `slots` with their table slots."""
    first_length, second_length = len(first), len(second)
    forward_stride = round_up_to_lanes(first_length)
    reverse_stride = round_up_to_lanes(second_length)
    probabilities = parameters.table.values
    first_unknown_id = parameters.null_weights.shape[1] - 1
    for j in range(second_length):
        forward.null_weights[j] = parameters.null_weights[0, min(second[j], first_unknown_id)]
        store(forward.cells, (j + 1) * forward_stride - LANES, 0)  # Clear the row's padding.
    for i in range(first_length):
        reverse.null_weights[i] = parameters.null_weights[1, min(first[i], first_unknown_id)]
        store(reverse.cells, (i + 1) * reverse_stride - LANES, 0)
        key_prefix = np.int64(first[i]) << KEY_SHIFT
        for j in range(second_length):
            key = key_prefix | second[np.uint64(j)]
            slots[np.uint64(i * second_length + j)] = find_slot(parameters.table.keys, key)
    for i in range(first_length):
        unknown_stem = first[i] if first[i] >= first_unknown_id else -1
        for j in range(second_length):
            slot = slots[np.uint64(i * second_length + j)]
            floor = _UNKNOWN_MATCH_EMISSION if second[np.uint64(j)] == unknown_stem else _EMISSION_FLOOR
            forward.cells[np.uint64(j * forward_stride + i)] = probabilities[slot, 0] + floor
            reverse.cells[np.uint64(i * reverse_stride + j)] = probabilities[slot, 1] + floor


@kernel
def _count_jumps(posteriors: np.ndarray, row_count: int, column_count: int, jump_counts: np.ndarray) -> None:
    """Add to `jump_counts` the jumps between consecutive confident links in the grid cells `posteriors`."""
    stride = round_up_to_lanes(column_count)
    previous_column = -1
    for row in range(row_count):
        for start in range(0, column_count, LANES):
            lane_mask = compare_lanes_greater(load(posteriors, row * stride + start), _MIN_JUMP_POSTERIOR)
            if lane_mask:
                column = start + trailing_zeros(lane_mask)
                jump_counts[JUMP_OFFSET + column - previous_column] += 1
                previous_column = column
