"""Repairing what a run can recompute from its last checkpoint: the list of snapshots, and the model directory."""

import logging
from pathlib import Path

from cswcommon.errors import UserError
from nmttrain.models.metadata import MODEL_DIRECTORY, WEIGHTS_FILE, ModelMetadata
from nmttrain.models.tensor_files import is_readable, load_tensors, save_tensors
from nmttrain.models.training_record import TrainingRecord
from nmttrain.training.checkpoint import CheckpointManager
from nmttrain.training.optimizers import select_by_prefix
from nmttrain.training.state import RunSpec, TrainState

logger = logging.getLogger(__name__)
_WEIGHTS_PREFIX = "model/"  # In a checkpoint.


def repair_run(checkpoints: CheckpointManager, spec: RunSpec, state: TrainState) -> None:
    """Remove unreadable snapshots from `state`, and rewrite a missing or damaged model directory."""
    for step in list(state.snapshot_steps):
        path = checkpoints.get_snapshot_path(step)
        if not is_readable(path):
            state.snapshot_steps.remove(step)
            if path.exists():
                logger.warning(f"{path} is damaged, so it is left out of the averaged weights.")
    model_directory = checkpoints.run_directory / MODEL_DIRECTORY
    if not is_readable(model_directory / WEIGHTS_FILE):
        _restore_weights(checkpoints, spec, state, model_directory / WEIGHTS_FILE)
    if not _has_readable_metadata(model_directory):
        spec.metadata.save(model_directory)
    record = TrainingRecord(model_directory)
    try:
        record.is_complete()
    except UserError:
        record.path.unlink()  # `train` rebuilds an absent record.


def _has_readable_metadata(model_directory: Path) -> bool:
    try:
        ModelMetadata.load(model_directory)
    except (UserError, FileNotFoundError):
        return False
    return True


def _restore_weights(checkpoints: CheckpointManager, spec: RunSpec, state: TrainState, weights_path: Path) -> None:
    """Write the best validated weights to `weights_path` if their snapshots remain, and otherwise the last ones."""
    best = state.best_validation
    steps = best.get("steps", []) if best else []
    if best and steps and set(steps) <= set(state.snapshot_steps):
        save_tensors(checkpoints.average_snapshots(steps), weights_path)
        description = best["weights"]
    else:
        tensors = load_tensors(checkpoints.last_path)
        state.best_validation = None  # Its scores are those of the lost weights.
        checkpoints.save_checkpoint(spec, state, tensors)
        save_tensors(select_by_prefix(tensors, _WEIGHTS_PREFIX), weights_path)
        description = "the last checkpoint"
    logger.warning(f"{weights_path} was missing or damaged. It now holds the weights of {description}.")
