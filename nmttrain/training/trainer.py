"""The training loop: step, log, validate, save, stop. `training.builder` assembles its parts."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nmttrain.data.collator import Collator
from nmttrain.data.sampler import TemperatureSampler
from nmttrain.losses.objective import get_loss_denominators
from nmttrain.runtime.device import DeviceContext
from nmttrain.runtime.distributed import DistributedContext
from nmttrain.runtime.signals import TrainingInterrupted
from nmttrain.training import schedules
from nmttrain.training.checkpoint import CheckpointManager
from nmttrain.training.loss_accumulator import LossAccumulator
from nmttrain.training.metrics_logger import MetricsLogger
from nmttrain.training.model_selection import BestModelTracker, EarlyStopping
from nmttrain.training.state import RunSpec, TrainState, ValidationScores
from nmttrain.training.train_step import TrainStep
from nmttrain.training.validation import Validator, format_scores

logger = logging.getLogger(__name__)
_LOG_INTERVAL_SECONDS = 5


@dataclass
class Trainer:
    """Every rank runs the same loop, and takes each decision from the same `state`."""

    spec: RunSpec
    state: TrainState
    sampler: TemperatureSampler
    collator: Collator
    train_step: TrainStep
    losses: LossAccumulator
    has_validation_rows: bool
    get_validator: Callable[[], Validator | None]  # None if all those rows were trained on. The first call may wait.
    early_stopping: EarlyStopping
    best_model: BestModelTracker
    checkpoints: CheckpointManager
    metrics_logger: MetricsLogger | None  # None on all ranks but the main one.
    device_context: DeviceContext
    distributed: DistributedContext
    get_stop_signal: Callable[[], int]

    def train(self) -> None:
        """Train until the budget is used or validation stops improving. On a signal, raise `TrainingInterrupted`."""
        state = self.state
        config = self.spec.config
        clock_origin = time.perf_counter() - state.elapsed_seconds
        next_log_seconds = -math.inf
        next_save_seconds = state.elapsed_seconds + 60 * config.machine.checkpoint_minutes
        while not state.finished:
            step_start = time.perf_counter()
            schedule_values = self._run_step()
            state.elapsed_seconds, stop_signal = self.distributed.synchronize_clock_and_signal(
                time.perf_counter() - clock_origin, self.get_stop_signal()
            )
            budget_fraction = schedules.compute_budget_fraction(config.train, state)
            is_last_step = budget_fraction >= 1
            is_validation_due = is_last_step or schedules.is_validation_due(config.train, state)
            should_validate = is_validation_due and self.has_validation_rows
            should_save = is_last_step or should_validate or stop_signal or state.elapsed_seconds >= next_save_seconds
            should_log = should_save or state.elapsed_seconds >= next_log_seconds
            # This waits for the device, and raises on a non-finite loss before anything is saved.
            mean_losses = self.losses.pop_means(state.step) if should_log else {}
            state.train_seconds += time.perf_counter() - step_start

            scores = self._validate_weights(budget_fraction) if should_validate else None
            state.finished = is_last_step or self.early_stopping.should_stop
            if should_log:
                self._log_metrics({**mean_losses, **(scores or {})}, schedule_values)
                next_log_seconds = state.elapsed_seconds + _LOG_INTERVAL_SECONDS
            if should_save:
                self._save_progress(scores)
                next_save_seconds = state.elapsed_seconds + 60 * config.machine.checkpoint_minutes
            if stop_signal and not state.finished:
                logger.info(f"Stopped and saved at step {state.step:,}. Run the same command to resume.")
                raise TrainingInterrupted(stop_signal)
            if self.metrics_logger:
                self.metrics_logger.update_progress(budget_fraction)

    def _run_step(self) -> dict[str, float]:
        """Sample a batch, update the weights and `state`, and return the schedules' values for the log."""
        state = self.state
        config = self.spec.config
        sampled = self.sampler.sample_batch(config.train.batch_tokens, self.collator.min_groups)
        step_batches = self.collator.collate_step(sampled.examples)
        learning_rate = schedules.compute_learning_rate(config, state)
        dropout = schedules.compute_dropout(config.train, sampled.epochs)
        seed_sequence = np.random.SeedSequence([config.train.seed, state.step, self.distributed.rank])
        self.device_context.seed_rng(int(seed_sequence.generate_state(1)[0]))

        loss_terms = self.train_step.compute_gradients(step_batches, dropout)
        gradient_norm = self.train_step.update_weights(learning_rate)

        self.losses.add_step(loss_terms, get_loss_denominators(step_batches), gradient_norm)
        state.step += 1
        state.stream_positions = sampled.stream_positions
        state.target_tokens += step_batches.target_token_count
        state.rows_too_long += sampled.too_long_row_count
        # On a CPU the check is free, so the error names the exact step. The norm is the same on every rank.
        if not self.device_context.is_gpu and not gradient_norm.isfinite():
            self.losses.pop_means(state.step)
        return {"learning_rate": learning_rate, "dropout": dropout, "passes": sampled.epochs}

    def _log_metrics(self, measurements: dict[str, Any], schedule_values: dict[str, float]) -> None:
        """On the main rank, log the mean losses and any scores (`measurements`), the totals, and `schedule_values`."""
        if self.metrics_logger:
            totals = {
                "target_tokens": self.state.target_tokens,
                "train_seconds": self.state.train_seconds,
                "rows_too_long": self.state.rows_too_long,
            }
            self.metrics_logger.log_metrics(self.state.step, measurements | totals | schedule_values)

    def _validate_weights(self, budget_fraction: float) -> ValidationScores | None:
        """Score the current weights, and record the validation in `state`. Return None if no row is left to score."""
        validator = self.get_validator()
        if validator is None:
            self.has_validation_rows = False
            return None
        state = self.state
        scores = validator.score_model(self.train_step.model)
        logger.info(f"Step {state.step:,}: {format_scores(scores)}")
        self.early_stopping.record_validation(scores)
        state.snapshot_steps = [*state.snapshot_steps, state.step][-self.spec.config.train.average :]
        state.validated_budget_fraction = budget_fraction
        return scores

    def _save_progress(self, scores: ValidationScores | None) -> None:
        """Update the model directory, then the checkpoint, which records that the model was saved."""
        state = self.state
        model = self.train_step.model
        if scores:
            if self.distributed.is_main_process:
                self.checkpoints.save_snapshot(state.step, model.state_dict())
            self.best_model.save_if_best(model, scores, [state.step])
        self.best_model.save_if_never_validated(model)
        if state.finished and len(state.snapshot_steps) > 1:
            self._try_averaged_weights()
        if self.distributed.is_main_process:
            self.checkpoints.save_checkpoint(self.spec, state, self.train_step.state_dict())

    def _try_averaged_weights(self) -> None:
        """Validate the average of the snapshots, save it if it is the best, and restore the trained weights."""
        validator = self.get_validator()
        assert validator
        model = self.train_step.model
        steps = self.state.snapshot_steps
        self.distributed.wait_for_all_ranks()  # Rank 0 has then written the last snapshot.
        trained_weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        model.load_state_dict(self.checkpoints.average_snapshots(steps))
        scores = validator.score_model(model)
        self.best_model.save_if_best(model, scores, steps)
        model.load_state_dict(trained_weights)
