"""`Ops` on the Triton kernels. No operation reads a batch's content on the host, so a step can be a CUDA graph."""

import torch
from torch import Tensor, nn

from nmttrain.kernels.cuda.add_norm import AddNorm
from nmttrain.kernels.cuda.attention import PackedAttention
from nmttrain.kernels.cuda.linear import LinearRelu
from nmttrain.kernels.cuda.softmax_loss import compute_softmax_loss
from nmttrain.models.ops import Dropout, Ops, PoolingMode
from nmttrain.models.packing import AttentionMetadata, SequenceOffsets

MAX_HEAD_SIZE = 128  # The attention kernels hold whole heads in registers.
_SEED_RANGE = 1 << 32


class TritonOps(Ops):
    """See `Ops` for each method's contract. `dtype` is that of the activations."""

    supports_cuda_graphs = True

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def attend(self, projected: Tensor, memory: Tensor | None, metadata: AttentionMetadata, head_count: int) -> Tensor:
        return PackedAttention.apply(projected, memory, metadata, head_count)

    def apply_linear_relu(self, inputs: Tensor, linear: nn.Linear) -> Tensor:
        return LinearRelu.apply(*(tensor.to(self._dtype) for tensor in (inputs, linear.weight, linear.bias)))

    def apply_dropout(self, inputs: Tensor, dropout: Dropout) -> Tensor:
        if not isinstance(dropout, Tensor):
            return super().apply_dropout(inputs, dropout)
        return inputs * ((torch.rand_like(inputs) >= dropout) / (1 - dropout))

    def add_and_normalize(
        self, residual: Tensor, branch: Tensor, norm: nn.LayerNorm, dropout: Dropout, post_norm: bool = False
    ) -> tuple[Tensor, Tensor]:
        if not isinstance(dropout, Tensor):
            dropout = branch.new_full((), dropout, dtype=torch.float32)
        seed = torch.randint(_SEED_RANGE, (), device=branch.device)
        return AddNorm.apply(residual, branch, norm.weight, norm.bias, dropout, seed, norm.eps, post_norm, self._dtype)

    def pool_sequences(self, states: Tensor, sequences: SequenceOffsets, mode: PoolingMode) -> Tensor:
        # The extra last row collects the padding.
        pooled = states.new_zeros(sequences.sequence_count + 1, states.shape[1], dtype=torch.float32)
        indices = sequences.sequence_indices
        if mode == "max":
            expanded_indices = indices[:, None].expand_as(states)
            return pooled.scatter_reduce(0, expanded_indices, states.float(), "amax", include_self=False)[:-1]
        lengths = sequences.offsets.diff().clamp(min=1)
        return pooled.index_add(0, indices, states.float())[:-1] / lengths[:, None]

    def compute_softmax_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        return compute_softmax_loss(logits, labels, smoothing).sum(), logits
