"""The files of one `align` or `generate` job: its manifest, its data files, and its state for resuming."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from cswcommon.files import PARTIAL_SUFFIX, hash_file, read_json, write_json, write_lines
from cswcommon.shards import MANIFEST_FILE, SPLITS
from cswgen.execution.integrity import is_intact

type Manifest = dict[str, Any]

_DATA_SUBDIRECTORIES = (*SPLITS, "dropped", "words", "pair-scores")
# Releases up to 0.2.0 kept no list of an unfinished job's files, so those are recognized by name.
_LEGACY_FILE_NAME = re.compile(r".*[/.]part-[0-9]{5}\.(arrow|parquet)")


class JobDirectory:
    """A directory that one job writes to. Data files are named by relative POSIX paths, like `train/x.parquet`.

    A job owns only the files that its manifest lists or, while it is unfinished, that it has claimed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path = path / MANIFEST_FILE
        self.state_directory = path / ".cswgen"
        self.lock_path = self.state_directory / "lock"
        self.scratch_directory = self.state_directory / "scratch"
        self.marker_directory = self.state_directory / "receipts"
        self._claims_path = self.state_directory / "claimed-files"

    def read_manifest(self) -> Manifest:
        """Return the manifest, or an empty dict if there is none."""
        return read_json(self.manifest_path) if self.manifest_path.is_file() else {}

    def write_manifest(self, manifest: Manifest) -> None:
        write_json(self.manifest_path, manifest)

    def is_complete(self) -> bool:
        return self.read_manifest().get("complete", False)

    def list_files(self) -> list[str]:
        """Return the names of all entries of the data subdirectories that are not hidden, whoever wrote them."""
        return [
            f"{subdirectory}/{path.name}"
            for subdirectory in _DATA_SUBDIRECTORIES
            for path in sorted((self.path / subdirectory).glob("[!.]*"))
        ]

    def list_owned_files(self) -> list[str]:
        """Return the names of the existing data files that the job wrote."""
        manifest = self.read_manifest()
        if not manifest:
            return []
        if "files" in manifest:
            owned_names = set(manifest["files"])
        elif self._claims_path.exists():
            owned_names = set(self._claims_path.read_text(encoding="utf-8").splitlines())
        else:
            owned_names = set(filter(_LEGACY_FILE_NAME.fullmatch, self.list_files()))
        return [name for name in self.list_files() if name in owned_names]

    def get_file_sizes(self) -> dict[str, int]:
        """Return the size in bytes of each owned file."""
        return {name: (self.path / name).stat().st_size for name in self.list_owned_files()}

    def compute_checksums(self) -> dict[str, str]:
        """Return the hash of each owned file."""
        return {name: hash_file(self.path / name) for name in self.list_owned_files()}

    def list_damaged_files(self) -> list[str]:
        """Return the names of the complete job's existing files whose content is not what it wrote."""
        checksums = self.read_manifest().get("checksums", {})
        return [name for name in self.list_owned_files() if not is_intact(self.path / name, checksums.get(name))]

    def start_job(self, job: Manifest) -> None:
        """Mark `job` as unfinished here. The files that are already owned stay owned."""
        write_lines(self._claims_path, self.list_owned_files())
        self.write_manifest({**job, "complete": False})

    def claim_path(self, name: str) -> Path:
        """Record that the job may write the data file `name`, and return its path."""
        with self._claims_path.open("a", encoding="utf-8") as claims:
            claims.write(name + "\n")
        return self.path / name

    def finish_job(self, manifest: Manifest) -> None:
        """Write the complete `manifest`, and delete all temporary state except the completion markers."""
        self.write_manifest(manifest)
        for subdirectory in _DATA_SUBDIRECTORIES:
            for path in (self.path / subdirectory).glob(f".*{PARTIAL_SUFFIX}"):
                target_name = path.name.removeprefix(".").rsplit(".", 2)[0]
                if f"{subdirectory}/{target_name}" in manifest["files"]:
                    path.unlink(missing_ok=True)
        self._claims_path.unlink(missing_ok=True)
        for path in self.state_directory.iterdir():
            if path.is_dir() and path != self.marker_directory:
                shutil.rmtree(path, ignore_errors=True)

    def delete_files(self, names: list[str]) -> None:
        """Delete the data files `names`, and the data subdirectories that are then empty."""
        for name in names:
            (self.path / name).unlink()
        for subdirectory in _DATA_SUBDIRECTORIES:
            with suppress(OSError):
                (self.path / subdirectory).rmdir()

    def delete_job(self) -> None:
        """Delete the owned files, the manifest and the state. Other files stay."""
        self.delete_files(self.list_owned_files())
        self.manifest_path.unlink(missing_ok=True)
        shutil.rmtree(self.state_directory, ignore_errors=True)
