"""`nmttrain train`: from shards to a run directory."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypedDict, cast

import torch

from cswcommon.errors import RunError, UserError
from cswcommon.files import lock_directory
from cswcommon.recipes import read_toml
from nmttrain.config import Config, flatten_sections
from nmttrain.data.shard_index import Dataset
from nmttrain.models.metadata import METADATA_FILE, MODEL_DIRECTORY
from nmttrain.models.training_record import RECORD_FILE
from nmttrain.runtime.device import DeviceContext
from nmttrain.runtime.distributed import get_local_rank, initialize_distributed
from nmttrain.training.builder import open_trainer
from nmttrain.training.data_recording import record_training_data
from nmttrain.training.model_selection import EarlyStopping
from nmttrain.training.planning import RunPlan, RunRequest, index_run_streams, plan_run
from nmttrain.training.state import BestValidation


class TrainResult(TypedDict):
    """The documented keys of `train`'s result, which also holds the rest of the stored `TrainState`."""

    step: int
    target_tokens: int
    rows_too_long: int
    seconds: float
    stopped_early: bool
    best: BestValidation | None


def train(
    data: str | Path | Sequence[str | Path],
    *,
    out: str | Path,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    max_steps: int | None = None,
    max_tokens: int | None = None,
    max_minutes: float | None = None,
    seed: int | None = None,
    optimizer: str | None = None,
    batch_tokens: int | None = None,
    directions: str | Sequence[str] | None = None,
    init_from: str | Path | None = None,
    device: str | None = None,
) -> TrainResult:
    """Train on the shards `data` into the directory `out`, or resume the run there.

    The named arguments override `settings` (by `section.key`), which override the TOML file `config`.
    """
    named_settings = {
        "model.preset": preset,
        "data.directions": directions,
        "optimizer.name": optimizer,
        "train.max_steps": max_steps,
        "train.max_tokens": max_tokens,
        "train.max_minutes": max_minutes,
        "train.seed": seed,
        "train.batch_tokens": batch_tokens,
        "train.init_from": str(Path(init_from)) if init_from else None,
        "machine.device": device,
    }
    overrides = flatten_sections(read_toml(Path(config))) if config else {}
    overrides |= flatten_sections(settings or {})
    overrides |= {name: value for name, value in named_settings.items() if value is not None}
    datasets = list(map(Dataset.parse, [data] if isinstance(data, str | Path) else data))
    request = RunRequest(Path(out), datasets, overrides, Config.from_overrides(overrides))
    device_context = DeviceContext.create(request.config.machine, get_local_rank())

    with initialize_distributed(device_context.device) as distributed, ExitStack() as stack:
        if not distributed.is_main_process:
            logging.getLogger("nmttrain").setLevel(logging.WARNING)
        world_size = distributed.world_size
        plan = distributed.run_on_main_process(lambda: _lock_and_plan_run(request, device_context, world_size, stack))
        wait_for_record = _start_recording(request, plan, stack) if distributed.is_main_process else lambda: None
        try:
            if plan.streams:
                with open_trainer(
                    request.run_directory, plan, datasets, device_context, distributed, wait_for_record
                ) as trainer:
                    trainer.train()
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error):
                raise
            raise RunError(_format_out_of_memory_message(plan.spec.config, device_context, world_size)) from error
        distributed.run_on_main_process(wait_for_record)
    stopped_early = EarlyStopping(plan.spec.config.train.patience, plan.state).should_stop
    return cast(TrainResult, plan.state.to_dict() | {"stopped_early": stopped_early})


def _lock_and_plan_run(
    request: RunRequest, device_context: DeviceContext, world_size: int, locks: ExitStack
) -> RunPlan:
    """Lock the run directory until `locks` exits, and plan the run. A refused request leaves no new directory."""
    run_directory = request.run_directory
    if (run_directory / METADATA_FILE).exists():
        raise UserError(f"{run_directory} is a model directory or an export, not a run. Use another --out.")
    is_new_directory = not run_directory.exists()
    locks.enter_context(lock_directory(run_directory / ".lock", run_directory))
    try:
        return plan_run(request, device_context, world_size)
    except UserError:
        if is_new_directory:
            shutil.rmtree(run_directory)
        raise


def _start_recording(request: RunRequest, plan: RunPlan, stack: ExitStack) -> Callable[[], None]:
    """Build the run's training record, if it has none, until `stack` exits. Return a function that waits for it."""
    if (request.run_directory / MODEL_DIRECTORY / RECORD_FILE).exists():
        return lambda: None
    streams = plan.streams or index_run_streams(request, plan.spec)
    return stack.enter_context(record_training_data(request.run_directory, plan.spec.config, streams))


def _is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` is a failed allocation. torch's CPU allocator raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error)


def _format_out_of_memory_message(config: Config, device_context: DeviceContext, world_size: int) -> str:
    current_tokens = min(
        device_context.get_max_micro_batch_tokens(config.model), config.train.batch_tokens // world_size
    )
    return (
        f"The device ran out of memory. Rerun with --set machine.micro_batch_tokens={max(1, current_tokens // 2)}, or "
        "--set machine.activation_checkpointing=true. Both keep --batch-tokens and the last checkpoint."
    )
