"""Deciding what `train` means for its directory: a new run, a resumed run, or nothing to do."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cswcommon.errors import UserError
from nmttrain.config import BUDGET_SETTINGS, Config, ConfigOverrides, flatten_sections
from nmttrain.data.corpus_statistics import CorpusStatistics
from nmttrain.data.repacking import repack_if_needed
from nmttrain.data.shard_index import (
    Dataset,
    RowLabel,
    Stream,
    collect_labels,
    compute_fingerprint,
    compute_sampling_probabilities,
    index_training_streams,
)
from nmttrain.models.metadata import MODEL_DIRECTORY, ModelMetadata, find_model_directory
from nmttrain.models.training_record import RECORD_FILE
from nmttrain.runtime.device import DeviceContext
from nmttrain.text.language_id import remove_rare_words
from nmttrain.tokenization.bpe import BpeTokenizer
from nmttrain.training.auto_config import AutoConfigurator
from nmttrain.training.checkpoint import CheckpointManager
from nmttrain.training.repair import repair_run
from nmttrain.training.schedules import compute_budget_fraction
from nmttrain.training.state import UNCHECKED_DATA_VERSION, RunSpec, TrainState

logger = logging.getLogger(__name__)
_MAX_STORED_WORDS_PER_LANGUAGE = 20_000


class RunRequest(NamedTuple):
    """What the user asked for."""

    run_directory: Path
    datasets: Sequence[Dataset]
    overrides: ConfigOverrides
    config: Config  # `overrides`, validated, over the static defaults.


class RunPlan(NamedTuple):
    spec: RunSpec
    state: TrainState
    streams: list[Stream]  # Empty if there is nothing left to train.


def plan_run(request: RunRequest, device_context: DeviceContext, world_size: int) -> RunPlan:
    """Resume the run in `request.run_directory`, or plan a new one there. Only rank 0 calls this."""
    checkpoints = CheckpointManager(request.run_directory)
    if checkpoints.last_path.exists():
        saved_spec, state = checkpoints.load_header()
        repair_run(checkpoints, saved_spec, state)
        plan = _plan_resumed_run(request, saved_spec, state)
    else:
        checkpoints.claim_run_directory()
        # An attempt that stopped before its first checkpoint may have recorded other data.
        (request.run_directory / MODEL_DIRECTORY / RECORD_FILE).unlink(missing_ok=True)
        streams = index_run_streams(request)
        plan = RunPlan(_create_run_spec(request, streams, device_context, world_size), TrainState(), streams)
    if plan.streams:
        _log_mixture(plan.streams, plan.spec.config.data.temperature)
    return plan


def index_run_streams(request: RunRequest, saved_spec: RunSpec | None = None) -> list[Stream]:
    """Return the training streams of a new run, or of the resumed run `saved_spec`, repacking shards as needed."""
    data_config = saved_spec.config.data if saved_spec else request.config.data
    if saved_spec and saved_spec.data_version == UNCHECKED_DATA_VERSION:
        return index_training_streams(request.datasets, data_config)
    cache_directory = CheckpointManager(request.run_directory).repacked_directory
    repack = partial(repack_if_needed, cache_directory=cache_directory)
    return index_training_streams(request.datasets, data_config, repack)


def _log_mixture(streams: Sequence[Stream], temperature: float) -> None:
    logger.info("Mixture:")
    for stream, probability in zip(streams, compute_sampling_probabilities(streams, temperature), strict=True):
        kinds = ", ".join(sorted({label.kind for label in stream.row_counts}))
        logger.info(f"  {probability:6.1%}  {stream.name}: {stream.group_count:,} groups ({kinds})")


def _plan_resumed_run(request: RunRequest, saved_spec: RunSpec, state: TrainState) -> RunPlan:
    """Apply the request's budget to a saved run. The plan has no streams if that budget is already used."""
    config = _resolve_resumed_config(request, saved_spec)
    old_fraction = compute_budget_fraction(saved_spec.config.train, state)
    new_fraction = compute_budget_fraction(config.train, state)
    has_same_budget = new_fraction == old_fraction
    progress = f"step {state.step:,}, after {state.elapsed_seconds / 60:.1f} minutes"
    if new_fraction >= 1 or (state.finished and new_fraction >= old_fraction):
        status = "finished" if state.finished and has_same_budget else "already past that budget"
        logger.info(f"{request.run_directory} is {status}, at {progress}. Give a larger budget to continue.")
        return RunPlan(saved_spec, state, [])
    if has_same_budget:
        logger.info(f"Resuming {request.run_directory} from {progress}.")
    else:
        logger.info(f"Resuming {request.run_directory} from {progress}, with the schedule refitted to the new budget.")
        state.validated_budget_fraction = new_fraction
        state.validations_without_improvement = 0
    state.finished = False
    return RunPlan(replace(saved_spec, config=config), state, index_run_streams(request, saved_spec))


