"""The interface through which training and inference use a tokenizer."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from cswcommon.ragged import Ragged

NO_LANGUAGE = -1


class Tokenizer(Protocol):
    """Converts between text and token ids, and adds the special tokens that its model expects.

    Arrays of languages hold indices into `languages`. A tokenizer must be picklable, because loader workers get a copy.
    """

    languages: list[str]
    vocabulary_size: int
    eos_id: int
    placeholder_tokens: Sequence[str]  # Strings that encode to one token each, and stand for protected spans.

    @property
    def suppressed_ids(self) -> np.ndarray:
        """The ids that decoding must never generate."""

    def encode_batch(self, texts: pa.Array | Sequence[str]) -> Ragged:
        """Return the token ids of each text, without special tokens."""

    def decode(self, token_ids: Iterable[int]) -> str:
        """Return normalized text on one line, for any sequence of ids."""

    def select_encoder_languages(self, source_languages: np.ndarray, target_languages: np.ndarray) -> np.ndarray:
        """Return the language that each row's encoder input depends on, or `NO_LANGUAGE`.

        Rows with the same text and the same encoder language share one encoding.
        """

    def build_encoder_input(self, sentences: Ragged, encoder_languages: np.ndarray) -> Ragged:
        """Return `sentences` with the encoder's special tokens. `select_encoder_languages` gives the languages."""

    def build_decoder_prefix(self, target_languages: np.ndarray) -> np.ndarray:
        """Return the tokens that each row's decoder input starts with: (rows, prefix_length)."""


def add_special_tokens(sentences: Ragged, prefixes: np.ndarray | None = None, suffix_id: int | None = None) -> Ragged:
    """Return each sentence between its row of `prefixes` (sentences, prefix_length) and `suffix_id`."""
    prefix_length = 0 if prefixes is None else prefixes.shape[1]
    suffix_length = 0 if suffix_id is None else 1
    offsets = sentences.offsets + (prefix_length + suffix_length) * np.arange(len(sentences.offsets))
    token_ids = np.empty(offsets[-1], np.int32)
    is_text = np.ones(offsets[-1], bool)
    if prefixes is not None:
        prefix_indices = offsets[:-1, None] + np.arange(prefix_length)
        token_ids[prefix_indices] = prefixes
        is_text[prefix_indices] = False
    if suffix_id is not None:
        token_ids[offsets[1:] - 1] = suffix_id
        is_text[offsets[1:] - 1] = False
    token_ids[is_text] = sentences.values
    return Ragged(token_ids, offsets)
