"""A batch on the host, as numpy arrays, and on the device, as views of one buffer."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cswcommon.arithmetic import round_up
from cswcommon.ragged import Ragged
from nmttrain.models.packing import (
    AttentionMetadata,
    PackedSequences,
    SequenceOffsets,
    concatenate_for_transfer,
    pad_array,
    pad_tokens,
)

IGNORE_INDEX = -1


class AlignmentPairs[Array](NamedTuple):
    """What the alignment loss compares. An encoding is an index into the batch's encoder inputs.

    An anchor is the source of a row whose source differs from its target. The candidates are the distinct targets of
    such rows, over all ranks for the contrastive loss.
    """

    anchor_encodings: Array  # (anchors,)
    positive_candidates: Array  # (anchors,): the candidate that is each anchor's target, or IGNORE_INDEX for padding.
    anchor_groups: Array  # (anchors,): each anchor's group, numbered from 0.
    candidate_padding: Array  # (candidates,): 1 for padding, else 0.
    local_candidates: Array  # (local candidates,): the candidates that this rank encodes,
    local_candidate_encodings: Array  # and their encodings.
    # (related pairs,): each (group, candidate) where the candidate is a sentence of the group, and so no negative.
    related_groups: Array
    related_candidates: Array


class DeviceBatch(NamedTuple):
    """The input of one forward pass. See `Batch` for the fields."""

    encoder_inputs: PackedSequences
    decoder_inputs: PackedSequences
    cross_attention: AttentionMetadata
    labels: Tensor
    alignment_pairs: AlignmentPairs[Tensor] | None


class PaddedBatch(NamedTuple):
    """A batch as the 1-D arrays that are copied to the device."""

    arrays: list[np.ndarray]  # In the order in which `create_views` unpacks them.
    source_row_count: int  # The padded number of source tokens, which lead the encoder inputs.

    @property
    def shape(self) -> tuple[int, ...]:
        """Every size in the batch. Batches of one shape can replay the same CUDA graph."""
        return (self.source_row_count, *map(len, self.arrays))

    def create_views(self, buffer: Tensor) -> DeviceBatch:
        """Return the batch as views of `buffer`, which holds the concatenated `arrays`."""
        tensors = buffer.split([len(array) for array in self.arrays])
        encoder_tokens, encoder_positions, decoder_tokens, decoder_positions, labels = tensors[4:9]
        row_counts = (len(encoder_tokens), self.source_row_count, len(decoder_tokens), len(decoder_tokens))
        encoder_offsets, source_offsets, decoder_offsets, query_offsets = map(
            SequenceOffsets, tensors, self.arrays, row_counts
        )
        pair_tensors = tensors[9:]
        return DeviceBatch(
            encoder_inputs=PackedSequences(encoder_tokens, encoder_positions, encoder_offsets),
            decoder_inputs=PackedSequences(decoder_tokens, decoder_positions, decoder_offsets),
            cross_attention=AttentionMetadata(query_offsets, source_offsets),
            labels=labels,
            alignment_pairs=AlignmentPairs(*pair_tensors) if pair_tensors else None,
        )


class Batch(NamedTuple):
    """The rows of one forward pass on one rank, in which each distinct sentence is encoded once."""

    encoder_inputs: Ragged  # The distinct sources, then the targets that only the alignment loss needs.
    source_count: int
    decoder_inputs: Ragged  # One sequence a row, ordered by source.
    cross_attention_query_offsets: np.ndarray  # (source_count + 1,): the decoder tokens that attend to each source.
    labels: np.ndarray  # (decoder tokens,)
    alignment_pairs: AlignmentPairs[np.ndarray] | None

    def to(self, device: torch.device, token_multiple: int = 1) -> DeviceBatch:
        """Move the batch to `device` in one non-blocking copy, padded to a multiple of `token_multiple` tokens."""
        padded = self.pad_arrays(token_multiple)
        return padded.create_views(concatenate_for_transfer(padded.arrays, device).to(device, non_blocking=True))

    def pad_arrays(self, token_multiple: int, sequence_capacity: int | None = None) -> PaddedBatch:
        """Pad the token counts to a multiple of `token_multiple`. Padding changes neither the loss nor the gradients.

        With `sequence_capacity`, every other size is fixed too, by empty sequences and ignored pairs. It must be at
        least the number of encoder inputs and of rows, and all candidates must be local.
        """
        source_offsets = self.encoder_inputs.offsets[: self.source_count + 1]
        offset_arrays = [
            self.encoder_inputs.offsets,
            source_offsets,
            self.decoder_inputs.offsets,
            self.cross_attention_query_offsets,
        ]
        pairs = self.alignment_pairs
        if sequence_capacity:
            offset_arrays = [pad_array(offsets, sequence_capacity + 1, offsets[-1]) for offsets in offset_arrays]
            pairs = pairs and _pad_pairs(pairs, sequence_capacity)
        arrays = [
            *offset_arrays,
            *pad_tokens(self.encoder_inputs, token_multiple),
            *pad_tokens(self.decoder_inputs, token_multiple),
            pad_array(self.labels, round_up(len(self.labels), token_multiple), IGNORE_INDEX),
            *(pairs or ()),
        ]
        return PaddedBatch(arrays, round_up(int(source_offsets[-1]), token_multiple))


def _pad_pairs(pairs: AlignmentPairs[np.ndarray], capacity: int) -> AlignmentPairs[np.ndarray]:
    """Pad to `capacity` anchors and candidates. An anchor has up to two related pairs, padded with the first."""
    return AlignmentPairs(
        anchor_encodings=pad_array(pairs.anchor_encodings, capacity),
        positive_candidates=pad_array(pairs.positive_candidates, capacity, IGNORE_INDEX),
        anchor_groups=pad_array(pairs.anchor_groups, capacity),
        candidate_padding=pad_array(pairs.candidate_padding, capacity, 1),
        local_candidates=np.arange(capacity),
        local_candidate_encodings=pad_array(pairs.local_candidate_encodings, capacity),
        related_groups=pad_array(pairs.related_groups, 2 * capacity, pairs.related_groups[0]),
        related_candidates=pad_array(pairs.related_candidates, 2 * capacity, pairs.related_candidates[0]),
    )
