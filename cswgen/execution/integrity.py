"""Detecting data files whose content has changed since they were written."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cswcommon.files import hash_file


def is_intact(path: Path, checksum: str | None) -> bool:
    """Return whether the file `path` has the `hash_file` value `checksum`.

    Releases up to 0.2.0 recorded no checksums. Without one, an Arrow or Parquet file is intact if all of it decodes.
    """
    if checksum is not None:
        return hash_file(path) == checksum
    try:
        if path.suffix == ".arrow":
            with pa.memory_map(str(path)) as source:
                pa.ipc.open_file(source).read_all().validate(full=True)
        elif path.suffix == ".parquet":
            with pq.ParquetFile(path) as file:
                for index in range(file.num_row_groups):
                    row_group = file.read_row_group(index, use_threads=False)
                    row_group.validate(full=True)
                    if len(row_group) != file.metadata.row_group(index).num_rows:
                        return False
    except (pa.ArrowException, OSError, ValueError):
        return False
    return True
