"""The `--out` directory of `align` and `generate`: up-to-date checks, resuming, and safe replacement.

A new or resumed job writes in place. A job that replaces other output writes to a staging directory, whose files are
moved into place only when the job is complete. Until then, no failure can damage the existing output.
"""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cswcommon.errors import RunError, UserError
from cswcommon.files import lock_directory
from cswgen.execution.job_directory import JobDirectory, Manifest
from cswgen.execution.overwrite_protection import find_training_run, preserve_training_files

log = logging.getLogger(__name__)


class OutputDirectory:
    """The output directory `path` of one job.

    `job` is the part of the manifest that identifies the job: `format`, `format_version`, `settings` and `inputs`.
    """

    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        self.directory = path.absolute()
        self._display_path = path
        self._job: Manifest = json.loads(json.dumps(job))  # As it is read back: tuples become lists.
        self._final = JobDirectory(self.directory)
        self._staging = JobDirectory(self._final.state_directory / "staging")
        self._build = self._final  # Where this job writes.
        self._protected_run: Path | None = None

    @property
    def scratch_directory(self) -> Path:
        """The directory for intermediate files, which `commit` deletes. Valid inside `open_for_writing`."""
        return self._build.scratch_directory

    @property
    def marker_directory(self) -> Path:
        """The directory for the completion markers of tasks. Valid inside `open_for_writing`."""
        return self._build.marker_directory

    def read_finished_manifest(self) -> Manifest | None:
        """Return the manifest if this job is complete here and all its files are intact."""
        manifest = self._read_checked_manifest()
        if not manifest or not manifest["complete"] or self._list_changes(manifest):
            return None
        if manifest["files"] != self._final.get_file_sizes():
            return None
        damaged_names = self._final.list_damaged_files()
        for name in damaged_names:
            log.warning("%s is damaged, so it is written again.", self._display_path / name)
        return None if damaged_names else manifest

    @contextmanager
    def open_for_writing(self, overwrite: bool, overwrite_unused: str | Path | None = None) -> Iterator[None]:
        """Lock the directory, and start or resume the job. The block must end by calling `commit`.

        The output of another job is replaced only with `overwrite` or `overwrite_unused`. The latter names a work
        directory: if that holds a training run, `commit` refuses to change the train and valid files.

        If the block rejects its input with a `UserError`, a job that was started here is deleted again. After any other
        failure, the finished tasks are kept for a rerun.
        """
        self._read_checked_manifest()
        self._reject_unowned_files()
        directory_existed = self.directory.exists()
        with lock_directory(self._final.lock_path, self._display_path):
            if self._is_installation_pending():
                self._install_staged_job()
            self._select_build_directory(overwrite, overwrite_unused)
            is_resumed = self._start_job()
            try:
                yield
            except RunError:
                raise
            except UserError:
                if self._build is self._staging:
                    shutil.rmtree(self._staging.path, ignore_errors=True)
                elif not is_resumed:
                    self._final.delete_job()
                if not directory_existed:
                    with suppress(OSError):
                        self.directory.rmdir()
                raise

    def claim_path(self, name: str) -> Path:
        """Record that this job may write the file `name`, like `train/x.parquet`, and return the path to write to."""
        return self._build.claim_path(name)

    def commit(self, results: dict[str, Any]) -> Manifest:
        """Mark the job as complete, with `results` in its manifest, and put its files in place. Return the manifest."""
        if self._protected_run:
            changes = self._list_changes(self._final.read_manifest())
            preserve_training_files(self._final, self._staging, self._protected_run, changes)
        manifest = {**self._job, "complete": True, **results, "files": self._build.get_file_sizes()}
        manifest["checksums"] = self._build.compute_checksums()
        if self._build is self._staging:
            self._reject_unowned_files(RunError)  # A file may have been added while the job ran.
            self._staging.finish_job(manifest)
            self._install_staged_job()
        else:
            self._final.finish_job(manifest)
        return manifest

    def _read_checked_manifest(self) -> Manifest:
        """Return the existing manifest, or an empty dict. Reject a manifest of another format."""
        manifest = self._final.read_manifest()
        has_job_format = isinstance(manifest, dict) and manifest.get("format") == self._job["format"]
        if self._final.manifest_path.exists() and not has_job_format:
            raise UserError(
                f"{self._display_path} holds a {self._final.manifest_path.name} that is not in the "
                f"{self._job['format']} format. Use another --out."
            )
        return manifest

    def _list_changes(self, manifest: Manifest) -> list[str]:
        """Return what differs between this job and that of `manifest`, like `["inputs", "settings (seed)"]`."""
        changes = [key for key, value in self._job.items() if key != "settings" and manifest.get(key) != value]
        changed_settings = [
            key for key, value in self._job["settings"].items() if manifest["settings"].get(key) != value
        ]
        if changed_settings:
            changes.append(f"settings ({', '.join(changed_settings)})")
        return changes

    def _reject_unowned_files(self, error_type: type[UserError] = UserError) -> None:
        """Raise `error_type` if a data subdirectory has a user's file, which the job could replace or be mixed with."""
        owned_names = set(self._final.list_owned_files())
        if self._is_installation_pending():
            owned_names.update(self._staging.read_manifest()["files"])
        for name in self._final.list_files():
            if name not in owned_names:
                raise error_type(f"cswgen did not write {self.directory / name}. Move it, or use another --out.")

    def _select_build_directory(self, overwrite: bool, overwrite_unused: str | Path | None) -> None:
        """Choose between writing in place and staging. Refuse to replace another job's output without permission."""
        manifest = self._final.read_manifest()
        changes = self._list_changes(manifest) if manifest else []
        if changes and not overwrite and overwrite_unused is None:
            raise UserError(
                f"{self._display_path} holds output made with other {', '.join(changes)}. "
                "Use another --out, or pass --overwrite to replace it."
            )
        if overwrite_unused is not None and not overwrite and self._final.is_complete():
            self._protected_run = find_training_run(Path(overwrite_unused))
        self._build = self._staging if changes or self._protected_run else self._final

    def _start_job(self) -> bool:
        """Mark the job as unfinished in the build directory, deleting stale state. Return whether it is resumed."""
        manifest = self._build.read_manifest()
        is_resumed = bool(manifest) and not self._list_changes(manifest)
        if self._build is self._final or not is_resumed:
            shutil.rmtree(self._staging.path, ignore_errors=True)
        if not is_resumed:
            shutil.rmtree(self._build.scratch_directory, ignore_errors=True)
            shutil.rmtree(self._build.marker_directory, ignore_errors=True)
        self._build.start_job(self._job)
        return is_resumed

    def _is_installation_pending(self) -> bool:
        """Return whether a process was interrupted inside `_install_staged_job`."""
        return self._staging.is_complete() and not self._final.is_complete()

    def _install_staged_job(self) -> None:
        """Replace the existing output with the complete staged job. After an interruption, call this again."""
        new_manifest = self._staging.read_manifest()
        self._final.write_manifest({**self._final.read_manifest(), "complete": False})
        self._final.delete_files([name for name in self._final.list_owned_files() if name not in new_manifest["files"]])
        for name in self._staging.list_owned_files():
            destination = self.directory / name
            destination.parent.mkdir(exist_ok=True)
            (self._staging.path / name).replace(destination)
        if self._staging.marker_directory.exists():
            shutil.rmtree(self._final.marker_directory, ignore_errors=True)
            self._staging.marker_directory.replace(self._final.marker_directory)
        self._final.finish_job(new_manifest)
