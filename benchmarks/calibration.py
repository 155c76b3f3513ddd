"""How closely `cswgen generate --like` reproduces the mixing metrics of its sample."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cswgen
from benchmarks.context import BenchmarkContext
from benchmarks.measurement import print_result
from cswcommon.files import write_lines
from cswcommon.shards import RowKind
from cswgen.analysis.formatting import format_tagger_evaluation

# The options that generate each synthetic sample. Calibration sees only the resulting text.
_SAMPLE_OPTIONS = [
    {"rate": 0.1},
    {"rate": "0.2:0.45", "cohesion": 0.8, "matrix": "fr=0.9"},
    {"rate": 0.3, "cohesion": -0.7},
    {"rate": 0.5},
    {"rate": 0.7, "matrix": "en"},
]
_SAMPLE_SEED = 7  # Not the default seed, with which the calibrated rows are generated.
_SAMPLE_ROW_COUNT = 1000
_LINCE_HOLDOUT_PAIR_COUNT = 500
_METRIC_NAMES = ("cmi", "i_index")


def measure_calibration(context: BenchmarkContext) -> None:
    """Print the mixing metrics of each sample and of the rows calibrated to it, and the language tagger's accuracy."""
    shard_directory = context.work / "like"
    _calibrate_to_synthetic_samples(context, shard_directory)
    if context.data_directory is not None:
        _calibrate_to_lince(context, shard_directory)


def _calibrate_to_synthetic_samples(context: BenchmarkContext, shard_directory: Path) -> None:
    """Calibrate to untagged Multi30k samples. Both sets of metrics come from the shards' true language spans."""
    aligned_directory = context.multi30k_aligned
    sample_path = context.work / "sample"
    for options in _SAMPLE_OPTIONS:
        expected_metrics = _generate_switched_rows(aligned_directory, shard_directory, seed=_SAMPLE_SEED, **options)
        write_lines(sample_path, (row["source"] for row in cswgen.preview(shard_directory, rows=_SAMPLE_ROW_COUNT)))
        actual_metrics = _generate_switched_rows(aligned_directory, shard_directory, like=sample_path)
        _print_metrics(str(options), expected_metrics, actual_metrics)
    _print_tagger_evaluation(aligned_directory, shard_directory)


def _calibrate_to_lince(context: BenchmarkContext, shard_directory: Path) -> None:
    """Calibrate to LinCE's Hinglish, which has human language tags."""
    aligned_directory = context.work / "lince"
    train_path = context.data_directory / "hinglish/lince.train.tsv"
    sample_path = context.data_directory / "hinglish/lince.dev.langtags.jsonl"
    cswgen.align(langs="en,hi", train=train_path, holdout=_LINCE_HOLDOUT_PAIR_COUNT, out=aligned_directory)
    actual_metrics = _generate_switched_rows(aligned_directory, shard_directory, like=sample_path)
    for name, expected_metrics in cswgen.stats(sample_path)["statistics"].items():
        _print_metrics(f"LinCE, {name}", expected_metrics, actual_metrics)
    _print_tagger_evaluation(aligned_directory, shard_directory)


def _generate_switched_rows(aligned_directory: Path, shard_directory: Path, **options: Any) -> Mapping[str, Any]:
    """Overwrite `shard_directory` with one switched variant of each pair, and return its mixing metrics."""
    cswgen.generate(aligned_directory, out=shard_directory, kinds="switched", variants=1, overwrite=True, **options)
    return cswgen.stats(shard_directory)["statistics"][RowKind.SWITCHED]


def _print_metrics(label: str, expected: Mapping[str, Any], actual: Mapping[str, Any]) -> None:
    print_result(label, *(f"{name} {expected[name]:.3f}, generated {actual[name]:.3f}" for name in _METRIC_NAMES))


def _print_tagger_evaluation(aligned_directory: Path, shard_directory: Path) -> None:
    print_result(format_tagger_evaluation(cswgen.stats(shard_directory, aligned=aligned_directory)["tagger"]))
