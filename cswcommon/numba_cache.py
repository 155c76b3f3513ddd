"""A fallback for numba's cache directory. Without a writable one, `njit(cache=True)` raises at import."""

__lazy_modules__ = ["shutil", "tempfile"]

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

_CACHE_VARIABLE = "NUMBA_CACHE_DIR"


def ensure_cache_directory() -> None:
    """Point numba at a temporary directory, deleted on exit, if none of its own locations is writable.

    Worker processes inherit the directory through the environment.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path's can raise)
    locations = [Path(__file__).with_name("__pycache__"), Path(user_cache, "numba")]
    if os.environ.get(_CACHE_VARIABLE):
        locations.append(Path(os.environ[_CACHE_VARIABLE]))
    if any(map(_is_writable, locations)):
        return
    directory = tempfile.mkdtemp(prefix="cswgen-numba-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    os.environ[_CACHE_VARIABLE] = directory
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


def _is_writable(directory: Path) -> bool:
    """Return whether `directory` is writable, or can be created."""
    directory = directory.absolute()
    existing_path = next(path for path in (directory, *directory.parents) if os.access(path, os.F_OK))
    return existing_path.is_dir() and os.access(existing_path, os.W_OK | os.X_OK)
