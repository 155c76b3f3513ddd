"""Assembling a `Trainer` from a planned run."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pyarrow as pa
import torch

from cswcommon.arithmetic import ceil_divide
from cswcommon.files import write_json
from nmttrain.config import Config
from nmttrain.data.collator import Collator
from nmttrain.data.loader import ParallelWindowLoader
from nmttrain.data.sampler import TemperatureSampler
from nmttrain.data.shard_index import Dataset
from nmttrain.data.transforms import create_transforms
from nmttrain.data.windows import WindowBuilder
from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.metadata import MODEL_DIRECTORY, ModelMetadata, find_model_directory
from nmttrain.models.serialization import load_model
from nmttrain.models.tensor_files import load_tensors
from nmttrain.models.training_record import TrainingRecord
from nmttrain.models.transformer import Transformer
from nmttrain.runtime.device import DeviceContext
from nmttrain.runtime.distributed import DistributedContext
from nmttrain.runtime.signals import defer_stop_signals
from nmttrain.training.checkpoint import CONFIG_FILE, CheckpointManager
from nmttrain.training.cuda_graph_step import CudaGraphTrainStep
from nmttrain.training.loss_accumulator import LossAccumulator
from nmttrain.training.metrics_logger import MetricsLogger
from nmttrain.training.model_selection import BestModelTracker, EarlyStopping
from nmttrain.training.planning import RunPlan
from nmttrain.training.schedules import compute_budget_fraction
from nmttrain.training.state import UNCHECKED_DATA_VERSION
from nmttrain.training.train_step import TrainStep
from nmttrain.training.trainer import Trainer
from nmttrain.training.validation import Validator, remove_trained_rows, sample_validation_rows

logger = logging.getLogger(__name__)


@contextmanager
def open_trainer(
    run_directory: Path,
    plan: RunPlan,
    datasets: Sequence[Dataset],
    device_context: DeviceContext,
    distributed: DistributedContext,
    wait_for_record: Callable[[], None] = lambda: None,
) -> Iterator[Trainer]:
    """Yield a trainer that continues from `plan.state`. Leaving the block stops its workers and closes its logs.

    Before the first validation, rank 0 calls `wait_for_record`, which returns once the training record is written.
    """
    spec, state, streams = plan
    config = spec.config
    tokenizer = spec.metadata.tokenizer
    with ExitStack() as stack:
        # The loader comes first, so that its workers start while the model is built.
        window_builder = WindowBuilder(
            tokenizer, create_transforms(config.data, tokenizer), config.data, config.train.seed
        )
        worker_count = device_context.get_loader_worker_count()
        loader = ParallelWindowLoader(
            window_builder, worker_count, distributed.rank, distributed.world_size, distributed.broadcast
        )
        stack.enter_context(loader)
        sampler = TemperatureSampler(
            streams, config.data, config.train.seed, loader.load_windows, state.stream_positions
        )

        model = _initialize_model(config, spec.metadata, is_new_run=state.step == 0)
        train_step = create_train_step(model, config, device_context, distributed.world_size)
        checkpoints = CheckpointManager(run_directory)
        if state.step:
            train_step.load_state_dict(load_tensors(checkpoints.last_path))
        parameter_count = sum(parameter.numel() for parameter in model.parameters())
        ranks_description = f"{distributed.world_size} ranks of " if distributed.world_size > 1 else ""
        logger.info(f"Training {parameter_count:,} parameters on {ranks_description}{device_context}.")

        micro_batch_tokens = min(distributed.all_gather(device_context.get_max_micro_batch_tokens(config.model)))
        micro_batch_count = ceil_divide(config.train.batch_tokens, distributed.world_size * micro_batch_tokens)
        validation_rows = sample_validation_rows(datasets, streams, config.train.validation_rows)
        model_directory = run_directory / MODEL_DIRECTORY

        def select_validation_rows() -> pa.Table:
            wait_for_record()
            only_warn = spec.data_version == UNCHECKED_DATA_VERSION
            return remove_trained_rows(validation_rows, TrainingRecord(model_directory), only_warn)

        @cache
        def get_validator() -> Validator | None:
            rows = distributed.run_on_main_process(select_validation_rows)
            return Validator(rows, spec.metadata, config, device_context, distributed) if rows else None

        get_stop_signal = stack.enter_context(defer_stop_signals(watch_parent=distributed.world_size > 1))
        metrics_logger = None
        if distributed.is_main_process:
            write_json(run_directory / CONFIG_FILE, config.model_dump(mode="json"))
            budget_fraction = compute_budget_fraction(config.train, state)
            metrics_logger = stack.enter_context(MetricsLogger(run_directory, state.step, budget_fraction))
        yield Trainer(
            spec=spec,
            state=state,
            sampler=sampler,
            collator=Collator(tokenizer, config.loss, micro_batch_count, distributed.rank, distributed.world_size),
            train_step=train_step,
            losses=LossAccumulator(device_context.device, distributed),
            has_validation_rows=bool(validation_rows),
            get_validator=get_validator,
            early_stopping=EarlyStopping(config.train.patience, state),
            best_model=BestModelTracker(model_directory, spec.metadata, state, distributed.is_main_process),
            checkpoints=checkpoints,
            metrics_logger=metrics_logger,
            device_context=device_context,
            distributed=distributed,
            get_stop_signal=get_stop_signal,
        )


def create_train_step(model: Seq2SeqModel, config: Config, device_context: DeviceContext, world_size: int) -> TrainStep:
    """Move `model` to the device, and return the fastest step that supports it."""
    device_context.prepare_model(model, config.model)
    machine = device_context.config
    # A graph holds neither the collectives of several ranks, nor the random state that recomputation restores.
    can_capture = model.ops.supports_cuda_graphs and world_size == 1 and not machine.activation_checkpointing
    if machine.cuda_graphs and can_capture:
        return CudaGraphTrainStep(model, config, device_context)
    return TrainStep(model, config, device_context, world_size)


def _initialize_model(config: Config, metadata: ModelMetadata, is_new_run: bool) -> Transformer:
    """Return a model with seeded random weights or, when fine-tuning starts, with those of `train.init_from`."""
    torch.manual_seed(config.train.seed)
    model = Transformer(metadata.model_config, metadata.tokenizer.vocabulary_size)
    if not (config.train.init_from and is_new_run):
        return model
    parent_directory = find_model_directory(config.train.init_from)
    parent_metadata = ModelMetadata.load(parent_directory)
    parent_weights = load_model(parent_directory, parent_metadata).state_dict()
    # New tokens start at the parent's mean embedding, plus their random initialization.
    embedding = model.embedding.detach() + parent_weights["embedding"].mean(0)
    inherited_ids = parent_metadata.tokenizer.map_ids_to(metadata.tokenizer)
    embedding[inherited_ids] = parent_weights["embedding"][: len(inherited_ids)]
    model.load_state_dict(parent_weights | {"embedding": embedding})
    return model
