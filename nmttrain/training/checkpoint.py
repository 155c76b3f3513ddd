"""A run directory's checkpoints. One file, replaced atomically, holds everything that resuming needs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from cswcommon.errors import UserError
from cswcommon.files import PARTIAL_SUFFIX, check_format
from nmttrain.config import Config
from nmttrain.models.metadata import METADATA_FILE, MODEL_DIRECTORY, ModelMetadata
from nmttrain.models.tensor_files import load_tensors, save_tensors
from nmttrain.training.metrics_logger import METRICS_FILE
from nmttrain.training.state import UNCHECKED_DATA_VERSION, RunSpec, TrainState

FORMAT = "nmttrain-checkpoint"
FORMAT_VERSION = 2
CONFIG_FILE = "config.json"
_CHECKPOINT_DIRECTORY = "checkpoints"
_HEADER_KEY = "nmttrain"
# Version 1 predates these augmentations, so its runs continue without them.
_VERSION_1_SETTINGS = {"data.placeholder_share": 0, "data.renamed_share": 0}


class CheckpointManager:
    """Saves and loads the last checkpoint, and the weight snapshots that are averaged at the end of a run."""

    def __init__(self, run_directory: Path) -> None:
        self.run_directory = run_directory
        self._directory = run_directory / _CHECKPOINT_DIRECTORY
        self.last_path = self._directory / "last.safetensors"
        self.repacked_directory = self._directory / "repacked"  # For the copies of `data.repacking`.
        self._new_run_marker = self._directory / "unsaved"

    def claim_run_directory(self) -> None:
        """Mark the directory as a new run's until its first checkpoint. Refuse if the run would replace a file."""
        if self._new_run_marker.exists():
            return
        for name in (MODEL_DIRECTORY, CONFIG_FILE, METRICS_FILE, _CHECKPOINT_DIRECTORY):
            path = self.run_directory / name
            if not path.exists():
                continue
            hint = "Use another --out"
            if (self.run_directory / MODEL_DIRECTORY / METADATA_FILE).exists():
                hint += f", with --init-from {self.run_directory} to continue from its model"
            raise UserError(f"{path} exists, but there is no checkpoint to resume. {hint}.")
        self._directory.mkdir()
        self._new_run_marker.touch()

    def save_checkpoint(self, spec: RunSpec, state: TrainState, tensors: Mapping[str, Tensor]) -> None:
        """Replace the last checkpoint, then delete the snapshots that `state` no longer lists, and partial files."""
        header = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "config": spec.config.to_flat_dict(),
            "card": spec.metadata.to_documents(),
            "data": spec.data_fingerprint,
            "data_version": spec.data_version,
            "progress": state.to_dict(),
        }
        save_tensors(tensors, self.last_path, {_HEADER_KEY: json.dumps(header)})
        self._new_run_marker.unlink(missing_ok=True)
        candidates = {*self._directory.glob("step-*.safetensors"), *self._directory.glob(f".*{PARTIAL_SUFFIX}")}
        for path in candidates - set(map(self.get_snapshot_path, state.snapshot_steps)):
            path.unlink()

    def load_header(self) -> tuple[RunSpec, TrainState]:
        """Return the last checkpoint's spec and state, without reading its tensors."""
        try:
            with safe_open(self.last_path, "pt") as file:
                header = json.loads(file.metadata()[_HEADER_KEY])
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.last_path} is damaged. Restore it, or use a new --out with --init-from.") from error
        check_format(header, FORMAT, FORMAT_VERSION, self.last_path)
        if header["format_version"] == 1:
            header["config"] |= _VERSION_1_SETTINGS
        config = Config.from_overrides(header["config"])
        metadata = ModelMetadata.from_documents(header["card"])
        spec = RunSpec(config, metadata, header["data"], header.get("data_version", UNCHECKED_DATA_VERSION))
        return spec, TrainState.from_dict(header["progress"])

    def save_snapshot(self, step: int, weights: Mapping[str, Tensor]) -> None:
        save_tensors(weights, self.get_snapshot_path(step))

    def average_snapshots(self, steps: Sequence[int]) -> dict[str, Tensor]:
        """Return the mean of the weights saved at `steps`. Snapshots that were deleted are skipped."""
        paths = [path for path in map(self.get_snapshot_path, steps) if path.exists()]
        average: dict[str, Tensor] = {}
        for path in paths:
            for name, tensor in load_tensors(path).items():
                average[name] = average.get(name, 0) + tensor / len(paths)
        return average

    def get_snapshot_path(self, step: int) -> Path:
        return self._directory / f"step-{step}.safetensors"
