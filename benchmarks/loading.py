"""The speed of nmttrain's loader alone: reading, transforms, tokenization, sampling and collation."""

import itertools
import pickle
import time

from benchmarks.measurement import print_result
from nmttrain.config import Config
from nmttrain.data.collator import Collator
from nmttrain.data.loader import ParallelWindowLoader
from nmttrain.data.sampler import TemperatureSampler
from nmttrain.data.shard_index import Dataset
from nmttrain.data.transforms import create_transforms
from nmttrain.data.windows import WindowBuilder
from nmttrain.runtime.device import DeviceContext
from nmttrain.training.planning import RunRequest, plan_run

_MERGES = 8000
_BATCH_TOKENS = 32_768
_WARMUP_STEPS = 200
_TIMED_STEPS = 1200


def plan_training(shards, run_directory, overrides):
    """Index `shards` and learn their tokenizer, as `nmttrain train` does before its first step."""
    overrides = {"subwords.merges": _MERGES} | overrides
    request = RunRequest(run_directory, [Dataset(shards / "train")], overrides, Config.from_overrides(overrides))
    run_directory.mkdir()
    return plan_run(request, DeviceContext.create(request.config.machine), world_size=1)


def create_window_builder(plan):
    config = plan.spec.config
    tokenizer = plan.spec.metadata.tokenizer
    return WindowBuilder(tokenizer, create_transforms(config.data, tokenizer), config.data, config.train.seed)


def iterate_steps(plan, window_loader, batch_tokens, world_size=1):
    """Yield rank 0's batches for each step, without end."""
    config = plan.spec.config
    sampler = TemperatureSampler(plan.streams, config.data, config.train.seed, window_loader.load_windows)
    collator = Collator(plan.spec.metadata.tokenizer, config.loss, world_size=world_size)
    while True:
        yield collator.collate_step(sampler.sample_batch(batch_tokens, world_size).examples)


class _SimulatedRankLoader:
    """Rank 0's loader. The other ranks' windows are built here too, off the clock, and received through pickle."""

    def __init__(self, builder, world_size):
        self._builder = builder
        self._world_size = world_size
        self._remote_seconds = 0.0

    def get_local_cpu_seconds(self):
        return time.process_time() - self._remote_seconds

    def load_windows(self, specs):
        specs, all_specs = itertools.tee(specs)

        def broadcast(local_window, source_rank):
            spec = next(all_specs)
            if source_rank == 0:
                return pickle.loads(pickle.dumps(local_window)) if self._world_size > 1 else local_window
            start = time.process_time()
            message = pickle.dumps(self._builder.build_window(spec))
            self._remote_seconds += time.process_time() - start
            return pickle.loads(message)

        return ParallelWindowLoader(self._builder, 0, 0, self._world_size, broadcast).load_windows(specs)


def _measure_seconds_per_token(steps, clock):
    for _ in itertools.islice(steps, _WARMUP_STEPS):
        pass
    start = clock()
    token_count = sum(step.target_token_count for step in itertools.islice(steps, _TIMED_STEPS))
    return (clock() - start) / token_count


def measure_loader_throughput(context):
    """Print the rate for each worker count, and one rank's CPU time for each world size."""
    plan = plan_training(context.europarl_shards, context.work / "loader", {"machine.device": "cpu"})
    for worker_count in (0, 1, 2):
        with ParallelWindowLoader(create_window_builder(plan), worker_count) as window_loader:
            seconds = _measure_seconds_per_token(iterate_steps(plan, window_loader, _BATCH_TOKENS), time.perf_counter)
        print_result(f"{worker_count} workers", f"{1 / seconds:12,.0f} tokens/s")
    for world_size in (1, 2, 4, 8):
        window_loader = _SimulatedRankLoader(create_window_builder(plan), world_size)
        steps = iterate_steps(plan, window_loader, _BATCH_TOKENS, world_size)
        seconds = _measure_seconds_per_token(steps, window_loader.get_local_cpu_seconds)
        print_result(f"one of {world_size} ranks", f"{1e6 * seconds:12.2f} CPU seconds for a million tokens of the job")
