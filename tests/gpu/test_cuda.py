import warnings

import numpy as np
import pytest
import torch

import nmttrain
from benchmarks.generated import generate_pairs, write_shard
from nmttrain.inference.torch_engine import TorchEngine
from nmttrain.runtime.device import DeviceContext, select_dtype
from nmttrain.training.cuda_graph_step import CudaGraphTrainStep
from tests.training_support import (
    REFERENCE_OPS,
    collate_examples,
    compute_relative_error,
    create_config,
    create_examples,
    create_model,
    create_step,
    create_tokenizer,
    flatten_gradients,
)

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]
CUDA = {"machine.device": "cuda", "machine.precision": "auto"}
GRAPHS = {"machine.triton_kernels": True}
EAGER_TRITON = GRAPHS | {"machine.cuda_graphs": False}
FLOAT16 = {"machine.precision": "float16"}


def skip_unless_supported(settings):
    if "machine.triton_kernels" in settings and select_dtype(torch.device("cuda")) != torch.bfloat16:
        pytest.skip("the Triton kernels need bfloat16")


def compute_step_results(settings, micro_batch_count=1):
    """Return the loss terms and gradients of several batches, of which some share a bucket and some do not."""
    skip_unless_supported(settings)
    config = create_config(settings)
    step = create_step(config)
    results = []
    for seed, (group_count, max_length) in enumerate([(12, 24), (4, 200), (12, 24), (12, 24), (12, 24)]):
        step_batches = collate_examples(create_examples(group_count, seed, max_length), config, micro_batch_count)
        results += [step.compute_gradients(step_batches, 0.0).cpu(), flatten_gradients(step.model)]
    return results


@pytest.mark.parametrize(
    ("machine_settings", "tolerance"),
    [
        ({"machine.precision": "float32"}, 1e-3),
        ({}, 0.08),
        ({"machine.compile": True}, 0.08),
        (REFERENCE_OPS, 0.08),
        (GRAPHS, 0.08),
        (EAGER_TRITON, 0.08),
        (GRAPHS | {"machine.activation_checkpointing": True}, 0.08),
    ],
    ids=["float32", "default", "compile", "reference ops", "graphs", "eager triton", "triton checkpointing"],
)
def test_cuda_gradients_equal_the_cpus(machine_settings, tolerance):
    expected_results = compute_step_results(REFERENCE_OPS)
    for actual, expected in zip(compute_step_results(CUDA | machine_settings), expected_results, strict=True):
        assert compute_relative_error(actual, expected) < tolerance


@pytest.mark.parametrize(
    "settings",
    [
        {"model.norm": "post", "model.width": 96, "loss.alignment": "cosine"},
        {"model.positions": "learned", "model.embedding_norm": True, "model.tags": "mrasp2", "loss.alignment": "none"},
    ],
    ids=["true-bilingual", "mrasp2"],
)
def test_graphs_accumulate_micro_batches_for_both_papers_architectures(settings):
    expected_results = compute_step_results(settings | REFERENCE_OPS, micro_batch_count=2)
    for actual, expected in zip(compute_step_results(settings | CUDA | GRAPHS, 2), expected_results, strict=True):
        assert compute_relative_error(actual, expected) < 0.08


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_replayed_updates_follow_the_learning_rate_and_dropout(optimizer):
    skip_unless_supported(GRAPHS)

    def train_steps(machine_settings):
        config = create_config(CUDA | machine_settings | {"optimizer.name": optimizer})
        step = create_step(config)
        initial_weights = torch.nn.utils.parameters_to_vector(step.model.parameters())
        for seed, learning_rate in enumerate([1e-4, 3e-3, 0, 1e-3]):
            step_batches = collate_examples(create_examples(seed=seed), config)
            step.compute_gradients(step_batches, 0.0)
            step.update_weights(learning_rate)
        return step, step_batches, torch.nn.utils.parameters_to_vector(step.model.parameters()) - initial_weights

    step, step_batches, change = train_steps(GRAPHS)
    assert isinstance(step, CudaGraphTrainStep)
    assert compute_relative_error(change, train_steps(EAGER_TRITON)[2]) < 0.15

    def compute_loss(seed, dropout):
        torch.cuda.manual_seed(seed)
        return float(step.compute_gradients(step_batches, dropout)[0])

    assert compute_loss(0, 0.0) == compute_loss(1, 0.0) != compute_loss(0, 0.3)
    assert compute_loss(0, 0.3) == compute_loss(0, 0.3) != compute_loss(1, 0.3)


@pytest.mark.parametrize("settings", [{}, FLOAT16, GRAPHS], ids=["default", "float16", "graphs"])
def test_step_never_synchronizes_with_the_device(settings):
    skip_unless_supported(settings)
    config = create_config(CUDA | settings)
    step = create_step(config)
    step_batches = collate_examples(create_examples(), config)
    try:
        for mode in ("default", "error"):  # The first step may, while it initializes.
            torch.cuda.set_sync_debug_mode(mode)
            loss_terms = step.compute_gradients(step_batches, 0.1)
            step.update_weights(1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss_terms.isfinite().all()


def test_decoding_synchronizes_less_than_once_in_four_positions(recwarn):
    warnings.simplefilter("always")
    config = create_config(CUDA)
    tokenizer = create_tokenizer()
    engine = TorchEngine(create_model(config).cuda(), tokenizer, DeviceContext.create(config.machine))
    sources = create_examples(1).sources
    prefixes = tokenizer.build_decoder_prefix(np.zeros(sources.row_count, int))
    torch.cuda.set_sync_debug_mode("warn")
    try:
        hypotheses = engine.generate(sources, prefixes, np.full(sources.row_count, 200), beam_size=5)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    position_count = max(len(hypothesis.token_ids) for hypothesis in hypotheses)
    assert 0 < sum("synchroniz" in str(warning.message) for warning in recwarn) < position_count / 4


@pytest.mark.parametrize("settings", [{}, FLOAT16, GRAPHS], ids=["default", "float16", "graphs"])
def test_model_learns_resumes_and_exports(tmp_path, settings):
    skip_unless_supported(settings)
    pairs = list(generate_pairs(5100, 5, vocabulary_size=60))
    write_shard(pairs[:5000], tmp_path / "train" / "a.parquet")
    write_shard(pairs[5000:], tmp_path / "valid" / "a.parquet")
    for max_steps in (100, 600):
        result = nmttrain.train(tmp_path, out=tmp_path / "run", max_steps=max_steps, device="cuda", settings=settings)
    assert result["best"]["valid_bleu"] > 70
    english, french = zip(*pairs[5000:], strict=True)
    export = nmttrain.export(tmp_path / "run", out=tmp_path / "export")
    for model, precision in ((tmp_path / "run", "float32"), (tmp_path / "run", "auto"), (export, "float32")):
        translations = nmttrain.Translator.load(model, precision=precision).translate(list(english), "fr")
        assert sum(map(str.__eq__, translations, french)) > 50
