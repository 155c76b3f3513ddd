"""The interface through which training and inference use a model."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from nmttrain.models.ops import Dropout, Ops
from nmttrain.models.packing import AttentionMetadata, PackedSequences


class MuonParameter(NamedTuple):
    """A weight matrix that Muon may train."""

    weight: Tensor
    projection_count: int  # The projections stacked along its rows: 3 for fused query, key and value.


class IncrementalDecoder(Protocol):
    """Decodes one position at a time. Every source sentence has the same number of hypotheses."""

    def decode_next(self, tokens: Tensor) -> Tensor:
        """Append `tokens` (sentences * beam_size,) to the hypotheses, and return their new hidden states."""

    def select_hypotheses(self, hypothesis_indices: Tensor, sentence_indices: Tensor | None = None) -> None:
        """Keep the hypotheses at these flat indices, which may repeat, and these sentences (all, if None)."""


class Seq2SeqModel(nn.Module, ABC):
    """An encoder-decoder over packed sequences. Hidden states are (tokens, hidden_size)."""

    hidden_size: int
    cache_values_per_token: int  # The size of the decoder's key-value cache, which bounds a decoding batch.

    def __init__(self) -> None:
        super().__init__()
        self.ops = Ops()
        self.activation_checkpointing = False

    @abstractmethod
    def encode(self, sources: PackedSequences, dropout: Dropout = 0.0) -> Tensor:
        """Return the encoder's hidden states."""

    @abstractmethod
    def decode(
        self,
        targets: PackedSequences,
        encoder_states: Tensor,
        cross_attention: AttentionMetadata,
        dropout: Dropout = 0.0,
    ) -> Tensor:
        """Return the decoder's hidden states under teacher forcing. The loss computes the logits, in chunks."""

    @abstractmethod
    def create_incremental_decoder(
        self, sources: PackedSequences, beam_size: int, max_length: int
    ) -> IncrementalDecoder:
        """Encode `sources`, and allocate a cache for `beam_size` hypotheses of `max_length` positions for each."""

    @abstractmethod
    def get_output_projection(self) -> Tensor:
        """Return the matrix that maps hidden states to logits: (vocabulary_size, hidden_size)."""

    @abstractmethod
    def get_muon_parameters(self) -> list[MuonParameter]:
        """Return the hidden layers' matrices. The order must be stable, as optimizer state is stored by index."""

    @abstractmethod
    def save(self, directory: Path) -> None:
        """Write the weights into a model directory."""

    def cast_linear_layers(self, dtype: torch.dtype) -> None:
        """Store the linear layers in `dtype`, so that autocast does not convert them at each use."""
        for module in self.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
