"""The distribution of each source word's glosses, estimated from a dictionary and two languages' word frequencies."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.ragged import Ragged, compute_offsets
from cswgen.augmentation.dictionary import NOT_FOUND, DictionaryGraph
from cswgen.augmentation.token_features import SurfaceForms
from cswgen.corpus.arrow_io import read_arrow_file, write_arrow_file

type GlossWeights = dict[str, dict[str, float]]  # Source word -> gloss -> unnormalized weight.

_MAX_VOCABULARY_SIZE = 50_000

# Dictionaries lack function words, which are recognized by their length in characters.
_MAX_FUNCTION_WORD_LENGTH = 3
_MAX_FUNCTION_WORD_GLOSSES = 30
_MIN_COVERAGE_DIVISOR = 10  # A short word is a function word if its glosses cover under 1/10 of its frequency.
_MIN_DELETION_WEIGHT = 1e-9  # Keeps the sum of a word's weights positive.

# Two words count as inflections of one lemma if their common prefix meets all three limits.
_MIN_PREFIX_LENGTH = 3
_MIN_PREFIX_FRACTION = 0.6
_MAX_SUFFIX_LENGTH = 3
_INFLECTION_SEARCH_RADIUS = 8  # Headwords on each side of the word, in sorted order.


class GlossTable(NamedTuple):
    """The glosses of one language's words in another language. An empty gloss deletes the word."""

    words: pa.StringArray  # In lowercase.
    cumulative_probabilities: Ragged  # One row for each word, with one value for each of its glosses.
    glosses: SurfaceForms  # Indexed like `cumulative_probabilities.values`.

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file of `write_gloss_weights`, and normalize its weights."""
        words, glosses, weights = (column.combine_chunks() for column in read_arrow_file(path).columns)
        distributions = [np.cumsum(word_weights) / sum(word_weights) for word_weights in weights.to_pylist()]
        offsets = compute_offsets(np.array(list(map(len, distributions))))
        probabilities = Ragged(np.concatenate(distributions), offsets)
        return cls(words, probabilities, SurfaceForms.from_vocabulary(glosses.flatten()))

    def find_entries(self, words: pa.StringArray) -> np.ndarray:
        """Return the table row of each of `words`, ignoring case, or NOT_FOUND."""
        return pc.index_in(pc.utf8_lower(words), self.words).fill_null(NOT_FOUND).to_numpy().astype(np.int32)


def write_gloss_weights(path: Path, weights: GlossWeights) -> None:
    """Store `weights` as an Arrow file with one row for each source word."""
    columns = {
        "word": list(weights),
        "glosses": [list(word_weights) for word_weights in weights.values()],
        "weights": [list(word_weights.values()) for word_weights in weights.values()],
    }
    write_arrow_file(path, pa.table(columns))


def compute_word_frequencies(word_counts: pa.Table) -> dict[str, float]:
    """Return the relative frequencies of the most frequent alphabetic words, lowercased and in descending order.

    `word_counts` has the columns `word` and `count`, and may repeat a word.
    """
    counts: Counter[str] = Counter()
    words = pc.utf8_lower(word_counts["word"]).to_pylist()
    for word, count in zip(words, word_counts["count"].to_pylist(), strict=True):
        if word[:1].isalpha():
            counts[word] += count
    total_count = counts.total()
    return {word: count / total_count for word, count in counts.most_common(_MAX_VOCABULARY_SIZE)}


def estimate_gloss_weights(
    graph: DictionaryGraph,
    source_language_index: int,
    gloss_language_index: int,
    source_frequencies: Mapping[str, float],
    gloss_frequencies: Mapping[str, float],
) -> GlossWeights:
    """Weight each source word's glosses so that glossed text has approximately the `gloss_frequencies`.

    The frequencies come from `compute_word_frequencies`. The result is empty if no entry of `graph` applies.
    """
    entries = _collect_entries(graph, gloss_language_index, source_language_index, source_frequencies)
    weights: GlossWeights = defaultdict(dict)
    function_word_glosses: dict[str, float] = {}
    for gloss, source_words in _look_up_with_inflections(list(gloss_frequencies), entries):
        # A gloss's frequency is divided among its source words in proportion to their own frequencies.
        total_frequency = sum(source_frequencies[word] for word in source_words)
        for word in source_words:
            weights[word][gloss] = gloss_frequencies[gloss] * source_frequencies[word] / total_frequency
        is_function_word = not source_words and len(gloss) <= _MAX_FUNCTION_WORD_LENGTH
        if is_function_word and len(function_word_glosses) < _MAX_FUNCTION_WORD_GLOSSES:
            function_word_glosses[gloss] = gloss_frequencies[gloss]
    if not weights:
        return {}
    return weights | _estimate_function_word_weights(weights, source_frequencies, function_word_glosses)


def _estimate_function_word_weights(
    weights: GlossWeights, source_frequencies: Mapping[str, float], function_word_glosses: Mapping[str, float]
) -> GlossWeights:
    """Return gloss weights for the short source words that `weights` barely covers.

    Each is replaced by any of `function_word_glosses` at that gloss's frequency, and is otherwise deleted.
    """
    function_words = [
        word
        for word, frequency in source_frequencies.items()
        if len(word) <= _MAX_FUNCTION_WORD_LENGTH
        and sum(weights.get(word, {}).values()) < frequency / _MIN_COVERAGE_DIVISOR
    ]
    excess_frequency = sum(source_frequencies[word] for word in function_words) - sum(function_word_glosses.values())
    deletion_weight = max(excess_frequency, _MIN_DELETION_WEIGHT)
    return {word: {**function_word_glosses, "": deletion_weight} for word in function_words}


def _collect_entries(
    graph: DictionaryGraph, headword_language_index: int, translation_language_index: int, vocabulary: Container[str]
) -> dict[str, list[str]]:
    """Map the headwords of one language to their direct translations in another that are in `vocabulary`."""
    words = graph.words.to_pylist()
    headword_nodes = graph.neighbors.row_indices
    translation_nodes = graph.neighbors.values
    edge_mask = graph.node_languages[headword_nodes] == headword_language_index
    edge_mask &= graph.node_languages[translation_nodes] == translation_language_index
    entries = defaultdict(list)
    edges = zip(headword_nodes[edge_mask].tolist(), translation_nodes[edge_mask].tolist(), strict=True)
    for headword_node, translation_node in edges:
        if words[translation_node] in vocabulary:
            entries[words[headword_node]].append(words[translation_node])
    return entries


def _look_up_with_inflections(
    words: Sequence[str], entries: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, list[str]]]:
    """Yield each of `words` with its sorted translations: those of its entry, or else of its nearest inflections."""
    sorted_headwords = sorted(entries)
    for word in words:
        headwords = [word] if word in entries else _find_nearest_inflections(word, sorted_headwords)
        yield word, sorted({translation for headword in headwords for translation in entries[headword]})


def _find_nearest_inflections(word: str, sorted_headwords: Sequence[str]) -> list[str]:
    """Return the headwords that share the longest prefix with `word`, among those that could be its inflections."""
    index = bisect_left(sorted_headwords, word)
    prefix_lengths = {}
    for headword in sorted_headwords[max(0, index - _INFLECTION_SEARCH_RADIUS) : index + _INFLECTION_SEARCH_RADIUS]:
        prefix_length = _get_common_prefix_length(word, headword)
        if prefix_length < _MIN_PREFIX_LENGTH or prefix_length < _MIN_PREFIX_FRACTION * len(word):
            continue
        if max(len(word), len(headword)) - prefix_length <= _MAX_SUFFIX_LENGTH:
            prefix_lengths[headword] = prefix_length
    max_prefix_length = max(prefix_lengths.values(), default=0)
    return [headword for headword, length in prefix_lengths.items() if length == max_prefix_length]


def _get_common_prefix_length(first: str, second: str) -> int:
    for index, (first_character, second_character) in enumerate(zip(first, second, strict=False)):
        if first_character != second_character:
            return index
    return min(len(first), len(second))
