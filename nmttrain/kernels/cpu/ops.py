"""The numba kernels as differentiable torch operations."""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from cswcommon.arithmetic import ceil_divide
from cswcommon.simd import LANES
from nmttrain.kernels.cpu.attention import AttentionLayout, compute_attention, compute_attention_gradients
from nmttrain.kernels.cpu.rowwise import (
    BLOCK_ROWS,
    AddNormState,
    compute_add_norm,
    compute_add_norm_gradients,
    compute_softmax_loss,
)
from nmttrain.models.ops import Dropout, Ops
from nmttrain.models.packing import AttentionMetadata, SequenceOffsets

_SEED_COUNT = 1 << 32  # The dropout mask is a hash of a uint32.


class CpuKernelOps(Ops):
    """See `Ops` for the methods' contracts. `dtype` is that of the linear layers' outputs."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        thread_count = torch.get_num_threads()
        numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))
        torch.set_num_threads(thread_count)  # The two share OpenMP, and starting numba resets its thread count.
        self._compile_kernels()

    @staticmethod
    def is_supported(head_size: int, dtype: torch.dtype) -> bool:
        """Return whether the kernels can run a model with `head_size` in `dtype`."""
        return head_size % LANES == 0 and dtype != torch.float16

    def attend(self, projected: Tensor, memory: Tensor | None, metadata: AttentionMetadata, head_count: int) -> Tensor:
        return _AttentionFunction.apply(projected, memory, metadata, head_count)

    def add_and_normalize(
        self, residual: Tensor, branch: Tensor, norm: nn.LayerNorm, dropout: Dropout, post_norm: bool = False
    ) -> tuple[Tensor, Tensor]:
        seed = int(torch.randint(_SEED_COUNT, ())) if dropout else 0
        summed, normalized = _AddNormFunction.apply(
            residual, branch.to(self._dtype), norm.weight, norm.bias, norm.eps, float(dropout), seed
        )
        return (normalized.float() if post_norm else summed), normalized

    def compute_softmax_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        losses = torch.empty(len(labels))
        compute_softmax_loss(_view_flat(logits), _view_flat(labels), float(smoothing), _view_flat(losses))
        return losses.sum(), logits

    @torch.enable_grad()
    def _compile_kernels(self) -> None:
        """Run every kernel on one token, so that numba's compilation time does not count toward a training budget."""
        sequences = SequenceOffsets(torch.tensor([0, 1]), np.array([0, 1]), 1)
        projected = torch.zeros(1, 3 * LANES, dtype=self._dtype, requires_grad=True)
        attended = self.attend(projected, None, AttentionMetadata(sequences, sequences), head_count=1)
        _, normalized = self.add_and_normalize(torch.zeros(1, LANES), attended, nn.LayerNorm(LANES), dropout=0)
        normalized.sum().backward()
        self.compute_softmax_loss(normalized.detach(), torch.zeros(1, dtype=torch.long), smoothing=0)


class _AttentionFunction(torch.autograd.Function):
    """`Ops.attend`. In self-attention, `memory` is None, and `projected` also holds the keys and values."""

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, memory: Tensor | None, metadata: AttentionMetadata, head_count: int
    ) -> Tensor:
        keys_and_values = projected if memory is None else memory
        hidden_size = projected.shape[1] // 3 if memory is None else projected.shape[1]
        ctx.layout = AttentionLayout(
            query_offsets=metadata.queries.host_offsets,
            key_offsets=metadata.keys.host_offsets,
            hidden_size=hidden_size,
            head_count=head_count,
            query_stride=projected.shape[1],
            key_stride=keys_and_values.shape[1],
            key_column=keys_and_values.shape[1] - 2 * hidden_size,
            max_length=max(metadata.queries.max_length, metadata.keys.max_length),
            causal=metadata.causal,
        )
        ctx.save_for_backward(projected, memory)
        output = _allocate_with_zero_padding(projected, hidden_size, metadata.queries.token_count)
        compute_attention(
            _view_flat(projected), _view_flat(keys_and_values), _view_flat(output), ctx.layout, torch.get_num_threads()
        )
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> Any:  # type: ignore[override]
        projected, memory = ctx.saved_tensors
        layout = ctx.layout
        grad_projected = _allocate_with_zero_padding(projected, layout.query_stride, layout.query_offsets[-1])
        grad_memory = None
        if memory is not None:
            grad_memory = _allocate_with_zero_padding(memory, layout.key_stride, layout.key_offsets[-1])
        compute_attention_gradients(
            _view_flat(projected),
            _view_flat(projected if memory is None else memory),
            _view_flat(grad_output.contiguous()),
            _view_flat(grad_projected),
            _view_flat(grad_projected if grad_memory is None else grad_memory),
            layout,
            torch.get_num_threads(),
        )
        return grad_projected, grad_memory, None, None


class _AddNormFunction(torch.autograd.Function):
    """Returns `residual + dropout(branch)`, in float32, and its layer norm, in the dtype of `branch`."""

    @staticmethod
    def forward(
        ctx: Any,
        residual: Tensor,
        branch: Tensor,
        weight: Tensor,
        bias: Tensor,
        epsilon: float,
        dropout: float,
        seed: int,
    ) -> tuple[Tensor, Tensor]:
        summed = torch.empty_like(residual)
        normalized = torch.empty_like(branch)
        means, inverse_deviations = np.empty((2, len(residual)), np.float32)
        # `summed` goes through `save_for_backward` alone, so that activation checkpointing can free it.
        ctx.create_state = partial(
            AddNormState,
            weight=_view_flat(weight),
            bias=_view_flat(bias),
            epsilon=epsilon,
            dropout=dropout,
            seed=seed,
            means=means,
            inverse_deviations=inverse_deviations,
        )
        state = ctx.create_state(summed=_view_flat(summed))
        compute_add_norm(_view_flat(residual), _view_flat(branch), _view_flat(normalized), state)
        ctx.save_for_backward(summed)
        return summed, normalized

    @staticmethod
    def backward(ctx: Any, grad_summed: Tensor, grad_normalized: Tensor) -> Any:  # type: ignore[override]
        (summed,) = ctx.saved_tensors
        row_count, hidden_size = summed.shape
        grad_summed = grad_summed.contiguous()
        grad_normalized = grad_normalized.contiguous()
        grad_residual = torch.empty_like(grad_summed)
        grad_branch = torch.empty_like(grad_normalized)
        grad_parameters = torch.zeros(ceil_divide(row_count, BLOCK_ROWS), 2, hidden_size)
        compute_add_norm_gradients(
            _view_flat(grad_summed),
            _view_flat(grad_normalized),
            _view_flat(grad_residual),
            _view_flat(grad_branch),
            _view_flat(grad_parameters),
            ctx.create_state(summed=_view_flat(summed)),
        )
        grad_weight, grad_bias = grad_parameters.sum(0)
        return grad_residual, grad_branch, grad_weight, grad_bias, None, None, None


def _view_flat(tensor: Tensor) -> np.ndarray:
    """Return a flat array over the memory of the contiguous `tensor`. numpy lacks bfloat16, so that becomes uint16."""
    tensor = tensor.detach()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.view(torch.uint16)
    return tensor.numpy().reshape(-1)


def _allocate_with_zero_padding(template: Tensor, column_count: int, token_count: int) -> Tensor:
    """Return a tensor with the rows and dtype of `template`. Only its padding rows, from `token_count`, are zeroed."""
    tensor = template.new_empty(len(template), column_count)
    tensor[token_count:].zero_()
    return tensor
