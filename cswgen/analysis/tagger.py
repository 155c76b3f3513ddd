"""Training a `LanguageTagger` on aligned corpora, and tagging raw text with it."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import pyarrow as pa

from cswcommon.language_tagger import LanguageTagger, LocatedWords
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.language_tags import TaggedSentences
from cswgen.analysis.word_counts import count_training_words


class TaggerEvaluation(TypedDict):
    """A tagger's word accuracy on code-switched sentences generated from one split."""

    split: str
    words: int
    accuracy: float
    embedded_accuracy: float  # On the words outside each sentence's majority language.
    unknown_words: NotRequired[float]  # The fraction of the user's raw text that is outside the tagger's vocabulary.


def collect_languages(corpora: Sequence[AlignedCorpus]) -> list[str]:
    """Return the sorted, distinct language codes of `corpora`."""
    return sorted({language for corpus in corpora for language in corpus.langs})


def train_tagger(corpora: Sequence[AlignedCorpus]) -> LanguageTagger:
    """Train a tagger on the training splits of `corpora`, so that their held-out pairs can evaluate it."""
    return LanguageTagger(
        {language: count_training_words(corpora, language) for language in collect_languages(corpora)}
    )


def tag_texts(tagger: LanguageTagger, texts: pa.Array) -> TaggedSentences:
    """Predict the language of each word of `texts`, and count the words that `tagger` does not know."""
    words = LocatedWords.from_texts(texts)
    _, tags = tagger.predict_languages(words)
    return TaggedSentences(tags, tagger.languages, tagger.count_unknown_words(words))
