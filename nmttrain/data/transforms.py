"""Training-time augmentation that teaches copying, by replacing a word that both sides of a row contain."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from cswcommon.ragged import count_parts
from nmttrain.config import DataConfig
from nmttrain.data.shard_index import TEXT_COLUMNS
from nmttrain.text.placeholders import MASKED_SPAN_PATTERN, MASKED_SPAN_PREFILTER_REGEX
from nmttrain.tokenization.base import Tokenizer

_WORD_PATTERN = regex.compile(r"[\p{L}\p{M}\p{N}]{3,}")

# How a row without a protected span gets synthetic placeholders.
_REPLACE_WORD_PROBABILITY = 0.8  # Otherwise they are added at the row's edges.
_SECOND_WORD_PROBABILITY = 0.4
_ONE_EDGE_PROBABILITY = 0.4  # For each edge alone. The remaining rows get both.

# The default share of rows with invented names: 0 at first, then a step more for each doubling of the epochs.
_RENAMING_START_EPOCH = 8
_RENAMED_SHARE_PER_DOUBLING = 0.3
_MAX_RENAMED_SHARE = 0.6
_RENAMING_HALF_RATE_COUNT = 30  # A word that the targets contain this often is renamed with probability 0.5.


class ExampleTransform(Protocol):
    """Rewrites training rows before they are tokenized. It must be picklable, and draw only from `rng`."""

    def apply(self, table: pa.Table, epoch: int, rng: np.random.Generator) -> pa.Table:
        """Return `table`, which has the columns of `read_text_rows`, with some rows changed."""


def create_transforms(config: DataConfig, tokenizer: Tokenizer) -> list[ExampleTransform]:
    """Return the training transforms, in the order in which they apply."""
    return [
        PlaceholderAugmentation(config.placeholder_share, tokenizer.placeholder_tokens),
        NameAugmentation(config.renamed_share),
    ]


@dataclass(frozen=True)
class PlaceholderAugmentation:
    """Replaces protected spans by placeholders, as inference does, and adds synthetic ones to `share` of the rows."""

    share: float
    placeholder_tokens: Sequence[str]

    def apply(self, table: pa.Table, epoch: int, rng: np.random.Generator) -> pa.Table:
        if not self.share:
            return table
        is_sampled = rng.random(len(table)) < self.share
        may_have_span = pc.match_substring_regex(table["source"], MASKED_SPAN_PREFILTER_REGEX).to_numpy()

        def rewrite_row(source: str, target: str, row_index: int) -> tuple[str, str]:
            spans = _find_shared_matches(MASKED_SPAN_PATTERN, source, target) if may_have_span[row_index] else []
            return self._insert_placeholders(source, target, spans, is_sampled[row_index], rng)

        return _rewrite_rows(table, is_sampled | may_have_span, rewrite_row)

    def _insert_placeholders(
        self, source: str, target: str, spans: list[str], allow_synthetic: bool, rng: np.random.Generator
    ) -> tuple[str, str]:
        """Put the same placeholders in both sides: for protected `spans`, else for shared words, else at the edges."""
        placeholders = [self.placeholder_tokens[index] for index in rng.permutation(len(self.placeholder_tokens))]
        method_draw, count_draw, edge_draw = rng.random(3)
        if spans or not allow_synthetic:
            return _replace_matches(MASKED_SPAN_PATTERN, dict(zip(spans, placeholders, strict=False)), source, target)
        words = _find_shared_matches(_WORD_PATTERN, source, target)
        if words and method_draw < _REPLACE_WORD_PROBABILITY:
            word_count = 2 if count_draw < _SECOND_WORD_PROBABILITY else 1
            words = rng.permutation(words)[:word_count].tolist()
            return _replace_matches(_WORD_PATTERN, dict(zip(words, placeholders, strict=False)), source, target)
        prefix = f"{placeholders[0]} " if edge_draw < 1 - _ONE_EDGE_PROBABILITY else ""
        suffix = f" {placeholders[1]}" if edge_draw > _ONE_EDGE_PROBABILITY else ""
        return prefix + source + suffix, prefix + target + suffix


@dataclass(frozen=True)
class NameAugmentation:
    """Replaces rare shared words by invented ones in `share` of the rows, so that names are not memorized.

    If `share` is None, it increases with the epoch.
    """

    share: float | None

    def apply(self, table: pa.Table, epoch: int, rng: np.random.Generator) -> pa.Table:
        share = self.share
        if share is None:
            doubling_count = math.log2(max(1, epoch / _RENAMING_START_EPOCH))
            share = min(_MAX_RENAMED_SHARE, _RENAMED_SHARE_PER_DOUBLING * doubling_count)
        if not share or not len(table):
            return table
        word_counts = count_parts(table["target"].unique(), _WORD_PATTERN.findall)
        vocabulary = [word for word in word_counts if word.isalpha()]

        def rewrite_row(source: str, target: str, row_index: int) -> tuple[str, str]:
            replacements = {}
            for word in filter(str.isalpha, _find_shared_matches(_WORD_PATTERN, source, target)):
                if rng.random() * (word_counts[word] + _RENAMING_HALF_RATE_COUNT) < _RENAMING_HALF_RATE_COUNT:
                    replacements[word] = _invent_word(vocabulary, word, rng)
            return _replace_matches(_WORD_PATTERN, replacements, source, target)

        return _rewrite_rows(table, rng.random(len(table)) < share, rewrite_row)


def _invent_word(vocabulary: Sequence[str], original: str, rng: np.random.Generator) -> str:
    """Join the first half of one random word to the second half of another, with the casing of `original`."""
    first, second = (vocabulary[index] for index in rng.integers(len(vocabulary), size=2))
    word = (first[: (len(first) + 1) // 2] + second[len(second) // 2 :]).lower()
    if original.isupper():
        return word.upper()
    return word.capitalize() if original[0].isupper() else word


def _find_shared_matches(pattern: regex.Pattern, source: str, target: str) -> list[str]:
    """Return the matches of `pattern` that occur exactly once in each of `source` and `target`."""
    target_counts = Counter(pattern.findall(target))
    return [match for match, count in Counter(pattern.findall(source)).items() if count == target_counts[match] == 1]


def _replace_matches(pattern: regex.Pattern, replacements: dict[str, str], source: str, target: str) -> tuple[str, str]:
    """Return both sides, with each match of `pattern` that is a key of `replacements` replaced."""
    if not replacements:
        return source, target

    def get_replacement(match: regex.Match) -> str:
        return replacements.get(match[0], match[0])

    return pattern.sub(get_replacement, source), pattern.sub(get_replacement, target)


def _rewrite_rows(
    table: pa.Table, row_mask: np.ndarray, rewrite_row: Callable[[str, str, int], tuple[str, str]]
) -> pa.Table:
    """Return `table` with `rewrite_row(source, target, row_index)` applied to the rows in `row_mask`, in order."""
    if not row_mask.any():
        return table
    sources, targets = (table[name].filter(row_mask).to_pylist() for name in TEXT_COLUMNS)
    rewritten_rows = map(rewrite_row, sources, targets, np.flatnonzero(row_mask).tolist())
    for name, texts in zip(TEXT_COLUMNS, zip(*rewritten_rows, strict=True), strict=True):
        column = pc.replace_with_mask(table[name].combine_chunks(), pa.array(row_mask), pa.array(texts, pa.string()))
        table = table.set_column(table.column_names.index(name), name, column)
    return table
