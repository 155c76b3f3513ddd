"""An encoder-decoder Transformer over packed sequences, with one embedding for both inputs and the output."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nmttrain.config import ModelConfig
from nmttrain.models.base import IncrementalDecoder, MuonParameter, Seq2SeqModel
from nmttrain.models.incremental_decoder import TransformerIncrementalDecoder
from nmttrain.models.layers import Attention, FeedForward, ForwardContext, TransformerStack
from nmttrain.models.metadata import WEIGHTS_FILE
from nmttrain.models.ops import Dropout
from nmttrain.models.packing import AttentionMetadata, PackedSequences
from nmttrain.models.tensor_files import save_tensors


class Transformer(Seq2SeqModel):
    """See `Seq2SeqModel` for the methods' shapes, and `layers` for the architecture."""

    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.hidden_size = config.width
        self.cache_values_per_token = 2 * config.width * config.decoder_layers
        self.embedding = nn.Parameter(torch.randn(vocabulary_size, config.width) * config.width**-0.5)
        self.encoder = TransformerStack(config, config.encoder_layers, has_cross_attention=False)
        self.decoder = TransformerStack(config, config.decoder_layers, has_cross_attention=True)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def encode(self, sources: PackedSequences, dropout: Dropout = 0.0) -> Tensor:
        self_attention = AttentionMetadata(sources.sequences, sources.sequences)

        def attend(sublayer: Attention, projected: Tensor) -> Tensor:
            return self.ops.attend(projected, None, self_attention, self.config.heads)

        context = ForwardContext(attend, self.ops, dropout, self.activation_checkpointing)
        return self.encoder(F.embedding(sources.tokens, self.embedding), sources.positions, context)

    def decode(
        self,
        targets: PackedSequences,
        encoder_states: Tensor,
        cross_attention: AttentionMetadata,
        dropout: Dropout = 0.0,
    ) -> Tensor:
        self_attention = AttentionMetadata(targets.sequences, targets.sequences, causal=True)
        source_states = encoder_states[: cross_attention.keys.row_count]

        def attend(sublayer: Attention, projected: Tensor) -> Tensor:
            if sublayer.project_memory:
                memory = sublayer.project_memory(source_states)
                return self.ops.attend(projected, memory, cross_attention, self.config.heads)
            return self.ops.attend(projected, None, self_attention, self.config.heads)

        context = ForwardContext(attend, self.ops, dropout, self.activation_checkpointing)
        return self.decoder(F.embedding(targets.tokens, self.embedding), targets.positions, context)

    def create_incremental_decoder(
        self, sources: PackedSequences, beam_size: int, max_length: int
    ) -> IncrementalDecoder:
        return TransformerIncrementalDecoder(
            self.decoder,
            self.embedding,
            self.ops,
            self.config.heads,
            self.encode(sources),
            sources.sequences,
            beam_size,
            max_length,
        )

    def get_output_projection(self) -> Tensor:
        return self.embedding

    def get_muon_parameters(self) -> list[MuonParameter]:
        parameters = []
        for sublayer in self.modules():
            if not isinstance(sublayer, Attention | FeedForward):
                continue
            for linear in sublayer.children():
                if isinstance(linear, nn.Linear):
                    is_attention = isinstance(sublayer, Attention)
                    projection_count = linear.out_features // self.hidden_size if is_attention else 1
                    parameters.append(MuonParameter(linear.weight, projection_count))
        return parameters

    def save(self, directory: Path) -> None:
        save_tensors(self.state_dict(), directory / WEIGHTS_FILE)
