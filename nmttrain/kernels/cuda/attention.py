"""Attention over packed sequences, by online softmax (Dao 2023).

A program handles a tile of consecutive rows for one head, across sequence boundaries, and each query has its own range
of keys. So short sentences fill the tiles, and one kernel covers causal, bidirectional and cross-attention.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from nmttrain.models.ops import split_projections
from nmttrain.models.packing import AttentionMetadata

_MIN_DOT_SIZE = 16
_FORWARD_LAUNCH = {"TILE": 64, "STEP": 64, "num_warps": 4, "num_stages": 2}
_QUERY_BACKWARD_LAUNCH = {"TILE": 64, "STEP": 64, "num_warps": 4, "num_stages": 2}
_KEY_BACKWARD_LAUNCH = {"TILE": 64, "STEP": 64, "num_warps": 4, "num_stages": 2}
_LOG2_E = tl.constexpr(math.log2(math.e))
_MAX_INT32 = tl.constexpr(2**31 - 1)


class PackedAttention(torch.autograd.Function):
    """`Ops.attend`. It reads the fused projections in place, and writes their gradients in the same layout."""

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, memory: Tensor | None, metadata: AttentionMetadata, head_count: int
    ) -> Tensor:
        queries, keys, values = split_projections(projected, memory)
        query_count, hidden_size = queries.shape
        head_size = hidden_size // head_count
        ctx.attention = metadata
        ctx.head_count = head_count
        ctx.constants = {
            "QUERY_STRIDE": queries.stride(0),
            "KEY_STRIDE": keys.stride(0),
            "HEAD_COUNT": head_count,
            "HEAD_SIZE": head_size,
            "HEAD_BLOCK": max(_MIN_DOT_SIZE, triton.next_power_of_2(head_size)),
            "SCALE": head_size**-0.5,
        }
        output = queries.new_empty(query_count, hidden_size)
        log_normalizers = queries.new_empty(head_count, query_count, dtype=torch.float32)
        grid = (head_count, triton.cdiv(query_count, _FORWARD_LAUNCH["TILE"]))
        arguments = (queries, keys, values, metadata.key_ranges, output, log_normalizers, query_count)
        _attend_forward[grid](*arguments, **ctx.constants, **_FORWARD_LAUNCH)
        ctx.save_for_backward(projected, memory, output, log_normalizers)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:  # type: ignore[override]
        projected, memory, output, log_normalizers = ctx.saved_tensors
        queries, keys, values = split_projections(projected, memory)
        grad_projected = torch.empty_like(projected)
        grad_memory = None if memory is None else torch.empty_like(memory)
        grad_queries, grad_keys, grad_values = split_projections(grad_projected, grad_memory)
        deltas = torch.empty_like(log_normalizers)
        shared = (queries, keys, values, grad_output.contiguous(), log_normalizers, deltas)

        grid = (ctx.head_count, triton.cdiv(len(queries), _QUERY_BACKWARD_LAUNCH["TILE"]))
        arguments = (ctx.attention.key_ranges, output, grad_queries, len(queries))
        _attend_backward_queries[grid](*shared, *arguments, **ctx.constants, **_QUERY_BACKWARD_LAUNCH)

        grid = (ctx.head_count, triton.cdiv(len(keys), _KEY_BACKWARD_LAUNCH["TILE"]))
        key_arguments = (ctx.attention.query_ranges, grad_keys, grad_values, len(queries), len(keys))
        _attend_backward_keys[grid](
            *shared, *key_arguments, CAUSAL=ctx.attention.causal, **ctx.constants, **_KEY_BACKWARD_LAUNCH
        )
        return grad_projected, grad_memory, None, None


@triton.jit
def _locate_head(
    rows: tl.tensor, stop: int, STRIDE: tl.constexpr, HEAD_SIZE: tl.constexpr, HEAD_BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the offsets (rows, HEAD_BLOCK) of this program's head, and a mask that excludes rows from `stop` on."""
    columns = tl.arange(0, HEAD_BLOCK)
    offsets = rows[:, None] * STRIDE + tl.program_id(0) * HEAD_SIZE + columns[None, :]
    return offsets, (rows[:, None] < stop) & (columns[None, :] < HEAD_SIZE)


@triton.jit
def _load_ranges(ranges: tl.tensor, rows: tl.tensor, row_count: int) -> tuple[tl.tensor, tl.tensor]:
    """Return the starts and stops of `rows` in `ranges` (2, row_count). Rows past the end get an empty range."""
    starts = tl.load(ranges + rows, rows < row_count, _MAX_INT32)
    stops = tl.load(ranges + row_count + rows, rows < row_count, 0)
    return starts, stops


