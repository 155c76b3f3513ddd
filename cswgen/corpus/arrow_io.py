"""Arrow IPC files, and the columns that tables of sentence records have."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from cswcommon.errors import UserError
from cswcommon.files import write_atomically
from cswgen.corpus.tokenization import TokenizedSentences


def write_arrow_file(path: Path, table: pa.Table, compression: str | None = None) -> None:
    """Atomically write `table` to `path` as one record batch. `compression` is an Arrow codec, like `zstd`."""
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with (
        write_atomically(path) as partial_path,
        pa.ipc.new_file(str(partial_path), table.schema, options=options) as writer,
    ):
        writer.write_table(table.combine_chunks())


def read_arrow_file(path: Path) -> pa.Table:
    """Return the table in `path`, memory-mapped if it is uncompressed."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    try:
        return pa.ipc.open_file(pa.memory_map(str(path)), options=options).read_all()
    except (FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowInvalid, OSError) as error:  # A decompression error is an OSError.
        raise UserError(f"{path} is damaged ({error}). Delete it, and rerun the command that made it.") from error


def get_word_columns(table: pa.Table) -> list[TokenizedSentences]:
    """Return the columns `words_0`, `words_1`... of `table`: the tokenized sentences of each language."""
    return [TokenizedSentences.from_arrow(table[name]) for name in table.column_names if name.startswith("words_")]


def get_text_columns(table: pa.Table) -> list[pa.StringArray]:
    """Return the columns `text_0`, `text_1`... of `table`: the sentences of each language."""
    return [table[name].combine_chunks() for name in table.column_names if name.startswith("text_")]


def get_record_hashes(table: pa.Table) -> np.ndarray:
    """Return the `group` column of `table`, the hash of each record's text, as uint64."""
    return table["group"].to_numpy().view(np.uint64)
