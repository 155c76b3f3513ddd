import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacremoses import MosesTokenizer

from cswcommon.normalization import normalize_text
from cswgen.corpus.tokenization import tokenize_sentences


def tokenize_with_whitespace(text, language):
    sentences = tokenize_sentences(pa.array([normalize_text(text)]), language)
    return sentences.vocabulary.take(sentences.ids.values).to_pylist()


def tokenize(text, language="en"):
    return [word.strip() for word in tokenize_with_whitespace(text, language)]


@given(st.text() | st.text("aS1 .,'’-@#:/\xa0\u0301\u200d中เ🙂"), st.sampled_from(["en", "fr", "zh"]))
def test_tokenization_is_lossless(text, language):
    assert "".join(tokenize_with_whitespace(text, language))[1:] == normalize_text(text)


@pytest.mark.parametrize("language", ["en", "fr"])
@given(st.lists(st.sampled_from(
    ["Mr.", "M.", "No.", "5", "3,5", "etc.", "end.", "The", "l'eau", "don't", "1990's", "(a)", "U.S.", "wait...", "a,b",
     "yes,", "well-known", "50%", '"Hi"', "é!", "$3.50"]), min_size=1, max_size=8))  # fmt: skip
def test_chunkwise_tokenization_matches_sacremoses(language, chunks):
    assert tokenize(" ".join(chunks), language) == MosesTokenizer(language).tokenize(" ".join(chunks), escape=False)


@pytest.mark.parametrize(
    "word",
    ["ọ̀rọ̀", "नमस्ते", "e\u0301te\u0301", "می\u200cخواهم", "👩🏽\u200d🔬", "🇫🇷", "DOTMULTI", "10\xa0000",
     "https://example.org/a?b=1", "a@b.org", "@name", "#tag", "3:30"],
)  # fmt: skip
def test_atomic_token_is_not_split(word):
    assert tokenize(f"see ({word}), then") == ["see", "(", normalize_text(word), ")", ",", "then"]


@pytest.mark.parametrize("language", ["FR", "fra", "fr-CA"])
def test_french_rules_apply_to_every_french_code(language):
    assert tokenize("l’eau d'ici", language) == ["l’", "eau", "d'", "ici"]


@pytest.mark.parametrize(
    ("text", "language"), [("我喜欢猫。", "zh"), ("私はコーヒーが好き", "ja"), ("ฉันชอบกินข้าว", "th")]
)
def test_unspaced_scripts_are_segmented(text, language):
    assert len(tokenize(text, language)) >= 4
