import random
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from cswcommon.normalization import normalize_text
from cswcommon.ragged import Ragged, compute_offsets
from cswgen.augmentation.edits import SPAN_FIELD_COUNT, MixedTexts
from cswgen.augmentation.noise import NOISE_PROBABILITIES, STRIPPED_NOISE, NoiseConfig, add_noise


def add_noise_to_lists(texts, config, spans=None):
    """Return the noisy texts and their spans, as lists. `spans` has a list of (start, end, language) for each text."""
    spans = spans or [[] for _ in texts]
    span_values = np.array([span for text_spans in spans for span in text_spans], np.int32)
    span_offsets = compute_offsets(np.array(list(map(len, spans))))
    clean = MixedTexts(pa.array(texts, pa.string()), Ragged(span_values.reshape(-1, SPAN_FIELD_COUNT), span_offsets))
    rng_states = np.arange(len(texts), dtype=np.uint64) << np.uint64(32)
    noisy = add_noise(clean, rng_states, config)
    return noisy.texts.to_pylist(), noisy.spans.tolist()


def strip_text(text):
    """Remove case, accents and punctuation: the reference implementation of STRIPPED_NOISE."""
    unaccented = "".join(char for char in unicodedata.normalize("NFD", text) if not unicodedata.combining(char))
    without_joiners = re.sub("['-]", "", unaccented.lower())
    return normalize_text(re.sub(r"[,.!«»]", " ", without_joiners))


@pytest.mark.parametrize(
    ("noise_type", "text", "expected"),
    [
        ("case", "Où est ÉVA @Bob https://A.org/B", "où est éva @Bob https://A.org/B"),
        ("accents", "Été, cœur, Łódź, ọ̀rọ̀, καλά", "Ete, coeur, Lodz, oro, καλα"),
        ("accents", "नमस्ते мой が", "नमस्ते мой が"),
        ("punctuation", "« Oui », à 3:30... 2.5% (a@b.org) !", "Oui à 3:30 2.5% a@b.org"),
        ("romanisation", "Привет, été #мир 你好 🙂", "Privet, été #мир 你好 🙂"),
    ],
)
def test_each_noise_type_changes_only_its_character_class(noise_type, text, expected):
    noisy_texts, _ = add_noise_to_lists([text], NoiseConfig.from_types([noise_type]))
    assert noisy_texts == [expected]


def test_stripped_noise_matches_reference_and_remaps_spans():
    rng = random.Random(0)
    vocabulary = ["L'été", "où", "Über", "dog,", "«", "»", "t-shirt", "!", "naïve."]
    sentences = [rng.choices(vocabulary, k=rng.randint(1, 8)) for _ in range(300)]
    texts = [" ".join(words) for words in sentences]
    spans = []
    for words in sentences:
        word_index = rng.randrange(len(words))
        start = sum(len(word) + 1 for word in words[:word_index])
        spans.append([(start, start + len(words[word_index]), 1)])

    noisy_texts, noisy_spans = add_noise_to_lists(texts, STRIPPED_NOISE, spans)
    for text, [(start, end, _)], noisy_text, remapped_spans in zip(texts, spans, noisy_texts, noisy_spans, strict=True):
        assert noisy_text == strip_text(text)
        stripped_word = strip_text(text[start:end])
        expected_span_texts = [stripped_word] if stripped_word else []
        assert [noisy_text[new_start:new_end] for new_start, new_end, _ in remapped_spans] == expected_span_texts


def test_typos_are_rare_and_skip_initial_letters_digits_and_urls():
    texts = ["Walking 12345 www.example.org/path"] * 2000
    noisy_texts, _ = add_noise_to_lists(texts, NoiseConfig.from_types(["slips"]))
    assert all(re.fullmatch(r"W[a-z]{3,12} 12345 www\.example\.org/path", text) for text in noisy_texts)
    first_words = [text.split()[0] for text in noisy_texts]
    assert 0.1 < np.mean([word != "Walking" for word in first_words]) < 0.25
    assert {"Waling", "Wallking", "Wlaking", "Wslking"} <= set(first_words)


def test_noisy_text_is_normalized_in_any_script():
    rng = random.Random(1)
    alphabet = "aÉ .,'-ßİяЩьन्िे।مَرﷺ한ሀ你ไ🙂\u200d\xa0\u0300"
    texts = [normalize_text("".join(rng.choices(alphabet, k=12))) for _ in range(3000)]
    noisy_texts, _ = add_noise_to_lists(texts, NoiseConfig.from_types(NOISE_PROBABILITIES))
    for text in noisy_texts:
        assert text == normalize_text(text)
