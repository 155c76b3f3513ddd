"""Reading and writing safetensors files."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from cswcommon.errors import RunError, UserError
from cswcommon.files import flush_to_disk, write_atomically


def save_tensors(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Replace `path` atomically. Raise `RunError`, and leave it as it was, if a tensor holds NaN or infinity."""
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise RunError(
                f"{name} is not finite, so {path} was not written, and the last checkpoint is intact. "
                "Try machine.precision=float32, or a lower optimizer.learning_rate in a new run."
            )
    host_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with write_atomically(path) as partial_path:
        partial_path.touch()
        default_mode = partial_path.stat().st_mode
        try:
            save_file(host_tensors, partial_path, metadata)
        except SafetensorError as error:
            raise RunError(f"Cannot write {path}: {error}. Free some disk space, and rerun to resume.") from error
        partial_path.chmod(default_mode)  # safetensors ignores the umask, and makes its files private.
        flush_to_disk(partial_path)


def is_readable(path: Path) -> bool:
    """Return whether `path` exists, and has a valid header and the size that the header implies."""
    try:
        with safe_open(path, "pt"):
            return True
    except (SafetensorError, FileNotFoundError):
        return False


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Return the tensors in `path`, on the CPU. Raise `UserError` if the file is damaged."""
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from error
