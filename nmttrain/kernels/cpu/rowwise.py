"""Fused kernels that process each token's row on its own. Arrays are flat, and row sizes are multiples of `LANES`."""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from cswcommon.simd import (
    LANES,
    count_from,
    exp,
    hash_to_uniform,
    kernel,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    select_if_less,
    splat,
    store,
)

# The unit of parallel work and of partial sums. It is fixed, so that results do not depend on the thread count.
BLOCK_ROWS = 64


class AddNormState(NamedTuple):
    """What the forward and backward passes share. The forward pass fills the last three arrays."""

    weight: np.ndarray  # (hidden_size,)
    bias: np.ndarray  # (hidden_size,)
    epsilon: float
    dropout: float
    seed: int  # Of the dropout mask.
    summed: np.ndarray  # (rows, hidden_size): residual + dropout(branch).
    means: np.ndarray  # (rows,), of `summed`.
    inverse_deviations: np.ndarray  # (rows,): 1 / sqrt(variance + epsilon).


@njit(inline="always")
def _count_blocks(row_count: int) -> int:
    return (row_count + BLOCK_ROWS - 1) // BLOCK_ROWS


@njit(inline="always")
def _get_block_rows(block: int, row_count: int) -> range:
    return range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, row_count))


@njit(inline="always")
def _compute_dropout_factors(state: AddNormState, index: int) -> object:
    """Return the vector of 0 or 1 / (1 - dropout) for the elements from `index`. Both passes compute the same one."""
    if state.dropout == 0:
        return splat(1)
    uniform = hash_to_uniform(np.uint32(state.seed + index))
    return select_if_less(uniform, state.dropout, 0, 1 / (1 - state.dropout))


@njit(cache=True, parallel=True)
def compute_add_norm(residual: np.ndarray, branch: np.ndarray, normalized: np.ndarray, state: AddNormState) -> None:
    """Write the layer norm of `residual + dropout(branch)` to `normalized`. All three are (rows, hidden_size)."""
    for block in prange(_count_blocks(len(state.means))):
        _compute_add_norm_block(residual, branch, normalized, state, np.int64(block))


@kernel
def _compute_add_norm_block(
    residual: np.ndarray, branch: np.ndarray, normalized: np.ndarray, state: AddNormState, block: int
) -> None:
    """Run `compute_add_norm` on the rows of `block`."""
    hidden_size = len(state.weight)
    for row in _get_block_rows(block, len(state.means)):
        start = row * hidden_size
        lane_sums = splat(0)
        for index in range(start, start + hidden_size, LANES):
            summed = load(residual, index) + load(branch, index) * _compute_dropout_factors(state, index)
            store(state.summed, index, summed)
            lane_sums += summed
        mean = reduce_sum(lane_sums) / np.float32(hidden_size)
        lane_squares = splat(0)
        for index in range(start, start + hidden_size, LANES):
            centered = load(state.summed, index) - mean
            lane_squares += centered * centered
        inverse_deviation = 1 / np.sqrt(reduce_sum(lane_squares) / hidden_size + state.epsilon)
        state.means[row] = mean
        state.inverse_deviations[row] = inverse_deviation
        for column in range(0, hidden_size, LANES):
            standardized = (load(state.summed, start + column) - mean) * inverse_deviation
            store(normalized, start + column, standardized * load(state.weight, column) + load(state.bias, column))


@njit(cache=True, parallel=True)
def compute_add_norm_gradients(
    grad_summed: np.ndarray,
    grad_normalized: np.ndarray,
    grad_residual: np.ndarray,
    grad_branch: np.ndarray,
    grad_parameters: np.ndarray,
    state: AddNormState,
) -> None:
    """Write `grad_residual` and `grad_branch`, given `grad_summed` and `grad_normalized`, all (rows, hidden_size).

    Each block adds its gradients of the weight and the bias to its part of `grad_parameters` (blocks, 2, hidden_size).
    """
    for block in prange(_count_blocks(len(state.means))):
        _compute_add_norm_block_gradients(
            grad_summed, grad_normalized, grad_residual, grad_branch, grad_parameters, state, np.int64(block)
        )


