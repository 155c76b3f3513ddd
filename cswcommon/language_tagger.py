"""Word-level language identification from word counts alone.

The model is an HMM for each matrix language. Its emissions are unigram counts, smoothed by a character trigram model.
"""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from cswcommon.protected_spans import WORD_PATTERN
from cswcommon.ragged import Ragged, compute_offsets, split_chunks

# The probability that a word is embedded, after a matrix word and after an embedded word.
_ENTER_EMBEDDED_PROBABILITY = 0.15
_STAY_EMBEDDED_PROBABILITY = 0.4

_CHARACTER_MODEL_WORD_COUNT = 10_000  # The most frequent words that the character model is trained on.
_CHARACTER_PRIOR_PROBABILITY = 1e-3
_CHARACTER_SMOOTHING_COUNT = 5  # The pseudo-count with which each n-gram order backs off to the one below.
_MAX_SCORED_CHARACTERS = 40
_MIN_LOG_PROBABILITY = -600  # Keeps `math.exp` from underflowing to zero.


class LocatedWords(NamedTuple):
    """The words of a batch of texts. Punctuation, numbers and protected spans are not words."""

    word_ids: Ragged  # One row for each text, of indices into `vocabulary`.
    vocabulary: pa.StringArray  # In lowercase.
    starts: np.ndarray  # (words,) character offsets within each word's text.
    ends: np.ndarray

    @classmethod
    def from_texts(cls, texts: pa.Array) -> Self:
        """Find the matches of WORD_PATTERN in `texts`, searching each distinct space-separated chunk once."""
        chunk_ids, chunks = split_chunks(texts)
        matches_by_chunk = list(map(_find_words, chunks))
        matches = [match for chunk_matches in matches_by_chunk for match in chunk_matches]
        words = pa.array([word for word, _, _ in matches], pa.string()).dictionary_encode()
        starts_in_chunk = np.array([start for _, start, _ in matches], np.int64)
        ends_in_chunk = np.array([end for _, _, end in matches], np.int64)

        match_counts = np.array(list(map(len, matches_by_chunk)), np.int64)
        match_ids = chunk_ids.expand(Ragged(np.arange(len(matches)), compute_offsets(match_counts)))
        chunk_starts = np.repeat(_compute_chunk_starts(chunk_ids, chunks), match_counts[chunk_ids.values])
        return cls(
            word_ids=Ragged(words.indices.to_numpy()[match_ids.values], match_ids.offsets),
            vocabulary=words.dictionary,
            starts=chunk_starts + starts_in_chunk[match_ids.values],
            ends=chunk_starts + ends_in_chunk[match_ids.values],
        )


@lru_cache(maxsize=1 << 17)
def _find_words(chunk: str) -> list[tuple[str, int, int]]:
    """Return the (lowercase word, start, end) of each word in `chunk`."""
    return [(match[0].lower(), *match.span()) for match in WORD_PATTERN.finditer(chunk)]


def _compute_chunk_starts(chunk_ids: Ragged, chunks: list[str]) -> np.ndarray:
    """Return the character offset of each value of `chunk_ids` within its text, given one space between chunks."""
    lengths_with_space = np.array([len(chunk) + 1 for chunk in chunks], np.int64)
    global_offsets = compute_offsets(lengths_with_space[chunk_ids.values])
    text_starts = global_offsets[chunk_ids.offsets[:-1]]
    return global_offsets[:-1] - np.repeat(text_starts, chunk_ids.lengths)


class _UnigramModel:
    """One language's word probabilities: counts, with Witten-Bell backoff to a character trigram model."""

    def __init__(self, word_counts: Mapping[str, int]) -> None:
        self._word_counts = word_counts
        self._backoff_count = len(word_counts) + 1
        self._total_count = sum(word_counts.values()) + self._backoff_count
        frequent_words = Counter(word_counts).most_common(_CHARACTER_MODEL_WORD_COUNT)
        text = "".join(f"  {word}" for word, _ in frequent_words) + " "
        self._ngram_counts = Counter(
            text[start : start + order] for order in (1, 2, 3) for start in range(len(text) - order + 1)
        )
        self._ngram_counts[""] = len(text)
        self._score_trigram_cached = cache(self._score_trigram)

    def score_word(self, word: str) -> float:
        """Return the log-probability of the lowercase `word`."""
        padded = f"  {word[:_MAX_SCORED_CHARACTERS]} "
        character_score = sum(self._score_trigram_cached(padded[start : start + 3]) for start in range(len(padded) - 2))
        backoff_probability = math.exp(max(character_score, _MIN_LOG_PROBABILITY))
        smoothed_count = self._word_counts.get(word, 0) + self._backoff_count * backoff_probability
        return math.log(smoothed_count / self._total_count)

    def _score_trigram(self, trigram: str) -> float:
        """Return the log-probability of the last character of `trigram`, given the first two."""
        probability = _CHARACTER_PRIOR_PROBABILITY
        for ngram in (trigram[2:], trigram[1:], trigram):
            smoothed_count = self._ngram_counts[ngram] + _CHARACTER_SMOOTHING_COUNT * probability
            probability = smoothed_count / (self._ngram_counts[ngram[:-1]] + _CHARACTER_SMOOTHING_COUNT)
        return math.log(probability)


