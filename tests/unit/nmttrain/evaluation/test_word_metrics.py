import pytest

from nmttrain.evaluation.test_sets import Example
from nmttrain.evaluation.word_metrics import compute_word_rates

EXAMPLE = Example(
    source="Paul mange une red apple here",
    source_language="fr",
    reference="Paul eats a red apple here",
    spans=[{"start": 15, "end": 29, "lang": "en"}],
)


def test_word_rates_ignore_case_and_names():
    rates = compute_word_rates([EXAMPLE], ["Paul mange a Red pear here"], "en")
    assert rates == pytest.approx({"kept": 2 / 3, "untranslated": 1 / 2, "other_language": 1 / 2})


def test_examples_without_spans_give_no_rates():
    assert compute_word_rates([EXAMPLE._replace(spans=None)], ["Paul"], "en") == {}
