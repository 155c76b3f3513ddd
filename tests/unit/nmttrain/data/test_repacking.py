from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cswcommon.shards import SPLITS, list_shard_files
from nmttrain.config import DataConfig
from nmttrain.data.repacking import repack_if_needed
from nmttrain.data.row_selection import EpochSelection, read_text_rows
from nmttrain.data.shard_index import Dataset, index_streams

ROW_COUNT = 3000
ROW_INDICES = np.arange(ROW_COUNT)


def index_user_file(directory, row_count=ROW_COUNT, **columns):
    """Write one row group with `columns` beside the required ones, and return its stream."""
    texts = list(map(str, range(row_count)))
    languages = {"source_lang": ["en"] * row_count, "target_lang": pa.array(["fr"] * row_count).dictionary_encode()}
    pq.write_table(pa.table({"source": texts, "target": texts, **languages, **columns}), directory / "a.parquet")
    repack = partial(repack_if_needed, cache_directory=directory / "cache")
    (stream,) = index_streams([Dataset(directory)], "train", resolve_path=repack)
    return stream


def read_first_epoch(stream):
    return read_text_rows(stream.row_groups, EpochSelection(DataConfig(), seed=0, epoch=0))


@pytest.mark.parametrize(
    ("columns", "expected_group_count"),
    [
        ({"group": [7] * ROW_COUNT}, ROW_COUNT),
        ({"group": ["news"] * ROW_COUNT, "variant": ROW_INDICES}, ROW_COUNT),
        ({"group": ROW_INDICES // 100, "variant": ROW_INDICES % 2}, ROW_COUNT),
        ({"variant": ROW_INDICES % 3}, ROW_COUNT),
        ({"group": ROW_INDICES, "variant": ROW_INDICES % 3}, ROW_COUNT),
        ({"group": ROW_INDICES // 3, "variant": ["formal", "informal"] * (ROW_COUNT // 2)}, ROW_COUNT // 3),
    ],
)
def test_group_or_variant_with_another_meaning_is_ignored(tmp_path, columns, expected_group_count):
    stream = index_user_file(tmp_path, **columns)
    assert stream.group_count == expected_group_count
    assert read_first_epoch(stream)["source"].to_pylist() == list(map(str, ROW_INDICES))


def test_documented_group_and_variant_are_used_in_place(tmp_path):
    stream = index_user_file(tmp_path, group=ROW_INDICES // 3, variant=ROW_INDICES % 3)
    assert stream.row_groups[0].path == tmp_path / "a.parquet"
    assert len(read_first_epoch(stream)) == ROW_COUNT // 3


def test_large_row_group_is_split_between_groups(tmp_path):
    stream = index_user_file(tmp_path, 30_000, group=np.arange(30_000) // 3)
    assert stream.group_count == 10_000
    assert max(row_group.group_count for row_group in stream.row_groups) < 1000


def test_shards_rewritten_by_pandas_keep_their_variants(shards, tmp_path):
    pq.read_table(shards / "train").to_pandas().to_parquet(tmp_path / "a.parquet", row_group_size=10_000)
    assert repack_if_needed(tmp_path / "a.parquet", tmp_path / "cache") == tmp_path / "a.parquet"


def test_file_names_give_the_splits_of_a_flat_directory(tmp_path):
    expected = {
        "train": ["latest.parquet", "train-00000-of-00001.parquet"],
        "valid": ["en-fr.dev.parquet", "validation-00000-of-00001.parquet"],
        "test": ["test-00000-of-00001.parquet", "test.parquet"],
    }
    for names in expected.values():
        for name in names:
            (tmp_path / name).touch()
    assert {split: [path.name for path in list_shard_files(tmp_path, split)] for split in SPLITS} == expected
