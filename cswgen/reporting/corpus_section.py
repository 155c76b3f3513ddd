"""The report's content about an aligned corpus: alignment grids, scores, warnings and examples of dropped pairs."""

from typing import NamedTuple

import numpy as np

from cswgen.alignment.aligned_corpus import AlignedCorpus, AlignedPairs
from cswgen.corpus.arrow_io import read_arrow_file
from cswgen.reporting.score_section import ScoreSection, build_score_section, truncate_text

_GRID_COUNT = 4
# Grids show pairs whose longer side is near this length. Pairs in one bucket of distance from it are ranked by hash.
_PREFERRED_GRID_TOKENS = 12
_LENGTH_BUCKET_TOKENS = 3
_DROPPED_EXAMPLE_COUNT = 8  # For each reason.


class AlignmentGrid(NamedTuple):
    """One pair's alignment matrix. A cell is the CSS class "link", "unit" or ""."""

    column_tokens: list[str]  # Side 1.
    rows: list[tuple[str, list[str]]]  # Each token of side 0, with its cells.


class CorpusSection(NamedTuple):
    """An item of the template's `corpora`."""

    name: str
    grids: list[AlignmentGrid]
    dropped_tables_by_reason: dict[str, list[list[str]]]
    warnings: list[str]
    scores: ScoreSection | None


def build_corpus_section(corpus: AlignedCorpus) -> CorpusSection:
    """Collect alignment grids from the middle training file of `corpus`, and examples of its dropped pairs."""
    paths = corpus.list_files("train")
    pairs = AlignedPairs.read(paths[len(paths) // 2])
    max_lengths = np.maximum(*(side.ids.lengths for side in pairs.words))
    length_buckets = np.abs(max_lengths - _PREFERRED_GRID_TOKENS) // _LENGTH_BUCKET_TOKENS
    pair_indices = np.lexsort((pairs.groups, length_buckets))[:_GRID_COUNT].tolist()
    return CorpusSection(
        name=f"{corpus.directory.name} ({', '.join(corpus.langs)})",
        grids=[_build_grid(pairs, pair_index) for pair_index in pair_indices],
        dropped_tables_by_reason=_build_dropped_tables(corpus),
        warnings=corpus.manifest.get("warnings", []),
        scores=build_score_section(corpus),
    )


def _build_grid(pairs: AlignedPairs, pair_index: int) -> AlignmentGrid:
    """Mark the minimal alignment units and the links of one of `pairs`."""
    selection = np.array([pair_index])
    row_tokens, column_tokens = (
        side.stripped_vocabulary.take(side.ids.take(selection).values).to_pylist() for side in pairs.words
    )
    cells = np.full((len(row_tokens), len(column_tokens)), "", object)
    for row_start, row_end, column_start, column_end in pairs.units.take(selection).values:
        cells[row_start:row_end, column_start:column_end] = "unit"
    link_rows, link_columns = pairs.links.take(selection).values.T
    cells[link_rows, link_columns] = "link"
    return AlignmentGrid(column_tokens, list(zip(row_tokens, cells.tolist(), strict=True)))


def _build_dropped_tables(corpus: AlignedCorpus) -> dict[str, list[list[str]]]:
    """Return, for each drop reason, a table with a header and the line number and texts of the first few pairs."""
    examples_by_reason: dict[str, list[list[str]]] = {}
    for path in corpus.list_files("dropped"):
        table = read_arrow_file(path)
        for reason in table["reason"].unique().to_pylist():
            examples = examples_by_reason.setdefault(reason, [])
            matching_rows = table.filter(table["reason"].to_numpy() == reason)
            for row in matching_rows[: _DROPPED_EXAMPLE_COUNT - len(examples)].to_pylist():
                examples.append([f"{row['line']:,}", truncate_text(row["text_0"]), truncate_text(row["text_1"])])
    header = ["line", *corpus.langs]
    return {reason.replace("_", " "): [header, *examples] for reason, examples in examples_by_reason.items()}
