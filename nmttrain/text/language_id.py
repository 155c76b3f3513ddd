"""Language identification among a model's languages, from the word counts of its training text."""

import math
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from cswcommon.protected_spans import WORD_PATTERN
from cswcommon.ragged import count_parts

# The same in every language, so that a language with little text gains nothing from unseen words.
_UNSEEN_WORD_PROBABILITY = 1e-6
_MIN_STORED_WORD_COUNT = 5


def find_lowercase_words(text: str) -> list[str]:
    """Return the words of `text` in lowercase, without numbers, punctuation and protected spans."""
    return WORD_PATTERN.findall(text.lower())


def count_words(texts: pa.Array) -> Counter[str]:
    """Count the lowercase words of all `texts`."""
    return count_parts(texts, find_lowercase_words)


def remove_rare_words(counts: Mapping[str, int]) -> dict[str, int]:
    """Return `counts` without the rare words, such as names, which a shared model must not disclose."""
    return {word: count for word, count in counts.items() if count >= _MIN_STORED_WORD_COUNT}


class LanguageIdentifier:
    """A naive Bayes classifier over words. `word_counts` has each language's result of `count_words`."""

    def __init__(self, word_counts: Mapping[str, Mapping[str, int]]) -> None:
        # By language and word. They are relative to an unseen word, which therefore scores 0.
        self._log_likelihoods: dict[str, dict[str, float]] = {}
        for language, counts in word_counts.items():
            total_count = sum(counts.values())
            self._log_likelihoods[language] = {
                word: math.log1p(count / total_count / _UNSEEN_WORD_PROBABILITY) for word, count in counts.items()
            }

    def identify_language(self, text: str) -> str | None:
        """Return the most likely language of `text`, or None if no language has any of its words."""
        words = find_lowercase_words(text)
        scores = {
            language: sum(log_likelihoods.get(word, 0) for word in words)
            for language, log_likelihoods in self._log_likelihoods.items()
        }
        if not any(scores.values()):
            return None
        return max(scores, key=scores.__getitem__)
