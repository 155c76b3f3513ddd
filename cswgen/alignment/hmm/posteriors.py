"""The posterior probability of each link of one sentence pair, in one direction, under a diagonal prior or an HMM.

Both functions take a `Grid` of emission probabilities, and replace them with the posteriors.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from cswcommon.simd import (
    LANES,
    compare_lanes_greater,
    count_from,
    exp,
    kernel,
    load,
    maximum,
    reduce_sum,
    round_up_to_lanes,
    select_if_less,
    splat,
    store,
)
from cswgen.alignment.links import MAX_ALIGNED_WORDS

# A jump by d positions is at index JUMP_OFFSET + d. The offset also exceeds every sentence's padded length.
JUMP_OFFSET = MAX_ALIGNED_WORDS + 2 * LANES
DIAGONAL_TENSION = 4.0  # fast_align's λ: how strongly the prior favors links between equal relative positions.
_MIN_ACTIVE_PROBABILITY = 1e-3  # Transitions from less probable states are pruned.
_NORMALIZER_EPSILON = 1e-30


class Grid(NamedTuple):
    """A matrix with a row for each generated word, and a column for each word that it may be linked to."""

    cells: np.ndarray  # Flat. Each row is padded with zeros to a multiple of LANES.
    row_count: int
    column_count: int
    null_weights: np.ndarray  # For each row, the weight of having no link.


class Workspace(NamedTuple):
    """Scratch arrays for forward-backward. The HMM's state is the column of the latest link."""

    alphas: np.ndarray  # Laid out like `Grid.cells`: p(state after a word | the words up to it).
    active_states: np.ndarray  # The states that were not pruned, for one row after another.
    active_offsets: np.ndarray  # The index in `active_states` where each row starts.
    row_scales: np.ndarray  # For each row, the factor that normalized its alphas.
    transition_scales: np.ndarray  # For each state, the factor that normalizes the weights of the jumps from it.
    emission_betas: np.ndarray  # For each state, emission * beta in the current row.
    betas: np.ndarray  # For each state, the backward probability in the current row, up to a factor.


@njit(cache=True, nogil=True)
def allocate_workspace(cell_count: int) -> Workspace:
    """Return a workspace for grids of up to `cell_count` cells, padding included."""
    row_scales, transition_scales, emission_betas, betas = np.zeros((4, JUMP_OFFSET), np.float32)
    alphas = np.zeros(cell_count, np.float32)
    active_states = np.zeros(cell_count, np.uint32)
    active_offsets = np.zeros(JUMP_OFFSET, np.int64)
    return Workspace(alphas, active_states, active_offsets, row_scales, transition_scales, emission_betas, betas)


@kernel
def compute_diagonal_posteriors(grid: Grid) -> None:
    """Apply fast_align's prior (Dyer et al. 2013), which decays with the difference of the relative positions."""
    cells = grid.cells
    stride = round_up_to_lanes(grid.column_count)
    for row in range(grid.row_count):
        prior_sum = splat(0)
        joint_sum = splat(0)
        for column in range(0, stride, LANES):
            column_positions = (count_from(column) + 0.5) * (DIAGONAL_TENSION / grid.column_count)
            distances = column_positions - DIAGONAL_TENSION * (row + 0.5) / grid.row_count
            priors = exp(0 - maximum(distances, 0 - distances))
            priors = select_if_less(count_from(column), grid.column_count, priors, 0)
            joint = priors * load(cells, row * stride + column)
            store(cells, row * stride + column, joint)
            prior_sum += priors
            joint_sum += joint
        scale = np.float32(1) / reduce_sum(joint_sum + prior_sum * grid.null_weights[row])
        for index in range(row * stride, (row + 1) * stride, LANES):
            store(cells, index, load(cells, index) * scale)


