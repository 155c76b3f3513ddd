import pytest

from nmttrain.config import Config
from nmttrain.runtime.device import DeviceContext
from nmttrain.training.auto_config import AutoConfigurator


@pytest.mark.parametrize(("preset", "has_reduced_shares"), [("quick", False), ("base", True)])
def test_shares_follow_the_epochs_that_the_requested_preset_can_train(preset, has_reduced_shares, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    overrides = {
        "model.preset": preset,
        "train.max_minutes": 10,
        "machine.device": "cpu",
        "machine.precision": "float32",
    }
    config = Config.from_overrides(overrides)
    configurator = AutoConfigurator(config, overrides, DeviceContext.create(config.machine), world_size=1)
    settings = configurator.choose_settings(epoch_characters=1e6, target_language_count=3)
    assert ("data.switched_share" in settings) == has_reduced_shares
