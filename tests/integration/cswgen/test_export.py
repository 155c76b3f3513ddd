import json

import pyarrow as pa
import pyarrow.parquet as pq

from tests.integration.cswgen.support import invoke_cli
from tests.support import read_rows


def test_text_and_jsonl_exports_match_shard_rows(shards, tmp_path):
    rows = read_rows(shards, "test")
    for format_name in ("text", "jsonl"):
        assert (
            invoke_cli("export", shards, "--split", "test", "--format", format_name, "--out", tmp_path).exit_code == 0
        )
    assert (tmp_path / "test.source").read_text().splitlines() == [row["source"] for row in rows]
    assert list(map(json.loads, (tmp_path / "test.jsonl").read_text().splitlines())) == rows


def test_text_export_replaces_line_breaks_inside_rows(tmp_path):
    columns = {"source": ["a\nb", "c\r\nd\u2028e"], "target": ["x", "y"], "source_lang": ["en"] * 2}
    (tmp_path / "shards/train").mkdir(parents=True)
    pq.write_table(pa.table(columns | {"target_lang": ["fr"] * 2}), tmp_path / "shards/train/a.parquet")
    assert invoke_cli("export", tmp_path / "shards", "--format", "text", "--out", tmp_path / "text").exit_code == 0
    assert (tmp_path / "text/train.source").read_text().splitlines() == ["a b", "c d e"]
