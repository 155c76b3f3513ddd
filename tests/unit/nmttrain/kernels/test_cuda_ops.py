"""The Triton kernels and the static shapes, on the CPU through Triton's interpreter. tests/gpu compiles them."""

import importlib
import os

import pytest
import torch

from nmttrain.losses.objective import Objective
from nmttrain.models.ops import Ops
from nmttrain.models.packing import concatenate_for_transfer
from nmttrain.training.cuda_graph_step import pad_to_bucket
from tests.training_support import (
    CPU,
    collate_examples,
    compute_relative_error,
    create_config,
    create_examples,
    create_model,
    flatten_gradients,
)

pytestmark = pytest.mark.skipif("TRITON_INTERPRET" not in os.environ, reason="tests/gpu checks the compiled kernels")


@pytest.fixture(scope="module")
def triton_ops():
    pytest.importorskip("triton")
    return importlib.import_module("nmttrain.kernels.cuda.ops").TritonOps(torch.float32)


def run_objective(config, ops, batch):
    model = create_model(config)
    model.ops = ops
    loss_terms = Objective(model, config.loss)(batch)
    loss_terms.sum().backward()
    return *loss_terms, flatten_gradients(model)


@pytest.mark.parametrize(
    ("settings", "mixed_only"),
    [
        ({}, False),
        ({"model.norm": "post", "model.width": 48, "model.feed_forward": 160, "loss.alignment": "cosine"}, False),
        ({"model.tags": "true-bilingual", "model.heads": 1}, True),
    ],
)
def test_kernels_on_a_bucketed_batch_equal_the_reference_ops(triton_ops, settings, mixed_only):
    config = create_config(settings)
    examples = create_examples(2, max_length=80)  # Some sequences span more than one tile.
    if mixed_only:  # Their targets are encoded after the sources.
        examples = examples.take_rows(torch.tensor([2, 3, 6, 7]).numpy())
    (batch,) = collate_examples(examples.slice_rows(1, examples.row_count), config).micro_batches
    padded = pad_to_bucket(batch)
    actual_results = run_objective(
        config, triton_ops, padded.create_views(concatenate_for_transfer(padded.arrays, CPU))
    )
    for actual, expected in zip(actual_results, run_objective(config, Ops(), batch.to(CPU)), strict=True):
        assert compute_relative_error(actual, expected) < 1e-4


def test_dropout_applies_the_same_mask_in_both_passes(triton_ops):
    branch = torch.ones(500, 64, requires_grad=True)
    summed, _ = triton_ops.add_and_normalize(torch.zeros(500, 64), branch, torch.nn.LayerNorm(64), torch.tensor(0.25))
    summed.sum().backward()
    assert summed.unique().tolist() == pytest.approx([0, 4 / 3])
    assert float((summed == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert torch.equal(branch.grad, summed)
