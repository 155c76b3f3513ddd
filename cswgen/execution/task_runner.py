"""Running shard tasks in this process, on a process pool, or on a Dask cluster. Finished tasks are skipped."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import loky

from cswcommon.errors import RunError, UserError
from cswcommon.files import hash_file, read_json, write_json
from cswcommon.process_pool import create_process_pool
from cswcommon.progress import create_progress_bar
from cswgen.execution.integrity import is_intact

_MAX_PENDING_CLUSTER_TASKS = 2000
_CLUSTER_CONNECT_TIMEOUT_SECONDS = 10
_MIN_RECORDS_FOR_POOL = 35_000  # One process finishes a smaller job before a pool has started.


class Task(NamedTuple):
    """A picklable unit of work. `function` may write any of `output_paths`, and returns named counts.

    `name` identifies the task in error messages and names its completion marker.
    """

    name: str
    function: Callable[[], Mapping[str, int]]
    output_paths: Sequence[Path]


class TaskRunner(ExitStack):
    """Runs tasks, and writes a completion marker for each into `marker_directory`. Exiting it stops the workers.

    `workers` is the number of processes, by default one for each core. `scheduler` is the address of a Dask scheduler.
    """

    def __init__(self, marker_directory: Path, workers: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        if workers is not None and workers < 1:
            raise UserError(f"--workers must be at least 1, got {workers}.")
        self.worker_count = workers or loky.cpu_count()
        self._use_pool = self.worker_count > 1
        self._is_worker_count_automatic = workers is None
        self._marker_directory = marker_directory
        self._scheduler = scheduler

    def run_tasks(self, title: str, tasks: Sequence[Task]) -> Counter[str]:
        """Run the unfinished `tasks` under a progress bar named `title`. Return the summed counts of all `tasks`."""
        pending = [task for task in tasks if not self._is_finished(task)]
        use_executor = self._scheduler or (self._use_pool and len(pending) > 1)
        completed_tasks = self._run_on_executor(pending) if use_executor else self._run_in_process(pending)
        with create_progress_bar(title, total=len(tasks), initial=len(tasks) - len(pending), unit="shard") as bar:
            for _ in completed_tasks:
                bar.update()
        total_counts: Counter[str] = Counter()
        for task in tasks:
            total_counts.update(read_json(self._get_marker_path(task))["counts"])
        return total_counts

    def set_job_size(self, record_count: int) -> None:
        """Disable the process pool if `record_count` is too small to benefit and `workers` was not given."""
        if self._is_worker_count_automatic and record_count < _MIN_RECORDS_FOR_POOL:
            self._use_pool = False

    def warm_up_workers(self, function: Callable[[], None]) -> None:
        """Submit `function` once for each pool worker without waiting, so that its imports overlap with serial work."""
        if self._use_pool and not self._scheduler:
            for _ in range(self.worker_count):
                self._executor.submit(function)

    def _get_marker_path(self, task: Task) -> Path:
        return self._marker_directory / f"{task.name.replace('/', '.')}.json"

    def _is_finished(self, task: Task) -> bool:
        """Return whether `task` has a completion marker, and its outputs match the sizes and checksums in it."""
        marker_path = self._get_marker_path(task)
        if not marker_path.exists():
            return False
        marker = read_json(marker_path)
        if marker["sizes"] != _get_output_sizes(task):
            return False
        checksums = marker.get("checksums", [None] * len(task.output_paths))  # Up to 0.2.0, markers had none.
        outputs = zip(task.output_paths, checksums, strict=True)
        return all(is_intact(path, checksum) for path, checksum in outputs if path.exists())

    def _run_in_process(self, tasks: Sequence[Task]) -> Iterator[Task]:
        """Run `tasks` in order, and yield each when it has finished."""
        for task in tasks:
            try:
                _execute_task(task, self._get_marker_path(task))
            except (OSError, MemoryError) as error:
                raise _build_task_error([task], error) from error
            yield task

    def _run_on_executor(self, tasks: Sequence[Task]) -> Iterator[Task]:
        """Run `tasks` concurrently, and yield each when it has finished."""
        unsubmitted = iter(tasks)
        running: dict[Future, Task] = {}
        # With one task for each pool worker, a worker's death can be attributed to a few tasks.
        max_running = _MAX_PENDING_CLUSTER_TASKS if self._scheduler else self.worker_count
        while True:
            for task in islice(unsubmitted, max_running - len(running)):
                running[self._executor.submit(_execute_task, task, self._get_marker_path(task))] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                try:
                    future.result()
                except UserError:
                    raise
                except loky.BrokenProcessPool as error:
                    raise _build_task_error(list(running.values()), "a worker was killed (out of memory?)") from error
                except Exception as error:
                    raise _build_task_error([running[future]], error) from error
                yield running.pop(future)

    @cached_property
    def _executor(self) -> Executor:
        """Where shared tasks run. First access starts the process pool, or connects to the cluster."""
        return self._start_pool() if self._scheduler is None else self._connect_to_cluster()

    def _start_pool(self) -> Executor:
        pool = create_process_pool(self.worker_count)
        self.push(lambda error_type, *_: pool.shutdown(kill_workers=error_type is not None))
        return pool

    def _connect_to_cluster(self) -> Executor:
        try:
            from distributed import Client  # An optional dependency.

            client = self.enter_context(Client(self._scheduler, timeout=_CLUSTER_CONNECT_TIMEOUT_SECONDS))
            return client.get_executor(pure=False)
        except ImportError as error:
            raise RunError('--scheduler needs Dask. In the checkout, run: pip install ".[dask]"') from error
        except (OSError, ValueError) as error:
            raise RunError(f"No Dask scheduler answers at {self._scheduler}: {error}") from error


def load_cached[T](load: Callable[[Path], T], path: Path) -> T:
    """Return `load(path)`, cached in this process until the modification time of `path` changes."""
    return _load_version(load, path, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _load_version(load: Callable[[Path], Any], path: Path, modification_time: int) -> Any:
    """Return `load(path)`. `modification_time` is only part of the cache key."""
    return load(path)


def _get_output_sizes(task: Task) -> list[int | None]:
    """Return the size in bytes of each output of `task`, or None where the file does not exist."""
    return [path.stat().st_size if path.exists() else None for path in task.output_paths]


def _execute_task(task: Task, marker_path: Path) -> None:
    """Run `task`, then write its counts and its outputs' sizes and checksums to the completion marker `marker_path`."""
    counts = {name: int(count) for name, count in task.function().items()}
    checksums = [hash_file(path) if path.exists() else None for path in task.output_paths]
    write_json(marker_path, {"counts": counts, "sizes": _get_output_sizes(task), "checksums": checksums})


def _build_task_error(tasks: Sequence[Task], cause: object) -> RunError:
    """Return the error for a failure of one of `tasks`."""
    names = " or ".join(task.name for task in tasks)
    return RunError(f"Shard {names} failed: {str(cause) or repr(cause)}. Rerun the command to do what is missing.")