@triton.jit(do_not_specialize=["query_count"])
def _attend_forward(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_ranges: tl.tensor,
    output: tl.tensor,
    log_normalizers: tl.tensor,
    query_count: int,
    QUERY_STRIDE: tl.constexpr,
    KEY_STRIDE: tl.constexpr,
    HEAD_COUNT: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    HEAD_BLOCK: tl.constexpr,
    SCALE: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Write `TILE` queries' output, and the base-2 log of their softmax normalizers, reading `STEP` keys at a time."""
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)
    key_starts, key_stops = _load_ranges(key_ranges, rows, query_count)
    query_offsets, query_mask = _locate_head(rows, query_count, QUERY_STRIDE, HEAD_SIZE, HEAD_BLOCK)
    query_tile = tl.load(queries + query_offsets, query_mask, 0.0)
    max_scores = tl.full([TILE], -1e30, tl.float32)  # Finite, so that a fully masked step gives no NaN.
    normalizers = tl.zeros([TILE], tl.float32)
    weighted_values = tl.zeros([TILE, HEAD_BLOCK], tl.float32)
    stop = tl.max(key_stops)
    for start in range(tl.min(key_starts), stop, STEP):
        key_rows = start + tl.arange(0, STEP)
        key_offsets, key_mask = _locate_head(key_rows, stop, KEY_STRIDE, HEAD_SIZE, HEAD_BLOCK)
        key_tile = tl.load(keys + key_offsets, key_mask, 0.0)
        value_tile = tl.load(values + key_offsets, key_mask, 0.0)
        is_visible = (key_rows[None, :] >= key_starts[:, None]) & (key_rows[None, :] < key_stops[:, None])
        scores = tl.where(is_visible, tl.dot(query_tile, tl.trans(key_tile)) * (SCALE * _LOG2_E), -float("inf"))
        new_max_scores = tl.maximum(max_scores, tl.max(scores, 1))
        weights = tl.exp2(scores - new_max_scores[:, None])
        correction = tl.exp2(max_scores - new_max_scores)
        normalizers = normalizers * correction + tl.sum(weights, 1)
        weighted_values = tl.dot(weights.to(value_tile.dtype), value_tile, weighted_values * correction[:, None])
        max_scores = new_max_scores
    normalizers = tl.where(normalizers == 0, 1.0, normalizers)  # Padding rows have no keys.
    output_offsets, _ = _locate_head(rows, query_count, HEAD_COUNT * HEAD_SIZE, HEAD_SIZE, HEAD_BLOCK)
    tl.store(output + output_offsets, weighted_values / normalizers[:, None], query_mask)
    head_rows = tl.program_id(0) * query_count + rows
    tl.store(log_normalizers + head_rows, max_scores + tl.log2(normalizers), rows < query_count)


@triton.jit(do_not_specialize=["query_count"])
def _attend_backward_queries(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    grad_output: tl.tensor,
    log_normalizers: tl.tensor,
    deltas: tl.tensor,
    key_ranges: tl.tensor,
    output: tl.tensor,
    grad_queries: tl.tensor,
    query_count: int,
    QUERY_STRIDE: tl.constexpr,
    KEY_STRIDE: tl.constexpr,
    HEAD_COUNT: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    HEAD_BLOCK: tl.constexpr,
    SCALE: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Write `TILE` queries' gradients, and their `deltas`: the dot product of the output with its gradient."""
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)
    head_rows = tl.program_id(0) * query_count + rows
    key_starts, key_stops = _load_ranges(key_ranges, rows, query_count)
    query_offsets, query_mask = _locate_head(rows, query_count, QUERY_STRIDE, HEAD_SIZE, HEAD_BLOCK)
    output_offsets, _ = _locate_head(rows, query_count, HEAD_COUNT * HEAD_SIZE, HEAD_SIZE, HEAD_BLOCK)
    query_tile = tl.load(queries + query_offsets, query_mask, 0.0)
    grad_output_tile = tl.load(grad_output + output_offsets, query_mask, 0.0)
    output_tile = tl.load(output + output_offsets, query_mask, 0.0)
    delta = tl.sum(output_tile.to(tl.float32) * grad_output_tile.to(tl.float32), 1)
    tl.store(deltas + head_rows, delta, rows < query_count)
    log_normalizer = tl.load(log_normalizers + head_rows, rows < query_count, 0.0)
    grad_query_tile = tl.zeros([TILE, HEAD_BLOCK], tl.float32)
    stop = tl.max(key_stops)
    for start in range(tl.min(key_starts), stop, STEP):
        key_rows = start + tl.arange(0, STEP)
        key_offsets, key_mask = _locate_head(key_rows, stop, KEY_STRIDE, HEAD_SIZE, HEAD_BLOCK)
        key_tile = tl.load(keys + key_offsets, key_mask, 0.0)
        value_tile = tl.load(values + key_offsets, key_mask, 0.0)
        is_visible = (key_rows[None, :] >= key_starts[:, None]) & (key_rows[None, :] < key_stops[:, None])
        scores = tl.dot(query_tile, tl.trans(key_tile)) * (SCALE * _LOG2_E)
        weights = tl.exp2(tl.where(is_visible, scores - log_normalizer[:, None], -float("inf")))
        grad_scores = weights * (tl.dot(grad_output_tile, tl.trans(value_tile)) - delta[:, None])
        grad_query_tile = tl.dot(grad_scores.to(key_tile.dtype), key_tile, grad_query_tile)
    tl.store(grad_queries + query_offsets, grad_query_tile * SCALE, query_mask)