def _resolve_resumed_config(request: RunRequest, saved_spec: RunSpec) -> Config:
    """Return the saved config with the request's budget and `machine.*`. Refuse other data or other settings."""
    run_directory = request.run_directory
    hint = f"Use another --out (WORK for make); add --init-from {run_directory} to start from this model."
    if compute_fingerprint(request.datasets) != saved_spec.data_fingerprint:
        raise UserError(f"{run_directory} was trained on other data, or its shards have changed. {hint}")
    saved = {name: value for name, value in saved_spec.config.to_flat_dict().items() if not name.startswith("machine.")}
    if any(name in request.overrides for name in BUDGET_SETTINGS):  # A new limit replaces all the old ones.
        saved |= dict.fromkeys(BUDGET_SETTINGS)
    config = Config.from_overrides(saved | request.overrides)
    for name, value in config.to_flat_dict().items():
        if name in saved and name not in BUDGET_SETTINGS and value != saved[name]:
            raise UserError(
                f"{run_directory} was trained with other settings: {name} was {saved[name]}, and is now {value}. {hint}"
            )
    return config


def _create_run_spec(
    request: RunRequest, streams: Sequence[Stream], device_context: DeviceContext, world_size: int
) -> RunSpec:
    """Choose the automatic settings, and learn the tokenizer, from a sample of `streams`."""
    overrides = request.overrides
    parent = None
    if request.config.train.init_from:
        parent = ModelMetadata.load(find_model_directory(request.config.train.init_from))
        overrides = _inherit_architecture(overrides, parent)
    statistics = CorpusStatistics(streams, request.config.data, request.config.train.seed)
    labels = collect_labels(streams)
    configurator = AutoConfigurator(request.config, overrides, device_context, world_size)
    target_language_count = len({label.target for label in labels})
    automatic = configurator.choose_settings(statistics.target_characters_per_epoch, target_language_count)
    config = Config.from_overrides(automatic | overrides)

    languages = sorted({language for label in labels for language in label.direction})
    tokenizer = parent.tokenizer if parent else BpeTokenizer(tag_scheme=config.model.tags)
    tokenizer = tokenizer.extend_vocabulary(statistics.pretoken_counts, config.subwords.merges, languages)
    lengths = statistics.measure_lengths(tokenizer)
    if not configurator.has_budget:  # The default budget is in epochs, whose size depends on the tokenizer.
        max_steps = configurator.choose_max_steps(lengths.target_tokens_per_epoch, config.train.batch_tokens)
        automatic["train.max_steps"] = max_steps
        config = config.model_copy(update={"train": config.train.model_copy(update={"max_steps": max_steps})})
    assignments = " ".join(f"{name}={value}" for name, value in automatic.items() if name not in overrides)
    if assignments:
        epoch_size = f"{lengths.target_tokens_per_epoch:,.0f} target tokens an epoch"
        logger.info(f"Automatic settings ({epoch_size}): {assignments}")

    metadata = _create_metadata(config, tokenizer, labels, lengths.max_source_length, statistics.word_counts, parent)
    return RunSpec(config, metadata, compute_fingerprint(request.datasets))


def _inherit_architecture(overrides: ConfigOverrides, parent: ModelMetadata) -> ConfigOverrides:
    """Return `overrides` with the parent's `model.*` settings. Refuse an override that differs from one of them."""
    inherited = flatten_sections({"model": parent.model_config.model_dump()})
    for name, value in inherited.items():
        if overrides.get(name, value) != value:
            raise UserError(f"--init-from keeps the model's {name}, {value}, got {overrides[name]}. Omit that setting.")
    return overrides | inherited


def _create_metadata(
    config: Config,
    tokenizer: BpeTokenizer,
    labels: set[RowLabel],
    max_source_length: int,
    word_counts: dict[str, Counter[str]],
    parent: ModelMetadata | None,
) -> ModelMetadata:
    """Describe a model that is trained on rows with `labels`, after whatever its `parent` was trained on."""
    directions = {label.direction for label in labels if label.source != label.target}
    target_languages = {label.target for label in labels}
    if parent:
        directions.update(parent.directions)
        target_languages.update(parent.target_languages)
        max_source_length = max(max_source_length, parent.max_source_length)
        for language, counts in parent.word_counts.items():
            word_counts.setdefault(language, Counter()).update(remove_rare_words(counts))
    return ModelMetadata(
        model_config=config.model,
        tokenizer=tokenizer,
        directions=sorted(directions),
        target_languages=sorted(target_languages),
        max_source_length=max_source_length,
        word_counts={
            language: remove_rare_words(dict(counts.most_common(_MAX_STORED_WORDS_PER_LANGUAGE)))
            for language, counts in sorted(word_counts.items())
        },
        uses_placeholders=config.data.placeholder_share > 0,
    )
