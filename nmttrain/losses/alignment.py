"""Losses that pull a sentence's encoding towards its translation's. Each is summed over the anchors.

`sentence_vectors` is (encoder inputs, hidden_size): the pooled encoder states, with unit length.
"""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from nmttrain.data.batch import IGNORE_INDEX, AlignmentPairs


def compute_cosine_loss(sentence_vectors: Tensor, pairs: AlignmentPairs[Tensor]) -> Tensor:
    """Return True Bilingual NMT's loss: one minus the cosine between each source and its target."""
    positive_encodings = pairs.local_candidate_encodings[pairs.positive_candidates]
    positives = sentence_vectors.index_select(0, positive_encodings)
    anchors = sentence_vectors.index_select(0, pairs.anchor_encodings)
    distances = 1 - (anchors * positives).sum(1)
    return distances.masked_fill(pairs.positive_candidates == IGNORE_INDEX, 0).sum()


def compute_contrastive_loss(
    sentence_vectors: Tensor, pairs: AlignmentPairs[Tensor], temperature: float, is_distributed: bool
) -> Tensor:
    """Return mRASP2's loss: the cross-entropy of picking each source's target among the candidates, by cosine.

    If `is_distributed`, the candidates come from all ranks, and their gradients return to the rank that encoded them.
    """
    local_vectors = sentence_vectors.index_select(0, pairs.local_candidate_encodings)
    candidates = sentence_vectors.new_zeros(len(pairs.candidate_padding), sentence_vectors.shape[1])
    candidates = candidates.index_copy(0, pairs.local_candidates, local_vectors)
    if is_distributed:
        candidates = _AllReduceSum.apply(candidates)
    scores = sentence_vectors.index_select(0, pairs.anchor_encodings) @ candidates.T / temperature
    scores = scores.masked_fill(_build_exclusion_mask(pairs), -torch.inf)
    return F.cross_entropy(scores, pairs.positive_candidates, ignore_index=IGNORE_INDEX, reduction="sum")


def _build_exclusion_mask(pairs: AlignmentPairs[Tensor]) -> Tensor:
    """Return (anchors, candidates): true for padding, and for sentences of the anchor's group except its positive."""
    max_group_count = len(pairs.anchor_groups)
    candidate_count = len(pairs.candidate_padding)
    group_mask = pairs.candidate_padding.bool().repeat(max_group_count, 1)
    group_mask.view(-1).index_fill_(0, pairs.related_groups * candidate_count + pairs.related_candidates, True)
    return group_mask[pairs.anchor_groups].scatter_(1, pairs.positive_candidates.clamp(min=0)[:, None], False)


class _AllReduceSum(torch.autograd.Function):
    """A differentiable sum over the ranks."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad_total: Tensor) -> Tensor:  # type: ignore[override]
        return _AllReduceSum.apply(grad_total)
