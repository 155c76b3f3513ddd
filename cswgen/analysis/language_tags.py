"""Sentences as one language tag for each word, and the conversions between tags and character spans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.language_tagger import LocatedWords
from cswcommon.ragged import Ragged, compute_offsets

_OFFSET_BITS = 32  # `row << _OFFSET_BITS | character offset` is a sort key over all texts.


@dataclass(frozen=True)
class TaggedSentences:
    """The language of each word of some sentences. Punctuation, numbers and protected spans have no tag."""

    tags: Ragged  # One row for each sentence, of indices into `languages`.
    languages: Sequence[str]
    unknown_word_count: int = 0  # If a tagger predicted the tags, the words outside its vocabulary.

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the sentences of `parts`, over the sorted union of their languages."""
        languages = sorted({language for part in parts for language in part.languages})
        tags = []
        for part in parts:
            new_indices = np.array([languages.index(language) for language in part.languages], np.int32)
            tags.append(Ragged(new_indices[part.tags.values], part.tags.offsets))
        return cls(Ragged.concat(tags), languages, sum(part.unknown_word_count for part in parts))

    @property
    def word_count(self) -> int:
        return len(self.tags.values)

    @property
    def unknown_word_fraction(self) -> float:
        return self.unknown_word_count / max(1, self.word_count)

    @cached_property
    def word_counts_by_language(self) -> np.ndarray:
        """The number of words, of shape (sentences, languages)."""
        shape = (self.tags.row_count, len(self.languages))
        flat_indices = self.tags.row_indices * shape[1] + self.tags.values
        return np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape)

    def select_mixed(self) -> "TaggedSentences":
        """Return the sentences that have words of at least two languages."""
        language_counts = (self.word_counts_by_language > 0).sum(axis=1)
        return TaggedSentences(self.tags.take(np.flatnonzero(language_counts > 1)), self.languages)


def find_language_runs(tags: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Return the start in `tags.values` and the length of each maximal run of one tag within a row, both (runs,)."""
    is_run_start = (np.diff(tags.values, prepend=-1) != 0) | (tags.positions == 0)
    run_starts = np.flatnonzero(is_run_start)
    return run_starts, np.diff(run_starts, append=len(tags.values))


def convert_spans_to_tags(words: LocatedWords, matrix_languages: np.ndarray, spans: Ragged) -> Ragged:
    """Tag each word with the language of the span in which it starts, or else with its text's matrix language.

    `matrix_languages`: (texts,). `spans` has a row for each text, of sorted (start, end, language) character ranges.
    """
    word_rows = words.word_ids.row_indices
    tags = matrix_languages[word_rows].astype(np.int32)
    if len(spans.values):
        span_rows = spans.row_indices
        span_starts, span_ends, span_languages = spans.values.astype(np.int64).T
        span_keys = span_rows << _OFFSET_BITS | span_starts
        word_keys = word_rows << _OFFSET_BITS | words.starts
        preceding_spans = span_keys.searchsorted(word_keys, "right") - 1
        is_in_same_text = (preceding_spans >= 0) & (span_rows[preceding_spans] == word_rows)
        is_inside = is_in_same_text & (words.starts < span_ends[preceding_spans])
        tags[is_inside] = span_languages[preceding_spans[is_inside]]
    return Ragged(tags, words.word_ids.offsets)


def convert_tags_to_spans(words: LocatedWords, matrix_languages: np.ndarray, tags: Ragged) -> Ragged:
    """Return a (start, end, language) span for each run of `tags` that is not in its text's matrix language.

    This is the inverse of `convert_spans_to_tags`.
    """
    run_starts, run_lengths = find_language_runs(tags)
    run_rows = tags.row_indices[run_starts]
    run_languages = tags.values[run_starts]
    spans = np.stack([words.starts[run_starts], words.ends[run_starts + run_lengths - 1], run_languages], axis=1)
    is_embedded = run_languages != matrix_languages[run_rows]
    span_counts = np.bincount(run_rows[is_embedded], minlength=tags.row_count)
    return Ragged(spans[is_embedded].astype(np.int32), compute_offsets(span_counts))


def tag_shard_rows(rows: pa.Table) -> TaggedSentences:
    """Tag the words of each row's `source` from its `source_lang` and `spans` columns."""
    matrix_codes = rows["source_lang"].combine_chunks().cast(pa.string())
    span_lists = rows["spans"].combine_chunks()
    starts, ends, embedded_codes = span_lists.flatten().flatten()
    languages = sorted({*matrix_codes.unique().to_pylist(), *embedded_codes.unique().to_pylist()})

    def encode_languages(codes: pa.Array) -> np.ndarray:
        return pc.index_in(codes, pa.array(languages, pa.string())).to_numpy()

    span_values = np.stack([starts.to_numpy(), ends.to_numpy(), encode_languages(embedded_codes)], axis=1)
    span_counts = pc.list_value_length(span_lists).fill_null(0).to_numpy()
    words = LocatedWords.from_texts(rows["source"].combine_chunks())
    tags = convert_spans_to_tags(
        words, encode_languages(matrix_codes), Ragged(span_values, compute_offsets(span_counts))
    )
    return TaggedSentences(tags, languages)
