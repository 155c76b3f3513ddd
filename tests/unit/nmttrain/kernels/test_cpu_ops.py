import pytest
import torch

from nmttrain.kernels.cpu.ops import CpuKernelOps
from tests.training_support import REFERENCE_OPS, compute_losses_and_gradients, compute_relative_error


@pytest.mark.parametrize(
    "architecture",
    [{}, {"model.norm": "post", "model.heads": 1}, {"model.positions": "learned", "model.embedding_norm": True}],
)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.08)])
def test_kernels_equal_the_reference_ops(architecture, precision, tolerance):
    actual_results = compute_losses_and_gradients(architecture | {"machine.precision": precision})
    expected_results = compute_losses_and_gradients(architecture | REFERENCE_OPS)
    for actual, expected in zip(actual_results, expected_results, strict=True):
        assert compute_relative_error(actual, expected) < tolerance


def test_dropout_applies_the_same_mask_in_both_passes():
    branch = torch.ones(500, 64, requires_grad=True)
    summed, _ = CpuKernelOps(torch.float32).add_and_normalize(
        torch.zeros(500, 64), branch, torch.nn.LayerNorm(64), 0.25
    )
    summed.sum().backward()
    assert summed.unique().tolist() == pytest.approx([0, 4 / 3])
    assert float((summed == 0).float().mean()) == pytest.approx(0.25, abs=0.01)
    assert torch.equal(branch.grad, summed)
