"""The `Engine` that runs a torch model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cswcommon.ragged import Ragged
from nmttrain.config import Config
from nmttrain.inference.beam_search import search_beam
from nmttrain.inference.engine import Hypothesis
from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.metadata import ModelMetadata
from nmttrain.models.packing import PackedSequences
from nmttrain.models.serialization import load_model
from nmttrain.runtime.device import DeviceContext
from nmttrain.tokenization.base import Tokenizer

_CPU_BATCH_TOKENS = 8192  # Source tokens times the beam size.
_GPU_MEMORY_FRACTION = 1 / 8  # For the key-value cache and the logits. The cache's second buffer comes on top.
_MAX_GPU_HYPOTHESES = 32_768  # Attention kernels put the batch in a launch dimension of at most 65,535.
_BYTES_PER_LOGIT = 10  # The 16-bit logits, their float32 copy, and the log-probabilities.


class TorchEngine:
    """See `Engine` for the methods' contracts."""

    def __init__(self, model: Seq2SeqModel, tokenizer: Tokenizer, device_context: DeviceContext) -> None:
        self._model = model
        self._eos_id = tokenizer.eos_id
        self._device_context = device_context
        logit_bias = torch.zeros(tokenizer.vocabulary_size)
        logit_bias[tokenizer.suppressed_ids] = -torch.inf
        self._logit_bias = logit_bias.to(device_context.device, device_context.dtype)

    @classmethod
    def load(cls, directory: Path, metadata: ModelMetadata, device_name: str, precision: str = "float32") -> Self:
        """Load a model directory. `device_name` and `precision` take the values of the `machine.*` settings."""
        config = Config.from_overrides({"machine.device": device_name, "machine.precision": precision})
        device_context = DeviceContext.create(config.machine)
        model = load_model(directory, metadata)
        model.cast_linear_layers(device_context.dtype)
        return cls(model.to(device_context.device), metadata.tokenizer, device_context)

    @torch.no_grad()
    def generate(
        self, sources: Ragged, prefixes: np.ndarray, max_lengths: np.ndarray, beam_size: int
    ) -> list[Hypothesis]:
        hypotheses: dict[int, Hypothesis] = {}
        cache_lengths = max_lengths + prefixes.shape[1]
        with self._device_context.autocast():
            for rows in self._batch_by_length(sources.lengths, cache_lengths, beam_size):
                packed = self._pack_sources(sources.take(rows))
                decoder = self._model.create_incremental_decoder(packed, beam_size, int(cache_lengths[rows].max()))
                batch_hypotheses = search_beam(
                    decoder,
                    self._compute_log_probabilities,
                    prefixes[rows],
                    max_lengths[rows],
                    beam_size,
                    self._eos_id,
                    self._device_context.device,
                )
                hypotheses.update(zip(rows.tolist(), batch_hypotheses, strict=True))
                del decoder  # Free its cache before the next one is allocated.
        return [hypotheses[row] for row in range(sources.row_count)]

    @torch.no_grad()
    def embed(self, sources: Ragged) -> np.ndarray:
        vectors = np.empty((sources.row_count, self._model.hidden_size), np.float32)
        with self._device_context.autocast():
            for rows in self._batch_by_length(sources.lengths, sources.lengths, beam_size=1):
                packed = self._pack_sources(sources.take(rows))
                pooled = self._model.ops.pool_sequences(self._model.encode(packed), packed.sequences, "mean")
                vectors[rows] = pooled.float().cpu().numpy()
        return vectors

    def _pack_sources(self, sources: Ragged) -> PackedSequences:
        return PackedSequences.from_ragged(sources, self._device_context.device, self._device_context.token_multiple)

    def _compute_log_probabilities(self, hidden: Tensor) -> Tensor:
        """Map (hypotheses, hidden_size) to (hypotheses, vocabulary_size), with -inf for the suppressed ids."""
        logits = F.linear(hidden, self._model.get_output_projection(), self._logit_bias)
        return logits.log_softmax(1, dtype=torch.float32)

    def _batch_by_length(
        self, source_lengths: np.ndarray, cache_lengths: np.ndarray, beam_size: int
    ) -> Iterator[np.ndarray]:
        """Yield the row indices of each batch, from the longest sources to the shortest."""
        order = np.argsort(-source_lengths, kind="stable")
        start = 0
        while start < len(order):
            longest = order[start]
            max_hypotheses = self._get_max_hypotheses(int(source_lengths[longest]), int(cache_lengths[longest]))
            stop = start + max(1, max_hypotheses // beam_size)
            yield order[start:stop]
            start = stop

    def _get_max_hypotheses(self, source_length: int, cache_length: int) -> int:
        """Return how many hypotheses one batch may hold: a fixed token count on a CPU, or a share of a GPU's memory.

        `source_length` and `cache_length` are the batch's longest source and key-value cache, in tokens.
        """
        context = self._device_context
        if not context.is_gpu:
            return _CPU_BATCH_TOKENS // source_length
        cache_bytes = (source_length + cache_length) * self._model.cache_values_per_token * context.dtype.itemsize
        hypothesis_bytes = cache_bytes + _BYTES_PER_LOGIT * len(self._logit_bias)
        gpu_bytes = torch.cuda.get_device_properties(context.device).total_memory
        return min(_MAX_GPU_HYPOTHESES, int(_GPU_MEMORY_FRACTION * gpu_bytes / hypothesis_bytes))
