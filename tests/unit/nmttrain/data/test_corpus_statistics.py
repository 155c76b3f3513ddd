import pytest

from nmttrain.config import DataConfig
from nmttrain.data.corpus_statistics import CorpusStatistics
from nmttrain.data.shard_index import Dataset, index_streams
from tests.training_support import write_numbered_stream


def test_pretoken_counts_follow_the_sampling_probabilities(tmp_path):
    write_numbered_stream(tmp_path, "de", 3200, template="gross {}")
    write_numbered_stream(tmp_path, "fr", 100, template="petit {}")
    counts = CorpusStatistics(index_streams([Dataset(tmp_path)], "train"), DataConfig(), 0).pretoken_counts
    assert counts["\tgross"] / counts["\tpetit"] == pytest.approx(2, rel=0.05)


def test_word_counts_include_each_sentence_once(tmp_path):
    for language in ("de", "fr", "cs"):
        write_numbered_stream(tmp_path, language, 3, template="ngozi {}")
    statistics = CorpusStatistics(index_streams([Dataset(tmp_path)], "train"), DataConfig(), 0)
    assert statistics.word_counts["en"] == {"ngozi": 3}
