"""Label-smoothed cross-entropy and its gradient, in two passes over each row of logits."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_MAX_BLOCK = 4096
_WARP_COUNT = 8


def compute_softmax_loss(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Return each row's loss, and overwrite `logits` (rows, vocabulary_size) with their gradient."""
    row_count, vocabulary_size = logits.shape
    losses = logits.new_empty(row_count, dtype=torch.float32)
    block = min(triton.next_power_of_2(vocabulary_size), _MAX_BLOCK)
    _compute_row_loss[(row_count,)](
        logits, labels, losses, float(smoothing), vocabulary_size, block, num_warps=_WARP_COUNT
    )
    return losses


@triton.jit(do_not_specialize_on_alignment=["labels"])
def _compute_row_loss(
    logits: tl.tensor,
    labels: tl.tensor,
    losses: tl.tensor,
    smoothing: float,
    vocabulary_size: int,
    BLOCK: tl.constexpr,
) -> None:
    """Process one row, `BLOCK` logits at a time. A negative label gives a zero loss and gradient."""
    row = tl.program_id(0)
    row_logits = logits + row.to(tl.int64) * vocabulary_size
    label = tl.load(labels + row).to(tl.int32)
    max_logit = -float("inf")
    normalizer = 0.0
    weighted_logits = tl.zeros([BLOCK], tl.float32)  # Weighted by the smoothed label distribution.
    for start in range(0, vocabulary_size, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(row_logits + columns, columns < vocabulary_size, -float("inf")).to(tl.float32)
        new_max_logit = tl.maximum(max_logit, tl.max(values))
        normalizer = normalizer * tl.exp(max_logit - new_max_logit) + tl.sum(tl.exp(values - new_max_logit))
        max_logit = new_max_logit
        targets = smoothing / vocabulary_size + tl.where(columns == label, 1 - smoothing, 0.0)
        weighted_logits += tl.where(columns < vocabulary_size, values * targets, 0.0)
    log_normalizer = max_logit + tl.log(normalizer)
    tl.store(losses + row, tl.where(label >= 0, log_normalizer - tl.sum(weighted_logits), 0.0))
    for start in range(0, vocabulary_size, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(row_logits + columns, columns < vocabulary_size, 0.0).to(tl.float32)
        targets = smoothing / vocabulary_size + tl.where(columns == label, 1 - smoothing, 0.0)
        gradients = tl.where(label >= 0, tl.exp(values - log_normalizer) - targets, 0.0)
        tl.store(row_logits + columns, gradients, columns < vocabulary_size)
