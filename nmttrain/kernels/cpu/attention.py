"""Attention over packed sequences, one head of one sequence at a time, so that its data stays in the L1 cache.

All arrays are flat, and the head size is a multiple of `LANES`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, prange

from cswcommon.simd import (
    LANES,
    count_from,
    exp,
    kernel,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    round_up_to_lanes,
    select_if_less,
    splat,
    store,
)
from nmttrain.kernels.cpu.tiles import load_tile, multiply_matrices, store_tile, transpose_tile


class AttentionLayout(NamedTuple):
    """Where the sequences lie in `queries` (query rows, query_stride) and `memory` (key rows, key_stride).

    Queries start at column 0. Keys start at `key_column`, and values `hidden_size` columns later.
    """

    query_offsets: np.ndarray  # (sequences + 1,): each sequence's first row.
    key_offsets: np.ndarray  # (sequences + 1,)
    hidden_size: int
    head_count: int
    query_stride: int
    key_stride: int
    key_column: int
    max_length: int  # Over both queries and keys.
    causal: bool


class _Head(NamedTuple):
    """One head of one sequence: its dimensions, and the flat index of its first element in each array."""

    query_count: int
    key_count: int
    size: int
    query_start: int
    key_start: int
    value_start: int
    output_start: int


class _Tiles(NamedTuple):
    """A thread's float32 buffers for one head. Padded keys are the key count rounded up to `LANES`."""

    queries: np.ndarray  # (queries, head size)
    keys: np.ndarray  # (keys, head size)
    values: np.ndarray  # (keys, head size)
    transposed: np.ndarray  # (head size, padded keys): the keys or the values.
    product: np.ndarray  # (queries or keys, head size)
    grad_output: np.ndarray  # (queries, head size)
    weights: np.ndarray  # (queries, padded keys)
    grad_scores: np.ndarray  # (queries, padded keys)


@njit(cache=True, parallel=True)
def compute_attention(
    queries: np.ndarray, memory: np.ndarray, output: np.ndarray, layout: AttentionLayout, thread_count: int
) -> None:
    """Write multi-head attention's result to `output` (query rows, hidden_size). `memory` holds keys and values."""
    for thread in prange(thread_count):
        _run_forward_thread(queries, memory, output, layout, np.int64(thread), thread_count)


@njit(cache=True, parallel=True)
def compute_attention_gradients(
    queries: np.ndarray,
    memory: np.ndarray,
    grad_output: np.ndarray,
    grad_queries: np.ndarray,
    grad_memory: np.ndarray,
    layout: AttentionLayout,
    thread_count: int,
) -> None:
    """Write `grad_queries` and `grad_memory`, laid out like `queries` and `memory`, given `grad_output`."""
    for thread in prange(thread_count):
        _run_backward_thread(
            queries, memory, grad_output, grad_queries, grad_memory, layout, np.int64(thread), thread_count
        )


@njit(cache=True)
def _run_forward_thread(
    queries: np.ndarray, memory: np.ndarray, output: np.ndarray, layout: AttentionLayout, thread: int, thread_count: int
) -> None:
    """Run the forward pass on the sequences of `thread`."""
    tiles = _allocate_tiles(layout)
    for sequence_index in _get_thread_sequences(layout, thread, thread_count):
        for head_index in range(layout.head_count):
            head = _locate_head(layout, sequence_index, head_index)
            _compute_weights(queries, memory, layout, head, tiles)
            _write_head_output(output, layout, head, tiles)


@njit(cache=True)
def _run_backward_thread(
    queries: np.ndarray,
    memory: np.ndarray,
    grad_output: np.ndarray,
    grad_queries: np.ndarray,
    grad_memory: np.ndarray,
    layout: AttentionLayout,
    thread: int,
    thread_count: int,
) -> None:
    """Run the backward pass on the sequences of `thread`. The attention weights are recomputed, not stored."""
    tiles = _allocate_tiles(layout)
    for sequence_index in _get_thread_sequences(layout, thread, thread_count):
        for head_index in range(layout.head_count):
            head = _locate_head(layout, sequence_index, head_index)
            _compute_weights(queries, memory, layout, head, tiles)
            _write_head_gradients(grad_output, grad_queries, grad_memory, layout, head, tiles)


