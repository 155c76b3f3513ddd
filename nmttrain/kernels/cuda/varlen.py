"""`Ops` with torch's variable-length FlashAttention, for 16-bit tensors without padding on Ampere and later GPUs."""

import torch
from torch import Tensor
from torch.nn.attention import varlen

from nmttrain.models.ops import Ops, split_projections
from nmttrain.models.packing import AttentionMetadata

_HEAD_SIZE_MULTIPLE = 8
_MAX_HEAD_SIZE = 256
_UNBOUNDED = -1


class VarlenOps(Ops):
    @staticmethod
    def is_supported(head_size: int) -> bool:
        is_valid_size = head_size % _HEAD_SIZE_MULTIPLE == 0 and head_size <= _MAX_HEAD_SIZE
        return is_valid_size and torch.backends.cuda.is_flash_attention_available()

    def attend(self, projected: Tensor, memory: Tensor | None, metadata: AttentionMetadata, head_count: int) -> Tensor:
        """See `Ops.attend`. Unlike it, this does not pad the sequences to the longest."""
        parts = split_projections(projected, memory)
        queries, keys, values = (part.unflatten(1, (head_count, -1)).contiguous() for part in parts)
        output = varlen.varlen_attn(
            queries,
            keys,
            values,
            metadata.queries.offsets.int(),
            metadata.keys.offsets.int(),
            metadata.queries.max_length,
            metadata.keys.max_length,
            window_size=(_UNBOUNDED, 0 if metadata.causal else _UNBOUNDED),
        )
        assert isinstance(output, Tensor)
        return output.flatten(1)