@kernel
def _compute_add_norm_block_gradients(
    grad_summed: np.ndarray,
    grad_normalized: np.ndarray,
    grad_residual: np.ndarray,
    grad_branch: np.ndarray,
    grad_parameters: np.ndarray,
    state: AddNormState,
    block: int,
) -> None:
    """Run `compute_add_norm_gradients` on the rows of `block`."""
    hidden_size = len(state.weight)
    grad_weight_start = 2 * block * hidden_size
    grad_bias_start = grad_weight_start + hidden_size
    for row in _get_block_rows(block, len(state.means)):
        start = row * hidden_size
        mean = state.means[row]
        inverse_deviation = state.inverse_deviations[row]
        lane_sums = splat(0)
        lane_products = splat(0)
        for column in range(0, hidden_size, LANES):
            standardized = (load(state.summed, start + column) - mean) * inverse_deviation
            grad_output = load(grad_normalized, start + column)
            weight_index = grad_weight_start + column
            bias_index = grad_bias_start + column
            store(grad_parameters, weight_index, load(grad_parameters, weight_index) + grad_output * standardized)
            store(grad_parameters, bias_index, load(grad_parameters, bias_index) + grad_output)
            grad_standardized = grad_output * load(state.weight, column)
            lane_sums += grad_standardized
            lane_products += grad_standardized * standardized
        mean_gradient = reduce_sum(lane_sums) / np.float32(hidden_size)
        mean_product = reduce_sum(lane_products) / np.float32(hidden_size)
        for column in range(0, hidden_size, LANES):
            index = start + column
            standardized = (load(state.summed, index) - mean) * inverse_deviation
            grad_standardized = load(grad_normalized, index) * load(state.weight, column)
            grad_norm_input = (grad_standardized - mean_gradient - standardized * mean_product) * inverse_deviation
            grad_total = grad_norm_input + load(grad_summed, index)
            store(grad_residual, index, grad_total)
            store(grad_branch, index, grad_total * _compute_dropout_factors(state, index))


@njit(cache=True, parallel=True)
def compute_softmax_loss(logits: np.ndarray, labels: np.ndarray, smoothing: float, losses: np.ndarray) -> None:
    """Write each row's label-smoothed cross-entropy to `losses`, and replace `logits` by their gradient.

    `logits` is (rows, vocabulary_size). A row with a negative label gets zeros.
    """
    vocabulary_size = len(logits) // len(labels)
    for block in prange(_count_blocks(len(labels))):
        exponentials = np.empty(vocabulary_size, np.float32)
        _compute_softmax_loss_block(logits, labels, smoothing, losses, exponentials, np.int64(block))


@kernel
def _compute_softmax_loss_block(
    logits: np.ndarray, labels: np.ndarray, smoothing: float, losses: np.ndarray, exponentials: np.ndarray, block: int
) -> None:
    """Run `compute_softmax_loss` on the rows of `block`. `exponentials` (vocabulary_size,) is scratch space."""
    vocabulary_size = len(exponentials)
    for row in _get_block_rows(block, len(labels)):
        start = row * vocabulary_size
        if labels[row] >= 0:
            losses[row] = _compute_row_loss(logits, start, labels[row], smoothing, exponentials)
        else:
            losses[row] = 0
            for column in range(0, vocabulary_size, LANES):
                store(logits, start + column, 0)


@njit(inline="always")
def _compute_row_loss(logits: np.ndarray, start: int, label: int, smoothing: float, exponentials: np.ndarray) -> float:
    """Return the loss of the row of `logits` that begins at `start`, and replace the row by its gradient."""
    vocabulary_size = len(exponentials)
    lane_maxima = splat(-np.inf)
    lane_logit_sums = splat(0)
    for column in range(0, vocabulary_size, LANES):
        lane_logits = load(logits, start + column)
        lane_maxima = maximum(lane_maxima, lane_logits)
        lane_logit_sums += lane_logits
    max_logit = reduce_max(lane_maxima)
    lane_exponential_sums = splat(0)
    for column in range(0, vocabulary_size, LANES):
        lane_exponentials = exp(load(logits, start + column) - max_logit)
        store(exponentials, column, lane_exponentials)
        lane_exponential_sums += lane_exponentials
    normalizer = reduce_sum(lane_exponential_sums)

    # `logits` may hold bfloat16 bits, so the label's logit is read through the vector that contains it.
    label_column = label - label % LANES
    token_ids = count_from(label_column)
    one_hot = select_if_less(token_ids, label, 0, select_if_less(label, token_ids, 0, 1))
    label_logit = reduce_sum(load(logits, start + label_column) * one_hot)
    smoothing_term = smoothing * reduce_sum(lane_logit_sums) / vocabulary_size
    loss = max_logit + np.log(normalizer) - (1 - smoothing) * label_logit - smoothing_term

    inverse_normalizer = np.float32(1) / normalizer
    uniform_probability = np.float32(smoothing / vocabulary_size)
    for column in range(0, vocabulary_size, LANES):
        store(logits, start + column, load(exponentials, column) * inverse_normalizer - uniform_probability)
    grad_label_vector = load(exponentials, label_column) * inverse_normalizer - uniform_probability
    store(logits, start + label_column, grad_label_vector - one_hot * (1 - smoothing))
    return loss
