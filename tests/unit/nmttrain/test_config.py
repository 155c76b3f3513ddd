import pytest
import torch

from cswcommon.errors import UserError
from nmttrain.config import PRESETS, Config, parse_assignments
from nmttrain.models.transformer import Transformer


@pytest.mark.parametrize(
    "setting", ["loss.wieght=1", "los.weight=1", "loss.weight=-1", "model.heads=5", "model.preset=huge", "train"]
)
def test_invalid_setting_is_rejected(setting):
    with pytest.raises(UserError):
        Config.from_overrides(parse_assignments([setting]))


def test_presets_keep_their_parameter_counts():
    with torch.device("meta"):
        models = {name: Transformer(Config.from_overrides({"model.preset": name}).model, 0) for name in PRESETS}
    assert {name: sum(map(torch.numel, model.parameters())) for name, model in models.items()} == {
        "tiny": 1_325_568,
        "quick": 928_000,
        "compact": 2_375_808,
        "small": 7_899_904,
        "base": 44_138_496,
        "mrasp2": 354_820_096,
    }
