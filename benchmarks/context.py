"""The corpora, shards and model that the benchmarks share. Each is built on first use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq

import cswgen
import nmttrain
from benchmarks.generated import generate_pairs
from cswcommon.files import write_lines
from cswcommon.readers.lines import find_language_file, read_lines
from cswcommon.shards import RowKind

type SentencePair = tuple[str, str]

LANGUAGES = ("en", "fr")
# Without public data, synthetic corpora have about the real ones' sizes and sentence lengths.
_EUROPARL_PAIR_COUNT = 250_000
_EUROPARL_MEAN_WORD_COUNT = 25
_MULTI30K_PAIR_COUNT = 31_000
_MULTI30K_MEAN_WORD_COUNT = 12
_HOLDOUT_PAIR_COUNT = 1000
_MODEL_STEPS = 500  # Enough for translations of a realistic length, on which decoding time depends.
_MODEL_VALIDATION_ROWS = 50


def get_corpus_paths(prefix: Path) -> list[Path]:
    """Return the file of each of `LANGUAGES` in the corpus at `prefix`."""
    return [Path(f"{prefix}.{language}") for language in LANGUAGES]


@dataclass
class BenchmarkContext:
    """The inputs of a benchmark.

    `work` is a temporary directory. `data_directory` holds the public data; if it is None, the corpora are synthetic.
    `eole_environment` is the virtual environment that has eole, if any.
    """

    work: Path
    data_directory: Path | None
    eole_environment: Path | None

    def write_corpus(self, name: str, pairs: Iterable[Sequence[str]]) -> Path:
        """Write `pairs` to the files `name`.en and `name`.fr in the work directory, and return their prefix."""
        prefix = self.work / name
        for path, sentences in zip(get_corpus_paths(prefix), zip(*pairs, strict=True), strict=True):
            write_lines(path, sentences)
        return prefix

    @cached_property
    def europarl_pairs(self) -> list[SentencePair]:
        return self._load_pairs("europarl/train", _EUROPARL_PAIR_COUNT, _EUROPARL_MEAN_WORD_COUNT)

    @cached_property
    def europarl_corpus(self) -> Path:
        """The prefix of Europarl's uncompressed text files."""
        return self.write_corpus("europarl", self.europarl_pairs)

    @cached_property
    def europarl_shards(self) -> Path:
        """Europarl's shard directory, with the default row kinds."""
        aligned_directory = self.work / "europarl-aligned"
        shard_directory = self.work / "europarl-shards"
        cswgen.align(langs=LANGUAGES, train=self.europarl_corpus, out=aligned_directory, holdout=_HOLDOUT_PAIR_COUNT)
        cswgen.generate(aligned_directory, out=shard_directory)
        return shard_directory

    @cached_property
    def multi30k_aligned(self) -> Path:
        """The directory of Multi30k's aligned corpus, with validation and test splits."""
        if self.data_directory is None:
            split_options = {"holdout": _HOLDOUT_PAIR_COUNT}
        else:
            split_options = {
                "valid": self.data_directory / "multi30k/val",
                "test": self.data_directory / "multi30k/test_2016_flickr",
            }
        pairs = self._load_pairs("multi30k/train", _MULTI30K_PAIR_COUNT, _MULTI30K_MEAN_WORD_COUNT)
        corpus = self.write_corpus("multi30k", pairs)
        aligned_directory = self.work / "multi30k-aligned"
        cswgen.align(langs=LANGUAGES, train=corpus, out=aligned_directory, workers=1, **split_options)
        return aligned_directory

    @cached_property
    def multi30k_shards(self) -> Path:
        """Multi30k's shard directory, with only the row kinds that the peers are also trained on."""
        shard_directory = self.work / "multi30k-shards"
        cswgen.generate(self.multi30k_aligned, out=shard_directory, kinds="parallel,switched")
        return shard_directory

    @cached_property
    def multi30k_test_pairs(self) -> list[SentencePair]:
        filters = [("kind", "==", RowKind.PARALLEL.value), ("target_lang", "==", "fr")]
        rows = pq.read_table(self.multi30k_shards / "test", filters=filters).to_pylist()
        return [(row["source"], row["target"]) for row in rows]

    @cached_property
    def multi30k_run(self) -> Path:
        """The run directory of a model trained briefly on `multi30k_shards`."""
        run_directory = self.work / "model"
        settings = {"train.validation_rows": _MODEL_VALIDATION_ROWS}
        nmttrain.train(self.multi30k_shards, out=run_directory, max_steps=_MODEL_STEPS, settings=settings)
        return run_directory

    def _load_pairs(self, relative_prefix: str, pair_count: int, mean_word_count: int) -> list[SentencePair]:
        """Read the corpus at `relative_prefix` in the data directory or, without one, generate `pair_count` pairs."""
        if self.data_directory is None:
            return list(generate_pairs(pair_count, mean_word_count))
        prefix = str(self.data_directory / relative_prefix)
        sides = [read_lines(find_language_file(prefix, language)) for language in LANGUAGES]
        return list(zip(*sides, strict=True))
