"""Long lines. Each limit is far above the linear algorithm's CPU time, and below that of a quadratic one."""

import time

from nmttrain.evaluation.test_sets import Example
from nmttrain.evaluation.word_metrics import compute_word_rates
from nmttrain.text.placeholders import PLACEHOLDERS, PlaceholderTransform

MAX_CPU_SECONDS = 10


def test_word_rates_of_68000_words_take_linear_time():
    source = "the chien " * 34_000
    spans = [{"start": start, "end": start + 5, "lang": "fr"} for start in range(4, len(source), 10)]
    start_time = time.thread_time()
    rates = compute_word_rates([Example(source, "en", "le chien " * 34_000, spans)], [source], "fr")
    assert time.thread_time() - start_time < MAX_CPU_SECONDS
    assert rates == {"kept": 1, "untranslated": 1, "other_language": 0.5}


def test_32000_flags_are_masked_in_linear_time():
    text = "see " + "🇫🇷" * 32_000 + " now"
    transform = PlaceholderTransform(PLACEHOLDERS)
    start_time = time.thread_time()
    assert transform.apply_reverse(*transform.apply(text)) == text
    assert time.thread_time() - start_time < MAX_CPU_SECONDS
