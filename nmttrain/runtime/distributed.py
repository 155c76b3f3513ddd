"""Communication among the ranks that torchrun starts. With one rank, no method communicates."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from cswcommon.errors import UserError

# The other ranks wait while rank 0 indexes and hashes the shards, which can exceed gloo's default of 30 minutes.
_CONTROL_TIMEOUT = timedelta(hours=6)


def get_local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    world_size: int = 1
    control_group: Any = None  # A gloo process group, so that control messages never wait for a GPU.

    @property
    def is_main_process(self) -> bool:
        return self.rank == 0

    def all_gather[T](self, item: T) -> list[T]:
        """Return every rank's picklable `item`, in rank order."""
        items = [item] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(items, item, self.control_group)
        return items

    def broadcast[T](self, item: T, source_rank: int = 0) -> T:
        """Return the picklable `item` of `source_rank`."""
        items = [item]
        if self.world_size > 1:
            dist.broadcast_object_list(items, source_rank, self.control_group, torch.device("cpu"))
        return items[0]

    def wait_for_all_ranks(self) -> None:
        if self.world_size > 1:
            dist.barrier(self.control_group)

    def run_on_main_process[T](self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0 and broadcast its result. A `UserError` is re-raised on every rank."""
        outcome: Any = None
        if self.is_main_process:
            try:
                outcome = function()
            except UserError as error:
                outcome = error
        outcome = self.broadcast(outcome)
        if isinstance(outcome, UserError):
            raise outcome
        return outcome

    def synchronize_clock_and_signal(self, elapsed_seconds: float, signal_number: int) -> tuple[float, int]:
        """Return rank 0's `elapsed_seconds` and any rank's nonzero `signal_number`, so that all ranks decide alike."""
        if self.world_size == 1:
            return elapsed_seconds, signal_number
        values = torch.tensor([elapsed_seconds if self.is_main_process else 0, signal_number], dtype=torch.float64)
        dist.all_reduce(values, dist.ReduceOp.MAX, self.control_group)
        return float(values[0]), int(values[1])


@contextmanager
def initialize_distributed(device: torch.device) -> Iterator[DistributedContext]:
    """Join the process group that torchrun's environment variables describe, if there is one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext()
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    control_group = dist.new_group(backend="gloo", timeout=_CONTROL_TIMEOUT)
    yield DistributedContext(dist.get_rank(), dist.get_world_size(), control_group)
    # These are skipped after an exception, because they would wait for ranks that have already exited.
    dist.barrier()
    dist.destroy_process_group()