@njit(inline="always")
def _get_thread_sequences(layout: AttentionLayout, thread: int, thread_count: int) -> range:
    """Return the indices of the sequences of `thread`, which hold an even share of the query tokens."""
    sequence_starts = layout.query_offsets[:-1]
    token_count = layout.query_offsets[-1]
    start = np.searchsorted(sequence_starts, token_count * thread // thread_count)
    stop = np.searchsorted(sequence_starts, token_count * (thread + 1) // thread_count)
    return range(start, stop)


@njit(cache=True)
def _allocate_tiles(layout: AttentionLayout) -> _Tiles:
    """Return zeroed buffers that fit any head of `layout`."""
    padded_length = round_up_to_lanes(layout.max_length)
    padded_key_count = round_up_to_lanes(np.diff(layout.key_offsets).max())
    state_tiles = np.zeros((6, padded_length * layout.hidden_size // layout.head_count), np.float32)
    queries, keys, values, transposed, product, grad_output = state_tiles
    weights, grad_scores = np.zeros((2, padded_length * padded_key_count), np.float32)
    return _Tiles(queries, keys, values, transposed, product, grad_output, weights, grad_scores)


@kernel
def _locate_head(layout: AttentionLayout, sequence_index: int, head_index: int) -> _Head:
    query_row = layout.query_offsets[sequence_index]
    key_row = layout.key_offsets[sequence_index]
    head_size = layout.hidden_size // layout.head_count
    head_column = head_index * head_size
    key_start = key_row * layout.key_stride + layout.key_column + head_column
    return _Head(
        query_count=layout.query_offsets[sequence_index + 1] - query_row,
        key_count=layout.key_offsets[sequence_index + 1] - key_row,
        size=head_size,
        query_start=query_row * layout.query_stride + head_column,
        key_start=key_start,
        value_start=key_start + layout.hidden_size,
        output_start=query_row * layout.hidden_size + head_column,
    )


@kernel
def _compute_weights(
    queries: np.ndarray, memory: np.ndarray, layout: AttentionLayout, head: _Head, tiles: _Tiles
) -> None:
    """Load Q, K and V of `head` into `tiles`, and set `tiles.weights` to softmax(Q K^T / sqrt(head size))."""
    padded_key_count = round_up_to_lanes(head.key_count)
    load_tile(queries, head.query_start, layout.query_stride, tiles.queries, head.query_count, head.size)
    load_tile(memory, head.key_start, layout.key_stride, tiles.keys, head.key_count, head.size)
    load_tile(memory, head.value_start, layout.key_stride, tiles.values, head.key_count, head.size)
    transpose_tile(tiles.keys, tiles.transposed, head.key_count, head.size)
    weights = tiles.weights
    multiply_matrices(
        tiles.queries, head.size, 1, tiles.transposed, weights, head.query_count, head.size, padded_key_count
    )
    scale = np.float32(head.size**-0.5)
    for row in range(head.query_count):
        start = row * padded_key_count
        visible_count = row + 1 if layout.causal else head.key_count
        lane_maxima = splat(-np.inf)
        for column in range(0, padded_key_count, LANES):
            scores = select_if_less(count_from(column), visible_count, load(weights, start + column), -np.inf)
            lane_maxima = maximum(lane_maxima, scores)
        max_score = reduce_max(lane_maxima)
        lane_sums = splat(0)
        for column in range(0, padded_key_count, LANES):
            exponentials = exp((load(weights, start + column) - max_score) * scale)
            exponentials = select_if_less(count_from(column), visible_count, exponentials, 0)
            store(weights, start + column, exponentials)
            lane_sums += exponentials
        inverse_normalizer = np.float32(1) / reduce_sum(lane_sums)
        for index in range(start, start + padded_key_count, LANES):
            store(weights, index, load(weights, index) * inverse_normalizer)


@kernel
def _write_head_output(output: np.ndarray, layout: AttentionLayout, head: _Head, tiles: _Tiles) -> None:
    """Write the product of the weights and the values in `tiles` to the rows and columns of `head` in `output`."""
    query_count, key_count = head.query_count, head.key_count
    padded_key_count = round_up_to_lanes(key_count)
    multiply_matrices(
        tiles.weights, padded_key_count, 1, tiles.values, tiles.product, query_count, key_count, head.size
    )
    store_tile(tiles.product, output, head.output_start, layout.hidden_size, query_count, head.size)


@kernel
def _write_head_gradients(
    grad_output: np.ndarray,
    grad_queries: np.ndarray,
    grad_memory: np.ndarray,
    layout: AttentionLayout,
    head: _Head,
    tiles: _Tiles,
) -> None:
    """Write the gradients of Q, K and V of `head`. `tiles` must hold the results of `_compute_weights`."""
    query_count, key_count = head.query_count, head.key_count
    padded_count = round_up_to_lanes(key_count)
    weights = tiles.weights
    grad_scores = tiles.grad_scores
    product = tiles.product
    load_tile(grad_output, head.output_start, layout.hidden_size, tiles.grad_output, query_count, head.size)

    # grad_values = weights^T grad_output
    multiply_matrices(weights, 1, padded_count, tiles.grad_output, product, key_count, query_count, head.size)
    store_tile(product, grad_memory, head.value_start, layout.key_stride, key_count, head.size)

    # grad_weights = grad_output V^T, which the softmax's Jacobian then turns into grad_scores in place.
    transpose_tile(tiles.values, tiles.transposed, key_count, head.size)
    multiply_matrices(
        tiles.grad_output, head.size, 1, tiles.transposed, grad_scores, query_count, head.size, padded_count
    )
    scale = np.float32(head.size**-0.5)
    for row in range(query_count):
        start = row * padded_count
        lane_sums = splat(0)
        for index in range(start, start + padded_count, LANES):
            lane_sums += load(weights, index) * load(grad_scores, index)
        weighted_mean = reduce_sum(lane_sums)
        for index in range(start, start + padded_count, LANES):
            store(grad_scores, index, load(weights, index) * (load(grad_scores, index) - weighted_mean) * scale)

    # grad_queries = grad_scores K, and grad_keys = grad_scores^T Q
    multiply_matrices(grad_scores, padded_count, 1, tiles.keys, product, query_count, key_count, head.size)
    store_tile(product, grad_queries, head.query_start, layout.query_stride, query_count, head.size)
    multiply_matrices(grad_scores, 1, padded_count, tiles.queries, product, key_count, query_count, head.size)
    store_tile(product, grad_memory, head.key_start, layout.key_stride, key_count, head.size)
