"""Dropout, the residual sum and layer normalization in one kernel. The backward pass regenerates the dropout mask."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_FORWARD_TILE_ELEMENTS = 2048
_BACKWARD_TILE_ELEMENTS = 2048
_MAX_BACKWARD_PROGRAMS = 512  # Each writes one partial sum of the norm's gradients.


class AddNorm(torch.autograd.Function):
    """`Ops.add_and_normalize`. `dropout` and `seed` are scalar tensors, and `dtype` is the normalized output's."""

    @staticmethod
    def forward(
        ctx: Any,
        residual: Tensor,
        branch: Tensor,
        weight: Tensor,
        bias: Tensor,
        dropout: Tensor,
        seed: Tensor,
        epsilon: float,
        post_norm: bool,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:
        row_count, hidden_size = branch.shape
        # With post-norm, only the backward pass reads the sum, so 16 bits suffice.
        summed = torch.empty_like(branch, dtype=dtype if post_norm else torch.float32)
        normalized = torch.empty_like(branch, dtype=dtype)
        statistics = branch.new_empty(2, row_count, dtype=torch.float32)
        constants = _get_tile_constants(hidden_size, _FORWARD_TILE_ELEMENTS)
        grid = (triton.cdiv(row_count, constants["TILE"]),)
        _add_norm_forward[grid](
            residual,
            branch,
            weight,
            bias,
            dropout,
            seed,
            summed,
            normalized,
            statistics,
            row_count,
            epsilon,
            **constants,
        )
        ctx.save_for_backward(summed, weight, dropout, seed, statistics)
        ctx.post_norm = post_norm
        ctx.input_dtypes = (residual.dtype, branch.dtype)
        # An alias is a separate output, so the backward kernel adds the two gradients, and autograd need not.
        return (normalized.detach() if post_norm else summed), normalized

    @staticmethod
    def backward(ctx: Any, grad_next_residual: Tensor, grad_normalized: Tensor) -> Any:  # type: ignore[override]
        summed, weight, dropout, seed, statistics = ctx.saved_tensors
        row_count, hidden_size = summed.shape
        grad_residual, grad_branch = (torch.empty_like(summed, dtype=dtype) for dtype in ctx.input_dtypes)
        constants = _get_tile_constants(hidden_size, _BACKWARD_TILE_ELEMENTS)
        program_count = min(triton.cdiv(row_count, constants["TILE"]), _MAX_BACKWARD_PROGRAMS)
        partial_sums = weight.new_empty(program_count, 2, hidden_size)
        _add_norm_backward[(program_count,)](
            grad_next_residual.contiguous(),
            grad_normalized.contiguous(),
            summed,
            weight,
            dropout,
            seed,
            statistics,
            grad_residual,
            grad_branch,
            partial_sums,
            row_count,
            POST_NORM=ctx.post_norm,
            **constants,
        )
        grad_weight, grad_bias = partial_sums.sum(0)
        return grad_residual, grad_branch, grad_weight, grad_bias, None, None, None, None, None


def _get_tile_constants(hidden_size: int, tile_elements: int) -> dict[str, int]:
    """Return the kernels' constants for tiles of `TILE` whole rows, padded to `BLOCK` columns."""
    block = triton.next_power_of_2(hidden_size)
    return {"HIDDEN_SIZE": hidden_size, "BLOCK": block, "TILE": max(1, tile_elements // block)}


@triton.jit
def _apply_dropout(values: tl.tensor, offsets: tl.tensor, dropout: tl.tensor, seed: tl.tensor) -> tl.tensor:
    """Drop `values` by MurmurHash3's finalizer of `seed + offsets`, which is several times cheaper than Philox."""
    hashes = offsets.to(tl.uint32) + tl.load(seed).to(tl.uint32)
    hashes = (hashes ^ (hashes >> 16)) * 0x85EBCA6B
    hashes = (hashes ^ (hashes >> 13)) * 0xC2B2AE35
    probability = tl.load(dropout)
    is_kept = (hashes >> 8).to(tl.int32) >= (probability * (1 << 24)).to(tl.int32)
    return tl.where(is_kept, values * (1 / (1 - probability)), 0.0)


@triton.jit(do_not_specialize=["row_count"])
def _add_norm_forward(
    residual: tl.tensor,
    branch: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    dropout: tl.tensor,
    seed: tl.tensor,
    summed: tl.tensor,
    normalized: tl.tensor,
    statistics: tl.tensor,
    row_count: int,
    epsilon: float,
    HIDDEN_SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Write one tile of `summed` and `normalized`, and of `statistics` (2, rows): means and inverse deviations."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.arange(0, BLOCK)
    offsets = rows[:, None] * HIDDEN_SIZE + columns[None, :]
    mask = (rows[:, None] < row_count) & (columns[None, :] < HIDDEN_SIZE)
    dropped = _apply_dropout(tl.load(branch + offsets, mask, 0.0).to(tl.float32), offsets, dropout, seed)
    sums = tl.load(residual + offsets, mask, 0.0).to(tl.float32) + dropped
    means = tl.sum(sums, 1) / HIDDEN_SIZE
    centered = tl.where(mask, sums - means[:, None], 0.0)
    inverse_deviations = tl.rsqrt(tl.sum(centered * centered, 1) / HIDDEN_SIZE + epsilon)
    weights = tl.load(weight + columns, columns < HIDDEN_SIZE)[None, :]
    biases = tl.load(bias + columns, columns < HIDDEN_SIZE)[None, :]
    tl.store(summed + offsets, sums, mask)
    tl.store(normalized + offsets, centered * inverse_deviations[:, None] * weights + biases, mask)
    tl.store(statistics + rows, means, rows < row_count)
    tl.store(statistics + row_count + rows, inverse_deviations, rows < row_count)


@triton.jit(do_not_specialize=["row_count"])
def _add_norm_backward(
    grad_next_residual: tl.tensor,
    grad_normalized: tl.tensor,
    summed: tl.tensor,
    weight: tl.tensor,
    dropout: tl.tensor,
    seed: tl.tensor,
    statistics: tl.tensor,
    grad_residual: tl.tensor,
    grad_branch: tl.tensor,
    partial_sums: tl.tensor,
    row_count: int,
    POST_NORM: tl.constexpr,
    HIDDEN_SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Write the input gradients of this program's tiles, and its row of `partial_sums` (programs, 2, hidden_size)."""
    columns = tl.arange(0, BLOCK)
    weights = tl.load(weight + columns, columns < HIDDEN_SIZE, 0.0)[None, :]
    grad_weights = tl.zeros([TILE, BLOCK], tl.float32)
    grad_biases = tl.zeros([TILE, BLOCK], tl.float32)
    for start in range(tl.program_id(0) * TILE, row_count, tl.num_programs(0) * TILE):
        rows = start + tl.arange(0, TILE)
        offsets = rows[:, None] * HIDDEN_SIZE + columns[None, :]
        mask = (rows[:, None] < row_count) & (columns[None, :] < HIDDEN_SIZE)
        grad_outputs = tl.load(grad_normalized + offsets, mask, 0.0).to(tl.float32)
        grad_residuals = tl.load(grad_next_residual + offsets, mask, 0.0).to(tl.float32)
        if POST_NORM:
            grad_outputs += grad_residuals
        means = tl.load(statistics + rows, rows < row_count, 0.0)[:, None]
        inverse_deviations = tl.load(statistics + row_count + rows, rows < row_count, 0.0)[:, None]
        standardized = (tl.load(summed + offsets, mask, 0.0).to(tl.float32) - means) * inverse_deviations
        grad_weights += grad_outputs * standardized
        grad_biases += grad_outputs
        grad_standardized = grad_outputs * weights
        mean_gradients = tl.sum(grad_standardized, 1)[:, None] / HIDDEN_SIZE
        projections = tl.sum(grad_standardized * standardized, 1)[:, None] / HIDDEN_SIZE
        grad_sums = (grad_standardized - mean_gradients - standardized * projections) * inverse_deviations
        if not POST_NORM:
            grad_sums += grad_residuals
        tl.store(grad_residual + offsets, grad_sums, mask)
        tl.store(grad_branch + offsets, _apply_dropout(grad_sums, offsets, dropout, seed), mask)
    partial_row = partial_sums + tl.program_id(0) * 2 * HIDDEN_SIZE + columns
    tl.store(partial_row, tl.sum(grad_weights, 0), columns < HIDDEN_SIZE)
    tl.store(partial_row + HIDDEN_SIZE, tl.sum(grad_biases, 0), columns < HIDDEN_SIZE)
