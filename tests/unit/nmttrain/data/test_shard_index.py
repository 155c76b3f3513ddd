import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cswcommon.errors import UserError
from nmttrain.data.shard_index import Dataset, index_streams, read_row_group
from tests.training_support import write_numbered_stream


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"source": ["a"]}, "lacks the column target"),
        ({"source": [None], "target": ["a"], "source_lang": ["en"], "target_lang": ["fr"]}, "source must hold text"),
    ],
)
def test_invalid_shard_is_rejected_with_the_column(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    with pytest.raises(UserError, match=message):
        read_row_group(tmp_path / "a.parquet", 0)


def test_footer_is_parsed_once_for_each_version_of_a_file(tmp_path, monkeypatch):
    parsed_paths = []

    class RecordingFile(pq.ParquetFile):
        def __init__(self, path, **options):
            if "metadata" not in options:
                parsed_paths.append(path)
            super().__init__(path, **options)

    monkeypatch.setattr(pq, "ParquetFile", RecordingFile)
    for version, row_count in enumerate((500, 800), 1):
        write_numbered_stream(tmp_path, "fr", row_count, row_group_size=10)
        (stream,) = index_streams([Dataset(tmp_path)], "train")
        assert stream.group_count == row_count
        assert len(parsed_paths) == version
