"""`--overwrite-unused WORK`: update outdated output, but keep hand edits and the data of training runs under WORK."""

import filecmp
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from cswcommon.errors import UserError
from cswcommon.files import hash_file, write_lines
from cswcommon.shards import open_shard
from cswgen.execution.job_directory import JobDirectory

log = logging.getLogger(__name__)

_RUN_MARKER_FILES = ("checkpoints/last.safetensors", "model/model.safetensors")  # Relative to a run directory.
_MAX_RUN_DEPTH = 5  # The deepest runs are those of `nmttrain compare`: WORK/table/BUDGET/SYSTEM/trials/VALUE.
_TRAINING_FILE_PREFIXES = ("train/", "valid/")  # A run resumes only if these files are identical byte for byte.


def find_training_run(work_directory: Path) -> Path | None:
    """Return a directory under `work_directory` that holds an nmttrain checkpoint or model, or None."""
    for depth in range(_MAX_RUN_DEPTH + 1):
        for marker_file in _RUN_MARKER_FILES:
            paths = sorted(work_directory.glob("*/" * depth + marker_file))
            if paths:
                return paths[0].parent.parent
    return None


def preserve_training_files(existing: JobDirectory, staged: JobDirectory, run: Path, changes: Sequence[str]) -> None:
    """Ensure that installing `staged` leaves the train and valid files of `existing` identical, or raise `UserError`.

    The bytes of a Parquet file depend on the version of pyarrow, so a staged shard with unchanged rows is replaced by a
    copy of the existing one. `run` and `changes`, the differences between the two jobs, are for the error message.
    A missing or damaged file cannot be compared, and is replaced.
    """
    error = _build_in_use_error(existing.path, run, changes)
    names = _select_training_files(existing.read_manifest()["files"])
    if names != _select_training_files(staged.list_owned_files()):
        raise error
    damaged_names = existing.list_damaged_files()
    for name in names.difference(damaged_names):
        existing_path = existing.path / name
        staged_path = staged.path / name
        if not existing_path.exists() or filecmp.cmp(existing_path, staged_path, shallow=False):
            continue
        if existing_path.suffix != ".parquet" or not _have_same_rows(existing_path, staged_path):
            raise error
        shutil.copyfile(existing_path, staged_path)


def update_file(path: Path, write: Callable[[Path], None], work_directory: Path, *, keep_untracked: bool) -> bool:
    """Update `path` with the content that `write` puts in the path passed to it. Return False if it is kept instead.

    A hidden file beside `path` tracks the hash of what was last written, and a file that was edited since is kept.
    `keep_untracked` says whether a file without such a hash is kept too. Any other change raises `UserError` if
    `work_directory` holds a training run.
    """
    if path.is_dir():
        raise UserError(f"{path} is a directory. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    hash_path = path.with_name(f".{path.name}.hash")
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as temporary_directory:
        new_path = Path(temporary_directory, path.name)
        write(new_path)
        new_hash = hash_file(new_path)
        existing_hash = hash_file(path) if path.exists() else None
        if existing_hash not in (None, new_hash):
            is_edited = hash_path.read_text().strip() != existing_hash if hash_path.exists() else keep_untracked
            if is_edited:
                log.warning("%s seems to have been edited, so it is kept. Delete it to have it written again.", path)
                return False
            run = find_training_run(work_directory)
            if run:
                raise _build_in_use_error(path, run, ["inputs or settings"])
        if existing_hash != new_hash:
            new_path.replace(path)
    write_lines(hash_path, [new_hash])
    return True


def _select_training_files(names: Iterable[str]) -> set[str]:
    return {name for name in names if name.startswith(_TRAINING_FILE_PREFIXES)}


def _have_same_rows(existing_path: Path, staged_path: Path) -> bool:
    """Return whether two Parquet files have equal row groups."""
    with pq.ParquetFile(staged_path) as staged, open_shard(existing_path) as existing:
        return existing.num_row_groups == staged.num_row_groups and all(
            existing.read_row_group(index).equals(staged.read_row_group(index))
            for index in range(staged.num_row_groups)
        )


def _build_in_use_error(path: Path, run: Path, changes: Sequence[str]) -> UserError:
    cause = f"Other {' and '.join(changes)}" if changes else "Rebuilding"
    return UserError(
        f"{cause} would change the training data in {path}, which the run {run} depends on, so it was not replaced. "
        "For the new data, use another work directory (WORK=... for make). To continue that run, restore the input and "
        "the options that it was made with."
    )
