"""Packed sequences: tokens stored end to end in one dimension, with padding only after the last sequence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from cswcommon.arithmetic import round_up
from cswcommon.ragged import Ragged


def pad_array(values: np.ndarray, length: int, padding_value: int = 0) -> np.ndarray:
    """Return `values` extended to `length` with `padding_value`."""
    if len(values) == length:
        return values
    return np.concatenate([values, np.full(length - len(values), padding_value, values.dtype)])


def concatenate_for_transfer(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Return 1-D integer `arrays` as one int64 host tensor, pinned for CUDA, so that one copy moves them all."""
    buffer = torch.empty(sum(map(len, arrays)), dtype=torch.int64, pin_memory=device.type == "cuda")
    np.concatenate(arrays, out=buffer.numpy())
    return buffer


def copy_to_device(arrays: Sequence[np.ndarray], device: torch.device) -> tuple[Tensor, ...]:
    """Return 1-D integer `arrays` as int64 tensors on `device`, without blocking the host."""
    buffer = concatenate_for_transfer(arrays, device).to(device, non_blocking=True)
    return buffer.split([len(array) for array in arrays])


@dataclass(frozen=True)
class SequenceOffsets:
    """Sequence k occupies rows `offsets[k]:offsets[k + 1]` of a packed tensor of `row_count` rows.

    Rows past the last offset are padding. `host_offsets` has the same values, so that no size needs a device
    synchronization. Code that runs in a CUDA graph must not read it, because a replay changes only `offsets`.
    """

    offsets: Tensor
    host_offsets: np.ndarray
    row_count: int

    @property
    def sequence_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def token_count(self) -> int:
        return int(self.host_offsets[-1])

    @cached_property
    def max_length(self) -> int:
        return int(np.diff(self.host_offsets).max())

    @cached_property
    def sequence_indices(self) -> Tensor:
        """(row_count,): the sequence of each row, or `sequence_count` for padding."""
        rows = torch.arange(self.row_count, device=self.offsets.device)
        return torch.searchsorted(self.offsets[1:], rows, right=True)

    @cached_property
    def attention_mask(self) -> Tensor:
        """(sequences, 1, 1, max_length): true at the positions of the `unpack`ed form that hold a token."""
        positions = torch.arange(self.max_length, device=self.offsets.device)
        return (positions < self.offsets.diff()[:, None])[:, None, None]

    @cached_property
    def _unpacked_indices(self) -> Tensor:
        """(row_count,): each row's flat index in the `unpack`ed form, or 0 for padding."""
        sequences = self.sequence_indices
        positions = torch.arange(self.row_count, device=sequences.device) - self.offsets[sequences]
        return torch.where(sequences < self.sequence_count, sequences * self.max_length + positions, 0)

    def unpack(self, packed: Tensor) -> Tensor:
        """Convert (row_count, features) to (sequences, max_length, features), padded with zeros."""
        unpacked = packed.new_zeros(self.sequence_count * self.max_length, packed.shape[1])
        unpacked = unpacked.index_copy(0, self._unpacked_indices[: self.token_count], packed[: self.token_count])
        return unpacked.unflatten(0, (self.sequence_count, self.max_length))

    def pack(self, unpacked: Tensor) -> Tensor:
        """Convert (sequences, max_length, features) to (row_count, features)."""
        return unpacked.flatten(0, 1).index_select(0, self._unpacked_indices)


class PackedSequences(NamedTuple):
    """Token ids and their positions within their sequences, both (row_count,)."""

    tokens: Tensor
    positions: Tensor
    sequences: SequenceOffsets

    @classmethod
    def from_ragged(cls, sentences: Ragged, device: torch.device, token_multiple: int = 1) -> Self:
        """Copy `sentences` to `device`, padded to a multiple of `token_multiple` rows."""
        tokens, positions, offsets = copy_to_device([*pad_tokens(sentences, token_multiple), sentences.offsets], device)
        return cls(tokens, positions, SequenceOffsets(offsets, sentences.offsets, len(tokens)))


def pad_tokens(sentences: Ragged, token_multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the token ids and the positions of `sentences`, padded with zeros to a multiple of `token_multiple`."""
    row_count = round_up(len(sentences.values), token_multiple)
    return pad_array(sentences.values, row_count), pad_array(sentences.positions, row_count)


@dataclass(frozen=True)
class AttentionMetadata:
    """Query sequence k attends to key sequence k. If `causal`, the two are the same, and no query sees a later key."""

    queries: SequenceOffsets
    keys: SequenceOffsets
    causal: bool = False

    @cached_property
    def key_ranges(self) -> Tensor:
        """(2, query rows) int32: the start and stop of the keys that each query attends to. Empty for padding."""
        ranges = _compute_partner_ranges(self.queries, self.keys)
        if self.causal:
            ranges[1].clamp_(max=torch.arange(1, ranges.shape[1] + 1, dtype=torch.int32, device=ranges.device))
        return ranges

    @cached_property
    def query_ranges(self) -> Tensor:
        """(2, key rows) int32: the start and stop of the query sequence that attends to each key's sequence."""
        return _compute_partner_ranges(self.keys, self.queries)


def _compute_partner_ranges(sequences: SequenceOffsets, partners: SequenceOffsets) -> Tensor:
    """Return (2, sequences.row_count): for each row of sequence k, the start and stop of sequence k of `partners`."""
    indices = sequences.sequence_indices
    bound_indices = torch.stack([indices, (indices + 1).clamp_(max=partners.sequence_count)])
    return partners.offsets[bound_indices].int()
