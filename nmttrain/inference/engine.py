"""The interface between the translation pipeline and a model's runtime. It needs neither torch nor CTranslate2."""

from typing import NamedTuple, Protocol

import numpy as np

from cswcommon.ragged import Ragged


class Hypothesis(NamedTuple):
    token_ids: list[int]  # Without the prefix and EOS.
    score: float  # The log-probability divided by the length, both including EOS.


class Engine(Protocol):
    """Runs a model on encoder inputs, which already have their special tokens."""

    def generate(
        self, sources: Ragged, prefixes: np.ndarray, max_lengths: np.ndarray, beam_size: int
    ) -> list[Hypothesis]:
        """Return each source's best hypothesis.

        `prefixes` (sources, prefix_length) starts the decoder, and `max_lengths` (sources,) excludes it and EOS.
        """

    def embed(self, sources: Ragged) -> np.ndarray:
        """Return the mean of each source's encoder states: (sources, hidden_size), in float32."""
