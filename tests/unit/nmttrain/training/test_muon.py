import pytest
import torch

from nmttrain.models.base import MuonParameter
from nmttrain.training.muon import Muon
from tests.training_support import compute_relative_error


@pytest.mark.parametrize("shape", [(16, 16), (40, 16), (16, 40)])
@pytest.mark.parametrize("learning_rate", [0.01, torch.tensor(0.01)], ids=["float", "tensor"])
def test_muon_matches_the_torch_implementation(shape, learning_rate):
    torch.manual_seed(0)
    actual, expected = (torch.nn.Parameter(torch.zeros(shape)) for _ in range(2))
    optimizer = Muon([MuonParameter(actual, 1)], 0.1, torch.float32)
    optimizer.param_groups[0]["lr"] = learning_rate
    reference_optimizer = torch.optim.Muon([expected], 0.01, 0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        actual.grad = torch.randn(shape)
        expected.grad = actual.grad.clone()
        optimizer.step()
        reference_optimizer.step()
    assert compute_relative_error(actual, expected) < 0.05
