"""Keeping `eval` and `compare` from replacing files that they did not write."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from cswcommon.files import read_json


def read_json_object(path: Path, required_keys: Iterable[str]) -> dict[str, Any] | None:
    """Return the content of `path` if it is a JSON object with all of `required_keys`, and otherwise None."""
    if not path.is_file():
        return None
    try:
        content = read_json(path)
    except UserError:
        return None
    if isinstance(content, dict) and all(key in content for key in required_keys):
        return content
    return None


def check_replaceable(path: Path, command: str, is_own_output: bool) -> None:
    """Raise `UserError` unless `path` is absent, an empty file, or, by `is_own_output`, an output of `command`."""
    if path.parent.exists() and not path.parent.is_dir():
        raise UserError(f"{path.parent}: expected a directory, but found a file. Check out (--out).")
    has_content = path.is_dir() or (path.exists() and path.stat().st_size > 0)
    if has_content and not is_own_output:
        raise UserError(
            f"{path} was not written by `{command}`, or was edited since, so it is not replaced. "
            "Move it, or choose another directory with out (--out)."
        )
