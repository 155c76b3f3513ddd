"""`cswgen fetch`: a recipe's public data, downloaded with checksums or copied from a local directory."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from cswcommon.files import write_atomically, write_lines
from cswcommon.readers.lines import read_lines, strip_compression_suffix
from cswgen.corpus.downloading import decompress_file, download_file, find_local_file
from cswgen.execution.overwrite_protection import update_file


def fetch(
    *,
    out: str | Path,
    url: str = "",
    files: dict[str, str | dict[str, str]] | None = None,
    parts: Sequence[dict[str, Any]] = (),
    data: str | Path | None = None,
    overwrite_unused: str | Path | None = None,
) -> list[Path]:
    """Put each of `files` (name to SHA-256) into `out`, uncompressed, then extract `parts`. Return all their paths.

    Files are copied from the directory `data` if that is given, and otherwise downloaded from `url`. A file that is
    published under another name has `{from, sha256}` in place of its checksum. A part `{name, of, part, parts}` is
    line `part` of every `parts` lines of the file `of`. With `overwrite_unused`, a work directory, an existing file is
    replaced only if it is unedited and that directory holds no training run.
    """
    output_directory = Path(out)
    paths = []
    for name, entry in (files or {}).items():
        published_name, sha256 = _parse_file_entry(name, entry)
        uncompressed_names = [str(strip_compression_suffix(Path(file_name))) for file_name in (name, published_name)]
        path = output_directory / uncompressed_names[0]
        paths.append(path)
        if data:
            source_path = find_local_file(Path(data).expanduser(), uncompressed_names, sha256)
        elif path.exists():
            continue
        else:
            source_path = download_file(url, published_name, sha256, output_directory / "downloads")
        _write_file(path, partial(decompress_file, source_path), overwrite_unused)
    for part in parts:
        if set(part) != {"name", "of", "part", "parts"}:
            raise UserError(f"A part takes the keys name, of, part and parts, not {', '.join(part)}.")
        path = output_directory / part["name"]
        paths.append(path)
        lines = islice(read_lines(output_directory / part["of"]), part["part"] - 1, None, part["parts"])
        _write_file(path, partial(write_lines, lines=lines), overwrite_unused)
    return paths


def _parse_file_entry(name: str, entry: str | dict[str, str]) -> tuple[str, str]:
    """Return the published name and the SHA-256 checksum from the `files` entry of `name`."""
    if isinstance(entry, str):
        return name, entry
    if not entry.get("from"):
        raise UserError(f"The file {name} takes a checksum, or the keys from and sha256, got {entry}.")
    return entry["from"], entry.get("sha256", "")


def _write_file(path: Path, write: Callable[[Path], None], overwrite_unused: str | Path | None) -> None:
    """Atomically give `path` the content that `write` puts in the path passed to it."""
    if overwrite_unused is not None:
        update_file(path, write, Path(overwrite_unused), keep_untracked=False)
        return
    with write_atomically(path) as partial_path:
        write(partial_path)
