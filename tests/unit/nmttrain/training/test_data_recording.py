import pytest

from cswcommon.errors import UserError
from nmttrain.config import Config
from nmttrain.data.shard_index import Dataset, index_streams
from nmttrain.models.training_record import TrainingRecord
from nmttrain.training import data_recording
from tests.training_support import write_numbered_stream


def record_numbered_stream(directory, run_name):
    write_numbered_stream(directory / "data", "fr", 5000, template="Été {}")
    (directory / run_name).mkdir()
    streams = index_streams([Dataset(directory / "data")], "train")
    with data_recording.record_training_data(directory / run_name, Config(), streams) as wait_for_record:
        wait_for_record()
    return TrainingRecord(directory / run_name / "model")


def test_record_built_by_workers_in_batches_has_exactly_the_training_sentences(tmp_path, monkeypatch):
    for name in ("_MAX_FOREGROUND_GROUPS", "_GROUPS_PER_TASK", "_MERGE_BATCH_SIZE"):
        monkeypatch.setattr(data_recording, name, 700)
    record = record_numbered_stream(tmp_path, "run")
    is_found = record.find_sentences([f" e\u0301TÉ  {index}" for index in range(10_000)])
    assert is_found.tolist() == [True] * 5000 + [False] * 5000
    assert max(map(len, record.read_hash_batches())) < 1000
    assert record.path.stat().st_size < 6 * 5000
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["model"]


def test_damage_inside_a_record_is_reported(tmp_path):
    record = record_numbered_stream(tmp_path, "run")
    with record.path.open("r+b") as file:
        file.seek(5000)
        file.write(bytes(4096))
    with pytest.raises(UserError, match="Delete it and rerun"):
        record.find_sentences(["a"])
