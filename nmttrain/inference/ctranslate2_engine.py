"""The `Engine` that runs an export with CTranslate2."""

import os
from functools import cached_property
from pathlib import Path

import ctranslate2
import numpy as np

from cswcommon.errors import UserError
from cswcommon.ragged import Ragged
from nmttrain.inference.ctranslate2_device import resolve_ctranslate2_device
from nmttrain.inference.engine import Hypothesis
from nmttrain.models.metadata import ModelMetadata

ENCODER_DIRECTORY = "encoder"  # Inside an export: a copy of the encoder, for `embed`.
_BATCH_TOKENS = {"cpu": 1024, "cuda": 16_384}  # Source tokens.
_EMBEDDING_BATCH_SIZE = 32  # Sources.


def build_vocabulary(vocabulary_size: int) -> list[str]:
    """Return an export's token strings, which are the token ids in decimal."""
    return [str(token_id) for token_id in range(vocabulary_size)]


class CTranslate2Engine:
    """See `Engine` for the methods' contracts."""

    def __init__(self, directory: Path, metadata: ModelMetadata, device_name: str) -> None:
        self._directory = directory
        self._hidden_size = metadata.model_config.width
        self._vocabulary = np.array(build_vocabulary(metadata.tokenizer.vocabulary_size), object)
        device = resolve_ctranslate2_device(device_name)
        worker_count = 1 if device == "cuda" else _count_available_cores()
        try:
            self.translator = ctranslate2.Translator(
                str(directory), device, intra_threads=1, inter_threads=worker_count
            )
        except (RuntimeError, ValueError) as error:
            raise UserError(f"CTranslate2 cannot load {directory}: {error}") from error
        self.batching_options = {"batch_type": "tokens", "max_batch_size": _BATCH_TOKENS[self.translator.device]}

    def convert_ids_to_tokens(self, token_ids: Ragged) -> list[list[str]]:
        """Return each row of `token_ids` as the export's token strings."""
        return Ragged(self._vocabulary[token_ids.values], token_ids.offsets).tolist()

    def generate(
        self, sources: Ragged, prefixes: np.ndarray, max_lengths: np.ndarray, beam_size: int
    ) -> list[Hypothesis]:
        # The first prefix token starts the decoder. CTranslate2 returns the others as part of the hypothesis.
        returned_prefix_length = prefixes.shape[1] - 1
        results = self.translator.translate_batch(
            self.convert_ids_to_tokens(sources),
            self._vocabulary[prefixes].tolist(),
            beam_size=beam_size,
            return_scores=True,
            max_decoding_length=int(max_lengths.max()) + returned_prefix_length,
            **self.batching_options,
        )
        hypotheses = []
        for result, max_length in zip(results, max_lengths.tolist(), strict=True):
            tokens = result.hypotheses[0][returned_prefix_length : returned_prefix_length + max_length]
            hypotheses.append(Hypothesis(list(map(int, tokens)), result.scores[0]))
        return hypotheses

    def embed(self, sources: Ragged) -> np.ndarray:
        vectors = np.empty((sources.row_count, self._hidden_size), np.float32)
        order = np.argsort(sources.lengths)
        for start in range(0, len(order), _EMBEDDING_BATCH_SIZE):
            rows = order[start : start + _EMBEDDING_BATCH_SIZE]
            batch = sources.take(rows)
            padded_states = np.array(self._encoder.forward_batch(batch.tolist()).last_hidden_state)
            vectors[rows] = [
                states[:length].mean(0) for states, length in zip(padded_states, batch.lengths, strict=True)
            ]
        return vectors

    @cached_property
    def _encoder(self) -> ctranslate2.Encoder:
        return ctranslate2.Encoder(str(self._directory / ENCODER_DIRECTORY), "cpu")


def _count_available_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
