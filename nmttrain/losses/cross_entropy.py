"""Label-smoothed cross-entropy, computed in chunks of rows so that the full logits are never stored."""

from typing import Any

import torch
from torch import Tensor

from nmttrain.models.ops import Ops

_MAX_LOGITS_PER_CHUNK = {"cpu": 1 << 21, "cuda": 1 << 27}
_CHUNK_ROW_MULTIPLE = 512


def compute_cross_entropy(hidden: Tensor, projection: Tensor, labels: Tensor, smoothing: float, ops: Ops) -> Tensor:
    """Return the loss of the logits `hidden @ projection.T`, summed over the rows whose label is not negative.

    `hidden` is (rows, hidden_size), `projection` is (vocabulary_size, hidden_size), and `labels` is (rows,).
    """
    device_type = hidden.device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else projection.dtype
    with torch.autocast(device_type, enabled=False):
        return _ChunkedCrossEntropy.apply(hidden.to(dtype), projection, labels, smoothing, ops, torch.is_grad_enabled())


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Computes each chunk's gradients in the forward pass, while its logits exist. The backward pass scales them."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, projection: Tensor, labels: Tensor, smoothing: float, ops: Ops, needs_grad: bool
    ) -> Tensor:
        weight = projection.to(hidden.dtype)
        total_loss = projection.new_zeros(())
        grad_hidden = torch.empty_like(hidden)
        grad_projection = torch.zeros_like(projection)
        max_chunk_rows = _MAX_LOGITS_PER_CHUNK[hidden.device.type] // len(projection)
        chunk_rows = max(1, max_chunk_rows // _CHUNK_ROW_MULTIPLE) * _CHUNK_ROW_MULTIPLE
        for start in range(0, len(hidden), chunk_rows):
            rows = slice(start, start + chunk_rows)
            loss, grad_logits = ops.compute_softmax_loss(hidden[rows] @ weight.T, labels[rows], smoothing)
            total_loss += loss
            if needs_grad:
                torch.mm(grad_logits, weight, out=grad_hidden[rows])
                grad_projection += grad_logits.T @ hidden[rows]
        ctx.save_for_backward(grad_hidden, grad_projection)
        return total_loss

    @staticmethod
    def backward(ctx: Any, grad_loss: Tensor) -> Any:  # type: ignore[override]
        grad_hidden, grad_projection = ctx.saved_tensors
        scaled_grad_hidden = (grad_hidden.float() * grad_loss).to(grad_hidden.dtype)
        return scaled_grad_hidden, grad_projection * grad_loss, None, None, None, None
