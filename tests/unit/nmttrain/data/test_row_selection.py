import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nmttrain.config import DataConfig
from nmttrain.data.row_selection import EpochSelection, read_text_rows
from nmttrain.data.shard_index import Dataset, index_streams


def read_epoch(shards, epoch=0, **settings):
    (stream,) = index_streams([Dataset(shards)], "train")
    return read_text_rows(stream.row_groups, EpochSelection(DataConfig(**settings), seed=0, epoch=epoch))


def test_epochs_cycle_through_the_variants(shards):
    epochs = [read_epoch(shards, epoch, switched_share=1, noisy_share=0).to_pandas() for epoch in range(4)]
    assert all(epoch.groupby("group").size().max() == 4 for epoch in epochs)
    all_rows = pq.read_table(shards / "train").to_pandas()
    assert {source for epoch in epochs for source in epoch.source} == set(all_rows.source[all_rows.kind != "noisy"])


def test_noisy_rows_replace_part_of_the_switched_share(shards):
    counts = read_epoch(shards, switched_share=0.5).to_pandas().kind.value_counts()
    assert counts["noisy"] / counts["parallel"] == pytest.approx(0.1, abs=0.03)
    assert (counts["switched"] + counts["noisy"]) / counts["parallel"] == pytest.approx(0.5, abs=0.05)


def test_each_epoch_samples_its_own_share_of_monolingual_rows(tmp_path):
    texts = [str(index) for index in range(1000)]
    labels = {"source_lang": ["cs"] * 1000, "target_lang": ["cs"] * 1000, "kind": ["monolingual"] * 1000}
    pq.write_table(pa.table({"source": texts, "target": texts, **labels}), tmp_path / "cs.parquet")
    assert len(read_epoch(tmp_path)) == 1000
    first, second = (read_epoch(tmp_path, epoch, monolingual_share=0.4) for epoch in (0, 1))
    assert len(first) == pytest.approx(400, abs=50)
    assert first != second
