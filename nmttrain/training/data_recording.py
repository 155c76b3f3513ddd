"""Building a run's training record while it trains, in memory that does not grow with the corpus.

Each batch of row groups is hashed into a sorted file. Those are merged, for one range of hash values at a time.
"""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from cswcommon.arithmetic import ceil_divide
from cswcommon.errors import RunError, UserError
from cswcommon.files import PARTIAL_SUFFIX
from cswcommon.process_pool import create_process_pool
from cswcommon.shards import RowKind
from nmttrain.config import Config, DataConfig
from nmttrain.data.shard_index import RowGroup, Stream, count_groups, read_row_group
from nmttrain.models.metadata import MODEL_DIRECTORY, find_model_directory
from nmttrain.models.training_record import HASH_BITS, RECORD_FILE, TrainingRecord, hash_sentences, write_record

logger = logging.getLogger(__name__)

_TEMPORARY_DIRECTORY = ".nmttrain-hashes"  # Inside the run directory.
_MAX_FOREGROUND_GROUPS = 50_000  # Hashing these takes less time than starting a worker.
_GROUPS_PER_TASK = 250_000
_MERGE_BATCH_SIZE = 1_000_000  # Hashes.
_MAX_WORKERS = 4
_CPUS_PER_WORKER = 4
# The sources of these kinds are made from their group's targets, so recording the targets is enough.
_SYNTHETIC_KINDS = frozenset(RowKind) - {RowKind.PARALLEL, RowKind.HUMAN}


@contextmanager
def record_training_data(
    run_directory: Path, config: Config, streams: Sequence[Stream]
) -> Iterator[Callable[[], None]]:
    """Start writing the run's record of `streams` and of `train.init_from`. Yield a function that waits for it.

    A large corpus is hashed by worker processes. Leaving the block stops them, and a rerun then starts again.
    """
    row_groups = [row_group for stream in streams for row_group in stream.row_groups]
    hash_task = partial(_hash_row_groups, config.data)
    parent_record = _find_parent_record(config.train.init_from)
    if count_groups(row_groups) <= _MAX_FOREGROUND_GROUPS:
        _write_run_record(run_directory, [hash_task(row_groups)], parent_record)
        yield lambda: None
        return
    with ExitStack() as stack:
        merging_thread = stack.enter_context(ThreadPoolExecutor(1))
        worker_count = min(_MAX_WORKERS, ceil_divide(os.cpu_count() or 1, _CPUS_PER_WORKER))
        pool = create_process_pool(worker_count, ignore_signals=True)
        stack.callback(pool.shutdown, kill_workers=True)
        hash_batches = pool.map(hash_task, _split_into_tasks(row_groups))
        future = merging_thread.submit(_write_run_record, run_directory, hash_batches, parent_record)
        future.add_done_callback(lambda _: pool.shutdown(wait=False))

        def wait_for_record() -> None:
            if not future.done():
                logger.info("Waiting for the record of the training data.")
            try:
                future.result()
            except BrokenProcessPool as error:
                raise RunError("A worker that hashes the training data was killed. Rerun to resume.") from error

        yield wait_for_record


def _find_parent_record(init_from: str | None) -> TrainingRecord | None:
    """Return the record of the model `init_from`, or None without one. That of a deleted model is empty."""
    if not init_from:
        return None
    try:
        record = TrainingRecord(find_model_directory(init_from))
    except UserError:
        record = TrainingRecord(Path(init_from))
    if not record.is_complete():
        logger.warning(
            f"{init_from} has no complete record of its training data, so validation and `eval` cannot leave all of "
            "that out. Rerunning the `nmttrain train` command of a run adds its record."
        )
    return record


def _split_into_tasks(row_groups: Iterable[RowGroup]) -> list[list[RowGroup]]:
    """Return consecutive `row_groups` in batches of about `_GROUPS_PER_TASK` groups."""
    tasks: dict[int, list[RowGroup]] = {}
    group_count = 0
    for row_group in row_groups:
        tasks.setdefault(group_count // _GROUPS_PER_TASK, []).append(row_group)
        group_count += row_group.group_count
    return list(tasks.values())


def _hash_row_groups(config: DataConfig, row_groups: Sequence[RowGroup]) -> np.ndarray:
    """Return the sorted, distinct hashes of the sentences that `row_groups` have in the directions of `config`."""
    hashes = []
    for row_group in row_groups:
        data = read_row_group(row_group.path, row_group.row_group_index)
        is_trained = np.array([config.includes_direction(label.direction) for label in data.labels])
        has_original_source = np.array([label.kind not in _SYNTHETIC_KINDS for label in data.labels])
        texts: set[str] = set()
        for name, label_mask in (("source", is_trained & has_original_source), ("target", is_trained)):
            column = data.table[name].chunk(0)
            text_indices = column.indices.filter(label_mask[data.label_indices]).unique()
            texts.update(column.dictionary.take(text_indices).cast("string").to_pylist())
        hashes.append(hash_sentences(texts))
    return _merge_hashes(hashes)


def _write_run_record(
    run_directory: Path, hash_batches: Iterable[np.ndarray], parent_record: TrainingRecord | None
) -> None:
    """Write the union of `hash_batches`, each of which is sorted, and `parent_record` as the run's record."""
    model_directory = run_directory / MODEL_DIRECTORY
    for partial_path in model_directory.glob(f".{RECORD_FILE}.*{PARTIAL_SUFFIX}"):
        partial_path.unlink()
    temporary_directory = run_directory / _TEMPORARY_DIRECTORY
    temporary_directory.mkdir(exist_ok=True)
    try:
        paths: list[Path] = []
        hash_count = 0
        for hashes in chain(parent_record.read_hash_batches() if parent_record else (), hash_batches):
            paths.append(temporary_directory / f"{len(paths)}.npy")
            np.save(paths[-1], hashes)
            hash_count += len(hashes)
        range_count = ceil_divide(hash_count, _MERGE_BATCH_SIZE)
        merged_batches = (_merge_hash_range(paths, index, range_count) for index in range(range_count))
        write_record(model_directory, merged_batches, parent_record is None or parent_record.is_complete())
    finally:
        shutil.rmtree(temporary_directory)


def _merge_hash_range(paths: Sequence[Path], range_index: int, range_count: int) -> np.ndarray:
    """Return the distinct hashes of the sorted files `paths` in one of `range_count` equal ranges of values."""
    bounds = [(index << HASH_BITS) // range_count for index in (range_index, range_index + 1)]
    parts = []
    for path in paths:
        hashes = np.load(path, mmap_mode="r")
        start, stop = hashes.searchsorted(bounds)
        parts.append(np.array(hashes[start:stop]))
    return _merge_hashes(parts)


def _merge_hashes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return the sorted, distinct values of `parts`. Sorting releases the GIL, and is faster here than `np.unique`."""
    hashes = np.sort(np.concatenate(parts))
    return hashes[np.diff(hashes, prepend=-1) != 0]