@kernel
def compute_hmm_posteriors(grid: Grid, jump_weights: np.ndarray, workspace: Workspace) -> None:
    """Run forward-backward. A word without a link keeps the state of the word before it.

    `jump_weights`: (2 * JUMP_OFFSET + 1,), the unnormalized transition probability of each jump.
    """
    # The jumps that stay inside the sentence are a window of `jump_weights` that slides with the state.
    window_sum = np.float32(0)
    for column in range(grid.column_count):
        window_sum += jump_weights[JUMP_OFFSET + column]
    for state in range(grid.column_count):
        workspace.transition_scales[state] = np.float32(1) / window_sum
        next_start = JUMP_OFFSET - state - 1
        window_sum += jump_weights[next_start] - jump_weights[next_start + grid.column_count]
    _run_forward_pass(grid, jump_weights, workspace)
    _run_backward_pass(grid, jump_weights, workspace)


@kernel
def _run_forward_pass(grid: Grid, jump_weights: np.ndarray, workspace: Workspace) -> None:
    """Fill the alphas, row scales and active states of `workspace`. The first jump is from column -1."""
    alphas = workspace.alphas
    active_states = workspace.active_states
    stride = round_up_to_lanes(grid.column_count)
    active_start = active_end = 0
    for row in range(grid.row_count):
        row_start = row * stride
        row_sum = splat(0)
        for column in range(0, stride, LANES):
            if row == 0:
                initial_weights = load(jump_weights, JUMP_OFFSET + 1 + column)
                previous = incoming = select_if_less(count_from(column), grid.column_count, initial_weights, 0)
            else:
                previous = load(alphas, row_start - stride + column)
                incoming = splat(0)
                for active_index in range(active_start, active_end):
                    state = active_states[np.uint64(active_index)]
                    weight = alphas[np.uint64(row_start - stride + state)] * workspace.transition_scales[state]
                    incoming += load(jump_weights, JUMP_OFFSET - state + column) * weight
            alpha = incoming * load(grid.cells, row_start + column) + previous * grid.null_weights[row]
            store(alphas, row_start + column, alpha)
            row_sum += alpha

        scale = np.float32(1) / reduce_sum(row_sum)
        workspace.row_scales[row] = scale
        active_start = active_end
        for column in range(0, stride, LANES):
            alpha = load(alphas, row_start + column) * scale
            store(alphas, row_start + column, alpha)
            lane_mask = compare_lanes_greater(alpha, _MIN_ACTIVE_PROBABILITY)
            while lane_mask:
                active_states[np.uint64(active_end)] = column + trailing_zeros(lane_mask)
                active_end += 1
                lane_mask &= lane_mask - 1
        workspace.active_offsets[row + 1] = active_end


@kernel
def _run_backward_pass(grid: Grid, jump_weights: np.ndarray, workspace: Workspace) -> None:
    """Replace the emissions in `grid` with posteriors, last row first. The last jump is to just after the sentence."""
    alphas = workspace.alphas
    betas = workspace.betas
    emission_betas = workspace.emission_betas
    stride = round_up_to_lanes(grid.column_count)
    for column in range(stride):
        if column < grid.column_count:
            betas[column] = jump_weights[JUMP_OFFSET + grid.column_count - column] * workspace.transition_scales[column]
        else:
            betas[column] = 0
    for row in range(grid.row_count - 1, -1, -1):
        row_start = row * stride
        null_weight = grid.null_weights[row] * workspace.row_scales[row]
        row_sum = splat(_NORMALIZER_EPSILON)
        for column in range(0, stride, LANES):
            row_sum += load(alphas, row_start + column) * load(betas, column)
        scale = np.float32(1) / reduce_sum(row_sum)

        for column in range(0, stride, LANES):
            beta = load(betas, column) * scale
            previous = (
                load(alphas, row_start - stride + column) if row else load(jump_weights, JUMP_OFFSET + 1 + column)
            )
            store(emission_betas, column, load(grid.cells, row_start + column) * beta)
            linked_alpha = maximum(load(alphas, row_start + column) - previous * null_weight, 0)
            store(grid.cells, row_start + column, linked_alpha * beta)
            store(betas, column, beta * null_weight)

        for active_index in range(workspace.active_offsets[max(row - 1, 0)], workspace.active_offsets[row]):
            state = workspace.active_states[np.uint64(active_index)]
            outgoing = splat(0)
            for column in range(0, stride, LANES):
                outgoing += load(jump_weights, JUMP_OFFSET - state + column) * load(emission_betas, column)
            betas[state] += reduce_sum(outgoing) * workspace.transition_scales[state] * workspace.row_scales[row]
