"""Measuring the records of each chunk, in independent tasks. The checks and the alignment scores use the findings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cswcommon.files import write_atomically
from cswcommon.ragged import Ragged
from cswgen.corpus.arrow_io import get_text_columns, get_word_columns
from cswgen.corpus.chunks import Chunk
from cswgen.corpus.filters import FilterStatus
from cswgen.corpus.quality.artifacts import find_entities, find_mojibake, find_non_sentences
from cswgen.corpus.quality.orientation import find_exchanged_pairs
from cswgen.corpus.quality.parallelism import compute_pair_evidence
from cswgen.corpus.quality.reference import STEM_LENGTH, Reference
from cswgen.corpus.stemming import encode_stems
from cswgen.execution.task_runner import Task, TaskRunner, load_cached

_FINDINGS_SUFFIX = "findings"
# Subwords are one to three times as many as words, so such a pair may exceed nmttrain's default limit of 256.
PARAGRAPH_WORD_COUNT = 80


class Findings(NamedTuple):
    """Arrays with an entry for each record of a chunk."""

    is_non_sentence: np.ndarray
    is_exchanged: np.ndarray
    stretch_evidence: np.ndarray  # This and the next are from `PairEvidence`, or 0 if the record was not compared.
    lexical_evidence: np.ndarray
    has_mojibake: np.ndarray
    has_entity: np.ndarray
    is_paragraph: np.ndarray

    def save(self, chunk: Chunk) -> None:
        with write_atomically(chunk.get_path(_FINDINGS_SUFFIX)) as partial_path, partial_path.open("wb") as file:
            np.savez(file, *self)

    @staticmethod
    def load(chunk: Chunk) -> "Findings":
        with np.load(chunk.get_path(_FINDINGS_SUFFIX)) as arrays:
            return Findings(*arrays.values())


def inspect_chunks(chunks: Sequence[Chunk], reference: Reference, runner: TaskRunner) -> None:
    """Save the `Findings` of each of `chunks`. No record's status changes."""
    reference_path = chunks[0].directory / "reference"
    reference.save(reference_path)
    tasks = [
        Task(
            f"checks/{chunk.index:05d}",
            partial(_inspect_chunk, chunk, reference_path),
            [chunk.get_path(_FINDINGS_SUFFIX)],
        )
        for chunk in chunks
    ]
    runner.run_tasks("Checking", tasks)


def _inspect_chunk(chunk: Chunk, reference_path: Path) -> dict[str, int]:
    """Compare the records of `chunk` with the `Reference` in `reference_path`, and save their `Findings`."""
    reference = load_cached(Reference.load, reference_path)
    table = chunk.read_table()
    texts = get_text_columns(table)
    words = get_word_columns(table)
    stems, vocabulary = encode_stems(words, STEM_LENGTH, reference.stems)
    is_non_sentence = find_non_sentences(texts, chunk.source.corpus.langs)
    # A slip causes extreme length ratios, so those pairs are evidence too. Valid and test pairs can be empty.
    is_compared = np.isin(chunk.read_statuses(), [FilterStatus.KEPT, FilterStatus.LENGTH_RATIO]) & ~is_non_sentence
    min_word_counts = np.minimum(stems[0].lengths, stems[1].lengths)
    is_compared &= min_word_counts > 0

    side_weights = np.pad(reference.side_weights, (0, len(vocabulary) - len(reference.stems)))
    is_exchanged = np.zeros(len(table), bool)
    is_exchanged[is_compared] = find_exchanged_pairs(stems, side_weights, is_compared)
    rows = np.flatnonzero(is_compared & ~is_exchanged)
    evidence = np.zeros((2, len(table)), np.float32)
    if len(rows):
        reference_rows = np.flatnonzero(reference.chunk_indices != chunk.index)
        dictionary_pairs = [
            Ragged.concat([side.take(rows), reference_side.take(reference_rows)])
            for side, reference_side in zip(stems, reference.pairs, strict=True)
        ]
        evidence[:, rows] = compute_pair_evidence(
            [side.take(rows) for side in texts], dictionary_pairs, len(vocabulary)
        )
    Findings(
        is_non_sentence=is_non_sentence,
        is_exchanged=is_exchanged,
        stretch_evidence=evidence[0],
        lexical_evidence=evidence[1],
        has_mojibake=find_mojibake(texts[0]) | find_mojibake(texts[1]),
        has_entity=find_entities(texts[0]) | find_entities(texts[1]),
        is_paragraph=min_word_counts > PARAGRAPH_WORD_COUNT,
    ).save(chunk)
    return {}
