import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cswcommon.shards import SCHEMA
from nmttrain.evaluation.set_keys import EvaluationSetKey
from nmttrain.evaluation.test_sets import load_sets_from_shards

# The kind and the source language of each row. All are translated into French.
ROW_LABELS = [
    ("switched-30", "en"),
    ("switched-05", "en"),
    ("switched-05", "fr"),
    ("switched", "fr"),
    ("switched", "en"),
    ("human", "fr"),
    ("parallel", "en"),
]


@pytest.fixture
def shard_directory(tmp_path):
    rows = [
        {"source": f"source {index}", "target": f"target {index}", "source_lang": language, "target_lang": "fr"}
        | {"kind": kind, "group": index, "spans": [{"start": 0, "end": index, "lang": "ENG"}]}
        for index, (kind, language) in enumerate(ROW_LABELS)
    ]
    (tmp_path / "test").mkdir()
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), tmp_path / "test" / "part.parquet", row_group_size=2)
    return tmp_path


def test_sets_have_the_released_names_and_order(shard_directory):
    assert [test_set.key.name for test_set in load_sets_from_shards(shard_directory, "test")] == [
        "en.to.fr.plain",
        "en+fr.to.fr.human",
        "en+fr.to.fr.mixed",
        "en+fr.to.fr.mixed-matrix-is-not-target",
        "en+fr.to.fr.mixed-matrix-is-target",
        "en+fr.to.fr.mixed-at-5",
        "en+fr.to.fr.mixed-at-5-matrix-is-not-target",
        "en+fr.to.fr.mixed-at-5-matrix-is-target",
        "en+fr.to.fr.mixed-at-30",
        "fr.to.fr.same-language",
    ]


def test_sweep_rates_are_optional(shard_directory):
    test_sets = load_sets_from_shards(shard_directory, "test", include_sweep=False)
    assert [test_set.key.rate_percent for test_set in test_sets] == [None] * 6


def test_key_is_recovered_from_its_stored_labels(shard_directory):
    for key, _ in load_sets_from_shards(shard_directory, "test"):
        scores = {"input": key.input_label, "source": key.source_label, "target": key.target_language}
        assert EvaluationSetKey.from_scores(scores) == key


def test_spans_stay_with_their_rows_across_row_groups(shard_directory):
    for key, examples in load_sets_from_shards(shard_directory, "test"):
        for example in examples:
            row_index = int(example.source.split()[1])
            assert example.spans == (() if key.is_monolingual else [{"start": 0, "end": row_index, "lang": "en"}])
