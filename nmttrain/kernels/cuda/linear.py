"""A linear layer with ReLU fused into its matrix product, and into the sum that gives its bias's gradient."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_BACKWARD_TILE = {"TILE_ROWS": 64, "TILE_COLUMNS": 128}


class LinearRelu(torch.autograd.Function):
    """`relu(inputs @ weight.T + bias)`, for tensors of one dtype."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        outputs = torch._addmm_activation(bias, inputs, weight.T)
        ctx.save_for_backward(inputs, weight, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> Any:  # type: ignore[override]
        inputs, weight, outputs = ctx.saved_tensors
        row_count, column_count = outputs.shape
        column_tile_count = triton.cdiv(column_count, _BACKWARD_TILE["TILE_COLUMNS"])
        row_tile_count = triton.cdiv(row_count, _BACKWARD_TILE["TILE_ROWS"])
        grad_linear = torch.empty_like(outputs)
        partial_sums = outputs.new_empty(row_tile_count, column_count, dtype=torch.float32)
        _backpropagate_relu[column_tile_count, row_tile_count](
            grad_outputs.contiguous(), outputs, grad_linear, partial_sums, row_count, column_count, **_BACKWARD_TILE
        )
        return grad_linear @ weight, grad_linear.T @ inputs, partial_sums.sum(0).to(weight.dtype)


@triton.jit(do_not_specialize=["row_count"])
def _backpropagate_relu(
    grad_outputs: tl.tensor,
    outputs: tl.tensor,
    grad_linear: tl.tensor,
    partial_sums: tl.tensor,
    row_count: int,
    COLUMN_COUNT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
) -> None:
    """Write one tile of the gradient before the ReLU, and its column sums into `partial_sums` (row tiles, columns)."""
    columns = tl.program_id(0) * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS)
    rows = tl.program_id(1) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    offsets = rows[:, None] * COLUMN_COUNT + columns[None, :]
    mask = (rows[:, None] < row_count) & (columns[None, :] < COLUMN_COUNT)
    is_active = tl.load(outputs + offsets, mask, 0.0) > 0
    gradients = tl.where(is_active, tl.load(grad_outputs + offsets, mask, 0.0).to(tl.float32), 0.0)
    tl.store(grad_linear + offsets, gradients, mask)
    tl.store(partial_sums + tl.program_id(1) * COLUMN_COUNT + columns, tl.sum(gradients, 0), columns < COLUMN_COUNT)
