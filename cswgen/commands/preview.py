"""`cswgen preview`: sample rows of shards."""

from pathlib import Path

from cswgen.analysis.shard_sampling import ShardRow, sample_rows


def preview(
    shards: str | Path, *, split: str = "train", kind: str | None = None, rows: int = 10, seed: int = 0
) -> list[ShardRow]:
    """Return up to `rows` random rows of `split` in the directory `shards`, as dicts, each from a different group.

    `kind` restricts them to one row kind. By default, parallel rows are returned only where there are no others.
    """
    return sample_rows(Path(shards), split, kind, rows, seed)