class LanguageTagger:
    """Predicts each text's matrix language and each word's language, as indices into `languages`."""

    def __init__(self, word_counts: Mapping[str, Mapping[str, int]]) -> None:
        """Train on `word_counts`, which maps each of at least two language codes to its lowercase words' counts."""
        self.languages = list(word_counts)
        self._vocabulary = pa.array([word for counts in word_counts.values() for word in counts], pa.string())
        self._log_transitions = _build_log_transitions(len(self.languages))
        models = list(map(_UnigramModel, word_counts.values()))
        self._score_word = cache(lambda word: [model.score_word(word) for model in models])

    def predict_languages(self, words: LocatedWords) -> tuple[np.ndarray, Ragged]:
        """Return each text's matrix language, of shape (texts,), and each word's language, with a row for each text."""
        vocabulary_scores = np.array(list(map(self._score_word, words.vocabulary.to_pylist())))
        log_likelihoods = vocabulary_scores.reshape(-1, len(self.languages))[words.word_ids.values]
        matrix_languages, tags = _decode_viterbi(log_likelihoods, words.word_ids.offsets, self._log_transitions)
        return matrix_languages, Ragged(tags, words.word_ids.offsets)

    def count_unknown_words(self, words: LocatedWords) -> int:
        """Count the occurrences in `words` of words that no language's counts contain."""
        is_known = pc.is_in(words.vocabulary, self._vocabulary).to_numpy(zero_copy_only=False)
        return int((~is_known[words.word_ids.values]).sum())


def _build_log_transitions(language_count: int) -> np.ndarray:
    """Return log-probabilities indexed by (matrix language, previous word's language, next word's language)."""
    weights = np.full((language_count,) * 3, _ENTER_EMBEDDED_PROBABILITY / (language_count - 1))
    for language in range(language_count):
        weights[:, language, language] = _STAY_EMBEDDED_PROBABILITY
    for matrix_language in range(language_count):
        weights[matrix_language, :, matrix_language] = 1 - _STAY_EMBEDDED_PROBABILITY
        weights[matrix_language, matrix_language, matrix_language] = 1 - _ENTER_EMBEDDED_PROBABILITY
    return np.log(weights / weights.sum(axis=2, keepdims=True))


@njit(cache=True, nogil=True)
def _decode_viterbi(
    log_likelihoods: np.ndarray, text_offsets: np.ndarray, log_transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the most probable matrix language of each text, (texts,), and the word tags of its best path, (words,).

    `log_likelihoods`: (words, languages). `text_offsets`: (texts + 1,). A path starts in the matrix language's state.
    A text without words gets matrix language 0.
    """
    language_count = log_likelihoods.shape[1]
    matrix_languages = np.zeros(len(text_offsets) - 1, np.int64)
    tags = np.empty(len(log_likelihoods), np.int32)
    scores = np.empty_like(log_likelihoods)
    backpointers = np.zeros(log_likelihoods.shape, np.int32)
    for text in range(len(matrix_languages)):
        start = text_offsets[text]
        end = text_offsets[text + 1]
        if start == end:
            continue
        best_path_score = -np.inf
        for matrix_language in range(language_count):
            for tag in range(language_count):
                initial_score = log_transitions[matrix_language, matrix_language, tag]
                scores[start, tag] = initial_score + log_likelihoods[start, tag]
            for word in range(start + 1, end):
                for tag in range(language_count):
                    best_score = -np.inf
                    for previous_tag in range(language_count):
                        score = scores[word - 1, previous_tag] + log_transitions[matrix_language, previous_tag, tag]
                        if score > best_score:
                            best_score = score
                            backpointers[word, tag] = previous_tag
                    scores[word, tag] = best_score + log_likelihoods[word, tag]

            tag = scores[end - 1].argmax()
            if scores[end - 1, tag] > best_path_score:
                best_path_score = scores[end - 1, tag]
                matrix_languages[text] = matrix_language
                for word in range(end - 1, start - 1, -1):
                    tags[word] = tag
                    tag = backpointers[word, tag]
    return matrix_languages, tags
