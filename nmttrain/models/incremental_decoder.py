"""The Transformer's decoder for one position at a time, over a preallocated key-value cache."""

from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor

from nmttrain.models.layers import Attention, ForwardContext, TransformerStack
from nmttrain.models.ops import Ops, split_heads
from nmttrain.models.packing import SequenceOffsets


class TransformerIncrementalDecoder:
    """An `IncrementalDecoder`. Each cache stacks the layers, so that one operation reorders them all."""

    def __init__(
        self,
        stack: TransformerStack,
        embedding: Tensor,
        ops: Ops,
        head_count: int,
        encoder_states: Tensor,
        sources: SequenceOffsets,
        beam_size: int,
        max_length: int,
    ) -> None:
        self._stack = stack
        self._embedding = embedding
        self._ops = ops
        self._head_count = head_count
        self._source_mask = sources.attention_mask
        self._length = 0
        self._layer_indices: dict[Attention, int] = {}
        memories = []
        for layer_index, layer in enumerate(stack.layers):
            self_attention, cross_attention, _ = layer.children()
            assert isinstance(self_attention, Attention)
            assert isinstance(cross_attention, Attention) and cross_attention.project_memory
            self._layer_indices[self_attention] = self._layer_indices[cross_attention] = layer_index
            memory = sources.unpack(cross_attention.project_memory(encoder_states))
            memories.append(split_heads(memory, 2 * head_count))
        # (layers, sentences, 2 * heads, source length, head_size): the keys' heads, then the values'.
        self._memory = torch.stack(memories).contiguous()
        # Selecting hypotheses copies the cache from one buffer into the other.
        self._cache_shape = (max_length, len(memories), -1, 2 * embedding.shape[1])
        self._values_per_hypothesis = max_length * len(memories) * 2 * embedding.shape[1]
        buffer_size = sources.sequence_count * beam_size * self._values_per_hypothesis
        self._buffers = cycle(self._memory.new_empty(2, buffer_size).unbind())
        self._cache = self._view_next_buffer(sources.sequence_count)

    def decode_next(self, tokens: Tensor) -> Tensor:
        """Append `tokens` (hypotheses,) to the cache, and return their hidden states: (hypotheses, hidden_size)."""
        positions = torch.full_like(tokens, self._length)
        self._length += 1
        return self._stack(F.embedding(tokens, self._embedding), positions, ForwardContext(self._attend, self._ops))

    def select_hypotheses(self, hypothesis_indices: Tensor, sentence_indices: Tensor | None = None) -> None:
        """Keep the cached hypotheses at `hypothesis_indices`, and the memory of `sentence_indices`."""
        filled_cache = self._cache[: self._length]
        self._cache = self._view_next_buffer(len(hypothesis_indices))
        torch.index_select(filled_cache, 2, hypothesis_indices, out=self._cache[: self._length])
        if sentence_indices is not None:
            self._memory = self._memory.index_select(1, sentence_indices)
            self._source_mask = self._source_mask.index_select(0, sentence_indices)

    def _view_next_buffer(self, hypothesis_count: int) -> Tensor:
        """Return the unused buffer as a cache: (max_length, layers, hypothesis_count, 2 * hidden_size)."""
        return next(self._buffers)[: hypothesis_count * self._values_per_hypothesis].view(self._cache_shape)

    def _attend(self, sublayer: Attention, projected: Tensor) -> Tensor:
        """Return the attended values (hypotheses, hidden_size) for one sublayer's `projected` input."""
        layer_index = self._layer_indices[sublayer]
        if sublayer.project_memory:
            # A sentence's hypotheses act as query positions over one shared memory.
            queries = split_heads(projected.unflatten(0, (len(self._source_mask), -1)), self._head_count)
            keys_and_values = self._memory[layer_index]
            mask = self._source_mask
        else:
            hidden_size = self._embedding.shape[1]
            queries = split_heads(projected[:, None, :hidden_size], self._head_count)
            layer_cache = self._cache[: self._length, layer_index]
            layer_cache[-1] = projected[:, hidden_size:]
            keys_and_values = split_heads(layer_cache.transpose(0, 1), 2 * self._head_count)
            mask = None
        keys, values = keys_and_values.chunk(2, 1)
        output = F.scaled_dot_product_attention(queries, keys, values, mask)
        return output.transpose(1, 2).reshape(len(projected), -1)
