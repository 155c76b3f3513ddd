"""Building shuffle windows ahead of the sampler, divided among the ranks and their worker processes."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import islice

from loky import BrokenProcessPool

from cswcommon.errors import RunError
from cswcommon.process_pool import create_process_pool
from nmttrain.data.windows import Window, WindowBuilder, WindowSpec

# Takes this rank's window and a source rank, and returns the source rank's window.
type Broadcast = Callable[[Window, int], Window]


class ParallelWindowLoader(ExitStack):
    """Builds every `world_size`-th window on this rank, and receives the others. Exiting it stops the workers.

    With `worker_count` 0, windows are built in this process when they are needed.
    """

    def __init__(
        self,
        builder: WindowBuilder,
        worker_count: int = 0,
        rank: int = 0,
        world_size: int = 1,
        broadcast: Broadcast = lambda window, _: window,
    ) -> None:
        super().__init__()
        self._builder = builder
        self._worker_count = worker_count
        self._rank = rank
        self._world_size = world_size
        self._broadcast = broadcast

    def load_windows(self, specs: Iterator[WindowSpec]) -> Iterator[Window]:
        """Start the workers, and return the window of each of the endless `specs`. All ranks must read them in step."""
        local_specs = islice(specs, self._rank, None, self._world_size)
        if self._worker_count:
            local_windows = self._start_workers(local_specs)
        else:
            local_windows = map(self._builder.build_window, local_specs)
        source_ranks = range(self._world_size)
        return (self._broadcast(window, source_rank) for window in local_windows for source_rank in source_ranks)

    def _start_workers(self, specs: Iterator[WindowSpec]) -> Iterator[Window]:
        """Return the windows of `specs` in order, while each worker builds a later one."""
        pool = create_process_pool(self._worker_count, ignore_signals=True)
        self.callback(pool.shutdown, kill_workers=True)
        submit_spec = partial(pool.submit, _build_in_worker, pickle.dumps(self._builder))
        futures = deque(map(submit_spec, islice(specs, self._worker_count)))

        def exchange_spec_for_window(next_spec: WindowSpec) -> Window:
            try:
                futures.append(submit_spec(next_spec))
                return futures.popleft().result()
            except BrokenProcessPool as error:
                raise RunError(
                    "A loader worker was killed, perhaps for lack of memory. Rerun to resume, with "
                    f"machine.loader_workers below {self._worker_count}."
                ) from error

        return map(exchange_spec_for_window, specs)


def _build_in_worker(pickled_builder: bytes, spec: WindowSpec) -> Window:
    return _unpickle_builder(pickled_builder).build_window(spec)


@lru_cache(maxsize=1)
def _unpickle_builder(pickled_builder: bytes) -> WindowBuilder:
    """Return one builder for all of a worker's tasks, so that its tokenizer's cache stays warm."""
    return pickle.loads(pickled_builder)
