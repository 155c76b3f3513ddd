import numpy as np
import pytest

from nmttrain import Translator, UserError
from nmttrain.inference.engine import Hypothesis
from nmttrain.inference.options import DecodingOptions, TranslationResult
from tests.training_support import create_config, create_metadata


class CopyingEngine:
    """Returns each source without its EOS. The score of segment k is -(k + 1)."""

    def generate(self, sources, prefixes, max_lengths, beam_size):
        assert prefixes.shape == (sources.row_count, 1)
        return [
            Hypothesis(token_ids[:-1][:max_length], -(index + 1.0))
            for index, (token_ids, max_length) in enumerate(zip(sources.tolist(), max_lengths, strict=True))
        ]


@pytest.fixture
def translator():
    return Translator(create_metadata(create_config()), CopyingEngine())


def test_result_has_the_mean_token_score_of_its_segments(translator):
    token_counts = translator.metadata.tokenizer.encode_batch(["abc!", "defgh abc"]).lengths + 1
    expected_score = np.average([-1, -2], weights=token_counts)
    assert translator.translate_batch(["abc! defgh abc", "", "🙂", "@a bad"], "fr", DecodingOptions()) == [
        TranslationResult("abc! defgh abc", pytest.approx(expected_score)),
        TranslationResult("", None),
        TranslationResult("🙂", None),
        TranslationResult("@a bad", -3),
    ]


def test_options_limit_the_output_length(translator):
    (result,) = translator.translate_batch(["abcdefgh"], "fr", DecodingOptions(max_length_ratio=0, max_length_offset=4))
    assert result.text == "abc"


def test_prepare_unpacks_as_sources_start_ids_and_text_indices(translator):
    sources, start_ids, text_indices = translator.prepare(["abc! def", "", "gh"], ["fr", "fr", "en"])
    assert sources.row_count == 3
    assert start_ids.tolist() == translator.metadata.tokenizer.build_decoder_prefix(np.array([1, 1, 0]))[:, 0].tolist()
    assert text_indices.tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": "fr", "beam": 0}, r"\(beam, .*got 0"),
        ({"to": ["fr", "en"]}, "`to` has 2 languages for 1 texts"),
        ({"to": "fr", "source": ["fr", "en"]}, "`source` has 2"),
    ],
)
def test_error_names_the_python_parameter(translator, arguments, message):
    with pytest.raises(UserError, match=message):
        translator.translate(["abc"], **arguments)
