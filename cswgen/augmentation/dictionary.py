"""Bilingual dictionaries as one undirected graph of (language, word) nodes, as in mRASP2."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from cswcommon.errors import UserError
from cswcommon.ragged import Ragged, compute_offsets
from cswgen.augmentation.dictionary_files import DictionaryFile, DictionaryStatistics, read_dictionary
from cswgen.corpus.arrow_io import read_arrow_file, write_arrow_file

MAX_HOPS = 3
# Paths do not continue through a word with more entries than this. It would relate all of them to each other, in
# quadratic time and memory.
MAX_PIVOT_DEGREE = 500
NOT_FOUND = -1
_NODE_BITS = 32  # An edge is packed into an int64 as `source << _NODE_BITS | target`.
# A dictionary is rejected as reversed if swapping its columns raises the count of corpus words by this factor and
# this margin. The margin protects small dictionaries.
_REVERSED_MATCH_FACTOR = 3
_REVERSED_MATCH_MARGIN = 20


class DictionaryGraph(NamedTuple):
    """The lowercase words of all dictionaries, sorted by language, with an edge for each entry."""

    words: pa.StringArray  # (nodes,)
    node_languages: np.ndarray  # (nodes,) indices into the job's languages.
    spelling_ids: np.ndarray  # (nodes,) ids that are equal for equal words, whatever their language.
    neighbors: Ragged  # One row of node indices for each node.

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a graph that `write` stored."""
        words, languages, spelling_ids, neighbors = (
            column.combine_chunks() for column in read_arrow_file(path).columns
        )
        adjacency = Ragged(np.array(neighbors.values), neighbors.offsets.to_numpy().astype(np.int64))
        return cls(words, np.array(languages), np.array(spelling_ids), adjacency)

    def write(self, path: Path) -> None:
        """Store the graph as an Arrow file with one row for each node."""
        neighbors = pa.ListArray.from_arrays(self.neighbors.offsets.astype(np.int32), self.neighbors.values)
        columns = [self.words, self.node_languages, self.spelling_ids, neighbors]
        write_arrow_file(path, pa.table(columns, list(self._fields)))

    def find_nodes(self, words: pa.StringArray, language_index: int) -> np.ndarray:
        """Return the node of each of `words` in one language, ignoring case, or NOT_FOUND."""
        start, end = np.searchsorted(self.node_languages, [language_index, language_index + 1]).tolist()
        indices = pc.index_in(pc.utf8_lower(words), self.words[start:end])
        return pc.add(indices, start).fill_null(NOT_FOUND).to_numpy().astype(np.int32)


class TranslationCandidates(NamedTuple):
    """The graph nodes that may replace each of a list of words."""

    nodes: Ragged  # One row for each word, in order of hop count.
    cumulative_counts: np.ndarray  # (words, MAX_HOPS). Column h counts the candidates within h + 1 hops.


def build_dictionary_graph(
    dictionaries: Sequence[DictionaryFile],
    languages: Sequence[str],
    encoding: str,
    corpus_vocabularies: Mapping[str, pa.Array],
) -> tuple[DictionaryGraph, list[DictionaryStatistics]]:
    """Read `dictionaries`, and return their graph and each file's line counts.

    `languages` defines the language indices. `corpus_vocabularies` maps the corpora's languages to their lowercase
    words, and serves to detect a dictionary whose columns are reversed.
    """
    columns: list[pa.StringArray] = []
    column_languages: list[str] = []
    statistics = []
    for dictionary in dictionaries:
        file_columns, file_statistics = read_dictionary(dictionary, encoding)
        _check_column_order(dictionary, file_columns, corpus_vocabularies)
        columns += file_columns
        column_languages += dictionary.direction
        statistics.append(file_statistics)

    vocabularies, column_nodes = _assign_nodes(columns, column_languages, languages)
    words = pa.concat_arrays(vocabularies)
    node_languages = np.repeat(np.arange(len(languages), dtype=np.int32), list(map(len, vocabularies)))
    spelling_ids = np.array(words.dictionary_encode().indices)
    neighbors = _build_adjacency(np.concatenate(column_nodes[0::2]), np.concatenate(column_nodes[1::2]), len(words))
    return DictionaryGraph(words, node_languages, spelling_ids, neighbors), statistics


