"""`cswgen report`: write an HTML page with samples, mixing metrics, alignments and dropped pairs."""

from pathlib import Path

from cswcommon.html_report import check_replaceable
from cswcommon.readers.corpora import PathOrPaths, to_path_list
from cswgen.reporting.data_report import write_data_report


def report(folders: PathOrPaths, *, out: str | Path) -> Path:
    """Write an HTML page to the file `out`, and return its path.

    `folders` are at most one directory of shards, and any aligned corpora. If no corpus is given, the page describes
    those that the shards were generated from, unless they have moved.
    """
    output_path = Path(out)
    check_replaceable(output_path, "cswgen")
    return write_data_report(output_path, [Path(directory) for directory in to_path_list(folders)])