@triton.jit(do_not_specialize=["query_count", "key_count"])
def _attend_backward_keys(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    grad_output: tl.tensor,
    log_normalizers: tl.tensor,
    deltas: tl.tensor,
    query_ranges: tl.tensor,
    grad_keys: tl.tensor,
    grad_values: tl.tensor,
    query_count: int,
    key_count: int,
    CAUSAL: tl.constexpr,
    QUERY_STRIDE: tl.constexpr,
    KEY_STRIDE: tl.constexpr,
    HEAD_COUNT: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    HEAD_BLOCK: tl.constexpr,
    SCALE: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Write the gradients of `TILE` keys and values, reading `STEP` queries at a time. Scores are (keys, queries)."""
    key_rows = tl.program_id(1) * TILE + tl.arange(0, TILE)
    query_starts, query_stops = _load_ranges(query_ranges, key_rows, key_count)
    if CAUSAL:
        query_starts = tl.maximum(query_starts, key_rows)
    key_offsets, key_mask = _locate_head(key_rows, key_count, KEY_STRIDE, HEAD_SIZE, HEAD_BLOCK)
    key_tile = tl.load(keys + key_offsets, key_mask, 0.0)
    value_tile = tl.load(values + key_offsets, key_mask, 0.0)
    grad_key_tile = tl.zeros([TILE, HEAD_BLOCK], tl.float32)
    grad_value_tile = tl.zeros([TILE, HEAD_BLOCK], tl.float32)
    stop = tl.max(query_stops)
    for start in range(tl.min(query_starts), stop, STEP):
        rows = start + tl.arange(0, STEP)
        head_rows = tl.program_id(0) * query_count + rows
        query_offsets, query_mask = _locate_head(rows, stop, QUERY_STRIDE, HEAD_SIZE, HEAD_BLOCK)
        output_offsets, _ = _locate_head(rows, stop, HEAD_COUNT * HEAD_SIZE, HEAD_SIZE, HEAD_BLOCK)
        query_tile = tl.load(queries + query_offsets, query_mask, 0.0)
        grad_output_tile = tl.load(grad_output + output_offsets, query_mask, 0.0)
        log_normalizer = tl.load(log_normalizers + head_rows, rows < stop, 0.0)
        delta = tl.load(deltas + head_rows, rows < stop, 0.0)
        is_visible = (rows[None, :] >= query_starts[:, None]) & (rows[None, :] < query_stops[:, None])
        scores = tl.dot(key_tile, tl.trans(query_tile)) * (SCALE * _LOG2_E)
        weights = tl.exp2(tl.where(is_visible, scores - log_normalizer[None, :], -float("inf")))
        grad_value_tile = tl.dot(weights.to(value_tile.dtype), grad_output_tile, grad_value_tile)
        grad_scores = weights * (tl.dot(value_tile, tl.trans(grad_output_tile)) - delta[None, :])
        grad_key_tile = tl.dot(grad_scores.to(query_tile.dtype), query_tile, grad_key_tile)
    tl.store(grad_keys + key_offsets, grad_key_tile * SCALE, key_mask)
    tl.store(grad_values + key_offsets, grad_value_tile, key_mask)
