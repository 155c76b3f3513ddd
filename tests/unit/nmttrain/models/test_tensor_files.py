import pytest
import torch

from cswcommon.errors import RunError
from nmttrain.models.tensor_files import load_tensors, save_tensors


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_non_finite_tensor_does_not_replace_the_file(tmp_path, value):
    path = tmp_path / "weights.safetensors"
    save_tensors({"weight": torch.ones(2)}, path)
    with pytest.raises(RunError, match="weight is not finite"):
        save_tensors({"weight": torch.tensor([1, value])}, path)
    assert load_tensors(path)["weight"].tolist() == [1, 1]
