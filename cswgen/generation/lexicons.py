"""The dictionary graph and the gloss tables: built once for a job, and read by each of its shard tasks."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.errors import UserError
from cswgen.analysis.word_counts import read_word_counts
from cswgen.augmentation.dictionary import (
    DictionaryGraph,
    TranslationCandidates,
    build_dictionary_graph,
    find_translation_candidates,
)
from cswgen.augmentation.dictionary_files import DictionaryStatistics
from cswgen.augmentation.gloss_table import (
    GlossTable,
    compute_word_frequencies,
    estimate_gloss_weights,
    write_gloss_weights,
)
from cswgen.augmentation.token_features import SurfaceForms
from cswgen.corpus.chunks import Chunk
from cswgen.corpus.sampling import sample_words
from cswgen.corpus.truecasing import count_words
from cswgen.execution.task_runner import load_cached
from cswgen.generation.inputs import GenerationInputs
from cswgen.generation.records import ShardRecords

_GRAPH_FILE = "graph"
_FREQUENCY_SAMPLE_SIZE = 300_000  # Monolingual sentences.


def write_lexicons(
    directory: Path, inputs: GenerationInputs, monolingual_chunks: Sequence[Chunk], include_gloss_tables: bool
) -> list[DictionaryStatistics]:
    """Write the graph of `inputs.dictionaries` to `directory`, and return each dictionary's line counts.

    With `include_gloss_tables`, also write a table for each of `inputs.gloss_directions` that has any entry.
    """
    languages = inputs.languages
    word_counts = {language: read_word_counts(inputs.corpora, language) for language in inputs.aligned_languages}
    vocabularies = {language: pc.utf8_lower(table["word"]).combine_chunks() for language, table in word_counts.items()}
    graph, statistics = build_dictionary_graph(inputs.dictionaries, languages, inputs.encoding, vocabularies)
    graph.write(directory / _GRAPH_FILE)
    if not include_gloss_tables:
        return statistics

    for language in {direction.target for direction in inputs.gloss_directions} - inputs.aligned_languages:
        word_counts[language] = _count_monolingual_words(monolingual_chunks, language)
    frequencies = {language: compute_word_frequencies(table) for language, table in word_counts.items()}
    for source, target in inputs.gloss_directions:
        source_index = languages.index(source)
        target_index = languages.index(target)
        weights = estimate_gloss_weights(graph, source_index, target_index, frequencies[source], frequencies[target])
        if weights:
            write_gloss_weights(_get_gloss_table_path(directory, source_index, target_index), weights)
    return statistics


def _count_monolingual_words(chunks: Sequence[Chunk], language: str) -> pa.Table:
    """Count the words in a sample of the `chunks` that are in `language`."""
    language_chunks = [chunk for chunk in chunks if chunk.source.corpus.langs[0] == language]
    record_count = sum(chunk.record_count for chunk in language_chunks)
    if not record_count:
        raise UserError(f"The --monolingual text for {language} is empty. Check the file.")
    (sentences,) = sample_words(language_chunks, _FREQUENCY_SAMPLE_SIZE / record_count)
    return count_words(sentences)


def _get_gloss_table_path(directory: Path, source_language_index: int, gloss_language_index: int) -> Path:
    return directory / f"glosses-{source_language_index}-{gloss_language_index}"


class SubstitutionLookup(NamedTuple):
    """The dictionary graph, searched for a shard's vocabulary."""

    candidates: TranslationCandidates  # One row for each token id of the shard.
    node_languages: np.ndarray
    node_forms: SurfaceForms


class GlossLookup(NamedTuple):
    """A gloss table for one side of a shard, indexed by the shard's vocabulary."""

    side: int
    language_index: int  # The language of the glosses.
    table: GlossTable
    entry_indices: np.ndarray  # The table row of each token id of the shard, or NOT_FOUND.


class ShardLexicons:
    """Looks up a shard's vocabulary, on first use, in the files that `write_lexicons` wrote to `directory`."""

    def __init__(self, directory: Path, records: ShardRecords, language_count: int, max_hops: int) -> None:
        self._directory = directory
        self._records = records
        self._language_count = language_count
        self._max_hops = max_hops

    @cached_property
    def substitution_lookup(self) -> SubstitutionLookup:
        """The translations of this shard's words. First access loads the dictionary graph, and searches it."""
        graph, node_forms = load_cached(_read_graph_with_forms, self._directory / _GRAPH_FILE)
        sides = zip(self._records.tokens, self._records.language_indices, strict=True)
        start_nodes = np.concatenate([graph.find_nodes(side.stripped_vocabulary, index) for side, index in sides])
        candidates = find_translation_candidates(graph, start_nodes, self._max_hops)
        return SubstitutionLookup(candidates, graph.node_languages, node_forms)

    @cached_property
    def gloss_lookups(self) -> list[GlossLookup]:
        """One lookup for each side and third language that have a gloss table."""
        side_languages = self._records.language_indices.tolist()
        third_languages = [index for index in range(self._language_count) if index not in side_languages]
        vocabulary = pa.concat_arrays([side.stripped_vocabulary for side in self._records.tokens])
        lookups = []
        for side, source_language in enumerate(side_languages):
            for gloss_language in third_languages:
                path = _get_gloss_table_path(self._directory, source_language, gloss_language)
                if path.exists():
                    table = load_cached(GlossTable.read, path)
                    lookups.append(GlossLookup(side, gloss_language, table, table.find_entries(vocabulary)))
        return lookups


def _read_graph_with_forms(path: Path) -> tuple[DictionaryGraph, SurfaceForms]:
    """Read the graph in `path`, and compute the surface forms of its words."""
    graph = DictionaryGraph.read(path)
    return graph, SurfaceForms.from_vocabulary(graph.words)
