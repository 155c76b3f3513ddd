"""The automatic settings, chosen from the corpus size, the device and the budget. docs/settings.md lists the rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from nmttrain.config import PRESETS, Config, ConfigOverrides, ModelConfig
from nmttrain.runtime.device import DeviceContext


class _PresetThreshold(NamedTuple):
    """The fewest target tokens at which a preset is chosen."""

    epoch_tokens: float
    budget_tokens: float


_PRESET_THRESHOLDS = {
    "quick": _PresetThreshold(0, 0),
    "compact": _PresetThreshold(5e5, 4e7),
    "small": _PresetThreshold(3e6, 1.5e8),
    "base": _PresetThreshold(1e8, 3e9),
}
_CHARACTERS_PER_TOKEN = 4.5  # Assumed until the tokenizer is learned.

_DEFAULT_EPOCHS = 25
_MAX_DEFAULT_CPU_TOKENS = 6e7
_MIN_DEFAULT_STEPS = 1500
_MAX_DEFAULT_STEPS = 300_000

_MERGES_PER_SQRT_TOKEN = 3.5
_MIN_MERGES = 300
_MAX_MERGES_PER_HIDDEN_UNIT = 64

_STEPS_PER_EPOCH = 300
_MIN_BATCH_TOKENS = 1024
_MAX_CPU_BATCH_TOKENS = 2048  # For each rank.
_MAX_GPU_BATCH_TOKENS = 32_768

# The peak learning rate at a hidden size of 128, and the exponent with which it falls as that size grows.
_REFERENCE_HIDDEN_SIZE = 128
_LEARNING_RATE_RULES = {"muon": (8e-3, 1.0), "adam": (5e-3, 1.25)}
_POST_NORM_RATE_DIVISOR = 2
_FINE_TUNING_RATE_DIVISOR = 3

_ALIGNMENT_WEIGHT = 0.1
_MULTILINGUAL_CONTRASTIVE_WEIGHT = 0.3
# With many languages most rows are augmented ones, and a run of few epochs gains more from parallel rows.
_SHORT_RUN_EPOCHS = 6
_REDUCED_SHARES = {
    "data.switched_share": 0.3,
    "data.noisy_share": 0.05,
    "data.substituted_share": 0.1,
    "data.glossed_share": 0.2,
    "data.monolingual_share": 0.4,
}

# Throughput is estimated, not measured, so that the same command chooses the same settings.
_FLOPS_PER_WEIGHT = 6  # For each token, forward and backward.
_CPU_THREAD_FLOPS = {torch.bfloat16: 2e11, torch.float16: 6e10, torch.float32: 6e10}
_CPU_THREAD_SCALING_EXPONENT = 0.85
_GPU_FLOPS = 4e13
_MAX_TOKENS_PER_SECOND = 5e5
_TYPICAL_TOKENS_PER_HIDDEN_UNIT = 32  # The vocabulary size over the hidden size.


@dataclass(frozen=True)
class AutoConfigurator:
    """Chooses the settings that `overrides` leaves open. `requested` is the config with the user's overrides alone."""

    requested: Config
    overrides: ConfigOverrides
    device_context: DeviceContext
    world_size: int

    @property
    def has_budget(self) -> bool:
        train = self.requested.train
        return bool(train.max_steps or train.max_tokens or train.max_minutes)

    def choose_settings(self, epoch_characters: float, target_language_count: int) -> ConfigOverrides:
        """Return every automatic setting but the budget. `epoch_characters` counts one epoch's targets."""
        epoch_tokens = epoch_characters / _CHARACTERS_PER_TOKEN
        batch_tokens = self._choose_batch_tokens(epoch_tokens)
        preset = self._choose_preset(epoch_tokens, batch_tokens)
        model = Config.from_overrides({"model.preset": preset} | self.overrides).model
        is_multilingual = target_language_count > 2
        budget_tokens = self._estimate_budget_tokens(model, epoch_tokens, batch_tokens)
        reduces_shares = is_multilingual and budget_tokens < _SHORT_RUN_EPOCHS * epoch_tokens
        alignment_weight = _ALIGNMENT_WEIGHT
        if is_multilingual and not reduces_shares and self.requested.loss.alignment != "cosine":
            alignment_weight = _MULTILINGUAL_CONTRASTIVE_WEIGHT
        merge_count = round(_MERGES_PER_SQRT_TOKEN * epoch_tokens**0.5, -2)
        max_merge_count = _MAX_MERGES_PER_HIDDEN_UNIT * model.width
        return {
            **(_REDUCED_SHARES if reduces_shares else {}),
            "model.preset": preset,
            "subwords.merges": int(np.clip(merge_count, _MIN_MERGES, max_merge_count)),
            "train.batch_tokens": batch_tokens,
            "optimizer.learning_rate": self._choose_learning_rate(model),
            "loss.weight": alignment_weight,
        }

    def choose_max_steps(self, epoch_tokens: float, batch_tokens: int) -> int:
        """Return the default budget in steps, for an epoch of `epoch_tokens` target tokens."""
        step_count = round(self._get_default_budget_tokens(epoch_tokens) / batch_tokens, -2)
        return int(np.clip(step_count, _MIN_DEFAULT_STEPS, _MAX_DEFAULT_STEPS))

    def _choose_preset(self, epoch_tokens: float, batch_tokens: int) -> str:
        """Return the largest preset whose thresholds both the corpus and the budget reach."""
        eligible_presets = []
        for name, threshold in _PRESET_THRESHOLDS.items():
            budget_tokens = self._estimate_budget_tokens(ModelConfig(**PRESETS[name]), epoch_tokens, batch_tokens)
            if epoch_tokens >= threshold.epoch_tokens and budget_tokens >= threshold.budget_tokens:
                eligible_presets.append(name)
        return eligible_presets[-1]

    def _choose_batch_tokens(self, epoch_tokens: float) -> int:
        """Return a power of two. A GPU needs large batches to be busy, but a small corpus needs enough steps."""
        max_rank_tokens = _MAX_GPU_BATCH_TOKENS if self.device_context.is_gpu else _MAX_CPU_BATCH_TOKENS
        batch_tokens = 2 ** round(np.log2(max(epoch_tokens, 1) / _STEPS_PER_EPOCH))
        return int(np.clip(batch_tokens, _MIN_BATCH_TOKENS, max_rank_tokens * self.world_size))

    def _choose_learning_rate(self, model: ModelConfig) -> float:
        """Return the peak learning rate, to two significant digits."""
        reference_rate, exponent = _LEARNING_RATE_RULES[self.requested.optimizer.name]
        rate = reference_rate * (_REFERENCE_HIDDEN_SIZE / model.width) ** exponent
        if model.norm == "post":
            rate /= _POST_NORM_RATE_DIVISOR
        if self.requested.train.init_from:
            rate /= _FINE_TUNING_RATE_DIVISOR
        return float(f"{rate:.2g}")

    def _get_default_budget_tokens(self, epoch_tokens: float) -> float:
        token_count = _DEFAULT_EPOCHS * epoch_tokens
        return token_count if self.device_context.is_gpu else min(token_count, _MAX_DEFAULT_CPU_TOKENS)

    def _estimate_budget_tokens(self, model: ModelConfig, epoch_tokens: float, automatic_batch_tokens: int) -> float:
        """Return the target tokens that `model` would train on before the nearest limit."""
        train = self.requested.train
        limits: list[float] = []
        if train.max_steps:
            is_overridden = "train.batch_tokens" in self.overrides
            limits.append(train.max_steps * (train.batch_tokens if is_overridden else automatic_batch_tokens))
        if train.max_tokens:
            limits.append(train.max_tokens)
        if train.max_minutes:
            limits.append(60 * train.max_minutes * self._estimate_tokens_per_second(model))
        return min(limits, default=self._get_default_budget_tokens(epoch_tokens))

    def _estimate_tokens_per_second(self, model: ModelConfig) -> float:
        """Return a rough training throughput for `model` on all ranks, which is enough to choose a model size."""
        hidden_size = model.width
        attention_weights = 4 * hidden_size**2
        layer_weights = attention_weights + 2 * hidden_size * model.feed_forward
        weight_count = (model.encoder_layers + model.decoder_layers) * layer_weights
        weight_count += model.decoder_layers * attention_weights
        weight_count += _TYPICAL_TOKENS_PER_HIDDEN_UNIT * hidden_size**2
        flops = _GPU_FLOPS
        if not self.device_context.is_gpu:
            flops = (
                _CPU_THREAD_FLOPS[self.device_context.dtype] * torch.get_num_threads() ** _CPU_THREAD_SCALING_EXPONENT
            )
        return min(_MAX_TOKENS_PER_SECOND, flops / (_FLOPS_PER_WEIGHT * weight_count)) * self.world_size
