"""The reference: a sample of all the training pairs, against which each chunk of every corpus is checked."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cswcommon.arithmetic import ceil_divide
from cswcommon.files import write_atomically
from cswcommon.ragged import Ragged
from cswgen.corpus.arrow_io import get_text_columns, get_word_columns
from cswgen.corpus.chunks import Chunk
from cswgen.corpus.filters import FilterStatus
from cswgen.corpus.quality.language_id import detect_language_order
from cswgen.corpus.quality.orientation import estimate_side_weights, score_orientations
from cswgen.corpus.stemming import encode_stems
from cswgen.corpus.tokenization import TokenizedSentences

STEM_LENGTH = 4
_SAMPLE_PAIR_COUNT = 4000
_IDENTIFIED_PAIR_COUNT = 60


class Reference(NamedTuple):
    stems: pa.Array  # The vocabulary of both languages, which stem ids index.
    side_weights: np.ndarray  # (stems,): the log-odds that a stem belongs to the first language.
    pairs: Sequence[Ragged]  # Each side's stem ids, without the exchanged pairs.
    chunk_indices: np.ndarray  # (pairs,): the chunk that each pair is from.

    def save(self, path: Path) -> None:
        """Write the reference for worker processes to `load`. The file is temporary, and its format has no version."""
        stems = np.array(self.stems.to_pylist(), object).astype(str)
        with write_atomically(path) as partial_path, partial_path.open("wb") as file:
            np.savez(file, stems, self.side_weights, self.chunk_indices, *self.pairs[0], *self.pairs[1])

    @staticmethod
    def load(path: Path) -> "Reference":
        with np.load(path) as arrays:
            stems, side_weights, chunk_indices, *pair_arrays = arrays.values()
        pairs = [Ragged(*pair_arrays[:2]), Ragged(*pair_arrays[2:])]
        return Reference(pa.array(stems.tolist(), pa.string()), side_weights, pairs, chunk_indices)


def build_reference(training_chunks: Sequence[Chunk], identify_languages: bool) -> tuple[Reference, int]:
    """Sample the kept pairs of `training_chunks`, of which there must be one. Return the reference and its order.

    The order is that of `detect_language_order`, for the orientation that most pairs have. It is 0 without
    `identify_languages`. The reference's weights follow the stated languages if the order is known, else the majority.
    """
    words, texts, chunk_indices = _sample_pairs(training_chunks)
    pairs, stems = encode_stems(words, STEM_LENGTH)
    side_weights = estimate_side_weights(pairs, len(stems))
    orientation_scores = score_orientations(pairs, side_weights)
    majority_rows = np.flatnonzero(orientation_scores >= 0)
    identified_rows = majority_rows[:: ceil_divide(len(majority_rows), _IDENTIFIED_PAIR_COUNT)]
    order = 0
    if identify_languages:
        langs = training_chunks[0].source.corpus.langs
        order = detect_language_order([side.take(identified_rows).to_pylist() for side in texts], langs)
    sign = order or 1
    rows = np.flatnonzero(sign * orientation_scores >= 0)
    return Reference(stems, sign * side_weights, [side.take(rows) for side in pairs], chunk_indices[rows]), order


def _sample_pairs(chunks: Sequence[Chunk]) -> tuple[list[TokenizedSentences], list[pa.Array], np.ndarray]:
    """Return each side's words and texts for about `_SAMPLE_PAIR_COUNT` kept pairs, and each pair's chunk index."""
    kept_counts = [int((chunk.read_statuses() == FilterStatus.KEPT).sum()) for chunk in chunks]
    fraction = min(1, _SAMPLE_PAIR_COUNT / sum(kept_counts))
    rng = np.random.default_rng(0)
    word_samples, text_samples, chunk_indices = [], [], []
    for chunk in chunks:
        rows = np.flatnonzero(chunk.read_statuses() == FilterStatus.KEPT)
        table = chunk.read_table().take(rows[rng.random(len(rows)) < fraction])
        if len(table):
            word_samples.append([side.compact() for side in get_word_columns(table)])
            text_samples.append(get_text_columns(table))
            chunk_indices.append(np.full(len(table), chunk.index))
    return (
        [TokenizedSentences.concat(parts) for parts in zip(*word_samples, strict=True)],
        [pa.concat_arrays(parts) for parts in zip(*text_samples, strict=True)],
        np.concatenate(chunk_indices),
    )
