"""Distinguishing capitals that belong to a word (`Paris`, `I`, `Hund`) from those that only start a sentence."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswgen.corpus.tokenization import TokenizedSentences

_NOUN_CAPITALIZING_LANGUAGES = {"de", "lb", "gsw"}
_SENTENCE_BOUNDARY_REGEX = "^[.!?…:«“„।؟]+$"  # Tokens after which a capital is expected.
_CAPITALIZED_WORD_REGEX = r"^\p{Lu}[^\p{Lu}]*$"


def match_regex(strings: pa.StringArray, pattern: str) -> np.ndarray:
    """Return whether each of `strings` contains a match of the RE2 `pattern`."""
    return pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)


def find_sentence_starts(sentences: TokenizedSentences) -> np.ndarray:
    """Return, for each token, whether only punctuation separates it from its line's start or a sentence boundary."""
    vocabulary = sentences.stripped_vocabulary
    ids = sentences.ids.values
    is_start = np.ones(len(ids) + 1, bool)
    is_start[1:] = match_regex(vocabulary, _SENTENCE_BOUNDARY_REGEX)[ids]
    is_start[sentences.ids.offsets] = True
    is_punctuation = ~match_regex(vocabulary, r"[\p{L}\p{N}]")[ids]

    # Propagate each start across leading punctuation, by one token in each iteration.
    positions = np.flatnonzero(is_start[:-1] & is_punctuation) + 1
    while len(positions):
        positions = positions[~is_start[positions] & (positions < len(ids))]
        is_start[positions] = True
        positions = positions[is_punctuation[positions]] + 1
    return is_start[:-1]


def count_words(sentences: TokenizedSentences) -> pa.Table:
    """Return a table of each `word`, its `count`, and its count `inside` sentences, that is, not at their start."""
    vocabulary_size = len(sentences.vocabulary)
    ids = sentences.ids.values
    table = pa.table(
        {
            "word": sentences.stripped_vocabulary,
            "count": np.bincount(ids, minlength=vocabulary_size),
            "inside": np.bincount(ids[~find_sentence_starts(sentences)], minlength=vocabulary_size),
        }
    )
    totals = table.group_by("word", use_threads=False).aggregate([("count", "sum"), ("inside", "sum")])
    return totals.rename_columns({"count_sum": "count", "inside_sum": "inside"})


def find_positional_capitals(
    words: pa.StringArray, word_counts: pa.Table, language: str, other_language_words: pa.StringArray
) -> np.ndarray:
    """Return whether each of `words` is capitalized, but would be lowercase inside a sentence.

    The form that is more frequent inside sentences in `word_counts`, from `count_words`, wins. If neither occurs there,
    the capital stays in a `language` that capitalizes nouns, or if the word is in `other_language_words`, as names are.
    """

    def get_inside_counts(forms: pa.Array) -> np.ndarray:
        return word_counts["inside"].take(pc.index_in(forms, word_counts["word"])).fill_null(0).to_numpy()

    capitalized_indices = np.flatnonzero(match_regex(words, _CAPITALIZED_WORD_REGEX))
    capitalized = words.take(capitalized_indices)
    capitalized_counts = get_inside_counts(capitalized)
    lowercase_counts = get_inside_counts(pc.utf8_lower(capitalized))
    is_probable_name = pc.is_in(capitalized, other_language_words).to_numpy(zero_copy_only=False)
    keeps_capital_by_default = is_probable_name | (language in _NOUN_CAPITALIZING_LANGUAGES)
    has_counts = capitalized_counts + lowercase_counts > 0
    prefers_lowercase = np.where(has_counts, lowercase_counts > capitalized_counts, ~keeps_capital_by_default)
    if language == "en":
        prefers_lowercase &= ~match_regex(capitalized, "^I$")
    is_positional = np.zeros(len(words), bool)
    is_positional[capitalized_indices] = prefers_lowercase
    return is_positional
