"""The rules by which training records are dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.errors import UserError
from cswgen.corpus.tokenization import SPACE_CHARACTERS, TokenizedSentences


class FilterStatus(IntEnum):
    """Whether a record is kept, dropped or held out. A dropped record has the first reason that applies.

    The lowercase names of the drop reasons are stored in manifests and aligned corpora.
    """

    KEPT = 0
    EMPTY = 1
    TOO_LONG = 2
    IDENTICAL = 3
    DUPLICATE = 4
    LENGTH_RATIO = 5
    HOLDOUT_VALID = 6
    HOLDOUT_TEST = 7
    NOT_A_SENTENCE = 8
    EXCHANGED = 9
    WRONG_LANGUAGE = 10
    MISALIGNED = 11
    LOW_SCORE = 12


DROP_REASONS = [
    FilterStatus.EMPTY,
    FilterStatus.TOO_LONG,
    FilterStatus.IDENTICAL,
    FilterStatus.DUPLICATE,
    FilterStatus.LENGTH_RATIO,
]
# Manifests list these reasons only if they occur.
OPTIONAL_DROP_REASONS = [
    FilterStatus.NOT_A_SENTENCE,
    FilterStatus.EXCHANGED,
    FilterStatus.WRONG_LANGUAGE,
    FilterStatus.MISALIGNED,
    FilterStatus.LOW_SCORE,
]
HOLDOUT_STATUSES = {"valid": FilterStatus.HOLDOUT_VALID, "test": FilterStatus.HOLDOUT_TEST}


@dataclass(frozen=True)
class FilterRules:
    """The filter options of `cswgen align`. The field names are stored in manifests."""

    max_words: int = 250
    max_ratio: float = 9.0  # Of the two sides' lengths in UTF-8 bytes. Moses has the same limit.
    keep_identical: bool = False
    keep_duplicates: bool = False

    def __post_init__(self) -> None:
        if self.max_words < 1:
            raise UserError(f"--max-words must be at least 1, got {self.max_words}.")
        if not self.max_ratio >= 1:  # Also rejects NaN.
            raise UserError(f"--max-ratio must be at least 1, got {self.max_ratio}.")

    def classify_records(self, texts: Sequence[pa.StringArray], words: Sequence[TokenizedSentences]) -> np.ndarray:
        """Return each record's `FilterStatus` as uint8, by every rule except deduplication.

        `texts` and `words` have an entry for each language.
        """
        byte_lengths = np.stack([pc.binary_length(pc.utf8_trim(side, SPACE_CHARACTERS)).to_numpy() for side in texts])
        min_bytes = byte_lengths.min(axis=0)
        max_bytes = byte_lengths.max(axis=0)
        is_identical = np.zeros(len(texts[0]), bool)
        if len(texts) == 2 and not self.keep_identical:
            is_identical = pc.equal(*texts).to_numpy(zero_copy_only=False)
        violations = {
            FilterStatus.EMPTY: min_bytes == 0,
            FilterStatus.TOO_LONG: np.max([side.ids.lengths for side in words], axis=0) > self.max_words,
            FilterStatus.IDENTICAL: is_identical,
            FilterStatus.LENGTH_RATIO: max_bytes > self.max_ratio * min_bytes.clip(1),
        }
        return np.select(list(violations.values()), list(violations), FilterStatus.KEPT).astype(np.uint8)


def get_drop_counts(status_counts: Mapping[FilterStatus, int]) -> dict[str, int]:
    """Return the count of each drop reason in `status_counts`, keyed as in manifests, like `too_long`."""
    reasons = DROP_REASONS + [reason for reason in OPTIONAL_DROP_REASONS if status_counts.get(reason)]
    return {reason.name.lower(): status_counts[reason] for reason in reasons}


def format_drop_counts(drop_counts: Mapping[str, int]) -> str:
    """Return the nonzero `drop_counts` as a phrase, like `dropped 3 empty, 1 too long`."""
    phrases = [f"{count:,} {reason.replace('_', ' ')}" for reason, count in drop_counts.items() if count]
    return "dropped " + (", ".join(phrases) or "none")
