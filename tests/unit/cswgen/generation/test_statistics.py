import json
from collections import Counter

from cswcommon.languages import Direction
from cswcommon.shards import SPLITS, RowKind
from cswgen.generation.statistics import RowKey, SplitStatistics, WordKey, deserialize_statistics, serialize_statistics
from tests.support import REPOSITORY_ROOT


def test_serialization_round_trips_language_codes_with_regions():
    word_key = WordKey("switched-30", "pt-BR")
    statistics = SplitStatistics(
        row_counts=Counter({RowKey(RowKind.SWITCHED, Direction("pt-BR", "zh-Hant")): 4}),
        word_counts=Counter({word_key: 10}),
        changed_word_counts=Counter({word_key: 3}),
        drop_counts=Counter({"held_out": 2}),
    )
    counters = serialize_statistics("test", statistics)
    assert deserialize_statistics(counters, ["pt-BR", "zh-Hant"])["test"] == statistics


def test_completion_markers_of_0_2_0_reproduce_its_manifest():
    shard_directory = REPOSITORY_ROOT / "tests" / "stored" / "0.2.0" / "shards"
    counters = Counter()
    for path in shard_directory.glob(".cswgen/receipts/*.json"):
        counters.update(json.loads(path.read_text())["counts"])
    statistics = deserialize_statistics(counters, ["en", "fr"])
    manifest = json.loads((shard_directory / "manifest.json").read_text())
    assert {split: statistics[split].summarize_rows() for split in SPLITS} == manifest["rows"]
    assert statistics["train"].summarize_changed_words() == manifest["words_changed"]
    for split in SPLITS:
        expected = {name: count for name, count in counters.items() if name.startswith(split)}
        assert serialize_statistics(split, statistics[split]) == expected
