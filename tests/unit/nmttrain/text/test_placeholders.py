import random

import pytest

from cswcommon.normalization import normalize_text
from nmttrain.text.placeholders import PLACEHOLDERS, PlaceholderTransform

TRANSFORM = PlaceholderTransform(PLACEHOLDERS)
PROTECTED_SPANS = [
    "https://example.org/a?b=1&c=%20#d",
    "HTTP://ru.example.org/wiki/Москва_(река)",
    "pic.example.com/Xy3",
    "rené.o+x@mail.example.fr",
    "sean.o'brien@example.org",
    "mailto:a@example.org",
    "https://ja.example.org/wiki/車?x=1",
    "192.168.0.1:8080/admin",
    "#می\u200cخواهم",
    "@john.doe",
    "#été2024",
    "👨‍👩‍👧",
    "🇸🇳",
    "1️⃣",
    "❤️",
]


@pytest.mark.parametrize("span_text", [*PROTECTED_SPANS, "\x02"])
def test_span_is_masked_whole_and_restored_at_its_placeholder(span_text):
    masked_text, spans = TRANSFORM.apply(f"Ask ({span_text}), please.")
    assert masked_text == "Ask (\x01), please."
    assert TRANSFORM.apply_reverse("Demande à \x01.", spans) == f"Demande à {span_text}."


@pytest.mark.parametrize("text", ["niñ@s y C# at 3:30", "e.g. a.m./p.m. and/or the end.It"])
def test_text_that_only_resembles_a_span_is_not_masked(text):
    assert TRANSFORM.apply(text) == (text, [])


def test_text_without_other_words_is_masked_whole():
    masked_text, spans = TRANSFORM.apply("@a, @b: 🙂!")
    assert masked_text == ""
    assert TRANSFORM.apply_reverse("", spans) == "@a, @b: 🙂!"


@pytest.mark.parametrize(
    ("placeholder_tokens", "model_copies_placeholders"),
    [(PLACEHOLDERS, True), (PLACEHOLDERS, False), (["<id.0>", "<id.1>"], True)],
)
def test_each_span_is_restored_once_for_any_translation(placeholder_tokens, model_copies_placeholders):
    transform = PlaceholderTransform(placeholder_tokens, model_copies_placeholders)
    rng = random.Random(0)
    for _ in range(500):
        span_texts = rng.sample(PROTECTED_SPANS, rng.randint(1, 7))
        words = span_texts + ["word"] * rng.randint(1, 8)
        _, spans = transform.apply(" ".join(rng.sample(words, len(words))))
        output_tokens = rng.choices([*placeholder_tokens, "mot", " ", " "], k=rng.randint(0, 12))
        restored = transform.apply_reverse(normalize_text("".join(output_tokens)), spans)
        assert sorted(word for word in restored.split(" ") if word.replace("mot", "")) == sorted(span_texts)


def test_placeholders_are_the_given_tokens():
    transform = PlaceholderTransform(["<id.0>", "<id.1>"])
    masked_text, spans = transform.apply("Ask @ann about <id.0> today.")
    assert masked_text == "Ask <id.0> about <id.1> today."
    assert transform.apply_reverse("Pour <id.1>, demande à <id.0>.", spans) == "Pour <id.0>, demande à @ann."
