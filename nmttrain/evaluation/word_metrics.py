"""Word-level metrics for mixed sources: whether target-language words are kept, and the others translated."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import cast

from cswcommon.protected_spans import WORD_PATTERN
from nmttrain.evaluation.results import WordRates
from nmttrain.evaluation.test_sets import Example
from nmttrain.text.language_id import find_lowercase_words


def compute_word_rates(examples: Sequence[Example], hypotheses: Sequence[str], target_language: str) -> WordRates:
    """Return the `WordRates` of `hypotheses`, ignoring case, over the `examples` whose word languages are known.

    The reference determines which words should be copied, so a name never counts as untranslated.
    """
    numerators: Counter[str] = Counter()
    denominators: Counter[str] = Counter()
    for example, hypothesis in zip(examples, hypotheses, strict=True):
        if example.spans is None:
            continue
        target_words, other_words = _partition_source_words(example, target_language)
        hypothesis_words = Counter(find_lowercase_words(hypothesis))
        reference_words = Counter(find_lowercase_words(example.reference))
        words_to_keep = target_words & reference_words
        words_to_translate = Counter(
            word for word in other_words.elements() if word not in reference_words and word not in target_words
        )
        numerators.update(
            kept=(words_to_keep & hypothesis_words).total(),
            untranslated=(words_to_translate & hypothesis_words).total(),
            other_language=other_words.total(),
        )
        denominators.update(
            kept=words_to_keep.total(),
            untranslated=words_to_translate.total(),
            other_language=target_words.total() + other_words.total(),
        )
    return cast(WordRates, {name: numerators[name] / count for name, count in denominators.items() if count})


def _partition_source_words(example: Example, target_language: str) -> tuple[Counter[str], Counter[str]]:
    """Count the lowercase source words of `example` that are in `target_language`, and the others."""
    target_words: Counter[str] = Counter()
    other_words: Counter[str] = Counter()
    remaining_spans = sorted(example.spans or (), key=itemgetter("start"), reverse=True)
    for match in WORD_PATTERN.finditer(example.source):
        while remaining_spans and remaining_spans[-1]["end"] <= match.start():
            remaining_spans.pop()
        is_in_span = remaining_spans and remaining_spans[-1]["start"] <= match.start()
        language = remaining_spans[-1]["lang"] if is_in_span else example.source_language
        word_counts = target_words if language == target_language else other_words
        word_counts[match[0].lower()] += 1
    return target_words, other_words
