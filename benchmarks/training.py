"""nmttrain's training on the CPU: throughput, peak memory, and BLEU for a given training time."""

import json
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

import nmttrain
from benchmarks.context import BenchmarkContext
from benchmarks.eole_peer import BFLOAT16_PRECISIONS, FLOAT32_PRECISIONS, EolePeer
from benchmarks.measurement import build_module_command, print_result, run_commands
from benchmarks.stock_loop import StockTransformer, Workload, measure_tokens_per_second
from nmttrain.runtime.device import select_dtype
from nmttrain.training.metrics_logger import METRICS_FILE


class _StepCounts(NamedTuple):
    """The steps of each system's timed run. A slower system gets fewer."""

    nmttrain: int
    eole: int
    stock_loop: int


_STEP_COUNTS = {"tiny": _StepCounts(90, 30, 6), "base": _StepCounts(18, 6, 1)}
_THROUGHPUT_MERGES = 8000
_THROUGHPUT_BATCH_TOKENS = 4096
_MULTI30K_SENTENCE_TOKENS = 16
_EOLE_LOG_INTERVAL_COUNT = 3

_TINY_MERGES = 4000
_SHARD_COPY_COUNTS = (1, 10)
_MEMORY_STEPS = 20

_NMTTRAIN_MINUTES = 10
_EOLE_MINUTES = 20
_EOLE_BATCH_TOKENS = 2048
_EOLE_SHORT_TRIAL_STEPS = 10
_EOLE_LONG_TRIAL_STEPS = 110
_EOLE_LOG_INTERVAL_STEPS = 100


class _TrainingRun(NamedTuple):
    directory: Path
    peak_memory_gib: float


def measure_cpu_throughput(context: BenchmarkContext) -> None:
    """Print the target tokens a second of nmttrain, a stock `nn.Transformer` loop and, if it is installed, eole."""
    eole = None
    if context.eole_environment is not None:
        eole = _create_eole_peer(context, _THROUGHPUT_MERGES)
    for preset, step_counts in _STEP_COUNTS.items():
        speed = _measure_nmttrain_speed(context, preset, step_counts.nmttrain)
        print_result(f"{preset}: nmttrain, with the alignment loss", f"{speed:8,.0f} tokens/s")
        peer_speeds = {"nn.Transformer, float32": _measure_stock_loop_speed(preset, step_counts.stock_loop)}
        if eole is not None:
            peer_speeds |= _measure_eole_speeds(eole, preset, step_counts.eole)
        for name, peer_speed in peer_speeds.items():
            ratio = speed / peer_speed
            print_result(f"{preset}: {name}", f"{peer_speed:8,.0f} tokens/s", f"ours is {ratio:.1f} times it")


def measure_peak_memory(context: BenchmarkContext) -> None:
    """Print the peak memory of a short run on each number of copies of Multi30k's training shards."""
    options = ["--preset=tiny", f"--max-steps={_MEMORY_STEPS}", f"--set=subwords.merges={_TINY_MERGES}"]
    for copy_count in _SHARD_COPY_COUNTS:
        shard_directory = context.work / f"copies-{copy_count}"
        shard_directory.mkdir()
        for copy_index in range(copy_count):
            for path in (context.multi30k_shards / "train").iterdir():
                shutil.copy(path, shard_directory / f"{copy_index}-{path.name}")
        run = _run_training(context, shard_directory, options)
        print_result(f"peak memory, {copy_count} times the shards", f"{run.peak_memory_gib:.2f} GB")


def measure_time_to_quality(context: BenchmarkContext) -> None:
    """Print greedy validation BLEU after `_EOLE_MINUTES` of eole and after `_NMTTRAIN_MINUTES` of nmttrain."""
    if context.eole_environment is None:
        print_result("skipped, as it needs --eole")
        return
    eole = _create_eole_peer(context, _TINY_MERGES)
    eole_seconds = _train_eole_for_time_budget(eole)
    eole_bleu = eole.compute_validation_bleu(eole.translate_validation_rows())
    print_result(f"eole, {eole_seconds / 60:.1f} minutes", f"BLEU {eole_bleu:.1f}")

    options = ["--preset=tiny", f"--max-minutes={_NMTTRAIN_MINUTES}", "--device=cpu"]
    translator = nmttrain.Translator.load(_run_training(context, context.multi30k_shards, options).directory)
    rows = eole.validation_rows
    hypotheses = translator.translate(list(rows.source), list(rows.target_lang), beam=1)
    print_result(f"nmttrain, {_NMTTRAIN_MINUTES} minutes", f"BLEU {eole.compute_validation_bleu(hypotheses):.1f}")


