"""The Transformer's sublayers, layers and stacks. Tensors are (tokens, hidden_size) unless stated.

Each sublayer owns the norm that follows its residual sum. With post-norm, the residual takes the normalized value.
With pre-norm it does not, so that norm serves as the next sublayer's input norm, or as the stack's final norm.

Attribute names are the keys of stored weights, and their order indexes stored optimizer state. Neither may change.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from nmttrain.config import MAX_POSITIONS, ModelConfig
from nmttrain.models.ops import Dropout, Ops

_SINUSOID_BASE = 10_000


class ForwardContext(NamedTuple):
    """What every sublayer of one forward pass shares."""

    # Maps an attention sublayer and its projected input to the attended values. Training attends over packed
    # sequences, and incremental decoding over a cache.
    attend: Callable[["Attention", Tensor], Tensor]
    ops: Ops
    dropout: Dropout = 0.0
    activation_checkpointing: bool = False


class Attention(nn.Module):
    """Multi-head attention. `project` gives the queries and, in self-attention, the keys and values beside them."""

    def __init__(self, config: ModelConfig, is_cross_attention: bool) -> None:
        super().__init__()
        self.project = nn.Linear(config.width, config.width if is_cross_attention else 3 * config.width)
        self.project_memory = nn.Linear(config.width, 2 * config.width) if is_cross_attention else None
        self.output = nn.Linear(config.width, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        return self.output(context.attend(self, self.project(inputs)))


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.project = nn.Linear(config.width, config.feed_forward)
        self.output = nn.Linear(config.feed_forward, config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        return self.output(context.ops.apply_linear_relu(inputs, self.project))


class TransformerLayer(nn.Module):
    def __init__(self, config: ModelConfig, has_cross_attention: bool) -> None:
        super().__init__()
        self.post_norm = config.norm == "post"
        self.attention = Attention(config, is_cross_attention=False)
        self.cross_attention = Attention(config, is_cross_attention=True) if has_cross_attention else None
        self.feed_forward = FeedForward(config)

    @property
    def sublayers(self) -> list[Attention | FeedForward]:
        return [sublayer for sublayer in (self.attention, self.cross_attention, self.feed_forward) if sublayer]

    def forward(self, residual: Tensor, hidden: Tensor, context: ForwardContext) -> tuple[Tensor, Tensor]:
        """Update and return the residual stream and `hidden`, its normalized form that the next sublayer reads."""
        for sublayer in self.sublayers:
            branch = sublayer(hidden, context)
            residual, hidden = context.ops.add_and_normalize(
                residual, branch, sublayer.norm, context.dropout, self.post_norm
            )
        return residual, hidden


class TransformerStack(nn.Module):
    """The encoder or the decoder, without the token embedding."""

    positions: Tensor  # (MAX_POSITIONS, hidden_size)

    def __init__(self, config: ModelConfig, layer_count: int, has_cross_attention: bool) -> None:
        super().__init__()
        if config.positions == "learned":
            self.embedding_scale = 1.0
            self.positions = nn.Parameter(torch.randn(MAX_POSITIONS, config.width) * config.width**-0.5)
        else:
            self.embedding_scale = config.width**0.5
            self.positions = nn.Buffer(_compute_sinusoids(config.width), persistent=False)
        self.embedding_norm = nn.LayerNorm(config.width) if config.embedding_norm else None
        self.first_norm = nn.LayerNorm(config.width) if config.norm == "pre" else None
        self.layers = nn.ModuleList(TransformerLayer(config, has_cross_attention) for _ in range(layer_count))

    def forward(self, embeddings: Tensor, positions: Tensor, context: ForwardContext) -> Tensor:
        """Return the final hidden states for token `embeddings` at `positions` (tokens,)."""
        hidden = torch.add(F.embedding(positions, self.positions), embeddings, alpha=self.embedding_scale)
        if self.embedding_norm:
            hidden = self.embedding_norm(hidden)
        if self.first_norm:
            residual = torch.zeros_like(hidden)
            residual, hidden = context.ops.add_and_normalize(residual, hidden, self.first_norm, context.dropout)
        else:
            residual = hidden = context.ops.apply_dropout(hidden, context.dropout)
        for layer in self.layers:
            if context.activation_checkpointing and torch.is_grad_enabled():
                residual, hidden = checkpoint(layer, residual, hidden, context, use_reentrant=False)
            else:
                residual, hidden = layer(residual, hidden, context)
        return hidden


def _compute_sinusoids(hidden_size: int) -> Tensor:
    """Return the position table (MAX_POSITIONS, hidden_size): sines in the first half, and cosines in the second."""
    frequencies = _SINUSOID_BASE ** (-torch.arange(0, hidden_size, 2) / hidden_size)
    angles = torch.arange(MAX_POSITIONS)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], 1)
