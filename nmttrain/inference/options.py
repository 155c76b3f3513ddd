"""The options that the translation pipeline takes, and the results that it returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cswcommon.errors import UserError
from nmttrain.config import MAX_POSITIONS

DEFAULT_BEAM_SIZE = 5
MAX_BEAM_SIZE = 256  # Memory grows with the beam, and all of a sentence's hypotheses are in one batch.


def check_beam_size(beam_size: int) -> None:
    """Raise `UserError` unless `beam_size` is within the supported range."""
    if not 1 <= beam_size <= MAX_BEAM_SIZE:
        raise UserError(
            f"The beam size (beam, or --beam) must be at least 1 and at most {MAX_BEAM_SIZE}, got {beam_size}."
        )


@dataclass(frozen=True)
class DecodingOptions:
    """How to search for a translation. A segment's output has at most `ratio * source length + offset` tokens."""

    beam_size: int = DEFAULT_BEAM_SIZE  # 1 is greedy search.
    max_length_ratio: int = 3
    max_length_offset: int = 10

    def __post_init__(self) -> None:
        check_beam_size(self.beam_size)

    def compute_max_lengths(self, source_lengths: np.ndarray, prefix_length: int) -> np.ndarray:
        """Return the output limit for each of `source_lengths`, in tokens, excluding the decoder prefix and EOS."""
        available_positions = MAX_POSITIONS - prefix_length - 1
        return np.minimum(self.max_length_ratio * source_lengths + self.max_length_offset, available_positions)


class TranslationResult(NamedTuple):
    text: str
    # The mean log-probability of the generated tokens, including each segment's EOS. None if the model was not run,
    # because the source is blank or has only masked spans.
    score: float | None
