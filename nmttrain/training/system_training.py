"""Training one system of a comparison, after the trial runs that tune one of its settings."""

import logging
import math
from collections.abc import Callable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from nmttrain.config import ConfigOverrides, flatten_sections
from nmttrain.evaluation.comparison_config import SystemConfig, TuningConfig
from nmttrain.evaluation.results import ComparisonRow, TuningResult

logger = logging.getLogger(__name__)

type TrainFunction = Callable[..., Mapping[str, Any]]  # `nmttrain.train`, which is in a higher layer.


def train_system(
    system: SystemConfig, shared_overrides: ConfigOverrides, runs_directory: Path, train: TrainFunction
) -> ComparisonRow:
    """Train or resume `system` in a subdirectory of `runs_directory`, and return its table row, without scores.

    The system's own settings take precedence over `shared_overrides`, which include the budget.
    """
    overrides = shared_overrides | flatten_sections(system.settings)
    run_directory = runs_directory / system.slug
    row = ComparisonRow(name=system.name)
    if system.tune:
        row["tuned"] = _tune_setting(system, system.tune, overrides, run_directory / "trials", train)
        overrides[system.tune.setting] = row["tuned"]["value"]
    logger.info(f"\n{system.name}")
    result = train(system.data, out=run_directory, settings=overrides)
    row["run"] = f"{runs_directory.name}/{system.slug}"
    row["target_tokens"] = result["target_tokens"]
    row["seconds"] = result["seconds"]
    row["stopped_early"] = result["stopped_early"]
    return row


def _tune_setting(
    system: SystemConfig, tuning: TuningConfig, overrides: ConfigOverrides, trials_directory: Path, train: TrainFunction
) -> TuningResult:
    """Train a trial of `system` for each of `tuning.values`, and select the one with the best validation BLEU."""
    trial_overrides = _scale_budget(overrides, tuning.share)
    trials = []
    for value in tuning.values:
        logger.info(f"\n{system.name}: a trial of {tuning.setting}={value:g}")
        trial_directory = trials_directory / f"{value:g}"
        result = train(system.data, out=trial_directory, settings=trial_overrides | {tuning.setting: value})
        if not result["best"]:
            raise UserError(f"{system.name} has no validation rows to choose {tuning.setting} by. Align with --valid.")
        trials.append({"value": value, "target_tokens": result["target_tokens"], **result["best"]})
    best_trial = max(trials, key=itemgetter("valid_bleu"))
    return TuningResult(setting=tuning.setting, value=best_trial["value"], trials=trials)


def _scale_budget(overrides: ConfigOverrides, fraction: float) -> ConfigOverrides:
    """Return a copy of `overrides` with `fraction` of its token and time budgets."""
    scaled_overrides = dict(overrides)
    if overrides["train.max_tokens"]:
        scaled_overrides["train.max_tokens"] = math.ceil(overrides["train.max_tokens"] * fraction)
    if overrides["train.max_minutes"]:
        scaled_overrides["train.max_minutes"] = overrides["train.max_minutes"] * fraction
    return scaled_overrides