def _check_column_order(
    dictionary: DictionaryFile, columns: Sequence[pa.StringArray], corpus_vocabularies: Mapping[str, pa.Array]
) -> None:
    """Raise UserError if the dictionary's `columns` match `corpus_vocabularies` much better when swapped."""

    def count_corpus_words(ordered_columns: Sequence[pa.StringArray]) -> int:
        return sum(
            pc.is_in(column, corpus_vocabularies[language]).true_count
            for language, column in zip(dictionary.direction, ordered_columns, strict=True)
            if language in corpus_vocabularies
        )

    threshold = _REVERSED_MATCH_FACTOR * count_corpus_words(columns) + _REVERSED_MATCH_MARGIN
    if count_corpus_words(columns[::-1]) > threshold:
        source, target = dictionary.direction
        raise UserError(
            f"{dictionary.path} has {target} words in its first column. Pass it as --dictionary {target}-{source}=FILE."
        )


def _assign_nodes(
    columns: Sequence[pa.StringArray], column_languages: Sequence[str], languages: Sequence[str]
) -> tuple[list[pa.StringArray], list[np.ndarray]]:
    """Number the distinct (language, word) pairs of `columns`, in the order of `languages`.

    Returns the distinct words of each language, and for each column the int64 node index of each of its words.
    """
    vocabularies = []
    column_nodes = [np.empty(0, np.int64)] * len(columns)
    node_count = 0
    for language in languages:
        column_indices = [index for index, code in enumerate(column_languages) if code == language]
        words = pa.concat_arrays([pa.array([], pa.string()), *(columns[index] for index in column_indices)])
        encoded = words.dictionary_encode()
        nodes = encoded.indices.to_numpy().astype(np.int64) + node_count
        start = 0
        for index in column_indices:
            column_nodes[index] = nodes[start : start + len(columns[index])]
            start += len(columns[index])
        vocabularies.append(encoded.dictionary)
        node_count += len(encoded.dictionary)
    return vocabularies, column_nodes


def _build_adjacency(sources: np.ndarray, targets: np.ndarray, node_count: int) -> Ragged:
    """Return each node's sorted, distinct neighbors, given undirected edges as two int64 arrays of shape (edges,)."""
    edges = np.sort(np.concatenate([sources << _NODE_BITS | targets, targets << _NODE_BITS | sources]))
    edges = edges[np.diff(edges, prepend=-1) != 0]
    degrees = np.bincount(edges >> _NODE_BITS, minlength=node_count)
    return Ragged(edges.astype(np.int32), compute_offsets(degrees))  # The cast keeps the low bits: the target.


def find_translation_candidates(
    graph: DictionaryGraph, start_nodes: np.ndarray, max_hops: int
) -> TranslationCandidates:
    """Return the nodes within `max_hops` of each start node that differ from it in both language and spelling.

    `start_nodes`: (words,). A start node of NOT_FOUND has no candidates.
    """
    return _search_breadth_first(graph.neighbors, graph.node_languages, graph.spelling_ids, start_nodes, max_hops)


@njit(cache=True, nogil=True)
def _search_breadth_first(
    neighbors: Ragged, node_languages: np.ndarray, spelling_ids: np.ndarray, start_nodes: np.ndarray, max_hops: int
) -> TranslationCandidates:
    """Implement `find_translation_candidates` on the graph's numeric arrays."""
    candidates = [np.int32(0) for _ in range(0)]  # An empty list whose type numba can infer.
    offsets = np.zeros(len(start_nodes) + 1, np.int64)
    cumulative_counts = np.zeros((len(start_nodes), MAX_HOPS), np.int32)
    last_visitor = np.full(len(node_languages), -1, np.int32)  # The last word whose search reached each node.
    queue = np.empty(len(node_languages), np.int32)
    for word, start in enumerate(start_nodes):
        if start != NOT_FOUND:
            queue[0] = start
            last_visitor[start] = word
            queue_length = 1
            level_start = 0
            for hop in range(max_hops):
                level_end = queue_length
                for queue_index in range(level_start, level_end):
                    node = queue[queue_index]
                    if hop and neighbors.offsets[node + 1] - neighbors.offsets[node] > MAX_PIVOT_DEGREE:
                        continue
                    for edge in range(neighbors.offsets[node], neighbors.offsets[node + 1]):
                        neighbor = neighbors.values[edge]
                        if last_visitor[neighbor] == word:
                            continue
                        last_visitor[neighbor] = word
                        queue[queue_length] = neighbor
                        queue_length += 1
                        is_other_language = node_languages[neighbor] != node_languages[start]
                        if is_other_language and spelling_ids[neighbor] != spelling_ids[start]:
                            candidates.append(neighbor)
                level_start = level_end
                cumulative_counts[word, hop:] = len(candidates) - offsets[word]
        offsets[word + 1] = len(candidates)
    return TranslationCandidates(Ragged(np.array(candidates), offsets), cumulative_counts)
