"""The learning rate, the dropout probability and the validation times, as functions of a run's progress."""

import math

from nmttrain.config import Config, TrainConfig
from nmttrain.training.state import TrainState

# The default warm-up is a fraction of the budget, bounded in steps.
_WARMUP_FRACTION = 0.05
_MIN_WARMUP_STEPS = 30
_MAX_WARMUP_STEPS = 4000

# The default dropout is 0 at first, then a step more for each doubling of the epochs.
_DROPOUT_START_EPOCHS = 2
_DROPOUT_PER_DOUBLING = 0.05
_MAX_DROPOUT = 0.3

_VALIDATIONS_PER_RUN = 10
_MIN_VALIDATION_INTERVAL_STEPS = 200
_MAX_VALIDATION_INTERVAL_STEPS = 5000


def compute_budget_fraction(config: TrainConfig, state: TrainState, steps_ahead: float = 0) -> float:
    """Return the fraction of the budget that is used, `steps_ahead` from now. Of several limits, the nearest counts."""
    usages = (state.step + steps_ahead, state.target_tokens, state.elapsed_seconds / 60)
    limits = (config.max_steps, config.max_tokens, config.max_minutes)
    return max((usage / limit for usage, limit in zip(usages, limits, strict=True) if limit), default=0.0)


def compute_learning_rate(config: Config, state: TrainState) -> float:
    """Return the next step's rate: a linear warm-up, then inverse square root decay or linear decay to zero."""
    optimizer = config.optimizer
    next_step = state.step + 1
    budget_fraction = min(1.0, compute_budget_fraction(config.train, state, steps_ahead=0.5))
    if optimizer.warmup_steps:
        warmup_progress = next_step / optimizer.warmup_steps
        peak_fraction = budget_fraction * optimizer.warmup_steps / next_step  # Extrapolated at the current pace.
    else:
        warmup_progress = max(budget_fraction / _WARMUP_FRACTION, next_step / _MAX_WARMUP_STEPS)
        warmup_progress = min(warmup_progress, next_step / _MIN_WARMUP_STEPS)
        peak_fraction = _WARMUP_FRACTION
    if optimizer.schedule == "inverse_sqrt":
        return optimizer.learning_rate * min(warmup_progress, warmup_progress**-0.5)
    decay = (1 - budget_fraction) / (1 - peak_fraction) if peak_fraction < 1 else 1.0
    return optimizer.learning_rate * min(warmup_progress, 1.0, decay)


def compute_dropout(config: TrainConfig, epochs: float) -> float:
    """Return `config.dropout` or, if that is None, a probability that increases with `epochs`."""
    if config.dropout is not None:
        return config.dropout
    doubling_count = math.log2(max(1.0, epochs / _DROPOUT_START_EPOCHS))
    return min(_MAX_DROPOUT, _DROPOUT_PER_DOUBLING * doubling_count)


def is_validation_due(config: TrainConfig, state: TrainState) -> bool:
    """Return whether to validate now: every `config.validate_every` steps, or else at each tenth of the budget."""
    if config.validate_every:
        return state.step % config.validate_every == 0
    steps_since_validation = state.step - max(state.snapshot_steps, default=0)
    if steps_since_validation >= _MAX_VALIDATION_INTERVAL_STEPS:
        return True
    current_interval = int(compute_budget_fraction(config, state) * _VALIDATIONS_PER_RUN)
    validated_interval = int(state.validated_budget_fraction * _VALIDATIONS_PER_RUN)
    return current_interval > validated_interval and steps_since_validation >= _MIN_VALIDATION_INTERVAL_STEPS
