import itertools

import numpy as np
import pytest
import torch

from cswcommon.ragged import Ragged
from nmttrain.inference import beam_search
from nmttrain.inference.torch_engine import TorchEngine
from nmttrain.models.packing import AttentionMetadata, PackedSequences
from nmttrain.models.serialization import save_model
from nmttrain.runtime.device import DeviceContext
from nmttrain.tokenization.bpe import EOS_ID
from tests.training_support import CPU, create_config, create_examples, create_metadata, create_model, create_tokenizer

TOKENIZER = create_tokenizer()
FRENCH_TAG = TOKENIZER.get_tag_id("fr")


def create_engine(eos_scale=1):
    config = create_config()
    model = create_model(config)
    model.embedding.data[EOS_ID] *= eos_scale
    return TorchEngine(model, TOKENIZER, DeviceContext.create(config.machine))


@pytest.mark.parametrize("norm", ["pre", "post"])
@pytest.mark.parametrize("prefix", [[FRENCH_TAG], [EOS_ID, FRENCH_TAG]])
@torch.no_grad()
def test_wide_beam_equals_exhaustive_search(norm, prefix):
    model = create_model(create_config({"model.norm": norm}))
    allowed_ids = [260, 261, 262]
    is_suppressed = ~torch.isin(torch.arange(TOKENIZER.vocabulary_size), torch.tensor([EOS_ID, *allowed_ids]))
    sources = create_examples(4).sources.slice(0, 3)
    max_lengths = np.array([4, 2, 3])

    def compute_log_probabilities(hidden):
        return (hidden @ model.embedding.T).masked_fill(is_suppressed, -torch.inf).log_softmax(1)

    def score_hypothesis(source, token_ids):
        encoder_input = PackedSequences.from_ragged(Ragged.from_lists([source]), CPU)
        decoder_input = PackedSequences.from_ragged(Ragged.from_lists([[*prefix, *token_ids]]), CPU)
        cross_attention = AttentionMetadata(decoder_input.sequences, encoder_input.sequences)
        hidden = model.decode(decoder_input, model.encode(encoder_input), cross_attention)[len(prefix) - 1 :]
        return float(compute_log_probabilities(hidden)[range(len(hidden)), [*token_ids, EOS_ID]].mean())

    decoder = model.create_incremental_decoder(PackedSequences.from_ragged(sources, CPU), 200, 4 + len(prefix))
    prefixes = np.array([prefix] * 3)
    hypotheses = beam_search.search_beam(decoder, compute_log_probabilities, prefixes, max_lengths, 200, EOS_ID, CPU)
    for source, max_length, hypothesis in zip(sources.tolist(), max_lengths, hypotheses, strict=True):
        lengths = range(1, max_length + 1)
        candidates = [list(ids) for length in lengths for ids in itertools.product(allowed_ids, repeat=length)]
        assert hypothesis.token_ids == max(candidates, key=lambda token_ids: score_hypothesis(source, token_ids))
        assert hypothesis.score == pytest.approx(score_hypothesis(source, hypothesis.token_ids), abs=1e-4)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_result_does_not_depend_on_the_rest_of_the_batch(beam_size):
    engine = create_engine()
    prefixes = np.full((2, 1), FRENCH_TAG)
    max_lengths = np.array([6, 20])
    short_source = [260, 261, EOS_ID]
    (alone,) = engine.generate(Ragged.from_lists([short_source]), prefixes, max_lengths, beam_size)
    batched, _ = engine.generate(Ragged.from_lists([short_source, [262, 263] * 30]), prefixes, max_lengths, beam_size)
    assert (alone.token_ids, alone.score) == (batched.token_ids, pytest.approx(batched.score, abs=1e-4))


@pytest.mark.parametrize("beam_size", [1, 4])
def test_result_does_not_depend_on_the_check_interval(beam_size, monkeypatch):
    engine = create_engine(eos_scale=4)
    sources = create_examples(6).sources
    arguments = (sources, np.full((sources.row_count, 1), FRENCH_TAG), sources.lengths, beam_size)
    expected = engine.generate(*arguments)
    monkeypatch.setitem(beam_search._CHECK_INTERVALS, "cpu", 8)
    actual = engine.generate(*arguments)
    assert [hypothesis.token_ids for hypothesis in actual] == [hypothesis.token_ids for hypothesis in expected]
    assert [hypothesis.score for hypothesis in actual] == pytest.approx([score for _, score in expected], abs=1e-4)


def test_bfloat16_decoding_scores_like_float32(tmp_path):
    config = create_config()
    metadata = create_metadata(config)
    save_model(create_model(config), metadata, tmp_path)
    sources = create_examples(2).sources
    arguments = (sources, np.full((sources.row_count, 1), FRENCH_TAG), np.full(sources.row_count, 5), 4)
    expected, actual = (
        [score for _, score in TorchEngine.load(tmp_path, metadata, "cpu", precision).generate(*arguments)]
        for precision in ("float32", "bfloat16")
    )
    assert actual != expected
    assert actual == pytest.approx(expected, abs=0.1)
