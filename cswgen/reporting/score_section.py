"""The report's content about the alignment scores of a corpus's training pairs."""

import heapq
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from cswgen.alignment.aligned_corpus import SCORES_SUBDIRECTORY, AlignedCorpus
from cswgen.corpus.arrow_io import read_arrow_file

_WORST_PAIR_COUNT = 20
_THRESHOLDS = np.arange(1, 10, dtype=np.float32) / 10
_MAX_EXAMPLE_CHARACTERS = 300


class ScoreSection(NamedTuple):
    """Two tables, each a header and rows of cells."""

    distribution_table: list[list[str]]
    worst_pair_table: list[list[str]]


class _ScoredPair(NamedTuple):
    score: float
    corpus_name: str
    line_number: int
    train_path: Path
    row: int


def build_score_section(corpus: AlignedCorpus) -> ScoreSection | None:
    """Count the training pairs of `corpus` below several scores, and find the worst. Return None without scores."""
    score_paths = corpus.list_files(SCORES_SUBDIRECTORY)
    if not score_paths:
        return None
    counts_below = np.zeros(len(_THRESHOLDS), np.int64)
    worst_pairs: list[_ScoredPair] = []
    for path in score_paths:
        table = read_arrow_file(path).filter(pc.field("split") == "train")
        scores = table["score"].to_numpy()
        counts_below += (scores[:, None] < _THRESHOLDS).sum(axis=0)
        rows = np.argsort(scores, kind="stable")[:_WORST_PAIR_COUNT]
        for row, record in zip(rows.tolist(), table.take(rows).to_pylist(), strict=True):
            train_path = corpus.directory / "train" / path.name
            worst_pairs.append(_ScoredPair(record["score"], record["corpus"], record["line"], train_path, row))
        worst_pairs = heapq.nsmallest(_WORST_PAIR_COUNT, worst_pairs)

    pair_count = corpus.manifest["pairs"]["train"]
    distribution_rows = [
        [f"{threshold:.1f}", f"{count:,}", f"{count / pair_count:.1%}"]
        for threshold, count in zip(_THRESHOLDS.tolist(), counts_below.tolist(), strict=True)
    ]
    return ScoreSection(
        distribution_table=[["score below", "training pairs", "share"], *distribution_rows],
        worst_pair_table=[["score", "corpus", "line", *corpus.langs], *map(_format_pair, worst_pairs)],
    )


def truncate_text(text: str) -> str:
    """Return `text`, shortened to fit a table cell."""
    return text if len(text) <= _MAX_EXAMPLE_CHARACTERS else f"{text[:_MAX_EXAMPLE_CHARACTERS]}…"


def _format_pair(pair: _ScoredPair) -> list[str]:
    """Return the cells of `pair`: its score, its corpus's file names, its line number and its two texts."""
    table = read_arrow_file(pair.train_path)
    texts = [truncate_text(table[column][pair.row].as_py()) for column in ("text_0", "text_1")]
    file_names = ", ".join(Path(path).name for path in pair.corpus_name.split(","))
    return [f"{pair.score:.2f}", file_names, f"{pair.line_number:,}", *texts]
