from collections import Counter

import numpy as np
import psutil
import pytest

from cswcommon.errors import RunError, UserError
from nmttrain.config import DataConfig
from nmttrain.data.loader import ParallelWindowLoader
from nmttrain.data.sampler import TemperatureSampler
from nmttrain.data.shard_index import Dataset, collect_labels, index_training_streams
from nmttrain.data.transforms import create_transforms
from nmttrain.data.windows import WindowBuilder
from nmttrain.tokenization.bpe import BpeTokenizer
from tests.training_support import write_numbered_stream


def create_sampler(datasets, stream_positions=(), create_loader=ParallelWindowLoader, **settings):
    config = DataConfig(**{"placeholder_share": 0} | settings)
    streams = index_training_streams([Dataset.parse(dataset) for dataset in datasets], config)
    languages = sorted({language for label in collect_labels(streams) for language in label.direction})
    tokenizer = BpeTokenizer(languages=languages)
    loader = create_loader(WindowBuilder(tokenizer, create_transforms(config, tokenizer), config, seed=0))
    return TemperatureSampler(streams, config, 0, loader.load_windows, stream_positions), tokenizer, loader


def sample_targets(sampler, batch_count):
    return [sampler.sample_batch(400).examples.targets.tolist() for _ in range(batch_count)]


@pytest.fixture
def two_streams(tmp_path):
    write_numbered_stream(tmp_path, "de", 1500, template="{} Haus")
    write_numbered_stream(tmp_path, "fr", 400, template="{} maison")
    return tmp_path


def test_thirty_streams_are_sampled_by_temperature(tmp_path):
    sizes = {f"x{index:03d}": round(20 * 1.27**index) for index in range(30)}
    for language, size in sizes.items():
        write_numbered_stream(tmp_path, language, size, 1000)
    sampler, tokenizer, _ = create_sampler([tmp_path])
    counts = Counter(np.concatenate([sampler.sample_batch(2000).examples.target_languages for _ in range(20)]).tolist())
    for language, size in sizes.items():
        expected = size**0.2 / sum(other**0.2 for other in sizes.values())
        assert counts[tokenizer.languages.index(language)] / counts.total() == pytest.approx(expected, rel=0.02)


def test_dataset_weight_multiplies_its_probability(tmp_path):
    for language in ("de", "fr"):
        write_numbered_stream(tmp_path / language, language, 300)
    sampler, _, _ = create_sampler([f"{tmp_path / 'de'}:3", tmp_path / "fr"])
    german_position, french_position = sampler.sample_batch(2000).stream_positions
    assert german_position / french_position == pytest.approx(3, rel=0.03)


def test_epoch_is_a_permutation_within_windows(tmp_path):
    write_numbered_stream(tmp_path, "fr", 3000)
    sampler, tokenizer, _ = create_sampler([tmp_path], shuffle_groups=600)
    order = [int(tokenizer.decode(token_ids)) for batch in sample_targets(sampler, 60) for token_ids in batch]
    assert sorted(order[:3000]) == list(range(3000))
    assert order[:100] != order[3000:3100]
    assert len({index // 100 for index in order[:60]}) == 6


@pytest.mark.parametrize("resumed_step", [1, 17, 48])
def test_resuming_from_stream_positions_repeats_the_batches(two_streams, resumed_step):
    sampler, _, _ = create_sampler([two_streams], shuffle_groups=500)
    positions = [sampler.sample_batch(400) for _ in range(resumed_step)][-1].stream_positions
    resumed, _, _ = create_sampler([two_streams], positions, shuffle_groups=500)
    assert sample_targets(resumed, 30) == sample_targets(sampler, 30)


def test_workers_give_the_batches_of_one_process_and_a_killed_one_is_reported(two_streams):
    settings = {"shuffle_groups": 500, "placeholder_share": 0.2, "renamed_share": 0.3}
    expected = sample_targets(create_sampler([two_streams], **settings)[0], 80)
    other_children = set(psutil.Process().children())
    sampler, _, loader = create_sampler([two_streams], (), lambda builder: ParallelWindowLoader(builder, 2), **settings)
    with loader:
        assert sample_targets(sampler, 80) == expected
        children = set(psutil.Process().children()) - other_children
        next(child for child in children if "LokyProcess" in " ".join(child.cmdline())).kill()
        with pytest.raises(RunError, match="loader worker was killed"):
            sample_targets(sampler, 100_000)


def test_each_rank_builds_every_third_window(two_streams):
    class SpecRecorder:
        def build_window(self, spec):
            return spec

    for rank in range(3):
        loader = ParallelWindowLoader(SpecRecorder(), 0, rank, 3, lambda window, source_rank: (window, source_rank))
        expected = [(first + rank, source_rank) for first in (0, 3) for source_rank in range(3)]
        assert list(loader.load_windows(iter(range(6)))) == expected


def test_long_rows_are_dropped_and_counted_once(tmp_path):
    write_numbered_stream(tmp_path, "fr", 150)
    batch = create_sampler([tmp_path], max_length=3)[0].sample_batch(1000)
    assert (batch.too_long_row_count, batch.examples.targets.lengths.max()) == (50, 3)


def test_data_without_a_usable_row_is_rejected(tmp_path):
    write_numbered_stream(tmp_path, "fr", 150)
    with pytest.raises(UserError, match="No row is within"):
        create_sampler([tmp_path], max_length=1)[0].sample_batch(1000)
