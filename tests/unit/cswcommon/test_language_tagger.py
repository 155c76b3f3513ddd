import itertools
import random

import numpy as np
import pyarrow as pa
import pytest

from cswcommon.language_tagger import LanguageTagger, LocatedWords, _build_log_transitions, _decode_viterbi
from cswcommon.protected_spans import WORD_PATTERN


def score_path(path, log_likelihoods, log_transitions):
    """Return the log-probability of `path`: a matrix language, followed by the tag of each word."""
    matrix_language, *tags = path
    transition_scores = log_transitions[matrix_language, path[:-1], tags]
    return transition_scores.sum() + log_likelihoods[range(len(tags)), tags].sum()


def test_located_words_match_regex_search():
    rng = random.Random(0)
    chunks = ["l'été", "Dog,", "12", "@bob", "你好", "www.a.org/b", "(ok)", "!"]
    texts = [" ".join(rng.choices(chunks, k=rng.randint(0, 7))) for _ in range(200)]
    words = LocatedWords.from_texts(pa.array(texts))
    actual = zip(words.vocabulary.take(words.word_ids.values).to_pylist(), words.starts, words.ends, strict=True)
    expected = [(match[0].lower(), *match.span()) for text in texts for match in WORD_PATTERN.finditer(text)]
    assert list(actual) == expected


def test_viterbi_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    language_count = 3
    word_count = 4
    log_transitions = _build_log_transitions(language_count)
    paths = list(itertools.product(range(language_count), repeat=1 + word_count))
    for _ in range(30):
        log_likelihoods = rng.normal(0, 2, (word_count, language_count))
        matrix_languages, tags = _decode_viterbi(log_likelihoods, np.array([0, word_count]), log_transitions)
        expected = max(score_path(path, log_likelihoods, log_transitions) for path in paths)
        assert score_path((*matrix_languages, *tags), log_likelihoods, log_transitions) == pytest.approx(expected)


def test_tagger_predicts_languages_from_word_counts():
    tagger = LanguageTagger({"fr": {"le": 9, "chien": 4, "dort": 3}, "en": {"the": 9, "dog": 4, "sleeps": 3}})
    words = LocatedWords.from_texts(pa.array(["Le dog dort.", "12", "The dogs sleeps"]))
    matrix_languages, tags = tagger.predict_languages(words)
    assert tagger.languages == ["fr", "en"]
    assert matrix_languages.tolist() == [0, 0, 1]
    assert tags.tolist() == [[0, 1, 0], [], [1, 1, 1]]
    assert tagger.count_unknown_words(words) == 1
