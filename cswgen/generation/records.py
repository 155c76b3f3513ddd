"""The input records of one shard: aligned sentence pairs, or monolingual sentences."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cswcommon.languages import get_base_language
from cswcommon.ragged import Ragged
from cswgen.alignment.aligned_corpus import AlignedCorpus, AlignedPairs
from cswgen.corpus.arrow_io import get_text_columns, get_word_columns, read_arrow_file
from cswgen.corpus.chunks import Chunk
from cswgen.corpus.tokenization import TokenizedSentences
from cswgen.corpus.truecasing import find_positional_capitals
from cswgen.generation.inputs import InputType


class ShardRecords(NamedTuple):
    """Aligned pairs, which have two sides, or monolingual sentences, which have one. Lists are indexed by side."""

    input_type: InputType
    groups: np.ndarray  # (records,) int64 hashes, which become the `group` column.
    texts: list[pa.StringArray]
    tokens: list[TokenizedSentences]
    language_indices: np.ndarray  # (sides,) indices into the job's languages.
    units: Ragged | None = None  # The minimal alignment units of each pair.
    positional_capital_masks: Sequence[np.ndarray] = ()  # Over each side's vocabulary.


def load_aligned_records(corpus: AlignedCorpus, path: Path, languages: Sequence[str]) -> ShardRecords:
    """Load the pairs in `path`, a file of `corpus`. `languages` defines the language indices."""
    pairs = AlignedPairs.read(path)
    vocabularies = [side.stripped_vocabulary for side in pairs.words]
    positional_capital_masks = []
    for side, word_counts_path in enumerate(corpus.list_files("words")):
        word_counts = read_arrow_file(word_counts_path)
        language = get_base_language(corpus.langs[side])
        positional_capital_masks.append(
            find_positional_capitals(vocabularies[side], word_counts, language, vocabularies[1 - side])
        )
    return ShardRecords(
        input_type=InputType.ALIGNED,
        groups=_make_groups_unique(pairs.groups),
        texts=pairs.texts,
        tokens=pairs.words,
        language_indices=np.array([languages.index(language) for language in corpus.langs]),
        units=pairs.units,
        positional_capital_masks=positional_capital_masks,
    )


def load_monolingual_records(chunk: Chunk, languages: Sequence[str]) -> ShardRecords:
    """Load the sentences of `chunk` that passed the filters. `languages` defines the language indices."""
    table = chunk.read_table().filter(pa.array(chunk.read_keep_mask()))
    return ShardRecords(
        input_type=InputType.MONOLINGUAL,
        groups=table["group"].to_numpy(),
        texts=get_text_columns(table),
        tokens=get_word_columns(table),
        language_indices=np.array([languages.index(chunk.source.corpus.langs[0])]),
    )


def _make_groups_unique(groups: np.ndarray) -> np.ndarray:
    """Add k to the k-th repetition of each hash, so that a pair that a test set repeats forms separate groups."""
    order = np.argsort(groups, kind="stable")
    sorted_groups = groups[order]
    repetition_indices = np.empty(len(groups), np.int64)
    repetition_indices[order] = np.arange(len(groups)) - sorted_groups.searchsorted(sorted_groups)
    return groups + repetition_indices
