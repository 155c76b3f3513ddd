"""Reference implementations of the operations that `nmttrain.kernels` accelerates. They run on any device."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nmttrain.models.packing import AttentionMetadata, SequenceOffsets

# A dropout probability. Inside a CUDA graph it is a scalar tensor, so that it can change between replays.
type Dropout = float | Tensor
type PoolingMode = Literal["mean", "max"]


def split_heads(states: Tensor, head_count: int) -> Tensor:
    """Convert (sequences, length, features) to (sequences, head_count, length, features / head_count)."""
    return states.unflatten(2, (head_count, -1)).transpose(1, 2)


def split_projections(projected: Tensor, memory: Tensor | None) -> tuple[Tensor, ...]:
    """Return views of the queries, keys and values in the arguments of `Ops.attend`, split on the last dimension."""
    return projected.chunk(3, -1) if memory is None else (projected, *memory.chunk(2, -1))


class Ops:
    """Operations on packed tensors, whose first dimension is tokens."""

    supports_cuda_graphs = False  # These read `SequenceOffsets.host_offsets`, and the dropout probability, on the host.

    def attend(self, projected: Tensor, memory: Tensor | None, metadata: AttentionMetadata, head_count: int) -> Tensor:
        """Return multi-head attention's output: (query rows, hidden_size).

        For self-attention, `projected` is (rows, 3 * hidden_size), with queries, keys and values side by side.
        For cross-attention it holds only the queries, and `memory` is (key rows, 2 * hidden_size).
        """
        unpacked_memory = None if memory is None else metadata.keys.unpack(memory)
        parts = split_projections(metadata.queries.unpack(projected), unpacked_memory)
        queries, keys, values = (split_heads(part, head_count) for part in parts)
        mask = None if metadata.causal else metadata.keys.attention_mask
        output = F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=metadata.causal)
        return metadata.queries.pack(output.transpose(1, 2).flatten(2))

    def apply_linear_relu(self, inputs: Tensor, linear: nn.Linear) -> Tensor:
        """Return `relu(linear(inputs))`."""
        return linear(inputs).relu_()

    def apply_dropout(self, inputs: Tensor, dropout: Dropout) -> Tensor:
        return F.dropout(inputs, float(dropout))

    def add_and_normalize(
        self, residual: Tensor, branch: Tensor, norm: nn.LayerNorm, dropout: Dropout, post_norm: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return the next residual and `norm(residual + dropout(branch))`.

        The next residual is the normalized value if `post_norm`, and otherwise the sum before the norm.
        """
        summed = residual + self.apply_dropout(branch, dropout)
        normalized = norm(summed)
        return (normalized.float() if post_norm else summed), normalized

    def pool_sequences(self, states: Tensor, sequences: SequenceOffsets, mode: PoolingMode) -> Tensor:
        """Return the mean or the maximum of each sequence's `states`, in float32: (sequences, hidden_size)."""
        rows = torch.arange(sequences.token_count, device=states.device)
        return F.embedding_bag(rows, states.float(), sequences.offsets[:-1], mode=mode)

    def compute_softmax_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        """Return the summed label-smoothed cross-entropy, and its gradient with respect to `logits`.

        `logits` is (rows, vocabulary_size), and may be overwritten. Rows with a negative label are ignored.
        """
        log_probabilities = logits.log_softmax(1, dtype=torch.float32)
        has_label = (labels >= 0)[:, None]
        label_indices = labels.clamp(min=0)[:, None]
        label_term = (smoothing - 1) * log_probabilities.gather(1, label_indices)
        losses = label_term - smoothing * log_probabilities.mean(1, keepdim=True)
        grad_logits = log_probabilities.exp_().sub_(smoothing / logits.shape[1])
        grad_logits.scatter_add_(1, label_indices, torch.full_like(losses, smoothing - 1))
        return (losses * has_label).sum(), grad_logits.to(logits.dtype).mul_(has_label)
