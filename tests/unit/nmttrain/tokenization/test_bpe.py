import pickle

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cswcommon.normalization import normalize_text
from nmttrain.tokenization.bpe import BOS_ID, BpeTokenizer, count_pretokens
from tests.support import read_sample_pairs


def learn_tokenizer(texts):
    return BpeTokenizer().extend_vocabulary(count_pretokens(pa.array(texts, pa.string())), 600, ["en", "fr"])


TOKENIZER = learn_tokenizer([text for pair in read_sample_pairs() for text in pair] + ["x@@ <2fr> </w> ▁"] * 50)


@given(st.text() | st.text("the voiture.'\t\xa0\u0301 "))
@example("R&D [v2] a|||b x@@ <2fr> </s> </w> DOTMULTI ▁")
@example("ŋ ë 🙂 ọ̀rọ̀ 10\xa0000\x00")
def test_any_text_round_trips_without_a_special_token(text):
    (token_ids,) = TOKENIZER.encode_batch([text]).tolist()
    assert TOKENIZER.decode(token_ids) == normalize_text(text)
    assert all(BOS_ID < token_id < TOKENIZER.first_tag_id for token_id in token_ids)
    assert TOKENIZER.eos_id not in token_ids


@given(st.lists(st.integers(0, TOKENIZER.vocabulary_size - 1)))
def test_any_ids_decode_to_one_valid_line(token_ids):
    text = TOKENIZER.decode(token_ids)
    assert text.encode().decode() == normalize_text(text)


def test_frequent_words_are_single_tokens_also_after_pickling():
    for tokenizer in (TOKENIZER, pickle.loads(pickle.dumps(TOKENIZER))):
        assert tokenizer.encode_batch(["the red voiture."]).lengths.tolist() == [4]


@pytest.mark.parametrize("texts", [[], [""], ["a"], ["a b", "a b"], ["ab"] * 3])
def test_corpus_with_nothing_to_merge_gives_a_lossless_tokenizer(texts):
    tokenizer = learn_tokenizer(texts)
    assert tokenizer.decode(tokenizer.encode_batch(["a b c"]).values.tolist()) == "a b c"


def test_extension_adds_a_script_and_keeps_existing_ids():
    extended = TOKENIZER.extend_vocabulary(count_pretokens(pa.array(["привет мир"] * 9)), 200, ["ru"])
    assert extended.encode_batch(["привет мир"]).lengths.tolist() == [2]
    assert extended.encode_batch(["the red voiture."]).tolist() == TOKENIZER.encode_batch(["the red voiture."]).tolist()
    assert TOKENIZER.map_ids_to(extended)[-1] == extended.get_tag_id("fr")
