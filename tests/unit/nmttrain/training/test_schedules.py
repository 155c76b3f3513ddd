import pytest

from nmttrain.config import Config
from nmttrain.training.schedules import compute_learning_rate
from nmttrain.training.state import TrainState


def compute_rates(budget):
    """Return the rates of 1,000 steps, each of 10 tokens and 0.06 seconds."""
    config = Config.from_overrides(budget)
    states = [
        TrainState(step, target_tokens=10 * step + 5, elapsed_seconds=(step + 0.5) * 0.06) for step in range(1000)
    ]
    return [compute_learning_rate(config, state) for state in states]


def test_linear_schedule_is_the_same_for_every_kind_of_budget():
    rates = compute_rates({"train.max_steps": 1000})
    assert compute_rates({"train.max_minutes": 1}) == pytest.approx(rates)
    assert compute_rates({"train.max_tokens": 10_000}) == pytest.approx(rates)
    assert max(rates) == pytest.approx(Config().optimizer.learning_rate, rel=0.01)
    assert 0 < rates[-1] < rates[0] < rates[20] < rates[50]


def test_inverse_sqrt_schedule_peaks_at_the_end_of_warmup():
    settings = {"optimizer.schedule": "inverse_sqrt", "optimizer.warmup_steps": 4000, "optimizer.learning_rate": 5e-4}
    config = Config.from_overrides(settings)
    rates = [compute_learning_rate(config, TrainState(step - 1)) for step in (2000, 4000, 16000)]
    assert rates == pytest.approx([2.5e-4, 5e-4, 2.5e-4])