def _run_training(context: BenchmarkContext, shard_directory: Path, options: list[str]) -> _TrainingRun:
    """Run `nmttrain train` on `shard_directory` with the command-line `options`, in a new run directory."""
    run_directory = Path(tempfile.mkdtemp(dir=context.work))
    command = build_module_command("nmttrain", "train", "--data", shard_directory, "--out", run_directory, *options)
    return _TrainingRun(run_directory, run_commands(command).peak_memory_gib)


def _measure_nmttrain_speed(context: BenchmarkContext, preset: str, step_count: int) -> float:
    """Return target tokens a second, including loading, dropout and the alignment loss, but not compilation."""
    options = [
        f"--preset={preset}",
        f"--max-steps={step_count}",
        f"--batch-tokens={_THROUGHPUT_BATCH_TOKENS}",
        "--optimizer=adam",
        f"--set=subwords.merges={_THROUGHPUT_MERGES}",
        "--set=train.dropout=0.1",
        "--set=machine.device=cpu",
    ]
    run = _run_training(context, context.multi30k_shards / "train", options)
    records = [json.loads(line) for line in (run.directory / METRICS_FILE).read_text().splitlines()]
    # The first record is step 1, which compiles the kernels. Start from the second, unless it is also the last.
    first = records[1] if len(records) > 2 else records[0]
    last = records[-1]
    return (last["target_tokens"] - first["target_tokens"]) / (last["train_seconds"] - first["train_seconds"])


def _measure_stock_loop_speed(preset: str, step_count: int) -> float:
    """Return the target tokens a second of `nn.Transformer` in float32."""
    workload = Workload(
        preset, _THROUGHPUT_MERGES, _THROUGHPUT_BATCH_TOKENS, _MULTI30K_SENTENCE_TOKENS, "cpu", torch.float32
    )
    return measure_tokens_per_second(StockTransformer, workload, step_count)


def _measure_eole_speeds(eole: EolePeer, preset: str, step_count: int) -> dict[str, float]:
    """Return eole's target tokens a second in each precision that suits the CPU, after the first logging interval."""
    precisions = BFLOAT16_PRECISIONS if _has_native_bfloat16() else FLOAT32_PRECISIONS
    speeds = {}
    for name, options in precisions.items():
        result = eole.train_model(preset, step_count, step_count // _EOLE_LOG_INTERVAL_COUNT, **options)
        speeds[f"eole, {name}"] = statistics.mean(result.token_rates[1:])
    return speeds


def _train_eole_for_time_budget(eole: EolePeer) -> float:
    """Train for about `_EOLE_MINUTES` and return the actual seconds.

    eole's schedule needs a step count, so two trial runs first measure the time of a step without start-up.
    """
    precision = BFLOAT16_PRECISIONS["bf16 weights"] if _has_native_bfloat16() else FLOAT32_PRECISIONS["float32"]
    options = {"batch_size": _EOLE_BATCH_TOKENS, **precision}
    short_trial = eole.train_model("tiny", _EOLE_SHORT_TRIAL_STEPS, _EOLE_SHORT_TRIAL_STEPS, **options)
    long_trial = eole.train_model("tiny", _EOLE_LONG_TRIAL_STEPS, _EOLE_SHORT_TRIAL_STEPS, **options)
    seconds_per_step = (long_trial.seconds - short_trial.seconds) / (_EOLE_LONG_TRIAL_STEPS - _EOLE_SHORT_TRIAL_STEPS)
    step_count = int(60 * _EOLE_MINUTES / seconds_per_step)
    return eole.train_model("tiny", step_count, _EOLE_LOG_INTERVAL_STEPS, **options).seconds


def _create_eole_peer(context: BenchmarkContext, merge_count: int) -> EolePeer:
    return EolePeer(context.eole_environment, context.multi30k_shards, context.work / "eole", merge_count)


def _has_native_bfloat16() -> bool:
    return select_dtype(torch.device("cpu")) == torch.bfloat16
